// Operators that reorder or repeat elements in ways that no view can describe.

#include <utility>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/engines/division.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

void Flip(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const uint32_t axes = AxisSet(call[1].dims(), input.rank);
  if (space.is_planning()) return call.SetOutput(input.dtype, Sizes(input), MemoryOrder(input));
  // A copy's source may have negative strides, though no operator's input does.
  Region backwards(input);
  for (int axis = 0; axis < input.rank; ++axis) {
    if (!(axes >> axis & 1)) continue;
    backwards.offset += (input.sizes[axis] - 1) * input.strides[axis];
    backwards.strides[axis] = -input.strides[axis];
  }
  ConvertTensor(call.output(), backwards.In(input));
}

// Each shifted axis, from `axis` on, cuts the tensor into two blocks that trade places.
void CopyShifted(const Tensor& to, const Tensor& from, const int64_t* shifts, int axis) {
  while (axis < to.rank && shifts[axis] == 0) ++axis;
  if (axis == to.rank) return ConvertTensor(to, from);
  const int64_t shift = shifts[axis], rest = to.sizes[axis] - shift;
  CopyShifted(Narrow(to, axis, 0, shift), Narrow(from, axis, rest, shift), shifts, axis + 1);
  CopyShifted(Narrow(to, axis, shift, rest), Narrow(from, axis, 0, rest), shifts, axis + 1);
}

// With no axes it rolls the flattened tensor.
void Roll(Workspace& space) {
  const Call& call = space.call;
  const Tensor& given = call[0].tensor();
  const Argument amounts = call[1], axes = call[2];
  const bool is_flat = axes.count() == 0;
  const auto shaped = [&](const Tensor& tensor) {
    return is_flat ? DenseTensor(tensor.data, tensor.dtype, Dims{Numel(tensor)}) : tensor;
  };
  const Tensor input = shaped(given);
  if (amounts.count() != std::max<size_t>(axes.count(), 1)) {
    Fail("cannot roll ", axes.count(), " axes by ", amounts.count(), " shifts");
  }
  int64_t shifts[PTERUN_MAX_RANK] = {};
  for (size_t i = 0; i < amounts.count() && Numel(input) > 0; ++i) {
    const int axis = is_flat ? 0 : ExistingAxis(axes[i].integer(), input.rank);
    const int64_t size = input.sizes[axis];
    shifts[axis] = (shifts[axis] + FlooredRemainder(amounts[i].integer(), size)) % size;
  }
  if (!space.is_planning()) return CopyShifted(shaped(call.output()), input, shifts, 0);
  call.SetOutput(given.dtype, Sizes(given), is_flat ? Dims() : MemoryOrder(given));
  if (is_flat) call.RequireLayout(0);
}

void Repeat(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const Dims repeats = call[1].dims();
  if (repeats.size() < input.rank) Fail(repeats, " are too few repeats for shape ", Sizes(input));
  Dims tile = Sizes(input);
  while (tile.size() < repeats.size()) tile.insert(0, 1);
  if (space.is_planning()) {
    Dims sizes = tile;
    for (int axis = 0; axis < sizes.size(); ++axis) {
      if (repeats[axis] < 0 || __builtin_mul_overflow(tile[axis], repeats[axis], &sizes[axis])) {
        Fail("cannot repeat shape ", Sizes(input), " by ", repeats);
      }
    }
    return call.SetOutput(input.dtype, sizes);
  }

  // Writes one tile, and then doubles what is written along each axis in turn.
  const Tensor& output = call.output();
  if (Numel(output) == 0) return;
  Tensor written = StridedTensor(output.data, output.dtype, tile, Strides(output));
  ConvertTensor(written, input);
  for (int axis = output.rank - 1; axis >= 0; --axis) {
    while (written.sizes[axis] < output.sizes[axis]) {
      const int64_t done = written.sizes[axis], length = std::min(done, output.sizes[axis] - done);
      ConvertTensor(Narrow(written, axis, done, length), Narrow(written, axis, 0, length));
      written.sizes[axis] += length;
    }
  }
}

void LowerTriangle(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const int64_t diagonal = std::clamp(call[1].integer(), -2 * kMaxBytes, 2 * kMaxBytes);
  if (input.rank < 2) Fail("the input has shape ", Sizes(input), ", but needs 2 axes or more");
  if (space.is_planning()) return call.SetOutput(input.dtype, Sizes(input));
  const Tensor& output = call.output();
  if (Numel(output) == 0) return;
  ConvertTensor(output, input);
  const int64_t rows = output.sizes[output.rank - 2], columns = output.sizes[output.rank - 1];
  ParallelRanges(Numel(output) / columns, columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t kept = std::clamp<int64_t>(row % rows + diagonal + 1, 0, columns);
      std::fill(ElementAt(output, row * columns + kept), ElementAt(output, (row + 1) * columns),
                std::byte{0});
    }
  });
}

// Multiplies or divides a size. Returns whether the result is exact.
bool Scale(int64_t& size, int64_t factor, bool grows) {
  if (grows) return !__builtin_mul_overflow(size, factor, &size);
  const bool divides = size % factor == 0;
  size /= factor;
  return divides;
}

// Between a deep tensor, [..., C r r, H, W], and a wide one, [..., C, H r, W r].
template <bool kWidens>
void PixelShuffle(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const int64_t factor = call[1].integer();
  const int channels = input.rank - 3, height = input.rank - 2, width = input.rank - 1;
  if (space.is_planning()) {
    Dims sizes = Sizes(input);
    int64_t area;
    if (input.rank < 3 || factor <= 0 || __builtin_mul_overflow(factor, factor, &area) ||
        !Scale(sizes[channels], area, !kWidens) || !Scale(sizes[height], factor, kWidens) ||
        !Scale(sizes[width], factor, kWidens)) {
      Fail("a factor of ", factor, " does not suit shape ", Sizes(input));
    }
    return call.SetOutput(input.dtype, sizes, MemoryOrder(input));
  }

  // One strided copy for each position within a block of r by r pixels.
  if (Numel(input) == 0) return;
  const Tensor& deep = kWidens ? input : call.output();
  const Tensor& wide = kWidens ? call.output() : input;
  for (int64_t position = 0; position < factor * factor; ++position) {
    const Tensor planes =
        Region(deep).Slice(channels, position, INT64_MAX, factor * factor).In(deep);
    const Tensor pixels = Region(wide)
                              .Slice(height, position / factor, INT64_MAX, factor)
                              .Slice(width, position % factor, INT64_MAX, factor)
                              .In(wide);
    ConvertTensor(kWidens ? pixels : planes, kWidens ? planes : pixels);
  }
}

constexpr Definition kOperators[] = {
    Declare<Flip>("aten::flip.out"),
    Declare<PixelShuffle<true>>("aten::pixel_shuffle.out"),
    Declare<PixelShuffle<false>>("aten::pixel_unshuffle.out"),
    Declare<Repeat>("aten::repeat.out"),
    Declare<Roll>("aten::roll.out"),
    Declare<LowerTriangle>("aten::tril.out"),
};

}  // namespace

OperatorFamily rearrangement_operators() { return kOperators; }

}  // namespace pterun
