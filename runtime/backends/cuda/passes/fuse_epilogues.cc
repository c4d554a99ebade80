#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "runtime/backends/cuda/device/decoding.h"
#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/passes/passes.h"

namespace pterun::cuda {
namespace {

// Grows a copy of a product over the calls that follow it. Each Absorb function changes that only
// if it returns true.
class Grower {
 public:
  Grower(Graph& graph, int index)
      : graph_(graph), product_(graph.nodes[index]), place_(index), replaced_{index} {}

  // The product moves to the place of the last call that it takes, where its new inputs exist. A
  // view costs no launch, so it is taken only along with a call after it.
  void Grow() {
    while (graph_.ReadsStableValues(product_)) {
      const int reader = graph_.reads(result()) == 2 ? FindSilu() : graph_.SoleReader(result());
      if (reader < 0) return;
      const Node& next = graph_.nodes[reader];
      if (!next.op || graph_.OutputDType(next) != dtype_ || !Absorb(next)) return;
      product_.outputs = next.outputs;
      place_ = reader;
      replaced_.push_back(reader);
      if (next.Has(traits::kReshape)) continue;
      for (const int index : replaced_) graph_.nodes[index] = {};
      graph_.nodes[reader] = product_;
      replaced_ = {reader};
    }
  }

 private:
  ValueId result() const { return product_.outputs[0]; }
  bool Has(const char* name) const { return !graph_.IsNone(product_.input(name)); }
  bool IsBent() const { return Has("min") || Has("max") || Has("activation"); }

  // The node that gives result * sigmoid(result), or -1. The sigmoid comes soon after the result.
  int FindSilu() {
    constexpr int kReach = 64;
    for (int index = place_ + 1; index < std::min<int>(place_ + kReach, std::ssize(graph_.nodes));
         ++index) {
      const Node& gate = graph_.nodes[index];
      if (!gate.Calls("aten::sigmoid.out") || gate.inputs[0] != result()) continue;
      if (graph_.OutputDType(gate) != dtype_ || graph_.DefinitionInBlockOf(index, result()) < 0) {
        return -1;
      }
      const int reader = graph_.SoleReader(gate.outputs[0]);
      if (reader < 0 || !graph_.nodes[reader].Calls("aten::mul.out")) return -1;
      if (std::ranges::count(graph_.nodes[reader].inputs, result()) != 1) return -1;
      sigmoid_ = index;
      return reader;
    }
    return -1;
  }

  bool Absorb(const Node& next) {
    if (const int sigmoid = std::exchange(sigmoid_, -1); sigmoid >= 0) {
      if (!AbsorbActivation(Activation::kSilu)) return false;
      replaced_.push_back(sigmoid);
      return true;
    }
    if (next.Calls("aten::add.out")) return AbsorbAddition(next);
    if (next.inputs.empty() || next.inputs[0] != result()) return false;
    if (next.Calls("aten::relu.out")) return AbsorbClamp(graph_.AddDouble(0), graph_.None());
    if (next.Calls("aten::clamp.out")) return AbsorbClamp(next.input("min"), next.input("max"));
    if (next.Calls("aten::hardtanh.out")) {
      return AbsorbClamp(next.input("min_val"), next.input("max_val"));
    }
    if (next.Calls("aten::gelu.out")) {
      const std::string_view kind = graph_.String(next.input("approximate"));
      if (kind == "none") return AbsorbActivation(Activation::kGelu);
      return kind == "tanh" && AbsorbActivation(Activation::kGeluTanh);
    }
    return next.Has(traits::kReshape) && AbsorbView(next.input("size"));
  }

  bool AbsorbView(ValueId shape) {
    if (product_.Calls(fused::kConvolution) || Has("residual")) return false;
    product_.input("shape") = shape;
    return true;
  }

  bool AbsorbAddition(const Node& add) {
    if (add.input("self") != result() && add.input("other") != result()) return false;
    const ValueId other = add.input(add.input("self") == result() ? "other" : "self");
    if (IsBent() || Has("residual") || graph_.Number(add.input("alpha")) != 1.0 ||
        graph_.DTypeOf(other) != dtype_) {
      return false;
    }
    if (CanBeBias(other)) {
      product_.input("bias") = other;
      return true;
    }
    // A residual that broadcasts is right, but costs the launch that it would save.
    const Shape *own = graph_.ShapeOf(result()), *others = graph_.ShapeOf(other);
    if (own && others && Product(own->sizes) != Product(others->sizes)) return false;
    product_.input("residual") = other;
    return true;
  }

  bool CanBeBias(ValueId id) const {
    if (product_.Calls(fused::kConvolution) || Has("bias") || !shape_ || shape_->sizes.empty()) {
      return false;
    }
    const int64_t columns = shape_->sizes[shape_->sizes.size() - 1];
    return graph_.StaticSizes(id) == Dims{columns} &&
           (!Has("shape") || graph_.ItemFromEnd(product_.input("shape"), 0) == double(columns));
  }

  bool AbsorbClamp(ValueId min, ValueId max) {
    const auto is_plain = [&](ValueId bound) {
      return graph_.IsNone(bound) || !std::isnan(graph_.Number(bound).value_or(NAN));
    };
    if (IsBent() || !is_plain(min) || !is_plain(max)) return false;
    product_.input("min") = min;
    product_.input("max") = max;
    return true;
  }

  bool AbsorbActivation(Activation activation) {
    if (Has("activation")) return false;
    product_.input("activation") = graph_.AddInt(int64_t(activation));
    return true;
  }

  Graph& graph_;
  Node product_;
  const std::optional<DType> dtype_ = graph_.OutputDType(product_);
  const Shape* const shape_ = graph_.ShapeOf(result());  // Before any view.
  int place_;
  std::vector<int> replaced_;  // The nodes that `product_` stands for.
  int sigmoid_ = -1;
};

}  // namespace

void FuseEpilogues(Graph& graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    const bool is_product = node.Calls(fused::kLinear) || node.Calls(fused::kConvolution) ||
                            node.Calls(fused::kQuantizedLinear);
    // One that has a view is met here for the second time.
    if (is_product && graph.OutputDType(node) && graph.IsNone(node.input("shape"))) {
      Grower(graph, index).Grow();
    }
  }
}

// A later layer moves up to the first, so all its inputs but the shared one must be constants.
void JoinQuantizedLayers(Graph& graph) {
  using Key = std::tuple<ValueId, double, double, DType>;
  std::map<Key, int> open;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    if (!node.Calls(fused::kQuantizedLinear) || node.outputs.size() != 1) continue;
    const double depth = graph.Number(node.input("in_features")).value_or(NAN);
    const double axes = graph.Number(node.input("rounded_axes")).value_or(NAN);
    const std::optional<DType> dtype = graph.DTypeOf(node.input("weight"));
    if (std::isnan(depth + axes) || !dtype || !graph.IsStable(node.input("input"))) continue;

    const auto [found, is_first] =
        open.try_emplace({node.input("input"), depth, axes, *dtype}, index);
    Node& first = graph.nodes[found->second];
    const auto layer = std::span(node.inputs).subspan(fused::kFirstLayer, fused::kLayerInputs);
    if (is_first || std::ssize(first.outputs) == products::kMaxLayers ||
        graph.DefinitionInBlockOf(index, first.outputs[0]) < 0 ||
        !graph.IsStable(node.outputs[0]) ||
        !std::ranges::all_of(layer, [&](ValueId id) { return graph.IsConstant(id); })) {
      found->second = index;
      continue;
    }
    std::ranges::copy(layer,
                      &first.inputs[fused::kFirstLayer + first.outputs.size() * layer.size()]);
    first.outputs.push_back(node.outputs[0]);
    node = {};
  }
}

}  // namespace pterun::cuda
