#include <utility>

#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/support/fused_operators.h"

namespace pterun {
namespace {

// Grows a packed product over the calls that follow it. Each Absorb function takes the call that
// alone reads the product's result, and changes the product only if it returns true.
class Epilogue {
 public:
  Epilogue(Graph& graph, Node& product) : graph_(graph), product_(product), in_(product.inputs) {}

  bool Absorb(const Node& next) {
    if (PackableOutput(graph_, next) != PackableOutput(graph_, product_)) return false;
    if (next.Calls("aten::add.out")) return AbsorbAddition(next);
    if (next.inputs.empty() || next.inputs[0] != product_.outputs[0]) return false;
    if (next.Calls("aten::relu.out")) return AbsorbClamp(graph_.AddDouble(0), graph_.AddNone());
    if (next.Calls("aten::hardtanh.out") || next.Calls("aten::clamp.out")) {
      return AbsorbClamp(next.inputs[1], next.inputs[2]);
    }
    if (next.Calls("aten::gelu.out")) return AbsorbGelu(graph_.values[next.inputs[1]].string);
    return IsView(next) && AbsorbView(next.inputs[1]);
  }

 private:
  bool IsActivated() const {
    return graph_.ConstantNumber(in_[fused::kActivation]) != double(fused::Activation::kNone);
  }
  bool IsClamped() const {
    return !graph_.IsNone(in_[fused::kMin]) || !graph_.IsNone(in_[fused::kMax]);
  }

  bool AbsorbView(ValueId shape) {
    if (!product_.Calls(fused::kLinear) || !graph_.IsNone(in_[fused::kResidual])) return false;
    in_[fused::kShape] = shape;
    return true;
  }

  bool AbsorbAddition(const Node& add) {
    const ValueId result = product_.outputs[0];
    if (add.inputs[0] != result && add.inputs[1] != result) return false;
    const ValueId other = add.inputs[add.inputs[0] == result ? 1 : 0];
    if (IsActivated() || IsClamped() || !graph_.IsNone(in_[fused::kResidual]) ||
        graph_.ConstantNumber(add.inputs[2]) != 1.0 ||
        !HasDType(graph_, other, graph_.tensor(result)->dtype)) {
      return false;
    }
    if (CanBeBias(other)) {
      in_[fused::kBias] = other;
      return true;
    }
    // A residual that broadcasts is right but gains nothing.
    const DeclaredShape *own = ShapeOf(graph_, result), *others = ShapeOf(graph_, other);
    if (own && others && own->sizes != others->sizes) return false;
    in_[fused::kResidual] = other;
    return true;
  }

  bool CanBeBias(ValueId id) const {
    if (!product_.Calls(fused::kLinear) || !graph_.IsNone(in_[fused::kBias])) return false;
    const DeclaredShape* shape = ShapeOf(graph_, id);
    if (!shape || shape->is_dynamic || shape->sizes.size() != 1) return false;
    const auto ends_in_its_size = [&](ValueId sizes) {
      return ItemFromEnd(graph_, sizes, 0) == double(shape->sizes[0]);
    };
    return ends_in_its_size(in_[fused::kWeightSizes]) &&
           (graph_.IsNone(in_[fused::kShape]) || ends_in_its_size(in_[fused::kShape]));
  }

  bool AbsorbClamp(ValueId min, ValueId max) {
    const auto is_plain = [&](ValueId bound) {
      const std::optional<double> number = graph_.ConstantNumber(bound);
      return graph_.IsNone(bound) || (number && *number == *number);
    };
    if (IsActivated() || IsClamped() || !is_plain(min) || !is_plain(max)) return false;
    in_[fused::kMin] = min;
    in_[fused::kMax] = max;
    return true;
  }

  bool AbsorbGelu(const std::string& approximation) {
    if (IsActivated() || (approximation != "none" && approximation != "tanh")) return false;
    const auto kind =
        approximation == "none" ? fused::Activation::kGelu : fused::Activation::kGeluTanh;
    in_[fused::kActivation] = graph_.AddInt(int64_t(kind));
    return true;
  }

  Graph& graph_;
  Node& product_;
  std::vector<ValueId>& in_;
};

}  // namespace

// The product moves down to the place of the call that it absorbs, where the residual and the
// view's sizes exist. The walk meets it again there and tries the call after that.
void FuseEpilogues(Graph& graph) {
  const Usage usage(graph);
  for (Node& product : graph.nodes) {
    if (!product.Calls(fused::kConvolution) && !product.Calls(fused::kLinear)) continue;
    if (!PackableOutput(graph, product) || !usage.ReadsStableValues(graph, product)) continue;
    const int reader = usage.SoleReader(product.outputs[0]);
    if (reader < 0) continue;
    Node& next = graph.nodes[reader];
    if (!Epilogue(graph, product).Absorb(next)) continue;
    product.outputs = next.outputs;
    next = std::exchange(product, {});
  }
}

}  // namespace pterun
