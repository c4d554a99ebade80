// Pooling and resizing. Every term here is NCHW.

#include <cmath>

#include "runtime/backends/xnnpack/window.h"

namespace pterun::xnnpack {
namespace {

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

}  // namespace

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
