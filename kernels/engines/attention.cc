#include "kernels/engines/attention.h"

#include <cmath>
#include <limits>

#include "kernels/engines/block_product.h"

namespace pterun {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();

// A task takes this many queries of the heads that share one head of keys, so that even a step of
// one token reads the cache only once.
constexpr int64_t kQueries = 64;
constexpr int64_t kKeys = 128;
// Scores are read down their columns, and a power of two would crowd them into few cache sets.
constexpr int64_t kScoreStride = kQueries + 16;
// Scratch is reserved before the number of threads is known.
constexpr int64_t kMaxWorkers = 64;
constexpr int64_t kLanes = 16;

// Gives an operand's rows in float32.
class RowReader {
 public:
  explicit RowReader(const AttentionOperand& operand)
      : operand_(operand),
        convert_(FindConverter(PTERUN_FLOAT32, operand.values.dtype)),
        element_size_(ElementSize(operand.values.dtype)) {}

  struct Row {
    int64_t batch, token, head;
  };

  void Read(float* to, Row row, int64_t first_channel, int64_t count) const {
    const Tensor& values = operand_.values;
    const int64_t offset = Offset(values, row) + first_channel * values.strides[3];
    convert_(to, 1, Data<std::byte>(values) + offset * element_size_, values.strides[3], count);
    if (!operand_.quantization) return;
    const auto& [scales, zero_points] = *operand_.quantization;
    const float scale = Data<float>(scales)[Offset(scales, row)];
    const float zero_point = Data<int8_t>(zero_points)[Offset(zero_points, row)];
    for (int64_t i = 0; i < count; ++i) to[i] = (to[i] - zero_point) * scale;
  }

  // Null unless the row can be read where it lies.
  const float* InPlace(Row row) const {
    const Tensor& values = operand_.values;
    const bool is_plain = values.dtype == PTERUN_FLOAT32 && values.strides[3] == 1;
    return is_plain ? Data<float>(values) + Offset(values, row) : nullptr;
  }

  static int64_t Offset(const Tensor& tensor, Row row) {
    return row.batch * tensor.strides[0] + row.token * tensor.strides[1] +
           row.head * tensor.strides[2];
  }

 private:
  const AttentionOperand& operand_;
  Converter convert_;
  int64_t element_size_;
};

// How the work and one worker's scratch are cut up. Offsets are in floats.
struct Plan {
  Plan(const Tensor& query, int64_t key_heads)
      : channels(query.sizes[3]),
        group(query.sizes[2] / key_heads),
        queries(query.sizes[1] * group),
        blocks(CeilDiv(queries, kQueries)),
        tasks(query.sizes[0] * key_heads * blocks) {}

  const int64_t channels;
  const int64_t group;    // Query heads for each head of keys.
  const int64_t queries;  // For each batch and head of keys.
  const int64_t blocks;
  const int64_t tasks;

  const int64_t padded_channels = RoundUp(channels, kLanes);
  const int64_t packed_queries = 0;
  const int64_t results = packed_queries + kQueries * padded_channels;
  const int64_t keys_or_values = results + kQueries * padded_channels;
  const int64_t scores = keys_or_values + kKeys * padded_channels;
  const int64_t weights = scores + kKeys * kScoreStride;
  const int64_t floats = weights + kQueries * kKeys;
};

// Both keep kLanes partial results, which lets the compiler vectorize them. A NaN may be missed
// here; it still reaches the result through the sum.
float Highest(const float* values, int64_t whole_lanes) {
  float partial[kLanes];
  std::ranges::fill(partial, kHidden);
  for (int64_t i = 0; i < whole_lanes; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      partial[lane] = values[i + lane] > partial[lane] ? values[i + lane] : partial[lane];
    }
  }
  return std::ranges::max(partial);
}

float Sum(const float* values, int64_t whole_lanes) {
  float partial[kLanes] = {}, sum = 0;
  for (int64_t i = 0; i < whole_lanes; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) partial[lane] += values[i + lane];
  }
  for (const float part : partial) sum += part;
  return sum;
}

bool AreFinite(const float* values, int64_t count) {
  int is_lost = 0;
  for (int64_t i = 0; i < count; ++i) is_lost |= !std::isfinite(values[i]);
  return !is_lost;
}

// Scores are computed as K Q^T. That way the few queries are packed, and the many keys are not.
class Task {
 public:
  Task(const Attention& attention, const Plan& plan, int64_t index, float* scratch)
      : attention_(attention),
        plan_(plan),
        scratch_(scratch),
        key_reader_(attention.key),
        value_reader_(attention.value),
        batch_(index / plan.blocks / attention.key.values.sizes[2]),
        head_(index / plan.blocks % attention.key.values.sizes[2]),
        // Later queries see more keys. Starting with them leaves the short tasks for the end.
        first_query_((plan.blocks - 1 - index % plan.blocks) * kQueries),
        queries_(std::min(kQueries, plan.queries - first_query_)),
        query_layout_(1, 1, plan.channels, queries_) {}

  void Run() {
    PackQueries();
    std::fill_n(Results(0), queries_ * plan_.channels, 0.0f);
    std::ranges::fill(highest_, kHidden);
    std::ranges::fill(sums_, 0.0f);
    for (int64_t first = 0; first < KeysSeenBy(queries_ - 1); first += kKeys) {
      const int64_t count = TrimMasked(first, std::min(kKeys, KeysSeenBy(queries_ - 1) - first));
      if (count == 0) continue;
      Score(first, count);
      for (int64_t query = 0; query < queries_; ++query) Weigh(query, first, count);
      AddValues(first, count);
    }
    WriteResults();
  }

 private:
  RowReader::Row QueryRow(int64_t query) const {
    const int64_t index = first_query_ + query;
    return {batch_, index / plan_.group, head_ * plan_.group + index % plan_.group};
  }
  int64_t KeysSeenBy(int64_t query) const {
    const std::optional<int64_t>& offset = attention_.causal_offset;
    return offset ? *offset + QueryRow(query).token + 1 : attention_.keys;
  }
  // Of the block of `count` keys from `first`.
  int64_t KeysSeenBy(int64_t query, int64_t first, int64_t count) const {
    return std::clamp<int64_t>(KeysSeenBy(query) - first, 0, count);
  }
  const float* Mask(int64_t token) const { return attention_.mask + token * attention_.keys; }
  float* Results(int64_t query) const { return scratch_ + plan_.results + query * plan_.channels; }

  // Leaves out the keys at the end of a block that the mask hides from all these queries.
  int64_t TrimMasked(int64_t first, int64_t count) const {
    if (!attention_.mask) return count;
    int64_t needed = 0;
    for (int64_t token = QueryRow(queries_ - 1).token; token >= QueryRow(0).token; --token) {
      int64_t end = count;
      while (end > needed && Mask(token)[first + end - 1] == kHidden) --end;
      needed = end;
    }
    return needed;
  }

  void PackQueries() const {
    const RowReader reader(attention_.query);
    float* const rows = scratch_ + plan_.keys_or_values;
    for (int64_t query = 0; query < queries_; ++query) {
      reader.Read(rows + query * plan_.channels, QueryRow(query), 0, plan_.channels);
    }
    for (int64_t i = 0; i < queries_ * plan_.channels; ++i) rows[i] *= attention_.scale;
    query_layout_.Pack(scratch_ + plan_.packed_queries, {rows, 0, 0, 1, plan_.channels});
  }

  void Score(int64_t first, int64_t count) const {
    const float* const in_place = key_reader_.InPlace({batch_, first, head_});
    float* const converted = scratch_ + plan_.keys_or_values;
    for (int64_t key = 0; !in_place && key < count; ++key) {
      key_reader_.Read(converted + key * plan_.channels, {batch_, first + key, head_}, 0,
                       plan_.channels);
    }
    MultiplyBlock({.layout = query_layout_,
                   .b = scratch_ + plan_.packed_queries,
                   .a = in_place ? in_place : converted,
                   .a_stride = in_place ? attention_.key.values.strides[1] : plan_.channels,
                   .rows = count,
                   .c = scratch_ + plan_.scores,
                   .c_stride = kScoreStride});
  }

  // Turns one query's scores into weights, relative to the highest score that it has had so far.
  void Weigh(int64_t query, int64_t first, int64_t count) {
    float* const weights = scratch_ + plan_.weights + query * kKeys;
    const float* const scores = scratch_ + plan_.scores + query;
    const int64_t seen = KeysSeenBy(query, first, count);
    const int64_t padded = RoundUp(seen, kLanes);
    for (int64_t key = 0; key < seen; ++key) weights[key] = scores[key * kScoreStride];
    if (attention_.mask) {
      const float* const mask = Mask(QueryRow(query).token) + first;
      for (int64_t key = 0; key < seen; ++key) weights[key] += mask[key];
    }
    std::fill(weights + seen, weights + padded, kHidden);

    if (const float highest = Highest(weights, padded); highest > highest_[query]) {
      const float shrink = std::exp(highest_[query] - highest);
      float* const results = Results(query);
      for (int64_t i = 0; i < plan_.channels; ++i) results[i] *= shrink;
      sums_[query] *= shrink;
      highest_[query] = highest;
    }
    const float shift = highest_[query] == kHidden ? 0 : highest_[query];
    for (int64_t key = 0; key < seen; ++key) weights[key] -= shift;
    simd::Active().exp(weights, weights, seen);
    std::fill(weights + seen, weights + RoundUp(count, kLanes), 0.0f);
    sums_[query] += Sum(weights, padded);
  }

  void AddValues(int64_t first, int64_t count) const {
    const PackedLayout layout(1, 1, count, plan_.channels);
    float* const packed = scratch_ + plan_.keys_or_values;
    const int64_t seen_by_all = KeysSeenBy(0, first, count);
    bool future_is_finite = true;
    for (int64_t index = 0; index < layout.panels(); ++index) {
      const PackedLayout::Panel panel = layout.PanelAt(0, index);
      for (int64_t key = 0; key < count; ++key) {
        float* const row = packed + panel.offset + key * panel.width;
        value_reader_.Read(row, {batch_, first + key, head_}, panel.first_column, panel.columns);
        std::fill(row + panel.columns, row + panel.width, 0.0f);
        if (key >= seen_by_all) future_is_finite &= AreFinite(row, panel.columns);
      }
    }
    // A weight of zero hides a later token's value only if that is finite. If not, each query goes
    // alone, and stops at its own token.
    const int64_t rows = future_is_finite ? queries_ : 1;
    for (int64_t query = 0; query < queries_; query += rows) {
      MultiplyBlock({.layout = layout,
                     .b = packed,
                     .depth = KeysSeenBy(query + rows - 1, first, count),
                     .a = scratch_ + plan_.weights + query * kKeys,
                     .a_stride = kKeys,
                     .rows = rows,
                     .c = Results(query),
                     .c_stride = plan_.channels,
                     .accumulates = true});
    }
  }

  void WriteResults() const {
    const Tensor& output = attention_.output;
    const Converter convert = FindConverter(output.dtype, PTERUN_FLOAT32);
    for (int64_t query = 0; query < queries_; ++query) {
      float* const results = Results(query);
      const float factor = 1 / sums_[query];
      for (int64_t i = 0; i < plan_.channels; ++i) results[i] *= factor;
      convert(ElementAt(output, RowReader::Offset(output, QueryRow(query))), output.strides[3],
              results, 1, plan_.channels);
    }
  }

  const Attention& attention_;
  const Plan& plan_;
  float* const scratch_;
  const RowReader key_reader_;
  const RowReader value_reader_;
  const int64_t batch_;
  const int64_t head_;
  const int64_t first_query_;
  const int64_t queries_;
  const PackedLayout query_layout_;
  float highest_[kQueries];
  float sums_[kQueries];
};

}  // namespace

int64_t AttentionScratchBytes(const Tensor& query, int64_t key_heads) {
  const Plan plan(query, key_heads);
  return std::min(plan.tasks, kMaxWorkers) * plan.floats * sizeof(float);
}

void Attend(const Attention& attention, float* scratch) {
  if (Numel(attention.output) == 0) return;
  const Plan plan(attention.query.values, attention.key.values.sizes[2]);
  const int64_t workers = std::min<int64_t>({plan.tasks, kMaxWorkers, pterun_get_num_threads()});
  std::atomic<int64_t> next = 0;
  ParallelFor(workers, [&](int64_t worker) {
    for (int64_t index = next++; index < plan.tasks; index = next++) {
      Task(attention, plan, index, scratch + worker * plan.floats).Run();
    }
  });
}

}  // namespace pterun
