// How operators are declared.
//
// An operator is one function that serves as both shape rule and kernel, so the two cannot disagree
// about scratch memory. It checks its arguments, asks the workspace for everything that it needs,
// and returns there if the workspace is only planning:
//
//   void Negate(Workspace& space) {
//     const Tensor& input = space.call[0].tensor();
//     const Tensor from = space.Read(input, PTERUN_FLOAT64);
//     const Tensor to = space.Write(input.dtype, PTERUN_FLOAT64, Sizes(input));
//     if (space.is_planning()) return;
//     ...
//   }
//
// With static shapes it plans once for all runs, so work that only planning needs belongs under
// is_planning(). A family is one source file, NAME.cc, that ends in a table:
//
//   constexpr Definition kOperators[] = {Declare<Negate>("aten::neg.out"), ...};
//   OperatorFamily NAME_operators() { return kOperators; }
//
// The name must be in runtime/support/operators.h or packed_operators.h, which give its arguments
// and its traits.
#pragma once

#include <span>

#include "kernels/core/packed_operators.h"
#include "kernels/core/workspace.h"

#ifdef PTERUN_SELECTION
#include PTERUN_SELECTION
#endif

namespace pterun {

using Definition = pterun_operator_definition;
using OperatorFamily = std::span<const Definition>;

// When an operator's function is called.
enum class Phases {
  kPlanAndRun,
  kPlanOnly,  // Its outputs are always views.
  kRunOnly,   // It has no tensor to describe, and takes no scratch memory.
};

// Whether this build holds the operator. Static, since it differs between libraries.
static constexpr bool IsSelected([[maybe_unused]] std::string_view name) {
#ifdef PTERUN_SELECTION
  return std::ranges::count(std::initializer_list<std::string_view>{PTERUN_SELECTED_OPERATORS},
                            name);
#else
  return true;
#endif
}

// An operator that is not selected becomes an empty entry, and so leaves no code behind.
template <Workspace::Operator kOperator>
static consteval Definition Declare(CpuOperatorName schema, Phases phases = Phases::kPlanAndRun) {
  if (!IsSelected(schema.name)) return {};
  Definition op{sizeof(op), schema.name, schema.arguments, schema.flags, nullptr, nullptr, nullptr};
  if (phases != Phases::kRunOnly) op.infer = Workspace::PlanWith<kOperator>;
  if (phases != Phases::kPlanOnly) op.run = Workspace::RunWith<kOperator>;
  return op;
}

// For a function that is right even if its first output has an input's memory.
template <Workspace::Operator kOperator>
static consteval Definition DeclareOverwriting(CpuOperatorName schema) {
  Definition op = Declare<kOperator>(schema);
  op.flags |= traits::kMayOverwrite;
  return op;
}

// Registers the families, after checking PTERUN_ISA.
pterun_error* RegisterFamilies(std::initializer_list<OperatorFamily> families);

}  // namespace pterun
