// The largest or smallest elements along an axis.

#include <bit>
#include <cstring>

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

struct Candidate {
  int64_t key;
  int64_t position;

  bool operator<(const Candidate& other) const { return key < other.key; }
};

// Reads (input, k, axis, largest, sorted).
class Ranker {
 public:
  explicit Ranker(const Call& call)
      : input_(AtLeastOneAxis(call[0].tensor())),
        k_(call[1].integer()),
        axis_(WrapAxis(call[2].integer(), input_.rank)),
        size_(input_.sizes[axis_]),
        largest_(call[3].boolean()),
        sorted_(call[4].boolean()) {
    if (k_ < 0 || k_ > size_)
      Fail("cannot take ", k_, " elements along axis ", axis_, " of shape ", Sizes(input_));
    if (IsComplex(input_.dtype)) Fail("is not defined for ", DTypeName(input_.dtype));
    if (call[0].tensor().rank == 0) k_ = 1;
  }

  Dims OutputSizes(const Tensor& input) const {
    Dims sizes = Sizes(input);
    if (!sizes.empty()) sizes[axis_] = k_;
    return sizes;
  }
  int64_t candidate_count() const { return Tasks() * size_; }

  // The two outputs have one layout.
  void Write(const Tensor& values, int64_t* positions, Candidate* all_candidates) const {
    Tensor to_starts = values, from_starts = input_;
    to_starts.sizes[axis_] = from_starts.sizes[axis_] = 1;
    const StridedLoop loop({&to_starts, &from_starts});
    const int64_t tasks = Tasks(), bytes = ElementSize(input_.dtype);
    if (tasks == 0) return;
    ParallelFor(tasks, [&](int64_t task) {
      Candidate* candidates = all_candidates + task * size_;
      const auto rank_rows = [&](const StridedLoop::Offsets& at, int64_t length) {
        for (int64_t row = 0; row < length; ++row) {
          const std::byte* from = ElementAt(input_, at[1] + row * loop.steps()[1]);
          if (IsFloating(input_.dtype)) {
            Load<double>(candidates, from);
          } else {
            Load<int64_t>(candidates, from);
          }
          Rank(candidates);
          for (int64_t i = 0; i < k_; ++i) {
            const int64_t to = at[0] + row * loop.steps()[0] + i * values.strides[axis_];
            positions[to] = candidates[i].position;
            std::memcpy(Data<std::byte>(values) + to * bytes,
                        from + positions[to] * input_.strides[axis_] * bytes, bytes);
          }
        }
      };
      loop.Walk(loop.count() * task / tasks, loop.count() * (task + 1) / tasks, rank_rows);
    });
  }

 private:
  // Each has room for one row of candidates.
  int64_t Tasks() const {
    constexpr int64_t kMaxTasks = 32, kElementsPerTask = 4096;
    if (k_ == 0) return 0;
    return std::min({Numel(input_) / size_, CeilDiv(Numel(input_), kElementsPerTask), kMaxTasks});
  }

  template <typename T>
  void Load(Candidate* candidates, const std::byte* row) const {
    constexpr int64_t kChunk = 256;
    const Converter load = FindConverter(kDTypeOf<T>, input_.dtype);
    const int64_t step = input_.strides[axis_], bytes = ElementSize(input_.dtype);
    T chunk[kChunk];
    for (int64_t done = 0; done < size_; done += kChunk) {
      const int64_t count = std::min(kChunk, size_ - done);
      load(chunk, 1, row + done * step * bytes, step, count);
      for (int64_t i = 0; i < count; ++i)
        candidates[done + i] = {largest_ ? ~Key(chunk[i]) : Key(chunk[i]), done + i};
    }
  }

  // PyTorch chooses between the same algorithms, so ties and unsorted results come in its order.
  void Rank(Candidate* first) const {
    if (k_ * 64 <= size_) return std::partial_sort(first, first + k_, first + size_);
    std::nth_element(first, first + k_ - 1, first + size_);
    if (sorted_) std::sort(first, first + k_ - 1);
  }

  Tensor input_;
  int64_t k_;
  int axis_;
  int64_t size_;
  bool largest_;
  bool sorted_;
};

void TopK(Workspace& space) {
  const Call& call = space.call;
  const Ranker ranker(call);
  Candidate* const candidates = space.Take<Candidate>(ranker.candidate_count());
  if (!space.is_planning()) {
    return ranker.Write(AtLeastOneAxis(call.output(0)), Data<int64_t>(call.output(1)), candidates);
  }
  const Tensor& input = call[0].tensor();
  const Dims sizes = ranker.OutputSizes(input);
  call.SetOutput(input.dtype, sizes);
  call.SetOutput(PTERUN_INT64, sizes, {}, 1);
}

constexpr Definition kOperators[] = {Declare<TopK>("aten::topk.values")};

}  // namespace

OperatorFamily topk_operators() { return kOperators; }

}  // namespace pterun
