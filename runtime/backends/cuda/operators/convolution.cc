// Convolutions over one to three axes, plain or transposed. Results are channels-last.

#include "runtime/backends/cuda/device/convolution.h"

#include "runtime/backends/cuda/engines/cublas.h"
#include "runtime/backends/cuda/engines/filter.h"
#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/engines/fused_result.h"
#include "runtime/backends/cuda/engines/products.h"
#include "runtime/backends/cuda/engines/requantization.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/toolkit/shapes.h"
#include "runtime/toolkit/window.h"

namespace pterun::cuda {
namespace {

using products::IntDivisor;
using products::Patches;

class Convolver {
 public:
  // The arguments from `first` on are these.
  enum { kStride, kPadding, kDilation, kTransposed, kOutputPadding, kGroups };

  Convolver(Work& work, const Tensor& input, const Tensor& weight, size_t first)
      : work_(work),
        input_(input),
        weight_(weight),
        filter_(Sizes(weight_), work.call[first + kGroups].integer(),
                work.call[first + kTransposed].boolean()),
        sizes_(Sizes(input_)),
        order_(ChannelsLast(input_.rank)) {
    if (input_.rank != weight_.rank || sizes_[1] != filter_.groups * filter_.group_inputs()) {
      Fail("shape ", sizes_, " does not fit a weight of shape ", filter_.sizes, " in ",
           filter_.groups, " groups");
    }
    // With no input channels, PyTorch gives no output channels.
    if (sizes_[1] > 0) sizes_[1] = filter_.groups * filter_.group_outputs();
    for (int axis = 0; axis < filter_.axes(); ++axis) ResolveAxis(axis, first);
  }

  const Dims& sizes() const { return sizes_; }
  const Dims& order() const { return order_; }

  void Run(float* result, const Epilogue& epilogue) {
    if (CheckedProduct(sizes_) == 0) return;
    CheckedCount(sizes_[1]);
    CheckedCount(input_.sizes[1]);
    if (!filter_.is_product()) return RunDirectly(result, epilogue);

    const int64_t groups = filter_.groups, columns = filter_.group_outputs();
    const DType dtype = weight_.dtype == PTERUN_BFLOAT16 ? PTERUN_BFLOAT16 : PTERUN_FLOAT32;
    const Tensor weights = DenseTensor(work_.Read(weight_, dtype, filter_.order()).data, dtype,
                                       Dims{groups, columns, filter_.depth()});
    if (groups == 1 && window_.IsIdentity()) {
      const Tensor pixels = DenseTensor(work_.Read(input_, PTERUN_FLOAT32, order_).data,
                                        PTERUN_FLOAT32, Dims{1, rows(), filter_.depth()});
      return Multiply(work_, result, pixels, weights, epilogue);
    }

    // The few channels of a first layer are gathered one by one, from wherever they lie.
    products::Convolution product{
        ReadPatches(filter_.group_inputs() % 4 == 0), MatrixOf(weights),
        DenseResult(result, groups, rows(), columns, filter_.depth(), epilogue)};
    product.c.batch_stride = product.c.batch_channels = int32_t(columns);
    product.c.row_stride = sizes_[1];
    const Tiling tiling(work_, product.c);
    if (!TryTensorCores(product)) tiling.Launch(work_, product);
  }

 private:
  int64_t rows() const { return Product(sizes_) / sizes_[1]; }

  void ResolveAxis(int index, size_t first) {
    const Call& call = work_.call;
    const int axes = filter_.axes();
    const Argument padding = call[first + kPadding];
    const bool is_uneven = !filter_.is_transposed && padding.count() == size_t(2 * axes);
    const int amounts = is_uneven ? 2 * axes : axes;
    WindowAxis& axis = window_.Axis(index, axes);
    axis = {.input = sizes_[2 + index],
            .taps = filter_.sizes[2 + index],
            .stride = PerAxis(call[first + kStride], index, axes),
            .padding = PerAxis(padding, index, amounts),
            .dilation = PerAxis(call[first + kDilation], index, axes),
            .output = sizes_[2 + index]};
    if (filter_.is_transposed) {
      axis.ResolveTransposed(PerAxis(call[first + kOutputPadding], index, axes));
    } else {
      axis.Resolve(PerAxis(padding, amounts - axes + index, amounts), false);
    }
    sizes_[2 + index] = filter_.is_transposed ? axis.input : axis.output;
  }

  Patches ReadPatches(bool channels_last) {
    const Tensor images = channels_last ? work_.Read(input_, PTERUN_FLOAT32, order_)
                                        : work_.ReadStrided(input_, PTERUN_FLOAT32);
    CheckedCount(Extent(Narrow(images, 0, 0, 1)));
    const auto stride_of = [&](int axis) {
      return int32_t(images.sizes[axis] > 1 ? images.strides[axis] : 0);
    };
    Patches patches{};
    patches.data = Data<float>(images);
    patches.image_stride = images.strides[0];
    patches.channel_stride = stride_of(1);
    patches.channels = IntDivisor(filter_.group_inputs());
    patches.has_quads = filter_.group_inputs() % 4 == 0 && IsAligned(images.data, 16);
    const bool is_transposed = filter_.is_transposed;
    for (int i = 0; i < 3; ++i) {
      const WindowAxis& axis = window_.Axis(2 - i, 3);
      // No position that a kernel computes is further from zero.
      CheckedCount(std::max(axis.input, (axis.output - 1) * axis.stride) + axis.padding +
                   (axis.taps - 1) * axis.dilation);
      patches.axes[i] = {.results = IntDivisor(is_transposed ? axis.input : axis.output),
                         .taps = IntDivisor(axis.taps),
                         .spacing = IntDivisor(is_transposed ? axis.stride : 1),
                         .size = int32_t(is_transposed ? axis.output : axis.input),
                         .step = int32_t(is_transposed ? 1 : axis.stride),
                         .first = int32_t(is_transposed ? axis.padding : -axis.padding),
                         .dilation = int32_t(is_transposed ? -axis.dilation : axis.dilation),
                         .stride = i < filter_.axes() ? stride_of(images.rank - 1 - i) : 0};
      patches.is_spaced |= is_transposed && axis.stride > 1;
    }
    return patches;
  }

  // Unfolds the input in bfloat16, for cuBLASLt. Returns whether it did the product.
  bool TryTensorCores(const products::Convolution& product) {
    constexpr int64_t kMaxUnfolded = 1 << 28;
    const products::Result& c = product.c;
    const int64_t count = int64_t{c.rows} * c.depth;
    if (!product.b.is_bfloat16 || c.batches > 1 || filter_.group_inputs() % 4 != 0 ||
        count > kMaxUnfolded || !SuitsCublas(work_.gpu(), c, true)) {
      return false;
    }
    const Tensor unfolded = work_.Temporary(PTERUN_BFLOAT16, Dims{1, c.rows, c.depth});
    const CublasWorkspace workspace(work_, c);
    if (work_.is_planning() || !product.a.has_quads || !HasCublas(work_.stream())) return false;
    work_.Launch(kUnfoldPatches, GridFor(kUnfoldPatches, count / 4),
                 {product.a, Data<uint16_t>(unfolded), c.rows, c.depth});
    const products::Result sums = DenseResult(c.data, 1, c.rows, c.columns, c.depth, {});
    if (!MultiplyWithCublas(work_.stream(), {MatrixOf(unfolded), product.b, sums}, workspace)) {
      return false;
    }
    FinishInPlace(work_, product);
    return true;
  }

  void RunDirectly(float* result, const Epilogue& epilogue) {
    const int64_t inputs = filter_.group_inputs(), columns = filter_.group_outputs();
    const products::DirectConvolution job{
        .input = ReadPatches(true),
        .weights = Data<float>(work_.Read(weight_, PTERUN_FLOAT32, filter_.order())),
        .group_stride = filter_.is_transposed ? inputs * columns : columns,
        .channel_stride = filter_.is_transposed ? columns : sizes_[1],
        .tap_stride = inputs * sizes_[1],
        .taps = CheckedCount(filter_.taps()),
        .columns = IntDivisor(columns),
        .outputs = int32_t(sizes_[1]),
        .pixels = CheckedCount(rows()),
        .result = result,
        .epilogue = epilogue};
    const int64_t count = Product(sizes_);
    if (inputs == 1 && columns == 1 && job.outputs % 4 == 0 && filter_.axes() < 3 &&
        !job.input.is_spaced && IsAligned(job.input.data, 16) && IsAligned(job.weights, 16) &&
        IsAligned(result, 16)) {
      work_.Launch(kConvolveDepthwise, GridFor(kConvolveDepthwise, count / 4), job);
    } else {
      work_.Launch(kConvolveDirectly, GridFor(kConvolveDirectly, count), job);
    }
  }

  Work& work_;
  const Tensor& input_;
  const Tensor& weight_;
  const Filter filter_;
  Window window_;
  Dims sizes_;
  const Dims order_;
};

// (input, weight, bias?, geometry...)
void Convolution(Work& work) {
  Convolver convolver(work, work.call[0].tensor(), work.call[1].tensor(), 3);
  const Dims& sizes = convolver.sizes();
  work.Describe(sizes, convolver.order());
  if (Product(sizes) == 0) return;
  const float* const bias = ReadPerChannel(work, work.call[2], sizes[1], "the bias");
  convolver.Run(Data<float>(work.Write(PTERUN_FLOAT32)), {.bias = bias});
}

void FusedConvolution(Work& work) {
  Convolver convolver(work, work.call[0].tensor(), work.call[1].tensor(),
                      2 + fused::kEpilogueInputs);
  const FusedResult result(work, 2, convolver.sizes(), convolver.order());
  convolver.Run(result.data(), result.epilogue);
  result.Finish(work);
}

constexpr OperatorName kRequantizing = "pterun::requantizing_convolution";

// The weight is [outputs, height, width, inputs], with a scale for each output or one for all.
void RequantizingConvolution(Work& work) {
  const Tensor& stored = work.call[1].tensor();
  Tensor weight = stored;
  for (int axis = 1; const int source : {3, 1, 2}) {
    weight.sizes[axis] = stored.sizes[source];
    weight.strides[axis++] = stored.strides[source];
  }
  const Tensor input = ReadRealInput(work, ChannelsLast(4));
  Convolver convolver(work, input, weight, PositionOf(kRequantizing, "stride"));
  const Tensor sums = work.Temporary(PTERUN_FLOAT32, convolver.sizes(), convolver.order());
  const Tensor scales = Broadcast(work.call[2].tensor(), Dims{weight.sizes[0], 1});
  Epilogue epilogue = ReadInt8Epilogue(work, weight.sizes[0]);
  epilogue.factors = Data<float>(work.Read(scales, PTERUN_FLOAT32));
  convolver.Run(Data<float>(sums), epilogue);
  WriteRounded(work, sums);
}

constexpr Implementation kOperators[] = {
    Standard("aten::convolution.out", Convolution, IsSummedInFloat32),
    Standard(kRequantizing, RequantizingConvolution),
    Own(fused::kConvolution, FusedConvolution),
};

}  // namespace

Family convolution_operators() { return kOperators; }

}  // namespace pterun::cuda
