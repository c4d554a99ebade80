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

// 2^(x * factor + kLift) for a product that is not positive. The factor is rounded, so this is less
// exact than Decay, but only for the smallest weights.
HWY_INLINE Vector Weight(Vector x, Vector factor) {
  const Vector rounder = Splat(0x1.8p23f + 127 + Weighing::kLift);
  const Vector shifted = hn::MulAdd(x, factor, rounder);
  const Vector rest = hn::MulAdd(x, factor, rounder - shifted);
  // A fit of 2^rest from -0.5 to 0.5.
  Vector series = Splat(0.00132647273f);
  PTERUN_UNROLLED for (const float term :
                       {0.00967151305f, 0.0555073375f, 0.240222421f, 0.693146978f, 1.0f}) {
    series = hn::MulAdd(series, rest, Splat(term));
  }
  const Integers power = hn::ShiftLeft<23>(hn::BitCast(kIntegers, shifted));
  return hn::IfThenZeroElse(hn::Lt(shifted, rounder - Splat(150)),
                            series * hn::BitCast(kFloats, power));
}

// Applies the mask and hides what lies past the row's end. Gives the row's highest.
HWY_INLINE float PrepareScores(const Weighing& job, float* row, const float* mask) {
  const Vector scale = Splat(job.scale), hidden = Splat(-INFINITY);
  const int64_t whole = job.count - job.count % kLanes, rest = job.count - whole;
  Vector max = hidden, other = hidden;
  for (int64_t i = 0; i < whole; i += kLanes) {
    Vector score = Load(row + i);
    if (mask) Store(score = hn::MulAdd(score, scale, Load(mask + i)), row + i);
    const Vector higher = hn::Max(max, score);
    max = other, other = higher;  // Two chains.
  }
  int64_t end = whole;
  if (rest) {
    Vector score = Load(row + whole);
    if (mask) score = hn::MulAdd(score, scale, Load(mask + whole, rest));
    Store(score = hn::IfThenElse(hn::FirstN(kFloats, rest), score, hidden), row + whole);
    max = hn::Max(max, score);
    end += kLanes;
  }
  if (end % (2 * kLanes)) Store(hidden, row + end);
  return hn::ReduceMax(kFloats, hn::Max(max, other));
}

HWY_INLINE float WeighScores(const Weighing& job, float* row, float highest) {
  const Vector max = Splat(highest == -INFINITY ? 0 : highest);
  const Vector factor = Splat((job.mask ? 1 : job.scale) * 1.44269504f);
  Vector sum = Splat(0);
  for (int64_t i = 0; i < job.count; i += 2 * kLanes) {
    const Vector first = Weight(Load(row + i) - max, factor);
    const Vector second = Weight(Load(row + i + kLanes) - max, factor);
    sum += first + second;
#if PTERUN_HAS_EXTENSIONS
    if (job.to_bfloat16) {
      StoreAsBfloat16(first, second, reinterpret_cast<Word*>(row) + i / 2, 2 * kLanes);
      continue;
    }
#endif
    Store(first, row + i);
    Store(second, row + i + kLanes);
  }
  return hn::ReduceSum(kFloats, sum);
}

// Short rows go through each phase several at a time, so that their latencies overlap.
void Weigh(const Weighing& shared) {
  constexpr int64_t kScoresAtOnce = 2048;
  const Weighing job = shared;
  const int64_t group = kScoresAtOnce / job.count + 1;
  for (int64_t first = 0; first < job.rows; first += group) {
    const int64_t end = std::min(first + group, job.rows);
    for (int64_t row = first; row < end; ++row) {
      job.highest[row] = PrepareScores(job, job.scores + row * job.stride,
                                       job.mask ? job.mask + row * job.mask_stride : nullptr);
    }
    for (int64_t row = first; row < end; ++row) {
      job.sums[row] = WeighScores(job, job.scores + row * job.stride, job.highest[row]);
    }
  }
}

void DotRows(float* to, const float* vector, const Rows& shared) {
  const Rows rows = shared;
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* const from = rows.data + row * rows.stride;
    Vector sum = Splat(0);
    for (int64_t i = 0; i < rows.length; i += kLanes) {
      sum = hn::MulAdd(Load(vector + i, rows.length - i), Load(from + i, rows.length - i), sum);
    }
    to[row] = hn::ReduceSum(kFloats, sum);
  }
}

template <int kVectors>
HWY_INLINE void SumRowsBlock(float* to, const float* weights, const Rows& rows, int64_t at,
                             int64_t count) {
  Vector sums[kVectors];
  PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[v] = Splat(0);
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* const from = rows.data + row * rows.stride + at;
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(Splat(weights[row]), Load(from + v * kLanes, count), sums[v]);
    }
  }
  PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) Store(sums[v], to + at + v * kLanes, count);
}

void SumRows(float* to, const float* weights, const Rows& rows) {
  int64_t at = 0;
  for (; at + 4 * kLanes <= rows.length; at += 4 * kLanes) {
    SumRowsBlock<4>(to, weights, rows, at, kLanes);
  }
  for (; at < rows.length; at += kLanes) SumRowsBlock<1>(to, weights, rows, at, rows.length - at);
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
