#include "runtime/executor/step.h"
#include "runtime/graph/limits.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/read_counts.h"

namespace pterun {
namespace {

class Folder {
 public:
  explicit Folder(Graph& graph)
      : graph_(graph), usage_(graph), counts_(graph, usage_), frame_(graph) {}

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

  void Fold(const Node& node) {
    Step step(graph_, usage_, node, frame_);
    step.Infer();
    std::vector<std::shared_ptr<Storage>> storages(node.outputs.size());
    for (size_t i = 0; i < storages.size(); ++i) {
      if (step.SharesInput(i)) storages[i] = graph_.tensor(node.inputs[0])->storage;
      if (step.NeedsMemory(i)) storages[i] = Allocate(frame_.tensor(node.outputs[i]));
    }
    scratch_.Reserve(step.scratch_bytes());
    step.Run(scratch_.data());
    for (size_t i = 0; i < storages.size(); ++i)
      MakeConstant(node.outputs[i], std::move(storages[i]));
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
  const Usage usage_;
  ReadCounts counts_;
  Frame frame_;
  Buffer scratch_;
  const std::shared_ptr<int64_t> held_ = std::make_shared<int64_t>();  // By folded constants.
};

}  // namespace

void FoldConstants(Graph& graph) { Folder(graph).FoldAll(); }

}  // namespace pterun
