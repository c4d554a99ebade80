// Included by loops.cc, inside the namespace and target of one instruction set.
//
// The chains that most models are full of, each compiled as one loop. Choosing every step anew
// costs more than a short one's arithmetic, and most of all on the narrow rows of a product's tile.
// The results are those of RunChain(), bit for bit.

struct Shape {
  chain::Op op;
  int32_t slot = chain::kNoSlot;
};

template <typename Input, typename Output, int kInputs, Shape... kShapes>
struct Idiom {
  static constexpr Shape kSteps[] = {kShapes...};
  static constexpr int kCount = sizeof...(kShapes);

  static HWY_INLINE bool RunIfItIs(const ChainRun& run) {
    const auto holds = []<typename T>(const ChainRun::Operand& operand, T) {
      return operand.dtype == (sizeof(T) == 1 ? PTERUN_INT8 : PTERUN_FLOAT32);
    };
    if (run.step_count != kCount || run.input_count != kInputs || !holds(run.output, Output{}) ||
        !holds(run.inputs[0], Input{}) || !holds(run.inputs[kInputs - 1], Input{})) {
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
    const auto *first = static_cast<const Input*>(run.inputs[0].data),
               *last = static_cast<const Input*>(run.inputs[kInputs - 1].data);
    Output* to = static_cast<Output*>(run.output.data);
    const auto block = [&]<int kVectors>(int64_t at, int64_t count) PTERUN_INLINE_LAMBDA {
      Vector x[kVectors];
      PTERUN_EACH {
        const Vector inputs[] = {Load(first + at + v * kLanes, count),
                                 Load(last + at + v * kLanes, count)};
        x[v] = inputs[0];
        int i = 0;
        const auto step = [&]<Shape kShape>() PTERUN_INLINE_LAMBDA {
          x[v] = Apply<kShape.op>(x[v], kShape.slot < 0 ? constants[i] : inputs[kShape.slot > 0]);
          Pin(x[v].raw);  // Or two steps might become one, with less rounding.
          ++i;
        };
        (step.template operator()<kShapes>(), ...);
      }
      PTERUN_EACH Store(x[v], to + at + v * kLanes, count);
    };
    for (int64_t row = 0; row < run.rows; ++row) {
      ForEachBlock<2, kLanes>(run.count, block);
      first += run.stride, last += run.stride, to += run.stride;
    }
  }
};

template <Shape... kShapes>
using Activation = Idiom<float, float, 1, kShapes...>;

template <typename... Idioms>
HWY_INLINE bool RunAnyOf(const ChainRun& run) {
  return (Idioms::RunIfItIs(run) || ...);
}

bool RunIfIdiom(const ChainRun& run) {
  using enum chain::Op;
  constexpr Shape kTimes{kMultiply}, kPlus{kAdd}, kLow{kAtLeast}, kHigh{kAtMost};
  constexpr Shape kTimesInput{kMultiply, 0};
  using Silu = Activation<{kSigmoid}, kTimesInput>;
  using Hardswish = Activation<kPlus, kLow, kHigh, kTimesInput, {kDivide}>;
  using Prelu = Idiom<float, float, 2, {kLeak, 1}>;
  using Quantize = Idiom<float, int8_t, 1, kTimes, {kRoundToQuantize}, kPlus, kLow, kHigh>;
  using Dequantize = Idiom<int8_t, float, 1, {kSubtract}, kTimes>;
  using AddInt8 = Idiom<int8_t, int8_t, 2, kTimes, {kAdd, 1}, kTimes, kPlus, kLow, kHigh>;
  return RunAnyOf<Silu, Activation<{kGelu}>, Activation<{kGeluTanh}>, Activation<{kLeak}>,
                  Hardswish, Prelu, Quantize, Dequantize, AddInt8>(run);
}
