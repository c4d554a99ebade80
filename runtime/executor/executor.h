#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "pterun/session.h"
#include "runtime/executor/arena.h"
#include "runtime/executor/plan.h"
#include "runtime/executor/recordings.h"
#include "runtime/executor/signature.h"
#include "runtime/executor/stopwatch.h"

namespace pterun {

// What a call gets from its session.
class Caller {
 public:
  // Where one of Graph::states lies.
  virtual std::byte* StateAddress(int state) const = 0;
  // The same number in another call means the very same buffers.
  virtual uint64_t StateIdentity() const = 0;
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
    int block = -1;              // In its side's arena.
    bool is_for_caller = false;  // It is computed into `output`, if that is on its side.
    OutputBlock output{};        // New for each call, so that it can be returned without a copy.
    ValueId shares = -1;         // The tensor whose memory it shares at present.
    uint64_t defined_in = 0;     // The call that last computed it.
    uint64_t changed_at = 0;     // By clock_: when its shape or number last changed.
  };
  // An output that a step needs an address for.
  struct Destination {
    Tensor* tensor;
    const Tensor* viewed;  // If the step is only views. Then `bytes` is the offset.
    Slot* slot;
    Arena* arena;  // Null if it is always computed into the slot's `output`.
    int block;
    int64_t bytes;
  };
  // Static steps in a row, which the device can record and replay.
  struct Segment {
    Segment(size_t end, bool uses_state, Stream& stream)
        : end(end), uses_state(uses_state), recordings(stream) {}
    const size_t end;
    const bool uses_state;
    Recordings recordings;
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
    Segment* segment = nullptr;             // The one that starts here.
  };
  // Those of the host, and then those of the device.
  enum ArenaIndex { kTensors, kScratch, kArenasPerSide };
  Arena& ArenaOf(bool on_device, ArenaIndex index) {
    return arenas_[on_device * kArenasPerSide + index];
  }

  void CreateSteps();
  void RunNodes(Caller& caller);
  void Infer(size_t index);
  void BindOutputs(size_t index);
  void RunForNumbers(size_t index, std::byte* scratch);
  void PlaceOutputs(const BoundStep& bound);
  void RunStep(size_t index, Caller& caller);
  void NoteNumber(ValueId id, const pterun_value& before);
  void CheckDefined(ValueId id) const;
  bool IsTrue(ValueId condition);
  void EndCall();

  // executor_memory.cc
  struct Needs;
  Needs FindNeeds();
  // The tensor whose memory a static step's first output can take over, or -1. An input that is the
  // caller's has no static block, so it is never that.
  ValueId FindOverwritten(int index, const Needs& needs, std::span<const ValueId> owners);
  void PlaceTensors();
  void ReserveScratch();

  // executor_border.cc
  void BindInputs(std::span<const pterun_value> inputs, const pterun_execute_options& options);
  void BindTensor(ValueId id, const Tensor& given, bool is_on_device);
  // `to` is dense. If either is on the device, it is filled by the stream's next wait.
  void Transfer(const Tensor& to, bool to_device, Tensor from, bool from_device);
  OutputBlock NewOutput(int64_t bytes, bool on_device);
  pterun_value TakeOutput(const Graph::Output& output);

  // executor_replay.cc
  void FindSegments();
  void ForgetStaleRecordings();
  // Leaves `index` at the segment's last step, or at one that fails.
  void RunSegment(size_t& index, Caller& caller);

  const Plan& plan_;
  const Graph& graph_;
  Stream stream_;
  StepContext context_{&stream_};
  std::vector<Arena> arenas_;
  std::shared_ptr<SpareOutputs> spares_;  // Null until an output is large.
  Frame frame_;
  std::vector<BoundStep> steps_;     // One per node.
  std::vector<Slot> slots_;          // One per value.
  std::vector<ValueId> for_caller_;  // Tensors that are computed into an OutputBlock.
  // In the order of their use, so that the CPU can fetch them ahead.
  std::vector<Destination> destinations_;
  std::deque<Segment> segments_;
  uint64_t recorded_layout_ = 0;
  bool outputs_on_device_ = false;  // In this call.
  uint64_t call_ = 0;
  uint64_t clock_ = 0;
};

inline void Executor::PlaceOutputs(const BoundStep& bound) {
  for (const auto& [tensor, viewed, slot, arena, block, bytes] : bound.destinations) {
    if (viewed) {
      tensor->data = Data<std::byte>(*viewed) + bytes;
    } else if (arena && !(outputs_on_device_ && slot->is_for_caller)) {
      tensor->data = bound.is_static ? arena->PlaceOf(block) : arena->Take(block, bytes);
    } else {
      slot->output = NewOutput(bytes, arena != nullptr);
      tensor->data = slot->output.data();
    }
  }
}

}  // namespace pterun
