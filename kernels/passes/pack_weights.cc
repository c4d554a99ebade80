#include <map>
#include <unordered_set>

#include "kernels/passes/narrowest_dtype.h"
#include "kernels/passes/passes.h"
#include "kernels/simd/winograd_price.h"

namespace pterun::cpu {
namespace {

// It packs a weight for each product. The runtime merges the packings that are the same.
class Packer {
 public:
  explicit Packer(Graph& graph) : graph_(graph) {}

  void PackAll() {
    for (Node& node : graph_.nodes) {
      NoteRepeatedMatrix(node);
      const auto is_foldable = [&](ValueId id) { return IsFoldable(id); };
      if (node.IsPure() && std::ranges::all_of(node.inputs, is_foldable)) {
        for (const ValueId id : node.outputs) {
          if (graph_.IsStable(id)) foldable_.insert(id);
        }
      }
      const std::optional<DType> dtype = graph_.OutputDType(node);
      if (dtype && fused::IsPackable(*dtype)) Pack(node);
    }
  }

 private:
  // Constant, or computed from constants alone.
  bool IsFoldable(ValueId id) const { return graph_.IsConstant(id) || foldable_.contains(id); }

  // Empty unless it is a foldable tensor.
  Dims WeightSizes(ValueId id) const { return IsFoldable(id) ? graph_.StaticSizes(id) : Dims(); }
  bool IsMatrix(ValueId id) const { return WeightSizes(id).size() == 2; }

  void Pack(Node& node) {
    if (node.Calls("aten::convolution.out")) {
      PackConvolution(node);
    } else if (node.Calls("aten::bmm.out")) {
      const std::optional<ValueId> matrix = RepeatedMatrix(node.input("mat2"));
      if (!matrix) return PackMatrices(node);
      PackMatrix(node, node.input("self"), *matrix, graph_.None());
    } else if (node.Calls("aten::mm.out") && IsMatrix(node.input("mat2"))) {
      PackMatrix(node, node.input("self"), node.input("mat2"), graph_.None());
    } else if (node.Calls("aten::linear.out") && IsMatrix(node.input("weight"))) {
      PackMatrix(node, node.input("input"), node.input("weight"), node.input("bias"),
                 /*is_transposed=*/true);
    } else if (node.Calls("aten::addmm.out") && IsMatrix(node.input("mat2")) &&
               graph_.Number(node.input("beta")) == 1.0 &&
               graph_.Number(node.input("alpha")) == 1.0) {
      PackMatrix(node, node.input("mat1"), node.input("mat2"), node.input("self"));
    }
  }

  // If the value holds nothing but copies of one foldable matrix: a tensor that starts with it.
  std::optional<ValueId> RepeatedMatrix(ValueId id) const {
    if (const auto found = repeats_.find(id); found != repeats_.end()) return found->second;
    const Dims sizes = WeightSizes(id);
    if (sizes.size() == 2) return id;
    if (sizes.size() != 3) return std::nullopt;
    // Folding leaves an expansion as a view.
    if (sizes[0] == 1 || (sizes[0] > 1 && graph_.RepeatsAlongFirstAxis(id))) return id;
    return std::nullopt;
  }

  // Under dynamic shapes, exporters expand a weight over the batch and then view the result.
  void NoteRepeatedMatrix(const Node& node) {
    const bool expands = node.Calls("aten::expand_copy.out");
    if ((!expands && !node.Has(traits::kReshape)) || node.outputs.size() != 1) return;
    const std::optional<ValueId> matrix = RepeatedMatrix(node.inputs[0]);
    if (!matrix || !graph_.IsStable(node.outputs[0])) return;
    const Dims sizes = WeightSizes(*matrix);
    for (const int back : {0, 1}) {
      const std::optional<double> size = graph_.ItemFromEnd(node.input("size"), back);
      if (size != double(sizes[sizes.size() - 1 - back]) && !(expands && size == -1.0)) return;
    }
    repeats_[node.outputs[0]] = *matrix;
  }

  ValueId AllowsBfloat16(const Node& node) {
    return graph_.AddBool(graph_.allows_bfloat16() || graph_.OutputDType(node) == PTERUN_BFLOAT16);
  }

  // Whether Winograd's method in float32 beats bfloat16's dot products, which take half the
  // time of float32's. A matrix unit takes far less.
  bool IsFasterByWinograd(const Node& node) const {
    const Dims weight = WeightSizes(node.input("weight"));
    const Dims output = graph_.StaticSizes(node.outputs[0]);
    if (weight.size() != 4 || weight[2] != 3 || weight[3] != 3 || output.size() != 4 ||
        !graph_.IsFalse(node.input("transposed")) || graph_.Number(node.input("groups")) != 1.0 ||
        !AreAll(graph_, graph_.Items(node.input("stride")), 1) ||
        !AreAll(graph_, graph_.Items(node.input("dilation")), 1) ||
        simd::Active().For(simd::Operands::kBfloat16).multiply_stack) {
      return false;
    }
    return winograd::RelativePrice({.count = double(output[0]),
                                    .height = double(output[2]),
                                    .width = double(output[3]),
                                    .inputs = double(weight[1]),
                                    .outputs = double(weight[0])}) < 0.45;
  }

  void PackConvolution(Node& node) {
    const ValueId weight = node.input("weight");
    if (!pack_convolution_ || !convolution_ || WeightSizes(weight).empty() ||
        graph_.DTypeOf(weight) != graph_.OutputDType(node) || !IsFoldable(node.input("groups")) ||
        !IsFoldable(node.input("transposed"))) {
      return;
    }
    // Rounding the few channels of a first layer takes longer than it saves.
    const bool is_shallow = WeightSizes(weight).size() > 1 && WeightSizes(weight)[1] <= 4;
    const ValueId packed = graph_.AddTensor(PTERUN_FLOAT32);
    const ValueId allows_bfloat16 =
        is_shallow || IsFasterByWinograd(node) ? graph_.AddBool(false) : AllowsBfloat16(node);
    graph_.InsertBefore(node, graph_.CallFor(node, pack_convolution_,
                                             {{"weight", weight},
                                              {"groups", node.input("groups")},
                                              {"transposed", node.input("transposed")},
                                              {"allows_bfloat16", allows_bfloat16}},
                                             {packed}));
    Node call = graph_.CallFor(node, convolution_,
                               {{"packed", packed},
                                {"weight_sizes", graph_.AddInts(WeightSizes(weight))},
                                {"allows_bfloat16", allows_bfloat16},
                                {"allows_winograd", graph_.AddBool(false)}},
                               node.outputs);
    for (const char* name : {"input", "bias", "stride", "padding", "dilation", "transposed",
                             "output_padding", "groups"}) {
      call.input(name) = node.input(name);
    }
    node = std::move(call);
  }

  void PackMatrix(Node& node, ValueId input, ValueId weight, ValueId bias,
                  bool is_transposed = false) {
    const Dims stored = WeightSizes(weight);
    Dims sizes = DimSpan(stored).last(2);
    if (is_transposed) std::swap(sizes[0], sizes[1]);
    if (!pack_matrix_ || !linear_ || graph_.DTypeOf(weight) != graph_.OutputDType(node) ||
        (!graph_.IsNone(bias) && graph_.StaticSizes(bias) != Dims{sizes[1]})) {
      return;
    }
    const ValueId packed = graph_.AddTensor(PTERUN_FLOAT32), allows_bfloat16 = AllowsBfloat16(node);
    const auto [known, is_new] = stored_as_.try_emplace(weight);
    if (is_new) known->second = graph_.AddInt(NarrowestDType(graph_, weight));
    const ValueId stored_as = known->second;
    graph_.InsertBefore(node, graph_.CallFor(node, pack_matrix_,
                                             {{"weight", weight},
                                              {"transposed", graph_.AddBool(is_transposed)},
                                              {"stored_as", stored_as},
                                              {"allows_bfloat16", allows_bfloat16}},
                                             {packed}));
    node = graph_.CallFor(node, linear_,
                          {{"input", input},
                           {"packed", packed},
                           {"weight_sizes", graph_.AddInts(sizes)},
                           {"bias", bias},
                           {"stored_as", stored_as},
                           {"allows_bfloat16", allows_bfloat16}},
                          node.outputs);
  }

  // Such as the embeddings of relative positions. Thin ones have quicker kernels as they lie.
  void PackMatrices(Node& node) {
    constexpr int64_t kThin = 16;
    const ValueId weight = node.input("mat2");
    const Dims sizes = WeightSizes(weight);
    if (!pack_matrices_ || !batched_product_ || sizes.size() != 3 || sizes[0] == 0 ||
        std::min(sizes[1], sizes[2]) < kThin || graph_.DTypeOf(weight) != PTERUN_FLOAT32 ||
        graph_.OutputDType(node) != PTERUN_FLOAT32) {
      return;
    }
    const ValueId packed = graph_.AddTensor(PTERUN_FLOAT32);
    graph_.InsertBefore(node, graph_.CallFor(node, pack_matrices_, {{"weight", weight}}, {packed}));
    node = graph_.CallFor(node, batched_product_,
                          {{"input", node.input("self")},
                           {"packed", packed},
                           {"weight_sizes", graph_.AddInts(sizes)}},
                          node.outputs);
  }

  Graph& graph_;
  const Operator* const pack_convolution_ = FindOperator(fused::kPackConvolution);
  const Operator* const convolution_ = FindOperator(fused::kConvolution);
  const Operator* const pack_matrix_ = FindOperator(fused::kPackMatrix);
  const Operator* const linear_ = FindOperator(fused::kLinear);
  const Operator* const pack_matrices_ = FindOperator(fused::kPackMatrices);
  const Operator* const batched_product_ = FindOperator(fused::kBatchedProduct);
  std::unordered_set<ValueId> foldable_;
  std::map<ValueId, ValueId> stored_as_;  // By weight.
  std::map<ValueId, ValueId> repeats_;    // What RepeatedMatrix() gives for computed values.
};

}  // namespace

void PackFloatWeights(Graph& graph) { Packer(graph).PackAll(); }

}  // namespace pterun::cpu
