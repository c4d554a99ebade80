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

// Where some vectors of a run of boxes lie, from its corner and from its first result.
struct PoolBlock {
  int64_t from, from_step, to, to_step, lanes;
};

// Calls pool<vectors>(block) for them all. Those of a block are of one box if it has enough
// channels, and else of neighbouring boxes.
template <int kWidth, typename Element, typename Pool>
HWY_INLINE void ForEachPoolBlock(const PoolBox<Element>& box, const Pool& pool) {
  constexpr int kVectors = 4;
  const bool is_flat = box.step == box.channels;
  const int64_t run = is_flat ? 1 : box.run, channels = box.channels * (is_flat ? box.run : 1);
  const int64_t in_blocks = channels - channels % (kVectors * kWidth);
  for (int64_t first = 0; first < run; first += kVectors) {
    const int64_t end = std::min(first + kVectors, run);
    const auto at = [&](int64_t index, int64_t i, bool goes_across, int64_t lanes) {
      return PoolBlock{index * box.step + i, goes_across ? box.step : kWidth, index * channels + i,
                       goes_across ? channels : kWidth, lanes};
    };
    for (int64_t index = first; index < end; ++index) {
      for (int64_t i = 0; i < in_blocks; i += kVectors * kWidth) {
        pool.template operator()<kVectors>(at(index, i, false, kWidth));
      }
    }
    for (int64_t i = in_blocks; i < channels; i += kWidth) {
      if (end - first == kVectors) {
        pool.template operator()<kVectors>(at(first, i, true, channels - i));
        continue;
      }
      for (int64_t index = first; index < end; ++index) {
        pool.template operator()<1>(at(index, i, false, channels - i));
      }
    }
  }
}

void PoolMaxima(float* to, const PoolBox<float>& shared) {
  const PoolBox box = shared;
  ForEachPoolBlock<kLanes>(box, [&]<int kVectors>(PoolBlock at) PTERUN_INLINE_LAMBDA {
    Vector best[kVectors];
    hn::Mask<Floats> has_nan[kVectors];
    PTERUN_EACH best[v] = Splat(-INFINITY), has_nan[v] = hn::MaskFalse(kFloats);
    ForEachPixel(box, at.from, [&](const float* pixel) PTERUN_INLINE_LAMBDA {
      PTERUN_EACH {
        const Vector x = Load(pixel + v * at.from_step, at.lanes);
        best[v] = hn::Max(x, best[v]);
        has_nan[v] = hn::Or(has_nan[v], hn::IsNaN(x));
      }
    });
    PTERUN_EACH {
      Store(hn::IfThenElse(has_nan[v], Splat(NAN), best[v]), to + at.to + v * at.to_step, at.lanes);
    }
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
  ForEachPoolBlock<4 * kLanes>(box, [&]<int kVectors>(PoolBlock at) PTERUN_INLINE_LAMBDA {
    const bool is_whole = at.lanes >= 4 * kLanes;
    hn::Vec<decltype(bytes)> best[kVectors];
    PTERUN_EACH best[v] = hn::Set(bytes, INT8_MIN);
    ForEachPixel(box, at.from, [&](const int8_t* pixel) PTERUN_INLINE_LAMBDA {
      PTERUN_EACH {
        const int8_t* const from = pixel + v * at.from_step;
        best[v] =
            hn::Max(best[v], is_whole ? hn::LoadU(bytes, from) : hn::LoadN(bytes, from, at.lanes));
      }
    });
    PTERUN_EACH {
      int8_t* const own = to + at.to + v * at.to_step;
      is_whole ? hn::StoreU(best[v], bytes, own) : hn::StoreN(best[v], bytes, own, at.lanes);
    }
  });
}

void PoolAverages(float* to, const PoolBox<float>& shared, float divisor) {
  const PoolBox box = shared;
  ForEachPoolBlock<kLanes>(box, [&]<int kVectors>(PoolBlock at) PTERUN_INLINE_LAMBDA {
    Vector sums[kVectors];
    PTERUN_EACH sums[v] = Splat(0);
    ForEachPixel(box, at.from, [&](const float* pixel) PTERUN_INLINE_LAMBDA {
      PTERUN_EACH sums[v] += Load(pixel + v * at.from_step, at.lanes);
    });
    if (divisor != 1) PTERUN_EACH sums[v] /= Splat(divisor);
    PTERUN_EACH Store(sums[v], to + at.to + v * at.to_step, at.lanes);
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
