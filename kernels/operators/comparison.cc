// Element-wise comparisons, logic, and choices between operands. Each operand may be a number.

#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/elementwise.h"

namespace pterun {
namespace {

using Typing = ElementwiseKernel::Typing;

template <typename Operation>
constexpr auto Equality = Binary<kAllTypes, kOnCanonical<Operation>, Typing::kComparison>;
template <typename Operation>
constexpr auto Order = Binary<kOrdered, kOnCanonical<Operation>, Typing::kComparison>;
template <typename Operation>
constexpr auto Logical = Binary<kBools, kOnCanonical<Operation>, Typing::kLogical>;

// NaN on either side gives NaN.
constexpr auto kMaximum = [](auto a, auto b) { return Canonical((a > b) | (a != a) ? a : b); };
constexpr auto kMinimum = [](auto a, auto b) { return Canonical((a < b) | (a != a) ? a : b); };

// These pass over a NaN.
constexpr auto kLarger = [](auto a, auto b) { return Canonical((a > b) | (b != b) ? a : b); };
constexpr auto kSmaller = [](auto a, auto b) { return Canonical((a < b) | (b != b) ? a : b); };

// The input stands in for a bound that is None.
void Clamp(Workspace& space) {
  constexpr auto kAtLeast = [](auto x, auto min, auto) { return kMaximum(x, min); };
  constexpr auto kBetween = [](auto x, auto min, auto max) {
    return kMinimum(kMaximum(x, min), max);
  };
  const Argument input = space.call[0], min = space.call[1], max = space.call[2];
  const std::array inputs{input, min.is_none() ? input : min, max.is_none() ? input : max};
  Elementwise(
      space, inputs,
      {max.is_none() ? MapRows<3, kOrdered, kAtLeast>() : MapRows<3, kOrdered, kBetween>()});
}

template <typename T>
void SelectLoop(void* result, const void* const* inputs, int64_t count) {
  const auto* condition = static_cast<const BoolByte*>(inputs[0]);
  const T* if_true = static_cast<const T*>(inputs[1]);
  const T* if_false = static_cast<const T*>(inputs[2]);
  T* __restrict results = static_cast<T*>(result);
  for (int64_t i = 0; i < count; ++i) {
    const T a = if_true[i], b = if_false[i];  // Loaded first, so that the choice vectorizes.
    results[i] = condition[i] ? a : b;
  }
}

template <typename T>
void SelectRow(void* result, const void* const* inputs, int64_t count, const Parameters&) {
  OnWidestVectors<SelectLoop<T>>(result, inputs, count);
}

// The positions of the condition, and of the operands for true and for false.
template <size_t kCondition, size_t kIfTrue, size_t kIfFalse>
void Choose(Workspace& space) {
  const Call& call = space.call;
  Elementwise(space, std::array{call[kCondition], call[kIfTrue], call[kIfFalse]},
              {{SelectRow<float>, SelectRow<double>, SelectRow<int64_t>, SelectRow<BoolByte>,
                SelectRow<Complex64>, SelectRow<Complex128>},
               Typing::kSelection});
}

constexpr Definition kOperators[] = {
    Declare<Clamp>("aten::clamp.Tensor_out"),
    Declare<Equality<std::equal_to<>>>("aten::eq.Scalar_out"),
    Declare<Equality<std::equal_to<>>>("aten::eq.Tensor_out"),
    Declare<Binary<kOrdered, kLarger>>("aten::fmax.out"),
    Declare<Binary<kOrdered, kSmaller>>("aten::fmin.out"),
    Declare<Order<std::greater_equal<>>>("aten::ge.Scalar_out"),
    Declare<Order<std::greater_equal<>>>("aten::ge.Tensor_out"),
    Declare<Order<std::greater<>>>("aten::gt.Scalar_out"),
    Declare<Order<std::greater<>>>("aten::gt.Tensor_out"),
    Declare<Order<std::less_equal<>>>("aten::le.Scalar_out"),
    Declare<Order<std::less_equal<>>>("aten::le.Tensor_out"),
    Declare<Logical<std::bit_and<>>>("aten::logical_and.out"),
    Declare<Logical<std::bit_or<>>>("aten::logical_or.out"),
    Declare<Logical<std::bit_xor<>>>("aten::logical_xor.out"),
    Declare<Order<std::less<>>>("aten::lt.Scalar_out"),
    Declare<Order<std::less<>>>("aten::lt.Tensor_out"),
    Declare<Choose<1, 2, 0>>("aten::masked_fill.Scalar_out"),
    Declare<Binary<kOrdered | kNarrowIntegers, kMaximum>>("aten::maximum.out"),
    Declare<Binary<kOrdered | kNarrowIntegers, kMinimum>>("aten::minimum.out"),
    Declare<Equality<std::not_equal_to<>>>("aten::ne.Scalar_out"),
    Declare<Equality<std::not_equal_to<>>>("aten::ne.Tensor_out"),
    Declare<Choose<0, 1, 2>>("aten::where.self_out"),
};

}  // namespace

OperatorFamily comparison_operators() { return kOperators; }

}  // namespace pterun
