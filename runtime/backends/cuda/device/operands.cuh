// Reads operands four elements at a time, as zeros past their depth. Fetch() starts the loads and
// Widen() needs their results, so that a kernel can compute in between.
#pragma once

#include "runtime/backends/cuda/device/operands.h"

namespace pterun::cuda::products {

__device__ __forceinline__ float AsFloat(uint32_t bits) { return __int_as_float(int(bits)); }
__device__ __forceinline__ uint32_t AsBits(float value) { return uint32_t(__float_as_int(value)); }
__device__ __forceinline__ float4 AsFloats(uint4 bits) {
  return {AsFloat(bits.x), AsFloat(bits.y), AsFloat(bits.z), AsFloat(bits.w)};
}

// Of an element that is float32 or bfloat16.
__device__ __forceinline__ uint32_t LoadUnwidened(const void* data, bool is_bfloat16, int64_t at) {
  return is_bfloat16 ? __ldg(static_cast<const uint16_t*>(data) + at)
                     : __ldg(static_cast<const uint32_t*>(data) + at);
}
__device__ __forceinline__ float Widen(uint32_t bits, bool is_bfloat16) {
  return AsFloat(is_bfloat16 ? bits << 16 : bits);
}

__device__ __forceinline__ float AddProducts(float sum, float4 a, float4 b) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// ---- Matrix ----

// Whether neighbouring threads should take the same line, or else the same depth.
__device__ __forceinline__ bool RunsAlongDepth(const Matrix& matrix) {
  return matrix.depth_stride <= matrix.line_stride;
}

__device__ __forceinline__ int64_t LineOf(const Matrix& matrix, int batch, int line) {
  return batch * matrix.batch_stride + line * matrix.line_stride;
}

__device__ __forceinline__ uint4 Fetch(const Matrix& matrix, int64_t line, int k, int depth) {
  uint4 bits = {0, 0, 0, 0};
  if (k >= depth) return bits;
  if (!matrix.has_quads) {
    const int64_t step = matrix.depth_stride, at = line + k * step;
    bits.x = LoadUnwidened(matrix.data, matrix.is_bfloat16, at);
    if (k + 1 < depth) bits.y = LoadUnwidened(matrix.data, matrix.is_bfloat16, at + step);
    if (k + 2 < depth) bits.z = LoadUnwidened(matrix.data, matrix.is_bfloat16, at + 2 * step);
    if (k + 3 < depth) bits.w = LoadUnwidened(matrix.data, matrix.is_bfloat16, at + 3 * step);
  } else if (matrix.is_bfloat16) {
    const uint2 pairs =
        __ldg(reinterpret_cast<const uint2*>(static_cast<const uint16_t*>(matrix.data) + line + k));
    bits.x = pairs.x;
    bits.y = pairs.y;
  } else {
    bits = __ldg(reinterpret_cast<const uint4*>(static_cast<const float*>(matrix.data) + line + k));
  }
  return bits;
}

__device__ __forceinline__ float4 Widen(const Matrix& matrix, uint4 bits) {
  if (!matrix.is_bfloat16) return AsFloats(bits);
  if (!matrix.has_quads) return AsFloats({bits.x << 16, bits.y << 16, bits.z << 16, bits.w << 16});
  return AsFloats({bits.x << 16, bits.x & 0xffff0000, bits.y << 16, bits.y & 0xffff0000});
}

// ---- Patches ----

struct Patch {
  const float* image;  // At its group's first channel.
  int starts[3];
};

__device__ __forceinline__ bool RunsAlongDepth(const Patches& patches) { return patches.has_quads; }

__device__ __forceinline__ Patch LineOf(const Patches& patches, int group, int pixel) {
  Patch patch;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const Patches::Axis& axis = patches.axes[i];
    patch.starts[i] = axis.results.Split(pixel) * axis.step + axis.first;
  }
  patch.image = patches.data + pixel * patches.image_stride +
                group * patches.channels.value() * patches.channel_stride;
  return patch;
}

// The offset in the image of the pixel under a tap, or -1 if there is none.
__device__ __forceinline__ int FindTap(const Patches& patches, const Patch& patch, int tap) {
  int at[3];
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const Patches::Axis& axis = patches.axes[i];
    at[i] = patch.starts[i] + (i < 2 ? axis.taps.Split(tap) : tap) * axis.dilation;
  }
  if (patches.is_spaced) {
    if ((at[0] | at[1] | at[2]) < 0) return -1;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      if (patches.axes[i].spacing.Split(at[i]) != 0) return -1;
    }
  }
  uint32_t offset = 0;
  bool is_inside = true;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    is_inside &= uint32_t(at[i]) < uint32_t(patches.axes[i].size);
    offset += uint32_t(at[i]) * uint32_t(patches.axes[i].stride);
  }
  return is_inside ? int(offset) : -1;
}

// Null if it lies in the padding.
__device__ __forceinline__ const float* Find(const Patches& patches, const Patch& patch, int k) {
  const int channel = patches.channels.Split(k);
  const int offset = FindTap(patches, patch, k);
  return offset < 0 ? nullptr : patch.image + (offset + channel * patches.channel_stride);
}

__device__ __forceinline__ uint4 Fetch(const Patches& patches, const Patch& patch, int k,
                                       int depth) {
  uint4 bits = {0, 0, 0, 0};
  if (k >= depth) return bits;
  const float* at = Find(patches, patch, k);
  if (patches.has_quads) {
    if (at) bits = __ldg(reinterpret_cast<const uint4*>(at));
    return bits;
  }
  if (at) bits.x = AsBits(__ldg(at));
  if (k + 1 < depth && (at = Find(patches, patch, k + 1))) bits.y = AsBits(__ldg(at));
  if (k + 2 < depth && (at = Find(patches, patch, k + 2))) bits.z = AsBits(__ldg(at));
  if (k + 3 < depth && (at = Find(patches, patch, k + 3))) bits.w = AsBits(__ldg(at));
  return bits;
}

__device__ __forceinline__ float4 Widen(const Patches&, uint4 bits) { return AsFloats(bits); }

// ---- QuantizedMatrix ----

__device__ __forceinline__ bool RunsAlongDepth(const QuantizedMatrix& matrix) {
  return matrix.depth_stride <= matrix.line_stride;
}

__device__ __forceinline__ int LineOf(const QuantizedMatrix&, int, int line) { return line; }

__device__ __forceinline__ uint32_t FetchScale(const QuantizedMatrix& matrix, int line, int k) {
  matrix.block.Split(k);
  return LoadUnwidened(matrix.scales, matrix.has_bfloat16_scales,
                       line * matrix.scale_line_stride + k * matrix.scale_block_stride);
}

// Number `index` of those that a word holds, from its low end.
__device__ __forceinline__ float NumberIn(uint32_t word, int index, bool is_int4) {
  // Under the exponent of 2^23 an integer is a float. A conversion would be four times as slow.
  return is_int4 ? AsFloat(0x4b000000 | (word >> 4 * index & 0xf)) - (0x1p23f + 8)
                 : AsFloat(0x4b000080 ^ (word >> 8 * index & 0xff)) - (0x1p23f + 128);
}

// With quads it gives the numbers and their scale, and otherwise the real weights.
__device__ __forceinline__ uint4 Fetch(const QuantizedMatrix& matrix, int line, int k, int depth) {
  uint4 bits = {0, 0, 0, 0};
  if (k >= depth) return bits;
  const uint8_t* const bytes = matrix.data + line * matrix.line_stride;
  if (matrix.has_quads) {
    bits.x = matrix.is_int4 ? __ldg(reinterpret_cast<const uint16_t*>(bytes + k / 2))
                            : __ldg(reinterpret_cast<const uint32_t*>(bytes + k));
    bits.y = FetchScale(matrix, line, k);
    return bits;
  }
#pragma unroll 1
  for (int at = k; at < k + 4; ++at) {
    float real = 0;
    if (at < depth) {
      const uint32_t byte = __ldg(bytes + (matrix.is_int4 ? at / 2 : at) * matrix.depth_stride);
      real = NumberIn(byte, matrix.is_int4 ? at % 2 : 0, matrix.is_int4) *
             Widen(FetchScale(matrix, line, at), matrix.has_bfloat16_scales);
    }
    bits = {bits.y, bits.z, bits.w, AsBits(real)};
  }
  return bits;
}

__device__ __forceinline__ float4 Widen(const QuantizedMatrix& matrix, uint4 bits) {
  if (!matrix.has_quads) return AsFloats(bits);
  const float scale = Widen(bits.y, matrix.has_bfloat16_scales);
  return {NumberIn(bits.x, 0, matrix.is_int4) * scale, NumberIn(bits.x, 1, matrix.is_int4) * scale,
          NumberIn(bits.x, 2, matrix.is_int4) * scale, NumberIn(bits.x, 3, matrix.is_int4) * scale};
}

}  // namespace pterun::cuda::products
