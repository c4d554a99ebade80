#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/support/operators.h"

namespace pterun {

using ValueId = pterun_value_id;

struct Node {
  enum class Kind {
    kRemoved,
    kCall,         // op(inputs) -> outputs
    kMove,         // Copies inputs[0] to outputs[0].
    kLabel,        // Where jumps to `label` land.
    kJumpIfFalse,  // Goes to `label` if inputs[0] is false.
  };

  Kind kind = Kind::kRemoved;
  const pterun_operator* op = nullptr;
  std::vector<ValueId> inputs{};
  std::vector<ValueId> outputs{};
  int label = -1;
  int instruction = -1;  // Where in the file it came from, for messages.
  // Input 0 is not stable, but nothing changes it from here on, so a view may share it.
  bool input_is_final = false;

  bool Calls(const OperatorName& name) const {
    return kind == Kind::kCall && name.Is(op->name, inputs.size());
  }
  // Whether it calls an operator that has any of these traits.
  bool Has(uint32_t traits) const { return kind == Kind::kCall && (op->flags & traits); }

  // These are for a call of a registered operator, and throw if it has no such argument.
  const pterun_operator_definition& definition() const;
  ValueId input(std::string_view name) const { return inputs[PositionOf(definition(), name)]; }
  ValueId& input(std::string_view name) { return inputs[PositionOf(definition(), name)]; }

  bool Mutates(size_t input) const { return op && input < 64 && (op->mutated_inputs >> input & 1); }
  // Whether running it can change anything but its outputs, or depends on more than its inputs.
  bool HasEffects() const {
    return kind != Kind::kCall || op->mutated_inputs || (op->flags & PTERUN_OPERATOR_IMPURE);
  }
  std::string Describe() const;
};

}  // namespace pterun
