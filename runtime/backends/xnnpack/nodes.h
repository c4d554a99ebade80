// The translation of each kind of node. A function reads the table that the schema gives its kind.
#pragma once

#include "runtime/backends/xnnpack/flags.h"
#include "runtime/backends/xnnpack/values.h"

namespace pterun::xnnpack {

// One node, and what its translation works on.
struct Node {
  const xnn::XNode& stored;
  Values& values;
  Builder& graph;

  template <typename Table>
  const Table& table() const {
    return *static_cast<const Table*>(stored.xnode_union());
  }

  // The bounds of its result, where they are finite.
  std::optional<double> min() const;
  std::optional<double> max() const;
  bool is_bounded() const { return min() || max(); }
  // Null unless the two are stored as the same int8, and there are no bounds.
  const xnn::PerTensorQuant* KeptAsInt8(uint32_t input, uint32_t output) const {
    return !is_bounded() && values.AreStoredAlike(input, output) ? values.Int8(input) : nullptr;
  }
  // Clamps a float32 result to those bounds and writes it.
  void Finish(uint32_t output, const Operand& result) const;
};

// elementwise.cc
void Unary(const Node& node, const OperatorName& name, Arguments others = {});
void Binary(const Node& node, const OperatorName& name, Arguments others = {});
void Add(const Node& node);
void Clamp(const Node& node);
void Convert(const Node& node);
void Elu(const Node& node);
void Hardswish(const Node& node);
void LeakyRelu(const Node& node);
void Prelu(const Node& node);
void Softmax(const Node& node);

// movement.cc
void Concatenate(const Node& node, int count);
void Copy(const Node& node);
void Pad(const Node& node);
void Reshape(const Node& node);
void Slice(const Node& node);
void Transpose(const Node& node);

// images.cc
void ArgMaxPool(const Node& node);
void AveragePool(const Node& node);
void GlobalAveragePool(const Node& node);
void MaxPool(const Node& node);
void ResizeBilinear(const Node& node);

// convolutions.cc
void Convolution(const Node& node, bool is_depthwise);
void TransposedConvolution(const Node& node);

// int8.cc
// What a convolution or a fully connected node from int8 to int8 has in common.
struct Int8Layer {
  static std::optional<Int8Layer> Find(const Node& node, uint32_t input_id, uint32_t output_id);

  double factor() const { return double(input.scale()) / output.scale(); }
  // What pterun::requantizing_linear and pterun::requantizing_convolution begin with. The weight
  // has `repeats` rows for each element of the bias.
  Arguments Inputs(const Term& stored, const Values::QuantizedWeight& weight, uint32_t bias_id,
                   int64_t repeats = 1) const;

  const Node& node;
  const xnn::PerTensorQuant& input;
  const xnn::PerTensorQuant& output;
};
// Each returns whether it could.
bool AddInt8(const Node& node);
bool ClampInt8(const Node& node);

// products.cc
void Attention(const Node& node);
void BatchProduct(const Node& node);
void FullyConnected(const Node& node);
// The float32 vector that a bias id names, if any.
std::optional<Term> ReadBias(const Node& node, uint32_t id);

}  // namespace pterun::xnnpack
