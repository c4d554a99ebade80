// Arithmetic on sizes and other numbers, with Python's semantics. A result that Python would give
// as an int of over 64 bits is an error.

#include <cmath>
#include <functional>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/division.h"

namespace pterun {
namespace {

// Holds any sum, product or quotient of two int64s.
using WideInt = __int128;

// Holds any int64 and any double exactly.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

pterun_value Number(int64_t value) { return {PTERUN_KIND_INT, {.integer = value}}; }
pterun_value Number(double value) { return {PTERUN_KIND_DOUBLE, {.real = value}}; }
pterun_value Number(bool value) { return {PTERUN_KIND_BOOL, {.boolean = value}}; }
pterun_value Number(WideInt value) {
  if (value != int64_t(value)) Fail(double(value), " does not fit in 64 bits");
  return Number(int64_t(value));
}

// A bool counts as an int.
bool IsIntegral(const Argument& number) { return number.kind() != PTERUN_KIND_DOUBLE; }

int64_t Integer(const Argument& number) {
  return number.kind() == PTERUN_KIND_BOOL ? number.boolean() : number.integer();
}

Exact Exactly(const Argument& number) {
  return IsIntegral(number) ? Exact(Integer(number)) : Exact(number.number());
}

struct Size {
  Call call;

  void Run() const {
    const Tensor& tensor = call[0].tensor();
    call.Return(Number(tensor.sizes[ExistingAxis(call[1].integer(), tensor.rank)]));
  }
};

struct ElementCount {
  Call call;

  void Run() const { call.Return(Number(Numel(call[0].tensor()))); }
};

struct Item {
  Call call;

  void Run() const {
    const Tensor& tensor = call[0].tensor();
    if (Numel(tensor) != 1) Fail("a tensor of shape ", Sizes(tensor), " is not one number");
    if (IsComplex(tensor.dtype)) Unsupported("a complex number outside a tensor");
    if (IsFloating(tensor.dtype)) return call.Return(Number(ElementAs<double>(tensor)));
    const int64_t integer = ElementAs<int64_t>(tensor);
    call.Return(tensor.dtype == PTERUN_BOOL ? Number(integer != 0) : Number(integer));
  }
};

// Two ints stay ints; anything else is computed in doubles.
template <auto kFunction>
struct Arithmetic {
  Call call;

  void Run() const {
    const Argument a = call[0], b = call[1];
    call.Return(IsIntegral(a) && IsIntegral(b)
                    ? Number(kFunction(WideInt{Integer(a)}, WideInt{Integer(b)}))
                    : Number(kFunction(a.number(), b.number())));
  }
};

// Python refuses a divisor of zero for floats too.
template <auto kFunction>
struct Division {
  Call call;

  void Run() const {
    if (call[1].number() == 0) Fail("cannot divide ", call[0].number(), " by zero");
    Arithmetic<kFunction>{call}.Run();
  }
};

struct FloorDivide {
  WideInt operator()(WideInt a, WideInt b) const {
    return b == -1 ? -a : FlooredQuotient(int64_t(a), int64_t(b));
  }
  double operator()(double a, double b) const { return FlooredQuotient(a, b); }
};

struct Modulo {
  int64_t operator()(WideInt a, WideInt b) const {
    return FlooredRemainder(int64_t(a), int64_t(b));
  }
  double operator()(double a, double b) const { return std::copysign(FlooredRemainder(a, b), b); }
};

struct TrueDivide {
  double operator()(WideInt a, WideInt b) const {
    const bool fit_doubles = WideInt(double(a)) == a && WideInt(double(b)) == b;
    return fit_doubles ? double(a) / double(b) : double(Exact(a) / Exact(b));
  }
  double operator()(double a, double b) const { return a / b; }
};

template <typename Operation>
struct Comparison {
  Call call;

  void Run() const { call.Return(Number(Operation()(Exactly(call[0]), Exactly(call[1])))); }
};

struct Negate {
  Call call;

  void Run() const {
    call.Return(IsIntegral(call[0]) ? Number(-WideInt{Integer(call[0])})
                                    : Number(-call[0].number()));
  }
};

template <auto kRound>
struct ToInt {
  Call call;

  void Run() const {
    if (IsIntegral(call[0])) return call.Return(Number(Integer(call[0])));
    const double whole = kRound(call[0].number());
    if (!(whole >= -0x1p63 && whole < 0x1p63)) Fail(whole, " does not fit in 64 bits");
    call.Return(Number(int64_t(whole)));
  }
};

using Ceil = ToInt<[](double x) { return std::ceil(x); }>;
using Round = ToInt<[](double x) { return std::nearbyint(x); }>;
using Truncate = ToInt<[](double x) { return std::trunc(x); }>;

struct ToFloat {
  Call call;

  void Run() const { call.Return(Number(call[0].number())); }
};

struct Not {
  Call call;

  void Run() const { call.Return(Number(call[0].number() == 0)); }
};

struct IfThenElse {
  Call call;

  void Run() const {
    const Argument chosen = call[call[0].number() != 0 ? 1 : 2];
    chosen.number();  // Refuses any other kind.
    call.Return(chosen.value());
  }
};

using Max = Arithmetic<[](auto a, auto b) { return std::max(a, b); }>;
using Min = Arithmetic<[](auto a, auto b) { return std::min(a, b); }>;

constexpr pterun_operator kOperators[] = {
    Declare<Item>("aten::_local_scalar_dense", 1),
    Declare<ElementCount>("aten::sym_numel", 1),
    Declare<Size>("aten::sym_size.int", 2),
    Declare<Arithmetic<std::plus<>{}>>("executorch_prim::add.Scalar", 2),
    Declare<Ceil>("executorch_prim::ceil.Scalar", 1),
    Declare<Comparison<std::equal_to<>>>("executorch_prim::eq.Scalar", 2),
    Declare<Division<FloorDivide{}>>("executorch_prim::floordiv.Scalar", 2),
    Declare<Division<FloorDivide{}>>("executorch_prim::floordiv.int", 2),
    Declare<Comparison<std::greater_equal<>>>("executorch_prim::ge.Scalar", 2),
    Declare<Comparison<std::greater<>>>("executorch_prim::gt.Scalar", 2),
    Declare<Comparison<std::less_equal<>>>("executorch_prim::le.Scalar", 2),
    Declare<Comparison<std::less<>>>("executorch_prim::lt.Scalar", 2),
    Declare<Division<Modulo{}>>("executorch_prim::mod.Scalar", 2),
    Declare<Division<Modulo{}>>("executorch_prim::mod.int", 2),
    Declare<Arithmetic<std::multiplies<>{}>>("executorch_prim::mul.Scalar", 2),
    Declare<Negate>("executorch_prim::neg.Scalar", 1),
    Declare<Round>("executorch_prim::round.Scalar", 1),
    Declare<Arithmetic<std::minus<>{}>>("executorch_prim::sub.Scalar", 2),
    Declare<ToFloat>("executorch_prim::sym_float.Scalar", 1),
    Declare<Truncate>("executorch_prim::sym_int.Scalar", 1),
    Declare<IfThenElse>("executorch_prim::sym_ite.Scalar", 3),
    Declare<Max>("executorch_prim::sym_max.Scalar", 2),
    Declare<Min>("executorch_prim::sym_min.Scalar", 2),
    Declare<Not>("executorch_prim::sym_not.Scalar", 1),
    Declare<Division<TrueDivide{}>>("executorch_prim::truediv.Scalar", 2),
    Declare<Truncate>("executorch_prim::trunc.Scalar", 1),
};

}  // namespace

OperatorFamily symbolic_operators() { return kOperators; }

}  // namespace pterun
