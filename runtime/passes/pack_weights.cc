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
  Packer(Graph& graph, bool allows_bfloat16)
      : graph_(graph),
        allows_bfloat16_(allows_bfloat16),
        usage_(graph),
        is_fixed_(graph.values.size()),
        none_(graph.AddNone()),
        false_(graph.AddBool(false)),
        true_(graph.AddBool(true)) {}

  void PackAll() {
    for (Node& node : graph_.nodes) {
      if (node.kind != Node::Kind::kCall) packed_.clear();  // A jump may skip an earlier packing.
      Pack(node);
      NoteRepeatedMatrix(node);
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

  // The sizes of a fixed tensor. Empty for any other value.
  Dims FixedSizes(ValueId id) const {
    const DeclaredShape* shape = ShapeOf(graph_, id);
    return shape && !shape->is_dynamic && IsFixed(id) ? shape->sizes : Dims();
  }

  void Pack(Node& node) {
    const std::vector<ValueId> in = node.inputs;
    if (node.Calls(kAtenConvolution)) {
      if (Rewrite(node, fused::kPackConvolution,
                  {in[conv::kWeight], in[conv::kGroups], in[conv::kTransposed]},
                  FixedSizes(in[conv::kWeight]), fused::kConvolution, in[conv::kInput],
                  in[conv::kBias])) {
        node.inputs.push_back(false_);  // kAllowsWinograd
        node.inputs.push_back(none_);   // kFactors
        node.inputs.insert(node.inputs.end(), in.begin() + conv::kStride, in.end());
      }
    } else if (node.Calls("aten::bmm.out")) {
      if (const auto matrix = RepeatedMatrix(in[1])) PackMatrix(node, in[0], *matrix, none_);
    } else if (node.Calls("aten::mm.out") && FixedSizes(in[1]).size() == 2) {
      PackMatrix(node, in[0], in[1], none_);
    } else if (node.Calls("aten::linear.out") && FixedSizes(in[1]).size() == 2) {
      PackMatrix(node, in[0], in[1], in[2], /*is_transposed=*/true);
    } else if (node.Calls("aten::addmm.out") && FixedSizes(in[2]).size() == 2 &&
               graph_.ConstantNumber(in[3]) == 1.0 && graph_.ConstantNumber(in[4]) == 1.0) {
      PackMatrix(node, in[1], in[2], in[0]);
    }
  }

  // If the value holds nothing but copies of one fixed matrix: a tensor that starts with it.
  std::optional<ValueId> RepeatedMatrix(ValueId id) const {
    if (const auto found = repeats_.find(id); found != repeats_.end()) return found->second;
    const Dims sizes = FixedSizes(id);
    const bool is_one = sizes.size() == 2 ||
                        (sizes.size() == 3 && (sizes[0] == 1 || (sizes[0] > 1 && Repeats(id))));
    return is_one ? std::optional(id) : std::nullopt;
  }

  // Whether a constant is an expansion along its first axis, which folding has left as a view.
  bool Repeats(ValueId id) const {
    return graph_.IsConstant(id) && graph_.tensor(id)->strides[0] == 0;
  }

  // Under dynamic shapes, exporters expand a weight over the batch and then view the result.
  void NoteRepeatedMatrix(const Node& node) {
    const bool expands = node.Calls("aten::expand_copy.out");
    if ((!expands && !IsView(node)) || node.outputs.size() != 1) return;
    const std::optional<ValueId> matrix = RepeatedMatrix(node.inputs[0]);
    if (!matrix || !usage_.IsStable(node.outputs[0])) return;
    const Dims sizes = FixedSizes(*matrix);
    for (const int back : {0, 1}) {
      const std::optional<double> size = ItemFromEnd(graph_, node.inputs[1], back);
      if (size != double(sizes[sizes.size() - 1 - back]) && !(expands && size == -1.0)) return;
    }
    repeats_[node.outputs[0]] = *matrix;
  }

  void PackMatrix(Node& node, ValueId input, ValueId weight, ValueId bias,
                  bool is_transposed = false) {
    const Dims stored = FixedSizes(weight);
    Dims sizes = DimSpan(stored).last(2);
    if (is_transposed) std::swap(sizes[0], sizes[1]);
    if (!graph_.IsNone(bias) && !HasStaticShape(graph_, bias, {sizes[1]})) return;
    if (Rewrite(node, fused::kPackMatrix, {weight, is_transposed ? true_ : false_}, sizes,
                fused::kLinear, input, bias)) {
      node.inputs.push_back(none_);
    }
  }

  // Gives the node the fused operator and its shared inputs. The weight is `pack_inputs[0]`.
  bool Rewrite(Node& node, const char* pack_name, std::vector<ValueId> pack_inputs,
               const Dims& weight_sizes, const char* product_name, ValueId input, ValueId bias) {
    const pterun_operator* pack = OperatorRegistry().Find(pack_name);
    const pterun_operator* product = OperatorRegistry().Find(product_name);
    const std::optional<DType> dtype = PackableOutput(graph_, node);
    if (!pack || !product || !dtype || !HasDType(graph_, pack_inputs[0], *dtype) ||
        weight_sizes.empty() ||
        !std::ranges::all_of(pack_inputs, [&](ValueId id) { return IsFixed(id); })) {
      return false;
    }
    const ValueId in_bfloat16 = allows_bfloat16_ || dtype == PTERUN_BFLOAT16 ? true_ : false_;
    pack_inputs.push_back(in_bfloat16);
    const auto [packed, is_new] = packed_.try_emplace(Identify(pack_inputs));
    if (is_new) {
      packed->second = AddFloatTensor(graph_);
      nodes_.push_back(CallFor(node, pack, std::move(pack_inputs), {packed->second}));
    }
    node.op = product;
    node.inputs.assign(fused::kShared, none_);
    node.inputs[fused::kInput] = input;
    node.inputs[fused::kPacked] = packed->second;
    node.inputs[fused::kWeightSizes] = graph_.AddInts(weight_sizes);
    node.inputs[fused::kBias] = bias;
    node.inputs.push_back(in_bfloat16);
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
                               tensor->dtype, tensor->strides.size()});
        key.insert(key.end(), tensor->shape->sizes.begin(), tensor->shape->sizes.end());
        key.insert(key.end(), tensor->strides.begin(), tensor->strides.end());
      } else if (const auto number = graph_.ConstantNumber(id)) {
        key.insert(key.end(), {1, std::bit_cast<int64_t>(*number)});
      } else if (graph_.IsConstant(id) && graph_.values[id].kind() == PTERUN_KIND_BOOL) {
        key.insert(key.end(), {3, graph_.values[id].literal.as.boolean});
      } else {
        key.insert(key.end(), {2, id});
      }
    }
    return key;
  }

  Graph& graph_;
  const bool allows_bfloat16_;
  const Usage usage_;
  std::vector<bool> is_fixed_;
  const ValueId none_;
  const ValueId false_;
  const ValueId true_;
  std::vector<Node> nodes_;
  std::map<std::vector<int64_t>, ValueId> packed_;
  std::map<ValueId, ValueId> repeats_;  // What RepeatedMatrix() gives for computed values.
};

}  // namespace

void PackWeights(Graph& graph, const Target& target) {
  Packer(graph, target.precision == PTERUN_PRECISION_BF16).PackAll();
}

}  // namespace pterun
