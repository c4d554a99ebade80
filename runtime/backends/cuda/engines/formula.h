// Element-wise computations, in the form in which they are written, joined and checked. They run as
// the chains of device/chain.h.
#pragma once

#include <vector>

#include "runtime/backends/cuda/device/chain.h"
#include "runtime/backends/cuda/work.h"

namespace pterun::cuda {

struct Formula {
  struct Operand {
    enum class Kind { kConstant, kInput, kTerm };

    Kind kind;
    int64_t value;  // The bits of a float32 or an int64, or the index of an input or a term.
  };
  struct Term {
    chain::Op op;
    Operand operands[3];
  };

  Operand Constant(double number) const;
  Operand Add(chain::Op op, Operand a, Operand b = {}, Operand c = {});
  // What the value would be after a store and a load in this dtype.
  Operand Cast(Operand value, DType dtype);
  // Makes the value that of the last term, which is the result.
  void Return(Operand value);

  bool SuitsQuads() const;
  // Empty if a chain has too few inputs, steps or slots for it.
  std::optional<chain::Program> Assemble(size_t input_count) const;

  // As a list of ints, for an operator's argument. Reading checks it.
  std::vector<int64_t> Write() const;
  static Formula Read(const Argument& list, bool is_integer, size_t input_count);

  bool is_integer = false;  // Whether it computes in int64, or else in float32.
  std::vector<Term> terms{};
};

struct FormulaInput {
  Tensor tensor;  // It broadcasts to the output.
  chain::Side side = chain::Side::kBoth;
  int64_t offset = 0;
};

// Where Op::kJoin changes sides: at `split`, counted along the strides of `positions`.
struct Joint {
  Tensor positions = DenseTensor(nullptr, PTERUN_INT64, {});
  int64_t split = 1;
};

// Takes one launch. All dtypes are real, and an integer formula's inputs are not floating-point.
void RunFormula(Work& work, const Formula& formula, const Tensor& output,
                std::span<const FormulaInput> inputs, const Joint& joint = {});

}  // namespace pterun::cuda
