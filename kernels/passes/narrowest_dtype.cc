#include "kernels/passes/narrowest_dtype.h"

#include <bit>
#include <cmath>

namespace pterun::cpu {
namespace {

// A smaller one stays in the caches, and gains nothing.
constexpr size_t kFewestElements = 1 << 16;

bool IsBfloat16(float x) { return (std::bit_cast<uint32_t>(x) & 0xffff) == 0; }

bool IsFloat16(float x) {
  if (std::bit_cast<uint32_t>(x) & 0x1fff) return false;
  const float size = std::abs(x);
  return size >= 0x1p-14f ? size < 0x1p16f : size * 0x1p24f == std::trunc(size * 0x1p24f);
}

}  // namespace

DType NarrowestDType(const rewriting::Graph& graph, rewriting::ValueId weight) {
  if (graph.DTypeOf(weight) != PTERUN_FLOAT32) return *graph.DTypeOf(weight);
  const std::span<const float> elements = graph.Floats(weight);
  if (elements.size() < kFewestElements) return PTERUN_FLOAT32;
  if (std::ranges::all_of(elements, [](float x) { return IsBfloat16(x); })) return PTERUN_BFLOAT16;
  const bool is_half = std::ranges::all_of(elements, [](float x) { return IsFloat16(x); });
  return is_half ? PTERUN_FLOAT16 : PTERUN_FLOAT32;
}

}  // namespace pterun::cpu
