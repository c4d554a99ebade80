// Softmax, layer norm and batch norm, in float32.

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/epilogue.h"
#include "runtime/support/fused_operators.h"
#include "runtime/support/strided_loop.h"

namespace pterun {
namespace {

template <simd::Kernels::Map simd::Kernels::* kKernel>
struct Softmax {
  Call call;
  const Tensor& input = call[0].float32_tensor();
  const int axis = WrapAxis(call[1].integer(), input.rank);

  // The axis goes innermost in memory, in the input and the output alike.
  void Infer() const {
    Dims order = MemoryOrder(input);
    if (int64_t* at = std::ranges::find(order, axis); at != order.end())
      std::rotate(at, at + 1, order.end());
    call.RequireLayout(0, order);
    call.SetOutput(PTERUN_FLOAT32, Sizes(input), order);
  }

  void Run() const {
    if (Numel(input) == 0) return;
    const int64_t length = AtLeastOneAxis(input).sizes[axis];
    float* output = Data<float>(call.output());
    ParallelRanges(Numel(input) / length, 4 * length, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * length; at < end * length; at += length) {
        (simd::Active().*kKernel)(output + at, Data<float>(input) + at, length);
      }
    });
  }
};

// (input, normalized shape, scale?, shift?, epsilon) -> (output, mean, 1 / deviation)
struct LayerNorm {
  Call call;
  const Tensor& input = call[0].float32_tensor();
  const Dims normalized = call[1].dims();

  void Infer() const {
    const int outer_rank = input.rank - normalized.size();
    if (outer_rank < 0 || Dims(Sizes(input).subspan(outer_rank)) != normalized) {
      Fail("shape ", Sizes(input), " does not end in ", normalized);
    }
    for (const size_t index : {2, 3}) {
      if (!call[index].is_none())
        RequireShape(call[index].float32_tensor(), normalized, "a parameter");
      call.RequireLayout(index);
    }
    call.RequireLayout(0);
    Dims statistics = Sizes(input);
    std::fill(statistics.begin() + outer_rank, statistics.end(), 1);
    call.SetOutput(PTERUN_FLOAT32, Sizes(input));
    for (const size_t output : {1, 2}) call.SetOutput(PTERUN_FLOAT32, statistics, {}, output);
  }

  void Run() const {
    const int64_t length = Product(normalized);
    const float *scale = OptionalFloats(call[2]), *shift = OptionalFloats(call[3]);
    const float epsilon = float(call[4].number());
    float *output = Data<float>(call.output(0)), *means = Data<float>(call.output(1)),
          *inverse_deviations = Data<float>(call.output(2));
    ParallelRanges(Numel(call.output(1)), length, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        simd::Active().layer_norm(output + row * length, Data<float>(input) + row * length, length,
                                  scale, shift, epsilon, means + row, inverse_deviations + row);
      }
    });
  }
};

// A batch norm at inference, as x * factor + offset for each channel.
class ChannelAffine {
 public:
  // The call's arguments from `first` are: scale?, shift?, mean, variance.
  ChannelAffine(Call call, size_t first, size_t epsilon)
      : call_(call), first_(first), epsilon_(epsilon) {}

  void Infer(int64_t channels) const {
    for (size_t i = 0; i < 4; ++i) RequireFloatVector(call_, first_ + i, channels, "a parameter");
  }

  // `bias` is null, or added to x first.
  void Compute(float* factors, float* offsets, int64_t channels,
               const float* bias = nullptr) const {
    const float *scale = OptionalFloats(call_[first_]), *shift = OptionalFloats(call_[first_ + 1]);
    const float *mean = Data<float>(call_[first_ + 2].tensor()),
                *variance = Data<float>(call_[first_ + 3].tensor());
    const double epsilon = call_[epsilon_].number();
    for (int64_t i = 0; i < channels; ++i) {
      const double factor = (scale ? scale[i] : 1) / std::sqrt(variance[i] + epsilon);
      factors[i] = float(factor);
      offsets[i] =
          float(((bias ? bias[i] : 0) - double{mean[i]}) * factor + (shift ? shift[i] : 0));
    }
  }

 private:
  Call call_;
  size_t first_;
  size_t epsilon_;
};

// output = input * factors[c] + offsets[c], where c is the position on `axis`. `offsets` may be
// null.
void ScaleChannels(const Tensor& output, const Tensor& input, int axis, const float* factors,
                   const float* offsets) {
  Dims strides = Dims::Filled(input.rank, 0);
  strides[axis] = 1;
  const Tensor channel = StridedTensor(nullptr, PTERUN_FLOAT32, Sizes(input), strides);
  const StridedLoop loop({&output, &input, &channel});
  const int64_t input_step = loop.steps()[1], channel_step = loop.steps()[2];
  loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
    float* to = Data<float>(output) + at[0];
    const float* from = Data<float>(input) + at[1];
    for (int64_t i = 0; i < length; ++i) {
      const int64_t c = at[2] + i * channel_step;
      to[i] = from[i * input_step] * factors[c] + (offsets ? offsets[c] : 0);
    }
  });
}

// (input, scale?, shift?, mean, variance, momentum, epsilon) -> (output, empty, empty)
struct BatchNorm {
  Call call;
  const Tensor& input = call[0].float32_tensor();
  const ChannelAffine affine{call, 1, 6};

  void Infer() const {
    if (input.rank < 2) Fail("shape ", Sizes(input), " has no axis of channels");
    affine.Infer(input.sizes[1]);
    call.SetOutput(PTERUN_FLOAT32, Sizes(input), MemoryOrder(input));
    for (const size_t output : {1, 2}) call.SetOutput(Dims{0}, {}, output);
    call.ReserveScratch(2 * input.sizes[1] * sizeof(float));
  }

  void Run() const {
    float *factors = call.scratch<float>(), *offsets = factors + input.sizes[1];
    affine.Compute(factors, offsets, input.sizes[1]);
    ScaleChannels(call.output(), input, 1, factors, offsets);
  }
};

struct ScaleByBatchNorm {
  Call call;
  const Tensor& weight = call[0].float32_tensor();
  const int64_t channels = AtLeastOneAxis(weight).sizes[0];
  const ChannelAffine affine{call, 2, 6};

  void Infer() const {
    if (weight.rank == 0) Fail("the weight has no axes");
    RequireFloatVector(call, 1, channels, "the bias");
    affine.Infer(channels);
    call.SetOutput(PTERUN_FLOAT32, Sizes(weight));
    call.SetOutput(PTERUN_FLOAT32, Dims{channels}, {}, 1);
    call.ReserveScratch(channels * sizeof(float));
  }

  void Run() const {
    affine.Compute(call.scratch<float>(), Data<float>(call.output(1)), channels,
                   OptionalFloats(call[1]));
    ScaleChannels(call.output(), weight, 0, call.scratch<float>(), nullptr);
  }
};

constexpr pterun_operator kOperators[] = {

    Declare<Softmax<&simd::Kernels::log_softmax>>("aten::_log_softmax.out", 3),
    Declare<BatchNorm>("aten::_native_batch_norm_legit_no_training.out", 7),
    Declare<Softmax<&simd::Kernels::softmax>>("aten::_softmax.out", 3),
    Declare<LayerNorm>("aten::native_layer_norm.out", 5),
    Declare<ScaleByBatchNorm>(fused::kScaleByBatchNorm, 7),
};

}  // namespace

OperatorFamily normalization_operators() { return kOperators; }

}  // namespace pterun
