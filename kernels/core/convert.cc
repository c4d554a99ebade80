#include "kernels/core/convert.h"

#include <bit>
#include <cstring>

#include "kernels/core/widest_vectors.h"
#include "kernels/simd/functions.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

enum class Bool : BoolByte {};

// The compiler would call a slow library function for each element of these. Without branches, the
// conversions below vectorize. They round ties to even.
enum class BFloat16 : uint16_t {};
enum class Float16 : uint16_t {};

template <typename T>
constexpr bool kIsHalf = std::same_as<T, Float16> || std::same_as<T, BFloat16>;

float Widen(BFloat16 value) { return std::bit_cast<float>(uint32_t(value) << 16); }

BFloat16 Round(float value, BFloat16) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  return BFloat16((value != value ? 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#ifdef __aarch64__  // Which has instructions for it.
float Widen(Float16 value) { return std::bit_cast<_Float16>(value); }
Float16 Round(float value, Float16) { return std::bit_cast<Float16>(_Float16(value)); }
#else
constexpr int32_t kBiasDifference = (127 - 15) << 23;

float Widen(Float16 value) {
  const int32_t size = int32_t(value) & 0x7fff;
  const int32_t subnormal = std::bit_cast<int32_t>(float(size) * 0x1p-24f);
  // Twice the difference takes the exponent of infinity and NaN to 255.
  const int32_t normal = (size << 13) + (size >= 0x7c00 ? 2 * kBiasDifference : kBiasDifference);
  return std::bit_cast<float>((size < 0x400 ? subnormal : normal) | (int32_t(value) >> 15 << 31));
}

Float16 Round(float value, Float16) {
  const float size = __builtin_fabsf(value);
  const int32_t bits = std::bit_cast<int32_t>(size < 0x1p16f ? size : 0x1p16f);
  // The last place of 0.5 in float32 is that of a subnormal in float16.
  const int32_t subnormal = std::bit_cast<int32_t>(size + 0.5f) - std::bit_cast<int32_t>(0.5f);
  const int32_t normal = (bits - kBiasDifference + 0xfff + (bits >> 13 & 1)) >> 13;
  const int32_t rounded = size < 0x1p-14f ? subnormal : normal;
  const int32_t sign = std::bit_cast<int32_t>(value) >> 16 & 0x8000;
  return Float16(sign | rounded | (value != value ? 0x200 : 0));
}
#endif

template <typename To, typename From>
To Cast(From value) {
  if constexpr (std::same_as<From, Bool>) {
    return Cast<To>(uint8_t(value != Bool{0}));
  } else if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (std::same_as<To, Bool>) {
    if constexpr (ComplexNumber<From>) return Bool(value != From());
    return Bool(Cast<double>(value) != 0);
  } else if constexpr (ComplexNumber<From> && ComplexNumber<To>) {
    return To(value);
  } else if constexpr (ComplexNumber<From>) {
    return Cast<To>(value.real());
  } else if constexpr (ComplexNumber<To>) {
    return Cast<typename To::value_type>(value);
  } else if constexpr (kIsHalf<From>) {
    return Cast<To>(Widen(value));
  } else if constexpr (kIsHalf<To>) {
    return Round(float(value), To{});
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    // Through int64, as PyTorch does, so that -1.0 becomes 255 in uint8.
    return To(int64_t((value >= From(-0x1p63)) & (value < From(0x1p63)) ? value : From(-0x1p63)));
  } else {
    return To(value);
  }
}

template <typename To, typename From>
void ConvertLoop(To* to, const From* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = Cast<To>(from[i]);
}

template <typename T>
void Fill(T* to, T value, int64_t count) {
  std::fill_n(to, count, value);
}

// Operators compute in these, so most conversions have one on a side.
template <typename T>
constexpr bool kIsWorking =
    std::floating_point<T> || std::same_as<T, int64_t> || std::same_as<T, Bool>;

template <typename To, typename From>
void ConvertDense(To* to, const From* from, int64_t count) {
  if constexpr (std::same_as<To, float> && std::same_as<From, Float16>) {
    const auto widen = simd::ActiveFunctions().widen_float16;
    if (widen) return widen(to, reinterpret_cast<const uint16_t*>(from), count);
  } else if constexpr (std::same_as<To, Float16> && std::same_as<From, float>) {
    const auto round = simd::ActiveFunctions().round_to_float16;
    if (round) return round(reinterpret_cast<uint16_t*>(to), from, count);
  } else if constexpr ((kIsWorking<To> || kIsWorking<From>) && !ComplexNumber<To> &&
                       !ComplexNumber<From>) {
    constexpr int64_t kFewest = 8;
    if (count >= kFewest) return OnWidestVectors<ConvertLoop<To, From>>(to, from, count);
  }
  ConvertLoop(to, from, count);
}

template <int kStep>
void Thin(float* __restrict to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * kStep];
}

template <typename To, typename From>
void Convert(void* to, int64_t to_step, const void* from, int64_t from_step, int64_t count) {
  To* target = static_cast<To*>(to);
  const From* source = static_cast<const From*>(from);
  if constexpr (std::same_as<To, float> && std::same_as<From, float>) {
    if (to_step == 1 && from_step >= 2 && from_step <= 4 && count > 16) {
      if (from_step == 2) return OnWidestVectors<Thin<2>>(target, source, count);
      if (from_step == 3) return OnWidestVectors<Thin<3>>(target, source, count);
      return OnWidestVectors<Thin<4>>(target, source, count);
    }
  }
  if (count > 0 && to_step == 1 && from_step == 0) {
    OnWidestVectors<Fill<To>>(target, Cast<To>(*source), count);
  } else if (to_step == 1 && from_step == 1) {
    ConvertDense(target, source, count);
  } else {
    for (int64_t i = 0; i < count; ++i) target[i * to_step] = Cast<To>(source[i * from_step]);
  }
}

template <typename Visit>
Converter WithType(DType dtype, const Visit& visit) {
  switch (dtype) {
    case PTERUN_UINT8: return visit(uint8_t{});
    case PTERUN_UINT16: return visit(uint16_t{});
    case PTERUN_INT8: return visit(int8_t{});
    case PTERUN_INT16: return visit(int16_t{});
    case PTERUN_INT32: return visit(int32_t{});
    case PTERUN_INT64: return visit(int64_t{});
    case PTERUN_FLOAT16: return visit(Float16{});
    case PTERUN_BFLOAT16: return visit(BFloat16{});
    case PTERUN_FLOAT32: return visit(float{});
    case PTERUN_FLOAT64: return visit(double{});
    case PTERUN_COMPLEX64: return visit(Complex64{});
    case PTERUN_COMPLEX128: return visit(Complex128{});
    case PTERUN_BOOL: return visit(Bool{});
    default: Unsupported(DTypeName(dtype));
  }
}

int Category(DType dtype) {
  return IsComplex(dtype) ? 3 : IsFloating(dtype) ? 2 : dtype != PTERUN_BOOL;
}

DType Promote(DType a, DType b) {
  if (a == b) return a;
  if (IsComplex(a) || IsComplex(b)) return ComplexDType(Promote(PartDType(a), PartDType(b)));
  if (Category(a) != Category(b)) return Category(a) > Category(b) ? a : b;
  if (ElementSize(a) != ElementSize(b)) return ElementSize(a) > ElementSize(b) ? a : b;
  return IsFloating(a) ? PTERUN_FLOAT32 : PTERUN_INT16;  // The two halves, or the two bytes.
}

}  // namespace

Converter FindConverter(DType to, DType from) {
  return WithType(to, [&]<typename To>(To) {
    return WithType(from, []<typename From>(From) -> Converter { return Convert<To, From>; });
  });
}

void ConvertTensor(const Tensor& to, const Tensor& from) {
  const Tensor source = Broadcast(from, Sizes(to));
  if (to.dtype == from.dtype) return Check(pterun_tensor_copy(&to, &source));
  const Converter convert = FindConverter(to.dtype, from.dtype);
  const StridedLoop loop({&to, &source});
  loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
    convert(ElementAt(to, at[0]), loop.steps()[0], ElementAt(source, at[1]), loop.steps()[1],
            length);
  });
}

// Tensors with axes decide. Those with none, and then numbers, can only raise the category.
DType ResultType(std::span<const Argument> operands) {
  std::optional<DType> by_priority[3];
  for (const Argument& operand : operands) {
    const Tensor tensor = operand.as_tensor();
    const bool is_number = operand.kind() != PTERUN_KIND_TENSOR;
    const DType dtype = is_number && IsFloating(tensor.dtype) ? PTERUN_FLOAT32 : tensor.dtype;
    std::optional<DType>& group = by_priority[is_number ? 2 : tensor.rank == 0];
    group = Promote(group.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& group : by_priority) {
    if (!group || (result && Category(*group) <= Category(*result))) continue;
    result = result && IsFloating(*result) ? ComplexDType(*result) : *group;
  }
  return result.value_or(PTERUN_FLOAT32);
}

}  // namespace pterun
