#include "kernels/engines/int8_depthwise.h"

#include <bit>

#include "kernels/engines/images.h"
#include "kernels/engines/quantized_weights.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

using Line = simd::Int8DepthwiseLine;

int64_t GroupChannels() { return 4 * simd::Active().lanes; }

int64_t CountGroups(const Filter& filter) {
  const bool suits = simd::Active().depthwise_of_bytes.run && filter.axes() == 2 &&
                     filter.sizes[2] == 3 && filter.sizes[3] == 3 &&
                     filter.outputs() >= GroupChannels();
  return suits ? CeilDiv(filter.outputs(), GroupChannels()) : 0;
}

}  // namespace

Int8Depthwise::Int8Depthwise(const Filter& filter)
    : channels_(filter.outputs()), taps_(filter.taps()), groups_(CountGroups(filter)) {}

int64_t Int8Depthwise::packed_words() const {
  return groups_ ? groups_ * Line::kArrays * GroupChannels() : (taps_ + 1) * channels_;
}

void Int8Depthwise::Pack(Workspace& space, float* packed, const Parameters& given) const {
  const float factor = float(given.factor.number());
  const int zero_point = int(ReadZeroPoint(given.zero_point));
  const int8_t* const weights = Data<int8_t>(space.Read(given.weight.tensor(), PTERUN_INT8));
  const float* const scales =
      Data<float>(space.Read(Broadcast(given.scales.tensor(), Dims{channels_, 1}), PTERUN_FLOAT32));
  const auto* const bias = static_cast<const float*>(
      space.ReadOptional(given.bias, PTERUN_FLOAT32, {channels_}, "the bias"));
  if (space.is_planning()) return;

  for (int64_t channel = 0; groups_ == 0 && channel < channels_; ++channel) {
    for (int64_t tap = 0; tap < taps_; ++tap) {
      packed[tap * channels_ + channel] = weights[channel * taps_ + tap] * scales[channel] * factor;
    }
    packed[taps_ * channels_ + channel] = bias ? bias[channel] : 0;
  }

  const int lanes = simd::Active().lanes, offset = simd::Active().depthwise_of_bytes.input_offset;
  for (int64_t group = 0; group < groups_; ++group) {
    Word* const arrays = reinterpret_cast<Word*>(packed) + group * Line::kArrays * 4 * lanes;
    for (int i = 0; i < 4 * lanes; ++i) {
      const int64_t channel = Line::FirstChannel(group, channels_, lanes) + i;
      const auto put = [&](int array, auto number) {
        arrays[(4 * array + i % 16 / 4) * lanes + i / 16 * 4 + i % 4] =
            std::bit_cast<uint32_t>(number);
      };
      int total = 0;
      for (int column = 0; column < 3; ++column) {
        uint32_t word = 0;
        for (int row = 0; row < 3; ++row) {
          const int8_t weight = weights[channel * taps_ + row * 3 + column];
          word |= uint32_t{uint8_t(weight)} << 8 * row;
          total += weight;
        }
        put(Line::kWeights + column, word);
      }
      put(Line::kStarts, -(zero_point + offset) * total);
      put(Line::kScales, scales[channel] * factor);
      put(Line::kBiases, bias ? bias[channel] : 0.0f);
    }
  }
}

void Int8Depthwise::Run(const Depthwise& job, const float* packed, Epilogue epilogue) const {
  if (groups_ == 0) {
    epilogue.bias = packed + taps_ * channels_;
    return RunDepthwise(job, packed, epilogue);
  }
  const WindowAxis &y = job.window.y, &x = job.window.x;
  const auto run = [&](int64_t line, int64_t begin, int64_t end) {
    const auto row = [&](int tap) -> const int8_t* {
      const int64_t at = y.Start(line % y.output) + tap * y.dilation;
      if (at < 0 || at >= y.input) return nullptr;
      return static_cast<const int8_t*>(job.input) +
             (line / y.output * y.input + at) * x.input * channels_;
    };
    simd::Active().depthwise_of_bytes.run(
        {.rows = {row(0), row(1), row(2)},
         .width = x.input,
         .first_column = x.Start(begin),
         .stride = x.stride,
         .dilation = x.dilation,
         .channels = channels_,
         .packed = reinterpret_cast<const Word*>(packed),
         .zero_point = int8_t(job.zero_point),
         .output = static_cast<int8_t*>(job.output) + (line * x.output + begin) * channels_,
         .pixels = end - begin,
         .min = epilogue.min,
         .max = epilogue.max});
  };
  ForEachRun(job.images * y.output, x.output, channels_, run);
}

Dims Int8FilterSizes(const Tensor& weight, const Argument& argument) {
  const Tensor& scales = RequireScales(argument);
  RequireRank(weight, 4, "the weight");
  RequireRank(scales, 2, "the scales");
  if (weight.dtype != PTERUN_INT8) {
    Fail("the weight is ", DTypeName(weight.dtype), ", but must be int8");
  }
  if (scales.sizes[1] != 1) Unsupported("a convolution with scales of shape ", Sizes(scales));
  return {weight.sizes[0], weight.sizes[3], weight.sizes[1], weight.sizes[2]};
}

}  // namespace pterun
