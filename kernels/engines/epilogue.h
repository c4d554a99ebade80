#pragma once

#include <cmath>

#include "kernels/core/call.h"
#include "kernels/simd/kernels.h"

namespace pterun {

// What is done to a product while it is still in registers or cache, in this order.
struct Epilogue {
  const float* bias = nullptr;      // One for each column.
  const float* residual = nullptr;  // Laid out like the result.
  float min = -INFINITY;
  float max = INFINITY;
  simd::Kernels::Map activation = nullptr;
};

// For the operators of fused_operators.h: the shape rule's part, and the kernel's.
void RequirePacked(const Call& call, int64_t floats);
void InferEpilogue(const Call& call, int64_t columns, DimSpan order);
Epilogue ReadEpilogue(const Call& call);

// Checks that input `index` is none or `count` float32 in a row, and requires them dense.
void RequireFloatVector(const Call& call, size_t index, int64_t count, const char* what);
const float* OptionalFloats(const Argument& argument);

}  // namespace pterun
