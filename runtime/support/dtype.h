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

inline constexpr std::array<DTypeInfo, 13> kDTypes = {{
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
    {PTERUN_COMPLEX128, "complex128", 16},
    {PTERUN_UINT16, "uint16", 2},
}};

constexpr const DTypeInfo* FindDType(DType dtype) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.dtype == dtype) return &info;
  }
  return nullptr;
}

// PyTorch's other dtypes, which a file may hold and pterun only names.
inline constexpr std::pair<DType, const char*> kOtherDTypes[] = {
    {8, "complex32"},      {12, "qint8"},           {13, "quint8"},          {14, "qint32"},
    {16, "quint4x2"},      {17, "quint2x4"},        {22, "bits16"},          {23, "float8_e5m2"},
    {24, "float8_e4m3fn"}, {25, "float8_e5m2fnuz"}, {26, "float8_e4m3fnuz"}, {28, "uint32"},
    {29, "uint64"},
};

inline std::string DTypeName(DType dtype) {
  if (const DTypeInfo* info = FindDType(dtype)) return info->name;
  for (const auto& [other, name] : kOtherDTypes) {
    if (other == dtype) return name;
  }
  return Text("ScalarType ", dtype);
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

constexpr bool IsComplex(DType dtype) {
  return dtype == PTERUN_COMPLEX64 || dtype == PTERUN_COMPLEX128;
}

// That of a complex number's two parts. Any other dtype stays.
constexpr DType PartDType(DType dtype) {
  return dtype == PTERUN_COMPLEX64 ? PTERUN_FLOAT32 : IsComplex(dtype) ? PTERUN_FLOAT64 : dtype;
}

// The complex dtype with the precision of this one.
constexpr DType ComplexDType(DType dtype) {
  return PartDType(dtype) == PTERUN_FLOAT64 ? PTERUN_COMPLEX128 : PTERUN_COMPLEX64;
}

}  // namespace pterun
