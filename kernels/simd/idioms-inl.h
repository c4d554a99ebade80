// Included by loops.cc, inside the namespace and target of one instruction set.
//
// The chains that most models are full of, each compiled as one loop. Choosing every step anew
// costs more than a short one's arithmetic, and most of all on the narrow rows of a product's tile.
// The results are those of RunChain(), bit for bit.

struct Shape {
  chain::Op op;
  int32_t slot = chain::kNoSlot;
};

// The first input and the last are one if no step reads another.
template <typename First, typename Last, typename Output, Shape... kShapes>
struct Idiom {
  static constexpr int kInputs = std::max({0, kShapes.slot...}) + 1;
  static constexpr Shape kSteps[] = {kShapes...};
  static constexpr int kCount = sizeof...(kShapes);

  static HWY_INLINE bool RunIfItIs(const ChainRun& run) {
    const auto holds = []<typename T>(const ChainRun::Operand& operand, T) {
      return operand.dtype == (sizeof(T) == 1 ? PTERUN_INT8 : PTERUN_FLOAT32);
    };
    if (run.step_count != kCount || run.input_count != kInputs || !holds(run.output, Output{}) ||
        !holds(run.inputs[0], First{}) || !holds(run.inputs[kInputs - 1], Last{}) ||
        (kInputs == 1 && run.inputs[0].repeats)) {
      return false;
    }
    for (int i = 0; i < kCount; ++i) {
      if (run.steps[i].op != kSteps[i].op || run.steps[i].slot != kSteps[i].slot) return false;
    }
    Run(run);
    return true;
  }

 private:
  static HWY_NOINLINE void Run(const ChainRun& shared) {
    const ChainRun run = shared;
    Vector constants[kCount];
    PTERUN_UNROLLED for (int i = 0; i < kCount; ++i) constants[i] = Splat(run.steps[i].constant);
    const ChainRun::Operand first = run.inputs[0], last = run.inputs[kInputs - 1];
    const auto* first_row = static_cast<const First*>(first.data);
    const auto* last_row = static_cast<const Last*>(last.data);
    Output* to = static_cast<Output*>(run.output.data);
    const auto block = [&]<int kVectors>(int64_t at, int64_t count) PTERUN_INLINE_LAMBDA {
      Vector x[kVectors], inputs[kInputs][kVectors];
      ReadRow(inputs[0], first_row, kInputs > 1 && first.repeats, at, count);
      if constexpr (kInputs > 1) ReadRow(inputs[1], last_row, last.repeats, at, count);
      PTERUN_EACH x[v] = inputs[0][v];
      int i = 0;
      const auto step = [&]<Shape kShape>() PTERUN_INLINE_LAMBDA {
        if constexpr (kShape.op == chain::Op::kSilu) {
          Silu(x);
        } else if constexpr (kShape.op == chain::Op::kGelu) {
          Gelu(x);
        } else if constexpr (kShape.op == chain::Op::kGeluTanh) {
          GeluTanh(x);
        } else {
          PTERUN_EACH {
            x[v] =
                Apply<kShape.op>(x[v], kShape.slot < 0 ? constants[i] : inputs[kShape.slot > 0][v]);
            Pin(x[v].raw);  // Or two steps might become one, with less rounding.
          }
        }
        ++i;
      };
      (step.template operator()<kShapes>(), ...);
      PTERUN_EACH Store(x[v], to + at + v * kLanes, count);
    };
    const auto each_row = [&](const auto& visit) PTERUN_INLINE_LAMBDA {
      for (int64_t row = 0; row < run.rows; ++row) {
        visit();
        first_row += first.stride, last_row += last.stride, to += run.output.stride;
      }
    };
    // The rows of a product's tile, or of an outer product.
    const auto as_one_block = [&]<int kVectors>() PTERUN_INLINE_LAMBDA {
      each_row([&]() PTERUN_INLINE_LAMBDA { block.template operator()<kVectors>(0, kLanes); });
    };
    if (run.count == 3 * kLanes) return as_one_block.template operator()<3>();
    if (run.count == 2 * kLanes) return as_one_block.template operator()<2>();
    if (kInputs > 1 && run.count == kLanes) return as_one_block.template operator()<1>();
    each_row([&]() PTERUN_INLINE_LAMBDA { ForEachBlock<4, kLanes>(run.count, block); });
  }
};

template <Shape... kShapes>
using Activation = Idiom<float, float, float, kShapes...>;

template <chain::Op kOp>
using OfTwo = Idiom<float, float, float, {kOp, 1}>;

template <typename... Idioms>
HWY_INLINE bool RunAnyOf(const ChainRun& run) {
  return (Idioms::RunIfItIs(run) || ...);
}

bool RunIfIdiom(const ChainRun& run) {
  using enum chain::Op;
  constexpr Shape kTimes{kMultiply}, kPlus{kAdd}, kLow{kAtLeast}, kHigh{kAtMost};
  constexpr Shape kTimesInput{kMultiply, 0};
  using Hardswish = Activation<kPlus, kLow, kHigh, kTimesInput, {kDivide}>;
  constexpr Shape kMinus{kSubtract}, kRounded{kRoundToQuantize};
  using Quantize = Idiom<float, float, int8_t, kTimes, kRounded, kPlus, kLow, kHigh>;
  using QuantizeTwice = Idiom<float, float, int8_t, kTimes, kRounded, kPlus, kLow, kHigh, kMinus,
                              kTimes, kTimes, kRounded, kPlus, kLow, kHigh>;
  using QuantizeAndBack = Activation<kTimes, kRounded, kPlus, kLow, kHigh, kMinus, kTimes>;
  using Dequantize = Idiom<int8_t, int8_t, float, kMinus, kTimes>;
  using AddInt8 = Idiom<int8_t, int8_t, int8_t, kTimes, {kAdd, 1}, kTimes, kPlus, kLow, kHigh>;
  using GateInt8 = Idiom<int8_t, float, int8_t, kMinus, kTimes, {kMultiply, 1}, kTimes, kRounded,
                         kPlus, kLow, kHigh>;
  return RunAnyOf<Activation<{kSilu}>, Activation<{kGelu}>, Activation<{kGeluTanh}>,
                  Activation<{kLeak}>, Hardswish, OfTwo<kLeak>, OfTwo<kMultiply>, OfTwo<kAdd>,
                  OfTwo<kSubtract>, OfTwo<kDivide>, Activation<kLow>, Activation<kLow, kHigh>,
                  Activation<kTimes>, Activation<kTimes, kPlus>, Activation<kTimesInput>, Quantize,
                  QuantizeTwice, QuantizeAndBack, Dequantize, AddInt8, GateInt8>(run);
}
