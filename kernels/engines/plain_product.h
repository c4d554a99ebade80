// Matrix products in the working types that are never packed: float64, int64 and the complex ones.
#pragma once

#include "kernels/core/workspace.h"

namespace pterun {

template <typename Visit>
void WithNumberType(DType working, const Visit& visit) {
  if (IsComplex(working)) return WithComplexType(working, visit);
  WithRealType(working, visit);
}

inline DType ProductWorkingType(const Tensor& left, const Tensor& right) {
  RequireSameDType(left, right);
  return IsComplex(left.dtype) ? left.dtype : RealWorkingType(left);
}

template <typename T>
T Times(T a, T b) {
  return a * b;
}
// The standard operator calls the library to recover infinities, which BLAS does not do.
template <ComplexNumber T>
T Times(T a, T b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// The right operand as MultiplyPlain() takes it.
Tensor ReadPlainOperand(Workspace& space, const Tensor& b, DType working);

// C = A B for batches of matrices. C is row-major and has elements. A has its dtype and dense rows.
void MultiplyPlain(const Tensor& c, const Tensor& a, const Tensor& b);

}  // namespace pterun
