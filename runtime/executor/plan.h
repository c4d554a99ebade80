#pragma once

#include <vector>

#include "runtime/executor/step.h"

namespace pterun {

// Nodes from one to another, both included.
struct NodeRange {
  int first = -1;
  int last = -1;
};

// One method's steps, for one device and precision. It never changes, so all sessions and threads
// share it. It holds the weights, and nothing that a call writes to.
class Plan {
 public:
  // When a step's shape rule runs.
  enum class Inference {
    kOnce,      // All that it may look at is known at load.
    kOnChange,  // When one of `varying_reads` has another shape or number than it had last time.
    kAlways,
  };
  struct Instruction {
    Assignment assignment;
    Inference inference = Inference::kAlways;
    std::vector<ValueId> varying_reads{};
    bool writes_state = false;
    int jump_target = -1;
  };

  // The graph is optimized and placed, and borrows nothing.
  Plan(Graph graph, std::span<const Assignment> assignments, const Device& device);
  Plan(const Plan&) = delete;

  const Graph& graph() const { return graph_; }
  const Usage& usage() const { return usage_; }
  const Device& device() const { return device_; }
  const Instruction& instruction(size_t node) const { return instructions_[node]; }
  bool has_jumps() const { return has_jumps_; }

  // The numbers to reset when a call starts, and the tensors that lie in mutable buffers.
  const std::vector<ValueId>& counters() const { return counters_; }
  const std::vector<ValueId>& state_values() const { return state_values_; }

  // The inputs that are tensors, and their twins.
  const std::vector<ValueId>& input_tensors() const { return input_tensors_; }
  // Whether a call uses more of it than its shape.
  bool NeedsElements(ValueId id) const { return needs_elements_[id]; }
  // The operators of the calls that fall back to the CPU, by name.
  const std::vector<pterun_use>& cpu_operators() const { return cpu_operators_; }

  // From each value's first mention to its last. Outputs last until the node past the end.
  std::vector<NodeRange> Lifetimes() const;
  // For each node and the one past the end, the outermost loop around it, or an empty range.
  // Overlapping loops count as one.
  std::vector<NodeRange> EnclosingLoops() const;

 private:
  void ResolveJumps();
  void ChooseInference();
  void FindChangingValues();
  void FindNeededInputs();
  void CountCpuOperators();

  const Device device_;
  const Graph graph_;
  const Usage usage_;
  std::vector<Instruction> instructions_;  // One per node.
  std::vector<ValueId> counters_;
  std::vector<ValueId> state_values_;
  std::vector<ValueId> input_tensors_;
  std::vector<bool> needs_elements_;
  std::vector<pterun_use> cpu_operators_;
  bool has_jumps_ = false;
};

}  // namespace pterun
