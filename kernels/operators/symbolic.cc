// Arithmetic on sizes and other numbers, with Python's semantics. A result that Python would give
// as an int of over 64 bits is an error.

#include <cmath>
#include <functional>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/engines/division.h"
#include "runtime/toolkit/shapes.h"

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

void Size(Workspace& space) {
  const Call& call = space.call;
  const Tensor& tensor = call[0].tensor();
  call.Return(Number(tensor.sizes[ExistingAxis(call[1].integer(), tensor.rank)]));
}

void ElementCount(Workspace& space) { space.call.Return(Number(Numel(space.call[0].tensor()))); }

void Item(Workspace& space) {
  const Call& call = space.call;
  const Tensor& tensor = call[0].tensor();
  if (Numel(tensor) != 1) Fail("a tensor of shape ", Sizes(tensor), " is not one number");
  if (IsComplex(tensor.dtype)) Unsupported("a complex number outside a tensor");
  if (IsFloating(tensor.dtype)) return call.Return(Number(ElementAs<double>(tensor)));
  const int64_t integer = ElementAs<int64_t>(tensor);
  call.Return(tensor.dtype == PTERUN_BOOL ? Number(integer != 0) : Number(integer));
}

// Two ints stay ints; anything else is computed in doubles.
template <auto kFunction>
void Arithmetic(Workspace& space) {
  const Call& call = space.call;
  const Argument a = call[0], b = call[1];
  call.Return(IsIntegral(a) && IsIntegral(b)
                  ? Number(kFunction(WideInt{Integer(a)}, WideInt{Integer(b)}))
                  : Number(kFunction(a.number(), b.number())));
}

// Python refuses a divisor of zero for floats too.
template <auto kFunction>
void Division(Workspace& space) {
  const Call& call = space.call;
  if (call[1].number() == 0) Fail("cannot divide ", call[0].number(), " by zero");
  Arithmetic<kFunction>(space);
}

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
void Comparison(Workspace& space) {
  space.call.Return(Number(Operation()(Exactly(space.call[0]), Exactly(space.call[1]))));
}

void Negate(Workspace& space) {
  const Call& call = space.call;
  call.Return(IsIntegral(call[0]) ? Number(-WideInt{Integer(call[0])}) : Number(-call[0].number()));
}

template <auto kRound>
void ToInt(Workspace& space) {
  const Call& call = space.call;
  if (IsIntegral(call[0])) return call.Return(Number(Integer(call[0])));
  const double whole = kRound(call[0].number());
  if (!(whole >= -0x1p63 && whole < 0x1p63)) Fail(whole, " does not fit in 64 bits");
  call.Return(Number(int64_t(whole)));
}

constexpr auto Ceil = ToInt<[](double x) { return std::ceil(x); }>;
constexpr auto Round = ToInt<[](double x) { return std::nearbyint(x); }>;
constexpr auto Truncate = ToInt<[](double x) { return std::trunc(x); }>;

void ToFloat(Workspace& space) { space.call.Return(Number(space.call[0].number())); }

void Not(Workspace& space) { space.call.Return(Number(space.call[0].number() == 0)); }

void IfThenElse(Workspace& space) {
  const Call& call = space.call;
  const Argument chosen = call[call[0].number() != 0 ? 1 : 2];
  chosen.number();  // Refuses any other kind.
  call.Return(chosen.value());
}

constexpr auto Max = Arithmetic<[](auto a, auto b) { return std::max(a, b); }>;
constexpr auto Min = Arithmetic<[](auto a, auto b) { return std::min(a, b); }>;

// No output is a tensor, so there is nothing to plan.
constexpr Phases kRunOnly = Phases::kRunOnly;

constexpr Definition kOperators[] = {
    Declare<Item>("aten::_local_scalar_dense", kRunOnly),
    Declare<ElementCount>("aten::sym_numel", kRunOnly),
    Declare<Size>("aten::sym_size.int", kRunOnly),
    Declare<Arithmetic<std::plus<>{}>>("executorch_prim::add.Scalar", kRunOnly),
    Declare<Ceil>("executorch_prim::ceil.Scalar", kRunOnly),
    Declare<Comparison<std::equal_to<>>>("executorch_prim::eq.Scalar", kRunOnly),
    Declare<Division<FloorDivide{}>>("executorch_prim::floordiv.Scalar", kRunOnly),
    Declare<Division<FloorDivide{}>>("executorch_prim::floordiv.int", kRunOnly),
    Declare<Comparison<std::greater_equal<>>>("executorch_prim::ge.Scalar", kRunOnly),
    Declare<Comparison<std::greater<>>>("executorch_prim::gt.Scalar", kRunOnly),
    Declare<Comparison<std::less_equal<>>>("executorch_prim::le.Scalar", kRunOnly),
    Declare<Comparison<std::less<>>>("executorch_prim::lt.Scalar", kRunOnly),
    Declare<Division<Modulo{}>>("executorch_prim::mod.Scalar", kRunOnly),
    Declare<Division<Modulo{}>>("executorch_prim::mod.int", kRunOnly),
    Declare<Arithmetic<std::multiplies<>{}>>("executorch_prim::mul.Scalar", kRunOnly),
    Declare<Negate>("executorch_prim::neg.Scalar", kRunOnly),
    Declare<Round>("executorch_prim::round.Scalar", kRunOnly),
    Declare<Arithmetic<std::minus<>{}>>("executorch_prim::sub.Scalar", kRunOnly),
    Declare<ToFloat>("executorch_prim::sym_float.Scalar", kRunOnly),
    Declare<Truncate>("executorch_prim::sym_int.Scalar", kRunOnly),
    Declare<IfThenElse>("executorch_prim::sym_ite.Scalar", kRunOnly),
    Declare<Max>("executorch_prim::sym_max.Scalar", kRunOnly),
    Declare<Min>("executorch_prim::sym_min.Scalar", kRunOnly),
    Declare<Not>("executorch_prim::sym_not.Scalar", kRunOnly),
    Declare<Division<TrueDivide{}>>("executorch_prim::truediv.Scalar", kRunOnly),
    Declare<Truncate>("executorch_prim::trunc.Scalar", kRunOnly),
};

}  // namespace

OperatorFamily symbolic_operators() { return kOperators; }

}  // namespace pterun
