// Included by kernels.cc, inside the namespace and target of one instruction set.

constexpr int64_t kFloatsInLine = 16;

int64_t TrimMask(const float* mask, int64_t count) {
  const Vector lowest = Splat(-FLT_MAX);
  while (count >= kLanes && hn::AllTrue(kFloats, hn::Le(Load(mask + count - kLanes), lowest))) {
    count -= kLanes;
  }
  while (count > 0 && mask[count - 1] <= -FLT_MAX) --count;
  return count;
}

uint64_t ScaleRows(float* to, const int64_t* offsets, const Rows<float>& shared,
                   const float* factors) {
  const Rows<float> rows = shared;
  uint64_t not_finite = 0;
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* const from = rows.data + row * rows.stride;
    float* const result = to + offsets[row];
    const Vector factor = Splat(factors[row]);
    Vector nans = Splat(0);
    for (int64_t i = 0; i < rows.length; i += kLanes) {
      const Vector product = Load(from + i, rows.length - i) * factor;
      Store(product, result + i, rows.length - i);
      nans = hn::MulAdd(product, Splat(0), nans);
    }
    not_finite |= uint64_t{!hn::AllFalse(kFloats, hn::IsNaN(nans))} << row;
  }
  return not_finite;
}

void CopyRows(float* to, int64_t stride, const Rows<float>& shared, float factor) {
  const Rows<float> rows = shared;
  const int64_t whole = rows.length - rows.length % kLanes, rest = rows.length - whole;
  const float* from = rows.data;
  for (int64_t row = 0; row < rows.count; ++row, from += rows.stride, to += stride) {
    for (int64_t i = 0; i < whole; i += kLanes) Store(Load(from + i) * Splat(factor), to + i);
    if (rest) Store(KeepFirst(Load(from + whole, rest) * Splat(factor), rest), to + whole);
  }
}

void DequantizeRows(float* to, int64_t stride, const QuantizedRows& shared) {
  const QuantizedRows rows = shared;
  const int64_t length = rows.values.length;
  for (int64_t row = 0; row < rows.values.count; ++row) {
    const int8_t* const from = rows.values.data + row * rows.values.stride;
    const Vector scale = Splat(rows.scales[row * rows.scale_stride]);
    const Vector zero_point = Splat(rows.zero_points[row * rows.zero_point_stride]);
    for (int64_t i = 0; i < length; i += kLanes) {
      const Vector real = (Load(from + i, length - i) - zero_point) * scale;
      Store(KeepFirst(real, length - i), to + row * stride + i);
    }
  }
}

void TransposeRows(float* to, int64_t stride, const Rows<float>& shared, float factor) {
  const Rows<float> rows = shared;
  for (int64_t row = 0; row < rows.count; row += kLanes) {
    for (int64_t column = 0; column < rows.length; column += kLanes) {
      const float* const corner = rows.data + row * rows.stride + column;
      const int64_t columns = rows.length - column;
      Vector square[kLanes];
      PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
        square[i] = row + i < rows.count ? Load(corner + i * rows.stride, columns) : Splat(0);
      }
      if (factor != 1) {
        PTERUN_UNROLLED for (Vector& vector : square) vector *= Splat(factor);
      }
      TransposeSquare(square);
      PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
        if (i < columns) Store(square[i], to + (column + i) * stride + row);
      }
    }
  }
}

// The sums of neighbouring lanes: first those of `low`, and then those of `high`.
HWY_INLINE Vector AddPairs(Vector low, Vector high) {
  return hn::ConcatEven(kFloats, high, low) + hn::ConcatOdd(kFloats, high, low);
}

// Gives each query a vector whose four quarters add up to its products with four keys.
template <int kQueries>
HWY_INLINE void DotFourKeys(Vector (&quarters)[kQueries], const float* queries, int64_t stride,
                            const float* const (&keys)[4], int64_t length) {
  Vector sums[kQueries][4];
  PTERUN_UNROLLED for (int query = 0; query < kQueries; ++query) {
    PTERUN_UNROLLED for (int key = 0; key < 4; ++key) sums[query][key] = Splat(0);
  }
  const auto add = [&](int64_t at, int64_t count) PTERUN_INLINE_LAMBDA {
    Vector channels[4];
    PTERUN_UNROLLED for (int key = 0; key < 4; ++key) channels[key] = Load(keys[key] + at, count);
    PTERUN_UNROLLED for (int query = 0; query < kQueries; ++query) {
      const Vector factor = Load(queries + query * stride + at, count);
      PTERUN_UNROLLED for (int key = 0; key < 4; ++key) {
        sums[query][key] = hn::MulAdd(factor, channels[key], sums[query][key]);
      }
    }
  };
  const int64_t whole = length - length % kLanes;
  if constexpr (kQueries == 1) {
    // Memory sets the pace here, and is fastest when it is read in order.
    PTERUN_UNROLLED for (int key = 0; key < 4; ++key) {
      for (int64_t i = 0; i < whole; i += kLanes) {
        sums[0][key] = hn::MulAdd(Load(queries + i), Load(keys[key] + i), sums[0][key]);
      }
    }
  } else {
    for (int64_t i = 0; i < whole; i += kLanes) add(i, kLanes);
  }
  if (whole < length) add(whole, length - whole);
  PTERUN_UNROLLED for (int query = 0; query < kQueries; ++query) {
    const Vector(&sum)[4] = sums[query];
    quarters[query] = AddPairs(AddPairs(sum[0], sum[1]), AddPairs(sum[2], sum[3]));
  }
}

// The row may lie past the last, since a prefetch cannot fail.
HWY_INLINE void PrefetchRow(const Rows<float>& rows, int64_t row) {
  const uintptr_t first = uintptr_t(rows.data) + row * rows.stride * sizeof(float);
  for (int64_t i = 0; i < rows.length; i += kFloatsInLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + i * sizeof(float)), 0, 2);
  }
}

template <int kQueries>
void DotQueries(const DotProducts& shared, int64_t first_query) {
  constexpr int64_t kKeysAhead = 16;
  constexpr int kGroups = kLanes / 4;
  const DotProducts job = shared;
  const float* const queries = job.queries.data + first_query * job.queries.stride;
  for (int64_t first = 0; first < job.keys.count; first += kLanes) {
    Vector sums[kGroups][kQueries];
    for (int group = 0; group < kGroups; ++group) {
      const float* keys[4];
      PTERUN_UNROLLED for (int i = 0; i < 4; ++i) {
        const int64_t key = first + 4 * group + i;
        keys[i] = job.keys.data + std::min(key, job.keys.count - 1) * job.keys.stride;
        if (first_query > 0 || job.upcoming.count == 0) continue;
        PrefetchRow(job.keys, key + kKeysAhead);
        PrefetchRow(job.upcoming, key);
      }
      DotFourKeys(sums[group], queries, job.queries.stride, keys, job.keys.length);
    }
    PTERUN_UNROLLED for (int query = 0; query < kQueries; ++query) {
      PTERUN_UNROLLED for (int count = kGroups / 2; count > 0; count /= 2) {
        PTERUN_UNROLLED for (int i = 0; i < count; ++i) {
          sums[i][query] = AddPairs(sums[2 * i][query], sums[2 * i + 1][query]);
        }
      }
      Store(sums[0][query], job.scores + (first_query + query) * job.stride + first);
    }
  }
}

void Dot(const DotProducts& job) {
  constexpr int64_t kAtOnce = kRegisters / 8;
  for (int64_t first = 0; first < job.queries.count; first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, job.queries.count - first);
    if (count == 1) DotQueries<1>(job, first);
    if (count == 2) DotQueries<2>(job, first);
    if constexpr (kAtOnce == 4) {
      if (count == 3) DotQueries<3>(job, first);
      if (count == 4) DotQueries<4>(job, first);
    }
  }
}

// `tiles` tiles of one shape, down a panel of C.
template <typename Kind, int kVectors, int kRows>
void MultiplyStridedTiles(const StridedProduct& shared, int64_t first_row, int64_t column,
                          int64_t tiles) {
  const StridedProduct job = shared;
  for (; tiles > 0; --tiles, first_row += kRows) {
    Vector sums[kVectors][kRows];
    const Word* a[kRows];
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      a[row] = static_cast<const Word*>(job.a) + (first_row + row) * job.a_stride;
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[v][row] = Splat(0);
    }
    if (job.upcoming.count > 0 && column == 0) {
      for (int row = 0; row < kRows; ++row) PrefetchRow(job.upcoming, first_row + row);
    }
    const Word* b = static_cast<const Word*>(job.b) + column;
    int64_t at = 0, steps = job.depth;
    do {
      Kind::Step(sums, a, at, b);
      at += job.a_step;
      b += job.b_stride;
    } while (--steps > 0);
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) Pin(sums[v][row].raw);
    }
    float* c = job.c + first_row * job.c_stride + column;
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row, c += job.c_stride) {
      if (job.factors) {
        const Vector factor = Splat(job.factors[first_row + row]);
        PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
          sums[v][row] = hn::MulAdd(Load(c + v * kLanes), factor, sums[v][row]);
        }
      }
      PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) Store(sums[v][row], c + v * kLanes);
    }
  }
}

struct StridedTiles {
  using Multiply = void (*)(const StridedProduct&, int64_t row, int64_t column, int64_t tiles);

  int rows[kTileVectors];                         // The tallest, by vectors - 1.
  Multiply multiply[kTileVectors][kMaxTileRows];  // By vectors - 1 and rows - 1.
};

template <typename Kind, int kShape = 0>
constexpr StridedTiles ListStridedTiles(StridedTiles tiles = {}) {
  constexpr int kVectors = kShape / kMaxTileRows + 1, kRows = kShape % kMaxTileRows + 1;
  if constexpr (kVectors > kTileVectors) {
    return tiles;
  } else {
    if constexpr (kRows * kVectors <= Kind::kSums) {
      tiles.rows[kVectors - 1] = kRows;
      tiles.multiply[kVectors - 1][kRows - 1] = MultiplyStridedTiles<Kind, kVectors, kRows>;
    }
    return ListStridedTiles<Kind, kShape + 1>(tiles);
  }
}

// Panels and tiles are even, since a small one makes poor use of the registers.
template <typename Kind>
void MultiplyStrided(const StridedProduct& job) {
  static constexpr StridedTiles kTiles = ListStridedTiles<Kind>();
  const int64_t all_vectors = job.columns / kLanes;
  int64_t first = 0;
  // One row leaves registers for a wider tile, which reads B in fewer passes.
  constexpr int kRowVectors = 8;
  for (; job.rows == 1 && first + kRowVectors <= all_vectors; first += kRowVectors) {
    MultiplyStridedTiles<Kind, kRowVectors, 1>(job, 0, first * kLanes, 1);
  }
  const int64_t all_panels = (all_vectors - first + kTileVectors - 1) / kTileVectors;
  for (int64_t panels = all_panels; panels > 0; --panels) {
    const int64_t vectors = (all_vectors - first + panels - 1) / panels;
    const int64_t tallest = kTiles.rows[vectors - 1];
    const int64_t tiles = (job.rows + tallest - 1) / tallest;
    const int64_t rows = job.rows / tiles, tall_tiles = job.rows % tiles;
    const StridedTiles::Multiply* const multiply = kTiles.multiply[vectors - 1];
    if (tall_tiles > 0) multiply[rows](job, 0, first * kLanes, tall_tiles);
    multiply[rows - 1](job, tall_tiles * (rows + 1), first * kLanes, tiles - tall_tiles);
    first += vectors;
  }
}

// Each x <= 0 becomes 2^kLift exp(x). That is less exact than Decay, but only for the smallest
// weights. The vectors go through the steps together, or the CPU would wait on one long chain.
template <int kCount>
HWY_INLINE void ToWeights(Vector (&x)[kCount]) {
  const Vector log2_e = Splat(1.44269504f);
  const Vector rounder = Splat(0x1.8p23f + 127 + SoftmaxStep::kLift);
  Vector shifted[kCount], series[kCount];
  PTERUN_UNROLLED for (int i = 0; i < kCount; ++i) {
    shifted[i] = hn::MulAdd(x[i], log2_e, rounder);
    x[i] = hn::MulAdd(x[i], log2_e, rounder - shifted[i]);
  }
  Polynomial(series, x, kExp2Terms);
  PTERUN_UNROLLED for (int i = 0; i < kCount; ++i) {
    x[i] = hn::IfThenZeroElse(hn::Lt(shifted[i], rounder - Splat(150)),
                              series[i] * PowerOfTwo(shifted[i]));
  }
}

HWY_INLINE Vector Weight(Vector x) {
  Vector one[] = {x};
  ToWeights(one);
  return one[0];
}

// What scores are measured from. While all are -inf, that must not be -inf too.
HWY_INLINE Vector Origin(Vector highest) {
  return hn::IfThenZeroElse(hn::Eq(highest, Splat(-INFINITY)), highest);
}

HWY_INLINE Vector FactorOfEarlierWeights(Vector earlier_highest, Vector origin) {
  return Weight(earlier_highest - origin) * Splat(1.0f / (int64_t{1} << SoftmaxStep::kLift));
}

HWY_INLINE Vector Masked(const SoftmaxStep& job, Vector scores, Vector scale, Vector mask) {
  const Vector sum = hn::MulAdd(scores, scale, mask);
  return HWY_UNLIKELY(job.masks_fill) ? hn::IfThenElse(hn::Eq(mask, Splat(0)), sum, mask) : sum;
}

// A NaN may be missed among the highest; it still reaches the result through the sum.
void SoftmaxOfRows(const SoftmaxStep& shared) {
  const SoftmaxStep job = shared;
  const Vector scale = Splat(job.scale), hidden = Splat(-INFINITY);
  for (int64_t query = 0; query < job.queries; ++query) {
    float* const row = job.scores + query * job.stride;
    const float* const mask = job.masks ? job.masks[query] : nullptr;
    const int64_t limit = job.limits ? job.limits[query] : job.keys;
    const Vector earlier = Splat(job.highest[query]);
    Vector highest = earlier;
    for (int64_t i = 0; i < job.keys; i += kLanes) {
      Vector y = Masked(job, Load(row + i), scale, LoadOr(0, mask, i, job.keys - i));
      if (i + kLanes > limit) {
        y = hn::IfThenElse(hn::FirstN(kFloats, std::max<int64_t>(limit - i, 0)), y, hidden);
      }
      Store(y, row + i);
      highest = hn::Max(highest, y);
    }
    highest = hn::MaxOfLanes(kFloats, highest);
    const Vector origin = Origin(highest);
    Vector sum = Splat(0);
    for (int64_t i = 0; i < job.keys; i += kLanes) {
      const Vector weight = Weight(Load(row + i) - origin);
      Store(weight, row + i);
      sum += weight;
    }
    job.highest[query] = hn::GetLane(highest);
    job.factors[query] = hn::GetLane(FactorOfEarlierWeights(earlier, origin));
    job.sums[query] = job.sums[query] * job.factors[query] + hn::ReduceSum(kFloats, sum);
  }
}

// Turns the scores of one vector of queries into y, and gives the highest.
HWY_INLINE Vector MaskColumns(const SoftmaxStep& job, int64_t query) {
  const Vector scale = Splat(job.scale), hidden = Splat(-INFINITY);
  const Integers limits =
      job.limits ? hn::LoadU(kIntegers, job.limits + query) : hn::Set(kIntegers, int32_t(job.keys));
  const int64_t seen_by_all = hn::ReduceMin(kIntegers, limits);
  float* const scores = job.scores + query;
  Vector highest = hidden, other_highest = hidden;  // Two chains.
  const auto apply = [&](int64_t key, Vector mask) PTERUN_INLINE_LAMBDA {
    Vector y = Masked(job, Load(scores + key * job.stride), scale, mask);
    if (key >= seen_by_all) {
      const auto is_seen = hn::Lt(hn::Set(kIntegers, int32_t(key)), limits);
      y = hn::IfThenElse(hn::RebindMask(kFloats, is_seen), y, hidden);
    }
    Store(y, scores + key * job.stride);
    const Vector higher = hn::Max(highest, y);
    highest = other_highest;
    other_highest = higher;
  };

  const float* const* const masks = job.masks ? job.masks + query : nullptr;
  if (!masks) {
    for (int64_t key = 0; key < job.keys; ++key) apply(key, Splat(0));
  } else {
    for (int64_t first = 0; first < job.keys; first += kLanes) {
      const int64_t count = std::min<int64_t>(job.keys - first, kLanes);
      Vector square[kLanes], differences = Splat(0);
      PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
        square[i] = Load(masks[i] + first, count);
        differences = hn::Or(differences, hn::Xor(square[i], square[0]));
      }
      // Most of a usual mask is the same for neighbouring queries.
      if (hn::AllTrue(kIntegers,
                      hn::Eq(hn::BitCast(kIntegers, differences), hn::Zero(kIntegers)))) {
        for (int64_t key = first; key < first + count; ++key) apply(key, Splat(masks[0][key]));
      } else {
        TransposeSquare(square);
        PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
          if (i < count) apply(first + i, square[i]);
        }
      }
    }
  }
  for (int64_t key = job.keys; key % 4; ++key) Store(hidden, scores + key * job.stride);
  return hn::Max(highest, other_highest);
}

HWY_INLINE void StoreWeights(Vector first, Vector second, float* column, int64_t key,
                             int64_t stride) {
  Store(first, column + key * stride);
  Store(second, column + (key + 1) * stride);
}

template <auto kStoreWeights>
void SoftmaxOfColumns(const SoftmaxStep& shared) {
  const SoftmaxStep job = shared;
  for (int64_t query = 0; query < job.queries; query += kLanes) {
    const Vector earlier = Load(job.highest + query);
    const Vector highest = hn::Max(earlier, MaskColumns(job, query));
    const Vector origin = Origin(highest);
    float* const column = job.scores + query;
    Vector sum = Splat(0);
    for (int64_t key = 0; key < job.keys; key += 4) {
      Vector four[4];
      PTERUN_UNROLLED for (int i = 0; i < 4; ++i) {
        four[i] = Load(column + (key + i) * job.stride) - origin;
      }
      ToWeights(four);
      kStoreWeights(four[0], four[1], column, key, job.stride);
      kStoreWeights(four[2], four[3], column, key + 2, job.stride);
      sum += (four[0] + four[1]) + (four[2] + four[3]);
    }
    const Vector factor = FactorOfEarlierWeights(earlier, origin);
    Store(highest, job.highest + query);
    Store(factor, job.factors + query);
    Store(hn::MulAdd(Load(job.sums + query), factor, sum), job.sums + query);
  }
}

constexpr AttentionKernels kAttention = {.trim_mask = TrimMask,
                                         .scale = ScaleRows,
                                         .copy = CopyRows,
                                         .dequantize = DequantizeRows,
                                         .transpose = TransposeRows,
                                         .dot = Dot,
                                         .multiply = MultiplyStrided<Float32Tile>,
                                         .softmax_of_rows = SoftmaxOfRows,
                                         .softmax_of_columns = SoftmaxOfColumns<StoreWeights>,
                                         .bfloat16 = {}};

#if PTERUN_HAS_BFLOAT16
void RoundRows(float* to, int64_t stride, const Rows<float>& shared) {
  const Rows<float> rows = shared;
  for (int64_t row = 0; row < rows.count; ++row) {
    ToBfloat16(reinterpret_cast<Word*>(to + row * stride), rows.data + row * rows.stride,
               rows.length);
  }
}

void RoundColumns(float* to, int64_t stride, const Rows<float>& shared) {
  const Rows<float> rows = shared;
  for (int64_t row = 0; row < rows.count; row += 2) {
    const float* const from = rows.data + row * rows.stride;
    for (int64_t i = 0; i < rows.length; i += kLanes) {
      const int64_t count = rows.length - i;
      const Vector second = row + 1 < rows.count ? Load(from + rows.stride + i, count) : Splat(0);
      Store(PairLanes(Load(from + i, count), second), to + row / 2 * stride + i);
    }
  }
}

HWY_INLINE void StoreWeightsAsBfloat16(Vector first, Vector second, float* column, int64_t key,
                                       int64_t stride) {
  Store(PairLanes(first, second), column + key / 2 * stride);
}

constexpr AttentionKernels WithBfloat16(AttentionKernels kernels) {
  kernels.bfloat16 = {.round_rows = RoundRows,
                      .round_columns = RoundColumns,
                      .multiply = MultiplyStrided<Bfloat16Tile>,
                      .softmax_of_columns = SoftmaxOfColumns<StoreWeightsAsBfloat16>};
  return kernels;
}

constexpr AttentionKernels kAttentionWithBfloat16 = WithBfloat16(kAttention);
#endif
