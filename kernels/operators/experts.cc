// A mixture of experts: each token goes through a few of many quantized SwiGLU layers.

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "kernels/core/operator.h"
#include "kernels/engines/quantized_product.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

enum Input : size_t {
  kInput,
  kRouter,
  kBias,
  kUp,
  kDown,
  kChosen,
  kExperts,
  kHidden,
  kWidth,
  kGroupSize,
  kBits,
  kScoring,
  kRouteScale
};

// A [rows, depth] matrix in torchao's "universal" packing.
//
// After a header come bands of 8 rows. A band holds its groups in turn, and a group holds its
// values, 8 float scales and 8 int32 sums. Values go in cells of 8 columns, row by row. At 4 bits,
// each run of 32 values takes 16 bytes, first their low halves and then their high ones.
struct UniversalPacking {
  static constexpr int64_t kHeaderBytes = 64, kBand = 8, kCell = 8;

  int64_t ValueBytes() const { return group_size * kBand * bits / 8; }
  int64_t GroupBytes() const { return ValueBytes() + kBand * (sizeof(float) + sizeof(int32_t)); }
  int64_t BandBytes() const { return depth / group_size * GroupBytes(); }
  QuantizedLayout Layout() const { return {rows, 1, depth, depth / group_size, bits, false}; }

  // `bytes` has a matrix for each expert.
  void Check(const Tensor& bytes, int64_t experts) const {
    if (bits != 4 && bits != 8) Unsupported("a weight of ", bits, " bits");
    if (group_size <= 0 || group_size % 16 != 0 || depth % group_size != 0) {
      Fail("the group size, ", group_size, ", must be a multiple of 16 that divides ", depth);
    }
    CheckedProduct(Dims{rows, depth});
    const int64_t needed = kHeaderBytes + CeilDiv(rows, kBand) * BandBytes();
    if (bytes.dtype != PTERUN_UINT8 || bytes.rank != 2 || bytes.sizes[0] != experts ||
        bytes.sizes[1] < needed) {
      Fail("the packed weights are ", DTypeName(bytes.dtype), Sizes(bytes), ", but must be uint8",
           Dims{experts, needed});
    }
  }

  int64_t rows;
  int64_t depth;
  int64_t group_size;
  int64_t bits;
};

// One expert's matrix. Its rows are the columns of the product.
class ExpertWeights final : public UnpackedWeights {
 public:
  ExpertWeights(const UniversalPacking& packing, const Tensor& bytes, int64_t expert)
      : packing_(packing), bytes_(Data<uint8_t>(bytes) + expert * bytes.sizes[1]) {
    // A magic number, the kind of packing, bits, has zero points, has a bias, nr, kr and sr.
    const std::array<int32_t, 8> wanted = {6712, 1, int32_t(packing.bits), 0, 0, 8, 16, 2};
    std::array<int32_t, 8> header;
    std::memcpy(&header, bytes_, sizeof(header));
    if (header != wanted) Unsupported("torchao's packing ", header, ", unlike ", wanted, ",");
  }

  // Goes four rows at a time. A part is whole vectors, and the file pads its last band.
  void Pack(Word* words, float* scales, const Part& part) const override {
    constexpr int64_t kBand = UniversalPacking::kBand, kCell = UniversalPacking::kCell;
    const int64_t bits = packing_.bits, width = part.width;
    const int64_t group_steps = packing_.group_size * bits / 32;
    const int64_t band_bytes = packing_.BandBytes(), group_bytes = packing_.GroupBytes();
    const int64_t first = part.first_step - part.first_block * group_steps;
    const int64_t end = first + part.steps / part.blocks;
    for (int64_t column = 0; column < part.columns; column += 4) {
      const int64_t row = part.first_column + column;
      const uint8_t* group = bytes_ + UniversalPacking::kHeaderBytes + row / kBand * band_bytes +
                             part.first_block * group_bytes;
      Word* to = words + column;
      for (int64_t block = 0; block < part.blocks; ++block, group += group_bytes) {
        const uint8_t* const values = group + row % kBand * kCell * bits / 8;
        for (int64_t step = first; step < end; ++step, to += width) {
          const FourWords four = bits == 4 ? ReadInt4(values, step) : ReadInt8(values, step);
          std::memcpy(to, &four, sizeof(four));
        }
        std::memcpy(scales + block * width + column,
                    group + packing_.ValueBytes() + row % kBand * sizeof(float), 4 * sizeof(float));
      }
    }
  }

 private:
  using FourWords [[gnu::vector_size(16)]] = uint32_t;

  static FourWords Load(const uint8_t* bytes) {
    FourWords four;
    std::memcpy(&four, bytes, sizeof(four));
    return four;
  }

  // A step is half a cell of 64 bytes.
  static FourWords ReadInt8(const uint8_t* values, int64_t step) {
    const FourWords a = Load(values + step / 2 * 64), b = Load(values + step / 2 * 64 + 16);
    if (step % 2 == 0) return __builtin_shufflevector(a, b, 0, 2, 4, 6);
    return __builtin_shufflevector(a, b, 1, 3, 5, 7);
  }

  // A step is a cell of 32 bytes. The file's values are offset by 8.
  static FourWords ReadInt4(const uint8_t* values, int64_t step) {
    const FourWords run = Load(values + step * 32);
    const FourWords low = run & 0x0f0f0f0f, high = run >> 4 & 0x0f0f0f0f;
    const FourWords first_halves = __builtin_shufflevector(low, high, 0, 2, 4, 6);
    const FourWords second_halves = __builtin_shufflevector(low, high, 1, 3, 5, 7);
    return (first_halves | second_halves << 4) ^ 0x88888888;
  }

  const UniversalPacking& packing_;
  const uint8_t* const bytes_;
};

int64_t ReadSize(const Call& call, Input input) {
  const int64_t size = call[input].integer();
  if (size < 1 || size > kMaxBytes) Fail("argument ", size_t{input}, " cannot be ", size);
  return size;
}

// Chooses each token's experts, and their shares of its result.
class Router {
 public:
  Router(Workspace& space, int64_t tokens, int64_t width, int64_t experts)
      : layout_(1, 1, width, tokens), tokens_(tokens), experts_(experts) {
    const Call& call = space.call;
    chosen_ = call[kChosen].integer();
    if (chosen_ < 1 || chosen_ > experts) {
      Fail("cannot choose ", chosen_, " of ", experts, " experts");
    }
    const std::string_view scoring = call[kScoring].string();
    if (scoring != "sigmoid" && scoring != "softmax") {
      Fail("the score function is '", scoring, "', but must be 'sigmoid' or 'softmax'");
    }
    is_softmax_ = scoring == "softmax";
    total_share_ = is_softmax_ ? 1 : float(call[kRouteScale].number());

    RequireShape(call[kRouter].float32_tensor(), {experts, width}, "the router's weight");
    weight_ = Data<float>(space.Read(call[kRouter].tensor(), PTERUN_FLOAT32));
    if (Numel(call[kBias].tensor()) > 0) {
      RequireShape(call[kBias].float32_tensor(), {experts}, "the experts' bias");
      if (is_softmax_) Fail("the experts' bias needs the score function 'sigmoid'");
      bias_ = Data<float>(space.Read(call[kBias].tensor(), PTERUN_FLOAT32));
    }
    packed_input_ = space.Take<float>(layout_.words());
    ranking_ = space.Take<int64_t>(experts);
    shares_ = space.Take<float>(CheckedProduct(Dims{experts, tokens}));
    is_chosen_ = space.Take<bool>(experts * tokens);
  }

  void Route(const float* input) const {
    layout_.Pack(packed_input_, {input, 0, 0, 1, layout_.depth});
    Multiply({.layout = layout_,
              .b = packed_input_,
              .rows = experts_,
              .a = weight_,
              .a_stride = layout_.depth,
              .c = shares_,
              .c_stride = tokens_});
    if (!is_softmax_) simd::Active().sigmoid(shares_, shares_, experts_ * tokens_);
    std::fill_n(is_chosen_, experts_ * tokens_, false);
    for (int64_t token = 0; token < tokens_; ++token) Choose(token);
  }

  bool IsChosen(int64_t expert, int64_t token) const {
    return is_chosen_[expert * tokens_ + token];
  }
  // It is the expert's score until the token has chosen.
  float& Share(int64_t expert, int64_t token) const { return shares_[expert * tokens_ + token]; }

 private:
  // The bias affects which experts are chosen, but not their shares. NaN ranks lowest.
  void Choose(int64_t token) const {
    const auto rank = [&](int64_t expert) {
      const float score = Share(expert, token) + (bias_ ? bias_[expert] : 0);
      return std::tuple(std::isnan(score), std::isnan(score) ? 0 : -score, expert);
    };
    const std::span ranking(ranking_, experts_), chosen = ranking.first(chosen_);
    std::iota(ranking.begin(), ranking.end(), int64_t{0});
    std::ranges::partial_sort(ranking, ranking.begin() + chosen_, {}, rank);

    const float highest = Share(chosen[0], token);
    float sum = 0;
    for (const int64_t expert : chosen) {
      is_chosen_[expert * tokens_ + token] = true;
      float& share = Share(expert, token);
      if (is_softmax_) share = std::exp(share - highest);
      sum += share;
    }
    const float factor = total_share_ / std::max(sum, std::numeric_limits<float>::min());
    for (const int64_t expert : chosen) Share(expert, token) *= factor;
  }

  const PackedLayout layout_;  // Of the input, as [width, tokens].
  const int64_t tokens_;
  const int64_t experts_;
  int64_t chosen_;
  bool is_softmax_;
  float total_share_;
  const float* weight_;
  const float* bias_ = nullptr;
  float* packed_input_;
  int64_t* ranking_;
  float* shares_;    // [experts, tokens]
  bool* is_chosen_;  // [experts, tokens]
};

// From rows of [gates, values] to rows of silu(gate) * value.
void ApplyGates(float* to, const float* from, int64_t rows, int64_t hidden) {
  for (int64_t row = 0; row < rows; ++row, to += hidden, from += 2 * hidden) {
    simd::Active().sigmoid(to, from, hidden);
    for (int64_t i = 0; i < hidden; ++i) to[i] *= from[i] * from[hidden + i];
  }
}

// Activations stay in float32, as they do in upstream's x86 kernel.
void MixtureOfExperts(Workspace& space) {
  const Call& call = space.call;
  const Tensor& given = call[kInput].float32_tensor();
  const int64_t tokens = AtLeastOneAxis(given).sizes[0], experts = ReadSize(call, kExperts);
  const int64_t width = ReadSize(call, kWidth), hidden = ReadSize(call, kHidden);
  RequireShape(given, {tokens, width}, "the input");
  const Router router(space, tokens, width, experts);
  const int64_t group_size = call[kGroupSize].integer(), bits = call[kBits].integer();
  const UniversalPacking up{2 * hidden, width, group_size, bits};
  const UniversalPacking down{width, hidden, group_size, bits};
  up.Check(call[kUp].tensor(), experts);
  down.Check(call[kDown].tensor(), experts);

  const float* const input = Data<float>(space.Read(given, PTERUN_FLOAT32));
  const Tensor up_bytes = space.Read(call[kUp].tensor(), PTERUN_UINT8);
  const Tensor down_bytes = space.Read(call[kDown].tensor(), PTERUN_UINT8);
  const Tensor output = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Sizes(given));
  // For the tokens of one expert.
  int64_t* const members = space.Take<int64_t>(tokens);
  float* const rows = space.Take<float>(tokens * width);
  float* const projected = space.Take<float>(CheckedProduct(Dims{tokens, 2 * hidden}));
  float* const gated = space.Take<float>(tokens * hidden);
  if (space.is_planning() || tokens == 0) return;

  router.Route(input);
  FillWithZeros(output);
  for (int64_t expert = 0; expert < experts; ++expert) {
    int64_t count = 0;
    for (int64_t token = 0; token < tokens; ++token) {
      if (!router.IsChosen(expert, token)) continue;
      std::copy_n(input + token * width, width, rows + count * width);
      members[count++] = token;
    }
    if (count == 0) continue;

    MultiplyQuantized(up.Layout(), ExpertWeights(up, up_bytes, expert), {rows, width}, count,
                      projected);
    ApplyGates(gated, projected, count, hidden);
    MultiplyQuantized(down.Layout(), ExpertWeights(down, down_bytes, expert), {gated, hidden},
                      count, rows);
    for (int64_t member = 0; member < count; ++member) {
      const float share = router.Share(expert, members[member]);
      float* const to = Data<float>(output) + members[member] * width;
      for (int64_t i = 0; i < width; ++i) to[i] += share * rows[member * width + i];
    }
  }
}

constexpr Definition kOperators[] = {
    Declare<MixtureOfExperts>("llama::quantized_moe_ffn.out"),
};

}  // namespace

OperatorFamily experts_operators() { return kOperators; }

}  // namespace pterun
