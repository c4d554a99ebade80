#pragma once

#include <complex>

#include "kernels/core/workspace.h"
#include "kernels/simd/loops.h"

namespace pterun {

// Discrete Fourier transforms of one length, in float64 and in n log n time for every n. The lanes
// of a vector are separate transforms, so `transforms` is at most most_transforms(). The tables are
// in the workspace, and are filled unless that is planning. Threads may share them.
class Fft {
 public:
  using Number = std::complex<double>;
  using Split = simd::Split;

  Fft(Workspace& space, int64_t length);

  static int64_t most_transforms() { return simd::Active().lanes / 2; }
  // The points that each of the two arrays needs room for.
  int64_t room() const { return size_; }
  // Leaves the result in `data`, for which it may exchange the two. It divides by nothing.
  void Run(Split& data, Split& spare, int64_t transforms, bool is_inverse) const;

 private:
  void RunForward(Split& data, Split& spare, int64_t transforms) const;
  // On `size_` points.
  void RunPasses(Split& data, Split& spare, int64_t transforms) const;

  const int64_t length_;
  // The length, unless that has a large prime factor. Then the transform is done as a convolution
  // with a chirp (Bluestein's algorithm), and this is the size of that.
  const int64_t size_;
  Number* const roots_;  // exp(-2 pi i k / size)
  Number* chirp_ = nullptr;
  Number* chirp_spectrum_ = nullptr;
};

// Turns a transform of `half` complex points into one of twice as many real numbers, of which each
// point holds two neighbours. The spectrum has half + 1 points.
class RealFolding {
 public:
  RealFolding(Workspace& space, int64_t half, bool is_inverse);

  // After the forward transform, where it also doubles the result; or before the inverse one. The
  // arrays need room for half + 1 points, and are exchanged.
  void Apply(simd::Split& data, simd::Split& spare, int64_t transforms) const;

 private:
  const int64_t half_;
  const bool is_inverse_;
  Fft::Number* const factors_;
};

}  // namespace pterun
