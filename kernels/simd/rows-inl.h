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

void SoftmaxOfRow(float* to, const float* from, int64_t count) {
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
    ForEachBlock<1, kLanes>(std::min(kShortSum, count - first),
                            [&]<int>(int64_t i, int64_t lanes) PTERUN_INLINE_LAMBDA {
                              const Vector distance =
                                  KeepFirst(Load(from + first + i, lanes) - Splat(centre), lanes);
                              sum += distance;
                              squares = hn::MulAdd(distance, distance, squares);
                            });
    total += hn::ReduceSum(kFloats, sum);
    if (kWantsSquares) total_squares += hn::ReduceSum(kFloats, squares);
  }
  const double share = 1 / double(count);
  return {total * share, total_squares * share};
}

// A small deviation magnifies any error in the mean. So the mean is first found as a distance from
// an element, which is exact for a flat row, and the variance's pass then finds what that missed.
void LayerNormOfLongRows(const LayerNormRows& shared) {
  // Each pass over a short row is one long chain, so several rows go through it together.
  constexpr int64_t kMostRows = 8, kCachedFloats = 2048;
  const LayerNormRows job = shared;
  const int64_t count = job.length;
  const int64_t together = std::clamp<int64_t>(kCachedFloats / (count + 1), 1, kMostRows);
  for (int64_t first = 0; first < job.rows; first += together) {
    const int64_t rows = std::min(together, job.rows - first);
    const auto row = [&](int64_t i) { return job.from + (first + i) * count; };
    float rough[kMostRows], rest[kMostRows];
    for (int64_t i = 0; i < rows; ++i) {
      const float pivot = count > 0 && std::isfinite(*row(i)) ? *row(i) : 0;
      rough[i] = float(pivot + MeasureDistances<false>(row(i), count, pivot).mean);
    }
    for (int64_t i = 0; i < rows; ++i) {
      const auto [missed, mean_square] = MeasureDistances<true>(row(i), count, rough[i]);
      const float variance = float(std::max(mean_square - missed * missed, 0.0));
      rest[i] = float(missed);
      job.means[first + i] = std::isfinite(rough[i]) ? float(rough[i] + missed) : rough[i];
      job.inverse_deviations[first + i] = 1 / std::sqrt(variance + job.epsilon);
    }
    for (int64_t i = 0; i < rows; ++i) {
      const Vector centre = Splat(rough[i]), missed = Splat(rest[i]);
      const Vector factor = Splat(job.inverse_deviations[first + i]);
      ForEachBlock<1, kLanes>(count, [&]<int>(int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
        Vector value = (Load(row(i) + at, lanes) - centre - missed) * factor;
        if (job.scale) value *= Load(job.scale + at, lanes);
        if (job.shift) value += Load(job.shift + at, lanes);
        Store(value, job.to + (first + i) * count + at, lanes);
      });
    }
  }
}

void RmsNorm(float* to, const float* from, int64_t count, const float* scale, float epsilon) {
  const float mean_square = float(MeasureDistances<true>(from, count, 0).mean_square);
  const Vector factor = Splat(1 / std::sqrt(mean_square + epsilon));
  for (int64_t i = 0; i < count; i += kLanes) {
    Store(Load(from + i, count - i) * factor * LoadOr(1, scale, i, count - i), to + i, count - i);
  }
}
