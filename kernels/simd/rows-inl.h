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
    const Vector term = KeepFirst(Exp(Load(from + i, count - i) - max), count - i);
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
    sum += KeepFirst(Exp(Load(from + i, count - i) - max), count - i);
  const Vector log_sum = Splat(std::log(hn::ReduceSum(kFloats, sum)));
  for (int64_t i = 0; i < count; i += kLanes)
    Store(Load(from + i, count - i) - max - log_sum, to + i, count - i);
}

// The variance has a pass of its own, since E[x^2] - E[x]^2 cancels badly when the mean is large.
void LayerNorm(float* to, const float* from, int64_t count, const float* scale, const float* shift,
               float epsilon, float* mean, float* inverse_deviation) {
  Vector sum = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; i += kLanes) sum += Load(from + i, count - i);
  *mean = hn::ReduceSum(kFloats, sum) / float(count);
  const Vector centre = Splat(*mean);

  Vector squares = hn::Zero(kFloats);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector distance = KeepFirst(Load(from + i, count - i) - centre, count - i);
    squares = hn::MulAdd(distance, distance, squares);
  }
  *inverse_deviation = 1 / std::sqrt(hn::ReduceSum(kFloats, squares) / float(count) + epsilon);
  const Vector factor = Splat(*inverse_deviation);

  for (int64_t i = 0; i < count; i += kLanes) {
    Vector value = (Load(from + i, count - i) - centre) * factor;
    if (scale) value *= Load(scale + i, count - i);
    if (shift) value += Load(shift + i, count - i);
    Store(value, to + i, count - i);
  }
}
