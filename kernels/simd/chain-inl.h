// Included by loops.cc, inside the namespace and target of one instruction set.

// Calls visit(the operand's elements from `at`).
template <typename Visit>
HWY_INLINE void WithElements(const ChainRun::Operand& operand, int64_t at, const Visit& visit) {
  if (operand.dtype == PTERUN_FLOAT32) return visit(static_cast<float*>(operand.data) + at);
  if (operand.dtype == PTERUN_INT8) return visit(static_cast<int8_t*>(operand.data) + at);
  visit(static_cast<uint8_t*>(operand.data) + at);
}

// Takes kVectors of `count` lanes through every step. Several share the cost of choosing each.
template <int kVectors>
HWY_INLINE void RunChainBlock(const ChainRun& run, int64_t at, int64_t count) {
  using enum chain::Op;
  Vector saved[chain::kSlots][kVectors], x[kVectors], tested[kVectors];
  PTERUN_EACH tested[v] = Splat(0);
  const auto read = [&](Vector(&to)[kVectors], int slot) PTERUN_INLINE_LAMBDA {
    WithElements(run.inputs[slot], at, [&](const auto* from) PTERUN_INLINE_LAMBDA {
      PTERUN_EACH to[v] = Load(from + v * kLanes, count);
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
        case kLoad: PTERUN_EACH x[v] = y[v]; break;
        case kAdd: PTERUN_EACH x[v] += y[v]; break;
        case kSubtract: PTERUN_EACH x[v] -= y[v]; break;
        case kSubtractFrom: PTERUN_EACH x[v] = y[v] - x[v]; break;
        case kMultiply: PTERUN_EACH x[v] *= y[v]; break;
        case kDivide: PTERUN_EACH x[v] /= y[v]; break;
        case kDivideInto: PTERUN_EACH x[v] = y[v] / x[v]; break;
        case kAtLeast: PTERUN_EACH x[v] = AtLeast(x[v], y[v]); break;
        case kAtMost: PTERUN_EACH x[v] = AtMost(x[v], y[v]); break;
        case kLeak: PTERUN_EACH x[v] = Leak(x[v], y[v]); break;
        case kMaximum: PTERUN_EACH x[v] = hn::IfThenElse(hn::IsNaN(y[v]), y[v], AtLeast(x[v], y[v])); break;
        case kMinimum: PTERUN_EACH x[v] = hn::IfThenElse(hn::IsNaN(y[v]), y[v], AtMost(x[v], y[v])); break;
        case kIsGreater: PTERUN_EACH x[v] = hn::IfThenElseZero(hn::Gt(x[v], y[v]), Splat(1)); break;
        case kIsAtLeast: PTERUN_EACH x[v] = hn::IfThenElseZero(hn::Ge(x[v], y[v]), Splat(1)); break;
        case kIsLess: PTERUN_EACH x[v] = hn::IfThenElseZero(hn::Lt(x[v], y[v]), Splat(1)); break;
        case kIsAtMost: PTERUN_EACH x[v] = hn::IfThenElseZero(hn::Le(x[v], y[v]), Splat(1)); break;
        default: PTERUN_EACH x[v] = hn::IfThenElse(hn::Eq(tested[v], Splat(0)), y[v], x[v]); break;
      }
      continue;
    }
    switch (step.op) {
      case kSave: PTERUN_EACH saved[step.slot][v] = x[v]; break;
      case kTest: PTERUN_EACH tested[v] = x[v]; break;
      case kAbs: PTERUN_EACH x[v] = hn::Abs(x[v]); break;
      case kSqrt: PTERUN_EACH x[v] = hn::Sqrt(x[v]); break;
      case kExp: PTERUN_EACH x[v] = Exp(x[v]); break;
      case kTanh: PTERUN_EACH x[v] = Tanh(x[v]); break;
      case kErf: PTERUN_EACH x[v] = Erf(x[v]); break;
      case kSigmoid: PTERUN_EACH x[v] = Sigmoid(x[v]); break;
      case kGelu: PTERUN_EACH x[v] = Gelu(x[v]); break;
      case kGeluTanh: PTERUN_EACH x[v] = GeluTanh(x[v]); break;
      case kLog: call(WideMap<Log>); break;
      case kLog1p: call(WideMap<Log1p>); break;
      case kSin: call(WideMap<Sin>); break;
      case kCos: call(WideMap<Cos>); break;
      default: PTERUN_EACH x[v] = RoundToQuantize(x[v]); break;
    }
    // clang-format on
  }
  WithElements(run.output, at, [&](auto* to) PTERUN_INLINE_LAMBDA {
    PTERUN_EACH Store(x[v], to + v * kLanes, count);
  });
}

void RunChain(const ChainRun& shared) {
  const ChainRun run = shared;
  for (int64_t row = 0; row < run.rows; ++row) {
    int64_t at = row * run.stride;
    const int64_t end = at + run.count;
    if constexpr (kRegisters > 16) {
      for (; at + 8 * kLanes <= end; at += 8 * kLanes) RunChainBlock<8>(run, at, kLanes);
    }
    for (; at + 4 * kLanes <= end; at += 4 * kLanes) RunChainBlock<4>(run, at, kLanes);
    for (; at < end; at += kLanes) RunChainBlock<1>(run, at, end - at);
  }
}
