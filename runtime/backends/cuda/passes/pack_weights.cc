#include <map>

#include "runtime/backends/cuda/engines/filter.h"
#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/passes/passes.h"

namespace pterun::cuda {
namespace {

// It packs a weight for each product. The runtime merges the packings that are the same, evaluates
// them, and drops the originals.
class Packer {
 public:
  explicit Packer(Graph& graph) : graph_(graph) {}

  void Visit(Node& node) {
    const std::optional<DType> dtype = graph_.OutputDType(node);
    if (!dtype || !fused::IsSummable(*dtype)) return;
    if (node.Calls("aten::convolution.out")) {
      Convolution(node);
    } else if (node.Calls("aten::linear.out") && IsMatrix(node.input("weight"))) {
      Linear(node, node.input("input"), node.input("weight"), node.input("bias"), true);
    } else if (node.Calls("aten::mm.out") && IsMatrix(node.input("mat2"))) {
      Linear(node, node.input("self"), node.input("mat2"), graph_.None(), false);
    } else if (node.Calls("aten::addmm.out") && IsMatrix(node.input("mat2")) &&
               graph_.Number(node.input("beta")) == 1.0 &&
               graph_.Number(node.input("alpha")) == 1.0) {
      Linear(node, node.input("mat1"), node.input("mat2"), node.input("self"), false);
    } else if (node.Calls("aten::bmm.out")) {
      const std::optional<ValueId> matrix = RepeatedMatrix(node.input("mat2"));
      if (matrix) Linear(node, node.input("self"), *matrix, graph_.None(), false);
    } else if (node.Calls("pterun::quantized_weight_linear") && dtype == PTERUN_FLOAT32) {
      Replace(node, fused::kQuantizedLinear,
              {"input", "weight", "scales", "bias", "min", "max", "in_features", "rounded_axes"});
    } else if (node.Calls("aten::expand_copy.out") || node.Has(traits::kReshape)) {
      NoteRepeatedMatrix(node);
    }
  }

 private:
  // Empty unless it is a constant tensor.
  Dims WeightSizes(ValueId id) const {
    return graph_.IsConstant(id) ? graph_.StaticSizes(id) : Dims();
  }
  bool IsMatrix(ValueId id) const { return WeightSizes(id).size() == 2; }

  // If the value holds nothing but copies of one constant matrix: a constant that starts with it.
  std::optional<ValueId> RepeatedMatrix(ValueId id) const {
    if (const auto found = repeats_.find(id); found != repeats_.end()) return found->second;
    const Dims sizes = WeightSizes(id);
    const bool repeats =
        sizes.size() == 3 && (sizes[0] == 1 || (sizes[0] > 1 && graph_.RepeatsAlongFirstAxis(id)));
    return sizes.size() == 2 || repeats ? std::optional(id) : std::nullopt;
  }

  // Under dynamic shapes, exporters expand a weight over the batch and then view the result.
  void NoteRepeatedMatrix(const Node& node) {
    const std::optional<ValueId> matrix = RepeatedMatrix(node.inputs[0]);
    if (!matrix || !graph_.IsStable(node.outputs[0])) return;
    const Dims sizes = WeightSizes(*matrix);
    const auto keeps = [&](int back) {
      const std::optional<double> size = graph_.ItemFromEnd(node.input("size"), back);
      return size == double(sizes[sizes.size() - 1 - back]) ||
             (size == -1.0 && node.Calls("aten::expand_copy.out"));
    };
    if (keeps(0) && keeps(1)) repeats_[node.outputs[0]] = *matrix;
  }

  bool HasOneDType(const Node& node, ValueId input, ValueId weight) const {
    const std::optional<DType> dtype = graph_.OutputDType(node);
    return graph_.DTypeOf(input) == dtype && graph_.DTypeOf(weight) == dtype;
  }

  bool MayRound(const Node& node) const {
    return graph_.allows_bfloat16() || graph_.OutputDType(node) == PTERUN_BFLOAT16;
  }

  ValueId Pack(const Node& node, const Schema& packing,
               std::initializer_list<Graph::NamedInput> inputs, bool as_bfloat16) {
    const ValueId packed = graph_.AddTensor(as_bfloat16 ? PTERUN_BFLOAT16 : PTERUN_FLOAT32);
    graph_.InsertBefore(node, graph_.CallFor(node, FindOperator(packing), inputs, {packed}));
    return packed;
  }

  void Replace(Node& node, const Schema& schema, std::initializer_list<const char*> kept) {
    Node call = graph_.CallFor(node, FindOperator(schema), {}, node.outputs);
    for (const char* name : kept) call.input(name) = node.input(name);
    node = std::move(call);
  }

  void Linear(Node& node, ValueId input, ValueId weight, ValueId bias, bool has_rows_of_outputs) {
    const Dims sizes = WeightSizes(weight);
    const Dims outputs{sizes[sizes.size() - (has_rows_of_outputs ? 2 : 1)]};
    if (!HasOneDType(node, input, weight)) return;
    if (!graph_.IsNone(bias) &&
        (graph_.StaticSizes(bias) != outputs || graph_.DTypeOf(bias) != graph_.OutputDType(node))) {
      return;
    }
    const ValueId packed =
        Pack(node, fused::kPackMatrix,
             {{"weight", weight}, {"has_rows_of_outputs", graph_.AddBool(has_rows_of_outputs)}},
             MayRound(node));
    node = graph_.CallFor(node, FindOperator(fused::kLinear),
                          {{"input", input}, {"weight", packed}, {"bias", bias}}, node.outputs);
  }

  void Convolution(Node& node) {
    const ValueId weight = node.input("weight"), transposed = node.input("transposed");
    const Dims sizes = WeightSizes(weight);
    const double groups = graph_.Number(node.input("groups")).value_or(0);
    if (!(groups >= 1 && groups <= INT32_MAX) || !Filter::IsValid(sizes, int64_t(groups)) ||
        Product(sizes) == 0 || !graph_.IsConstant(transposed) ||
        !HasOneDType(node, node.input("input"), weight)) {
      return;
    }
    const Filter filter(sizes, int64_t(groups), !graph_.IsFalse(transposed));
    node.input("weight") =
        Pack(node, fused::kPackFilter,
             {{"weight", weight}, {"groups", node.input("groups")}, {"transposed", transposed}},
             MayRound(node) && filter.is_product());
    Replace(node, fused::kConvolution,
            {"input", "weight", "bias", "stride", "padding", "dilation", "transposed",
             "output_padding", "groups"});
  }

  Graph& graph_;
  std::map<ValueId, ValueId> repeats_;  // What RepeatedMatrix() gives for computed values.
};

}  // namespace

void PackWeights(Graph& graph) {
  Packer packer(graph);
  for (Node& node : graph.nodes) packer.Visit(node);
}

}  // namespace pterun::cuda
