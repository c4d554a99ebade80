// Arithmetic on sizes and other numbers, with Python's semantics.

#include <cmath>
#include <functional>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"

namespace pterun {
namespace {

pterun_value Number(int64_t value) { return {PTERUN_KIND_INT, {.integer = value}}; }
pterun_value Number(double value) { return {PTERUN_KIND_DOUBLE, {.real = value}}; }
pterun_value Number(bool value) { return {PTERUN_KIND_BOOL, {.boolean = value}}; }

struct Size {
  Call call;

  void Run() const {
    const Tensor& tensor = call[0].tensor();
    call.Return(Number(AtLeastOneAxis(tensor).sizes[WrapAxis(call[1].integer(), tensor.rank)]));
  }
};

struct Item {
  Call call;

  void Run() const {
    const Tensor& tensor = call[0].tensor();
    if (Numel(tensor) != 1) Fail("a tensor of shape ", Sizes(tensor), " is not one number");
    if (IsFloating(tensor.dtype)) return call.Return(Number(As<double>(PTERUN_FLOAT64)));
    const int64_t integer = As<int64_t>(PTERUN_INT64);
    call.Return(tensor.dtype == PTERUN_BOOL ? Number(integer != 0) : Number(integer));
  }

  template <typename T>
  T As(DType dtype) const {
    T value;
    FindConverter(dtype, call[0].tensor().dtype)(&value, 1, call[0].tensor().data, 1, 1);
    return value;
  }
};

// Two ints stay ints; anything else is computed in doubles.
template <typename Operation>
struct Arithmetic {
  Call call;

  void Run() const {
    const bool integral = call[0].kind() == PTERUN_KIND_INT && call[1].kind() == PTERUN_KIND_INT;
    call.Return(integral ? Number(Operation()(call[0].integer(), call[1].integer()))
                         : Number(Operation()(call[0].number(), call[1].number())));
  }
};

struct FloorDivide {
  int64_t operator()(int64_t a, int64_t b) const {
    if (b == 0) Fail("cannot divide ", a, " by zero");
    if (b == -1) return -a;  // The one division that can overflow, and trap.
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  }
  double operator()(double a, double b) const { return std::floor(a / b); }
};

constexpr pterun_operator kOperators[] = {
    Declare<Item>("aten::_local_scalar_dense", 1),
    Declare<Size>("aten::sym_size.int", 2),
    Declare<Arithmetic<std::plus<>>>("executorch_prim::add.Scalar", 2),
    Declare<Arithmetic<std::equal_to<>>>("executorch_prim::eq.Scalar", 2),
    Declare<Arithmetic<FloorDivide>>("executorch_prim::floordiv.Scalar", 2),
    Declare<Arithmetic<std::greater<>>>("executorch_prim::gt.Scalar", 2),
    Declare<Arithmetic<std::multiplies<>>>("executorch_prim::mul.Scalar", 2),
    Declare<Arithmetic<std::minus<>>>("executorch_prim::sub.Scalar", 2),
};

}  // namespace

OperatorFamily symbolic_operators() { return kOperators; }

}  // namespace pterun
