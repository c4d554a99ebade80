// Included by loops.cc, inside the namespace and target of one instruction set.

template <typename Element, typename Visit>
HWY_INLINE void ForEachPixel(const PoolBox<Element>& box, int64_t channel, const Visit& visit) {
  for (int64_t z = 0; z < box.counts[0]; ++z) {
    for (int64_t y = 0; y < box.counts[1]; ++y) {
      const Element* pixel = box.corner + z * box.strides[0] + y * box.strides[1] + channel;
      for (int64_t x = 0; x < box.counts[2]; ++x, pixel += box.strides[2]) visit(pixel);
    }
  }
}

void PoolMaxima(float* to, const PoolBox<float>& shared) {
  const PoolBox box = shared;
  ForEachBlock<4, kLanes>(box.channels, [&]<int kVectors>(int64_t i,
                                                          int64_t count) PTERUN_INLINE_LAMBDA {
    Vector best[kVectors];
    hn::Mask<Floats> has_nan[kVectors];
    PTERUN_EACH best[v] = Splat(-INFINITY), has_nan[v] = hn::MaskFalse(kFloats);
    ForEachPixel(box, i, [&](const float* pixel) PTERUN_INLINE_LAMBDA {
      PTERUN_EACH {
        const Vector x = Load(pixel + v * kLanes, count);
        best[v] = hn::Max(x, best[v]);
        has_nan[v] = hn::Or(has_nan[v], hn::IsNaN(x));
      }
    });
    PTERUN_EACH Store(hn::IfThenElse(has_nan[v], Splat(NAN), best[v]), to + i + v * kLanes, count);
  });
}

void PoolMaximaWithPositions(float* to, int64_t* positions, const PoolBox<float>& shared,
                             int64_t first, const std::array<int64_t, 3>& steps) {
  const PoolBox box = shared;
  const auto pool = [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
    Vector best[kVectors];
    Integers where[kVectors];
    PTERUN_EACH best[v] = Splat(-INFINITY), where[v] = hn::Set(kIntegers, int32_t(first));
    for (int64_t z = 0; z < box.counts[0]; ++z) {
      for (int64_t y = 0; y < box.counts[1]; ++y) {
        const float* pixel = box.corner + z * box.strides[0] + y * box.strides[1] + i;
        const int64_t line = first + z * steps[0] + y * steps[1];
        for (int64_t x = 0; x < box.counts[2]; ++x, pixel += box.strides[2]) {
          const Integers position = hn::Set(kIntegers, int32_t(line + x * steps[2]));
          PTERUN_EACH {
            const Vector tap = Load(pixel + v * kLanes, count);
            const auto wins = hn::Or(hn::Gt(tap, best[v]), hn::IsNaN(tap));
            best[v] = hn::IfThenElse(wins, tap, best[v]);
            where[v] = hn::IfThenElse(hn::RebindMask(kIntegers, wins), position, where[v]);
          }
        }
      }
    }
    constexpr hn::RebindToSigned<Doubles> kLongs;
    PTERUN_EACH {
      Store(best[v], to + i + v * kLanes, count);
      int64_t* const longs = positions + i + v * kLanes;
      hn::StoreN(hn::PromoteLowerTo(kLongs, where[v]), kLongs, longs, count);
      if (count <= kWideLanes) continue;
      hn::StoreN(hn::PromoteUpperTo(kLongs, where[v]), kLongs, longs + kWideLanes,
                 count - kWideLanes);
    }
  };
  ForEachBlock<4, kLanes>(box.channels, pool);
}

void PoolInt8Maxima(int8_t* to, const PoolBox<int8_t>& shared) {
  const PoolBox box = shared;
  const hn::Repartition<int8_t, Floats> bytes;
  const auto pool = [&]<int>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
    const bool is_whole = count >= 4 * kLanes;
    auto best = hn::Set(bytes, INT8_MIN);
    ForEachPixel(box, i, [&](const int8_t* pixel) PTERUN_INLINE_LAMBDA {
      best = hn::Max(best, is_whole ? hn::LoadU(bytes, pixel) : hn::LoadN(bytes, pixel, count));
    });
    is_whole ? hn::StoreU(best, bytes, to + i) : hn::StoreN(best, bytes, to + i, count);
  };
  ForEachBlock<1, 4 * kLanes>(box.channels, pool);
}

void PoolAverages(float* to, const PoolBox<float>& shared, float divisor) {
  const PoolBox box = shared;
  ForEachBlock<4, kLanes>(box.channels,
                          [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
                            Vector sums[kVectors];
                            PTERUN_EACH sums[v] = Splat(0);
                            ForEachPixel(box, i, [&](const float* pixel) PTERUN_INLINE_LAMBDA {
                              PTERUN_EACH sums[v] += Load(pixel + v * kLanes, count);
                            });
                            if (divisor != 1) PTERUN_EACH sums[v] /= Splat(divisor);
                            PTERUN_EACH Store(sums[v], to + i + v * kLanes, count);
                          });
}

// It reads kStep whole vectors.
template <int kStep>
HWY_INLINE Vector LoadEvery(const float* from) {
  if constexpr (kStep == 1) {
    return Load(from);
  } else if constexpr (kStep == 3) {
    Vector wanted, second, third;
    hn::LoadInterleaved3(kFloats, from, wanted, second, third);
    return wanted;
  } else {
    return hn::ConcatEven(kFloats, LoadEvery<kStep / 2>(from + kStep / 2 * kLanes),
                          LoadEvery<kStep / 2>(from));
  }
}

// Stores pool(for_each_tap, row, column, lanes) for each vector of windows.
template <int kStep = kLongestWindowStep, typename Pool>
HWY_INLINE void PoolRows(float* to, int64_t stride, const RowWindows& shared, const Pool& pool) {
  if constexpr (kStep > 1) {
    if (shared.step < kStep) return PoolRows<kStep - 1>(to, stride, shared, pool);
  }
  const auto [rows, taps, step, dilation] = shared;
  for (int64_t row = 0; row < rows.count; ++row) {
    ForEachVector(rows.length, [&](int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
      const float* const first = rows.data + row * rows.stride + i * kStep;
      const auto for_each_tap = [&](const auto& visit) PTERUN_INLINE_LAMBDA {
        for (int64_t tap = 0; tap < taps; ++tap) visit(LoadEvery<kStep>(first + tap * dilation));
      };
      Store(pool(for_each_tap, row, i, count), to + row * stride + i, count);
    });
  }
}

void PoolMaximaOfRows(float* to, int64_t stride, const RowWindows& windows) {
  const auto pool = [](const auto& for_each_tap, int64_t, int64_t, int64_t) PTERUN_INLINE_LAMBDA {
    Vector best = Splat(-INFINITY);
    auto has_nan = hn::MaskFalse(kFloats);
    for_each_tap([&](Vector x) PTERUN_INLINE_LAMBDA {
      best = hn::Max(x, best);
      has_nan = hn::Or(has_nan, hn::IsNaN(x));
    });
    return hn::IfThenElse(has_nan, Splat(NAN), best);
  };
  PoolRows(to, stride, windows, pool);
}

void PoolAveragesOfRows(float* to, int64_t stride, const RowWindows& windows,
                        const float* row_divisors, const float* column_divisors) {
  const auto pool = [=](const auto& for_each_tap, int64_t row, int64_t column,
                        int64_t count) PTERUN_INLINE_LAMBDA {
    Vector sum = Splat(0);
    for_each_tap([&](Vector x) PTERUN_INLINE_LAMBDA { sum += x; });
    return sum / (Splat(row_divisors[row]) * Load(column_divisors + column, count));
  };
  PoolRows(to, stride, windows, pool);
}
