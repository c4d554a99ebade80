#include <cmath>
#include <utility>

#include "runtime/passes/formula.h"
#include "runtime/passes/passes.h"
#include "runtime/passes/rewrite.h"
#include "runtime/support/quantized_operators.h"

namespace pterun {
namespace {

// Grows a packed product over the calls that follow it. Each Absorb function takes the call that
// alone reads the product's result, and changes the product only if it returns true.
class Epilogue {
 public:
  Epilogue(Graph& graph, Node& product, bool takes_any_function)
      : graph_(graph),
        product_(product),
        in_(product.inputs),
        takes_any_function_(takes_any_function) {}

  bool Absorb(const Node& next) {
    if (next.outputs.size() != 1 || next.inputs.empty() ||
        !HasDType(graph_, next.outputs[0], dtype_)) {
      return false;
    }
    const bool clamps = next.Calls("aten::hardtanh.out") || next.Calls("aten::clamp.out");
    if (dtype_ == PTERUN_INT8) return clamps && AbsorbInt8Clamp(next);
    if (next.Calls(chain::kElementwise)) return AbsorbChain(next);
    if (next.Calls("aten::add.out")) return AbsorbAddition(next);
    if (next.inputs[0] != product_.outputs[0]) return false;
    if (next.Calls("aten::relu.out")) return AbsorbClamp(graph_.AddDouble(0), graph_.AddNone());
    if (clamps) return AbsorbClamp(next.inputs[1], next.inputs[2]);
    if (IsView(next)) return AbsorbView(next.inputs[1]);
    return takes_any_function_ && AbsorbFunction(next);
  }

 private:
  bool IsActivated() const { return !graph_.IsNone(in_[fused::kActivation]); }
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
    if (own && others && Product(own->sizes) != Product(others->sizes)) return false;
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

  // A bound outside int8 would wrap.
  bool AbsorbInt8Clamp(const Node& clamp) {
    const auto fits = [&](ValueId bound) {
      const double number = graph_.ConstantNumber(bound).value_or(NAN);
      return graph_.IsNone(bound) || (number >= INT8_MIN && number <= INT8_MAX);
    };
    return clamp.inputs[0] == product_.outputs[0] && fits(clamp.inputs[1]) &&
           fits(clamp.inputs[2]) && AbsorbClamp(clamp.inputs[1], clamp.inputs[2]);
  }

  bool AbsorbChain(const Node& call) {
    if (IsActivated() || graph_.values[call.inputs[0]].items != product_.outputs) return false;
    in_[fused::kActivation] = call.inputs[1];
    return true;
  }

  bool AbsorbFunction(const Node& call) {
    const std::optional<Formula> formula = FormulaOf(graph_, call, dtype_);
    if (IsActivated() || !formula || formula->Reads() != product_.outputs) return false;
    std::vector<chain::Step> steps;
    for (const auto& [op, tensor, constant] : formula->terms) {
      steps.push_back({op, tensor == Formula::kNoTensor ? chain::kNoSlot : 0, constant});
    }
    in_[fused::kActivation] = AddSteps(graph_, steps);
    return true;
  }

  Graph& graph_;
  Node& product_;
  std::vector<ValueId>& in_;
  const DType dtype_ = graph_.tensor(product_.outputs[0])->dtype;
  const bool takes_any_function_;
};

bool IsProduct(const Graph& graph, const Node& node) {
  if (node.Calls(quantized::kInt8Convolution) || node.Calls(quantized::kInt8Linear)) {
    return node.outputs.size() == 1 && HasDType(graph, node.outputs[0], PTERUN_INT8);
  }
  return (node.Calls(fused::kConvolution) || node.Calls(fused::kLinear) ||
          node.Calls(quantized::kLinear)) &&
         PackableOutput(graph, node);
}

// The product moves down to the place of the call that it absorbs, where the residual and the
// view's sizes exist. The walk meets it again there and tries the call after that.
void Fuse(Graph& graph, bool takes_any_function) {
  const Usage usage(graph);
  for (Node& product : graph.nodes) {
    if (!IsProduct(graph, product) || !usage.ReadsStableValues(graph, product)) continue;
    const int reader = usage.SoleReader(product.outputs[0]);
    if (reader < 0) continue;
    Node& next = graph.nodes[reader];
    if (!Epilogue(graph, product, takes_any_function).Absorb(next)) continue;
    product.outputs = next.outputs;
    next = std::exchange(product, {});
  }
}

}  // namespace

void FuseEpilogues(Graph& graph) { Fuse(graph, false); }

void FuseActivations(Graph& graph) { Fuse(graph, true); }

}  // namespace pterun
