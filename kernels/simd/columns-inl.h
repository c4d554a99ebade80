// Included by loops.cc, inside the namespace and target of one instruction set.

// A NaN may be missed by the maximum; it still reaches the whole column through the sum.
void SoftmaxOfColumns(float* to, const Lines& shared, bool is_log) {
  // Sums in float32 are kept short, since a long one drifts.
  constexpr int64_t kShortSum = 64;
  const Lines lines = shared;
  const int64_t end = lines.length * lines.stride, part = kShortSum * lines.stride;
  ForEachBlock<4, kLanes>(
      lines.count, [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
        const float* const from = lines.data + i;
        Vector max[kVectors], total[kVectors];
        PTERUN_EACH max[v] = Splat(-INFINITY), total[v] = Splat(0);
        for (int64_t at = 0; at < end; at += lines.stride) {
          PTERUN_EACH max[v] = hn::Max(max[v], Load(from + at + v * kLanes, count));
        }
        for (int64_t first = 0; first < end; first += part) {
          Vector sum[kVectors];
          PTERUN_EACH sum[v] = Splat(0);
          for (int64_t at = first; at < std::min(first + part, end); at += lines.stride) {
            PTERUN_EACH {
              const Vector distance = Load(from + at + v * kLanes, count) - max[v];
              const Vector term = FullDecay(distance);
              sum[v] += term;
              Store(is_log ? distance : term, to + i + at + v * kLanes, count);
            }
          }
          PTERUN_EACH total[v] += sum[v];
        }
        PTERUN_EACH {
          // A sum is at least 1, or NaN.
          total[v] =
              !is_log ? Splat(1) / total[v]
                      : hn::IfThenElse(hn::IsNaN(total[v]), total[v], hn::Log(kFloats, total[v]));
        }
        for (int64_t at = 0; at < end; at += lines.stride) {
          PTERUN_EACH {
            const Vector x = Load(to + i + at + v * kLanes, count);
            Store(is_log ? x - total[v] : x * total[v], to + i + at + v * kLanes, count);
          }
        }
      });
}

void Blend(float* to, const Lines& shared, const float* weights) {
  const Lines lines = shared;
  ForEachBlock<4, kLanes>(lines.count, [&]<int kVectors>(int64_t i,
                                                         int64_t count) PTERUN_INLINE_LAMBDA {
    Vector sums[kVectors];
    PTERUN_EACH sums[v] = Splat(0);
    for (int64_t k = 0; k < lines.length; ++k) {
      const float* const from = lines.data + k * lines.stride + i;
      PTERUN_EACH sums[v] = hn::MulAdd(Splat(weights[k]), Load(from + v * kLanes, count), sums[v]);
    }
    PTERUN_EACH Store(sums[v], to + i + v * kLanes, count);
  });
}

void AddRows(float* to, const float* const* rows, const float* weights, int64_t count,
             int64_t length) {
  ForEachBlock<4, kLanes>(length, [&]<int kVectors>(int64_t i, int64_t lanes) PTERUN_INLINE_LAMBDA {
    Vector sums[kVectors];
    PTERUN_EACH sums[v] = Load(to + i + v * kLanes, lanes);
    for (int64_t k = 0; k < count; ++k) {
      PTERUN_EACH sums[v] =
          hn::MulAdd(Splat(weights[k]), Load(rows[k] + i + v * kLanes, lanes), sums[v]);
    }
    PTERUN_EACH Store(sums[v], to + i + v * kLanes, lanes);
  });
}

void MultiplyRows(float* to, int64_t stride, const Lines& shared, const float* factors) {
  const Lines rows = shared;
  ForEachBlock<2, kLanes>(rows.length,
                          [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
                            Vector factor[kVectors];
                            PTERUN_EACH factor[v] = Load(factors + i + v * kLanes, count);
                            for (int64_t row = 0; row < rows.count; ++row) {
                              const float* const from = rows.data + row * rows.stride + i;
                              PTERUN_EACH {
                                Store(Load(from + v * kLanes, count) * factor[v],
                                      to + row * stride + i + v * kLanes, count);
                              }
                            }
                          });
}

void SumBytes(double* sums, const int8_t* from, int64_t rows, int64_t columns) {
  // Few enough that their sums are exact in float32, and that narrow ones stay in the L1 cache.
  constexpr int64_t kRowsAtOnce = 256;
  std::fill_n(sums, columns, 0.0);
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, rows);
    ForEachBlock<4, kLanes>(
        columns, [&]<int kVectors>(int64_t at, int64_t count) PTERUN_INLINE_LAMBDA {
          Vector totals[kVectors];
          PTERUN_EACH totals[v] = Splat(0);
          for (int64_t row = first; row < end; ++row) {
            PTERUN_EACH totals[v] += Load(from + row * columns + at + v * kLanes, count);
          }
          float lanes[kVectors * kLanes];
          PTERUN_EACH Store(totals[v], lanes + v * kLanes);
          for (int64_t i = 0; i < kVectors * std::min<int64_t>(count, kLanes); ++i) {
            sums[at + i] += lanes[i];
          }
        });
  }
}
