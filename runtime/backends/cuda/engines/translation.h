// Writes one element-wise call as a formula, with PyTorch's rules for dtypes. The operators and the
// pass that fuses them share this, so a call computes the same whether or not it is fused.
#pragma once

#include "runtime/backends/cuda/engines/formula.h"
#include "runtime/support/operators.h"

namespace pterun::cuda {

class Translation;

// How an operator is written.
struct Rule {
  // The kinds of dtype that it may compute in.
  static constexpr unsigned kFloats = 1, kIntegers = 2, kBools = 4;

  // What it computes in.
  enum class Typing {
    kAsOutput,    // The output's dtype, which the exporter has already promoted.
    kRounded,     // The same, and also in half precision the inputs are first rounded to it.
    kAsInput,     // The dtype of its one input.
    kComparison,  // The inputs' promoted dtype. It gives bools.
    kLogical,     // bool
    kConversion,  // float32 if the input or the output is floating-point, and otherwise int64.
    kQuantized,   // float32. An integer result lies in the range of its dtype.
  };

  OperatorName name;
  unsigned kinds;
  Formula::Operand (*write)(Translation&);
  chain::Op op = chain::Op::kCopy;  // For a function that serves several operators.
  Typing typing = Typing::kAsOutput;
  // What to read for an argument, if that is not simply its tensor.
  Tensor (*view)(const Call&, size_t argument) = nullptr;
};

class Translation {
 public:
  using Operand = Formula::Operand;

  // Throws if the GPU cannot make the call. It reads dtypes and numbers, and for a comparison asks
  // which tensors have axes. Bools compute alike in either type, so there the caller chooses.
  Translation(const Rule& rule, const Call& call, bool prefers_integers = true);

  // ---- For a rule ----

  // An argument that is a tensor or a number, converted as the operator's operands are.
  Operand Read(size_t argument);
  // One that counts as true unless it is zero.
  Operand ReadCondition(size_t argument);
  // A number, converted only to the type that the formula computes in.
  Operand Parameter(size_t argument) const;
  // Adds an input, which the rule's `view` may make of something other than that argument.
  Operand Input(size_t argument);
  Operand Constant(double number) const { return formula.Constant(number); }
  Operand operator()(chain::Op op, Operand a, Operand b = {}, Operand c = {}) {
    return formula.Add(op, a, b, c);
  }

  const Call call;
  const chain::Op op;
  const DType common;  // What PyTorch casts the operands to.

  // ---- The outcome ----

  Formula formula;
  std::vector<size_t> arguments;  // Of the formula's inputs.
  Operand result;
  bool is_exact;  // Whether the output's dtype holds the result as it is.

 private:
  const Rule::Typing typing_;
};

// Null unless the operator has a rule.
const Rule* FindRule(std::string_view name, size_t input_count);

// What fuse_elementwise writes: a formula of the `inputs`, then those of `first`, and then those of
// `second`. Unless the last two are empty, each broadcasts to one part of a concatenation along
// `axis`, which counts from the end.
//
// If `stacked_size` is a list, the parts get a new last axis to be joined along, and there are no
// `inputs`. If that list is not empty, each part is also reshaped to it, as by view_copy.
inline constexpr Schema kFusedElementwise{"pterun::cuda_elementwise",
                                          "inputs first second axis stacked_size terms is_integer"};

}  // namespace pterun::cuda
