// Convolution and its gradients. Results are channels-last unless they have very few channels, so a
// stack of convolutions changes layout once, at its start.

#include <numeric>

#include "kernels/core/operator.h"
#include "kernels/engines/paired_product.h"
#include "kernels/engines/planar_convolution.h"
#include "kernels/engines/signal_winograd.h"
#include "kernels/engines/winograd.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// (input, weight, bias?, geometry...). Packs the weight on each call.
void Convolution(Workspace& space) {
  const Call& call = space.call;
  const Tensor &input = call[0].tensor(), &weight = call[1].tensor();
  RequireSameDType(input, weight);
  const DType working = RealWorkingType(input);
  const Geometry geometry(call, input, Sizes(weight), 3);
  const void* bias = space.ReadOptional(call[2], working, {geometry.filter.outputs()}, "the bias");
  Convolver{geometry.filter, geometry.window, space.Read(input, working, geometry.order),
            space.Write(input.dtype, working, geometry.output_sizes, geometry.order)}
      .Run(space, weight, bias);
}

void PackConvolution(Workspace& space) {
  const Tensor& weight = RequirePackable(space.call[0].tensor());
  const Filter filter(Sizes(weight), space.call[1].integer(), space.call[2].boolean(),
                      space.call[3].boolean());
  const Tensor packed = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Dims{filter.packed_words()});
  filter.Pack(space, Data<float>(packed), weight);
}

// Says whether the call has a balance that it could use.
bool RunPaired(Workspace& space, const Convolver& job, const float* packed,
               const Epilogue& epilogue) {
  const Filter& filter = job.filter;
  const Argument balance = space.call[fused::kBalance];
  if (balance.is_none() || filter.is_transposed || Numel(job.input) == 0) return false;
  const PackedLayout layout = filter.layout();
  const Gemm gemm{.layout = layout,
                  .b = packed,
                  .rows = job.input.sizes[0] * job.window.output_pixels(),
                  .a = job.input.data,
                  .a_stride = job.pixel_stride(),
                  .window = job.window.IsIdentity() ? nullptr : &job.window,
                  .c = Data<float>(job.output),
                  .c_stride = layout.columns,
                  .epilogue = epilogue};
  if (!SuitsPairing(gemm, balance)) return false;
  MultiplyPaired(space, gemm, balance);
  return true;
}

void RunToChannelsLast(Workspace& space, const Geometry& geometry, const FusedProduct& result,
                       const Epilogue& epilogue) {
  const Tensor& input = space.call[fused::kInput].tensor();
  Tensor images = input;
  const Convolver job{geometry.filter, geometry.window, images, result.product};
  const bool allows_winograd = space.call[fused::kAllowsWinograd].boolean();
  const bool by_tiles = allows_winograd && SuitsWinograd(job);
  const bool by_signals = allows_winograd && !by_tiles && SuitsSignalWinograd(job);
  if (!by_tiles && !by_signals && geometry.CanReadPlanes(input)) {
    return job.RunPacked(space, result.packed, epilogue);
  }
  images = geometry.ReadImages(space, input);
  if (by_tiles) return RunWinograd(space, job, result.packed, epilogue);
  if (by_signals) return RunSignalWinograd(space, job, result.packed, epilogue);
  if (!RunPaired(space, job, result.packed, epilogue))
    job.RunPacked(space, result.packed, epilogue);
}

void FusedConvolution(Workspace& space) {
  const Tensor& input = space.call[fused::kInput].tensor();
  const Geometry geometry(
      space.call, input, space.call[fused::kWeightSizes].dims(), fused::kStride,
      {.may_pad_unevenly = true, .allows_bfloat16 = space.call[fused::kAllowsBfloat16].boolean()});
  const Filter& filter = geometry.filter;
  const bool is_planar = SuitsPlanes(geometry, input);
  const FusedProduct result(space, filter.packed_words(), filter.outputs(), geometry.output_sizes,
                            is_planar ? Dims::Iota(input.rank) : geometry.order);
  Epilogue epilogue = result.epilogue;
  epilogue.factors = ReadFactors(space, filter.outputs());
  if (is_planar) {
    RunOnPlanes(space, geometry, input, result.product, result.packed, epilogue);
  } else {
    RunToChannelsLast(space, geometry, result, epilogue);
  }
  if (!space.is_planning()) result.Finish();
}

void GatedConvolution(Workspace& space) {
  const Call& call = space.call;
  const Tensor &input = call[fused::kInput].float32_tensor(),
               &gate = call[fused::kGate].float32_tensor();
  const Dims sizes = BroadcastShapes(Sizes(input), Sizes(gate));
  const Tensor images = Broadcast(input, sizes);
  const Geometry geometry(call, images, call[fused::kWeightSizes].dims(), fused::kStride,
                          {.may_pad_unevenly = true, .allows_bfloat16 = false});
  const Filter& filter = geometry.filter;
  if (filter.is_transposed || filter.groups > 1 || !geometry.window.IsIdentity()) {
    Unsupported("a gate before a convolution that is not pointwise");
  }
  const FusedProduct result(space, filter.packed_words(), filter.outputs(), geometry.output_sizes,
                            geometry.order);
  Epilogue epilogue = result.epilogue;
  epilogue.factors = ReadFactors(space, filter.outputs());
  Dims one_pixel = sizes;
  std::fill(one_pixel.begin() + 2, one_pixel.end(), 1);
  const Tensor factors = space.Read(Broadcast(gate, one_pixel), PTERUN_FLOAT32);
  const Tensor pixels = space.Read(images, PTERUN_FLOAT32, geometry.order);
  if (space.is_planning() || Numel(result.product) == 0) return;
  Multiply({.layout = filter.layout(),
            .b = result.packed,
            .rows = sizes[0] * geometry.window.output_pixels(),
            .a = pixels.data,
            .a_stride = filter.inputs(),
            .gate = {Data<float>(factors), geometry.window.output_pixels()},
            .c = Data<float>(result.product),
            .c_stride = filter.outputs(),
            .epilogue = epilogue});
  result.Finish();
}

Tensor SwapFirstAxes(Tensor tensor) {
  std::swap(tensor.sizes[0], tensor.sizes[1]);
  std::swap(tensor.strides[0], tensor.strides[1]);
  return tensor;
}

// The weight's gradient is a convolution too: of the images under the window, by those that it
// gives, with batch and channels exchanged and stride and dilation exchanged.
void WeightGradient(Workspace& space, const Geometry& geometry, const Tensor& under,
                    const Tensor& given) {
  const Filter& filter = geometry.filter;
  const DType working = WorkingType(under.dtype);
  Dims order = geometry.order;
  std::swap(order[0], order[order.size() - 1]);
  const Tensor gradient = space.Write(under.dtype, working, filter.sizes, order, 1);
  if (Numel(under) == 0 || Numel(given) == 0) {
    if (!space.is_planning()) FillWithZeros(gradient);
    return;
  }

  // [batch, groups, channels of a group, ...] is copied to [channels, ..., groups, batch].
  Dims sizes = Sizes(under), strides = Strides(under), copy_order = Dims::Iota(under.rank + 1);
  sizes[1] = filter.sizes[1];
  sizes.insert(1, filter.groups);
  strides.insert(1, strides[1] * filter.sizes[1]);
  std::swap(copy_order[0], copy_order[1]);
  std::rotate(copy_order.begin(), copy_order.begin() + 2, copy_order.end());
  const Tensor copy =
      space.Read(StridedTensor(under.data, under.dtype, sizes, strides), working, copy_order);
  sizes = Sizes(under);
  sizes[0] = filter.sizes[1];
  sizes[1] = filter.groups * under.sizes[0];

  Window window = geometry.window;
  for (WindowAxis* axis : {&window.z, &window.y, &window.x}) {
    std::swap(axis->taps, axis->output);
    std::swap(axis->stride, axis->dilation);
  }
  const Tensor weight = SwapFirstAxes(given);
  Convolver{Filter(Sizes(weight), filter.groups, false), window,
            DenseTensor(copy.data, working, sizes, geometry.order), SwapFirstAxes(gradient)}
      .Run(space, weight, nullptr);
}

void BiasGradient(Workspace& space, const Tensor& output_gradient, int64_t channels) {
  const double* rows = Data<double>(space.Read(SwapFirstAxes(output_gradient), PTERUN_FLOAT64));
  double* sums =
      Data<double>(space.Write(output_gradient.dtype, PTERUN_FLOAT64, Dims{channels}, {}, 2));
  if (space.is_planning() || channels == 0) return;
  const int64_t length = Numel(output_gradient) / channels;
  ParallelRanges(channels, length, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      sums[i] = std::accumulate(rows + i * length, rows + (i + 1) * length, 0.0);
    }
  });
}

// (output's gradient, input, weight, bias sizes?, geometry..., which are wanted) -> the gradients
// of (input, weight, bias), with an empty tensor for those that are not wanted
void ConvolutionBackward(Workspace& space) {
  const Call& call = space.call;
  const Tensor &gradient = call[0].tensor(), &input = call[1].tensor(), &weight = call[2].tensor();
  RequireSameDType(input, gradient);
  RequireSameDType(input, weight);
  const DType working = FloatWorkingType(input);
  const Geometry geometry(call, input, Sizes(weight), 4);
  const Filter& filter = geometry.filter;
  RequireShape(gradient, geometry.output_sizes, "the gradient");
  const Argument wanted = call[10];
  if (wanted[0].boolean()) {
    Convolver{Filter(filter.sizes, filter.groups, !filter.is_transposed), geometry.window,
              space.Read(gradient, working, geometry.order),
              space.Write(input.dtype, working, Sizes(input), geometry.order)}
        .Run(space, weight, nullptr);
  }
  if (wanted[1].boolean()) {
    const Tensor& under = filter.is_transposed ? gradient : input;
    const Tensor& given = filter.is_transposed ? input : gradient;
    WeightGradient(space, geometry, under, given);
  }
  if (wanted[2].boolean()) BiasGradient(space, gradient, filter.outputs());
  for (size_t i = 0; space.is_planning() && i < 3; ++i) {
    if (!wanted[i].boolean()) call.SetOutput(Dims{0}, {}, i);
  }
}

constexpr Definition kOperators[] = {
    Declare<Convolution>("aten::convolution.out"),
    Declare<ConvolutionBackward>("aten::convolution_backward.out"),
    Declare<FusedConvolution>(fused::kConvolution),
    Declare<GatedConvolution>(fused::kGatedConvolution),
    Declare<PackConvolution>(fused::kPackConvolution),
};

}  // namespace

OperatorFamily convolution_operators() { return kOperators; }

}  // namespace pterun
