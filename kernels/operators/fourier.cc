// Fourier transforms of real and complex numbers, over any axes.

#include <cmath>
#include <utility>

#include "kernels/core/operator.h"
#include "kernels/engines/fft.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

using simd::Split;

// A few lines of a tensor, as points of two parts. Strides are in parts.
class PointLines {
 public:
  // With `pairs`, two neighbouring real numbers are one point.
  PointLines(const Tensor& tensor, int axis, int64_t first, int64_t line_stride, int64_t lines,
             bool pairs)
      : dtype_(PartDType(tensor.dtype)),
        first_(ElementAt(tensor, first)),
        lines_(lines),
        parts_(IsComplex(tensor.dtype) || pairs ? 2 : 1),
        line_stride_(IsComplex(tensor.dtype) ? 2 * line_stride : line_stride),
        point_stride_(parts_ * tensor.strides[axis]),
        part_stride_(IsComplex(tensor.dtype) ? 1 : tensor.strides[axis]) {}

  void Load(Split to, int64_t points) const {
    if (const auto* movers = Movers()) {
      return movers->load(to, reinterpret_cast<const float*>(first_), Pitch(), points, lines_);
    }
    const Converter convert = FindConverter(PTERUN_FLOAT64, dtype_);
    ForEachRun(to, points,
               [&](double* split, int64_t split_step, std::byte* own, int64_t step, int64_t count) {
                 convert(split, split_step, own, step, count);
               });
    if (parts_ == 1) std::fill_n(to.imaginary, points * lines_, 0.0);
  }

  void Store(Split from, int64_t points, double scale) const {
    if (const auto* movers = Movers()) {
      return movers->store(reinterpret_cast<float*>(first_), Pitch(), from, points, lines_, scale);
    }
    for (double* part : {from.real, from.imaginary}) {
      for (int64_t i = 0; scale != 1 && i < points * lines_; ++i) part[i] *= scale;
    }
    const Converter convert = FindConverter(dtype_, PTERUN_FLOAT64);
    ForEachRun(from, points,
               [&](double* split, int64_t split_step, std::byte* own, int64_t step, int64_t count) {
                 convert(own, step, split, split_step, count);
               });
  }

 private:
  // Null unless the lines are dense rows, or columns side by side.
  const simd::FourierLoops::Movers* Movers() const {
    if (dtype_ != PTERUN_FLOAT32 || parts_ != 2 || part_stride_ != 1 || lines_ == 1) return nullptr;
    const simd::FourierLoops& loops = simd::ActiveLoops().fourier;
    return point_stride_ == 2 ? &loops.rows : line_stride_ == 2 ? &loops.columns : nullptr;
  }
  int64_t Pitch() const { return point_stride_ == 2 ? line_stride_ : point_stride_; }

  // Along the lines or across them, whichever is closer in memory.
  template <typename Visit>
  void ForEachRun(Split split, int64_t points, const Visit& visit) const {
    const int64_t size = ElementSize(dtype_);
    const bool goes_across = lines_ > 1 && line_stride_ < point_stride_;
    for (int64_t i = 0; i < (goes_across ? points : lines_); ++i) {
      for (int part = 0; part < parts_; ++part) {
        double* const array = part == 0 ? split.real : split.imaginary;
        std::byte* const own = first_ + part * part_stride_ * size;
        if (goes_across) {
          visit(array + i * lines_, 1, own + i * point_stride_ * size, line_stride_, lines_);
        } else {
          visit(array + i, lines_, own + i * line_stride_ * size, point_stride_, points);
        }
      }
    }
  }

  const DType dtype_;
  std::byte* const first_;
  const int64_t lines_;
  const int parts_;
  const int64_t line_stride_;
  const int64_t point_stride_;
  const int64_t part_stride_;
};

// The transform along one axis. `to` may be `from`. If it is real, `from` is the first half of a
// symmetric spectrum. If it is shorter than the transform, it gets that half.
class AxisTransform {
 public:
  AxisTransform(Workspace& space, const Tensor& to, const Tensor& from, int axis, int64_t length,
                bool is_inverse, double scale)
      : to_(to),
        from_(from),
        axis_(axis),
        length_(length),
        is_inverse_(is_inverse),
        scale_(scale),
        is_halved_(length % 2 == 0 && (!IsComplex(to.dtype) || to.sizes[axis] < length)),
        fft_(space, is_halved_ ? length / 2 : length) {
    if (is_halved_) folding_.emplace(space, length / 2, is_inverse);
  }

  void Run(Workspace& space) const {
    constexpr int64_t kPointsPerTask = 4096, kMostScratch = 1 << 22;
    const Tensor to_lines = Narrow(to_, axis_, 0, 1), from_lines = Narrow(from_, axis_, 0, 1);
    const StridedLoop loop({&to_lines, &from_lines});
    const int64_t count = loop.count(), most = std::min(count, Fft::most_transforms());
    // A little more than is needed, so that the arrays do not lie a power of two apart.
    const int64_t array = (fft_.room() + 17) * most;
    const int64_t per_task = RoundUp(CeilDiv(kPointsPerTask, length_), most),
                  tasks = CeilDiv(count, per_task);
    const int slots = int(std::min(tasks, std::clamp<int64_t>(kMostScratch / (4 * array), 2, 32)));
    double* const arrays = space.Take<double>(slots * 4 * array);
    if (space.is_planning()) return;
    ParallelForSlots(tasks, slots, [&](int64_t task, int slot) {
      double* const own = arrays + slot * 4 * array;
      const auto transform = [&](const StridedLoop::Offsets& at, int64_t run) {
        const auto [to_step, from_step] = std::pair(loop.steps()[0], loop.steps()[1]);
        for (int64_t i = 0; i < run; i += most) {
          const int64_t lines = std::min(most, run - i);
          Transform({to_, axis_, at[0] + i * to_step, to_step, lines, is_halved_},
                    {from_, axis_, at[1] + i * from_step, from_step, lines, is_halved_}, lines,
                    {own, own + array}, {own + 2 * array, own + 3 * array});
        }
      };
      loop.Walk(task * per_task, std::min((task + 1) * per_task, count), transform);
    });
  }

 private:
  void Transform(const PointLines& to, const PointLines& from, int64_t lines, Split data,
                 Split spare) const {
    const int64_t half = length_ / 2;
    if (IsComplex(to_.dtype)) {
      from.Load(data, is_halved_ ? half : length_);
      fft_.Run(data, spare, lines, is_inverse_);
      if (is_halved_) folding_->Apply(data, spare, lines);
      return to.Store(data, to_.sizes[axis_], is_halved_ ? scale_ / 2 : scale_);
    }
    from.Load(data, half + 1);
    // A real signal has no such parts, so whatever the spectrum holds there is not read.
    std::fill_n(data.imaginary, lines, 0.0);
    if (is_halved_) {
      std::fill_n(data.imaginary + half * lines, lines, 0.0);
      folding_->Apply(data, spare, lines);
    } else {
      Mirror(data, lines);
    }
    fft_.Run(data, spare, lines, is_inverse_);
    to.Store(data, is_halved_ ? half : length_, scale_);
  }

  void Mirror(Split data, int64_t lines) const {
    for (int64_t k = length_ / 2 + 1; k < length_; ++k) {
      for (int64_t i = 0; i < lines; ++i) {
        data.real[k * lines + i] = data.real[(length_ - k) * lines + i];
        data.imaginary[k * lines + i] = -data.imaginary[(length_ - k) * lines + i];
      }
    }
  }

  const Tensor& to_;
  const Tensor& from_;
  const int axis_;
  const int64_t length_;
  const bool is_inverse_;
  const double scale_;
  const bool is_halved_;
  const Fft fft_;
  std::optional<RealFolding> folding_;
};

// The arguments that the operators share: (input, axes, normalization, ...).
class Transform {
 public:
  Transform(Workspace& space, bool takes_complex, bool is_inverse)
      : input(space.call[0].tensor()),
        axes(space.call[1].dims()),
        space_(space),
        normalization_(space.call[2].integer()),
        is_inverse_(is_inverse) {
    const DType complex = ComplexDType(input.dtype);
    const DType dtype = takes_complex ? complex : PartDType(complex);
    if (input.dtype != dtype)
      Fail("needs ", DTypeName(dtype), ", but got ", DTypeName(input.dtype));
    if (normalization_ < 0 || normalization_ > 2) {
      Fail("the normalization is ", normalization_, ", but must be 0, 1 or 2");
    }
    AxisSet(axes, input.rank);
    for (int64_t& axis : axes) axis = ExistingAxis(axis, input.rank);
  }

  const Tensor& input;
  Dims axes;

  // The one that is real on one side, and has only half of its spectrum on the other.
  int64_t last_axis() const {
    if (axes.empty()) Fail("needs an axis to transform");
    return axes[axes.size() - 1];
  }
  DimSpan other_axes() const { return DimSpan(axes).first(axes.size() - 1); }

  void Along(int64_t axis, int64_t length, const Tensor& to, const Tensor& from) const {
    if (length < 1) Fail("cannot transform an axis of ", length);
    if (Numel(to) == 0) return;
    const double scale = std::pow(double(length), -0.5 * double(normalization_));
    AxisTransform(space_, to, from, int(axis), length, is_inverse_, scale).Run(space_);
  }

 private:
  Workspace& space_;
  const int64_t normalization_;  // Divides by the length to the power of half this.
  const bool is_inverse_;
};

// (..., whether it is the forward transform)
void ComplexToComplex(Workspace& space) {
  const Transform transform(space, /*takes_complex=*/true, !space.call[3].boolean());
  const Tensor& input = transform.input;
  const Tensor output = space.Write(input.dtype, input.dtype, Sizes(input));
  if (transform.axes.empty() && !space.is_planning()) ConvertTensor(output, input);
  const Tensor* from = &input;
  for (const int64_t axis : std::views::reverse(transform.axes)) {
    transform.Along(axis, input.sizes[axis], output, *std::exchange(from, &output));
  }
}

// (..., whether to give only the first half of the spectrum)
void RealToComplex(Workspace& space) {
  const Transform transform(space, /*takes_complex=*/false, /*is_inverse=*/false);
  const int64_t last = transform.last_axis(), length = transform.input.sizes[last];
  Dims sizes = Sizes(transform.input);
  if (space.call[3].boolean()) sizes[last] = length / 2 + 1;
  const DType dtype = ComplexDType(transform.input.dtype);
  const Tensor output = space.Write(dtype, dtype, sizes);
  transform.Along(last, length, output, transform.input);
  for (const int64_t axis : transform.other_axes()) {
    transform.Along(axis, sizes[axis], output, output);
  }
}

// (..., the length of the last axis in the result)
void ComplexToReal(Workspace& space) {
  const Transform transform(space, /*takes_complex=*/true, /*is_inverse=*/true);
  const int64_t last = transform.last_axis(), length = space.call[3].integer();
  Tensor spectrum = transform.input;
  if (length < 1 || length / 2 >= spectrum.sizes[last]) {
    Fail("an axis of ", spectrum.sizes[last], " is not half the spectrum of ", length, " numbers");
  }
  spectrum.sizes[last] = length / 2 + 1;
  Dims sizes = Sizes(spectrum);
  if (!transform.other_axes().empty()) {
    const Tensor partial = space.Temporary(spectrum.dtype, sizes);
    for (const int64_t axis : transform.other_axes()) {
      transform.Along(axis, sizes[axis], partial, spectrum);
      spectrum = partial;
    }
  }
  sizes[last] = length;
  const DType dtype = PartDType(spectrum.dtype);
  transform.Along(last, length, space.Write(dtype, dtype, sizes), spectrum);
}

constexpr Definition kOperators[] = {
    Declare<ComplexToComplex>("aten::_fft_c2c.out"),
    Declare<ComplexToReal>("aten::_fft_c2r.out"),
    Declare<RealToComplex>("aten::_fft_r2c.out"),
};

}  // namespace

OperatorFamily fourier_operators() { return kOperators; }

}  // namespace pterun
