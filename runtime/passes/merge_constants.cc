#include <bit>
#include <map>
#include <numeric>

#include "runtime/graph/usage.h"
#include "runtime/passes/passes.h"

namespace pterun {
namespace {

class Merger {
 public:
  explicit Merger(Graph& graph)
      : graph_(graph),
        usage_(graph),
        original_(graph.values.size()),
        is_fixed_(graph.values.size()) {
    std::iota(original_.begin(), original_.end(), 0);
  }

  void MergeAll() {
    std::map<Key, const Node*> seen;
    for (Node& node : graph_.nodes) {
      if (node.kind != Node::Kind::kCall) seen.clear();  // A jump may skip an earlier call.
      for (ValueId& id : node.inputs) id = original_[id];
      if (!IsFixed(node)) continue;
      const Node& first = *seen.try_emplace(Identify(node), &node).first->second;
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        is_fixed_[node.outputs[i]] = true;
        original_[node.outputs[i]] = first.outputs[i];
      }
      if (&first != &node) node = {};
    }
    for (Value& value : graph_.values) {
      for (ValueId& id : value.items) id = original_[id];
    }
    for (Graph::Output& output : graph_.outputs) output.value = original_[output.value];
  }

 private:
  using Key = std::vector<int64_t>;

  // Whether folding will make its results constants.
  bool IsFixed(const Node& node) const {
    bool is_fixed = !node.HasEffects();
    graph_.ForEachRead(node,
                       [&](ValueId id) { is_fixed &= graph_.IsConstant(id) || is_fixed_[id]; });
    return is_fixed && std::ranges::all_of(node.outputs, [&](ValueId id) {
             return graph_.tensor(id) && usage_.IsStable(id);
           });
  }

  // Equal for calls that must give equal results.
  Key Identify(const Node& node) const {
    Key key{int64_t(node.op)};
    for (const ValueId input : node.inputs) {
      key.push_back(graph_.values[input].kind());
      key.push_back(std::ssize(graph_.values[input].items));
      graph_.ForEachLeaf(input, [&](ValueId id) { AppendContents(key, original_[id]); });
    }
    for (const ValueId id : node.outputs) AppendDeclaration(key, *graph_.tensor(id));
    return key;
  }

  void AppendContents(Key& key, ValueId id) const {
    const Value& value = graph_.values[id];
    const bool is_stored = value.tensor && value.tensor->storage;
    key.insert(key.end(), {value.kind(), is_stored});
    if (is_stored) {
      key.insert(key.end(), {int64_t(value.tensor->storage.get()), value.tensor->byte_offset});
      AppendDeclaration(key, *value.tensor);
      key.insert(key.end(), value.tensor->strides.begin(), value.tensor->strides.end());
      return;
    }
    switch (value.kind()) {
      case PTERUN_KIND_NONE: break;
      case PTERUN_KIND_INT: key.push_back(value.literal.as.integer); break;
      case PTERUN_KIND_DOUBLE: key.push_back(std::bit_cast<int64_t>(value.literal.as.real)); break;
      case PTERUN_KIND_BOOL: key.push_back(value.literal.as.boolean); break;
      default: key.push_back(id);
    }
  }

  static void AppendDeclaration(Key& key, const TensorValue& tensor) {
    key.insert(key.end(), {tensor.dtype, tensor.shape ? tensor.shape->sizes.size() : -1});
    if (tensor.shape) key.insert(key.end(), tensor.shape->sizes.begin(), tensor.shape->sizes.end());
  }

  Graph& graph_;
  const Usage usage_;
  std::vector<ValueId> original_;
  std::vector<bool> is_fixed_;
};

}  // namespace

void MergeConstants(Graph& graph) { Merger(graph).MergeAll(); }

}  // namespace pterun
