// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// A short row's time goes into summing across lanes. Here a vector of rows shares that, and each
// row's numbers then have a lane. No row's result depends on the others.

constexpr int64_t kLongestShortRow = 256;

// Lane i is the whole of parts[i].
template <typename Combine>
HWY_INLINE Vector CombineEach(Vector (&parts)[kLanes], const Combine& combine) {
  PTERUN_UNROLLED for (int count = kLanes / 2; count > 0; count /= 2) {
    PTERUN_UNROLLED for (int i = 0; i < count; ++i) {
      const Vector low = parts[2 * i], high = parts[2 * i + 1];
      parts[i] = combine(hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low));
    }
  }
  return parts[0];
}

HWY_INLINE Vector SumEach(Vector (&parts)[kLanes]) {
  return CombineEach(parts, [](Vector a, Vector b) PTERUN_INLINE_LAMBDA { return a + b; });
}

// A NaN may be missed by the maximum; it still reaches the whole row through the sum.
void SoftmaxOfShortRows(float* to, const float* from, int64_t all_rows, int64_t length) {
  for (; all_rows > 0; all_rows -= kLanes, to += kLanes * length, from += kLanes * length) {
    const int64_t rows = std::min<int64_t>(all_rows, kLanes);
    Vector parts[kLanes];
    float each[kLanes];
    for (int64_t row = rows; row < kLanes; ++row) parts[row] = Splat(1);
    for (int64_t row = 0; row < rows; ++row) {
      Vector max = Splat(-INFINITY);
      ForEachVector(length, [&](int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
        const Vector x = Load(from + row * length + at, lanes);
        max = hn::Max(max, lanes < kLanes ? hn::IfThenElse(hn::FirstN(kFloats, lanes), x, max) : x);
      });
      parts[row] = max;
    }
    const auto larger = [](Vector a, Vector b) PTERUN_INLINE_LAMBDA { return hn::Max(a, b); };
    Store(CombineEach(parts, larger), each);
    for (int64_t row = 0; row < rows; ++row) {
      Vector sum = Splat(0);
      ForEachVector(length, [&](int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
        const Vector x = Load(from + row * length + at, lanes) - Splat(each[row]);
        const Vector term = KeepFirst(FullDecay(KeepFirst(x, lanes)), lanes);
        Store(term, to + row * length + at, lanes);
        sum += term;
      });
      parts[row] = sum;
    }
    Store(Splat(1) / SumEach(parts), each);
    for (int64_t row = 0; row < rows; ++row) {
      float* const terms = to + row * length;
      ForEachVector(length, [&](int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
        Store(Load(terms + at, lanes) * Splat(each[row]), terms + at, lanes);
      });
    }
  }
}

// By the method of LayerNormOfLongRows().
void LayerNormOfShortRows(const LayerNormRows& shared) {
  const LayerNormRows job = shared;
  const int64_t length = job.length;
  for (int64_t first = 0; first < job.rows; first += kLanes) {
    const int64_t rows = std::min<int64_t>(job.rows - first, kLanes);
    const float* const from = job.from + first * length;
    Vector sums[kLanes], squares[kLanes];
    float centres[kLanes] = {}, rests[kLanes], factors[kLanes];
    for (int64_t row = rows; row < kLanes; ++row) sums[row] = squares[row] = Splat(0);
    const auto measure = [&](int64_t row, bool wants_squares) PTERUN_INLINE_LAMBDA {
      Vector sum = Splat(0), square = Splat(0);
      ForEachVector(length, [&](int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
        const Vector x = Load(from + row * length + at, lanes);
        const Vector distance = KeepFirst(x - Splat(centres[row]), lanes);
        sum += distance;
        square = hn::MulAdd(distance, distance, square);
      });
      sums[row] = sum;
      if (wants_squares) squares[row] = square;
    };
    for (int64_t row = 0; row < rows; ++row) {
      centres[row] = std::isfinite(from[row * length]) ? from[row * length] : 0;
      measure(row, false);
    }
    const Vector count = Splat(float(length)), rough = Load(centres) + SumEach(sums) / count;
    Store(rough, centres);
    for (int64_t row = 0; row < rows; ++row) measure(row, true);
    const Vector missed = SumEach(sums) / count;
    const Vector variance =
        AtLeast(hn::NegMulAdd(missed, missed, SumEach(squares) / count), Splat(0));
    const Vector factor = Splat(1) / hn::Sqrt(variance + Splat(job.epsilon));
    Store(hn::IfThenElse(hn::IsFinite(rough), rough + missed, rough), job.means + first, rows);
    Store(factor, job.inverse_deviations + first, rows);
    Store(missed, rests);
    Store(factor, factors);
    for (int64_t row = 0; row < rows; ++row) {
      const Vector centre = Splat(centres[row]), rest = Splat(rests[row]), by = Splat(factors[row]);
      ForEachVector(length, [&](int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
        Vector value = (Load(from + row * length + at, lanes) - centre - rest) * by;
        if (job.scale) value *= Load(job.scale + at, lanes);
        if (job.shift) value += Load(job.shift + at, lanes);
        Store(value, job.to + (first + row) * length + at, lanes);
      });
    }
  }
}

void Softmax(float* to, const float* from, int64_t rows, int64_t length) {
  if (length <= kLongestShortRow) return SoftmaxOfShortRows(to, from, rows, length);
  for (int64_t at = 0; at < rows * length; at += length) SoftmaxOfRow(to + at, from + at, length);
}

void LayerNorm(const LayerNormRows& job) {
  if (job.length > 0 && job.length <= kLongestShortRow) return LayerNormOfShortRows(job);
  LayerNormOfLongRows(job);
}

// The lanes add up to the dot product.
HWY_INLINE Vector DotInLanes(const float* a, const float* b, int64_t depth) {
  constexpr int kVectors = 4;
  Vector sum = Splat(0);
  if (depth >= 2 * kVectors * kLanes) {
    Vector parts[kVectors];
    PTERUN_EACH parts[v] = Splat(0);
    for (; depth >= kVectors * kLanes; depth -= kVectors * kLanes) {
      PTERUN_EACH parts[v] = hn::MulAdd(Load(a + v * kLanes), Load(b + v * kLanes), parts[v]);
      a += kVectors * kLanes;
      b += kVectors * kLanes;
    }
    sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
  ForEachVector(depth, [&](int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
    sum = hn::MulAdd(Load(a + at, lanes), Load(b + at, lanes), sum);
  });
  return sum;
}

void MultiplyByVectors(const MatricesByVectors& shared) {
  const MatricesByVectors job = shared;
  int64_t row = job.first % job.rows;
  const float* matrix = job.a + job.first / job.rows * job.a_batch_stride;
  const float* vector = job.b + job.first / job.rows * job.b_stride;
  for (int64_t done = 0; done < job.count; done += kLanes) {
    Vector sums[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      sums[i] = done + i < job.count ? DotInLanes(matrix + row * job.a_stride, vector, job.depth)
                                     : Splat(0);
      if (++row == job.rows) row = 0, matrix += job.a_batch_stride, vector += job.b_stride;
    }
    Store(SumEach(sums), job.c + job.first + done, job.count - done);
  }
}
