// Labels by runs: each horizontal run of set pixels is one node of a union-find forest, so the work
// per pixel is one bit test and one store, both many pixels at a time.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <vector>

#ifdef _WIN32
#define CCLABEL_EXPORT extern "C" __declspec(dllexport)
#else
#include <sys/mman.h>
#define CCLABEL_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace {

// Bit i says whether byte i is not zero.
uint64_t NonZeroBits(const uint8_t* bytes) {
  constexpr uint64_t kLow7 = 0x7f7f7f7f7f7f7f7f;
  uint64_t bits = 0;
  for (int group = 0; group < 8; ++group) {
    uint64_t eight;
    std::memcpy(&eight, bytes + 8 * group, 8);
    const uint64_t top_bits = (((eight & kLow7) + kLow7) | eight) & ~kLow7;
    // The product gathers the eight top bits in the highest byte.
    bits |= (top_bits * 0x0002040810204081 >> 56) << (8 * group);
  }
  return bits;
}

// Writes the start and the end of each run, in order, and returns how many numbers that is.
int64_t FindEdges(const uint8_t* row, int64_t width, int32_t* edges) {
  int32_t* next = edges;
  uint64_t previous = 0;
  for (int64_t x = 0; x <= width; x += 64) {
    uint8_t tail[64];
    const bool is_whole = x + 64 <= width;
    if (!is_whole) std::fill(std::copy(row + x, row + width, tail), tail + 64, 0);
    const uint64_t bits = NonZeroBits(is_whole ? row + x : tail);
    for (uint64_t changes = bits ^ (bits << 1 | previous); changes; changes &= changes - 1) {
      *next++ = int32_t(x + std::countr_zero(changes));
    }
    previous = bits >> 63;
  }
  return next - edges;
}

// Runs are numbered in raster order, and a parent is never later than its child. So a component's
// root is its first run.
class Forest {
 public:
  void Clear() { parents_.clear(); }
  int32_t size() const { return int32_t(parents_.size()); }

  void Grow(int64_t count) {
    int32_t run = size();
    parents_.resize(run + count);
    for (; run < size(); ++run) parents_[run] = run;
  }

  void Join(int32_t a, int32_t b) {
    a = Root(a);
    b = Root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  // Replaces each run's parent with its label.
  const int32_t* Number() {
    int32_t components = 0;
    for (int32_t run = 0; run < size(); ++run) {
      const int32_t parent = parents_[run];
      components += parent == run;
      parents_[run] = components;
      parents_[run] = parents_[parent];
    }
    return parents_.data();
  }

 private:
  int32_t Root(int32_t run) {
    while (parents_[run] != run) run = parents_[run] = parents_[parents_[run]];
    return run;
  }

  std::vector<int32_t> parents_;
};

class Labeller {
 public:
  // Runs of neighbouring rows touch if they overlap, or with `reach` 1 if they meet at a corner.
  Labeller(int64_t height, int64_t width, int reach)
      : height_(height), width_(width), reach_(reach), above_(width + 2), edges_(width + 2) {}

  void Label(const uint8_t* mask, int32_t* labels) {
    forest_.Clear();
    for (int64_t y = 0, runs_above = 0; y < height_; ++y) {
      const int64_t runs = FindEdges(mask + y * width_, width_, edges_.data()) / 2;
      const int32_t first = forest_.size();
      forest_.Grow(runs);
      JoinRows(int32_t(first - runs_above), runs_above, first, runs);
      edges_.swap(above_);
      runs_above = runs;
    }
    // Finding the runs again is cheaper than storing them all.
    const int32_t* label = forest_.Number();
    for (int64_t y = 0; y < height_; ++y) {
      const int64_t count = FindEdges(mask + y * width_, width_, edges_.data());
      int32_t* const row = labels + y * width_;
      int64_t x = 0;
      for (int64_t edge = 0; edge < count; edge += 2) {
        Fill(row, x, edges_[edge], 0);
        Fill(row, edges_[edge], x = edges_[edge + 1], *label++);
      }
      Fill(row, x, width_, 0);
    }
  }

 private:
  // Lists the touching pairs first, without a branch: on a noisy mask none could be predicted.
  void JoinRows(int32_t first_above, int64_t runs_above, int32_t first, int64_t runs) {
    pairs_.resize(std::max<size_t>(pairs_.size(), runs_above + runs));
    size_t count = 0;
    for (int64_t a = 0, b = 0; a < runs_above && b < runs;) {
      const int64_t above_end = above_[2 * a + 1], end = edges_[2 * b + 1];
      pairs_[count] = {int32_t(first_above + a), int32_t(first + b)};
      count += (above_[2 * a] < end + reach_) & (edges_[2 * b] < above_end + reach_);
      a += above_end <= end;
      b += end <= above_end;
    }
    for (size_t i = 0; i < count; ++i) forest_.Join(pairs_[i].first, pairs_[i].second);
  }

  // Stores in blocks, so short runs take no loop. What spills over is overwritten by the next fill.
  void Fill(int32_t* row, int64_t begin, int64_t end, int32_t value) const {
    constexpr int kBlock = 8;
    if (end + kBlock > width_) return std::fill(row + begin, row + end, value);
    do {
      std::fill_n(row + begin, kBlock, value);
    } while ((begin += kBlock) < end);
  }

  const int64_t height_;
  const int64_t width_;
  const int reach_;
  std::vector<int32_t> above_;
  std::vector<int32_t> edges_;
  std::vector<std::pair<int32_t, int32_t>> pairs_;
  Forest forest_;
};

// Faulting in fresh labels 4 KiB at a time can take longer than computing them.
void AskForHugePages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t begin = (uintptr_t(data) + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (uintptr_t(data) + bytes) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace

// Both arrays are dense, and an image has under 2^31 pixels. Returns false if memory ran out.
CCLABEL_EXPORT bool cclabel_label(const uint8_t* mask, int32_t* labels, int64_t images,
                                  int64_t height, int64_t width, int connectivity) {
  try {
    const int64_t pixels = height * width;
    AskForHugePages(labels, images * pixels * sizeof(int32_t));
    Labeller labeller(height, width, connectivity == 8);
    for (int64_t i = 0; i < images; ++i) labeller.Label(mask + i * pixels, labels + i * pixels);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}
