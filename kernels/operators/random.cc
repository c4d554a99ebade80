// Random tensors. Each call takes a range of its session's stream of numbers.
// They are not PyTorch's numbers, and not fit for cryptography.

#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/core/operator.h"
#include "kernels/engines/elementwise.h"
#include "kernels/simd/functions.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// SplitMix64, which reaches any position directly, so that threads can share the work.
class RandomRange {
 public:
  RandomRange(const Call& call, int64_t length) : start_(call.TakeRandom(length)) {}

  uint64_t Bits(int64_t position) const {
    uint64_t x = (start_ + position) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }
  // A multiple of 2^-bits in [0, 1).
  double Uniform(int64_t position, int bits = 53) const {
    return double(Bits(position) >> (64 - bits)) / double(uint64_t{1} << bits);
  }
  uint64_t Below(int64_t position, uint64_t limit) const {
    return uint64_t((unsigned __int128)Bits(position) * limit >> 64);
  }
  // Positive and finite, with a mean of 1.
  double Exponential(int64_t position) const { return -std::log(Uniform(position, 52) + 0x1p-53); }

 private:
  uint64_t start_;
};

// Gives element i of a dense tensor the value draw(i).
template <typename Draw>
void Fill(const Tensor& output, const Draw& draw) {
  constexpr int64_t kChunk = 256, kCost = 4;
  using Number = std::conditional_t<std::same_as<decltype(draw(0)), int64_t>, int64_t, double>;
  const Converter store = FindConverter(output.dtype, kDTypeOf<Number>);
  ParallelRanges(Numel(output), kCost, [&](int64_t begin, int64_t end) {
    Number chunk[kChunk];
    for (; begin < end; begin += kChunk) {
      const int64_t count = std::min(kChunk, end - begin);
      for (int64_t i = 0; i < count; ++i) chunk[i] = draw(begin + i);
      store(ElementAt(output, begin), 1, chunk, 1, count);
    }
  });
}

// The argument is a shape, or a tensor that has it.
Dims SizesOf(const Argument& like) {
  return like.kind() == PTERUN_KIND_TENSOR ? Dims(Sizes(like.tensor())) : like.dims();
}

void PlanOutput(const Call& call) {
  call.SetOutput(SizesOf(call[0]));
  const Tensor& output = call.output();
  if (!IsFloating(output.dtype) && !IsComplex(output.dtype) && Numel(output) > 0) {
    Fail("is not defined for ", DTypeName(output.dtype));
  }
}

// The output, with a complex element as two floats.
Tensor Reals(const Tensor& output) {
  if (!IsComplex(output.dtype)) return output;
  return DenseTensor(output.data, PartDType(output.dtype), Dims{2 * Numel(output)});
}

void DrawBetween(Workspace& space, double low, double high) {
  const Call& call = space.call;
  if (!(low <= high)) Fail("cannot draw from ", low, " to ", high);
  if (space.is_planning()) return PlanOutput(call);
  const Tensor reals = Reals(call.output());
  // With more bits than the dtype holds, a number could round up to 1.
  const int bits = reals.dtype == PTERUN_BFLOAT16  ? 8
                   : reals.dtype == PTERUN_FLOAT16 ? 11
                   : reals.dtype == PTERUN_FLOAT32 ? 24
                                                   : 53;
  const RandomRange range(call, Numel(reals));
  Fill(reals, [&](int64_t i) { return low + (high - low) * range.Uniform(i, bits); });
}

void Uniform(Workspace& space) { DrawBetween(space, 0, 1); }

// (like, low, high, generator)
void UniformBetween(Workspace& space) {
  DrawBetween(space, space.call[1].number(), space.call[2].number());
}

// (like, rate, generator)
void Exponential(Workspace& space) {
  const Call& call = space.call;
  const double rate = call[1].number();
  if (!(rate > 0)) Fail("the rate is ", rate, ", but must be positive");
  FloatWorkingType(call.output());
  if (space.is_planning()) return PlanOutput(call);
  const RandomRange range(call, Numel(call.output()));
  // Its logarithm is often taken, so it must not round to zero.
  const double least = call.output().dtype == PTERUN_FLOAT16 ? 0x1p-24 : 0;
  Fill(call.output(), [&](int64_t i) { return std::max(range.Exponential(i) / rate, least); });
}

void DrawIntegers(Workspace& space, const Argument& like, int64_t low, int64_t high) {
  const Call& call = space.call;
  if (low >= high) Fail("there is no integer from ", low, " and below ", high);
  if (space.is_planning()) return call.SetOutput(SizesOf(like));
  const RandomRange range(call, Numel(call.output()));
  Fill(call.output(), [&](int64_t i) { return int64_t(low + range.Below(i, high - low)); });
}

// (perhaps low, high, shape)
void Integers(Workspace& space) {
  const Call& call = space.call;
  const size_t last = call.input_count() - 1;
  DrawIntegers(space, call[last], last > 1 ? call[0].integer() : 0, call[last - 1].integer());
}

void IntegersLike(Workspace& space) {
  DrawIntegers(space, space.call[0], 0, space.call[1].integer());
}

void Permutation(Workspace& space) {
  const int64_t count = space.call[0].integer();
  int64_t* const order =
      Data<int64_t>(space.Write(space.call.output().dtype, PTERUN_INT64, Dims{count}));
  if (space.is_planning()) return;
  const RandomRange range(space.call, count);
  for (int64_t i = 0; i < count; ++i) {
    order[i] = i;
    std::swap(order[i], order[range.Below(i, i + 1)]);
  }
}

// Sets `keys` to the running sums.
void SumWeights(double* keys, const double* weights, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!(weights[i] >= 0)) Fail("a probability is ", weights[i]);
    keys[i] = sum += weights[i];
  }
  if (!(sum > 0 && sum < INFINITY)) Fail("the probabilities add up to ", sum);
}

// (weights as [rows, count] or [count], how many to draw, whether one may come again, generator)
void Multinomial(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  FloatWorkingType(input);
  if (input.rank != 1) RequireRank(input, 2, "the input");
  const int64_t rows = input.rank == 1 ? 1 : input.sizes[0], count = Sizes(input).back();
  const int64_t draws = call[1].integer();
  const bool replaces = call[2].boolean();
  if (draws < 1 || (draws > count && !replaces)) Fail("cannot draw ", draws, " out of ", count);
  const double* weights = Data<double>(space.Read(input, PTERUN_FLOAT64));
  int64_t* to = Data<int64_t>(
      space.Write(PTERUN_INT64, PTERUN_INT64, input.rank == 1 ? Dims{draws} : Dims{rows, draws}));
  double* const keys = space.Take<double>(count);
  int64_t* const order = space.Take<int64_t>(count);
  if (space.is_planning()) return;
  for (int64_t row = 0; row < rows; ++row, weights += count, to += draws) {
    SumWeights(keys, weights, count);
    if (replaces || draws == 1) {
      const RandomRange range(call, draws);
      const double total = keys[count - 1];
      for (int64_t i = 0; i < draws; ++i) {
        to[i] = std::lower_bound(keys, keys + count,
                                 std::max((1 - range.Uniform(i)) * total, 0x1p-1074)) -
                keys;
      }
      continue;
    }
    // Each waits for a random time at its own rate, and the first to arrive are drawn.
    const RandomRange range(call, count);
    for (int64_t i = 0; i < count; ++i) keys[i] = weights[i] / range.Exponential(i);
    std::iota(order, order + count, 0);
    std::partial_sort_copy(order, order + count, to, to + draws,
                           [&](int64_t a, int64_t b) { return keys[a] > keys[b]; });
  }
}

// The two numbers that each element of a chunk starts from.
void DrawPairs(float* sizes, float* angles, RandomRange range, int64_t first, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sizes[i] = float(1 - range.Uniform(2 * (first + i)));
    angles[i] = float(2 * std::numbers::pi * range.Uniform(2 * (first + i) + 1));
  }
}

void DrawNormalFloats(const Tensor& output, const RandomRange& range, float variance) {
  constexpr int64_t kChunk = 256, kCost = 4;
  const Converter store = FindConverter(output.dtype, PTERUN_FLOAT32);
  ParallelRanges(Numel(output), kCost, [&](int64_t begin, int64_t end) {
    float sizes[kChunk], angles[kChunk];
    for (; begin < end; begin += kChunk) {
      const int64_t count = std::min(kChunk, end - begin);
      OnWidestVectors<DrawPairs>(+sizes, +angles, range, begin, count);
      simd::ActiveFunctions().log(sizes, sizes, count);
      simd::ActiveFunctions().cos(angles, angles, count);
      for (int64_t i = 0; i < count; ++i)
        sizes[i] = std::sqrt(-2 * variance * sizes[i]) * angles[i];
      store(ElementAt(output, begin), 1, sizes, 1, count);
    }
  });
}

// Box and Muller's transform. The two parts of a complex number share a variance of 1.
void DrawNormal(const Call& call, const Tensor& output) {
  const Tensor reals = Reals(output);
  const double variance = IsComplex(output.dtype) ? 0.5 : 1;
  const RandomRange range(call, 2 * Numel(reals));
  if (reals.dtype != PTERUN_FLOAT64) return DrawNormalFloats(reals, range, float(variance));
  Fill(reals, [&](int64_t i) {
    return std::sqrt(-2 * variance * std::log(1 - range.Uniform(2 * i))) *
           std::cos(2 * std::numbers::pi * range.Uniform(2 * i + 1));
  });
}

void Normal(Workspace& space) {
  if (space.is_planning()) return PlanOutput(space.call);
  DrawNormal(space.call, space.call.output());
}

// (mean, deviation, generator). Either may be a number.
void NormalAround(Workspace& space) {
  constexpr auto kPlace = []<typename T>(T noise, T mean, T deviation) {
    return noise * std::real(deviation) + mean;
  };
  const Call& call = space.call;
  const DType dtype = call.output().dtype;
  if (!IsComplex(dtype)) FloatWorkingType(call.output());
  const Tensor deviations = space.Read(call[1].as_tensor(), PTERUN_FLOAT64);
  const Dims sizes = BroadcastShapes(Sizes(call[0].as_tensor()), Sizes(deviations));
  Tensor noise = space.Temporary(WorkingType(dtype), sizes);
  if (space.is_planning()) return call.SetOutput(sizes);
  for (const double deviation : std::span(Data<double>(deviations), Numel(deviations))) {
    if (!(deviation >= 0)) Fail("a deviation is ", deviation, ", but must be 0 or more");
  }
  DrawNormal(call, noise);
  const pterun_value drawn{PTERUN_KIND_TENSOR, {.tensor = &noise}};
  RunElementwise(call.output(), std::array{Argument(&drawn, 0), call[0], call[1]},
                 {MapRows<3, kInexact, kPlace>()});
}

// (input, probability, train?) -> (output, mask of what is kept)
void Dropout(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const bool trains = call[2].is_none() || call[2].boolean();
  const double kept = trains ? 1 - call[1].number() : 1;

  if (space.is_planning()) {
    if (!(kept >= 0 && kept <= 1))
      Fail("the probability is ", call[1].number(), ", but must be from 0 to 1");
    call.SetOutput(input.dtype, Sizes(input), MemoryOrder(input));
    return call.SetOutput(Sizes(input), MemoryOrder(input), 1);
  }

  Tensor mask = call.output(1);
  const RandomRange range(call, Numel(mask));
  Fill(mask, [&](int64_t i) { return range.Uniform(i) < kept; });
  if (!trains || Numel(mask) == 0) return ConvertTensor(call.output(), input);

  constexpr auto kScale = []<typename T>(T x, T keep, const Parameters& scale) {
    return x * std::real(keep) * std::real(scale[0].as<T>());
  };
  ElementwiseKernel kernel{MapRows<2, kInexact, kScale>()};
  kernel.parameters[0].real = kept == 0 ? 0 : 1 / kept;
  const pterun_value mask_value{PTERUN_KIND_TENSOR, {.tensor = &mask}};
  RunElementwise(call.output(), std::array{call[0], Argument(&mask_value, 0)}, kernel);
}

constexpr Definition kOperators[] = {
    Declare<Exponential>("aten::exponential.out"),
    Declare<Multinomial>("aten::multinomial.out"),
    Declare<Dropout>("aten::native_dropout.out"),
    Declare<NormalAround>("aten::normal.Tensor_Tensor_out"),
    Declare<NormalAround>("aten::normal.Tensor_float_out"),
    Declare<NormalAround>("aten::normal.float_Tensor_out"),
    Declare<Uniform>("aten::rand.out"),
    Declare<Uniform>("aten::rand_like.out"),
    Declare<Integers>("aten::randint.low_out"),
    Declare<Integers>("aten::randint.out"),
    Declare<IntegersLike>("aten::randint_like.out"),
    Declare<Normal>("aten::randn.out"),
    Declare<Normal>("aten::randn_like.out"),
    Declare<Permutation>("aten::randperm.out"),
    Declare<UniformBetween>("aten::uniform.out"),
};

}  // namespace

OperatorFamily random_operators() { return kOperators; }

}  // namespace pterun
