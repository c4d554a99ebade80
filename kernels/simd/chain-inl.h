// Included by loops.cc, inside the namespace and target of one instruction set.

// Calls visit(the operand's row).
template <typename Visit>
HWY_INLINE void WithRow(const ChainRun::Operand& operand, int64_t row, const Visit& visit) {
  const int64_t at = row * operand.stride;
  if (operand.dtype == PTERUN_FLOAT32) return visit(static_cast<float*>(operand.data) + at);
  if (operand.dtype == PTERUN_INT8) return visit(static_cast<int8_t*>(operand.data) + at);
  visit(static_cast<uint8_t*>(operand.data) + at);
}

template <int kVectors, typename Element>
HWY_INLINE void ReadRow(Vector (&to)[kVectors], const Element* row, bool repeats, int64_t at,
                        int64_t count) {
  if (repeats) {
    PTERUN_EACH to[v] = Splat(*row);
  } else {
    PTERUN_EACH to[v] = Load(row + at + v * kLanes, count);
  }
}

// The steps that need nothing but the accumulator and their operand, if they have one.
template <chain::Op kOp>
HWY_INLINE Vector Apply(Vector x, Vector y) {
  using enum chain::Op;
  switch (kOp) {
    case kLoad: return y;
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kSubtractFrom: return y - x;
    case kMultiply: return x * y;
    case kDivide: return x / y;
    case kDivideInto: return y / x;
    case kAtLeast: return AtLeast(x, y);
    case kAtMost: return AtMost(x, y);
    case kLeak: return Leak(x, y);
    case kMaximum: return hn::IfThenElse(hn::IsNaN(y), y, AtLeast(x, y));
    case kMinimum: return hn::IfThenElse(hn::IsNaN(y), y, AtMost(x, y));
    case kIsGreater: return hn::IfThenElseZero(hn::Gt(x, y), Splat(1));
    case kIsAtLeast: return hn::IfThenElseZero(hn::Ge(x, y), Splat(1));
    case kIsLess: return hn::IfThenElseZero(hn::Lt(x, y), Splat(1));
    case kIsAtMost: return hn::IfThenElseZero(hn::Le(x, y), Splat(1));
    case kAbs: return hn::Abs(x);
    case kSqrt: return hn::Sqrt(x);
    case kExp: return Exp(x);
    case kTanh: return Tanh(x);
    case kErf: return Erf(x);
    case kSigmoid: return Sigmoid(x);
    default: return RoundToQuantize(x);
  }
}

#define PTERUN_APPLY(op, operand) \
  case op: PTERUN_EACH x[v] = Apply<op>(x[v], operand[v]); break

// Takes kVectors of `count` lanes through every step. Several share the cost of choosing each.
template <int kVectors>
HWY_INLINE void RunChainBlock(const ChainRun& run, int64_t row, int64_t at, int64_t count) {
  using enum chain::Op;
  Vector saved[chain::kSlots][kVectors], x[kVectors], tested[kVectors];
  PTERUN_EACH tested[v] = Splat(0);
  const auto read = [&](Vector(&to)[kVectors], int slot) PTERUN_INLINE_LAMBDA {
    WithRow(run.inputs[slot], row, [&](const auto* from) PTERUN_INLINE_LAMBDA {
      ReadRow(to, from, run.inputs[slot].repeats, at, count);
    });
  };
  // Through memory, for the functions that take much code.
  const auto call = [&](Kernels::Map function) PTERUN_INLINE_LAMBDA {
    float lanes[kVectors * kLanes];
    PTERUN_EACH Store(x[v], lanes + v * kLanes);
    function(lanes, lanes, kVectors * std::min<int64_t>(count, kLanes));
    PTERUN_EACH x[v] = Load(lanes + v * kLanes);
  };
  read(x, 0);
  for (const chain::Step& step : std::span(run.steps, run.step_count)) {
    if (step.op < kSave) {
      Vector y[kVectors];
      if (step.slot == chain::kNoSlot) {
        PTERUN_EACH y[v] = Splat(step.constant);
      } else if (step.slot < run.input_count) {
        read(y, step.slot);
      } else {
        PTERUN_EACH y[v] = saved[step.slot][v];
      }
      // clang-format off
      switch (step.op) {
        PTERUN_APPLY(kLoad, y);
        PTERUN_APPLY(kAdd, y);
        PTERUN_APPLY(kSubtract, y);
        PTERUN_APPLY(kSubtractFrom, y);
        PTERUN_APPLY(kMultiply, y);
        PTERUN_APPLY(kDivide, y);
        PTERUN_APPLY(kDivideInto, y);
        PTERUN_APPLY(kAtLeast, y);
        PTERUN_APPLY(kAtMost, y);
        PTERUN_APPLY(kLeak, y);
        PTERUN_APPLY(kMaximum, y);
        PTERUN_APPLY(kMinimum, y);
        PTERUN_APPLY(kIsGreater, y);
        PTERUN_APPLY(kIsAtLeast, y);
        PTERUN_APPLY(kIsLess, y);
        PTERUN_APPLY(kIsAtMost, y);
        default: PTERUN_EACH x[v] = hn::IfThenElse(hn::Eq(tested[v], Splat(0)), y[v], x[v]); break;
      }
      continue;
    }
    switch (step.op) {
      case kSave: PTERUN_EACH saved[step.slot][v] = x[v]; break;
      case kTest: PTERUN_EACH tested[v] = x[v]; break;
      PTERUN_APPLY(kAbs, x);
      PTERUN_APPLY(kSqrt, x);
      PTERUN_APPLY(kExp, x);
      PTERUN_APPLY(kTanh, x);
      PTERUN_APPLY(kErf, x);
      PTERUN_APPLY(kSigmoid, x);
      case kSilu: Silu(x); break;
      case kGelu: Gelu(x); break;
      case kGeluTanh: GeluTanh(x); break;
      case kLog: call(WideMap<Log>); break;
      case kLog1p: call(WideMap<Log1p>); break;
      case kSin: call(WideMap<Sin>); break;
      case kCos: call(WideMap<Cos>); break;
      default: PTERUN_EACH x[v] = Apply<kRoundToQuantize>(x[v], x[v]); break;
    }
    // clang-format on
  }
  WithRow(run.output, row, [&](auto* to) PTERUN_INLINE_LAMBDA {
    PTERUN_EACH Store(x[v], to + at + v * kLanes, count);
  });
}

void RunChain(const ChainRun& shared) {
  const ChainRun run = shared;
  for (int64_t row = 0; row < run.rows; ++row) {
    int64_t at = 0;
    const int64_t end = run.count;
    if constexpr (kRegisters > 16) {
      for (; at + 8 * kLanes <= end; at += 8 * kLanes) RunChainBlock<8>(run, row, at, kLanes);
    }
    for (; at + 4 * kLanes <= end; at += 4 * kLanes) RunChainBlock<4>(run, row, at, kLanes);
    for (; at < end; at += kLanes) RunChainBlock<1>(run, row, at, end - at);
  }
}
