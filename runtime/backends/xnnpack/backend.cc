#include <cmath>

#include "pterun/backend_xnnpack.h"
#include "runtime/backends/xnnpack/nodes.h"

namespace pterun::xnnpack {

std::optional<double> Node::min() const {
  const xnn::OutputMinMax* bounds = stored.output_min_max();
  if (!bounds || bounds->output_min() == -INFINITY) return std::nullopt;
  return bounds->output_min();
}

std::optional<double> Node::max() const {
  const xnn::OutputMinMax* bounds = stored.output_min_max();
  if (!bounds || bounds->output_max() == INFINITY) return std::nullopt;
  return bounds->output_max();
}

void Node::Finish(uint32_t output, const Operand& result) const {
  if (!is_bounded()) return values.Write(output, result);
  values.Write(output, result.With(graph.Map("aten::clamp.out", result.term, {min(), max()})));
}

namespace {

// With no default case, a kind that the schema gains stops the build.
void TranslateNode(const Node& node) {
  using enum xnn::XNodeUnion;
  if (!node.stored.xnode_union() || node.stored.xnode_union_type() == NONE)
    Malformed("it is empty");
  CheckFlags(node.stored);
  switch (node.stored.xnode_union_type()) {
    case XNNAbs: return Unary(node, "aten::abs.out");
    case XNNAdd: return Add(node);
    case XNNApproxGelu: return Unary(node, "aten::gelu.out", {"tanh"});
    case XNNArgMaxPooling2d: return ArgMaxPool(node);
    case XNNAvgPooling2d: return AveragePool(node);
    case XNNBatchMatrixMultiply: return BatchProduct(node);
    case XNNCeiling: return Unary(node, "aten::ceil.out");
    case XNNClamp: return Clamp(node);
    case XNNConcatenate2: return Concatenate(node, 2);
    case XNNConcatenate3: return Concatenate(node, 3);
    case XNNConcatenate4: return Concatenate(node, 4);
    case XNNConcatenate5: return Concatenate(node, 5);
    case XNNConv2d: return Convolution(node, /*is_depthwise=*/false);
    case XNNConvTranspose2d: return TransposedConvolution(node);
    case XNNConvert: return Convert(node);
    case XNNCopy: return Copy(node);
    case XNNCos: return Unary(node, "aten::cos.out");
    case XNNDepthwiseConv2d: return Convolution(node, /*is_depthwise=*/true);
    case XNNDiv: return Binary(node, "aten::div.out");
    case XNNELU: return Elu(node);
    case XNNExp: return Unary(node, "aten::exp.out");
    case XNNFloor: return Unary(node, "aten::floor.out");
    case XNNFullyConnected: return FullyConnected(node);
    case XNNGelu: return Unary(node, "aten::gelu.out", {"none"});
    case XNNGlobalAvgPooling2d: return GlobalAveragePool(node);
    case XNNHardswish: return Hardswish(node);
    case XNNLeakyReLU: return LeakyRelu(node);
    case XNNLog: return Unary(node, "aten::log.out");
    case XNNMaxPooling2d: return MaxPool(node);
    case XNNMaximum: return Binary(node, "aten::maximum.out");
    case XNNMinimum: return Binary(node, "aten::minimum.out");
    case XNNMultiply: return Binary(node, "aten::mul.out");
    case XNNNegate: return Unary(node, "aten::neg.out");
    case XNNPReLU: return Prelu(node);
    case XNNReciprocalSquareRoot: return Unary(node, "aten::rsqrt.out");
    case XNNScaledDotProductAttention: return Attention(node);
    case XNNSigmoid: return Unary(node, "aten::sigmoid.out");
    case XNNSin: return Unary(node, "aten::sin.out");
    case XNNSoftmax: return Softmax(node);
    case XNNSquare: return Unary(node, "aten::pow.Tensor_Scalar_out", {2});
    case XNNSquareRoot: return Unary(node, "aten::sqrt.out");
    case XNNStaticConstantPad: return Pad(node);
    case XNNStaticReshape: return Reshape(node);
    case XNNStaticResizeBilinear2D: return ResizeBilinear(node);
    case XNNStaticSlice: return Slice(node);
    case XNNStaticTranspose: return Transpose(node);
    case XNNSubtract: return Binary(node, "aten::sub.out", {1});
    case XNNTanh: return Unary(node, "aten::tanh.out");
    case NONE: break;
  }
}

pterun_error* Translate(const pterun_delegate* delegate, pterun_graph* graph, void*) {
  return Guard([&] {
    const Blob blob(*delegate, graph);
    Builder builder(graph);
    Values values(blob, {delegate->arguments, delegate->argument_count}, builder);
    for (int index = 0; const xnn::XNode* node : *blob.root().xnodes()) {
      const std::string_view kind = xnn::EnumNameXNodeUnion(node->xnode_union_type());
      WithContext([&] { return Text(kind, kind.empty() ? "" : " ", "(node ", index, ")"); },
                  [&] { TranslateNode({*node, values, builder}); });
      ++index;
    }
    values.Export();
  });
}

constexpr pterun_backend kBackend = {"XnnpackBackend", Translate, nullptr};

[[maybe_unused]] const bool kAtLoad = (pterun_plugin_start(pterun_register_backend_xnnpack), true);

}  // namespace
}  // namespace pterun::xnnpack

pterun_error* pterun_register_backend_xnnpack(void) {
  return pterun_register_backend(&pterun::xnnpack::kBackend);
}
