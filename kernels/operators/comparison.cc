// Element-wise comparisons, logic, and choices between operands. Each operand may be a number.

#include <functional>

#include "kernels/core/operator.h"
#include "kernels/engines/elementwise.h"

namespace pterun {
namespace {

using Typing = ElementwiseKernel::Typing;

template <typename Operation>
using Equality = Binary<kAllTypes, kOnCanonical<Operation>, Typing::kComparison>;
template <typename Operation>
using Order = Binary<kOrdered, kOnCanonical<Operation>, Typing::kComparison>;
template <typename Operation>
using Logical = Binary<kBools, kOnCanonical<Operation>, Typing::kLogical>;

// NaN on either side gives NaN.
constexpr auto kMaximum = [](auto a, auto b) { return Canonical((a > b) || (a != a) ? a : b); };
constexpr auto kMinimum = [](auto a, auto b) { return Canonical((a < b) || (a != a) ? a : b); };

// The input stands in for a bound that is None.
struct Clamp : Elementwise<3> {
  explicit Clamp(Call call) : Elementwise{call, {call[0], call[1], call[2]}, {}} {
    if (call[1].is_none()) inputs[1] = call[0];
    if (call[2].is_none()) inputs[2] = call[0];
    kernel.rows =
        call[2].is_none()
            ? MapRows<3, kOrdered, [](auto x, auto min, auto) { return kMaximum(x, min); }>()
            : MapRows<3, kOrdered,
                      [](auto x, auto min, auto max) { return kMinimum(kMaximum(x, min), max); }>();
  }
};

template <typename T>
void SelectRow(void* result, const void* const* inputs, int64_t count, const Parameters&) {
  const auto* condition = static_cast<const BoolByte*>(inputs[0]);
  const T* if_true = static_cast<const T*>(inputs[1]);
  const T* if_false = static_cast<const T*>(inputs[2]);
  T* __restrict results = static_cast<T*>(result);
  for (int64_t i = 0; i < count; ++i) {
    const T a = if_true[i], b = if_false[i];  // Loaded first, so that the choice vectorizes.
    results[i] = condition[i] ? a : b;
  }
}

// The positions of the condition, and of the operands for true and for false.
template <size_t kCondition, size_t kIfTrue, size_t kIfFalse>
struct Choose : Elementwise<3> {
  explicit Choose(Call call)
      : Elementwise{call,
                    {call[kCondition], call[kIfTrue], call[kIfFalse]},
                    {{SelectRow<float>, SelectRow<double>, SelectRow<int64_t>, SelectRow<BoolByte>,
                      SelectRow<Complex64>, SelectRow<Complex128>},
                     Typing::kSelection}} {}
};

constexpr pterun_operator kOperators[] = {
    Declare<Clamp>("aten::clamp.Tensor_out", 3),
    Declare<Equality<std::equal_to<>>>("aten::eq.Scalar_out", 2),
    Declare<Equality<std::equal_to<>>>("aten::eq.Tensor_out", 2),
    Declare<Order<std::greater_equal<>>>("aten::ge.Scalar_out", 2),
    Declare<Order<std::greater_equal<>>>("aten::ge.Tensor_out", 2),
    Declare<Order<std::greater<>>>("aten::gt.Scalar_out", 2),
    Declare<Order<std::greater<>>>("aten::gt.Tensor_out", 2),
    Declare<Order<std::less_equal<>>>("aten::le.Scalar_out", 2),
    Declare<Order<std::less_equal<>>>("aten::le.Tensor_out", 2),
    Declare<Logical<std::bit_and<>>>("aten::logical_and.out", 2),
    Declare<Logical<std::bit_or<>>>("aten::logical_or.out", 2),
    Declare<Logical<std::bit_xor<>>>("aten::logical_xor.out", 2),
    Declare<Order<std::less<>>>("aten::lt.Scalar_out", 2),
    Declare<Order<std::less<>>>("aten::lt.Tensor_out", 2),
    Declare<Choose<1, 2, 0>>("aten::masked_fill.Scalar_out", 3),
    Declare<Binary<kOrdered, kMaximum>>("aten::maximum.out", 2),
    Declare<Binary<kOrdered, kMinimum>>("aten::minimum.out", 2),
    Declare<Equality<std::not_equal_to<>>>("aten::ne.Scalar_out", 2),
    Declare<Equality<std::not_equal_to<>>>("aten::ne.Tensor_out", 2),
    Declare<Choose<0, 1, 2>>("aten::where.self_out", 3),
};

}  // namespace

OperatorFamily comparison_operators() { return kOperators; }

}  // namespace pterun
