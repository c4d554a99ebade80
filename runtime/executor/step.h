#pragma once

#include <vector>

#include "runtime/device/stream.h"
#include "runtime/executor/frame.h"
#include "runtime/executor/random_stream.h"
#include "runtime/graph/usage.h"

namespace pterun {

// Whether the node's shape rule needs its inputs' elements, and so must wait for a call.
bool ShapeReadsData(const Graph& graph, const Node& node);

// Where a node runs.
struct Assignment {
  bool on_device = false;  // Its inputs and its scratch are in a device's own memory.
  pterun_kernel kernel{};  // A device's. If it has no `run`, the operator's own is used.
  bool is_transfer = false;
  bool is_fallback = false;  // The CPU computes it because the device has no kernel for it.
};

// What an executor lends to its steps.
struct StepContext {
  Stream* stream = nullptr;
  RandomStream* random = nullptr;  // Of the session that is calling.
};

// A call or a move, bound to a frame: the runtime's side of the operator contract in plugin.h.
class Step : public pterun_call {
 public:
  // A step with no context can run only a pure call, on the host.
  Step(const Graph& graph, const Usage& usage, const Node& node, Frame& frame,
       const Assignment& assignment = {}, const StepContext* context = nullptr);
  Step(const Step&) = delete;

  static Step& Of(pterun_call* call) { return *static_cast<Step*>(call); }
  const StepContext* context() const { return context_; }

  // Runs the shape rule, and holds its answers to what the file declared.
  void Infer();

  // After Infer(): whether an output needs memory, or is a view that shares input 0's or a number.
  bool NeedsMemory(size_t output) const { return results_[output].needs_memory; }
  bool SharesInput(size_t output) const { return results_[output].is_view && !NeedsMemory(output); }
  int64_t scratch_bytes() const { return staging_bytes_ + reserved_bytes_; }

  // Whether an output could share input 0's memory under some shapes.
  bool MayShareInput(size_t output) const { return results_[output].may_share; }

  // After Infer(): whether every output shares input 0's memory. Pointing each at its offset, in
  // elements, then does for Run().
  bool IsOnlyViews() const { return is_only_views_; }
  int64_t ViewOffset(size_t output) const { return results_[output].view_offset; }

  // Outputs that need memory must point at it.
  void Run(std::byte* scratch_memory);

  // For the shape rule.
  void SetOutput(size_t output, DimSpan sizes, DimSpan order);
  void SetView(size_t output, DimSpan sizes, DimSpan strides, int64_t offset);
  void RequireLayout(size_t input, const int64_t* order);
  void ReserveScratch(size_t bytes);

  // Between tensors that are where its inputs are.
  void Copy(const Tensor& to, const Tensor& from) const;

 private:
  struct Result {
    const DeclaredShape* declared;
    bool may_share;
    bool is_described = false;
    bool needs_memory = false;
    bool is_view = false;
    int64_t view_offset = 0;
    Dims view_strides{};
  };
  // An input that the operator sees through a copy in another layout.
  struct Staged {
    size_t input;
    const pterun_value* original;
    int64_t scratch_offset;
    Tensor tensor;
    pterun_value value{};
  };

  Tensor& Describe(size_t output, DimSpan sizes);
  void Unstage();

  const pterun_operator& op_;
  const Assignment assignment_;
  const StepContext* const context_;
  std::vector<const pterun_value*> inputs_;
  std::vector<pterun_value*> outputs_;
  std::vector<Result> results_;
  std::vector<Staged> staged_;
  int64_t staging_bytes_ = 0;
  int64_t reserved_bytes_ = 0;
  bool needs_kernel_ = true;
  bool is_only_views_ = false;
};

}  // namespace pterun
