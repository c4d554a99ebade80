// How attention's work and scratch memory are cut up.
//
// The queries of all the heads that share their keys are the rows of one problem, token by token. A
// band of those rows goes through the keys with an online softmax. Where that gives too few tasks
// the keys are also cut into chunks, whose partial results are combined in order.
#pragma once

#include <cfloat>
#include <cmath>
#include <numeric>

#include "kernels/engines/attention.h"
#include "kernels/simd/kernels.h"

namespace pterun::attention_internal {

inline constexpr int64_t kBandRows = 48;  // Whole vectors, and whole tiles of 8, 6 or 4 rows.
static_assert(kBandRows <= 64, "a set of rows is the bits of a uint64_t");
inline constexpr int64_t kBlockKeys = 128;
inline constexpr int64_t kMaxLanes = 16;
inline constexpr int64_t kMaxKeptBlocks = 16;

// Keys are split until there are about this many tasks, into chunks that are long enough to pay for
// their combination. The number of threads has no say, since it must not change the result.
inline constexpr int64_t kEnoughTasks = 64;
inline constexpr int64_t kShortestChunk = 256;
inline constexpr int64_t kShortestChunkForFewRows = 64;

// The greatest that is no greater than a positive number.
inline float PowerOfTwoUpTo(float number) { return std::ldexp(1.0f, std::ilogb(number)); }

inline bool HasDenseRows(const Matrices& matrices) {
  return matrices.has_float32_rows() && matrices.row_stride() == matrices.columns();
}

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// One of `parts` even parts of [0, count), which meet at multiples of `unit`.
inline Range EvenPart(int64_t count, int64_t unit, int64_t parts, int64_t index) {
  if (parts == 1) return {0, count};
  const int64_t units = CeilDiv(count, unit);
  const auto start = [&](int64_t i) {
    return std::min((i * (units / parts) + std::min(i, units % parts)) * unit, count);
  };
  return {start(index), start(index + 1)};
}

// What follows from the shapes and the scale.
struct Plan {
  explicit Plan(const Attention& attention) {
    kernels = simd::Active().attention;
    lanes = simd::Active().lanes;
    group = std::gcd(attention.key.repeats(), attention.value.repeats());
    problems = attention.query.count() / group;
    rows = attention.query.rows() * group;
    // What fits one band stays whole, so that it reads the same keys on every instruction set.
    const bool stays_whole = rows > lanes && rows <= kBandRows;
    odd_rows = AreFew(rows % lanes) && !stays_whole ? rows % lanes : 0;
    even_bands = CeilDiv(rows - odd_rows, kBandRows);
    bands = even_bands + (odd_rows > 0);
    depth = attention.query.columns();
    width = RoundUp(attention.value.columns(), lanes);
    row_floats = RoundUp(std::max(depth, width), kMaxLanes);
    streams = HasDenseRows(attention.key) && HasDenseRows(attention.value) &&
              attention.value.columns() == width;
    in_bfloat16 = attention.allows_bfloat16 && kernels->bfloat16.multiply;
    const int64_t blocks = CeilDiv(attention.key.rows(), kBlockKeys);
    value_blocks = even_bands > 1 ? std::min(blocks, kMaxKeptBlocks) : 0;
    key_blocks = in_bfloat16 || !attention.key.has_float32_rows() ? value_blocks : 0;

    // The file may scale the queries and keys before it multiplies them, and so avoid an overflow.
    // A power of two does that as well, and rounds nothing.
    const float scale = attention.scale;
    const bool is_ordinary = scale >= FLT_MIN && scale <= FLT_MAX;
    query_scale = is_ordinary ? PowerOfTwoUpTo(std::min(scale, 1.0f)) : scale;
    score_scale = is_ordinary ? scale / query_scale : 1;
  }

  // Too few to give each a lane of its own.
  bool AreFew(int64_t count) const { return count <= std::max<int64_t>(lanes / 2, 4); }

  Range BandRows(int64_t band) const {
    if (band == even_bands) return {rows - odd_rows, rows};
    return EvenPart(rows - odd_rows, lanes, even_bands, band);
  }

  int64_t CountChunks(int64_t keys) const {
    const int64_t shortest = AreFew(rows) ? kShortestChunkForFewRows : kShortestChunk;
    return std::max<int64_t>(std::min(kEnoughTasks / (problems * bands), keys / shortest), 1);
  }

  const simd::AttentionKernels* kernels;
  int64_t lanes;
  int64_t group;  // Heads in a problem.
  int64_t problems;
  int64_t rows;      // In a problem.
  int64_t odd_rows;  // A few past the last whole vector, which get a band of their own.
  int64_t even_bands;
  int64_t bands;       // In a problem.
  int64_t depth;       // Of a query.
  int64_t width;       // Of a value, in whole vectors.
  int64_t row_floats;  // Room for either.
  int64_t key_blocks;  // How many a thread keeps, once copied, for its next band.
  int64_t value_blocks;
  bool streams;  // Whether a few rows can read any number of keys and values where they lie.
  bool in_bfloat16;
  float query_scale;
  float score_scale;
};

// The keys that a thread's kept blocks are copies of, in the problem that it last worked on.
struct alignas(64) KeptBlocks {
  Range keys[kMaxKeptBlocks];
  Range values[kMaxKeptBlocks];
};

// A thread's scratch memory, in rows of `row_floats`.
struct Buffers {
  static int64_t Floats(const Plan& plan) {
    return (2 * kBandRows + (1 + plan.key_blocks + plan.value_blocks) * kBlockKeys) *
           plan.row_floats;
  }

  Buffers(const Plan& plan, float* memory, KeptBlocks& kept) : kept(kept) {
    queries = memory;
    results = queries + kBandRows * plan.row_floats;
    block = results + kBandRows * plan.row_floats;
    kept_keys = block + kBlockKeys * plan.row_floats;
    kept_values = kept_keys + plan.key_blocks * kBlockKeys * plan.row_floats;
  }

  float* queries;
  float* results;
  float* block;  // For a copy that is not kept.
  float* kept_keys;
  float* kept_values;
  KeptBlocks& kept;
};

// Attention over some of the keys, before the division by the sum of the weights.
struct alignas(64) Partial {
  void Start(float* memory) {
    std::ranges::fill(highest, -INFINITY);
    std::ranges::fill(sums, 0.0f);
    results = memory;
    keys_read = 0;
  }

  float highest[kBandRows];
  float sums[kBandRows];
  float* results;  // [rows, width]
  int64_t keys_read;
};

}  // namespace pterun::attention_internal
