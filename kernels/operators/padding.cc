// Padding with an image's own pixels. A negative amount crops.

#include "kernels/core/operator.h"
#include "kernels/engines/images.h"

namespace pterun {
namespace {

enum class Border { kReflect, kReplicate, kWrap };

// (input, amounts before and after each axis, from the last axis backwards)
void Pad(Workspace& space, Border border, int axes) {
  const Tensor& input = space.call[0].tensor();
  const Dims amounts = space.call[1].dims();
  if (amounts.size() != 2 * axes || input.rank <= axes) {
    Fail("cannot pad ", axes, " axes of shape ", Sizes(input), " by ", amounts);
  }
  const DimSpan old_sizes = Sizes(input).last(axes);
  Dims sizes, starts;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t before = amounts[2 * (axes - 1 - axis)], after = amounts[2 * (axes - axis) - 1];
    const int64_t limit =
        border == Border::kReplicate ? kMaxBytes : old_sizes[axis] + (border == Border::kWrap);
    if (std::max(before, after) >= limit || std::min(before, after) < -kMaxBytes ||
        old_sizes[axis] + before + after < 0) {
      Fail("cannot pad an axis of ", old_sizes[axis], " by ", before, " and ", after);
    }
    sizes.push_back(old_sizes[axis] + before + after);
    starts.push_back(-before);
  }
  PixelCopier::Run(space, input, sizes, [&](int axis, int64_t position) {
    const int64_t source = starts[axis] + position;
    if (border == Border::kWrap) {
      return source + old_sizes[axis] * ((source < 0) - (source >= old_sizes[axis]));
    }
    const int64_t nearest = std::clamp<int64_t>(source, 0, old_sizes[axis] - 1);
    return border == Border::kReflect ? 2 * nearest - source : nearest;
  });
}

template <Border kBorder, int kAxes>
void Padding(Workspace& space) {
  Pad(space, kBorder, kAxes);
}

void WrapEdges(Workspace& space) {
  Pad(space, Border::kWrap, int(std::clamp<size_t>(space.call[1].count() / 2, 1, 3)));
}

constexpr Definition kOperators[] = {
    Declare<Padding<Border::kReflect, 1>>("aten::reflection_pad1d.out"),
    Declare<Padding<Border::kReflect, 2>>("aten::reflection_pad2d.out"),
    Declare<Padding<Border::kReflect, 3>>("aten::reflection_pad3d.out"),
    Declare<Padding<Border::kReplicate, 1>>("aten::replication_pad1d.out"),
    Declare<Padding<Border::kReplicate, 2>>("aten::replication_pad2d.out"),
    Declare<Padding<Border::kReplicate, 3>>("aten::replication_pad3d.out"),
    Declare<WrapEdges>(fused::kWrapEdges),
};

}  // namespace

OperatorFamily padding_operators() { return kOperators; }

}  // namespace pterun
