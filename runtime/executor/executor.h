#pragma once

#include <memory>
#include <span>
#include <vector>

#include "pterun/session.h"
#include "runtime/executor/arena.h"
#include "runtime/executor/plan.h"
#include "runtime/executor/signature.h"
#include "runtime/executor/stopwatch.h"

namespace pterun {

// What a call gets from its session.
class Caller {
 public:
  // Where one of Graph::states lies.
  virtual std::byte* StateAddress(int state) const = 0;
  // Called before the first step that changes a state.
  virtual void WillChangeState() = 0;
  virtual RandomStream& random() const = 0;

  // The call is cancelled once this number has changed.
  const std::atomic<uint64_t>& cancellations;
  const uint64_t cancellations_at_start = cancellations;
  const pterun_execute_options& options;

 protected:
  Caller(const std::atomic<uint64_t>& cancellations, const pterun_execute_options& options)
      : cancellations(cancellations), options(options) {}
  ~Caller() = default;
};

// The shapes, working memory and stream to run a plan in, for one call at a time. Nothing of a
// session stays in it, so any session may borrow it.
class Executor {
 public:
  // The plan must outlive it. Throws if a shape that cannot vary is wrong or too large.
  explicit Executor(const Plan& plan);
  Executor(const Executor&) = delete;

  // After a failure the outputs own nothing and the executor can be used again.
  void Run(std::span<const pterun_value> inputs, std::span<pterun_value> outputs, Caller& caller);

  // As Arena's.
  int64_t bytes() const;
  void Review();
  void Release();

 private:
  // Where a tensor that is not a view keeps its elements.
  struct Slot {
    int block = -1;           // In its side's arena. Without one it is computed into `output`.
    OutputBlock output{};     // New for each call, so that it can be returned without a copy.
    ValueId shares = -1;      // The tensor whose memory it shares at present.
    uint64_t defined_in = 0;  // The call that last computed it.
    uint64_t changed_at = 0;  // By clock_: when its shape or number last changed.
  };
  // An output that a step needs an address for.
  struct Destination {
    Tensor* tensor;
    const Tensor* viewed;  // If the step is only views. Then `bytes` is the offset.
    Slot* slot;
    Arena* arena;  // Null if it is computed into the slot's `output`.
    int block;
    int64_t bytes;
  };
  // What a call needs of a step, worked out when it is inferred and kept close together.
  struct BoundStep {
    std::unique_ptr<Step> step;  // Null for labels and jumps.
    bool is_static = false;
    bool is_only_views = false;
    bool gives_numbers = false;
    bool writes_state = false;
    Arena* scratch = nullptr;
    std::span<Destination> destinations{};  // The start of its part of destinations_.
    uint64_t inferred_at = 0;               // By clock_. 0 if it must be inferred.
  };
  // Those of the host, and then those of the device.
  enum ArenaIndex { kTensors, kScratch, kArenasPerSide };
  Arena& ArenaOf(bool on_device, ArenaIndex index) {
    return arenas_[on_device * kArenasPerSide + index];
  }

  void CreateSteps();
  void PlaceTensors();
  void ReserveScratch();

  void BindInputs(std::span<const pterun_value> inputs);
  void RunNodes(Caller& caller);
  void Infer(size_t index);
  void BindOutputs(size_t index);
  void RunForNumbers(size_t index, std::byte* scratch);
  void RunStep(size_t index, Caller& caller);
  void NoteNumber(ValueId id, const pterun_value& before);
  void CheckDefined(ValueId id) const;
  bool IsTrue(ValueId condition);
  pterun_value TakeOutput(const Graph::Output& output);
  void EndCall();

  const Plan& plan_;
  const Graph& graph_;
  Stream stream_;
  StepContext context_{&stream_};
  std::vector<Arena> arenas_;
  Frame frame_;
  std::vector<BoundStep> steps_;     // One per node.
  std::vector<Slot> slots_;          // One per value.
  std::vector<ValueId> for_caller_;  // Tensors that are computed into an OutputBlock.
  // In the order of their use, so that the CPU can fetch them ahead.
  std::vector<Destination> destinations_;
  uint64_t call_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace pterun
