#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/executor/signature.h"
#include "runtime/executor/step.h"
#include "runtime/executor/stopwatch.h"

namespace pterun {

// A graph's plan and the memory to run it in, for one call at a time.
//
// Shapes and layouts that cannot vary are inferred here, once. The other steps infer theirs on each
// call, in memory planned for their declared bounds.
class Executor {
 public:
  // The graph must outlive it.
  explicit Executor(const Graph& graph);

  // After a failure the outputs own nothing and the executor can be used again.
  void Run(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
           Observer observer);

 private:
  struct Instruction {
    std::unique_ptr<Step> step;  // Null for labels and jumps.
    bool is_static = false;
    int jump_target = -1;
  };

  // Where a tensor that is not a view keeps its elements.
  enum class Home {
    kFixed,    // In the arena, a state or a constant: `address`.
    kPrivate,  // In `buffer`, grown as needed: no bound is declared, or it is an input's copy.
    kCaller,   // In `block`, new for each call, so that it can be returned without a copy.
  };
  struct Slot {
    Home home = Home::kFixed;
    std::byte* address = nullptr;
    Buffer buffer;
    OutputBlock block;
    ValueId shares = -1;      // The tensor whose memory it shares at present.
    uint64_t defined_in = 0;  // The call that last computed it.
  };

  void CreateSteps();
  void ResolveJumps();
  void BindStates();
  void PlaceTensors();
  bool SharesAtTimes(int node, size_t output) const;

  void BindInputs(std::span<const pterun_value> inputs);
  void RunNodes(Stopwatch& stopwatch);
  void RunStep(const Node& node, const Instruction& instruction);
  void CheckDefined(ValueId id) const;
  bool IsTrue(ValueId condition);
  pterun_value TakeOutput(const Graph::Output& output);

  const Graph& graph_;
  const Usage usage_;
  Frame frame_;
  std::vector<Instruction> instructions_;  // One per node.
  std::vector<Slot> slots_;                // One per value.
  std::vector<ValueId> counters_;          // Numbers to reset when a call starts.
  std::vector<ValueId> for_caller_;        // Tensors whose home is kCaller.
  Buffer arena_;
  Buffer scratch_;
  bool has_jumps_ = false;
  uint64_t call_ = 0;
};

}  // namespace pterun
