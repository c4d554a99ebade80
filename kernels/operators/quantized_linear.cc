// A linear layer on int8 or int4 weights, which keep their size in memory.

#include <cstring>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/quantized_weights.h"
#include "runtime/support/parallel.h"
#include "runtime/support/quantized_operators.h"

namespace pterun {
namespace {

using Panel = PackedLayout::Panel;

class Pack {
 public:
  explicit Pack(Call call) : call_(call) {}

  void Infer() const {
    const int64_t row_bytes = CeilDiv(words_.depth, is_int4() ? 2 : 1);
    RequireShape(weight_, WithLast(Sizes(weight_), row_bytes), "the weight");
    call_.RequireLayout(0);
    call_.SetOutput(PTERUN_FLOAT32, Dims{words_.words()}, {}, 0);
    call_.SetOutput(scales_.dtype, Dims{layout_.scale_count()}, {}, 1);
    call_.SetOutput(PTERUN_FLOAT32, Dims{words_.padded_columns()}, {}, 2);
  }

  void Run() const {
    const int64_t cost = words_.rows() * simd::kMaxPanelWidth;
    ParallelRanges(words_.panels(), cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) PackPanel(words_.PanelAt(0, i));
    });
  }

 private:
  static Dims WithLast(Dims sizes, int64_t last) {
    sizes[sizes.size() - 1] = last;
    return sizes;
  }

  static QuantizedLayout LayoutOf(const Tensor& weight, const Tensor& scales, int64_t depth) {
    if (weight.dtype != PTERUN_INT8 && weight.dtype != PTERUN_UINT8) {
      Fail("the weight is ", DTypeName(weight.dtype), ", but must be int8 or uint8");
    }
    if (weight.rank < 2 || weight.dtype == PTERUN_UINT8) RequireRank(weight, 2, "the weight");
    RequireRank(scales, 2, "the scales");
    const int64_t taps = Product(Sizes(weight).subspan(1, weight.rank - 2));
    return {
        weight.sizes[0], taps, depth, scales.sizes[1], weight.dtype == PTERUN_INT8 ? 8 : 4, true};
  }

  bool is_int4() const { return weight_.dtype == PTERUN_UINT8; }

  // Step k of a tap, with zeros past its depth.
  uint32_t WordAt(const uint8_t* tap, int64_t k) const {
    const int64_t bytes = weight_.sizes[weight_.rank - 1] - 4 * k;
    uint32_t word = 0;
    bytes >= 4 ? std::memcpy(&word, tap + 4 * k, 4) : std::memcpy(&word, tap + 4 * k, bytes);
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

  void PackPanel(const Panel& panel) const {
    const int64_t tap_bytes = weight_.sizes[weight_.rank - 1], blocks = layout_.blocks;
    const int64_t block_steps = words_.steps / blocks, scale_size = ElementSize(scales_.dtype);
    uint32_t* const words = Data<uint32_t>(call_.output(0)) + panel.offset;
    std::byte* const scales = ElementAt(call_.output(1), panel.first_column * blocks);
    float* const totals = Data<float>(call_.output(2)) + panel.first_column;
    if (panel.columns < panel.width) {
      std::fill_n(words, words_.rows() * panel.width, 0);
      std::memset(scales, 0, blocks * panel.width * scale_size);
      std::fill_n(totals, panel.width, 0.0f);
    }
    const Converter widen = FindConverter(PTERUN_FLOAT64, scales_.dtype);
    for (int64_t i = 0, column = panel.first_column; i < panel.columns; ++i, ++column) {
      double total = 0;
      for (int64_t block = 0; block < blocks; ++block) {
        int64_t sum = 0;
        for (int64_t tap = 0; tap < words_.taps; ++tap) {
          const uint8_t* from = Data<uint8_t>(weight_) + (column * words_.taps + tap) * tap_bytes;
          for (int64_t k = block * block_steps; k < (block + 1) * block_steps; ++k) {
            sum += SumOf(words[(tap * words_.steps + k) * panel.width + i] = WordAt(from, k));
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

  const Call call_;
  const Tensor& weight_ = call_[0].tensor();
  const QuantizedLayout layout_ = LayoutOf(weight_, RequireScales(call_[1]), call_[2].integer());
  const PackedLayout& words_ = layout_.words;
  const Tensor scales_ = Broadcast(call_[1].tensor(), Dims{weight_.sizes[0], layout_.blocks});
};

// Rounds each slice that spans `axes` axes to int8, and gives each row its parameters.
Tensor RoundToInt8(Workspace& space, const Tensor& input, int64_t axes, simd::TileScales& scales) {
  const int64_t depth = Sizes(input).back(), length = Product(Sizes(input).last(axes));
  const float* const from = Data<float>(space.Read(input, PTERUN_FLOAT32));
  const Tensor rounded = space.Temporary(PTERUN_INT8, Sizes(input));
  float* const row_scales = space.Take<float>(Numel(input) / depth);
  float* const zero_points = space.Take<float>(Numel(input) / depth);
  scales.row_scales = row_scales;
  scales.row_zero_points = zero_points;
  if (space.is_planning() || Numel(input) == 0) return rounded;
  ParallelRanges(Numel(input) / length, length, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * length; at < end * length; at += length) {
      float scale, zero_point;
      simd::Active().to_int8(Data<int8_t>(rounded) + at, from + at, length, &scale, &zero_point);
      std::fill_n(row_scales + at / depth, length / depth, scale);
      std::fill_n(zero_points + at / depth, length / depth, zero_point);
    }
  });
  return rounded;
}

void Linear(Workspace& space) {
  const Tensor& input = space.call[fused::kInput].float32_tensor();
  const int64_t axes = space.call[quantized::kRoundedAxes].integer();
  if (axes < 0 || axes > input.rank) {
    Fail("shape ", Sizes(input), " cannot have a scale for ", axes, " axes");
  }
  const QuantizedLayout layout = QuantizedLayout::OfMatrix(space.call, axes > 0);
  const PackedLayout& words = layout.words;
  const FusedProduct result(space, words.words(), words.columns, ProductSizes(input, words), {});
  Quantized quantized = layout.Read(space);
  const WordRows a =
      ReadPadded(space, axes > 0 ? RoundToInt8(space, input, axes, quantized.scales) : input,
                 Dims::Iota(input.rank), words);
  if (space.is_planning()) return;
  Multiply({.layout = words,
            .b = result.packed,
            .rows = Numel(input) / words.depth,
            .a = a.data,
            .a_stride = a.stride,
            .c = Data<float>(result.product),
            .c_stride = words.columns,
            .epilogue = result.epilogue,
            .quantized = &quantized});
  result.Finish();
}

constexpr pterun_operator kOperators[] = {
    Declare<Pack>(quantized::kPack, 3),
    Declare<InWorkspace<Linear>>(quantized::kLinear, quantized::kLinearInputs),
};

}  // namespace

OperatorFamily quantized_linear_operators() { return kOperators; }

}  // namespace pterun
