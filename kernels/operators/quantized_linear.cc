// A linear layer on int8 or int4 weights, which keep their size in memory. A few rows of a panel
// at a time are widened to float32 in the cache, where the float tiles multiply by them.

#include "runtime/support/quantized_linear.h"

#include <bit>
#include <cstring>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/epilogue.h"
#include "kernels/engines/packing.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

using namespace quantized_linear;
using Panel = PackedLayout::Panel;

constexpr int64_t kMaxPanelWidth = 64;
// How much of the shared axis is widened at once. A single tile wants it in the L1 cache; many
// tiles would rather pass over their results less often.
constexpr int64_t kShallowRun = 64;
constexpr int64_t kDeepRun = 256;
// The most rows that share one widening.
constexpr int64_t kBandRows = 256;

// Weights are packed like float ones, but each 32-bit word holds several signed weights that follow
// one another down a column, the lowest bits first. Widening them then needs no shuffles.
// A panel's scales are [blocks, width].
struct Layout {
  Layout(int64_t columns, int64_t depth, int64_t blocks, int64_t bits)
      : depth(depth), blocks(blocks), bits(bits), words(Checked(columns, depth, blocks, bits)) {}

  static PackedLayout Checked(int64_t columns, int64_t depth, int64_t blocks, int64_t bits) {
    if (CheckedProduct(Dims{columns, depth}) == 0 || (bits != 4 && bits != 8) || blocks < 1 ||
        depth % blocks != 0 || (blocks > 1 && depth / blocks % 8 != 0)) {
      Fail("a weight of shape ", Dims{columns, depth}, " cannot have ", bits, " bits and ", blocks,
           " blocks in a row");
    }
    return {1, 1, CeilDiv(depth, 32 / bits), columns};
  }

  int64_t per_word() const { return 32 / bits; }
  int64_t scale_count() const { return words.floats() / words.depth * blocks; }

  const int64_t depth;
  const int64_t blocks;
  const int64_t bits;
  const PackedLayout words;
};

const Tensor& Scales(const Argument& argument) {
  const Tensor& scales = argument.tensor();
  if (scales.dtype != PTERUN_FLOAT32 && scales.dtype != PTERUN_BFLOAT16) {
    Fail("the scales are ", DTypeName(scales.dtype), ", but must be float32 or bfloat16");
  }
  return scales;
}

struct Pack {
  static Layout ReadLayout(const Tensor& weight, const Tensor& scales, int64_t depth) {
    if (weight.dtype != PTERUN_INT8 && weight.dtype != PTERUN_UINT8) {
      Fail("the weight is ", DTypeName(weight.dtype), ", but must be int8 or uint8");
    }
    RequireRank(weight, 2, "the weight");
    RequireRank(scales, 2, "the scales");
    return {weight.sizes[0], depth, scales.sizes[1], weight.dtype == PTERUN_INT8 ? 8 : 4};
  }

  Call call;
  const Tensor& weight = call[0].tensor();
  const Layout layout = ReadLayout(weight, Scales(call[1]), call[2].integer());
  const Tensor scales = Broadcast(call[1].tensor(), Dims{weight.sizes[0], layout.blocks});

  void Infer() const {
    RequireShape(weight, {weight.sizes[0], CeilDiv(layout.depth * layout.bits, 8)}, "the weight");
    call.RequireLayout(0);
    call.SetOutput(PTERUN_INT32, Dims{layout.words.floats()}, {}, 0);
    call.SetOutput(scales.dtype, Dims{layout.scale_count()}, {}, 1);
  }

  void Run() const {
    ParallelRanges(layout.words.panels(), layout.words.depth * kMaxPanelWidth,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) PackPanel(layout.words.PanelAt(0, i));
                   });
  }

  void PackPanel(const Panel& panel) const {
    const int64_t row_bytes = weight.sizes[1], scale_size = ElementSize(scales.dtype);
    const uint32_t to_signed = layout.bits == 4 ? 0x88888888 : 0;
    uint32_t* words = Data<uint32_t>(call.output(0)) + panel.offset;
    for (int64_t at = 0; at < row_bytes; at += 4, words += panel.width) {
      const uint8_t* from = Data<uint8_t>(weight) + panel.first_column * row_bytes + at;
      for (int64_t i = 0; i < panel.columns; ++i) {
        uint32_t word = 0;
        if (row_bytes - at >= 4) {
          std::memcpy(&word, from + i * row_bytes, 4);
        } else {
          std::memcpy(&word, from + i * row_bytes, row_bytes - at);
        }
        words[i] = word ^ to_signed;
      }
      std::fill(words + panel.columns, words + panel.width, 0);
    }

    const Converter copy = FindConverter(scales.dtype, scales.dtype);
    std::byte* to = ElementAt(call.output(1), panel.first_column * layout.blocks);
    std::memset(to, 0, layout.blocks * panel.width * scale_size);
    for (int64_t block = 0; block < layout.blocks; ++block, to += panel.width * scale_size) {
      const int64_t first = panel.first_column * scales.strides[0] + block * scales.strides[1];
      copy(to, 1, ElementAt(scales, first), scales.strides[0], panel.columns);
    }
  }
};

// Small blocks make this as hot as the widening, too hot to look up a converter.
void ReadScales(float* to, const Tensor& scales, int64_t first, int64_t count) {
  if (scales.dtype == PTERUN_FLOAT32) {
    std::copy_n(Data<float>(scales) + first, count, to);
    return;
  }
  const uint16_t* const from = Data<uint16_t>(scales) + first;
  for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(uint32_t{from[i]} << 16);
}

// Rows of words that have the same scales, and where their floats go.
struct Widening {
  float* to;
  const uint32_t* words;
  const float* scales;
  int64_t rows;
  int64_t width;
};

template <typename T, int kLanes>
using Vector [[gnu::vector_size(kLanes * sizeof(T))]] = T;

// Inlined into a function for each instruction set, which its vectors then take on.
template <int kBits, int kLanes>
[[gnu::always_inline]] inline void Widen(const Widening& job) {
  using Words = Vector<uint32_t, kLanes>;
  using Ints = Vector<int32_t, kLanes>;
  using Floats = Vector<float, kLanes>;
  constexpr int kPerWord = 32 / kBits;
  const auto [to, from, all_scales, rows, width] = job;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < width; column += kLanes) {
      Words words;
      Floats scales;
      std::memcpy(&words, from + row * width + column, sizeof(words));
      std::memcpy(&scales, all_scales + column, sizeof(scales));
#pragma GCC unroll 8
      for (int i = 0; i < kPerWord; ++i) {
        const Ints weights = Ints(words << (32 - kBits * (i + 1))) >> (32 - kBits);
        const Floats widened = __builtin_convertvector(weights, Floats) * scales;
        std::memcpy(to + (row * kPerWord + i) * width + column, &widened, sizeof(widened));
      }
    }
  }
}

#ifdef __x86_64__
template <int kBits>
[[gnu::target("avx512f")]] void WidenAvx512(const Widening& job) {
  Widen<kBits, 16>(job);
}
template <int kBits>
[[gnu::target("avx2")]] void WidenAvx2(const Widening& job) {
  Widen<kBits, 8>(job);
}
#endif

using Widener = void (*)(const Widening&);

template <int kBits>
Widener ChooseWidener() {
#ifdef __x86_64__
  if (simd::Active().lanes == 16) return WidenAvx512<kBits>;
  if (simd::Active().lanes == 8) return WidenAvx2<kBits>;
#endif
  return [](const Widening& job) { Widen<kBits, 4>(job); };
}

// Rounds to the nearest of 256 even steps that cover the elements and hit zero, choosing them as
// XNNPACK does.
void RoundToInt8(float* to, const float* from, int64_t count) {
  constexpr int kLanes = 16;  // Independent extremes, so that the loop vectorizes.
  float lows[kLanes] = {}, highs[kLanes] = {};
  const auto include = [&](int64_t first, int64_t lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      lows[lane] = std::min(lows[lane], from[first + lane]);
      highs[lane] = std::max(highs[lane], from[first + lane]);
    }
  };
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) include(done, kLanes);
  include(done, count - done);
  const float low = std::ranges::min(lows), high = std::ranges::max(highs);

  const float ratio = 255 / (high - low);
  const float steps = ratio < INFINITY ? ratio : 1, step = 1 / steps;
  const bool from_low = (INT8_MIN + low * steps) + (INT8_MAX + high * steps) > 0;
  const float zero = std::nearbyint(std::clamp<float>(
      from_low ? INT8_MIN - low * steps : INT8_MAX - high * steps, INT8_MIN, INT8_MAX));
  const float min = INT8_MIN - zero, max = INT8_MAX - zero;
  constexpr float kNoFraction = 0x1.8p23f;  // Adding it rounds to even.
  for (int64_t i = 0; i < count; ++i) {
    to[i] = (std::min(std::max(from[i] * steps, min), max) + kNoFraction - kNoFraction) * step;
  }
}

class QuantizedLinear {
 public:
  explicit QuantizedLinear(Call call)
      : call_(call),
        input_(call[kInput].float32_tensor()),
        layout_(call[kLayout][0].integer(), call[kLayout][1].integer(), call[kLayout][2].integer(),
                call[kLayout][3].integer()),
        rounded_axes_(call[kRoundedAxes].integer()) {}

  void Infer() const {
    if (input_.rank == 0 || input_.sizes[input_.rank - 1] != layout_.depth) {
      Fail("cannot multiply shape ", Sizes(input_), " by shape ", Dims{layout_.depth, columns()});
    }
    if (rounded_axes_ < 0 || rounded_axes_ > input_.rank) {
      Fail("shape ", Sizes(input_), " cannot have a scale for ", rounded_axes_, " axes");
    }
    const Tensor& words = call_[kPackedWeight].tensor();
    if (words.dtype != PTERUN_INT32) Fail("the packed weight is ", DTypeName(words.dtype));
    RequireShape(words, {layout_.words.floats()}, "the packed weight");
    RequireShape(Scales(call_[kPackedScales]), {layout_.scale_count()}, "the packed scales");
    RequireFloatVector(call_, kBias, columns(), "the bias");
    for (const Input input : {kInput, kPackedWeight, kPackedScales}) call_.RequireLayout(input);
    if (rounded_axes_ > 0) call_.ReserveScratch(Bytes(input_));
    Dims sizes = Sizes(input_);
    sizes[input_.rank - 1] = columns();
    call_.SetOutput(PTERUN_FLOAT32, sizes);
  }

  void Run() const {
    const int64_t rows = Numel(input_) / layout_.depth;
    if (rows == 0) return;
    const float* const a = rounded_axes_ > 0 ? RoundInput() : Data<float>(input_);
    const int64_t bands = CeilDiv(rows, kBandRows), band_rows = CeilDiv(rows, bands);
    ParallelRanges(bands * layout_.words.panels(), band_rows * layout_.depth * 8,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t task = begin; task < end; ++task) {
                       const int64_t first = task / layout_.words.panels() * band_rows;
                       MultiplyBand(a, layout_.words.PanelAt(0, task % layout_.words.panels()),
                                    first, std::min(band_rows, rows - first));
                     }
                   });
  }

 private:
  int64_t columns() const { return layout_.words.columns; }

  const float* RoundInput() const {
    const int64_t length = Product(Sizes(input_).last(rounded_axes_));
    float* const rounded = call_.scratch<float>();
    ParallelRanges(Numel(input_) / length, length, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * length; at < end * length; at += length) {
        RoundToInt8(rounded + at, Data<float>(input_) + at, length);
      }
    });
    return rounded;
  }

  void MultiplyBand(const float* a, const Panel& panel, int64_t first_row, int64_t rows) const {
    const simd::Kernels& kernels = simd::Active();
    const Widener widen = layout_.bits == 8 ? ChooseWidener<8>() : ChooseWidener<4>();
    const Tensor& all_scales = call_[kPackedScales].tensor();
    const uint32_t* const words = Data<uint32_t>(call_[kPackedWeight].tensor()) + panel.offset;
    const float* const bias = OptionalFloats(call_[kBias]);
    float* const c = Data<float>(call_.output()) + panel.first_column;
    const int64_t depth = layout_.depth, per_word = layout_.per_word();
    const int64_t block_words = layout_.words.depth / layout_.blocks;
    const int64_t vectors = panel.width / kernels.lanes;
    const int64_t tiles = CeilDiv(rows, kernels.tile_rows[vectors - 1]);
    const int64_t run = tiles == 1 ? kShallowRun : kDeepRun;

    alignas(64) float widened[kDeepRun * kMaxPanelWidth];
    alignas(64) float scales[kMaxPanelWidth];
    const float* addresses[simd::kMaxTileRows];
    simd::GemmTile tile{};
    tile.a = addresses;
    tile.taps = 1;
    tile.b = widened;
    tile.c_stride = columns();
    tile.columns = panel.columns;
    tile.bias = bias ? bias + panel.first_column : nullptr;
    tile.min = float(call_[kMin].number_or(-INFINITY));
    tile.max = float(call_[kMax].number_or(INFINITY));
    tile.prefetch_step = panel.width * layout_.bits / 8;

    for (int64_t k = 0, block = -1; k < depth; k += run) {
      tile.depth = std::min(run, depth - k);
      tile.is_first = k == 0;
      tile.is_last = k + tile.depth == depth;
      const int64_t first = k / per_word, end = CeilDiv(k + tile.depth, per_word);
      for (int64_t word = first, count; word < end; word += count) {
        if (word == (block + 1) * block_words) {
          const int64_t at = panel.first_column * layout_.blocks + ++block * panel.width;
          ReadScales(scales, all_scales, at, panel.width);
        }
        count = std::min(end, (block + 1) * block_words) - word;
        widen({widened + (word - first) * per_word * panel.width, words + word * panel.width,
               scales, count, panel.width});
      }
      tile.prefetch = reinterpret_cast<const char*>(words + end * panel.width);
      for (int64_t index = 0, row = first_row; index < tiles; ++index) {
        const int64_t height = rows / tiles + (index < rows % tiles);
        for (int64_t i = 0; i < height; ++i) addresses[i] = a + (row + i) * depth + k;
        tile.c = c + row * columns();
        kernels.gemm[vectors - 1][height - 1](tile);
        row += height;
      }
    }
  }

  Call call_;
  const Tensor& input_;
  const Layout layout_;
  const int64_t rounded_axes_;
};

constexpr pterun_operator kOperators[] = {
    Declare<Pack>(kPack, 3),
    Declare<QuantizedLinear>(kProduct, kInputs),
};

}  // namespace

OperatorFamily quantized_linear_operators() { return kOperators; }

}  // namespace pterun
