#include <utility>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Each function rewrites one kind of call. It leaves as it is one whose weight has no static shape,
// or that its own operator would refuse.
class Packer {
 public:
  Packer(Graph& graph, Node& node) : graph_(graph), node_(node) {}

  void QuantizedWeightLinear() {
    Linear(quantized::kLinear, {"input", "bias", "min", "max", "rounded_axes"});
  }

  void RequantizingLinear() {
    Linear(quantized::kInt8Linear, {"input", "bias", "min", "max", "factor", "zero_point"});
  }

  void RequantizingConvolution() {
    const Operator* convolution = FindOperator(quantized::kInt8Convolution);
    const Dims sizes = graph_.StaticSizes(node_.input("weight"));
    if (!convolution || sizes.size() != 4 || !HasInt8Rows()) return;
    const std::optional<double> groups = graph_.Number(node_.input("groups"));
    Node call =
        Replacement(convolution, {"input", "bias", "min", "max", "factor", "zero_point", "stride",
                                  "padding", "dilation", "transposed", "output_padding", "groups"});
    call.input("weight_sizes") = graph_.AddInts(Dims{sizes[0], sizes[3], sizes[1], sizes[2]});
    const bool is_depthwise = groups > 1.0 && groups == double(sizes[0]) && sizes[3] == 1;
    const bool is_packed =
        is_depthwise ? PackDepthwise(call)
                     : groups && PackRows(call, node_.input("weight"), node_.input("scales"),
                                          sizes[3], node_.input("groups"));
    if (is_packed) node_ = std::move(call);
  }

  // With no zero points and in float32, it is a product on the weight as it stands.
  void MixedLinear() {
    const Operator *linear = FindOperator(quantized::kLinear),
                   *view = FindOperator("aten::view_copy.out");
    const ValueId weight = node_.input("weight"), scales = node_.input("weight_scales");
    const ValueId input = node_.input("input"), dtype = node_.input("dtype");
    const Dims sizes = graph_.StaticSizes(weight), scale_sizes = graph_.StaticSizes(scales);
    const std::optional<DType> scale_dtype = graph_.DTypeOf(scales);
    if (!linear || !view || !graph_.IsConstant(weight) || !graph_.IsConstant(scales) ||
        graph_.DTypeOf(weight) != PTERUN_INT8 || scale_dtype != PTERUN_FLOAT32 ||
        graph_.DTypeOf(input) != PTERUN_FLOAT32 || !graph_.ShapeOf(input) ||
        graph_.ShapeOf(input)->sizes.size() != 2 || graph_.OutputDType(node_) != PTERUN_FLOAT32 ||
        !graph_.IsNone(node_.input("weight_zero_points")) ||
        !(graph_.IsNone(dtype) || graph_.Number(dtype) == PTERUN_FLOAT32) || sizes.size() != 2 ||
        Product(sizes) == 0 || scale_sizes.empty() || scale_sizes.size() > 2 ||
        scale_sizes[0] != sizes[0]) {
      return;
    }
    const int64_t blocks = scale_sizes.size() == 2 ? scale_sizes[1] : 1;
    if (blocks != 1 && (blocks == 0 || sizes[1] % (8 * blocks) != 0)) return;
    const ValueId rows = graph_.InsertCall(
        node_, view, {{"self", scales}, {"size", graph_.AddInts(Dims{sizes[0], blocks})}},
        *scale_dtype);
    Node call = Replacement(linear, {"input"});
    call.input("weight_sizes") = graph_.AddInts(Dims{sizes[0], sizes[1], blocks, 8});
    call.input("rounded_axes") = graph_.AddInt(0);
    if (PackRows(call, weight, rows, sizes[1], graph_.AddInt(1))) node_ = std::move(call);
  }

 private:
  // Whether the weight is int8, with one scale for each row or for all.
  bool HasInt8Rows() const {
    const Dims scales = graph_.StaticSizes(node_.input("scales"));
    return graph_.DTypeOf(node_.input("weight")) == PTERUN_INT8 && scales.size() == 2 &&
           scales[1] == 1;
  }

  // A call in place of the node, with these of its inputs.
  Node Replacement(const Operator* op, std::initializer_list<const char*> kept) {
    Node call = graph_.CallFor(node_, op, {}, node_.outputs);
    for (const char* name : kept) call.input(name) = node_.input(name);
    return call;
  }

  void Linear(const CpuOperatorName& name, std::initializer_list<const char*> kept) {
    const double features = graph_.Number(node_.input("in_features")).value_or(0);
    if (!(features >= 1 && features <= kMaxBytes)) return;
    const int64_t depth = int64_t(features);
    const Operator* linear = FindOperator(name);
    const ValueId weight = node_.input("weight"), scales = node_.input("scales");
    const Dims sizes = graph_.StaticSizes(weight), scale_sizes = graph_.StaticSizes(scales);
    if (!linear || sizes.size() != 2 || scale_sizes.size() != 2) return;
    const int bits = graph_.DTypeOf(weight) == PTERUN_UINT8 ? 4 : 8;
    Node call = Replacement(linear, kept);
    call.input("weight_sizes") = graph_.AddInts(Dims{sizes[0], depth, scale_sizes[1], bits});
    if (PackRows(call, weight, scales, depth, graph_.AddInt(1))) node_ = std::move(call);
  }

  // These two give the call its packed inputs, and return whether they could.

  bool PackRows(Node& call, ValueId weight, ValueId scales, int64_t depth, ValueId groups) {
    const Operator* pack = FindOperator(quantized::kPack);
    if (!pack) return false;
    call.input("packed") = graph_.AddTensor(PTERUN_FLOAT32);
    call.input("scales") = graph_.AddTensor(*graph_.DTypeOf(scales));
    call.input("totals") = graph_.AddTensor(PTERUN_FLOAT32);
    graph_.InsertBefore(
        node_, graph_.CallFor(node_, pack,
                              {{"weight", weight},
                               {"scales", scales},
                               {"depth", graph_.AddInt(depth)},
                               {"groups", groups}},
                              {call.input("packed"), call.input("scales"), call.input("totals")}));
    return true;
  }

  bool PackDepthwise(Node& call) {
    const Operator* pack = FindOperator(quantized::kPackDepthwise);
    if (!pack) return false;
    call.input("packed") =
        graph_.InsertCall(node_, pack,
                          {{"weight", node_.input("weight")},
                           {"scales", node_.input("scales")},
                           {"bias", std::exchange(call.input("bias"), graph_.None())},
                           {"factor", node_.input("factor")},
                           {"zero_point", node_.input("zero_point")}},
                          PTERUN_FLOAT32);
    return true;
  }

  Graph& graph_;
  Node& node_;
};

}  // namespace

void PackQuantizedWeights(Graph& graph) {
  for (Node& node : graph.nodes) {
    Packer packer(graph, node);
    if (node.Calls("pterun::quantized_weight_linear")) {
      packer.QuantizedWeightLinear();
    } else if (node.Calls("pterun::requantizing_linear")) {
      packer.RequantizingLinear();
    } else if (node.Calls("pterun::requantizing_convolution")) {
      packer.RequantizingConvolution();
    } else if (node.Calls("quantized_decomposed::mixed_linear.out")) {
      packer.MixedLinear();
    }
  }
}

}  // namespace pterun::cpu
