#include "runtime/passes/fold_constants.h"

#include "runtime/executor/step.h"
#include "runtime/graph/limits.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/read_counts.h"
#include "runtime/weights/weight_loader.h"

namespace pterun {
namespace {

class Folder {
 public:
  Folder(Graph& graph, WeightLoader* weights)
      : graph_(graph), weights_(weights), usage_(graph), counts_(graph, usage_), frame_(graph) {}

  void FoldAll() {
    for (Node& node : graph_.nodes) {
      if (!IsFoldable(node)) continue;
      try {
        Fold(node);
      } catch (const Error& error) {
        if (error.code() == PTERUN_ERROR_LIMIT)
          Throw(error.code(), node.Describe(), ": ", error.what());
        continue;  // It may be on a branch that is never taken. If not, it fails again when run.
      }
      counts_.Remove(node);
    }
  }

 private:
  bool IsFoldable(const Node& node) const {
    return !node.HasEffects() &&
           std::ranges::all_of(node.inputs, [&](ValueId id) { return graph_.IsConstant(id); }) &&
           std::ranges::all_of(node.outputs, [&](ValueId id) { return usage_.IsStable(id); });
  }

  using Storages = std::vector<std::shared_ptr<Storage>>;  // One for each output.

  void Fold(const Node& node) {
    Step step(graph_, usage_, node, frame_);
    step.Infer();
    int64_t bytes = 0;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (step.NeedsMemory(i)) bytes += Bytes(frame_.tensor(node.outputs[i]));
    }
    std::optional<Digest> call;
    if (weights_ && bytes > 0) call = weights_->DigestOfCall(graph_, node, step);
    const bool is_worth_caching = WeightLoader::IsWorthCaching(bytes);

    Storages storages(node.outputs.size());
    if (!call || !FindResults(node, step, *call, is_worth_caching, storages)) {
      Compute(node, step, storages);
      for (size_t i = 0; call && i < storages.size(); ++i) {
        if (!step.NeedsMemory(i)) continue;
        storages[i]->digest = weights_->DigestOfOutput(*call, i);
        storages[i]->is_worth_caching = is_worth_caching;
      }
    }
    for (size_t i = 0; i < storages.size(); ++i) {
      MakeConstant(node.outputs[i], std::move(storages[i]));
    }
  }

  // Returns whether it found all that are read.
  bool FindResults(const Node& node, const Step& step, const Digest& call, bool is_worth_caching,
                   Storages& storages) {
    for (size_t i = 0; i < storages.size(); ++i) {
      if (!step.NeedsMemory(i)) return false;
      Tensor& tensor = frame_.tensor(node.outputs[i]);
      storages[i] =
          usage_.reads(node.outputs[i]) == 0
              ? std::make_shared<Storage>(Buffer(0))
              : weights_->Find(weights_->DigestOfOutput(call, i), Bytes(tensor), is_worth_caching);
      if (!storages[i]) return false;
      tensor.data = const_cast<std::byte*>(storages[i]->bytes().data());
    }
    return true;
  }

  void Compute(const Node& node, Step& step, Storages& storages) {
    for (size_t i = 0; i < storages.size(); ++i) {
      if (step.SharesInput(i)) storages[i] = graph_.tensor(node.inputs[0])->storage;
      if (step.NeedsMemory(i)) storages[i] = Allocate(frame_.tensor(node.outputs[i]));
    }
    if (step.scratch_bytes() > scratch_.size()) {
      scratch_ = {};
      scratch_ = Buffer(step.scratch_bytes());
    }
    step.Run(scratch_.data());
  }

  std::shared_ptr<Storage> Allocate(Tensor& tensor) {
    CheckLimit(PTERUN_LIMIT_MEMORY, *held_ + Bytes(tensor), "its constants need");
    Buffer buffer(Bytes(tensor));
    tensor.data = buffer.data();
    *held_ += buffer.size();
    return {new Storage(std::move(buffer)), [held = held_](Storage* storage) {
              *held -= storage->bytes().size();
              delete storage;
            }};
  }

  void MakeConstant(ValueId id, std::shared_ptr<Storage> storage) {
    Value& value = graph_.values[id];
    value.role = Value::Role::kConstant;
    if (!value.tensor) {
      value.literal = frame_[id];
      return;
    }
    const Tensor& result = frame_.tensor(id);
    value.tensor->shape = DeclaredShape{Sizes(result), MemoryOrder(result)};
    value.tensor->strides = Strides(result);
    value.tensor->byte_offset = Data<std::byte>(result) - storage->bytes().data();
    value.tensor->storage = std::move(storage);
  }

  Graph& graph_;
  WeightLoader* const weights_;
  const Usage usage_;
  ReadCounts counts_;
  Frame frame_;
  Buffer scratch_{0};
  // By folded constants, which other threads may be the last to use.
  const std::shared_ptr<std::atomic<int64_t>> held_ = std::make_shared<std::atomic<int64_t>>();
};

}  // namespace

void FoldConstants(Graph& graph) { Folder(graph, nullptr).FoldAll(); }

void FoldConstantsOnce(Graph& graph, WeightLoader& weights) { Folder(graph, &weights).FoldAll(); }

}  // namespace pterun
