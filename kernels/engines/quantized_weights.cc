#include "kernels/engines/quantized_weights.h"

#include <cstring>

#include "kernels/core/packed_operators.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

Operands OperandsFor(int64_t bits, bool has_int8_input) {
  if (has_int8_input) return bits == 8 ? Operands::kInt8 : Operands::kInt8ByInt4;
  return bits == 8 ? Operands::kFloat32ByInt8 : Operands::kFloat32ByInt4;
}

int64_t MergedGroups(int64_t columns, int64_t depth, int64_t groups) {
  if (groups == 1) return 1;
  if (groups < 1 || columns < groups || columns % groups != 0 || depth < 1 || depth > kMaxBytes) {
    Unsupported("an int8 weight of ", columns, " by ", depth, " in ", groups, " groups");
  }
  int64_t merged = std::max<int64_t>(simd::Active().lanes / (columns / groups), 1);
  while (groups % merged != 0) --merged;
  return merged;
}

class Packer {
 public:
  // The weight is row-major, and there is a scale for each of its rows and blocks.
  Packer(const QuantizedLayout& layout, const QuantizedLayout::Packed& to, const Tensor& weight,
         const Tensor& scales)
      : words_(layout.words),
        blocks_(layout.blocks),
        merged_(layout.merged_groups),
        to_(to),
        weight_(weight),
        scales_(scales) {}

  void PackPanel(int64_t batch, int64_t index) const {
    const PackedLayout::Panel panel = words_.PanelAt(batch, index);
    const int64_t first_total = batch * words_.padded_columns() + panel.first_column;
    const int64_t tap_bytes = weight_.sizes[weight_.rank - 1], blocks = blocks_;
    const int64_t block_steps = words_.steps / merged_ / blocks;
    const int64_t scale_size = ElementSize(scales_.dtype);
    uint32_t* const words = Data<uint32_t>(to_.words) + panel.offset;
    std::byte* const scales = ElementAt(to_.scales, first_total * blocks);
    float* const totals = Data<float>(to_.totals) + first_total;
    if (panel.columns < panel.width || merged_ > 1) {
      std::fill_n(words, words_.rows() * panel.width, 0);
      std::memset(scales, 0, blocks * panel.width * scale_size);
      std::fill_n(totals, panel.width, 0.0f);
    }
    const Converter widen = FindConverter(PTERUN_FLOAT64, scales_.dtype);
    for (int64_t i = 0; i < panel.columns; ++i) {
      const int64_t column = batch * words_.columns + panel.first_column + i;
      const int64_t skipped = (panel.first_column + i) / (words_.columns / merged_) * block_steps;
      double total = 0;
      for (int64_t block = 0; block < blocks; ++block) {
        int64_t sum = 0;
        for (int64_t tap = 0; tap < words_.taps; ++tap) {
          const uint8_t* from = Data<uint8_t>(weight_) + (column * words_.taps + tap) * tap_bytes;
          for (int64_t k = block * block_steps; k < (block + 1) * block_steps; ++k) {
            const uint32_t word = WordAt(from, k);
            words[(tap * words_.steps + skipped + k) * panel.width + i] = word;
            sum += SumOf(word);
          }
        }
        const std::byte* const scale =
            ElementAt(scales_, column * scales_.strides[0] + block * scales_.strides[1]);
        std::memcpy(scales + (block * panel.width + i) * scale_size, scale, scale_size);
        double wide;
        widen(&wide, 1, scale, 1, 1);
        total += wide * double(sum);
      }
      totals[i] = float(total);
    }
  }

 private:
  bool is_int4() const { return weight_.dtype == PTERUN_UINT8; }

  // Step k of a tap, with zeros past its depth.
  uint32_t WordAt(const uint8_t* tap, int64_t k) const {
    const int64_t bytes = weight_.sizes[weight_.rank - 1] - 4 * k;
    uint32_t word = 0;
    if (bytes >= 4) {
      std::memcpy(&word, tap + 4 * k, 4);
    } else {
      std::memcpy(&word, tap + 4 * k, bytes);
    }
    if (!is_int4()) return word;
    word ^= 0x88888888;
    if (const int64_t count = words_.depth - 8 * k; count < 8) word &= (1u << 4 * count) - 1;
    const auto spread = [](uint32_t nibbles) {
      nibbles = (nibbles | nibbles << 8) & 0x00ff00ff;
      return (nibbles | nibbles << 4) & 0x0f0f0f0f;
    };
    return spread(word & 0xffff) | spread(word >> 16) << 4;
  }

  int SumOf(uint32_t word) const {
    const auto of_bytes = [](uint32_t bytes) {
      return int8_t(bytes) + int8_t(bytes >> 8) + int8_t(bytes >> 16) + int8_t(bytes >> 24);
    };
    if (!is_int4()) return of_bytes(word);
    return (of_bytes(word & 0xf0f0f0f0) + of_bytes(word << 4 & 0xf0f0f0f0)) / 16;
  }

  const PackedLayout& words_;
  const int64_t blocks_;
  const int64_t merged_;
  const QuantizedLayout::Packed& to_;
  const Tensor& weight_;
  const Tensor& scales_;
};

// Gives each pixel of row-major images with one to three channels a word. The last channel repeats.
void PlanesToWords(uint32_t* words, const Tensor& images) {
  const int64_t channels = images.sizes[1], pixels = Product(Sizes(images).subspan(2));
  for (int64_t image = 0; image < images.sizes[0]; ++image) {
    const auto plane = [&](int64_t channel) {
      return Data<uint8_t>(images) + (image * channels + std::min(channel, channels - 1)) * pixels;
    };
    ParallelRanges(pixels, 1, [&](int64_t begin, int64_t end) {
      const uint8_t *red = plane(0), *green = plane(1), *blue = plane(2);
      uint32_t* __restrict to = words + image * pixels;
      for (int64_t i = begin; i < end; ++i) to[i] = red[i] | green[i] << 8 | blue[i] << 16;
    });
  }
}

}  // namespace

QuantizedLayout::QuantizedLayout(int64_t columns, int64_t taps, int64_t depth, int64_t blocks,
                                 int64_t bits, bool has_int8_input, int64_t groups)
    : merged_groups(MergedGroups(columns, depth, groups)),
      words(groups / merged_groups, taps, groups > 1 ? RoundUp(depth, 4) * merged_groups : depth,
            columns / groups * merged_groups, OperandsFor(bits, has_int8_input)),
      blocks(blocks) {
  if (words.words() == 0 || (bits != 4 && bits != 8) || blocks < 1 || depth % blocks != 0 ||
      (blocks > 1 && (taps > 1 || depth / blocks % 8 != 0)) ||
      (groups > 1 && (blocks > 1 || bits != 8))) {
    Fail("a weight of shape ", Dims{columns, taps * depth}, " cannot have ", bits, " bits and ",
         blocks, " blocks in a row");
  }
}

QuantizedLayout QuantizedLayout::OfWeight(const Tensor& weight, const Tensor& scales, int64_t depth,
                                          bool has_int8_input, int64_t groups) {
  if (weight.dtype != PTERUN_INT8 && weight.dtype != PTERUN_UINT8) {
    Fail("the weight is ", DTypeName(weight.dtype), ", but must be int8 or uint8");
  }
  const int bits = weight.dtype == PTERUN_INT8 ? 8 : 4;
  if (weight.rank < 2 || bits == 4) RequireRank(weight, 2, "the weight");
  RequireRank(scales, 2, "the scales");
  const int64_t taps = Product(Sizes(weight).subspan(1, weight.rank - 2));
  const QuantizedLayout layout(weight.sizes[0], taps, depth, scales.sizes[1], bits, has_int8_input,
                               groups);
  Dims sizes = Sizes(weight);
  sizes[weight.rank - 1] = CeilDiv(depth, 8 / bits);
  RequireShape(weight, sizes, "the weight");
  return layout;
}

void QuantizedLayout::Pack(Workspace& space, const Packed& to, const Tensor& weight,
                           const Tensor& scales) const {
  const Tensor rows = space.Read(weight, weight.dtype);
  const Tensor all_scales = Broadcast(scales, Dims{columns(), blocks});
  if (space.is_planning()) return;
  const Packer packer(*this, to, rows, all_scales);
  const int64_t cost = words.rows() * simd::kMaxPanelWidth;
  const int64_t panels = words.panels();
  ParallelRanges(words.batches * panels, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) packer.PackPanel(i / panels, i % panels);
  });
}

std::pair<const float*, Quantized> QuantizedLayout::PackForOneCall(Workspace& space,
                                                                   const Tensor& weight,
                                                                   const Tensor& scales) const {
  const Packed packed{space.Temporary(PTERUN_FLOAT32, Dims{words.words()}),
                      space.Temporary(scales.dtype, Dims{scale_count()}),
                      space.Temporary(PTERUN_FLOAT32, Dims{total_count()})};
  Pack(space, packed, weight, scales);
  return {Data<float>(packed.words), WithScales(packed.scales, packed.totals)};
}

QuantizedLayout QuantizedLayout::OfMatrix(const Call& call, bool has_int8_input, size_t first) {
  const Argument sizes = call[first + fused::kWeightSizes];
  return {sizes[0].integer(), 1, sizes[1].integer(), sizes[2].integer(), sizes[3].integer(),
          has_int8_input};
}

Quantized QuantizedLayout::Read(Workspace& space, size_t first) const {
  const Tensor& scales = RequireScales(space.call[first + quantized::kScales]);
  const Tensor& totals = space.call[first + quantized::kTotals].float32_tensor();
  RequireShape(scales, {scale_count()}, "the packed scales");
  RequireShape(totals, {total_count()}, "the totals");
  const Tensor dense_scales = space.Read(scales, scales.dtype);
  return WithScales(dense_scales, space.Read(totals, PTERUN_FLOAT32));
}

Quantized QuantizedLayout::WithScales(const Tensor& scales, const Tensor& totals) const {
  return {.scales = {.blocks = scales.data,
                     .is_bfloat16 = scales.dtype == PTERUN_BFLOAT16,
                     .block_depth = words.steps / blocks,
                     .totals = Data<float>(totals)},
          .blocks = blocks};
}

Quantized QuantizedLayout::ReadForInt8(Workspace& space, size_t first) const {
  Quantized quantized = Read(space, first);
  quantized.scales.factor = float(space.call[first + quantized::kFactor].number());
  quantized.scales.zero_point = ReadZeroPoint(space.call, first);
  return quantized;
}

Epilogue ReadInt8Epilogue(Workspace& space, int64_t columns, size_t first) {
  Epilogue epilogue = ReadEpilogue(space, columns, first);
  for (float* bound : {&epilogue.min, &epilogue.max}) {
    *bound = std::clamp<float>(*bound, INT8_MIN, INT8_MAX);
  }
  return epilogue;
}

float ReadZeroPoint(const Call& call, size_t first) {
  return ReadZeroPoint(call[first + quantized::kZeroPoint]);
}

float ReadZeroPoint(const Argument& argument) {
  const int64_t zero_point = argument.integer();
  if (zero_point < INT8_MIN || zero_point > INT8_MAX) Fail("the zero point is ", zero_point);
  return float(zero_point);
}

const Tensor& RequireScales(const Argument& argument) {
  const Tensor& scales = argument.tensor();
  if (scales.dtype != PTERUN_FLOAT32 && scales.dtype != PTERUN_BFLOAT16) {
    Fail("the scales are ", DTypeName(scales.dtype), ", but must be float32 or bfloat16");
  }
  return scales;
}

WordRows ReadPadded(Workspace& space, const Tensor& tensor, const Dims& order,
                    const PackedLayout& layout, int64_t groups) {
  const int axis = int(order[order.size() - 1]);
  Dims sizes = Sizes(tensor);
  const int64_t stride = layout.batches * layout.input_words();
  sizes[axis] = stride * sizeof(Word) / ElementSize(tensor.dtype);
  if (sizes[axis] == tensor.sizes[axis]) {
    return {space.Read(tensor, tensor.dtype, order).data, stride};
  }
  const Tensor padded = space.Temporary(tensor.dtype, sizes, order);
  if (groups > 1) {
    const Tensor dense = space.Read(tensor, tensor.dtype, order);
    if (space.is_planning()) return {};
    const int64_t depth = tensor.sizes[axis] / groups;
    const Dims runs{Numel(tensor) / depth, depth};
    ConvertTensor(StridedTensor(padded.data, tensor.dtype, runs, Dims{sizes[axis] / groups, 1}),
                  DenseTensor(dense.data, tensor.dtype, runs));
    return {padded.data, stride};
  }
  if (space.is_planning()) return {};
  if (tensor.dtype == PTERUN_INT8 && stride == 1 && axis == 1 && tensor.rank > 2 &&
      IsDense(tensor)) {
    PlanesToWords(Data<uint32_t>(padded), tensor);
    return {padded.data, stride};
  }
  // The weights there are zero, so only a NaN would matter.
  if (tensor.dtype != PTERUN_INT8) FillWithZeros(padded);
  ConvertTensor(Narrow(padded, axis, 0, tensor.sizes[axis]), tensor);
  return {padded.data, stride};
}

}  // namespace pterun
