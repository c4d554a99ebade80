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

// Highway's rounding on SSE2 loses the sign of a zero.
HWY_INLINE Vector WithSignOf(Vector x, Vector rounded) {
  return HWY_TARGET == HWY_SSE2 ? hn::CopySign(rounded, x) : rounded;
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
    case kIsEqual: return hn::IfThenElseZero(hn::Eq(x, y), Splat(1));
    case kIsUnequal: return hn::IfThenZeroElse(hn::Eq(x, y), Splat(1));
    case kAbs: return hn::Abs(x);
    case kSign: return hn::IfThenElseZero(hn::Gt(hn::Abs(x), Splat(0)), hn::CopySign(Splat(1), x));
    case kFloor: return WithSignOf(x, hn::Floor(x));
    case kCeil: return WithSignOf(x, hn::Ceil(x));
    case kTruncate: return WithSignOf(x, hn::Trunc(x));
    case kRound: return WithSignOf(x, hn::Round(x));
    case kSqrt: return hn::Sqrt(x);
    case kExp: return Exp(x);
    case kTanh: return Tanh(x);
    case kErf: return Erf(x);
    case kSigmoid: return Sigmoid(x);
    default: return RoundToQuantize(x);
  }
}

#define PTERUN_APPLY(op, operand) \
  case op: PTERUN_EACH x[v] = Apply<op>(x[v], operand); break

// The cases of the steps that have an operand.
// clang-format off
#define PTERUN_BINARY_CASES(operand)     \
  PTERUN_APPLY(kLoad, operand);          \
  PTERUN_APPLY(kAdd, operand);           \
  PTERUN_APPLY(kSubtract, operand);      \
  PTERUN_APPLY(kSubtractFrom, operand);  \
  PTERUN_APPLY(kMultiply, operand);      \
  PTERUN_APPLY(kDivide, operand);        \
  PTERUN_APPLY(kDivideInto, operand);    \
  PTERUN_APPLY(kAtLeast, operand);       \
  PTERUN_APPLY(kAtMost, operand);        \
  PTERUN_APPLY(kLeak, operand);          \
  PTERUN_APPLY(kMaximum, operand);       \
  PTERUN_APPLY(kMinimum, operand);       \
  PTERUN_APPLY(kIsGreater, operand);     \
  PTERUN_APPLY(kIsAtLeast, operand);     \
  PTERUN_APPLY(kIsLess, operand);        \
  PTERUN_APPLY(kIsAtMost, operand);      \
  PTERUN_APPLY(kIsEqual, operand);       \
  PTERUN_APPLY(kIsUnequal, operand);     \
  case kElse:                            \
    PTERUN_EACH x[v] = hn::IfThenElse(were_zero[v], operand, x[v]); \
    break
// clang-format on

// Takes kVectors of `count` lanes through every step. Several share the cost of choosing each.
template <int kVectors>
HWY_INLINE void RunChainBlock(const ChainRun& run, int64_t row, int64_t at, int64_t count) {
  using enum chain::Op;
  constexpr int kBlock = kVectors * kLanes;
  Vector x[kVectors];
  alignas(64) float saved[chain::kSlots][kBlock];
  hn::Mask<Floats> were_zero[kVectors];
  PTERUN_EACH were_zero[v] = hn::FirstN(kFloats, kLanes);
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
  // Each step takes one jump, and reads its operand as it computes.
  for (const chain::Step& step : std::span(run.steps, run.step_count)) {
    // clang-format off
    if (step.slot == chain::kNoSlot || step.op >= kSave) {
      const Vector y = Splat(step.constant);
      switch (step.op) {
        PTERUN_BINARY_CASES(y);
        case kSave: PTERUN_EACH Store(x[v], saved[step.slot] + v * kLanes); break;
        case kTest: PTERUN_EACH were_zero[v] = hn::Eq(x[v], Splat(0)); break;
        PTERUN_APPLY(kAbs, y);
        PTERUN_APPLY(kSign, y);
        PTERUN_APPLY(kFloor, y);
        PTERUN_APPLY(kCeil, y);
        PTERUN_APPLY(kTruncate, y);
        PTERUN_APPLY(kRound, y);
        PTERUN_APPLY(kSqrt, y);
        PTERUN_APPLY(kExp, y);
        PTERUN_APPLY(kTanh, y);
        PTERUN_APPLY(kErf, y);
        PTERUN_APPLY(kSigmoid, y);
        PTERUN_APPLY(kRoundToQuantize, y);
        case kSilu: Silu(x); break;
        case kSoftplus: Softplus(x); break;
        case kGelu: Gelu(x); break;
        case kGeluTanh: GeluTanh(x); break;
        case kLog: call(kFunctions.log); break;
        case kLog1p: call(kFunctions.log1p); break;
        case kSin: call(kFunctions.sin); break;
        case kCos: call(kFunctions.cos); break;
        default: __builtin_unreachable();
      }
      continue;
    }
    const float* y = saved[step.slot];
    if (step.slot < run.input_count) {
      const ChainRun::Operand& input = run.inputs[step.slot];
      if (HWY_LIKELY(input.dtype == PTERUN_FLOAT32 && !input.repeats && count >= kLanes)) {
        y = static_cast<const float*>(input.data) + row * input.stride + at;
      } else {
        Vector widened[kVectors];
        read(widened, step.slot);
        PTERUN_EACH Store(widened[v], saved[step.slot] + v * kLanes);
      }
    }
    switch (step.op) {
      PTERUN_BINARY_CASES(Load(y + v * kLanes));
      default: __builtin_unreachable();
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
