#pragma once

#include "kernels/passes/passes.h"
#include "kernels/simd/chain.h"

namespace pterun::cpu {

// An element-wise call, as steps of a chain whose operands are still values of the graph.
struct Formula {
  static constexpr ValueId kNoTensor = -1;
  static constexpr int kMaxTerms = 5;

  struct Term {
    chain::Op op;
    ValueId tensor = kNoTensor;
    float constant = 0;
  };

  ValueId start;
  std::vector<Term> terms;
  bool stands_for_several = false;  // The calls before it become dead code.

  // The tensors that it reads, each once.
  std::vector<ValueId> Reads() const;
};

// `node` is one of the graph's. If the call is one that a chain can make, in float32. Its tensors
// then have `dtype`, but for the bytes that it quantizes to or widens, and the bools that
// it gives, widens or chooses by.
std::optional<Formula> FormulaOf(const Graph& graph, const Node& node,
                                 DType dtype = PTERUN_FLOAT32);

struct Bounds {
  ValueId min;
  ValueId max;
};

// If the call clamps input 0 to numbers. Either may be none.
std::optional<Bounds> BoundsOf(const Node& node);

// The same or a ReLU, if each bound is none or a constant other than NaN.
std::optional<Bounds> PlainBoundsOf(Graph& graph, const Node& node);

// What does the same with the accumulator and the operand exchanged, if anything does.
std::optional<chain::Op> Mirrored(chain::Op op);

// The list that an operator takes them as.
ValueId AddSteps(Graph& graph, std::span<const chain::Step> steps);

}  // namespace pterun::cpu
