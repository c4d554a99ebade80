// Between numbers and the bits of an element, whose dtype is real and known only at run time. The
// host and the GPU run the same code, and it converts as PyTorch does.
#pragma once

#include <string.h>

#include "pterun/c_api.h"
#include "runtime/backends/cuda/device/kernel.h"

namespace pterun::cuda {

// An element in the low bytes. Decoding needs the rest to be zero, and encoding may set them.
using Bits = uint64_t;

template <typename To, typename From>
PTERUN_HOST_AND_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

PTERUN_HOST_AND_DEVICE constexpr bool HoldsFloats(pterun_dtype dtype) {
  return (dtype >= PTERUN_FLOAT16 && dtype <= PTERUN_FLOAT64) || dtype == PTERUN_BFLOAT16;
}

PTERUN_HOST_AND_DEVICE constexpr int BytesOf(pterun_dtype dtype) {
  if (dtype == PTERUN_FLOAT32 || dtype == PTERUN_INT32) return 4;
  if (dtype == PTERUN_FLOAT64 || dtype == PTERUN_INT64) return 8;
  return dtype == PTERUN_UINT8 || dtype == PTERUN_INT8 || dtype == PTERUN_BOOL ? 1 : 2;
}

// Clears what lies past the element.
PTERUN_HOST_AND_DEVICE Bits Trimmed(Bits bits, pterun_dtype dtype) {
  return bits & ~Bits{0} >> (64 - 8 * BytesOf(dtype));
}

// ---- Half precision. Ties round to even. ----

PTERUN_HOST_AND_DEVICE float WidenBFloat16(uint16_t bits) {
  return BitCast<float>(uint32_t{bits} << 16);
}

PTERUN_HOST_AND_DEVICE uint16_t RoundToBFloat16(float value) {
  const uint32_t bits = BitCast<uint32_t>(value);
  return value != value ? uint16_t{0x7fc0} : uint16_t((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

PTERUN_HOST_AND_DEVICE float WidenFloat16(uint16_t bits) {
  const uint32_t size = bits & 0x7fffu, sign = uint32_t(bits & 0x8000u) << 16;
  uint32_t wide = (size << 13) + ((size >= 0x7c00 ? 255u - 31 : 127u - 15) << 23);
  if (size < 0x400) wide = BitCast<uint32_t>(float(size) * 0x1p-24f);
  return BitCast<float>(sign | wide);
}

PTERUN_HOST_AND_DEVICE uint16_t RoundToFloat16(float value) {
  const uint32_t bits = BitCast<uint32_t>(value), size = bits & 0x7fffffff;
  uint32_t half = (size - ((127u - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  // Below 2^-14 its steps are 2^-24, as are those of float32 from 0.5 on.
  if (size < 0x38800000) half = BitCast<uint32_t>(BitCast<float>(size) + 0.5f) - 0x3f000000;
  if (size >= 0x47800000) half = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  return uint16_t((bits >> 16 & 0x8000) | half);
}

// ---- Any dtype ----

// What does not fit gives the lowest int64, as on x86-64. A GPU's own conversion would saturate.
template <typename Float>
PTERUN_HOST_AND_DEVICE int64_t Truncate(Float value) {
  return value >= Float(-0x1p63) && value < Float(0x1p63) ? int64_t(value) : INT64_MIN;
}

// For an integer dtype or bool. Any byte but zero is true.
PTERUN_HOST_AND_DEVICE int64_t DecodeWhole(Bits bits, pterun_dtype dtype) {
  switch (dtype) {
    case PTERUN_INT8: return int8_t(bits);
    case PTERUN_INT16: return int16_t(bits);
    case PTERUN_INT32: return int32_t(bits);
    case PTERUN_BOOL: return bits != 0;
    default: return int64_t(bits);
  }
}

PTERUN_HOST_AND_DEVICE float DecodeFloat(Bits bits, pterun_dtype dtype) {
  switch (dtype) {
    case PTERUN_FLOAT32: return BitCast<float>(uint32_t(bits));
    case PTERUN_FLOAT16: return WidenFloat16(uint16_t(bits));
    case PTERUN_BFLOAT16: return WidenBFloat16(uint16_t(bits));
    case PTERUN_FLOAT64: return float(BitCast<double>(bits));
    default: return float(DecodeWhole(bits, dtype));
  }
}

PTERUN_HOST_AND_DEVICE double DecodeDouble(Bits bits, pterun_dtype dtype) {
  if (dtype == PTERUN_FLOAT64) return BitCast<double>(bits);
  return HoldsFloats(dtype) ? double(DecodeFloat(bits, dtype)) : double(DecodeWhole(bits, dtype));
}

PTERUN_HOST_AND_DEVICE int64_t DecodeInteger(Bits bits, pterun_dtype dtype) {
  return HoldsFloats(dtype) ? Truncate(DecodeDouble(bits, dtype)) : DecodeWhole(bits, dtype);
}

// A narrow integer takes the low bits of the int64, so -1.0 is 255 in uint8.
PTERUN_HOST_AND_DEVICE Bits EncodeFloat(float value, pterun_dtype dtype) {
  switch (dtype) {
    case PTERUN_FLOAT32: return BitCast<uint32_t>(value);
    case PTERUN_FLOAT16: return RoundToFloat16(value);
    case PTERUN_BFLOAT16: return RoundToBFloat16(value);
    case PTERUN_FLOAT64: return BitCast<Bits>(double(value));
    case PTERUN_BOOL: return value != 0;
    default: return Bits(Truncate(value));
  }
}

PTERUN_HOST_AND_DEVICE Bits EncodeDouble(double value, pterun_dtype dtype) {
  if (dtype == PTERUN_FLOAT64) return BitCast<Bits>(value);
  if (dtype == PTERUN_BOOL) return value != 0;
  return HoldsFloats(dtype) ? EncodeFloat(float(value), dtype) : Bits(Truncate(value));
}

PTERUN_HOST_AND_DEVICE Bits EncodeInteger(int64_t value, pterun_dtype dtype) {
  if (dtype == PTERUN_FLOAT64) return BitCast<Bits>(double(value));
  if (dtype == PTERUN_BOOL) return value != 0;
  return HoldsFloats(dtype) ? EncodeFloat(float(value), dtype) : Bits(value);
}

PTERUN_HOST_AND_DEVICE Bits ConvertBits(Bits bits, pterun_dtype from, pterun_dtype to) {
  if (from == to) return bits;
  if (from == PTERUN_FLOAT64) return EncodeDouble(BitCast<double>(bits), to);
  if (HoldsFloats(from)) return EncodeFloat(DecodeFloat(bits, from), to);
  return EncodeInteger(DecodeWhole(bits, from), to);
}

}  // namespace pterun::cuda
