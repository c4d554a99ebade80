// Included by loops.cc, inside the namespace and target of one instruction set.

constexpr int kStripVectors = kRegisters / 8;

template <typename T, int kRows>
HWY_INLINE void MultiplyStripRows(const StripProduct<T>& job, int64_t first_row) {
  constexpr int kVectors = kStripVectors;
  constexpr hn::Repartition<T, Floats> kTag;
  using Numbers = hn::Vec<decltype(kTag)>;
  Numbers sums[kRows][kVectors];
  PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) PTERUN_EACH sums[row][v] = hn::Zero(kTag);
  const T *a = job.a + first_row * job.a_stride, *b = job.b;
  for (int64_t k = 0; k < job.depth; ++k, b += kVectors * kWideLanes) {
    Numbers weights[kVectors];
    PTERUN_EACH weights[v] = hn::LoadU(kTag, b + v * kWideLanes);
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      const Numbers input = hn::Set(kTag, a[row * job.a_stride + k]);
      PTERUN_EACH sums[row][v] = hn::MulAdd(input, weights[v], sums[row][v]);
    }
  }
  T results[kRows][kVectors * kWideLanes];
  PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
    PTERUN_EACH hn::StoreU(sums[row][v], kTag, results[row] + v * kWideLanes);
  }
  for (int row = 0; row < kRows; ++row) {
    T* const c = job.c + (first_row + row) * job.c_stride;
    for (int64_t i = 0; i < job.columns; i += kWideLanes) {
      Numbers sum = hn::LoadU(kTag, results[row] + i);
      if (i + kWideLanes <= job.columns) {
        hn::StoreU(job.is_first ? sum : sum + hn::LoadU(kTag, c + i), kTag, c + i);
        continue;
      }
      if (!job.is_first) sum += hn::LoadN(kTag, c + i, job.columns - i);
      StorePart(sum, kTag, c + i, job.columns - i);
    }
  }
}

template <typename T>
void MultiplyStrip(const StripProduct<T>& shared) {
  constexpr int kRows = std::is_integral_v<T> ? 4 : 6;
  const StripProduct<T> job = shared;
  int64_t row = 0;
  for (; row + kRows <= job.rows; row += kRows) MultiplyStripRows<T, kRows>(job, row);
  for (; row < job.rows; ++row) MultiplyStripRows<T, 1>(job, row);
}

template <int kRows>
HWY_INLINE void MultiplyRowsInPlace(const FewRowsProduct& job, int64_t first_row) {
  const float* const a = job.a + first_row * job.a_stride;
  float* const c = job.c + first_row * job.c_stride;
  const auto block = [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
    Vector sums[kRows][kVectors];
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) PTERUN_EACH sums[row][v] = Splat(0);
    for (int64_t k = 0; k < job.depth; ++k) {
      PTERUN_EACH {
        const Vector b = Load(job.b + k * job.b_stride + i + v * kLanes, count);
        PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
          sums[row][v] = hn::MulAdd(Splat(a[row * job.a_stride + k]), b, sums[row][v]);
        }
      }
    }
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      float* const to = c + row * job.c_stride + i;
      PTERUN_EACH {
        if (!job.is_first) sums[row][v] += Load(to + v * kLanes, count);
        Store(sums[row][v], to + v * kLanes, count);
      }
    }
  };
  ForEachBlock<kRows == 1 ? 4 : 2, kLanes>(job.columns, block);
}

void MultiplyFewRows(const FewRowsProduct& shared) {
  const FewRowsProduct job = shared;
  int64_t row = 0;
  for (; row + 4 <= job.rows; row += 4) MultiplyRowsInPlace<4>(job, row);
  for (; row < job.rows; ++row) MultiplyRowsInPlace<1>(job, row);
}
