#include "kernels/engines/attention_band.h"

namespace pterun::attention_internal {
namespace {

// For a few rows, whose keys and values are dense. Their scores fit where those of many rows do.
constexpr int64_t kStreamedBlockKeys = kBlockKeys * kBandRows / (kMaxLanes / 2);
constexpr int64_t kNarrowValues = 32;  // Too few cache lines to crowd one another.

// Any score but the very largest is low once float32's lowest number is added. Then it has
// no weight beside a score that is not.
bool IsLow(float score) { return score < -1e30f; }

// Many rows lie along the lanes, and their scores are K Q^T. That way only the queries are
// rearranged, and the softmax needs no sums across lanes. A few rows use dot products instead.
class BandKernel {
 public:
  // A row that is computed again skips the same keys as its `whole_band`, so that it keeps the NaNs
  // that the formula gives it.
  explicit BandKernel(const Band& band, const BandKernel* whole_band = nullptr)
      : whole_band_(whole_band ? *whole_band : *this),
        attention_(band.attention),
        plan_(band.plan),
        kernels_(*band.plan.kernels),
        buffers_(band.buffers),
        first_head_(band.problem * band.plan.group),
        first_row_(band.rows.begin),
        rows_(band.rows.size()),
        has_few_rows_(band.plan.AreFew(band.rows.size())),
        in_bfloat16_(band.plan.in_bfloat16 && !band.plan.AreFew(band.rows.size())) {}

  // A band of one row may shrink its weights, once they are summed.
  void Accumulate(Partial& partial, Range keys, bool skips_hidden, float shrink = 1) {
    if (attention_.mask) FindRows(mask_offsets_, *attention_.mask);
    LoadQueries();
    const int64_t end = std::min(keys.end, KeysSeenBy(rows_ - 1));
    const int64_t length =
        whole_band_.has_few_rows_ && plan_.streams ? kStreamedBlockKeys : kBlockKeys;
    for (int64_t first = keys.begin; first < end; first += length) {
      Range block{first, std::min(first + length, end)};
      if (skips_hidden && attention_.mask) block = whole_band_.WithoutHiddenEnd(block);
      if (block.size() == 0) continue;
      if (has_few_rows_) {
        ScoreFewRows(block);
      } else {
        ScoreManyRows(block);
      }
      Weigh(partial, block);
      for (int64_t key = 0; shrink != 1 && key < block.size(); ++key) scores_[key] *= shrink;
      AddValues(partial, block);
      partial.keys_read += block.size();
    }
    if (partial.keys_read == 0) std::fill_n(partial.results, rows_ * plan_.width, 0.0f);
  }

  void Finish(Partial& whole) {
    // Where all of a row's scores are that low, the keys that were skipped matter after all.
    if (whole.keys_read < KeysSeenBy(rows_ - 1) &&
        std::any_of(whole.highest, whole.highest + rows_, IsLow)) {
      whole.Start(buffers_.results);
      Accumulate(whole, {0, attention_.keys}, false);
    }
    int64_t offsets[kBandRows];
    FindRows(offsets, attention_.output);
    const uint64_t not_finite = Write(offsets, whole);
    if (not_finite && attention_.mask) FindRows(mask_offsets_, *attention_.mask);
    for (int64_t row = 0; not_finite && row < rows_; ++row) {
      if (!(not_finite >> row & 1) || whole.sums[row] == 0) continue;
      const Range alone{first_row_ + row, first_row_ + row + 1};
      BandKernel({attention_, plan_, buffers_, first_head_ / plan_.group, alone}, this)
          .RunCarefully(offsets[row]);
    }
  }

 private:
  int64_t Token(int64_t row) const {
    return plan_.group == 1 ? first_row_ + row : (first_row_ + row) / plan_.group;
  }
  int64_t Head(int64_t row) const {
    return first_head_ + first_row_ + row - Token(row) * plan_.group;
  }

  int64_t KeysSeenBy(int64_t row) const {
    const std::optional<int64_t>& offset = attention_.causal_offset;
    return offset ? std::min(*offset + Token(row) + 1, attention_.keys) : attention_.keys;
  }

  void FindRows(int64_t* offsets, const Matrices& matrices) const {
    const int64_t group = plan_.group, stride = matrices.row_stride();
    for (int64_t row = 0; row < rows_; ++row) {
      offsets[row] =
          row < group ? matrices.Offset(Head(row), Token(row)) : offsets[row - group] + stride;
    }
  }

  const float* Mask(int64_t row) const {
    return Data<float>(attention_.mask->tensor) + mask_offsets_[row];
  }

  // Leaves out the last keys if the mask hides them from every row: the future, padding, and the
  // empty part of a cache.
  Range WithoutHiddenEnd(Range block) const {
    int64_t end = block.begin;
    for (int64_t row = rows_ - 1; row >= 0 && end < block.end; --row) {
      if (row + 1 < rows_ && mask_offsets_[row] == mask_offsets_[row + 1]) continue;
      end += kernels_.trim_mask(Mask(row) + end, block.end - end);
    }
    return {block.begin, end};
  }

  // Words in a row of the first product's operands.
  int64_t Steps() const { return CeilDiv(plan_.depth, in_bfloat16_ ? 2 : 1); }

  // Few rows stay as they are, and many become [steps, kBandRows].
  void LoadQueries() const {
    const int64_t stride = plan_.row_floats, group = plan_.group;
    if (group == 1 && !has_few_rows_ && !in_bfloat16_ && attention_.query.has_float32_rows()) {
      const simd::Rows<float> rows = attention_.query.RowsAt(first_head_, first_row_, rows_);
      return kernels_.transpose(buffers_.queries, kBandRows, rows, plan_.query_scale);
    }
    float* const rows = has_few_rows_ ? buffers_.queries : buffers_.block;
    for (int64_t row = 0; row < std::min(group, rows_); ++row) {
      attention_.query.CopyRows(rows + row * stride, group * stride, Head(row), Token(row),
                                CeilDiv(rows_ - row, group), plan_.query_scale);
    }
    if (has_few_rows_) return;
    if (in_bfloat16_)
      kernels_.bfloat16.round_rows(rows, stride, {rows, rows_, plan_.depth, stride});
    kernels_.transpose(buffers_.queries, kBandRows, {rows, rows_, Steps(), stride}, 1);
  }

  simd::Rows<float> Copy(const Matrices& matrices, Range keys, float* to) const {
    matrices.CopyRows(to, plan_.row_floats, first_head_, keys.begin, keys.size());
    return {to, keys.size(), matrices.columns(), plan_.row_floats};
  }

  // Where they lie, if that is possible.
  simd::Rows<float> Read(const Matrices& matrices, Range keys, float* spare) const {
    if (!matrices.has_float32_rows()) return Copy(matrices, keys, spare);
    return matrices.RowsAt(first_head_, keys.begin, keys.size());
  }

  struct Place {
    float* data;
    bool is_filled;
  };

  // Where the copy of a block belongs. The caller fills it, unless an earlier band has.
  Place PlaceFor(Range keys, float* blocks, std::span<Range> contents) const {
    const int64_t index = keys.begin / kBlockKeys;
    if (index >= std::ssize(contents)) return {buffers_.block, false};
    const bool is_filled = contents[index] == keys;
    contents[index] = keys;
    return {blocks + index * kBlockKeys * plan_.row_floats, is_filled};
  }

  simd::Rows<float> KeysForManyRows(Range keys) const {
    const Matrices& key = attention_.key;
    if (key.has_float32_rows() && !in_bfloat16_) return Read(key, keys, nullptr);
    const auto [to, is_filled] =
        PlaceFor(keys, buffers_.kept_keys, {buffers_.kept.keys, size_t(plan_.key_blocks)});
    if (!is_filled) {
      const simd::Rows<float> rows = Read(key, keys, to);
      if (in_bfloat16_) kernels_.bfloat16.round_rows(to, plan_.row_floats, rows);
    }
    return {to, keys.size(), Steps(), plan_.row_floats};
  }

  // Each is read several times, and a wide stride would crowd them out of the cache.
  simd::Rows<float> ValuesForManyRows(Range keys) const {
    const Matrices& value = attention_.value;
    const bool stays =
        HasDenseRows(value) || (value.has_float32_rows() && plan_.width <= kNarrowValues);
    if (stays && value.columns() == plan_.width && !in_bfloat16_) {
      return Read(value, keys, nullptr);
    }
    const auto [to, is_filled] =
        PlaceFor(keys, buffers_.kept_values, {buffers_.kept.values, size_t(plan_.value_blocks)});
    if (!is_filled && in_bfloat16_) {
      kernels_.bfloat16.round_columns(to, plan_.row_floats, Read(value, keys, to));
    } else if (!is_filled) {
      Copy(value, keys, to);
    }
    return {to, CeilDiv(keys.size(), in_bfloat16_ ? 2 : 1), plan_.width, plan_.row_floats};
  }

  simd::Rows<float> ValuesForFewRows(Range keys) const {
    const Matrices& value = attention_.value;
    if (value.columns() != plan_.width) return Copy(value, keys, buffers_.block);
    return Read(value, keys, buffers_.block);
  }

  // Those that are worth prefetching. The CPU fetches dense rows ahead by itself.
  simd::Rows<float> UpcomingValues(Range keys) const {
    const Matrices& value = attention_.value;
    const int64_t index = keys.begin / kBlockKeys;
    const bool is_kept =
        !has_few_rows_ && index < plan_.value_blocks && buffers_.kept.values[index] == keys;
    if (is_kept || !value.has_float32_rows() || HasDenseRows(value)) return {};
    return Read(value, keys, nullptr);
  }

  // The same rows of the next head, which this thread is likely to get.
  simd::Rows<float> UpcomingQueries() const {
    const Matrices& query = attention_.query;
    if (plan_.group > 1 || first_head_ + 1 == plan_.problems || !query.has_float32_rows())
      return {};
    return query.RowsAt(first_head_ + 1, first_row_, rows_);
  }

  void Multiply(const simd::StridedProduct& product) const {
    (in_bfloat16_ ? kernels_.bfloat16.multiply : kernels_.multiply)(product);
  }

  // As [rows, kStreamedBlockKeys].
  void ScoreFewRows(Range keys) {
    const Matrices& key = attention_.key;
    // Keys that are stored as columns already lie along the lanes.
    if (key.is_float32() && key.row_stride() == 1 && plan_.depth > 0 &&
        keys.size() % plan_.lanes == 0) {
      return Multiply({.a = buffers_.queries,
                       .a_stride = plan_.row_floats,
                       .a_step = 1,
                       .b = Data<float>(key.tensor) + key.Offset(first_head_, keys.begin),
                       .b_stride = key.column_stride(),
                       .c = scores_,
                       .c_stride = kStreamedBlockKeys,
                       .rows = rows_,
                       .columns = keys.size(),
                       .depth = plan_.depth});
    }
    kernels_.dot({.queries = {buffers_.queries, rows_, plan_.depth, plan_.row_floats},
                  .keys = Read(key, keys, buffers_.block),
                  .scores = scores_,
                  .stride = kStreamedBlockKeys,
                  .upcoming = UpcomingValues(keys)});
  }

  // As [keys, kBandRows].
  void ScoreManyRows(Range keys) {
    if (plan_.depth == 0) {
      std::ranges::fill(scores_, 0.0f);
      return;
    }
    const simd::Rows<float> rows = KeysForManyRows(keys);
    Multiply({.a = rows.data,
              .a_stride = rows.stride,
              .a_step = 1,
              .b = buffers_.queries,
              .b_stride = kBandRows,
              .c = scores_,
              .c_stride = kBandRows,
              .rows = keys.size(),
              .columns = RoundUp(rows_, plan_.lanes),
              .depth = Steps(),
              .upcoming = UpcomingValues(keys)});
  }

  // Turns the scores into weights. Lanes past the last row repeat its mask and its limit.
  void Weigh(Partial& partial, Range keys) {
    const int64_t padded_rows = has_few_rows_ ? rows_ : RoundUp(rows_, plan_.lanes);
    const bool has_limits = KeysSeenBy(0) < keys.end;
    const float* masks[kBandRows];
    int32_t limits[kBandRows];
    for (int64_t lane = 0; (attention_.mask || has_limits) && lane < padded_rows; ++lane) {
      const int64_t row = std::min(lane, rows_ - 1);
      if (attention_.mask) masks[lane] = Mask(row) + keys.begin;
      if (has_limits) limits[lane] = std::clamp(KeysSeenBy(row), keys.begin, keys.end) - keys.begin;
    }
    const auto softmax = has_few_rows_  ? kernels_.softmax_of_rows
                         : in_bfloat16_ ? kernels_.bfloat16.softmax_of_columns
                                        : kernels_.softmax_of_columns;
    softmax({.scores = scores_,
             .stride = has_few_rows_ ? kStreamedBlockKeys : kBandRows,
             .queries = rows_,
             .keys = keys.size(),
             .scale = plan_.score_scale,
             .masks = attention_.mask ? masks : nullptr,
             .masks_fill = attention_.mask_fills,
             .limits = has_limits ? limits : nullptr,
             .highest = partial.highest,
             .sums = partial.sums,
             .factors = factors_});
  }

  void AddValues(const Partial& partial, Range keys) const {
    const simd::Rows<float> values =
        has_few_rows_ ? ValuesForFewRows(keys) : ValuesForManyRows(keys);
    Multiply({.a = scores_,
              .a_stride = has_few_rows_ ? kStreamedBlockKeys : 1,
              .a_step = has_few_rows_ ? 1 : kBandRows,
              .b = values.data,
              .b_stride = values.stride,
              .c = partial.results,
              .c_stride = plan_.width,
              .rows = rows_,
              .columns = plan_.width,
              .depth = values.count,
              .factors = partial.keys_read > 0 ? factors_ : nullptr,
              .upcoming = partial.keys_read == 0 ? UpcomingQueries() : simd::Rows<float>{}});
  }

  // Divides the weighted values by the sum of their weights. Gives the rows that are not finite.
  uint64_t Write(const int64_t* offsets, const Partial& whole) const {
    const Matrices& output = attention_.output;
    const float if_hidden = attention_.zero_if_hidden ? 0 : INFINITY;
    float factors[kBandRows];
    for (int64_t row = 0; row < rows_; ++row) {
      factors[row] = whole.sums[row] == 0 ? if_hidden : 1 / whole.sums[row];
    }
    const simd::Rows<float> results{whole.results, rows_, output.columns(), plan_.width};
    if (output.has_float32_rows()) {
      return kernels_.scale(Data<float>(output.tensor), offsets, results, factors);
    }
    int64_t in_place[kBandRows];
    for (int64_t row = 0; row < rows_; ++row) in_place[row] = row * plan_.width;
    const uint64_t not_finite = kernels_.scale(whole.results, in_place, results, factors);
    const Converter convert = FindConverter(output.tensor.dtype, PTERUN_FLOAT32);
    for (int64_t row = 0; row < rows_; ++row) {
      convert(ElementAt(output.tensor, offsets[row]), output.column_stride(),
              whole.results + in_place[row], 1, output.columns());
    }
    return not_finite;
  }

  // For one row whose result was not finite, perhaps for a reason that the formula does not have.
  // In a band, a weight of zero does not hide a later token's infinite value. And dividing last is
  // faster, but the sums of very large values then overflow.
  void RunCarefully(int64_t output_offset) {
    Partial first;
    first.Start(buffers_.results);
    Accumulate(first, {0, attention_.keys}, true);
    const bool skips_hidden = !IsLow(first.highest[0]);
    if (!skips_hidden) {
      first.Start(buffers_.results);
      Accumulate(first, {0, attention_.keys}, false);
    }
    const float sum = first.sums[0];
    if (Write(&output_offset, first) == 0 || !std::isnormal(sum)) return;

    Partial second;
    second.Start(buffers_.results);
    second.highest[0] = first.highest[0];
    const float shrink = 0.5f / PowerOfTwoUpTo(sum);  // The weights then sum to at most 1.
    Accumulate(second, {0, attention_.keys}, skips_hidden, shrink);
    second.sums[0] *= shrink;
    Write(&output_offset, second);
  }

  const BandKernel& whole_band_;
  const Attention& attention_;
  const Plan& plan_;
  const simd::AttentionKernels& kernels_;
  const Buffers buffers_;
  const int64_t first_head_;
  const int64_t first_row_;
  const int64_t rows_;
  const bool has_few_rows_;
  const bool in_bfloat16_;
  int64_t mask_offsets_[kBandRows];
  float factors_[kBandRows];
  alignas(64) float scores_[kBlockKeys * kBandRows];
};

}  // namespace

void Accumulate(const Band& band, Partial& partial, Range keys) {
  BandKernel(band).Accumulate(partial, keys, true);
}

void Finish(const Band& band, Partial& whole) { BandKernel(band).Finish(whole); }

}  // namespace pterun::attention_internal
