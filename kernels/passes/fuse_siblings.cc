#include <cmath>
#include <map>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// All that it reads but its input is there from the start, so it can move up to any place after
// that input.
bool CanJoin(const Graph& graph, const Node& node) {
  return node.Calls(quantized::kLinear) && graph.OutputDType(node) == PTERUN_FLOAT32 &&
         graph.ReadsStableValues(node) && graph.IsStable(node.outputs[0]) &&
         graph.Number(node.input("rounded_axes")) == 1.0 &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId id) { return graph.IsConstant(id); });
}

class Siblings {
 public:
  Siblings(Graph& graph, std::vector<int> members) : graph_(graph), members_(std::move(members)) {}

  void Join(const Operator* linears) {
    Node& first = graph_.nodes[members_[0]];
    Node call = graph_.CallFor(first, linears, {{"rounded_axes", first.input("rounded_axes")}}, {});
    Node* const gate = FindGate();
    if (gate && graph_.Items(gate->input("inputs"))[0] != Result(0)) std::ranges::reverse(members_);
    for (size_t i = 0; i < members_.size(); ++i) {
      std::copy_n(graph_.nodes[members_[i]].inputs.begin(), quantized::kSiblingInputs,
                  call.inputs.begin() + i * quantized::kSiblingInputs);
      call.outputs.push_back(Result(i));
    }
    if (gate) {
      call.input("gate") = gate->input("steps");
      call.outputs = gate->outputs;
      *gate = {};
    }
    for (const int index : members_) graph_.nodes[index] = {};
    first = std::move(call);
  }

 private:
  ValueId Result(size_t member) const { return graph_.nodes[members_[member]].outputs[0]; }

  std::optional<double> WeightSize(size_t member, size_t back) const {
    return graph_.ItemFromEnd(graph_.nodes[members_[member]].input("weight_sizes"), back);
  }

  // The sizes are [N, depth, blocks, bits].
  bool FitsInt4Kernels(size_t member) const {
    const double block = WeightSize(member, 2).value_or(1) / WeightSize(member, 1).value_or(1);
    return WeightSize(member, 0) == 4.0 && std::fmod(block, quantized::kInt4Group) == 0;
  }

  // A chain that reads just the two results, which nothing else reads.
  Node* FindGate() const {
    const int reader = graph_.SoleReader(Result(0));
    if (members_.size() != 2 || reader < 0 || graph_.SoleReader(Result(1)) != reader)
      return nullptr;
    Node& chain = graph_.nodes[reader];
    const bool fits =
        chain.Calls(fused::kElementwise) && graph_.Items(chain.input("inputs")).size() == 2 &&
        graph_.OutputDType(chain) == PTERUN_FLOAT32 && graph_.IsStable(chain.outputs[0]) &&
        WeightSize(0, 3) == WeightSize(1, 3) && FitsInt4Kernels(0) && FitsInt4Kernels(1);
    return fits ? &chain : nullptr;
  }

  Graph& graph_;
  std::vector<int> members_;  // Nodes.
};

}  // namespace

void FuseSiblings(Graph& graph) {
  const Operator* const linears = FindOperator(quantized::kLinears);
  std::vector<std::vector<int>> groups;
  std::map<ValueId, size_t> latest;  // By input: its last group.
  for (int index = 0; linears && index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (!CanJoin(graph, node)) continue;
    const auto has_room = [&](const std::vector<int>& group) {
      return group.size() < quantized::kMostSiblings &&
             graph.DefinitionInBlockOf(index, graph.nodes[group[0]].outputs[0]) == group[0];
    };
    const auto found = latest.find(node.input("input"));
    if (found != latest.end() && has_room(groups[found->second])) {
      groups[found->second].push_back(index);
    } else {
      latest[node.input("input")] = groups.size();
      groups.push_back({index});
    }
  }
  for (std::vector<int>& group : groups) {
    if (group.size() > 1) Siblings(graph, std::move(group)).Join(linears);
  }
}

}  // namespace pterun::cpu
