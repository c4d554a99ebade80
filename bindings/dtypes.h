// What numpy and DLPack call each dtype.
#pragma once

#include "dlpack/dlpack.h"
#include "runtime/support/dtype.h"

namespace pterun::python {

// numpy's character for the kind of a dtype, or 0 for bfloat16, which it lacks.
constexpr char NumpyKind(DType dtype) {
  switch (dtype) {
    case PTERUN_BFLOAT16: return 0;
    case PTERUN_BOOL: return 'b';
    case PTERUN_COMPLEX64:
    case PTERUN_COMPLEX128: return 'c';
    case PTERUN_UINT8:
    case PTERUN_UINT16: return 'u';
    default: return IsFloating(dtype) ? 'f' : 'i';
  }
}

constexpr DLDataTypeCode DLPackCode(DType dtype) {
  switch (NumpyKind(dtype)) {
    case 'b': return kDLBool;
    case 'c': return kDLComplex;
    case 'f': return kDLFloat;
    case 'i': return kDLInt;
    case 'u': return kDLUInt;
    default: return kDLBfloat;
  }
}

// It points into the tensor.
inline DLTensor ToDLTensor(pterun_tensor& tensor, DLDevice device) {
  return {.data = tensor.data,
          .device = device,
          .ndim = tensor.rank,
          .dtype = {uint8_t(DLPackCode(tensor.dtype)), uint8_t(8 * ElementSize(tensor.dtype)), 1},
          .shape = tensor.sizes,
          .strides = tensor.strides,
          .byte_offset = 0};
}

}  // namespace pterun::python
