// Loads and stores of elements whose dtype is real and known only at run time. Offsets are in
// elements. Each use inlines a switch over the dtypes, so keep them out of unrolled loops.
#pragma once

#include "runtime/backends/cuda/device/conversions.h"

namespace pterun::cuda {

__device__ __forceinline__ Bits LoadBits(const void* data, int bytes, int64_t offset) {
  if (bytes == 4) return static_cast<const uint32_t*>(data)[offset];
  if (bytes == 8) return static_cast<const uint64_t*>(data)[offset];
  if (bytes == 2) return static_cast<const uint16_t*>(data)[offset];
  return static_cast<const uint8_t*>(data)[offset];
}

__device__ __forceinline__ void StoreBits(void* data, int bytes, int64_t offset, Bits bits) {
  if (bytes == 4) {
    static_cast<uint32_t*>(data)[offset] = uint32_t(bits);
  } else if (bytes == 8) {
    static_cast<uint64_t*>(data)[offset] = bits;
  } else if (bytes == 2) {
    static_cast<uint16_t*>(data)[offset] = uint16_t(bits);
  } else {
    static_cast<uint8_t*>(data)[offset] = uint8_t(bits);
  }
}

// Copies a word of 1, 2, 4, 8 or 16 bytes. Offsets are in words, to which both must be aligned.
__device__ __forceinline__ void CopyWord(void* to, int64_t to_offset, const void* from,
                                         int64_t from_offset, int bytes) {
  if (bytes == 16) {
    static_cast<uint4*>(to)[to_offset] = static_cast<const uint4*>(from)[from_offset];
  } else {
    StoreBits(to, bytes, to_offset, LoadBits(from, bytes, from_offset));
  }
}

// Stores the first `bytes` of the pattern as such a word.
__device__ __forceinline__ void FillWord(void* to, int64_t offset, int bytes, Bits low = 0,
                                         Bits high = 0) {
  if (bytes == 16) {
    static_cast<uint4*>(to)[offset] =
        uint4{uint32_t(low), uint32_t(low >> 32), uint32_t(high), uint32_t(high >> 32)};
  } else {
    StoreBits(to, bytes, offset, low);
  }
}

__device__ __forceinline__ float LoadFloat(const void* data, pterun_dtype dtype, int64_t offset) {
  if (dtype == PTERUN_FLOAT32) return static_cast<const float*>(data)[offset];
  return DecodeFloat(LoadBits(data, BytesOf(dtype), offset), dtype);
}

__device__ __forceinline__ double LoadDouble(const void* data, pterun_dtype dtype, int64_t offset) {
  return DecodeDouble(LoadBits(data, BytesOf(dtype), offset), dtype);
}

__device__ __forceinline__ int64_t LoadInteger(const void* data, pterun_dtype dtype,
                                               int64_t offset) {
  return DecodeInteger(LoadBits(data, BytesOf(dtype), offset), dtype);
}

// For a dtype that is int64 or int32.
__device__ __forceinline__ int64_t LoadIndex(const void* data, pterun_dtype dtype, int64_t offset) {
  if (dtype == PTERUN_INT64) return static_cast<const int64_t*>(data)[offset];
  return static_cast<const int32_t*>(data)[offset];
}

__device__ __forceinline__ void StoreFloat(void* data, pterun_dtype dtype, int64_t offset,
                                           float value) {
  if (dtype == PTERUN_FLOAT32) {
    static_cast<float*>(data)[offset] = value;
  } else {
    StoreBits(data, BytesOf(dtype), offset, EncodeFloat(value, dtype));
  }
}

__device__ __forceinline__ void StoreDouble(void* data, pterun_dtype dtype, int64_t offset,
                                            double value) {
  StoreBits(data, BytesOf(dtype), offset, EncodeDouble(value, dtype));
}

__device__ __forceinline__ void StoreInteger(void* data, pterun_dtype dtype, int64_t offset,
                                             int64_t value) {
  StoreBits(data, BytesOf(dtype), offset, EncodeInteger(value, dtype));
}

}  // namespace pterun::cuda
