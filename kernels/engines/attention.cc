#include "kernels/engines/attention.h"

#include "kernels/engines/attention_band.h"
#include "kernels/engines/thread_memory.h"

namespace pterun {
namespace {

using namespace attention_internal;

constexpr int64_t kMinParallelProducts = 1 << 17;

// Adds up a band's chunks, whose results lie `stride` apart, relative to each row's highest score.
void Combine(const Plan& plan, Partial& whole, std::span<const Partial> chunks, int64_t stride,
             int64_t rows) {
  const int64_t count = chunks.size();
  for (const Partial& chunk : chunks) whole.keys_read += chunk.keys_read;
  for (int64_t row = 0; row < rows; ++row) {
    float& highest = whole.highest[row];
    for (const Partial& chunk : chunks) highest = std::max(highest, chunk.highest[row]);
    const float origin = highest == -INFINITY ? 0 : highest;
    float factors[kEnoughTasks];
    for (int64_t i = 0; i < count; ++i) factors[i] = chunks[i].highest[row] - origin;
    simd::Active().exp(factors, factors, count);
    for (int64_t i = 0; i < count; ++i) whole.sums[row] += factors[i] * chunks[i].sums[row];
    plan.kernels->multiply({.a = factors,
                            .a_stride = 0,
                            .a_step = 1,
                            .b = chunks[0].results + row * plan.width,
                            .b_stride = stride,
                            .c = whole.results + row * plan.width,
                            .c_stride = 0,
                            .rows = 1,
                            .columns = plan.width,
                            .depth = count});
  }
}

// Without those at the end that the mask hides from every query, such as a cache's empty slots.
int64_t CountKeysInUse(const Attention& attention, const Plan& plan) {
  if (!attention.mask) return attention.keys;
  const Matrices& mask = *attention.mask;
  const int64_t rows = mask.row_stride() == 0 ? 1 : mask.rows(), repeats = mask.repeats();
  int64_t end = 0;
  for (int64_t head = 0; head < mask.count(); head += repeats) {
    const float* const first = Data<float>(mask.tensor) + mask.Offset(head, 0);
    for (int64_t row = rows - 1; row >= 0 && end < attention.keys; --row) {
      end += plan.kernels->trim_mask(first + row * mask.row_stride() + end, attention.keys - end);
    }
  }
  return end;
}

}  // namespace

void Attend(Workspace& space, const Attention& attention) {
  if (Numel(attention.output.tensor) == 0) return;
  const Plan plan(attention);
  const int64_t bands = plan.problems * plan.bands;
  const int64_t most_chunks = plan.CountChunks(attention.key.rows());
  const int64_t most_partials = most_chunks > 1 ? bands * most_chunks : 0;
  const int64_t partial_floats = RoundUp(std::min(plan.rows, kBandRows) * plan.width, kMaxLanes);
  const ThreadMemory memory(space, bands * most_chunks, Buffers::Floats(plan));
  KeptBlocks* const kept = space.Take<KeptBlocks>(memory.slots());
  Partial* const partials = space.Take<Partial>(most_partials);
  float* const partial_results = space.Take<float>(most_partials * partial_floats);
  if (space.is_planning()) return;

  const int64_t keys = most_chunks > 1 ? CountKeysInUse(attention, plan) : attention.keys;
  const int64_t chunks = plan.CountChunks(keys);
  std::atomic<int> chunks_done[kEnoughTasks] = {};
  int64_t last_problem[ThreadMemory::kMaxSlots];
  std::fill_n(last_problem, memory.slots(), -1);
  // A thread takes neighbouring tasks, so those should read the same keys or ones that lie close.
  const bool interleaves_heads = attention.key.row_stride() > plan.depth;
  const auto run = [&](int64_t task, float* thread_memory, int slot) {
    const int64_t band_task = task % plan.bands, rest = task / plan.bands;
    const int64_t problem = interleaves_heads ? rest % plan.problems : rest / chunks;
    const int64_t chunk = interleaves_heads ? rest / plan.problems : rest % chunks;
    const int64_t index = problem * plan.bands + band_task;
    if (last_problem[slot] != problem && plan.value_blocks > 0) {
      last_problem[slot] = problem;
      kept[slot] = {};
    }
    const Buffers buffers(plan, thread_memory, kept[slot]);
    // Later queries see more keys. Starting with them leaves the short tasks for the end.
    const Band band{attention, plan, buffers, problem, plan.BandRows(plan.bands - 1 - band_task)};
    Partial whole;
    whole.Start(buffers.results);
    if (chunks == 1) {
      Accumulate(band, whole, {0, keys});
    } else {
      const int64_t at = index * chunks + chunk;
      partials[at].Start(partial_results + at * partial_floats);
      Accumulate(band, partials[at], EvenPart(keys, kMaxLanes, chunks, chunk));
      if (++chunks_done[index] < chunks) return;  // The last to end finishes the band.
      Combine(plan, whole, {partials + index * chunks, size_t(chunks)}, partial_floats,
              band.rows.size());
    }
    Finish(band, whole);
  };

  const int64_t tasks = bands * chunks;
  const double products = double(plan.problems) * std::max<int64_t>(plan.rows, 4) * double(keys) *
                          double(plan.depth + plan.width);
  const int64_t tasks_at_once = products < kMinParallelProducts ? tasks : 1;
  memory.ForEach(tasks / tasks_at_once, [&](int64_t first, float* thread_memory, int slot) {
    for (int64_t i = 0; i < tasks_at_once; ++i) run(first + i, thread_memory, slot);
  });
}

}  // namespace pterun
