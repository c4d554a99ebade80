#pragma once

#include <cmath>
#include <complex>

namespace pterun {

// What to sum distances from in order to find a mean, given one of the elements. The mean of equal
// elements is then exact, and cannot overflow. Distances from an infinity would all be lost.
inline double Pivot(double element) { return std::isfinite(element) ? element : 0; }

inline std::complex<double> Pivot(std::complex<double> element) {
  return {Pivot(element.real()), Pivot(element.imag())};
}

}  // namespace pterun
