#pragma once

#include <complex>

#include "kernels/core/workspace.h"

namespace pterun {

// The forward discrete Fourier transform of one length, in n log n time for every n. Its tables are
// in the workspace, and are filled unless that is planning. Threads may share it.
class Fft {
 public:
  using Number = std::complex<double>;

  Fft(Workspace& space, int64_t length);

  int64_t buffer_size() const { return 2 * size_; }
  // Transforms the first `length` numbers of the buffer, and returns where in it the result is.
  Number* Run(Number* buffer) const;

 private:
  // Transforms `size_` numbers, and returns whichever of the two arrays then holds them.
  Number* RunPasses(Number* data, Number* spare) const;

  const int64_t length_;
  // The length, unless that has a large prime factor. Then the transform is done as a convolution
  // with a chirp (Bluestein's algorithm), and this is the size of that.
  const int64_t size_;
  Number* const roots_;  // exp(-2 pi i k / size)
  Number* chirp_ = nullptr;
  const Number* chirp_spectrum_ = nullptr;
};

}  // namespace pterun
