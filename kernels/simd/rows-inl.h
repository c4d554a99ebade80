// Included by kernels.cc, inside the namespace and target of one instruction set.

HWY_INLINE Vector KeepFirst(Vector value, int64_t count) {
  return count >= kLanes ? value : hn::IfThenElseZero(hn::FirstN(kFloats, count), value);
}

// A NaN may be missed here; it still reaches the whole row through the sum.
HWY_INLINE Vector RowMax(const float* from, int64_t count) {
  Vector max = Splat(from[0]);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) max = hn::Max(max, hn::LoadU(kFloats, from + i));
  for (; i < count; ++i) max = hn::Max(max, Splat(from[i]));
  return hn::MaxOfLanes(kFloats, max);
}

void Softmax(float* to, const float* from, int64_t count) {
  const Vector max = RowMax(from, count);
  Vector sum = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector term = KeepFirst(FullDecay(Load(from + i, count - i) - max), count - i);
    Store(term, to + i, count - i);
    sum += term;
  }
  const Vector scale = Splat(1) / hn::SumOfLanes(kFloats, sum);
  for (int64_t i = 0; i < count; i += kLanes)
    Store(Load(to + i, count - i) * scale, to + i, count - i);
}

void LogSoftmax(float* to, const float* from, int64_t count) {
  const Vector max = RowMax(from, count);
  Vector sum = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; i += kLanes)
    sum += KeepFirst(Decay(Load(from + i, count - i) - max), count - i);
  const Vector log_sum = Splat(std::log(hn::ReduceSum(kFloats, sum)));
  for (int64_t i = 0; i < count; i += kLanes)
    Store(Load(from + i, count - i) - max - log_sum, to + i, count - i);
}

struct Distances {
  double mean;
  double mean_square;
};

// From `centre`. Sums in float32 are kept short, since a long one drifts.
template <bool kWantsSquares>
HWY_INLINE Distances MeasureDistances(const float* from, int64_t count, float centre) {
  constexpr int64_t kShortSum = 128 * kLanes;
  double total = 0, total_squares = 0;
  for (int64_t first = 0; first < count; first += kShortSum) {
    Vector sum = Splat(0), squares = Splat(0);
    for (int64_t i = first; i < std::min(first + kShortSum, count); i += kLanes) {
      const Vector distance = KeepFirst(Load(from + i, count - i) - Splat(centre), count - i);
      sum += distance;
      squares = hn::MulAdd(distance, distance, squares);
    }
    total += hn::ReduceSum(kFloats, sum);
    if (kWantsSquares) total_squares += hn::ReduceSum(kFloats, squares);
  }
  const double share = 1 / double(count);
  return {total * share, total_squares * share};
}

// A small deviation magnifies any error in the mean. So the mean is first found as a distance from
// an element, which is exact for a flat row, and the variance's pass then finds what that missed.
void LayerNorm(float* to, const float* from, int64_t count, const float* scale, const float* shift,
               float epsilon, float* mean, float* inverse_deviation) {
  const float pivot = count > 0 && std::isfinite(from[0]) ? from[0] : 0;
  const float rough = float(pivot + MeasureDistances<false>(from, count, pivot).mean);
  const auto [missed, mean_square] = MeasureDistances<true>(from, count, rough);
  *mean = std::isfinite(rough) ? float(rough + missed) : rough;
  *inverse_deviation = 1 / std::sqrt(float(std::max(mean_square - missed * missed, 0.0)) + epsilon);
  const Vector centre = Splat(rough), rest = Splat(float(missed));
  const Vector factor = Splat(*inverse_deviation);

  for (int64_t i = 0; i < count; i += kLanes) {
    Vector value = (Load(from + i, count - i) - centre - rest) * factor;
    if (scale) value *= Load(scale + i, count - i);
    if (shift) value += Load(shift + i, count - i);
    Store(value, to + i, count - i);
  }
}

void RmsNorm(float* to, const float* from, int64_t count, const float* scale, float epsilon) {
  const float mean_square = float(MeasureDistances<true>(from, count, 0).mean_square);
  const Vector factor = Splat(1 / std::sqrt(mean_square + epsilon));
  for (int64_t i = 0; i < count; i += kLanes) {
    Store(Load(from + i, count - i) * factor * LoadOr(1, scale, i, count - i), to + i, count - i);
  }
}
