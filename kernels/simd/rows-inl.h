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
    const Vector term = KeepFirst(Decay(Load(from + i, count - i) - max), count - i);
    Store(term, to + i, count - i);
    sum += term;
  }
  const Vector scale = Splat(1) / hn::SumOfLanes(kFloats, sum);
  for (int64_t i = 0; i < count; i += kLanes)
    Store(Load(to + i, count - i) * scale, to + i, count - i);
}

float Weigh(float* row, int64_t count, float scale, const float* mask) {
  const Vector factor = Splat(scale), hidden = Splat(-INFINITY);
  const int64_t whole = count - count % kLanes, rest = count - whole;
  const auto score = [&](int64_t i, int64_t lanes) HWY_ATTR {
    return mask ? hn::MulAdd(Load(row + i, lanes), factor, Load(mask + i, lanes))
                : Load(row + i, lanes) * factor;
  };
  const Vector tail =
      rest ? hn::IfThenElse(hn::FirstN(kFloats, rest), score(whole, rest), hidden) : hidden;
  Vector max = tail;
  for (int64_t i = 0; i < whole; i += kLanes) max = hn::Max(max, score(i, kLanes));
  max = hn::MaxOfLanes(kFloats, max);
  max = hn::IfThenZeroElse(hn::Eq(max, hidden), max);

  Vector sum = Decay(tail - max);
  if (rest) Store(sum, row + whole, rest);
  for (int64_t i = 0; i < whole; i += kLanes) {
    const Vector term = Decay(score(i, kLanes) - max);
    hn::StoreU(term, kFloats, row + i);
    sum += term;
  }
  return hn::ReduceSum(kFloats, sum);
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
