#include "kernels/engines/fft.h"

#include <bit>
#include <numbers>

namespace pterun {
namespace {

using Number = Fft::Number;
using simd::Split;

// The radix of the next pass over this many numbers, or 0 if there is none.
int NextRadix(int64_t count) {
  for (const int radix : {8, 4, 2, 3, 5, 7, 11, simd::kMaxRadix}) {
    if (count % radix == 0) return radix;
  }
  return 0;
}

int64_t SizeFor(int64_t length) {
  int64_t rest = length;
  while (const int radix = NextRadix(rest)) rest /= radix;
  return rest == 1 ? length : int64_t(std::bit_ceil(uint64_t(2 * length - 1)));
}

Number Root(int64_t k, int64_t n) {
  return std::polar(1.0, -2 * std::numbers::pi * double(k) / double(n));
}

// Root(k, n) for each k below `count`. Most are a product of two, which is far quicker than a sine.
void FillRoots(Number* roots, int64_t count, int64_t n) {
  constexpr int64_t kFine = 32;
  for (int64_t k = 0; k < count; ++k) {
    const int64_t fine = k % kFine;
    roots[k] = k < kFine || fine == 0 ? Root(k, n) : roots[k - fine] * roots[fine];
  }
}

const double* Parts(const Number* numbers) { return reinterpret_cast<const double*>(numbers); }

// The inverse transform is the forward one with the two parts exchanged before and after.
void ExchangeParts(Split& data) { std::swap(data.real, data.imaginary); }

}  // namespace

Fft::Fft(Workspace& space, int64_t length)
    : length_(length), size_(SizeFor(length)), roots_(space.Take<Number>(size_)) {
  double* parts = nullptr;
  if (size_ != length) {
    chirp_ = space.Take<Number>(length);
    chirp_spectrum_ = space.Take<Number>(size_);
    parts = space.Take<double>(4 * size_);
  }
  if (space.is_planning()) return;
  FillRoots(roots_, size_, size_);
  if (!parts) return;
  std::fill_n(parts, 2 * size_, 0.0);
  Split kernel{parts, parts + size_}, spare{parts + 2 * size_, parts + 3 * size_};
  // The square is kept modulo the period, where it neither overflows nor loses precision.
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_[k] = Root(square, 2 * length);
    for (const int64_t at : {k, (size_ - k) % size_}) {
      kernel.real[at] = chirp_[k].real() / double(size_);
      kernel.imaginary[at] = -chirp_[k].imag() / double(size_);
    }
  }
  RunPasses(kernel, spare, 1);
  for (int64_t k = 0; k < size_; ++k) chirp_spectrum_[k] = {kernel.real[k], kernel.imaginary[k]};
}

void Fft::RunPasses(Split& data, Split& spare, int64_t transforms) const {
  for (int64_t count = size_, stride = 1; count > 1; std::swap(data, spare)) {
    const int radix = NextRadix(count);
    count /= radix;
    simd::ActiveLoops().fourier.pass(spare, data, Parts(roots_), radix, count, stride, transforms);
    stride *= radix;
  }
}

void Fft::RunForward(Split& data, Split& spare, int64_t transforms) const {
  if (!chirp_) return RunPasses(data, spare, transforms);
  const auto twist = simd::ActiveLoops().fourier.twist;
  twist(data, Parts(chirp_), length_, transforms);
  for (double* part : {data.real, data.imaginary}) {
    std::fill(part + length_ * transforms, part + size_ * transforms, 0.0);
  }
  RunPasses(data, spare, transforms);
  twist(data, Parts(chirp_spectrum_), size_, transforms);
  ExchangeParts(data);
  RunPasses(data, spare, transforms);
  ExchangeParts(data);
  twist(data, Parts(chirp_), length_, transforms);
}

void Fft::Run(Split& data, Split& spare, int64_t transforms, bool is_inverse) const {
  if (is_inverse) ExchangeParts(data);
  RunForward(data, spare, transforms);
  if (is_inverse) ExchangeParts(data);
}

RealFolding::RealFolding(Workspace& space, int64_t half, bool is_inverse)
    : half_(half), is_inverse_(is_inverse), factors_(space.Take<Number>(half + 1)) {
  if (space.is_planning()) return;
  FillRoots(factors_, half, 2 * half);
  factors_[half] = -1;
  for (Number& root : std::span(factors_, half + 1)) {
    root = {root.imag(), is_inverse ? root.real() : -root.real()};
  }
}

void RealFolding::Apply(Split& data, Split& spare, int64_t transforms) const {
  if (!is_inverse_) {
    for (double* part : {data.real, data.imaginary}) {
      std::copy_n(part, transforms, part + half_ * transforms);
    }
  }
  simd::ActiveLoops().fourier.fold(spare, data, Parts(factors_), half_, half_ + !is_inverse_,
                                   transforms);
  std::swap(data, spare);
}

}  // namespace pterun
