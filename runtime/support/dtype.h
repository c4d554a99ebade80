#pragma once

#include <array>
#include <string>

#include "runtime/support/error.h"

namespace pterun {

using DType = pterun_dtype;

struct DTypeInfo {
  DType dtype;
  const char* name;  // As torch and numpy spell it.
  int size;
};

inline constexpr std::array<DTypeInfo, 12> kDTypes = {{
    {PTERUN_FLOAT32, "float32", 4},
    {PTERUN_INT64, "int64", 8},
    {PTERUN_BOOL, "bool", 1},
    {PTERUN_INT32, "int32", 4},
    {PTERUN_UINT8, "uint8", 1},
    {PTERUN_INT8, "int8", 1},
    {PTERUN_INT16, "int16", 2},
    {PTERUN_FLOAT16, "float16", 2},
    {PTERUN_BFLOAT16, "bfloat16", 2},
    {PTERUN_FLOAT64, "float64", 8},
    {PTERUN_COMPLEX64, "complex64", 8},
    {PTERUN_UINT16, "uint16", 2},
}};

constexpr const DTypeInfo* FindDType(DType dtype) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.dtype == dtype) return &info;
  }
  return nullptr;
}

inline std::string DTypeName(DType dtype) {
  const DTypeInfo* info = FindDType(dtype);
  return info ? info->name : Text("ScalarType ", dtype);
}

inline int64_t ElementSize(DType dtype) {
  const DTypeInfo* info = FindDType(dtype);
  if (!info) Throw(PTERUN_ERROR_UNSUPPORTED, "tensors of ", DTypeName(dtype), " are not supported");
  return info->size;
}

constexpr bool IsFloating(DType dtype) {
  return dtype == PTERUN_FLOAT32 || dtype == PTERUN_FLOAT64 || dtype == PTERUN_FLOAT16 ||
         dtype == PTERUN_BFLOAT16;
}

}  // namespace pterun
