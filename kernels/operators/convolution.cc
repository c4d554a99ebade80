// One- and two-dimensional convolution in float32. Results are channels-last, so a stack of
// convolutions changes layout once, at its start.

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/gemm.h"
#include "runtime/support/fused_operators.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// A weight of shape [outputs, inputs per group, (height,) width], and how it is packed.
class Filter {
 public:
  Filter(const Dims& sizes, int64_t groups) : sizes(sizes), groups(groups) {
    if (sizes.size() == 5) Unsupported("three-dimensional convolution");
    if (sizes.size() < 3 || sizes.size() > 4 || CheckedProduct(sizes) == 0 || groups < 1 ||
        sizes[0] % groups != 0) {
      Fail("a weight of shape ", sizes, " cannot be a filter in ", groups, " groups");
    }
  }

  const Dims sizes;
  const int64_t groups;

  int64_t outputs() const { return sizes[0]; }
  int64_t depth() const { return sizes[1]; }
  int64_t taps() const { return Product(DimSpan(sizes).subspan(2)); }
  // With one channel a group, vectors go across the groups and the weights are [taps, channels].
  bool is_depthwise() const { return groups > 1 && groups == outputs() && depth() == 1; }
  PackedLayout layout() const { return {groups, taps(), depth(), outputs() / groups}; }
  int64_t packed_floats() const { return is_depthwise() ? Product(sizes) : layout().floats(); }

  // The weight is row-major.
  void Pack(float* packed, const float* weight) const {
    const int64_t count = taps(), per_output = depth() * count;
    if (!is_depthwise()) {
      return layout().Pack(packed, {weight, outputs() / groups * per_output, 1, count, per_output});
    }
    for (int64_t channel = 0; channel < groups; ++channel) {
      for (int64_t tap = 0; tap < count; ++tap) packed[tap * groups + channel] = *weight++;
    }
  }
};

// The call's input 0 is the images. Stride, padding and dilation are three inputs in a row.
class Convolution {
 public:
  Convolution(Call call, const Filter& filter, size_t stride)
      : filter(filter), call_(call), input_(call[0].float32_tensor()) {
    const int axes = filter.sizes.size() - 2;
    if (input_.rank != axes + 2 || input_.sizes[1] != filter.depth() * filter.groups) {
      Fail("shape ", Sizes(input_), " does not fit a weight of shape ", filter.sizes, " in ",
           filter.groups, " groups");
    }
    for (int i = 0; i < axes; ++i) {
      WindowAxis& axis = i == axes - 1 ? window_.x : window_.y;
      axis = {.input = input_.sizes[2 + i],
              .taps = filter.sizes[2 + i],
              .stride = PerAxis(call[stride], i, axes),
              .padding = PerAxis(call[stride + 1], i, axes),
              .dilation = PerAxis(call[stride + 2], i, axes)};
      axis.Resolve();
    }
  }

  const Filter filter;

  Dims order() const { return ChannelsLast(input_.rank); }

  void Infer() const {
    Dims sizes{input_.sizes[0], filter.outputs(), window_.y.output, window_.x.output};
    if (input_.rank == 3) sizes.erase(2);
    call_.RequireLayout(0, order());
    call_.SetOutput(PTERUN_FLOAT32, sizes, order());
  }

  void Run(const float* packed, const Epilogue& epilogue) const {
    if (filter.is_depthwise()) return RunDepthwise(packed, epilogue);
    const bool is_pointwise = window_.y.IsIdentity() && window_.x.IsIdentity();
    Multiply({.layout = filter.layout(),
              .b = packed,
              .rows = input_.sizes[0] * window_.y.output * window_.x.output,
              .a = Data<float>(input_),
              .a_stride = input_.sizes[1],
              .a_batch_stride = filter.depth(),
              .window = is_pointwise ? nullptr : &window_,
              .c = Data<float>(call_.output()),
              .c_stride = filter.outputs(),
              .c_batch_stride = filter.outputs() / filter.groups,
              .epilogue = epilogue});
  }

 private:
  void RunDepthwise(const float* packed, const Epilogue& epilogue) const {
    const int64_t line_floats = window_.x.output * filter.groups;
    ParallelRanges(input_.sizes[0] * window_.y.output, line_floats,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t line = begin; line < end; ++line)
                       RunDepthwiseLine(line, packed, epilogue);
                   });
  }

  // Cuts a line of output into runs of pixels that have the same taps inside the image.
  void RunDepthwiseLine(int64_t line, const float* packed, const Epilogue& epilogue) const {
    const WindowAxis &y = window_.y, &x = window_.x;
    const int64_t channels = filter.groups;
    const auto rows = y.Inside(line % y.output);
    const int64_t top =
        line / y.output * y.input + y.Start(line % y.output) + rows.first * y.dilation;
    float* const output = Data<float>(call_.output());
    for (int64_t first = 0, end; first < x.output; first = end) {
      const auto columns = x.Inside(first);
      for (end = first + 1; end < x.output && x.Inside(end) == columns;) ++end;
      const bool has_taps = rows.count > 0 && columns.count > 0;
      const int64_t corner =
          has_taps ? top * x.input + x.Start(first) + columns.first * x.dilation : 0;
      const int64_t at = (line * x.output + first) * channels;
      simd::Active().depthwise(
          {.input = Data<float>(input_) + corner * channels,
           .weights = packed + (rows.first * x.taps + columns.first) * channels,
           .channels = channels,
           .pixels = end - first,
           .pixel_stride = x.stride * channels,
           .tap_rows = has_taps ? rows.count : 0,
           .tap_columns = columns.count,
           .tap_row_stride = y.dilation * x.input * channels,
           .tap_column_stride = x.dilation * channels,
           .weight_row_stride = x.taps * channels,
           .output = output + at,
           .bias = epilogue.bias,
           .residual = epilogue.residual ? epilogue.residual + at : nullptr,
           .min = epilogue.min,
           .max = epilogue.max});
      if (epilogue.activation)
        epilogue.activation(output + at, output + at, (end - first) * channels);
    }
  }

  Call call_;
  const Tensor& input_;
  Window window_;
};

// Packs the weight on each call.
struct AtenConvolution {
  enum {
    kInput,
    kWeight,
    kBias,
    kStride,
    kPadding,
    kDilation,
    kTransposed,
    kOutputPadding,
    kGroups
  };

  static Filter ReadFilter(const Call& call) {
    if (call[kTransposed].boolean()) Unsupported("transposed convolution");
    return {Sizes(call[kWeight].float32_tensor()), call[kGroups].integer()};
  }

  Call call;
  const Convolution convolution{call, ReadFilter(call), kStride};

  void Infer() const {
    convolution.Infer();
    call.RequireLayout(kWeight);
    RequireFloatVector(call, kBias, convolution.filter.outputs(), "the bias");
    call.ReserveScratch(convolution.filter.packed_floats() * sizeof(float));
  }

  void Run() const {
    convolution.filter.Pack(call.scratch<float>(), Data<float>(call[kWeight].tensor()));
    convolution.Run(call.scratch<float>(), {.bias = OptionalFloats(call[kBias])});
  }
};

struct PackConvolution {
  Call call;
  const Filter filter{Sizes(call[0].float32_tensor()), call[1].integer()};

  void Infer() const {
    call.RequireLayout(0);
    call.SetOutput(PTERUN_FLOAT32, Dims{filter.packed_floats()});
  }
  void Run() const { filter.Pack(Data<float>(call.output()), Data<float>(call[0].tensor())); }
};

struct FusedConvolution {
  Call call;
  const Convolution convolution{
      call, {call[fused::kWeightSizes].dims(), call[fused::kGroups].integer()}, fused::kStride};

  void Infer() const {
    convolution.Infer();
    RequirePacked(call, convolution.filter.packed_floats());
    InferEpilogue(call, convolution.filter.outputs(), convolution.order());
  }
  void Run() const {
    convolution.Run(Data<float>(call[fused::kPacked].tensor()), ReadEpilogue(call));
  }
};

constexpr pterun_operator kOperators[] = {
    Declare<AtenConvolution>("aten::convolution.out", 9),
    Declare<FusedConvolution>(fused::kConvolution, fused::kConvolutionInputs),
    Declare<PackConvolution>(fused::kPackConvolution, 2),
};

}  // namespace

OperatorFamily convolution_operators() { return kOperators; }

}  // namespace pterun
