// Elements by their rank along an axis: the top few, all in order, or one.

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Keys compare as their elements do, with NaN above everything, so one sort serves every dtype.
int64_t Key(int64_t element) { return element; }
int64_t Key(double element) {
  if (element != element) return INT64_MAX;
  const int64_t magnitude = std::bit_cast<int64_t>(element) & INT64_MAX;
  return element < 0 ? -magnitude : magnitude;
}

template <typename T>
T ElementOf(int64_t key) {
  if constexpr (std::integral<T>) return key;
  return key < 0 ? -std::bit_cast<T>(-key) : std::bit_cast<T>(key);
}

struct Candidate {
  int64_t key;
  int64_t position;

  bool operator<(const Candidate& other) const { return key < other.key; }
};

bool IsBefore(const Candidate& a, const Candidate& b) {
  return a.key != b.key ? a.key < b.key : a.position < b.position;
}

// Moves the heap's elements as std::partial_sort does: the hole sinks to a leaf, and then the new
// one rises.
void ReplaceWorst(Candidate* heap, int64_t size, Candidate better) {
  int64_t hole = 0;
  for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
    child += child + 1 < size && !(heap[child + 1] < heap[child]);
    heap[hole] = heap[child];
  }
  heap[hole] = better;
  std::push_heap(heap, heap + hole + 1);
}

// Equal keys keep their order. Returns whichever array then holds them.
Candidate* SortStably(Candidate* first, Candidate* spare, int64_t count) {
  constexpr int64_t kFewestForDigits = 256, kFewestForMerging = 65;
  if (count < kFewestForMerging) {
    // Counting those before each takes no branch that could be mispredicted.
    for (int64_t i = 0; i < count; ++i) {
      int64_t rank = 0;
      for (int64_t j = 0; j < i; ++j) rank += first[j].key <= first[i].key;
      for (int64_t j = i + 1; j < count; ++j) rank += first[j].key < first[i].key;
      spare[rank] = first[i];
    }
    return spare;
  }
  if (count < kFewestForDigits) {
    std::sort(first, first + count, IsBefore);
    return first;
  }
  // By bytes, from the lowest. Those of a float32's key or a small integer's are mostly all alike.
  uint64_t differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= first[i].key ^ first[0].key;
  for (int shift = std::countr_zero(differing); shift < 64; shift += 8) {
    if ((differing >> shift & 255) == 0) continue;
    const auto digit = [&](const Candidate& one) {
      return (one.key ^ uint64_t{1} << 63) >> shift & 255;
    };
    int64_t starts[257] = {};
    for (int64_t i = 0; i < count; ++i) ++starts[digit(first[i]) + 1];
    std::partial_sum(starts, starts + 257, starts);
    for (int64_t i = 0; i < count; ++i) spare[starts[digit(first[i])]++] = first[i];
    std::swap(first, spare);
  }
  return first;
}

constexpr int64_t kShortRow = 16;

// Gives the positions of a short row's elements in order, unless two tie or one is NaN. Returns
// whether it did.
template <typename T>
bool OrderIfDistinct(Candidate* ordered, const T* row, int64_t count, bool descends) {
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) {
    int64_t rank = 0;
    for (int64_t j = 0; j < count; ++j) rank += row[j] < row[i];
    ordered[descends ? count - 1 - rank : rank].position = i;
    total += rank;
  }
  return 2 * total == count * (count - 1);
}

// A size that is known at compile time takes no call.
void CopyElement(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == sizeof(float)) return void(std::memcpy(to, from, sizeof(float)));
  std::memcpy(to, from, bytes);
}

// Which elements of a line are wanted.
struct Ranks {
  enum class Kind { kTop, kUnsortedTop, kAll, kOne, kMedian };

  Kind kind;
  int64_t count;  // For kOne: how many come before it.
  bool descends;
};

class Ranker {
 public:
  using enum Ranks::Kind;

  Ranker(const Tensor& input, int64_t axis, const Ranks& ranks)
      : input_(AtLeastOneAxis(input)),
        axis_(WrapAxis(axis, input.rank)),
        size_(input_.sizes[axis_]),
        bytes_(ElementSize(input_.dtype)),
        ranks_(ranks) {
    const bool takes_one = ranks.kind == kOne || ranks.kind == kMedian;
    if (ranks.count < 0 || ranks.count > size_ - takes_one) {
      Fail("cannot take ", ranks.count + takes_one, " elements along axis ", axis_, " of shape ",
           Sizes(input_));
    }
    if (IsComplex(input_.dtype)) Fail("is not defined for ", DTypeName(input_.dtype));
    load_ = FindConverter(IsFloating(input_.dtype) ? PTERUN_FLOAT64 : PTERUN_INT64, input_.dtype);
    k_ = takes_one || input.rank == 0 ? 1 : ranks.kind == kAll ? size_ : ranks.count;
  }

  Dims OutputSizes() const {
    Dims sizes = Sizes(input_);
    sizes[axis_] = k_;
    return sizes;
  }
  int axis() const { return axis_; }
  int64_t candidate_count() const { return Tasks() * room(); }

  // The two outputs have one layout.
  void Write(const Tensor& values, int64_t* positions, Candidate* all_candidates) const {
    Tensor to_starts = values, from_starts = input_;
    to_starts.sizes[axis_] = from_starts.sizes[axis_] = 1;
    const StridedLoop loop({&to_starts, &from_starts});
    const int64_t tasks = Tasks(), bytes = bytes_;
    if (tasks == 0) return;
    ParallelFor(tasks, [&](int64_t task) {
      Candidate* candidates = all_candidates + task * room();
      const auto rank_rows = [&](const StridedLoop::Offsets& at, int64_t length) {
        for (int64_t row = 0; row < length; ++row) {
          const std::byte* from = Data<std::byte>(input_) + (at[1] + row * loop.steps()[1]) * bytes;
          const Candidate* const ranked = IsFloating(input_.dtype)
                                              ? RankRow<double>(candidates, from)
                                              : RankRow<int64_t>(candidates, from);
          for (int64_t i = 0; i < k_; ++i) {
            const int64_t to = at[0] + row * loop.steps()[0] + i * values.strides[axis_];
            positions[to] = ranked[i].position;
            CopyElement(Data<std::byte>(values) + to * bytes,
                        from + positions[to] * input_.strides[axis_] * bytes, bytes);
          }
        }
      };
      loop.Walk(loop.count() * task / tasks, loop.count() * (task + 1) / tasks, rank_rows);
    });
  }

 private:
  int64_t room() const { return ranks_.kind == kAll ? 2 * size_ : size_; }

  // Each has room for one row of candidates.
  int64_t Tasks() const {
    constexpr int64_t kMaxTasks = 32, kElementsPerTask = 4096;
    if (k_ == 0) return 0;
    return std::min({Numel(input_) / size_, CeilDiv(Numel(input_), kElementsPerTask), kMaxTasks});
  }

  // PyTorch chooses between the same algorithms, so ties and unsorted results come in its order.
  bool takes_heap() const {
    return (ranks_.kind == kTop || ranks_.kind == kUnsortedTop) && k_ * 64 <= size_;
  }

  template <typename T>
  const Candidate* RankRow(Candidate* first, const std::byte* row) const {
    const auto candidate = [&](T element, int64_t position) {
      return Candidate{ranks_.descends ? ~Key(element) : Key(element), position};
    };
    if (size_ <= kShortRow && (ranks_.kind == kTop || ranks_.kind == kAll) &&
        OrderShortRow<T>(first, row)) {
      return first;
    }
    if (!takes_heap()) {
      ForEachChunk<T>(row, [&](const T* chunk, int64_t done, int64_t count) {
        for (int64_t i = 0; i < count; ++i) first[done + i] = candidate(chunk[i], done + i);
      });
      return Rank(first);
    }
    // What cannot beat the worst of the best so far would leave the heap as it is.
    int64_t kept = 0;
    std::optional<T> worst;
    ForEachChunk<T>(row, [&](const T* chunk, int64_t done, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        if (worst && ranks_.descends) {
          while (i < count && chunk[i] <= *worst) ++i;
        } else if (worst) {
          while (i < count && chunk[i] >= *worst) ++i;
        }
        if (i == count) return;
        first[kept] = candidate(chunk[i], done + i);
        if (kept < k_) {
          if (++kept < k_) continue;
          std::make_heap(first, first + k_);
        } else if (first[k_] < first[0]) {
          ReplaceWorst(first, k_, first[k_]);
        }
        worst = ElementOf<T>(ranks_.descends ? ~first[0].key : first[0].key);
      }
    });
    std::sort_heap(first, first + k_);
    return first;
  }

  // On a copy, since another thread may be writing to a caller's tensor.
  template <typename T>
  bool OrderShortRow(Candidate* ordered, const std::byte* row) const {
    const int64_t step = input_.strides[axis_];
    if (input_.dtype == PTERUN_FLOAT32) {
      float floats[kShortRow];
      for (int64_t i = 0; i < size_; ++i) floats[i] = reinterpret_cast<const float*>(row)[i * step];
      return OrderIfDistinct(ordered, floats, size_, ranks_.descends);
    }
    T elements[kShortRow];
    load_(elements, 1, row, step, size_);
    return OrderIfDistinct(ordered, elements, size_, ranks_.descends);
  }

  // Calls visit(elements, the position of the first, count).
  template <typename T, typename Visit>
  void ForEachChunk(const std::byte* row, const Visit& visit) const {
    constexpr int64_t kChunk = 256;
    const int64_t step = input_.strides[axis_];
    T chunk[kChunk];
    for (int64_t done = 0; done < size_; done += kChunk) {
      const int64_t count = std::min(kChunk, size_ - done);
      load_(chunk, 1, row + done * step * bytes_, step, count);
      visit(chunk, done, count);
    }
  }

  const Candidate* Rank(Candidate* first) const {
    Candidate* const end = first + size_;
    if (ranks_.kind == kAll) return SortStably(first, end, size_);
    if (ranks_.kind == kMedian && IsFloating(input_.dtype)) {
      if (const Candidate* nan = std::ranges::find(first, end, Key(double(NAN)), &Candidate::key);
          nan != end)
        return nan;
    }
    if (ranks_.kind == kMedian || ranks_.kind == kOne) {
      Candidate* const wanted = first + (ranks_.kind == kOne ? ranks_.count : (size_ - 1) / 2);
      std::nth_element(first, wanted, end, IsBefore);
      return wanted;
    }
    std::nth_element(first, first + k_ - 1, end);
    if (ranks_.kind == kTop) std::sort(first, first + k_ - 1);
    return first;
  }

  const Tensor input_;
  const int axis_;
  const int64_t size_;
  const int64_t bytes_;
  const Ranks ranks_;
  Converter load_;
  int64_t k_;
};

// Gives (elements, their positions).
void TakeRanks(Workspace& space, int64_t axis, const Ranks& ranks, bool keeps_axis = true) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const Ranker ranker(input, axis, ranks);
  Candidate* const candidates = space.Take<Candidate>(ranker.candidate_count());
  const Tensor values = DenseTensor(call.output().data, input.dtype, ranker.OutputSizes());
  if (!space.is_planning()) return ranker.Write(values, Data<int64_t>(call.output(1)), candidates);
  Region result(values);
  if (!keeps_axis || input.rank == 0) result.Select(ranker.axis(), 0);
  call.SetOutput(input.dtype, result.sizes);
  call.SetOutput(PTERUN_INT64, result.sizes, {}, 1);
}

// (input, k, axis, largest, sorted)
void TopK(Workspace& space) {
  const Call& call = space.call;
  const auto kind = call[4].boolean() ? Ranker::kTop : Ranker::kUnsortedTop;
  TakeRanks(space, call[2].integer(), {kind, call[1].integer(), call[3].boolean()});
}

// (input, ..., axis, descending). It is always stable.
void Sort(Workspace& space) {
  const size_t last = space.call.input_count() - 1;
  TakeRanks(space, space.call[last - 1].integer(), {Ranker::kAll, 0, space.call[last].boolean()});
}

// (input, k, axis, keep)
void KthValue(Workspace& space) {
  const Call& call = space.call;
  TakeRanks(space, call[2].integer(), {Ranker::kOne, call[1].integer() - 1, false},
            call[3].boolean());
}

// (input, axis, keep). Of two in the middle it takes the lower.
void Median(Workspace& space) {
  TakeRanks(space, space.call[1].integer(), {Ranker::kMedian, 0, false}, space.call[2].boolean());
}

void MedianOfAll(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const Tensor output = space.Write(input.dtype, input.dtype, {});
  if (Numel(input) == 0) {
    double nothing = NAN;
    if (!space.is_planning()) ConvertTensor(output, DenseTensor(&nothing, PTERUN_FLOAT64, {}));
    return;
  }
  const Tensor line =
      DenseTensor(space.Read(input, input.dtype).data, input.dtype, Dims{Numel(input)});
  const Ranker ranker(line, 0, {Ranker::kMedian, 0, false});
  Candidate* const candidates = space.Take<Candidate>(ranker.candidate_count());
  int64_t position;
  if (!space.is_planning()) ranker.Write(AtLeastOneAxis(output), &position, candidates);
}

constexpr Definition kOperators[] = {
    Declare<KthValue>("aten::kthvalue.values"), Declare<Median>("aten::median.dim_values"),
    Declare<MedianOfAll>("aten::median.out"),   Declare<Sort>("aten::sort.values"),
    Declare<Sort>("aten::sort.values_stable"),  Declare<TopK>("aten::topk.values"),
};

}  // namespace

OperatorFamily topk_operators() { return kOperators; }

}  // namespace pterun
