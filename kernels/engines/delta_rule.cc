#include "kernels/engines/delta_rule.h"

#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// Columns of a state do not mix, so a task takes a strip of them that stays in the cache.
constexpr int64_t kStrip = 64;

// `head` counts through the batch.
void RunStrip(const DeltaRule& rule, int64_t head, int64_t first, int64_t width) {
  const Tensor &query = rule.query, &key = rule.key, &value = rule.value;
  const Tensor &decay = rule.decay, &beta = rule.beta;
  const int64_t tokens = key.sizes[2], rows = key.sizes[3], columns = value.sizes[3];
  const int64_t group = query.sizes[1] / key.sizes[1], decay_step = decay.rank == 4;
  float* const state = Data<float>(rule.state) + head * rows * columns + first;
  float* const outputs = Data<float>(rule.output) + first;
  for (int64_t token = 0; token < tokens; ++token) {
    const int64_t at = head * tokens + token;
    const float* const keys = Data<float>(key) + at * rows;
    const float* const values = Data<float>(value) + at * columns + first;
    const float* const decays = Data<float>(decay) + at * (decay_step ? rows : 1);

    float change[kStrip] = {};
    for (int64_t row = 0; row < rows; ++row) {
      const float factor = decays[row * decay_step] * keys[row];
      for (int64_t i = 0; i < width; ++i) change[i] += factor * state[row * columns + i];
    }
    for (int64_t i = 0; i < width; ++i) change[i] = (values[i] - change[i]) * Data<float>(beta)[at];
    for (int64_t row = 0; row < rows; ++row) {
      const float kept = decays[row * decay_step], added = keys[row];
      float* const line = state + row * columns;
      for (int64_t i = 0; i < width; ++i) line[i] = line[i] * kept + added * change[i];
    }

    for (int64_t member = 0; member < group; ++member) {
      const int64_t query_at = (head * group + member) * tokens + token;
      float sums[kStrip] = {};
      for (int64_t row = 0; row < rows; ++row) {
        const float factor = Data<float>(query)[query_at * rows + row];
        for (int64_t i = 0; i < width; ++i) sums[i] += factor * state[row * columns + i];
      }
      std::copy_n(sums, width, outputs + query_at * columns);
    }
  }
}

}  // namespace

void ApplyDeltaRule(const DeltaRule& rule) {
  const int64_t heads = rule.key.sizes[0] * rule.key.sizes[1], tokens = rule.key.sizes[2];
  const int64_t rows = rule.key.sizes[3], columns = rule.value.sizes[3];
  const int64_t strips = CeilDiv(columns, kStrip);
  if (tokens == 0) return;
  ParallelRanges(heads * strips, tokens * rows * kStrip, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % strips * kStrip;
      RunStrip(rule, task / strips, first, std::min(kStrip, columns - first));
    }
  });
}

}  // namespace pterun
