#include <utility>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

class Hoister {
 public:
  Hoister(Graph& graph, int index) : graph_(graph), index_(index), quantize_(graph.nodes[index]) {}

  void Run() {
    const int join = MoverOf(quantize_.input("input"));
    if (join < 0 || !graph_.nodes[join].Calls("aten::cat.out")) return;
    graph_.nodes[index_] = {};
    graph_.nodes[join].outputs = quantize_.outputs;
    for (pending_ = {join}; !pending_.empty();) {
      Node& mover = graph_.nodes[pending_.back()];
      pending_.pop_back();
      if (!mover.Calls("aten::cat.out")) {
        mover.inputs[0] = Quantized(mover.inputs[0], mover);
        continue;
      }
      std::vector<ValueId> parts = graph_.Items(mover.input("tensors"));
      for (ValueId& part : parts) part = Quantized(part, mover);
      mover.input("tensors") = graph_.AddList(parts);
    }
  }

 private:
  // The call that gives this value to one reader, if it only moves elements of float32. Or else -1.
  int MoverOf(ValueId id) const {
    const int index = graph_.reads(id) == 1 ? graph_.DefinitionInBlockOf(index_, id) : -1;
    if (index < 0) return -1;
    const Node& node = graph_.nodes[index];
    const auto is_float = [&](ValueId part) { return graph_.DTypeOf(part) == PTERUN_FLOAT32; };
    const bool moves = node.Calls("aten::cat.out")
                           ? !graph_.Items(node.input("tensors")).empty() &&
                                 std::ranges::all_of(graph_.Items(node.input("tensors")), is_float)
                           : node.Calls("aten::permute_copy.out") && is_float(node.inputs[0]);
    return moves && is_float(id) ? index : -1;
  }

  ValueId Quantized(ValueId id, const Node& reader) {
    const ValueId bytes = graph_.AddTensor(*graph_.OutputDType(quantize_));
    if (const int mover = MoverOf(id); mover >= 0) {
      graph_.nodes[mover].outputs = {bytes};
      pending_.push_back(mover);
    } else {
      Node call = quantize_;
      call.input("input") = id;
      call.outputs = {bytes};
      graph_.InsertBefore(reader, call);
    }
    return bytes;
  }

  Graph& graph_;
  const int index_;
  const Node quantize_;
  std::vector<int> pending_;
};

}  // namespace

void QuantizeBeforeJoining(Graph& graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    const auto is_constant = [&](ValueId id) { return graph.IsConstant(id); };
    if (node.Calls("quantized_decomposed::quantize_per_tensor.out") && graph.OutputDType(node) &&
        graph.IsStable(node.outputs[0]) &&
        std::ranges::all_of(std::span(node.inputs).subspan(1), is_constant)) {
      Hoister(graph, index).Run();
    }
  }
}

}  // namespace pterun::cpu
