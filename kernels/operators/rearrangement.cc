// Operators that reorder or repeat elements in ways that no view can describe.

#include <utility>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/division.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

struct Flip {
  Call call;
  const Tensor& input = call[0].tensor();
  const uint32_t axes = AxisSet(call[1].dims(), input.rank);

  void Infer() const { call.SetOutput(input.dtype, Sizes(input), MemoryOrder(input)); }

  // A copy's source may have negative strides, though no operator's input does.
  void Run() const {
    Region backwards(input);
    for (int axis = 0; axis < input.rank; ++axis) {
      if (!(axes >> axis & 1)) continue;
      backwards.offset += (input.sizes[axis] - 1) * input.strides[axis];
      backwards.strides[axis] = -input.strides[axis];
    }
    ConvertTensor(call.output(), backwards.In(input));
  }
};

// With no axes it rolls the flattened tensor.
class Roll {
 public:
  explicit Roll(Call call) : call_(call), is_flat_(call[2].count() == 0) {
    const Tensor input = Shaped(call[0].tensor());
    const Argument shifts = call[1], axes = call[2];
    if (shifts.count() != std::max<size_t>(axes.count(), 1))
      Fail("cannot roll ", axes.count(), " axes by ", shifts.count(), " shifts");
    for (size_t i = 0; i < shifts.count() && Numel(input) > 0; ++i) {
      const int axis = is_flat_ ? 0 : ExistingAxis(axes[i].integer(), input.rank);
      const int64_t size = input.sizes[axis];
      shifts_[axis] = (shifts_[axis] + FlooredRemainder(shifts[i].integer(), size)) % size;
    }
  }

  void Infer() const {
    const Tensor& input = call_[0].tensor();
    call_.SetOutput(input.dtype, Sizes(input), is_flat_ ? Dims() : MemoryOrder(input));
    if (is_flat_) call_.RequireLayout(0);
  }
  void Run() const { Move(Shaped(call_.output()), Shaped(call_[0].tensor()), 0); }

 private:
  Tensor Shaped(const Tensor& tensor) const {
    return is_flat_ ? DenseTensor(tensor.data, tensor.dtype, Dims{Numel(tensor)}) : tensor;
  }

  // Each shifted axis cuts the tensor into two blocks that trade places.
  void Move(const Tensor& to, const Tensor& from, int axis) const {
    while (axis < to.rank && shifts_[axis] == 0) ++axis;
    if (axis == to.rank) return ConvertTensor(to, from);
    const int64_t shift = shifts_[axis], rest = to.sizes[axis] - shift;
    Move(Narrow(to, axis, 0, shift), Narrow(from, axis, rest, shift), axis + 1);
    Move(Narrow(to, axis, shift, rest), Narrow(from, axis, 0, rest), axis + 1);
  }

  Call call_;
  bool is_flat_;
  int64_t shifts_[PTERUN_MAX_RANK] = {};
};

struct Repeat {
  Call call;
  const Tensor& input = call[0].tensor();
  const Dims repeats = call[1].dims();

  // The input's shape, with leading axes of size 1 to match the repeats.
  Dims TileSizes() const {
    if (repeats.size() < input.rank) Fail(repeats, " are too few repeats for shape ", Sizes(input));
    Dims sizes = Sizes(input);
    while (sizes.size() < repeats.size()) sizes.insert(0, 1);
    return sizes;
  }

  void Infer() const {
    Dims sizes = TileSizes();
    for (int axis = 0; axis < sizes.size(); ++axis) {
      if (repeats[axis] < 0 || __builtin_mul_overflow(sizes[axis], repeats[axis], &sizes[axis]))
        Fail("cannot repeat shape ", Sizes(input), " by ", repeats);
    }
    call.SetOutput(input.dtype, sizes);
  }

  // Writes one tile, and then doubles what is written along each axis in turn.
  void Run() const {
    const Tensor& output = call.output();
    if (Numel(output) == 0) return;
    Tensor written = StridedTensor(output.data, output.dtype, TileSizes(), Strides(output));
    ConvertTensor(written, input);
    for (int axis = output.rank - 1; axis >= 0; --axis) {
      for (int64_t& done = written.sizes[axis]; done < output.sizes[axis];) {
        const int64_t length = std::min(done, output.sizes[axis] - done);
        ConvertTensor(Narrow(written, axis, done, length), Narrow(written, axis, 0, length));
        done += length;
      }
    }
  }
};

struct LowerTriangle {
  Call call;
  const Tensor& input = call[0].tensor();
  const int64_t diagonal = std::clamp(call[1].integer(), -2 * kMaxBytes, 2 * kMaxBytes);

  void Infer() const {
    if (input.rank < 2) Fail("the input has shape ", Sizes(input), ", but needs 2 axes or more");
    call.SetOutput(input.dtype, Sizes(input));
  }

  void Run() const {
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
};

// Between a deep tensor, [..., C r r, H, W], and a wide one, [..., C, H r, W r].
template <bool kWidens>
struct PixelShuffle {
  Call call;
  const Tensor& input = call[0].tensor();
  const int64_t factor = call[1].integer();
  const int channels = input.rank - 3, height = input.rank - 2, width = input.rank - 1;

  void Infer() const {
    Dims sizes = Sizes(input);
    int64_t area;
    const auto scale = [&](int axis, int64_t by, bool grows) {
      if (grows) return !__builtin_mul_overflow(sizes[axis], by, &sizes[axis]);
      return std::exchange(sizes[axis], sizes[axis] / by) % by == 0;
    };
    if (input.rank < 3 || factor <= 0 || __builtin_mul_overflow(factor, factor, &area) ||
        !scale(channels, area, !kWidens) || !scale(height, factor, kWidens) ||
        !scale(width, factor, kWidens)) {
      Fail("a factor of ", factor, " does not suit shape ", Sizes(input));
    }
    call.SetOutput(input.dtype, sizes, MemoryOrder(input));
  }

  // One strided copy for each position within a block of r by r pixels.
  void Run() const {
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
      kWidens ? ConvertTensor(pixels, planes) : ConvertTensor(planes, pixels);
    }
  }
};

constexpr pterun_operator kOperators[] = {
    Declare<Flip>("aten::flip.out", 2),
    Declare<PixelShuffle<true>>("aten::pixel_shuffle.out", 2),
    Declare<PixelShuffle<false>>("aten::pixel_unshuffle.out", 2),
    Declare<Repeat>("aten::repeat.out", 2),
    Declare<Roll>("aten::roll.out", 3),
    Declare<LowerTriangle>("aten::tril.out", 2),
};

}  // namespace

OperatorFamily rearrangement_operators() { return kOperators; }

}  // namespace pterun
