// How operators are declared. A family is one source file, NAME.cc, that ends in a table:
//
//   constexpr pterun_operator kOperators[] = {Declare<Softmax>("aten::_softmax.out", 3), ...};
//   OperatorFamily NAME_operators() { return kOperators; }
//
// An operator is a class that reads its arguments from a Call in its constructor, and has a shape
// rule, Infer(), a kernel, Run(), or both. A new instance is made for each of the two, so it holds
// no state, and Run() sees inputs in the layouts that Infer() required.
#pragma once

#include <span>

#include "kernels/core/call.h"

#ifdef PTERUN_SELECTION
#include PTERUN_SELECTION
#endif

namespace pterun {

using OperatorFamily = std::span<const pterun_operator>;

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
template <typename Op>
static constexpr pterun_operator Declare(const char* name, uint32_t input_count, uint32_t flags = 0,
                                         uint64_t mutated_inputs = 0) {
  if (!IsSelected(name)) return {};
  pterun_operator op{name, input_count, flags, mutated_inputs, nullptr, nullptr, nullptr};
  if constexpr (requires(Op instance) { instance.Infer(); }) {
    op.infer = [](pterun_call* call) { return Guard([&] { Op{Call(call)}.Infer(); }); };
  }
  if constexpr (requires(Op instance) { instance.Run(); }) {
    op.run = [](pterun_call* call) { return Guard([&] { Op{Call(call)}.Run(); }); };
  }
  return op;
}

// Registers the families, after checking PTERUN_ISA.
pterun_error* RegisterFamilies(std::initializer_list<OperatorFamily> families);

}  // namespace pterun
