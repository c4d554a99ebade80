// The gradients of norms, embeddings and unfolding. They compute in float64, on plain loops.

#include "kernels/core/operator.h"
#include "kernels/engines/selection.h"
#include "runtime/toolkit/shapes.h"
#include "runtime/toolkit/window.h"

namespace pterun {
namespace {

const double* ReadDoubles(Workspace& space, const Tensor& tensor, int64_t count, const char* what) {
  FloatWorkingType(tensor);
  if (Numel(tensor) != count)
    Fail(what, " has shape ", Sizes(tensor), ", but needs ", count, " elements");
  return Data<double>(space.Read(tensor, PTERUN_FLOAT64));
}

// Filled with zeros, in the dtype that the file declares.
double* WriteDoubles(Workspace& space, DimSpan sizes, size_t output = 0) {
  const Tensor tensor =
      space.Write(space.call.output(output).dtype, PTERUN_FLOAT64, sizes, {}, output);
  if (!space.is_planning()) FillWithZeros(tensor);
  return Data<double>(tensor);
}

// The input is [rows, parameters of a row, repeats]. The rows take turns with `groups` sets of
// those.
struct NormShape {
  int64_t rows;
  int64_t groups;
  int64_t parameters;
  int64_t repeats;
  Dims parameter_sizes;
};

// Arguments 0 and 1 are the output's gradient and the input. From `first` on come the means, the
// inverse deviations and the scale. Gives the gradients of (input, scale, shift), or empty tensors.
void NormGradients(Workspace& space, const NormShape& shape, size_t first, const Argument& wanted) {
  const Call& call = space.call;
  const Tensor& input = call[1].tensor();
  RequireShape(call[0].tensor(), Sizes(input), "the gradient");
  const double* gradient = ReadDoubles(space, call[0].tensor(), Numel(input), "the gradient");
  const double* x = ReadDoubles(space, input, Numel(input), "the input");
  const double* means = ReadDoubles(space, call[first].tensor(), shape.rows, "the mean");
  const double* factors =
      ReadDoubles(space, call[first + 1].tensor(), shape.rows, "the inverse deviation");
  const auto* scales = static_cast<const double*>(
      space.ReadOptional(call[first + 2], PTERUN_FLOAT64, shape.parameter_sizes, "the scale"));
  double* results[3] = {};
  for (size_t i = 0; i < 3; ++i) {
    if (wanted[i].boolean()) {
      results[i] = WriteDoubles(space, i == 0 ? Sizes(input) : DimSpan(shape.parameter_sizes), i);
    } else if (space.is_planning()) {
      call.SetOutput(Dims{0}, {}, i);
    }
  }
  if (space.is_planning()) return;
  const int64_t length = shape.parameters * shape.repeats;
  for (int64_t row = 0; row < shape.rows; ++row, x += length, gradient += length) {
    const auto parameter = [&](int64_t i) {
      return row % shape.groups * shape.parameters + i / shape.repeats;
    };
    const auto normalized = [&](int64_t i) { return (x[i] - means[row]) * factors[row]; };
    const auto scaled = [&](int64_t i) {
      return gradient[i] * (scales ? scales[parameter(i)] : 1);
    };
    double sum = 0, slope = 0;
    for (int64_t i = 0; i < length; ++i) {
      sum += scaled(i);
      slope += scaled(i) * normalized(i);
      if (results[1]) results[1][parameter(i)] += gradient[i] * normalized(i);
      if (results[2]) results[2][parameter(i)] += gradient[i];
    }
    for (int64_t i = 0; results[0] && i < length; ++i) {
      results[0][row * length + i] =
          factors[row] * (scaled(i) - (sum + slope * normalized(i)) / double(length));
    }
  }
}

// (..., normalized shape, mean, 1 / deviation, scale?, shift?, which are wanted)
void LayerNormBackward(Workspace& space) {
  const Tensor& input = space.call[1].tensor();
  const Dims normalized = space.call[2].dims();
  if (input.rank < normalized.size() || Dims(Sizes(input).last(normalized.size())) != normalized) {
    Fail("shape ", Sizes(input), " does not end in ", normalized);
  }
  const int64_t rows = Product(Sizes(input).first(input.rank - normalized.size()));
  NormGradients(space, {rows, 1, Product(normalized), 1, normalized}, 3, space.call[7]);
}

// (..., mean, 1 / deviation, scale?, images, channels, pixels, groups, which are wanted)
void GroupNormBackward(Workspace& space) {
  const Call& call = space.call;
  const Dims sizes{call[5].integer(), call[6].integer(), call[7].integer()};
  const int64_t groups = call[8].integer();
  if (CheckedProduct(sizes) != Numel(call[1].tensor()) || groups < 1 || sizes[1] % groups != 0) {
    Fail("shape ", Sizes(call[1].tensor()), " is not ", sizes, " in ", groups, " groups");
  }
  const int64_t rows = CheckedProduct(Dims{sizes[0], groups});
  NormGradients(space, {rows, groups, sizes[1] / groups, sizes[2], {sizes[1]}}, 2, call[9]);
}

// (output's gradient, indices, rows of the table, an index to skip, whether to divide by counts)
void EmbeddingBackward(Workspace& space) {
  const Call& call = space.call;
  const Tensor &gradient = call[0].tensor(), &indices = IndexTensor(call[1]);
  const int64_t width = gradient.sizes[ExistingAxis(-1, gradient.rank)], count = Numel(indices);
  const int64_t rows = call[2].integer(), skipped = call[3].integer();
  const bool divides = call[4].boolean();
  const double* from =
      ReadDoubles(space, gradient, CheckedProduct(Dims{count, width}), "the gradient");
  const int64_t* positions = Data<int64_t>(space.Read(indices, PTERUN_INT64));
  double* const to = WriteDoubles(space, Dims{rows, width});
  int64_t* const counts = space.Take<int64_t>(rows);
  if (space.is_planning()) return;
  std::fill_n(counts, rows, 0);
  for (int64_t i = 0; i < count; ++i, from += width) {
    const int64_t row = positions[i];
    if (row < 0 || row >= rows) Fail("index ", row, " is out of range for ", rows, " rows");
    ++counts[row];
    for (int64_t c = 0; row != skipped && c < width; ++c) to[row * width + c] += from[c];
  }
  for (int64_t i = 0; divides && i < rows * width; ++i)
    to[i] /= double(std::max<int64_t>(counts[i / width], 1));
}

// ([..., channels * taps, windows], image's sizes, window's size, dilation, padding, stride)
void ColumnsToImage(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (input.rank != 2) RequireRank(input, 3, "the input");
  Window window;
  for (int i = 0; i < 2; ++i) {
    WindowAxis& axis = window.Axis(i, 2);
    axis = {.input = CheckedProduct(Dims{PerAxis(call[1], i, 2)}),
            .taps = PerAxis(call[2], i, 2),
            .stride = PerAxis(call[5], i, 2),
            .padding = PerAxis(call[4], i, 2),
            .dilation = PerAxis(call[3], i, 2)};
    axis.Resolve();
  }
  const WindowAxis &y = window.y, &x = window.x;
  Dims sizes = Sizes(input).first(input.rank - 1);
  if (sizes[input.rank - 2] % window.taps() != 0 ||
      Sizes(input).back() != CheckedProduct(Dims{y.output, x.output})) {
    Fail("shape ", Sizes(input), " is not ", Dims{y.output, x.output}, " windows of ",
         window.taps(), " taps");
  }
  sizes[input.rank - 2] /= window.taps();
  const int64_t planes = Product(sizes);
  sizes.push_back(y.input);
  sizes.push_back(x.input);
  const DType working = IsComplex(input.dtype) ? PTERUN_COMPLEX128 : PTERUN_FLOAT64;
  const int64_t parts = ElementSize(working) / int64_t{sizeof(double)};
  const double* from = Data<double>(space.Read(input, working));
  const Tensor output = space.Write(input.dtype, working, sizes);
  if (space.is_planning()) return;
  FillWithZeros(output);
  for (int64_t line = 0; line < planes * window.taps() * y.output; ++line) {
    const int64_t tap = line / y.output % window.taps(), plane = line / y.output / window.taps();
    const int64_t row = y.Start(line % y.output) + tap / x.taps * y.dilation;
    for (int64_t i = 0; i < x.output; ++i, from += parts) {
      const int64_t column = x.Start(i) + tap % x.taps * x.dilation;
      if (row < 0 || row >= y.input || column < 0 || column >= x.input) continue;
      double* const to =
          Data<double>(output) + ((plane * y.input + row) * x.input + column) * parts;
      for (int64_t part = 0; part < parts; ++part) to[part] += from[part];
    }
  }
}

constexpr Definition kOperators[] = {
    Declare<ColumnsToImage>("aten::col2im.out"),
    Declare<EmbeddingBackward>("aten::embedding_dense_backward.out"),
    Declare<GroupNormBackward>("aten::native_group_norm_backward.out"),
    Declare<LayerNormBackward>("aten::native_layer_norm_backward.out"),
};

}  // namespace

OperatorFamily gradients_operators() { return kOperators; }

}  // namespace pterun
