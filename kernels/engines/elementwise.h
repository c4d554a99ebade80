// The loop under every element-wise operator: broadcasting, any strides, any dtypes, on the pool.
//
// An operator supplies row functions, which see dense runs of one working type (float, double,
// complex, int64_t or BoolByte, and for some operators a narrower integer). Whatever is not already
// in that form passes through a small buffer.
#pragma once

#include <array>

#include "kernels/core/widest_vectors.h"
#include "kernels/core/workspace.h"

namespace pterun {

inline constexpr int kMaxElementwiseInputs = 3;
inline constexpr int64_t kLongestRow = 512;

// An operator's own numbers, such as clamp's bounds, in both kinds of working type.
struct Parameter {
  double real = 0;
  int64_t integer = 0;

  Parameter() = default;
  Parameter(double real, int64_t integer) : real(real), integer(integer) {}
  explicit Parameter(const Argument& number);

  template <typename T>
  T as() const {
    if constexpr (std::integral<T>) return T(integer);
    return T(real);
  }
};
using Parameters = std::array<Parameter, 3>;

using RowFunction = void (*)(void* result, const void* const* inputs, int64_t count,
                             const Parameters&);

// By working type. Null where the operator is not defined.
struct RowFunctions {
  RowFunction float32 = nullptr;
  RowFunction float64 = nullptr;
  RowFunction int64 = nullptr;
  RowFunction boolean = nullptr;
  RowFunction complex64 = nullptr;
  RowFunction complex128 = nullptr;
  // Null where that dtype goes through int64. Other operands are first wrapped into it.
  RowFunction uint8 = nullptr;
  RowFunction int8 = nullptr;
  RowFunction int32 = nullptr;
};

struct ElementwiseKernel {
  enum class Typing {
    kAsOutput,    // Computes in the output's dtype, which the exporter has already promoted.
    kRounded,     // As kAsOutput, but also in half precision the inputs are first rounded to it.
    kAsInputs,    // Computes in the inputs' promoted dtype.
    kComparison,  // Computes in the inputs' promoted dtype, and gives bools.
    kLogical,     // Takes the inputs as bools, and gives bools.
    kSelection,   // As kAsOutput, but the first input is taken as bools.
  };

  RowFunctions rows;
  Typing typing = Typing::kAsOutput;
  Parameters parameters{};
};

// The inputs are tensors or numbers. The output lies as BroadcastOrder() says.
void Elementwise(Workspace& space, std::span<const Argument> inputs,
                 const ElementwiseKernel& kernel);
// The same, into a dense tensor that has been planned.
void RunElementwise(const Tensor& output, std::span<const Argument> inputs,
                    const ElementwiseKernel& kernel);

// ---- Making row functions from a function of one element ----

using WorkingTypes = unsigned;
inline constexpr WorkingTypes kFloats = 1, kIntegers = 2, kBools = 4, kComplex = 8;
inline constexpr WorkingTypes kNarrowIntegers = 16;  // Only for typing as the output.
inline constexpr WorkingTypes kReals = kFloats | kIntegers;
inline constexpr WorkingTypes kInexact = kFloats | kComplex;
inline constexpr WorkingTypes kOrdered = kReals | kBools;
inline constexpr WorkingTypes kAllTypes = kOrdered | kComplex;

template <auto kFunction, typename T, size_t... kIndex>
void MapLoop(void* result, const void* const* inputs, int64_t count, const Parameters* shared) {
  const Parameters parameters = *shared;
  const T* const rows[] = {static_cast<const T*>(inputs[kIndex])...};
  const auto apply = [&](int64_t i) {
    if constexpr (requires { kFunction(rows[kIndex][i]..., parameters); }) {
      return kFunction(rows[kIndex][i]..., parameters);
    } else {
      return kFunction(rows[kIndex][i]...);
    }
  };
  using Result = std::conditional_t<std::same_as<decltype(apply(0)), bool>, BoolByte, T>;
  Result* const results = static_cast<Result*>(result);
#pragma GCC ivdep  // The result may be an input, but never overlaps one otherwise.
  for (int64_t i = 0; i < count; ++i) results[i] = Result(apply(i));
}

// kFunction takes one T for each input, and then the Parameters if it wants them. A result of type
// bool is stored as a BoolByte. It must accept any non-zero byte as true.
template <auto kFunction, typename T, size_t... kIndex>
void MapRow(void* result, const void* const* inputs, int64_t count, const Parameters& parameters) {
  constexpr auto kLoop = MapLoop<kFunction, T, kIndex...>;
  if constexpr (std::same_as<T, Complex128> || (ComplexNumber<T> && sizeof...(kIndex) == 1)) {
    kLoop(result, inputs, count, &parameters);
  } else {
    OnWidestVectors<kLoop, ComplexNumber<T>>(result, inputs, count, &parameters);
  }
}

template <size_t kInputs, WorkingTypes kTypes, auto kFunction>
constexpr RowFunctions MapRows() {
  return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    RowFunctions rows;
    if constexpr (kTypes & kFloats) rows.float32 = MapRow<kFunction, float, kIndex...>;
    if constexpr (kTypes & kFloats) rows.float64 = MapRow<kFunction, double, kIndex...>;
    if constexpr (kTypes & kIntegers) rows.int64 = MapRow<kFunction, int64_t, kIndex...>;
    if constexpr (kTypes & kBools) rows.boolean = MapRow<kFunction, BoolByte, kIndex...>;
    if constexpr (kTypes & kComplex) rows.complex64 = MapRow<kFunction, Complex64, kIndex...>;
    if constexpr (kTypes & kComplex) rows.complex128 = MapRow<kFunction, Complex128, kIndex...>;
    if constexpr (kTypes & kNarrowIntegers) {
      rows.uint8 = MapRow<kFunction, char8_t, kIndex...>;  // uint8_t would be a BoolByte.
      rows.int8 = MapRow<kFunction, int8_t, kIndex...>;
      rows.int32 = MapRow<kFunction, int32_t, kIndex...>;
    }
    return rows;
  }(std::make_index_sequence<kInputs>());
}

// An operator of two operands, each a tensor or a number, and perhaps one parameter after them.
template <WorkingTypes kTypes, auto kFunction,
          ElementwiseKernel::Typing kTyping = ElementwiseKernel::Typing::kAsOutput>
void Binary(Workspace& space) {
  const Call& call = space.call;
  ElementwiseKernel kernel{MapRows<2, kTypes, kFunction>(), kTyping};
  if (call.input_count() > 2) kernel.parameters[0] = Parameter(call[2]);
  Elementwise(space, std::array{call[0], call[1]}, kernel);
}

// Makes every true byte 1.
template <typename T>
constexpr T Canonical(T x) {
  if constexpr (std::same_as<T, BoolByte>) return x != 0;
  return x;
}

template <typename Operation>
constexpr auto kOnCanonical =
    [](auto a, auto b) { return Operation()(Canonical(a), Canonical(b)); };

}  // namespace pterun
