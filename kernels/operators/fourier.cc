// Fourier transforms between real and complex numbers, over any axes.

#include <bit>
#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/engines/fft.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// The arguments that the operators share: (input, axes, normalization, ...).
class Transform {
 public:
  Transform(Workspace& space, bool is_inverse)
      : input(space.call[0].tensor()),
        axes(space.call[1].dims()),
        space_(space),
        normalization_(space.call[2].integer()),
        is_inverse_(is_inverse) {
    const DType complex = ComplexDType(input.dtype);
    const DType dtype = is_inverse ? complex : PartDType(complex);
    if (input.dtype != dtype)
      Fail("needs ", DTypeName(dtype), ", but got ", DTypeName(input.dtype));
    if (normalization_ < 0 || normalization_ > 2) {
      Fail("the normalization is ", normalization_, ", but must be 0, 1 or 2");
    }
    uint32_t seen = 0;
    for (int64_t& axis : axes) seen |= 1u << (axis = WrapAxis(axis, input.rank));
    if (input.rank == 0 || axes.empty() || std::popcount(seen) != axes.size()) {
      Fail("cannot transform axes ", axes, " of shape ", Sizes(input));
    }
  }

  const Tensor& input;
  Dims axes;

  // The one that is real on one side, and has only half of its spectrum on the other.
  int64_t last_axis() const { return axes[axes.size() - 1]; }
  DimSpan other_axes() const { return DimSpan(axes).first(axes.size() - 1); }

  // `to` may be `from`. If it is real, `from` is the first half of a symmetric spectrum. If it is
  // shorter than the transform, it gets the start of the result.
  void Along(int64_t axis, int64_t length, const Tensor& to, const Tensor& from) const {
    constexpr int64_t kMaxTasks = 64;
    constexpr int64_t kNumbersPerTask = 4096;
    if (length < 1) Fail("cannot transform an axis of ", length);
    if (Numel(to) == 0) return;
    Tensor to_lines = to, from_lines = from;
    to_lines.sizes[axis] = from_lines.sizes[axis] = 1;
    const StridedLoop lines({&to_lines, &from_lines});
    const int64_t count = lines.count();
    const int64_t tasks = std::min({count, CeilDiv(count * length, kNumbersPerTask), kMaxTasks});
    const Fft fft(space_, length);
    Fft::Number* const buffers = space_.Take<Fft::Number>(tasks * fft.buffer_size());
    if (space_.is_planning()) return;

    const double scale = std::pow(double(length), -0.5 * double(normalization_));
    const bool is_symmetric = !IsComplex(to.dtype);
    ParallelFor(tasks, [&](int64_t task) {
      Fft::Number* const buffer = buffers + task * fft.buffer_size();
      const auto transform = [&](const StridedLoop::Offsets& at, int64_t run) {
        for (int64_t i = 0; i < run; ++i) {
          Load(buffer, from, at[1] + i * lines.steps()[1], from.strides[axis], length,
               is_symmetric);
          Store(to, at[0] + i * lines.steps()[0], axis, fft.Run(buffer), scale);
        }
      };
      lines.Walk(count * task / tasks, count * (task + 1) / tasks, transform);
    });
  }

 private:
  // The inverse transform is the forward one between two conjugations.
  Fft::Number Oriented(Fft::Number value) const { return is_inverse_ ? std::conj(value) : value; }

  void Load(Fft::Number* line, const Tensor& from, int64_t first, int64_t step, int64_t length,
            bool is_symmetric) const {
    const int64_t stored = is_symmetric ? length / 2 + 1 : length;
    FindConverter(PTERUN_COMPLEX128, from.dtype)(line, 1, ElementAt(from, first), step, stored);
    for (int64_t k = 0; k < stored; ++k) line[k] = Oriented(line[k]);
    if (is_symmetric) {
      // A real signal has no such parts, so whatever the spectrum holds there is not read.
      line[0].imag(0);
      if (length % 2 == 0) line[length / 2].imag(0);
    }
    for (int64_t k = stored; k < length; ++k) line[k] = std::conj(line[length - k]);
  }

  void Store(const Tensor& to, int64_t first, int64_t axis, Fft::Number* line, double scale) const {
    for (int64_t k = 0; k < to.sizes[axis]; ++k) line[k] = Oriented(line[k]) * scale;
    FindConverter(to.dtype, PTERUN_COMPLEX128)(ElementAt(to, first), to.strides[axis], line, 1,
                                               to.sizes[axis]);
  }

  Workspace& space_;
  const int64_t normalization_;  // Divides by the length to the power of half this.
  const bool is_inverse_;
};

// (..., whether to give only the first half of the spectrum)
void RealToComplex(Workspace& space) {
  const Transform transform(space, /*is_inverse=*/false);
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
  const Transform transform(space, /*is_inverse=*/true);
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
    Declare<ComplexToReal>("aten::_fft_c2r.out"),
    Declare<RealToComplex>("aten::_fft_r2c.out"),
};

}  // namespace

OperatorFamily fourier_operators() { return kOperators; }

}  // namespace pterun
