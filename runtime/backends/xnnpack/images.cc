// Nodes that work on NHWC images. Every term here is NCHW.

#include <cmath>

#include "runtime/backends/xnnpack/nodes.h"

namespace pterun::xnnpack {
namespace {

Term ReadImages(const Node& node, uint32_t id) {
  return node.graph.Arrange(node.values.Read(id), ImageAxes());
}

// Each member is {vertical, horizontal}.
struct Window {
  template <typename Table>
  Window(const Table& table, const Dims& taps, const Dims& stride, const Dims& dilation)
      : taps(taps),
        stride(stride),
        dilation(dilation),
        before{table.padding_top(), table.padding_left()},
        after{table.padding_bottom(), table.padding_right()} {
    for (const int64_t number :
         {taps[0], taps[1], stride[0], stride[1], dilation[0], dilation[1]}) {
      if (number < 1 || number > INT32_MAX) {
        Malformed("a window has size ", taps, ", stride ", stride, " and dilation ", dilation);
      }
    }
  }

  int64_t Span(int axis) const { return (taps[axis] - 1) * dilation[axis] + 1; }

  Dims ResultSizes(const Term& images, int64_t channels) const {
    Dims sizes{images.sizes[0], channels};
    for (const int axis : {0, 1}) {
      const int64_t room = images.sizes[2 + axis] + before[axis] + after[axis] - Span(axis);
      if (room < 0)
        Malformed("a window that spans ", Span(axis), " does not fit shape ", images.sizes);
      sizes.push_back(room / stride[axis] + 1);
    }
    return sizes;
  }

  // Whether ATen's pooling, which pads both sides alike and by at most half a window, can do it.
  bool SuitsPooling() const { return before == after && HasSmallLead(); }
  bool HasSmallLead() const { return 2 * before[0] <= taps[0] && 2 * before[1] <= taps[1]; }

  // Whether the padding after the images gives the windows of ATen's ceil mode.
  bool IsCeilMode(const Term& images) const {
    bool matches = !images.is_dynamic && HasSmallLead();
    for (const int axis : {0, 1}) {
      const int64_t size = images.sizes[2 + axis];
      const int64_t room = size + 2 * before[axis] - Span(axis);
      const int64_t last = CeilDiv(room, stride[axis]);
      matches = matches && room >= 0 && last * stride[axis] < size + before[axis] &&
                last + 1 == ResultSizes(images, 1)[2 + axis];
    }
    return matches;
  }

  Term Padded(Builder& graph, const Term& images, double value) const {
    if (before == Dims{0, 0} && after == before) return images;
    return graph.Pad(images, {0, 0, before[0], before[1]}, {0, 0, after[0], after[1]}, value);
  }

  Dims taps, stride, dilation, before, after;
};

Window WindowOf(const xnn::_XNNNodeConv& table) {
  return {table,
          {table.kernel_height(), table.kernel_width()},
          {table.subsampling_height(), table.subsampling_width()},
          {table.dilation_height(), table.dilation_width()}};
}

Window WindowOf(const xnn::_XNNPooling2D& table, const Dims& dilation) {
  return {table,
          {table.pooling_height(), table.pooling_width()},
          {table.stride_height(), table.stride_width()},
          dilation};
}

// The maxima, and their positions in the images, counted along the rows.
std::pair<Term, Term> PoolMaxima(Builder& graph, const Term& images, const Window& window,
                                 const Dims& padding, bool ceil_mode, const Dims& sizes) {
  const Term maxima = graph.Declare(images.dtype, sizes, images.is_dynamic);
  const Term positions = graph.Declare(PTERUN_INT64, sizes, images.is_dynamic);
  graph.Define("aten::max_pool2d_with_indices.out",
               {images, window.taps, window.stride, padding, window.dilation, ceil_mode},
               {maxima.id, positions.id});
  return {maxima, positions};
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
  // Each group's inputs must be whole words.
  const bool is_product = table.groups() == 1 || (!is_depthwise && weight->depth % 4 == 0);
  const bool is_by_channel = channels > 1 && table.groups() == channels && weight->depth == 1;
  // So few outputs would leave most of an integer product's lanes idle.
  constexpr int64_t kFewOutputs = 4;
  const Dims& sizes = weight->weight.sizes;
  const bool is_thin =
      channels <= kFewOutputs && sizes[1] * sizes[2] > 1 && WindowOf(table).stride[1] == 1;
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

void MaxPool(const Node& node) {
  const auto& table = node.table<xnn::_XNNPooling2D>();
  const Window window = WindowOf(table, {table.dilation_height(), table.dilation_width()});
  const bool stays_int8 = node.KeptAsInt8(table.input_id(), table.output_id());
  const Term images = stays_int8
                          ? node.graph.Arrange(node.values.Stored(table.input_id()), ImageAxes())
                          : ReadImages(node, table.input_id());
  const double lowest = stays_int8 ? INT8_MIN : -INFINITY;
  const Dims sizes = window.ResultSizes(images, images.sizes[1]);
  const auto [maxima, positions] =
      window.SuitsPooling() || window.IsCeilMode(images)
          ? PoolMaxima(node.graph, images, window, window.before, !window.SuitsPooling(), sizes)
          : PoolMaxima(node.graph, window.Padded(node.graph, images, lowest), window, {0, 0}, false,
                       sizes);
  if (stays_int8) return node.values.Store(table.output_id(), {maxima, ImageAxes()});
  node.Finish(table.output_id(), {maxima, ImageAxes()});
}

// An index counts down each column of the window in turn.
void ArgMaxPool(const Node& node) {
  const auto& table = node.table<xnn::XNNArgMaxPooling2d>();
  Builder& graph = node.graph;
  const Dims taps{table.pooling_height(), table.pooling_width()};
  const Window window(table, taps, taps, {1, 1});
  const Term images = ReadImages(node, table.input_id());
  const Term padded = window.Padded(graph, images, -INFINITY);
  const auto [maxima, positions] =
      PoolMaxima(graph, padded, window, {0, 0}, false, window.ResultSizes(images, images.sizes[1]));
  node.Finish(table.output_value_id(), {maxima, ImageAxes()});

  const auto remainder = [&](const Term& x, const Argument& divisor) {
    return graph.Map("aten::remainder.Scalar_out", x, {divisor});
  };
  const Argument width = graph.Size(padded, 3);
  const Term row =
      remainder(graph.Map("aten::div.Scalar_mode_out", positions, {width, "floor"}), taps[0]);
  const Term column = remainder(remainder(positions, width), taps[1]);
  node.values.Store(table.output_index_id(),
                    {graph.Combine("aten::add.out", row, column, {taps[0]}), ImageAxes()});
}

// Padding does not count towards an average.
void AveragePool(const Node& node) {
  const auto& table = node.table<xnn::_XNNPooling2D>();
  Builder& graph = node.graph;
  if (table.dilation_height() > 1 || table.dilation_width() > 1) Unsupported("a dilated average");
  const Window window = WindowOf(table, {1, 1});
  const Term images = ReadImages(node, table.input_id());
  const auto pool = [&](const Term& x, const Dims& padding) {
    return graph.Call("aten::avg_pool2d.out",
                      {x, window.taps, window.stride, padding, false, false, std::nullopt},
                      PTERUN_FLOAT32, window.ResultSizes(images, images.sizes[1]));
  };
  if (window.SuitsPooling()) {
    return node.Finish(table.output_id(), {pool(images, window.before), ImageAxes()});
  }
  const Term ones = graph.Map("aten::full_like.out", images, {1, std::nullopt});
  const Term averages = pool(window.Padded(graph, images, 0), {0, 0});
  const Term shares = pool(window.Padded(graph, ones, 0), {0, 0});
  node.Finish(table.output_id(), {graph.Combine("aten::div.out", averages, shares), ImageAxes()});
}

void GlobalAveragePool(const Node& node) {
  const auto& table = node.table<xnn::_XNNNode1x1>();
  const Term images = ReadImages(node, table.input_id());
  // Older files keep the axes without the flag that says so.
  const bool keeps_axes =
      (table.flags() & kKeepAxes) || node.values.StatedRank(table.output_id()) == 4;
  Dims sizes{images.sizes[0], images.sizes[1]};
  while (keeps_axes && sizes.size() < 4) sizes.push_back(1);
  const Term means = node.graph.Call(
      "aten::mean.out", {images, Dims{2, 3}, keeps_axes, std::nullopt}, PTERUN_FLOAT32, sizes);
  node.Finish(table.output_id(), keeps_axes ? Operand(means, ImageAxes()) : Operand(means));
}

void ResizeBilinear(const Node& node) {
  const auto& table = node.table<xnn::XNNStaticResizeBilinear2D>();
  const Term images = ReadImages(node, table.input_id());
  const Dims wanted{table.new_height(), table.new_width()};
  const Term result =
      node.graph.Call("aten::upsample_bilinear2d.vec_out",
                      {images, wanted, (table.flags() & kAlignCorners) != 0, std::nullopt},
                      PTERUN_FLOAT32, {images.sizes[0], images.sizes[1], wanted[0], wanted[1]});
  node.Finish(table.output_id(), {result, ImageAxes()});
}

}  // namespace pterun::xnnpack
