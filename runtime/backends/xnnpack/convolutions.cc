// Convolutions, in float32 and in int8. Every term here is NCHW.

#include "runtime/backends/xnnpack/window.h"

namespace pterun::xnnpack {
namespace {

Window WindowOf(const xnn::_XNNNodeConv& table) {
  return {table,
          {table.kernel_height(), table.kernel_width()},
          {table.subsampling_height(), table.subsampling_width()},
          {table.dilation_height(), table.dilation_width()}};
}

// A weight is [outputs, height, width, inputs], and a depthwise one [1, height, width, outputs].
Dims FilterAxes(bool is_depthwise) { return is_depthwise ? Dims{1, 2, 3, 0} : ImageAxes(); }

// The arguments that end a convolution's call. Uneven padding is added to the images instead.
Arguments Geometry(Builder& graph, const xnn::_XNNNodeConv& table, Term& images, double zero) {
  const Window window = WindowOf(table);
  const bool is_even = window.before == window.after;
  if (!is_even) images = window.Padded(graph, images, zero);
  return {window.stride, is_even ? window.before : Dims{0, 0}, window.dilation, false, Dims{0, 0},
          table.groups()};
}

Arguments Joined(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Whether it could.
bool ConvolveInt8(const Node& node, bool is_depthwise) {
  const auto& table = node.table<xnn::_XNNNodeConv>();
  Builder& graph = node.graph;
  const auto layer = Int8Layer::Find(node, table.input1_id(), table.output_id());
  if (!layer) return false;
  const Values::QuantizedWeight* weight = node.values.Quantized(table.filter_id(), is_depthwise);
  if (!weight || !weight->is_int8_by_row() || weight->weight.rank() != 4) return false;
  const int64_t channels = weight->weight.sizes[0];
  // Each group's inputs are padded to whole words, which would be most of a shallow one.
  const bool is_product = table.groups() == 1 || (!is_depthwise && weight->depth >= 4);
  const bool is_by_channel = channels > 1 && table.groups() == channels && weight->depth == 1;
  // So few outputs would leave most of an integer product's lanes idle.
  constexpr int64_t kFewOutputs = 4;
  const Dims& sizes = weight->weight.sizes;
  const bool suits_planes =
      (sizes[1] * sizes[2] > 1 || weight->depth < 4) && WindowOf(table).stride[1] == 1;
  const bool is_thin = channels <= kFewOutputs && (weight->depth == 1 || suits_planes);
  if ((!is_product && !is_by_channel) || is_thin) return false;

  Term images = graph.Arrange(node.values.Stored(table.input1_id()), ImageAxes());
  const Dims result = WindowOf(table).ResultSizes(images, channels);
  const Arguments geometry = Geometry(graph, table, images, layer->input.zero_point());
  const Arguments inputs = Joined(layer->Inputs(images, *weight, table.bias_id()), geometry);
  node.values.Store(
      table.output_id(),
      {graph.Call("pterun::requantizing_convolution", inputs, PTERUN_INT8, result), ImageAxes()});
  return true;
}

// [N, height, width, K] as the weight of a plain convolution that gives, for each input pixel, all
// the output pixels up to the next one: [strides * N, taps, taps, K]. Taps that it lacks are zero.
Term ByPhase(Builder& graph, const Term& weight, const Dims& taps, const Dims& stride) {
  const Dims& sizes = weight.sizes;
  const Dims missing{0, taps[0] * stride[0] - sizes[1], taps[1] * stride[1] - sizes[2], 0};
  const Term split =
      graph.Reshape(graph.Pad(weight, {0, 0, 0, 0}, missing, 0),
                    Dims{sizes[0], taps[0], stride[0], taps[1], stride[1], sizes[3]});
  const Term flipped = graph.Map("aten::flip.out", split, {Dims{1, 3}});
  return graph.Reshape(graph.Arrange(Operand(flipped).Transposed({2, 4, 0, 1, 3, 5})),
                       Dims{-1, taps[0], taps[1], sizes[3]});
}

// Whether it could. Integer sums lose nothing to the zeros that this adds to the weight.
bool ConvolveInt8Transposed(const Node& node) {
  const auto& table = node.table<xnn::_XNNNodeConv>();
  Builder& graph = node.graph;
  const Window window = WindowOf(table);
  const Dims& stride = window.stride;
  const auto layer = Int8Layer::Find(node, table.input1_id(), table.output_id());
  if (!layer || table.groups() != 1 || window.dilation != Dims{1, 1}) return false;
  const Values::QuantizedWeight* weight = node.values.Quantized(table.filter_id(), false);
  if (!weight || !weight->is_int8_by_row() || weight->weight.rank() != 4) return false;
  const Term images = graph.Arrange(node.values.Stored(table.input1_id()), ImageAxes());
  const Dims& sizes = weight->weight.sizes;
  if (images.is_dynamic || Product(images.sizes) == 0 || Product(sizes) == 0 ||
      Dims{sizes[1], sizes[2]} != window.taps) {
    return false;
  }

  const Dims extra{table.adjustment_height(), table.adjustment_width()};
  Dims taps, reach, surplus;
  for (const int axis : {0, 1}) {
    if (stride[axis] > window.taps[axis]) return false;
    taps.push_back(CeilDiv(window.taps[axis], stride[axis]));
    reach.push_back(images.sizes[2 + axis] + taps[axis] - 1);
    surplus.push_back(taps[axis] * stride[axis] - window.taps[axis] + window.after[axis] -
                      extra[axis]);
    if (surplus[axis] < 0) return false;
  }
  // Most products would be with the padding.
  if (CheckedProduct(reach) > 4 * images.sizes[2] * images.sizes[3]) return false;
  const int64_t batch = images.sizes[0], phases = stride[0] * stride[1];
  const int64_t scale_count = weight->scales.sizes[0] == 1 ? 1 : phases;
  const Values::QuantizedWeight by_phase{
      ByPhase(graph, weight->weight, taps, stride),
      graph.Call("aten::repeat.out", {weight->scales, Dims{scale_count, 1}}, weight->scales.dtype,
                 {scale_count * weight->scales.sizes[0], 1}),
      weight->depth};
  const Arguments inputs =
      Joined(layer->Inputs(images, by_phase, table.bias_id(), phases),
             {Dims{1, 1}, Dims{taps[0] - 1, taps[1] - 1}, Dims{1, 1}, false, Dims{0, 0}, 1});
  const Term together = graph.Call("pterun::requantizing_convolution", inputs, PTERUN_INT8,
                                   {batch, phases * sizes[0], reach[0], reach[1]});
  const Term lines = graph.Reshape(graph.Arrange(Operand(together, ImageAxes())),
                                   Dims{batch, reach[0], reach[1], stride[0], -1});
  Term result = graph.Reshape(graph.Arrange(Operand(lines).Transposed({0, 1, 3, 2, 4})),
                              Dims{batch, reach[0] * stride[0], reach[1] * stride[1], sizes[0]});
  if (window.before != Dims{0, 0} || surplus != Dims{0, 0}) {
    result = graph.Pad(result, {0, -window.before[0], -window.before[1], 0},
                       {0, -surplus[0], -surplus[1], 0}, 0);
  }
  node.values.Store(table.output_id(), result);
  return true;
}

}  // namespace

void Convolution(const Node& node, bool is_depthwise) {
  if (ConvolveInt8(node, is_depthwise)) return;
  const auto& table = node.table<xnn::_XNNNodeConv>();
  Term images = ReadImages(node, table.input1_id());
  const Term weight =
      node.graph.Arrange(node.values.Read(table.filter_id()), FilterAxes(is_depthwise));
  const Dims sizes = WindowOf(table).ResultSizes(images, weight.sizes[0]);
  const Arguments geometry = Geometry(node.graph, table, images, 0);
  const Arguments inputs = Joined({images, weight, ReadBias(node, table.bias_id())}, geometry);
  node.Finish(
      table.output_id(),
      {node.graph.Call("aten::convolution.out", inputs, PTERUN_FLOAT32, sizes), ImageAxes()});
}

void TransposedConvolution(const Node& node) {
  if (ConvolveInt8Transposed(node)) return;
  const auto& table = node.table<xnn::_XNNNodeConv>();
  Builder& graph = node.graph;
  const Window window = WindowOf(table);
  const Term images = ReadImages(node, table.input1_id());

  // From [groups * outputs, height, width, inputs] to [groups * inputs, outputs, height, width].
  const int64_t groups = table.groups();
  const Term stored = graph.Arrange(node.values.Read(table.filter_id()), Dims::Iota(4));
  const Dims& shape = stored.sizes;
  if (groups < 1 || shape[0] < groups || shape[0] % groups != 0) {
    Malformed("a weight of shape ", shape, " cannot be a filter in ", groups, " groups");
  }
  const Term grouped =
      graph.Reshape(stored, Dims{groups, shape[0] / groups, shape[1], shape[2], shape[3]});
  const Term weight = graph.Reshape(graph.Arrange(grouped, {0, 2, 3, 4, 1}),
                                    Dims{groups * shape[3], shape[0] / groups, shape[1], shape[2]});

  const bool is_even = window.before == window.after;
  const Dims padding = is_even ? window.before : Dims{0, 0};
  const Dims extra{table.adjustment_height(), table.adjustment_width()};
  Dims sizes{images.sizes[0], shape[0]};
  for (const int axis : {0, 1}) {
    // Each part is checked alone, so that their sum cannot overflow.
    const int64_t starts = CheckedProduct(Dims{images.sizes[2 + axis], window.stride[axis]});
    sizes.push_back(starts - window.stride[axis] + window.Span(axis) + extra[axis] -
                    2 * padding[axis]);
  }
  Term result = graph.Call("aten::convolution.out",
                           {images, weight, ReadBias(node, table.bias_id()), window.stride, padding,
                            window.dilation, true, extra, groups},
                           PTERUN_FLOAT32, sizes);
  if (!is_even) {
    result = graph.Pad(result, {0, 0, -window.before[0], -window.before[1]},
                       {0, 0, -window.after[0], -window.after[1]}, 0);
  }
  node.Finish(table.output_id(), {result, ImageAxes()});
}

}  // namespace pterun::xnnpack
