// A mixture of experts: each token goes through a few of many quantized SwiGLU layers.

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/core/two_steps.h"
#include "kernels/engines/block_product.h"

namespace pterun {
namespace {

// One [rows, depth] matrix for each expert, in torchao's "universal" packing.
//
// After a header come bands of 8 rows. A band holds its groups in turn, and a group holds its
// values, 8 float scales and 8 int32 sums. Values go in cells of 8 columns, row by row. At 4 bits,
// each run of 32 values takes 16 bytes, first their low halves and then their high ones.
class PackedExperts {
 public:
  PackedExperts(const Tensor& bytes, int64_t rows, int64_t depth, int64_t group_size, int64_t bits)
      : bytes_(bytes), rows_(rows), depth_(depth), group_size_(group_size), bits_(bits) {}

  void CheckShape(int64_t experts) const {
    if (bits_ != 4 && bits_ != 8) Unsupported("a weight of ", bits_, " bits");
    if (group_size_ <= 0 || group_size_ % 16 != 0 || depth_ % group_size_ != 0) {
      Fail("the group size, ", group_size_, ", must be a multiple of 16 that divides ", depth_);
    }
    CheckedProduct(Dims{rows_, depth_});
    const int64_t needed = kHeaderBytes + CeilDiv(rows_, kBand) * BandBytes();
    if (bytes_.dtype != PTERUN_UINT8 || bytes_.rank != 2 || bytes_.sizes[0] != experts ||
        bytes_.sizes[1] < needed) {
      Fail("the packed weights are ", DTypeName(bytes_.dtype), Sizes(bytes_), ", but must be uint8",
           Dims{experts, needed});
    }
  }

  // results [rows, tokens] = the expert's matrix times the packed [depth, tokens].
  void Multiply(int64_t expert, float* results, const PackedLayout& layout,
                const float* packed) const {
    const uint8_t* const header = Data<uint8_t>(bytes_) + expert * bytes_.sizes[1];
    CheckHeader(header);
    MultiplyDecoded(
        results, rows_, [&](const WeightBlock& block) { Decode(header + kHeaderBytes, block); },
        layout, packed);
  }

 private:
  static constexpr int64_t kHeaderBytes = 64, kBand = 8, kCell = 8;
  static_assert(WeightBlock::kRows % kBand == 0 && WeightBlock::kDepth % kCell == 0);

  int64_t ValueBytes() const { return group_size_ * kBand * bits_ / 8; }
  int64_t GroupBytes() const { return ValueBytes() + kBand * (sizeof(float) + sizeof(int32_t)); }
  int64_t BandBytes() const { return depth_ / group_size_ * GroupBytes(); }

  void CheckHeader(const uint8_t* bytes) const {
    // A magic number, the kind of packing, bits, has zero points, has a bias, nr, kr and sr.
    const std::array<int32_t, 8> wanted = {6712, 1, int32_t(bits_), 0, 0, 8, 16, 2};
    std::array<int32_t, 8> header;
    std::memcpy(&header, bytes, sizeof(header));
    if (header != wanted) Unsupported("torchao's packing ", header, ", unlike ", wanted, ",");
  }

  // Fills whole bands. The file pads the last one, and the block has room for it.
  void Decode(const uint8_t* bands, const WeightBlock& block) const {
    for (int64_t row = 0; row < block.rows; row += kBand) {
      const uint8_t* const band = bands + (block.first_row + row) / kBand * BandBytes();
      for (int64_t k = 0; k < block.depth; k += kCell) {
        const int64_t column = block.first_k + k;
        const uint8_t* const group = band + column / group_size_ * GroupBytes();
        float scales[kBand];
        std::memcpy(scales, group + ValueBytes(), sizeof(scales));
        DecodeCell(block.data + row * WeightBlock::kDepth + k,
                   group + column % group_size_ * kBand * bits_ / 8, scales);
      }
    }
  }

  void DecodeCell(float* to, const uint8_t* bytes, const float* scales) const {
    int8_t values[kBand * kCell];
    if (bits_ == 8) std::memcpy(values, bytes, sizeof(values));
    for (int run = 0; bits_ == 4 && run < 2; ++run) {
      for (int i = 0; i < 16; ++i) {
        values[32 * run + i] = int8_t((bytes[16 * run + i] & 15) - 8);
        values[32 * run + 16 + i] = int8_t((bytes[16 * run + i] >> 4) - 8);
      }
    }
    for (int64_t row = 0; row < kBand; ++row, to += WeightBlock::kDepth) {
      for (int64_t i = 0; i < kCell; ++i) to[i] = values[row * kCell + i] * scales[row];
    }
  }

  const Tensor& bytes_;
  int64_t rows_, depth_, group_size_, bits_;
};

// Activations stay in float32, as they do in upstream's x86 kernel.
class MixtureOfExperts {
 public:
  explicit MixtureOfExperts(Call call) : call_(call) {}

  void Infer() const {
    RequireShape(input_, {tokens_, width_}, "the input");
    RequireShape(router_, {experts_, width_}, "the router's weight");
    if (chosen_ < 1 || chosen_ > experts_)
      Fail("cannot choose ", chosen_, " of ", experts_, " experts");
    if (scoring_ != "sigmoid" && scoring_ != "softmax") {
      Fail("the score function is '", scoring_, "', but must be 'sigmoid' or 'softmax'");
    }
    if (Numel(bias_) > 0) {
      RequireShape(call_[kBias].float32_tensor(), {experts_}, "the experts' bias");
      if (scoring_ != "sigmoid") Fail("the experts' bias needs the score function 'sigmoid'");
    }
    up_.CheckShape(experts_);
    down_.CheckShape(experts_);
    for (const size_t input : {kInput, kRouter, kBias, kUp, kDown}) call_.RequireLayout(input);
    call_.SetOutput(PTERUN_FLOAT32, Sizes(input_));
    call_.ReserveScratch(Carve(nullptr).bytes);
  }

  void Run() const {
    if (tokens_ == 0) return;
    const Buffers buffers = Carve(call_.scratch<std::byte>());
    Score(buffers);
    std::fill_n(buffers.is_chosen, experts_ * tokens_, false);
    for (int64_t token = 0; token < tokens_; ++token) Route(buffers, token);
    std::fill_n(Data<float>(call_.output()), tokens_ * width_, 0.0f);
    for (int64_t expert = 0; expert < experts_; ++expert) RunExpert(buffers, expert);
  }

 private:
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

  struct Buffers {
    int64_t* ranking;  // [experts]
    int64_t* members;  // [tokens]
    float* shares;     // [experts, tokens]: scores, and then the chosen experts' shares.
    bool* is_chosen;   // [experts, tokens]
    float* packed;
    float* wide;    // [tokens, width] or its transpose.
    float* hidden;  // [2 * hidden, tokens]
    float* gates;   // [hidden, tokens]
    int64_t bytes;
  };

  // With no scratch it only counts the bytes.
  Buffers Carve(std::byte* scratch) const {
    Buffers buffers{};
    const auto take = [&]<typename T>(T*& buffer, const Dims& sizes) {
      if (scratch) buffer = reinterpret_cast<T*>(scratch + buffers.bytes);
      buffers.bytes += RoundUp(CheckedProduct(sizes) * sizeof(T), 64);
    };
    take(buffers.ranking, {experts_});
    take(buffers.members, {tokens_});
    take(buffers.shares, {experts_, tokens_});
    take(buffers.is_chosen, {experts_, tokens_});
    take(buffers.packed, {PackedLayout(1, 1, std::max(width_, hidden_), tokens_).words()});
    take(buffers.wide, {tokens_, width_});
    take(buffers.hidden, {2 * hidden_, tokens_});
    take(buffers.gates, {hidden_, tokens_});
    return buffers;
  }

  int64_t Size(Input input) const {
    const int64_t size = call_[input].integer();
    if (size < 1 || size > kMaxBytes) Fail("argument ", size_t{input}, " cannot be ", size);
    return size;
  }

  void Score(const Buffers& buffers) const {
    const PackedLayout layout(1, 1, width_, tokens_);
    layout.Pack(buffers.packed, {Data<float>(input_), 0, 0, 1, width_});
    const auto copy = [&](const WeightBlock& block) {
      for (int64_t i = 0; i < block.rows; ++i) {
        std::copy_n(Data<float>(router_) + (block.first_row + i) * width_ + block.first_k,
                    block.depth, block.data + i * WeightBlock::kDepth);
      }
    };
    MultiplyDecoded(buffers.shares, experts_, copy, layout, buffers.packed);
    if (scoring_ == "sigmoid") {
      simd::Active().sigmoid(buffers.shares, buffers.shares, experts_ * tokens_);
    }
  }

  // The bias affects which experts are chosen, but not their shares. NaN ranks lowest.
  void Route(const Buffers& buffers, int64_t token) const {
    const auto share = [&](int64_t expert) -> float& {
      return buffers.shares[expert * tokens_ + token];
    };
    const auto rank = [&](int64_t expert) {
      const float score = share(expert) + (Numel(bias_) > 0 ? Data<float>(bias_)[expert] : 0);
      return std::tuple(std::isnan(score), std::isnan(score) ? 0 : -score, expert);
    };
    const std::span ranking(buffers.ranking, experts_), chosen = ranking.first(chosen_);
    std::iota(ranking.begin(), ranking.end(), int64_t{0});
    std::ranges::partial_sort(ranking, ranking.begin() + chosen_, {}, rank);

    const bool is_softmax = scoring_ == "softmax";
    const float highest = share(chosen[0]);
    float sum = 0;
    for (const int64_t expert : chosen) {
      buffers.is_chosen[expert * tokens_ + token] = true;
      if (is_softmax) share(expert) = std::exp(share(expert) - highest);
      sum += share(expert);
    }
    const float total = is_softmax ? 1 : float(call_[kRouteScale].number());
    const float factor = total / std::max(sum, std::numeric_limits<float>::min());
    for (const int64_t expert : chosen) share(expert) *= factor;
  }

  void RunExpert(const Buffers& buffers, int64_t expert) const {
    int64_t count = 0;
    for (int64_t token = 0; token < tokens_; ++token) {
      if (!buffers.is_chosen[expert * tokens_ + token]) continue;
      std::copy_n(Data<float>(input_) + token * width_, width_, buffers.wide + count * width_);
      buffers.members[count++] = token;
    }
    if (count == 0) return;

    const PackedLayout inputs(1, 1, width_, count), gates(1, 1, hidden_, count);
    inputs.Pack(buffers.packed, {buffers.wide, 0, 0, 1, width_});
    up_.Multiply(expert, buffers.hidden, inputs, buffers.packed);
    const int64_t half = hidden_ * count;
    simd::Active().sigmoid(buffers.gates, buffers.hidden, half);
    for (int64_t i = 0; i < half; ++i) {
      buffers.gates[i] *= buffers.hidden[i] * buffers.hidden[half + i];
    }
    gates.Pack(buffers.packed, {buffers.gates, 0, 0, count, 1});
    down_.Multiply(expert, buffers.wide, gates, buffers.packed);

    for (int64_t member = 0; member < count; ++member) {
      const int64_t token = buffers.members[member];
      const float share = buffers.shares[expert * tokens_ + token];
      float* const to = Data<float>(call_.output()) + token * width_;
      for (int64_t i = 0; i < width_; ++i) to[i] += share * buffers.wide[i * count + member];
    }
  }

  Call call_;
  const Tensor& input_ = call_[kInput].float32_tensor();
  const Tensor& router_ = call_[kRouter].float32_tensor();
  const Tensor& bias_ = call_[kBias].tensor();
  const int64_t tokens_ = AtLeastOneAxis(input_).sizes[0];
  const int64_t chosen_ = call_[kChosen].integer();
  const int64_t experts_ = Size(kExperts), hidden_ = Size(kHidden), width_ = Size(kWidth);
  const int64_t group_size_ = call_[kGroupSize].integer(), bits_ = call_[kBits].integer();
  const std::string_view scoring_ = call_[kScoring].string();
  const PackedExperts up_{call_[kUp].tensor(), 2 * hidden_, width_, group_size_, bits_};
  const PackedExperts down_{call_[kDown].tensor(), width_, hidden_, group_size_, bits_};
};

constexpr Definition kOperators[] = {
    Declare<InTwoSteps<MixtureOfExperts>>("llama::quantized_moe_ffn.out"),
};

}  // namespace

OperatorFamily experts_operators() { return kOperators; }

}  // namespace pterun
