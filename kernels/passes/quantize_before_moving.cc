#include <utility>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

class Hoister {
 public:
  Hoister(Graph& graph, int index) : graph_(graph), index_(index), quantize_(graph.nodes[index]) {}

  void Run() {
    const int last = MoverOf(quantize_.input("input"));
    int copier = last;
    while (copier >= 0 && IsView(graph_.nodes[copier]))
      copier = MoverOf(graph_.nodes[copier].inputs[0]);
    if (copier < 0) return;
    graph_.nodes[index_] = {};
    graph_.nodes[last].outputs = quantize_.outputs;
    for (pending_ = {last}; !pending_.empty();) {
      Node& mover = graph_.nodes[pending_.back()];
      pending_.pop_back();
      if (mover.Calls("aten::constant_pad_nd.out"))
        mover.input("value") = quantize_.input("zero_point");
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
  static bool IsView(const Node& node) {
    return node.Calls("aten::permute_copy.out") || node.Has(traits::kReshape);
  }

  // Whether it gives at least as many elements as it takes, each one of those or a zero.
  bool Enlarges(const Node& node) const {
    const auto number = [&](const char* name) { return graph_.Number(quantize_.input(name)); };
    const bool pads = node.Calls("aten::constant_pad_nd.out") &&
                      graph_.Number(node.input("value")) == 0.0 && number("scale") > 1e-30 &&
                      number("quant_min") <= number("zero_point") &&
                      number("zero_point") <= number("quant_max");
    if (!pads && !node.Calls("aten::upsample_nearest2d.vec_out") &&
        !node.Calls("aten::index.Tensor_out")) {
      return false;
    }
    const Shape *from = graph_.ShapeOf(node.inputs[0]), *to = graph_.ShapeOf(node.outputs[0]);
    return from && to && Product(from->sizes) <= Product(to->sizes);
  }

  // The call that gives this value to one reader, if it only moves elements of float32. Or else -1.
  int MoverOf(ValueId id) const {
    const int index = graph_.reads(id) == 1 ? graph_.DefinitionInBlockOf(index_, id) : -1;
    if (index < 0) return -1;
    const Node& node = graph_.nodes[index];
    const auto is_float = [&](ValueId part) { return graph_.DTypeOf(part) == PTERUN_FLOAT32; };
    const bool moves = node.Calls("aten::cat.out")
                           ? !graph_.Items(node.input("tensors")).empty() &&
                                 std::ranges::all_of(graph_.Items(node.input("tensors")), is_float)
                           : (IsView(node) || Enlarges(node)) && is_float(node.inputs[0]);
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

void QuantizeBeforeMoving(Graph& graph) {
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
