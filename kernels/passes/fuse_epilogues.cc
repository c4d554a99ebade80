#include <cmath>
#include <utility>

#include "kernels/passes/formula.h"
#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Grows a packed product over the calls that follow it. Each Absorb function takes the call that
// alone reads the product's result, and changes the product only if it returns true.
class Epilogue {
 public:
  Epilogue(Graph& graph, Node& product, bool takes_any_function)
      : graph_(graph), product_(product), takes_any_function_(takes_any_function) {}

  bool Absorb(const Node& next) {
    if (next.outputs.size() != 1 || next.inputs.empty() ||
        graph_.DTypeOf(next.outputs[0]) != dtype_) {
      return false;
    }
    const std::optional<Bounds> bounds = BoundsOf(next);
    if (dtype_ == PTERUN_INT8) {
      return bounds && next.input("self") == product_.outputs[0] && AbsorbInt8Clamp(*bounds);
    }
    if (next.Calls(fused::kElementwise)) return AbsorbChain(next);
    if (next.Calls("aten::add.out")) return AbsorbAddition(next);
    if (next.inputs[0] != product_.outputs[0]) return false;
    if (const std::optional<Bounds> plain = PlainBoundsOf(graph_, next)) {
      return AbsorbClamp(plain->min, plain->max);
    }
    if (bounds) return false;
    if (next.Has(traits::kReshape)) return AbsorbView(next.input("size"));
    return takes_any_function_ && AbsorbFunction(next);
  }

 private:
  bool IsActivated() const { return !graph_.IsNone(product_.input("activation")); }
  bool IsClamped() const {
    return !graph_.IsNone(product_.input("min")) || !graph_.IsNone(product_.input("max"));
  }

  bool AbsorbView(ValueId shape) {
    if (!product_.Calls(fused::kLinear) || !graph_.IsNone(product_.input("residual"))) return false;
    product_.input("shape") = shape;
    return true;
  }

  bool AbsorbAddition(const Node& add) {
    const ValueId result = product_.outputs[0];
    if (add.input("self") != result && add.input("other") != result) return false;
    const ValueId other = add.input(add.input("self") == result ? "other" : "self");
    if (IsActivated() || IsClamped() || !graph_.IsNone(product_.input("residual")) ||
        graph_.Number(add.input("alpha")) != 1.0 || graph_.DTypeOf(other) != dtype_) {
      return false;
    }
    if (CanBeBias(other)) {
      product_.input("bias") = other;
      return true;
    }
    if (IsDepthwise() && EndsChain(other, add)) return false;
    // A residual that broadcasts is right but gains nothing.
    const Shape *own = graph_.ShapeOf(result), *others = graph_.ShapeOf(other);
    if (own && others && Product(own->sizes) != Product(others->sizes)) return false;
    product_.input("residual") = other;
    return true;
  }

  bool IsDepthwise() const {
    const ValueId sizes = product_.input("weight_sizes");
    return product_.Calls(fused::kConvolution) && graph_.Number(product_.input("groups")) > 1 &&
           graph_.ItemFromEnd(sizes, graph_.Items(sizes).size() - 2) == 1.0;
  }

  // Then the addition costs that chain next to nothing, and a depthwise kernel more.
  bool EndsChain(ValueId id, const Node& add) const {
    const int source = graph_.DefinitionInBlockOf(int(&add - graph_.nodes.data()), id);
    return source >= 0 && graph_.reads(id) == 1 && FormulaOf(graph_, graph_.nodes[source]);
  }

  bool CanBeBias(ValueId id) const {
    if (!product_.Calls(fused::kLinear) || !graph_.IsNone(product_.input("bias"))) return false;
    const Shape* shape = graph_.ShapeOf(id);
    if (!shape || shape->is_dynamic || shape->sizes.size() != 1) return false;
    const auto ends_in_its_size = [&](ValueId sizes) {
      return graph_.ItemFromEnd(sizes, 0) == double(shape->sizes[0]);
    };
    return ends_in_its_size(product_.input("weight_sizes")) &&
           (graph_.IsNone(product_.input("shape")) || ends_in_its_size(product_.input("shape")));
  }

  bool AbsorbClamp(ValueId min, ValueId max) {
    if (IsActivated() || IsClamped()) return false;
    product_.input("min") = min;
    product_.input("max") = max;
    return true;
  }

  // A bound outside int8 would wrap.
  bool AbsorbInt8Clamp(const Bounds& bounds) {
    const auto fits = [&](ValueId bound) {
      const double number = graph_.Number(bound).value_or(NAN);
      return graph_.IsNone(bound) || (number >= INT8_MIN && number <= INT8_MAX);
    };
    return fits(bounds.min) && fits(bounds.max) && AbsorbClamp(bounds.min, bounds.max);
  }

  bool AbsorbChain(const Node& call) {
    if (IsActivated() || graph_.Items(call.input("inputs")) != product_.outputs) return false;
    product_.input("activation") = call.input("steps");
    return true;
  }

  bool AbsorbFunction(const Node& call) {
    const std::optional<Formula> formula = FormulaOf(graph_, call, dtype_);
    if (IsActivated() || !formula || formula->Reads() != product_.outputs) return false;
    std::vector<chain::Step> steps;
    for (const auto& [op, tensor, constant] : formula->terms) {
      steps.push_back({op, tensor == Formula::kNoTensor ? chain::kNoSlot : 0, constant});
    }
    product_.input("activation") = AddSteps(graph_, steps);
    return true;
  }

  Graph& graph_;
  Node& product_;
  const DType dtype_ = *graph_.OutputDType(product_);
  const bool takes_any_function_;
};

bool IsProduct(const Graph& graph, const Node& node) {
  if (node.Calls(quantized::kInt8Convolution) || node.Calls(quantized::kInt8Linear)) {
    return graph.OutputDType(node) == PTERUN_INT8;
  }
  return (node.Calls(fused::kConvolution) || node.Calls(fused::kGatedConvolution) ||
          node.Calls(fused::kLinear) || node.Calls(quantized::kLinear)) &&
         graph.OutputDType(node) && fused::IsPackable(*graph.OutputDType(node));
}

// The product moves down to the place of the call that it absorbs, where the residual and the
// view's sizes exist. The walk meets it again there and tries the call after that.
void Fuse(Graph& graph, bool takes_any_function) {
  for (Node& product : graph.nodes) {
    if (!IsProduct(graph, product)) continue;
    const int reader = graph.SoleReader(product.outputs[0]);
    if (reader < 0 || !graph.ReadsStableValues(product)) continue;
    Node& next = graph.nodes[reader];
    if (!Epilogue(graph, product, takes_any_function).Absorb(next)) continue;
    product.outputs = next.outputs;
    next = std::exchange(product, {});
  }
}

}  // namespace

void FuseEpilogues(Graph& graph) { Fuse(graph, false); }

void FuseActivations(Graph& graph) { Fuse(graph, true); }

}  // namespace pterun::cpu
