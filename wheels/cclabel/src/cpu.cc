// Labels by runs: each horizontal run of set pixels is one node of a union-find forest. Rows are
// handled as bits, 64 pixels at a time, and a run's number is the count of run starts up to it.
// The loops over runs and pixels avoid branches, which on a noisy mask could not be predicted.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <numeric>
#include <vector>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#ifndef _WIN32
#include <sys/mman.h>
#endif

#include "wheels/cclabel/src/export.h"

namespace {

// Bit i says whether byte i is not zero.
uint64_t NonZeroBits(const uint8_t* bytes) {
  uint64_t bits = 0;
#ifdef __x86_64__
  for (int group = 0; group < 4; ++group) {
    const __m128i sixteen = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes) + group);
    bits |= uint64_t(_mm_movemask_epi8(_mm_cmpeq_epi8(sixteen, _mm_setzero_si128())) ^ 0xffff)
            << (16 * group);
  }
#else
  constexpr uint64_t kLow7 = 0x7f7f7f7f7f7f7f7f;
  for (int group = 0; group < 8; ++group) {
    uint64_t eight;
    std::memcpy(&eight, bytes + 8 * group, 8);
    const uint64_t top_bits = (((eight & kLow7) + kLow7) | eight) & ~kLow7;
    // The product gathers the eight top bits in the highest byte.
    bits |= (top_bits * 0x0002040810204081 >> 56) << (8 * group);
  }
#endif
  return bits;
}

// 64 pixels, the leftmost in the lowest bit.
struct Word {
  uint64_t pixels = 0;
  uint64_t set = 0;   // Those, and the gaps that a run is taken to span.
  uint64_t left = 0;  // Whether each one's left neighbour is set.

  uint64_t starts() const { return set & ~left; }
};

// Runs are numbered in raster order, and a parent is never later than its child. So a component's
// root is its first run.
class Forest {
 public:
  explicit Forest(int32_t* parents) : parents_(parents) {}

  void Add(int32_t first, int32_t count) {
    std::iota(parents_ + first, parents_ + first + count, first);
  }
  int32_t Grandparent(int32_t run) const { return parents_[parents_[run]]; }
  void SetParent(int32_t run, int32_t parent) { parents_[run] = parent; }

  void Join(int32_t a, int32_t b) {
    a = Root(a);
    b = Root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  // Replaces each run's parent with its label.
  void Number(int32_t runs) {
    int32_t components = 0;
    for (int32_t run = 0; run < runs; ++run) {
      const int32_t parent = parents_[run];
      const int32_t is_root = parent == run;
      components += is_root;
      parents_[run] = parents_[parent] + is_root * (components - run);
    }
  }

 private:
  int32_t Root(int32_t run) {
    while (parents_[run] != run) run = parents_[run] = Grandparent(run);
    return run;
  }

  int32_t* const parents_;
};

class Labeller {
 public:
  Labeller(int64_t height, int64_t width, bool joins_corners)
      : height_(height),
        width_(width),
        corners_(joins_corners ? ~uint64_t{0} : 0),
        above_((width + 63) / 64),
        row_(above_.size()),
        row_labels_(width / 2 + 2) {}

  // The forest lives at the start of `labels`. A row has no more runs than pixels, so painting from
  // the last row up never overwrites a run that is still needed.
  void Label(const uint8_t* mask, int32_t* labels) {
    Forest forest(labels);
    int32_t runs = 0;
    for (int32_t y = 0, first_above = 0; y < height_; ++y) {
      above_.swap(row_);
      const int32_t count = ReadRow(mask, y);
      forest.Add(runs, count);
      if (y > 0) JoinRows(forest, first_above, runs);
      first_above = runs;
      runs += count;
    }
    forest.Number(runs);
    for (int64_t y = height_ - 1; y >= 0; --y) {
      const int32_t count = ReadRow(mask, y);
      std::copy_n(labels + (runs -= count), count, row_labels_.data() + 1);
      PaintRow(labels + y * width_);
    }
  }

 private:
  // Returns the number of runs.
  int32_t ReadRow(const uint8_t* mask, int64_t y) {
    const uint8_t* const pixels = mask + y * width_;
    int32_t runs = 0;
    uint64_t previous = 0;
    for (int64_t x = 0; Word& word : row_) {
      uint8_t tail[64];
      const bool is_whole = x + 64 <= width_;
      if (!is_whole) std::fill(std::copy(pixels + x, pixels + width_, tail), tail + 64, 0);
      word.set = word.pixels = NonZeroBits(is_whole ? pixels + x : tail);
      // If corners join, the pixel above a gap of one joins its two sides. Spanning that gap
      // touches nothing that they do not, and makes dithered masks a few long runs.
      const uint64_t gaps = ~word.set & word.set << 1 & word.set >> 1 & corners_;
      if (gaps && is_whole && y > 0) word.set |= gaps & NonZeroBits(pixels + x - width_);
      word.left = word.set << 1 | previous >> 63;
      previous = word.set;
      runs += std::popcount(word.starts());
      x += 64;
    }
    return runs;
  }

  // A run takes an ancestor of any run that it touches above as its parent. If it touches several
  // whose ancestors differ, those are joined.
  void JoinRows(Forest forest, int32_t first_above, int32_t first) const {
    int32_t before_above = first_above - 1, before = first - 1;
    int32_t last_run = -1, last_parent = -1;
    std::pair<int32_t, int32_t> joins[128];
    int join_count = 0;
    for (size_t i = 0; i < row_.size(); ++i) {
      const Word a = above_[i], b = row_[i];
      // One bit for each two runs that touch: where the later of them starts.
      const uint64_t contacts = (b.starts() & (a.set | (a.left & corners_))) |
                                (a.starts() & (b.set | (b.left & corners_)));
      for (uint64_t rest = contacts; rest; rest &= rest - 1) {
        const uint64_t up_to_here = rest ^ (rest - 1);
        const int32_t run = before + std::popcount(b.starts() & up_to_here);
        const int32_t parent =
            forest.Grandparent(before_above + std::popcount(a.starts() & up_to_here));
        forest.SetParent(run, parent);
        joins[join_count] = {last_parent, parent};
        join_count += (run == last_run) & (parent != last_parent);
        last_run = run;
        last_parent = parent;
      }
      before_above += std::popcount(a.starts());
      before += std::popcount(b.starts());
      if (join_count < 64 && i + 1 < row_.size()) continue;
      for (int join = 0; join < join_count; ++join)
        forest.Join(joins[join].first, joins[join].second);
      join_count = 0;
    }
  }

  void PaintRow(int32_t* pixels) const {
    const int32_t* label = row_labels_.data();
    for (int64_t x = 0; const Word word : row_) {
      const int count = int(std::min<int64_t>(64, width_ - x));
      if (word.pixels == word.left && word.pixels == word.set) {
        std::fill_n(pixels + x, count, word.set ? *label : 0);
      } else if (count == 64) {
#pragma GCC unroll 64
        for (int i = 0; i < 64; ++i) pixels[x + i] = Paint(word, i, label);
      } else {
        for (int i = 0; i < count; ++i) pixels[x + i] = Paint(word, i, label);
      }
      x += 64;
    }
  }

  static int32_t Paint(Word word, int bit, const int32_t*& label) {
    label += word.starts() >> bit & 1;
    return *label & -int32_t(word.pixels >> bit & 1);
  }

  const int64_t height_;
  const int64_t width_;
  const uint64_t corners_;
  std::vector<Word> above_;
  std::vector<Word> row_;
  std::vector<int32_t> row_labels_;  // From index 1.
};

#ifdef __x86_64__
// The same code with the bit-counting instructions, which x86-64 itself does not promise.
[[gnu::target("popcnt,bmi,bmi2,avx2"), gnu::flatten]] void LabelWithAvx2(Labeller& labeller,
                                                                         const uint8_t* mask,
                                                                         int32_t* labels) {
  labeller.Label(mask, labels);
}
#endif

void LabelImage(Labeller& labeller, const uint8_t* mask, int32_t* labels) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v3")) return LabelWithAvx2(labeller, mask, labels);
#endif
  labeller.Label(mask, labels);
}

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
    for (int64_t i = 0; i < images; ++i)
      LabelImage(labeller, mask + i * pixels, labels + i * pixels);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}
