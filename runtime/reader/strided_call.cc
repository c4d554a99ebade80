#include "runtime/reader/strided_call.h"

namespace pterun {
namespace {

// Whether the call steps through the whole input, in windows that leave over less than one step.
bool Covers(const StridedCall& call, const StridedCall& input, int64_t unit) {
  int64_t longest_step = 1;
  for (int axis = 0; axis < call.sizes.size(); ++axis) {
    if (call.sizes[axis] <= 1) continue;
    if (call.strides[axis] == 0 || call.strides[axis] % unit != 0) return false;
    longest_step = std::max(longest_step, call.strides[axis]);
  }
  const __int128 left_over = input.Reach() - call.Reach();
  return left_over >= 0 && left_over < longest_step;
}

// How many of the input's long axes the call keeps whole, if it only cuts windows from the others.
// Otherwise 0.
int CountKeptAxes(StridedCall call, StridedCall input) {
  const bool grows = CountLongAxes(call.sizes) > CountLongAxes(input.sizes) ||
                     Product(call.sizes) > Product(input.sizes);
  const bool is_permuted =
      !IsDense(StridedTensor(nullptr, PTERUN_UINT8, input.sizes, input.strides));
  int kept = 0;
  bool keeps_an_outer_axis = false;
  int64_t finest_cut = INT64_MAX;
  for (int axis = 0; axis < input.sizes.size(); ++axis) {
    for (int own = 0; own < call.sizes.size() && input.sizes[axis] > 1; ++own) {
      if (call.sizes[own] != input.sizes[axis] || call.strides[own] != input.strides[axis])
        continue;
      ++kept;
      keeps_an_outer_axis |= input.strides[axis] > 1;
      call.sizes[own] = input.sizes[axis] = 1;
    }
    if (input.sizes[axis] > 1) finest_cut = std::min(finest_cut, input.strides[axis]);
  }
  // An input as long as one window gives a result of its own shape.
  const bool is_one_window = is_permuted && kept >= 3;
  // A stride of 1 shows nothing by itself, so then the windows must keep to the input's steps.
  const int64_t unit = keeps_an_outer_axis ? 1 : std::max<int64_t>(finest_cut, 1);
  return (grows || is_one_window) && Covers(call, input, unit) ? kept : 0;
}

}  // namespace

__int128 StridedCall::Reach() const {
  __int128 reach = 0;
  for (int axis = 0; axis < sizes.size(); ++axis)
    reach += __int128{std::max<int64_t>(sizes[axis] - 1, 0)} * strides[axis];
  return reach;
}

const EagerLayout* StridedCall::SourceOfStrides(const Dims& input_sizes,
                                                std::span<const EagerLayout> candidates) const {
  const EagerLayout* best = nullptr;
  int most = 0;
  for (const EagerLayout& candidate : candidates) {
    const int kept = CountKeptAxes(*this, {input_sizes, candidate.strides});
    if (kept >= most) best = kept > most ? &candidate : nullptr;
    most = std::max(most, kept);
  }
  return best;
}

}  // namespace pterun
