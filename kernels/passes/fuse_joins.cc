#include <ranges>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Bounds the work on joins of joins.
constexpr size_t kMostParts = 64, kMostDepth = 16;

// Flattens a concatenation of bytes, with the concatenations and the chains that lead up to it.
class Joiner {
 public:
  Joiner(Graph& graph, int index) : graph_(graph), index_(index), join_(graph.nodes[index]) {}

  void Fuse(const Operator* join_by_tables) {
    for (const ValueId id : graph_.Items(join_.input("tensors"))) Add(id, {}, 0);
    if (absorbed_.empty() || !std::ranges::all_of(parts_, [&](const Part& part) {
          return graph_.DTypeOf(part.bytes) == PTERUN_INT8;
        })) {
      return;
    }
    std::vector<ValueId> parts, tables;
    for (const Part& part : parts_) {
      parts.push_back(part.bytes);
      tables.push_back(TableOf(part.chains));
    }
    for (Node* node : absorbed_) *node = {};
    join_ = graph_.CallFor(join_, join_by_tables,
                           {{"parts", graph_.AddList(parts)},
                            {"dim", join_.input("dim")},
                            {"tables", graph_.AddList(tables)}},
                           join_.outputs);
  }

 private:
  using Chains = std::vector<const Node*>;  // The last runs first.
  struct Part {
    ValueId bytes;
    Chains chains;
  };

  void Add(ValueId id, Chains chains, size_t depth) {
    const int source = graph_.reads(id) == 1 ? graph_.DefinitionInBlockOf(index_, id) : -1;
    Node* const node = source >= 0 && depth < kMostDepth ? &graph_.nodes[source] : nullptr;
    if (node && graph_.OutputDType(*node) == PTERUN_INT8 && graph_.ReadsStableValues(*node)) {
      if (IsFunctionOfBytes(*node)) {
        absorbed_.push_back(node);
        chains.push_back(node);
        return Add(graph_.Items(node->input("inputs"))[0], chains, depth + 1);
      }
      if (IsJoinAlike(*node)) {
        absorbed_.push_back(node);
        for (const ValueId part : graph_.Items(node->input("tensors")))
          Add(part, chains, depth + 1);
        return;
      }
    }
    parts_.push_back({id, chains});
  }

  bool IsFunctionOfBytes(const Node& node) const {
    if (!node.Calls(fused::kElementwise)) return false;
    const std::vector<ValueId>& inputs = graph_.Items(node.input("inputs"));
    return inputs.size() == 1 && graph_.DTypeOf(inputs[0]) == PTERUN_INT8;
  }

  bool IsJoinAlike(const Node& node) {
    if (!node.Calls("aten::cat.out") ||
        graph_.Number(node.input("dim")) != graph_.Number(join_.input("dim"))) {
      return false;
    }
    const size_t count = graph_.Items(node.input("tensors")).size();
    if (count == 0 || total_ + count - 1 > kMostParts) return false;
    total_ += count - 1;
    return true;
  }

  // The runtime folds it, by running the chains on every byte.
  ValueId TableOf(const Chains& chains) {
    if (chains.empty()) return graph_.None();
    ValueId table = graph_.InsertCall(join_, FindOperator(quantized::kEveryByte), {}, PTERUN_INT8);
    for (const Node* chain : std::views::reverse(chains)) {
      table = graph_.InsertCall(
          join_, chain->op, {{"inputs", graph_.AddList({table})}, {"steps", chain->input("steps")}},
          PTERUN_INT8);
    }
    return table;
  }

  Graph& graph_;
  const int index_;
  Node& join_;
  size_t total_ = graph_.Items(join_.input("tensors")).size();
  std::vector<Part> parts_;
  std::vector<Node*> absorbed_;
};

}  // namespace

// Backwards, so that a join is met before those that it takes in.
void FuseJoins(Graph& graph) {
  const Operator* const join_by_tables = FindOperator(quantized::kJoinByTables);
  if (!join_by_tables || !FindOperator(quantized::kEveryByte)) return;
  for (int index = int(graph.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (node.Calls("aten::cat.out") && graph.OutputDType(node) == PTERUN_INT8 &&
        graph.Number(node.input("dim"))) {
      Joiner(graph, index).Fuse(join_by_tables);
    }
  }
}

}  // namespace pterun::cpu
