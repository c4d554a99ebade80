#include "kernels/engines/fft.h"

#include <bit>
#include <numbers>

namespace pterun {
namespace {

using Number = Fft::Number;

constexpr int kMaxRadix = 13;

// The radix of the next pass over this many numbers, or 0 if there is none.
int NextRadix(int64_t count) {
  for (const int radix : {4, 2, 3, 5, 7, 11, kMaxRadix}) {
    if (count % radix == 0) return radix;
  }
  return 0;
}

int64_t SizeFor(int64_t length) {
  int64_t rest = length;
  while (const int radix = NextRadix(rest)) rest /= radix;
  return rest == 1 ? length : int64_t(std::bit_ceil(uint64_t(2 * length - 1)));
}

// Without the standard operator's slow care for infinities.
Number Times(Number a, Number b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Number Root(int64_t k, int64_t n) {
  return std::polar(1.0, -2 * std::numbers::pi * double(k) / double(n));
}

// One pass of Stockham's algorithm, which needs no reordering. It splits `stride` interleaved
// transforms of `radix * count` numbers into `radix` times as many of `count`. A kRadix of 0 stands
// for `any_radix`.
template <int kRadix>
void Pass(Number* to, const Number* from, const Number* roots, int64_t count, int64_t stride,
          int any_radix) {
  const int radix = kRadix ? kRadix : any_radix;
  const int64_t gap = count * stride;
  for (int64_t p = 0; p < count; ++p) {
    for (int64_t q = 0; q < stride; ++q) {
      const Number* x = from + p * stride + q;
      Number* y = to + p * radix * stride + q;
      const auto put = [&](int k, Number sum) {
        y[k * stride] = k == 0 ? sum : Times(sum, roots[k * p * stride]);
      };
      if constexpr (kRadix == 2) {
        put(0, x[0] + x[gap]);
        put(1, x[0] - x[gap]);
      } else if constexpr (kRadix == 4) {
        const Number even_sum = x[0] + x[2 * gap], even_difference = x[0] - x[2 * gap];
        const Number odd_sum = x[gap] + x[3 * gap], odd_difference = x[gap] - x[3 * gap];
        const Number turned{odd_difference.imag(), -odd_difference.real()};
        put(0, even_sum + odd_sum);
        put(1, even_difference + turned);
        put(2, even_sum - odd_sum);
        put(3, even_difference - turned);
      } else {
        for (int k = 0; k < radix; ++k) {
          Number sum = x[0];
          for (int j = 1, power = 0; j < radix; ++j) {
            if ((power += k) >= radix) power -= radix;
            sum += Times(x[j * gap], roots[power * gap]);
          }
          put(k, sum);
        }
      }
    }
  }
}

}  // namespace

Fft::Fft(Workspace& space, int64_t length)
    : length_(length), size_(SizeFor(length)), roots_(space.Take<Number>(size_)) {
  Number* kernel = nullptr;
  if (size_ != length) {
    chirp_ = space.Take<Number>(length);
    kernel = space.Take<Number>(buffer_size());
  }
  if (space.is_planning()) return;
  for (int64_t k = 0; k < size_; ++k) {
    roots_[k] = 2 * k <= size_ ? Root(k, size_) : std::conj(roots_[size_ - k]);
  }
  if (!kernel) return;
  std::fill_n(kernel, size_, Number());
  // The square is kept modulo the period, where it neither overflows nor loses precision.
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_[k] = Root(square, 2 * length);
    kernel[k] = kernel[(size_ - k) % size_] = std::conj(chirp_[k]) / double(size_);
  }
  chirp_spectrum_ = RunPasses(kernel, kernel + size_);
}

Number* Fft::RunPasses(Number* data, Number* spare) const {
  for (int64_t count = size_, stride = 1; count > 1; std::swap(data, spare)) {
    const int radix = NextRadix(count);
    const auto pass = radix == 4 ? Pass<4> : radix == 2 ? Pass<2> : Pass<0>;
    pass(spare, data, roots_, count /= radix, stride, radix);
    stride *= radix;
  }
  return data;
}

Number* Fft::Run(Number* buffer) const {
  if (!chirp_) return RunPasses(buffer, buffer + size_);
  for (int64_t k = 0; k < length_; ++k) buffer[k] = Times(buffer[k], chirp_[k]);
  std::fill(buffer + length_, buffer + size_, Number());
  const Number* spectrum = RunPasses(buffer, buffer + size_);
  // The inverse transform is the forward one between two conjugations.
  for (int64_t k = 0; k < size_; ++k) buffer[k] = std::conj(Times(spectrum[k], chirp_spectrum_[k]));
  const Number* convolved = RunPasses(buffer, buffer + size_);
  for (int64_t k = 0; k < length_; ++k) buffer[k] = Times(std::conj(convolved[k]), chirp_[k]);
  return buffer;
}

}  // namespace pterun
