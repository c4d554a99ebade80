#include <bit>
#include <map>

#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/support/fused_operators.h"

namespace pterun {
namespace {

namespace conv = aten_convolution;

class Packer {
 public:
  explicit Packer(Graph& graph)
      : graph_(graph), usage_(graph), is_fixed_(graph.values.size()), none_(graph.AddNone()) {}

  void PackAll() {
    for (Node& node : graph_.nodes) {
      if (node.kind != Node::Kind::kCall) packed_.clear();  // A jump may skip an earlier packing.
      if (IsPlainConvolution(graph_, node)) {
        PackConvolution(node);
      } else if (node.Calls("aten::mm.out")) {
        PackMatrix(node, node.inputs[0], node.inputs[1], none_);
      } else if (node.Calls("aten::addmm.out") && IsBiasedProduct(node)) {
        PackMatrix(node, node.inputs[1], node.inputs[2], node.inputs[0]);
      }
      const bool is_fixed = !node.HasEffects() && std::ranges::all_of(node.inputs, [&](ValueId id) {
        return IsFixed(id);
      });
      for (const ValueId id : node.outputs) is_fixed_[id] = is_fixed && usage_.IsStable(id);
      nodes_.push_back(std::move(node));
    }
    graph_.nodes = std::move(nodes_);
  }

 private:
  // Constant, or will be once folded.
  bool IsFixed(ValueId id) const {
    return graph_.IsConstant(id) || (id < std::ssize(is_fixed_) && is_fixed_[id]);
  }

  // addmm(bias, x, weight, beta, alpha) with one bias per column and no scaling.
  bool IsBiasedProduct(const Node& node) const {
    const DeclaredShape* bias = FloatShape(graph_, node.inputs[0]);
    const DeclaredShape* weight = FloatShape(graph_, node.inputs[2]);
    return bias && weight && weight->sizes.size() == 2 && !bias->is_dynamic &&
           bias->sizes == Dims{weight->sizes[1]} && graph_.ConstantNumber(node.inputs[3]) == 1.0 &&
           graph_.ConstantNumber(node.inputs[4]) == 1.0;
  }

  void PackConvolution(Node& node) {
    const std::vector<ValueId> in = node.inputs;
    if (Rewrite(node, fused::kPackConvolution, {in[conv::kWeight], in[conv::kGroups]},
                fused::kConvolution, in[conv::kInput], in[conv::kBias])) {
      node.inputs.insert(node.inputs.end(), {in[conv::kStride], in[conv::kPadding],
                                             in[conv::kDilation], in[conv::kGroups]});
    }
  }

  void PackMatrix(Node& node, ValueId input, ValueId weight, ValueId bias) {
    if (Rewrite(node, fused::kPackMatrix, {weight}, fused::kLinear, input, bias)) {
      node.inputs.push_back(none_);
    }
  }

  // Gives the node the fused operator and its shared inputs. The weight is `pack_inputs[0]`.
  bool Rewrite(Node& node, const char* pack_name, std::vector<ValueId> pack_inputs,
               const char* product_name, ValueId input, ValueId bias) {
    const pterun_operator* pack = OperatorRegistry().Find(pack_name);
    const pterun_operator* product = OperatorRegistry().Find(product_name);
    const DeclaredShape* weight = FloatShape(graph_, pack_inputs[0]);
    if (!pack || !product || !weight || weight->is_dynamic || !HasOneFloatOutput(graph_, node) ||
        !std::ranges::all_of(pack_inputs, [&](ValueId id) { return IsFixed(id); })) {
      return false;
    }
    const auto [packed, is_new] = packed_.try_emplace(Identify(pack_inputs));
    if (is_new) {
      packed->second = AddFloatTensor(graph_);
      nodes_.push_back(CallFor(node, pack, std::move(pack_inputs), {packed->second}));
    }
    node.op = product;
    node.inputs.assign(fused::kShared, none_);
    node.inputs[fused::kInput] = input;
    node.inputs[fused::kPacked] = packed->second;
    node.inputs[fused::kWeightSizes] = graph_.AddInts(weight->sizes);
    node.inputs[fused::kBias] = bias;
    node.inputs[fused::kActivation] = graph_.AddInt(int64_t(fused::Activation::kNone));
    return true;
  }

  // Equal for equal contents. An unrolled loop transposes its weight afresh for each product, and
  // must still hold one packed copy.
  std::vector<int64_t> Identify(const std::vector<ValueId>& pack_inputs) const {
    std::vector<int64_t> key;
    for (const ValueId id : pack_inputs) {
      const TensorValue* tensor = graph_.tensor(id);
      if (tensor && tensor->storage) {
        key.insert(key.end(), {0, int64_t(tensor->storage.get()), tensor->byte_offset,
                               tensor->strides.size()});
        key.insert(key.end(), tensor->shape->sizes.begin(), tensor->shape->sizes.end());
        key.insert(key.end(), tensor->strides.begin(), tensor->strides.end());
      } else if (const auto number = graph_.ConstantNumber(id)) {
        key.insert(key.end(), {1, std::bit_cast<int64_t>(*number)});
      } else {
        key.insert(key.end(), {2, id});
      }
    }
    return key;
  }

  Graph& graph_;
  const Usage usage_;
  std::vector<bool> is_fixed_;
  const ValueId none_;
  std::vector<Node> nodes_;
  std::map<std::vector<int64_t>, ValueId> packed_;
};

}  // namespace

void PackWeights(Graph& graph) { Packer(graph).PackAll(); }

}  // namespace pterun
