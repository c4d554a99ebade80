#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pterun/plugin.h"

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
  bool reads_settled_input = false;

  bool Calls(std::string_view name) const { return kind == Kind::kCall && name == op->name; }
  bool Mutates(size_t input) const { return op && input < 64 && (op->mutated_inputs >> input & 1); }
  // Whether running it can change anything but its outputs, or depends on more than its inputs.
  bool HasEffects() const {
    return kind != Kind::kCall || op->mutated_inputs || (op->flags & PTERUN_OPERATOR_IMPURE);
  }
  std::string Describe() const;
};

}  // namespace pterun
