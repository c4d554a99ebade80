// Conversions between dtypes, and PyTorch's rules for choosing one.
#pragma once

#include <complex>

#include "runtime/toolkit/call.h"

namespace pterun {

// Converts `count` elements. Steps are in elements.
using Converter = void (*)(void* to, int64_t to_step, const void* from, int64_t from_step,
                           int64_t count);
Converter FindConverter(DType to, DType from);

// Copies with conversion, broadcasting `from`.
void ConvertTensor(const Tensor& to, const Tensor& from);

// The type that operations on these tensors and numbers compute in: torch.result_type.
DType ResultType(std::span<const Argument> operands);

// The type that arithmetic on a dtype runs in: float32, float64, a complex one, int64 or bool.
constexpr DType WorkingType(DType dtype) {
  if (dtype == PTERUN_FLOAT64 || IsComplex(dtype) || dtype == PTERUN_BOOL) return dtype;
  return IsFloating(dtype) ? PTERUN_FLOAT32 : PTERUN_INT64;
}

// A bool element. Any byte but zero is true, so no file or array can hold an invalid one.
using BoolByte = uint8_t;

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

template <typename T>
concept ComplexNumber = std::same_as<T, Complex64> || std::same_as<T, Complex128>;

// Calls visit(T()), where T is the element of a complex dtype.
template <typename Visit>
void WithComplexType(DType dtype, const Visit& visit) {
  if (dtype == PTERUN_COMPLEX64) return visit(Complex64());
  visit(Complex128());
}

// The dtype of a working type.
template <typename T>
constexpr DType kDTypeOf = std::same_as<T, float>        ? PTERUN_FLOAT32
                           : std::same_as<T, double>     ? PTERUN_FLOAT64
                           : std::same_as<T, Complex64>  ? PTERUN_COMPLEX64
                           : std::same_as<T, Complex128> ? PTERUN_COMPLEX128
                           : std::same_as<T, int64_t>    ? PTERUN_INT64
                                                         : PTERUN_BOOL;

// The element at this offset, converted to a working type. Too slow for an inner loop.
template <typename T>
T ElementAs(const Tensor& tensor, int64_t offset = 0) {
  T value;
  FindConverter(kDTypeOf<T>, tensor.dtype)(&value, 1, ElementAt(tensor, offset), 1, 1);
  return value;
}

}  // namespace pterun
