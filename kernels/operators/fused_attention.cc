// Attention that a pass has recognized. A band of queries goes through both products while its
// scores are in the cache, so the whole matrix of scores never exists.

#include <bit>
#include <cfloat>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/block_product.h"
#include "kernels/engines/thread_memory.h"

namespace pterun {
namespace {

constexpr int64_t kBandRows = 48;     // Whole tiles of 8, 6 or 4 rows.
constexpr int64_t kStepsAtOnce = 96;  // So many rows of values stay in the L1 cache for a band.
constexpr int64_t kFewQueries = 4;    // Too few to pay for packing the keys and values.
// Any score but the very largest is below kFaint once kHidden is added. Then it has no weight
// beside a score that is above.
constexpr float kHidden = -FLT_MAX, kFaint = -1e30f;

// The greatest that is no greater than a positive number.
float PowerOfTwoUpTo(float number) { return std::ldexp(1.0f, std::ilogb(number)); }

// Gives whether all stay finite.
bool Scale(std::span<float> values, float factor) {
  int is_lost = 0;
  for (float& value : values) {
    value *= factor;
    is_lost |= !(std::abs(value) <= FLT_MAX);
  }
  return !is_lost;
}

// By a power of two, which leaves each a bfloat16.
void ScaleBfloat16(Word* pairs, int64_t count, float factor) {
  const auto scale = [&](uint32_t high) {
    return std::bit_cast<uint32_t>(std::bit_cast<float>(high & 0xffff0000) * factor) & 0xffff0000;
  };
  for (int64_t i = 0; i < count; ++i) pairs[i] = scale(pairs[i]) | scale(pairs[i] << 16) >> 16;
}

// A batch of matrices, with any number of leading axes.
struct Matrices {
  explicit Matrices(const Tensor& tensor) : tensor(tensor) {
    if (tensor.rank < 2) RequireRank(tensor, 2, "an operand");
  }

  Dims sizes() const { return {Product(Sizes(tensor).first(tensor.rank - 2)), rows(), columns()}; }
  int64_t rows() const { return tensor.sizes[tensor.rank - 2]; }
  int64_t columns() const { return tensor.sizes[tensor.rank - 1]; }
  int64_t row_stride() const { return tensor.strides[tensor.rank - 2]; }
  int64_t column_stride() const { return tensor.strides[tensor.rank - 1]; }

  const float* At(int64_t batch, int64_t row = 0) const {
    const float* data = Data<float>(tensor) + row * row_stride();
    for (int axis = tensor.rank - 3; axis >= 0; batch /= tensor.sizes[axis--]) {
      data += batch % tensor.sizes[axis] * tensor.strides[axis];
    }
    return data;
  }

  Matrices Transposed() const {
    Tensor swapped = tensor;
    std::swap(swapped.sizes[tensor.rank - 2], swapped.sizes[tensor.rank - 1]);
    std::swap(swapped.strides[tensor.rank - 2], swapped.strides[tensor.rank - 1]);
    return Matrices(swapped);
  }

  Tensor tensor;
};

Tensor WithDenseRows(Workspace& space, const Tensor& tensor) {
  const int last = tensor.rank - 1;
  return last >= 0 && tensor.strides[last] == 1 ? tensor : space.Read(tensor, PTERUN_FLOAT32);
}

// As [..., D, N].
Matrices ReadKeys(const Call& call) {
  const Matrices given(call[fused::kKey].float32_tensor());
  return call[fused::kKeysAreRows].boolean() ? given.Transposed() : given;
}

class FusedAttention {
 public:
  explicit FusedAttention(Workspace& space)
      : call_(space.call),
        query_(WithDenseRows(space, call_[fused::kQuery].float32_tensor())),
        memory_(space, CheckShapes() * bands_,
                score_floats_ + query_floats_ + (packs_ ? PackedFloats() : 0)) {
    ReadMask(space);
    // Heads lie inside tokens, which is how the next layer wants them.
    output_ = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32,
                          Dims{batches_, queries_, value_.columns()}, Dims{1, 0, 2});
  }

  void Run() const {
    if (Numel(output_) == 0) return;
    if (keys_ == 0) return FillWithZeros(output_);
    // A thread's next band is usually of the same head, or of one that shares its keys.
    std::pair<const float*, const float*> packed[ThreadMemory::kMaxSlots] = {};
    memory_.ForEach(batches_ * bands_, [&](int64_t task, float* memory, int slot) {
      const int64_t batch = task / bands_, band = task % bands_;
      if (const std::pair head(key_.At(batch), value_.At(batch)); packs_ && packed[slot] != head) {
        key_layout_.Pack(PackedKeys(memory),
                         {head.first, 0, 0, key_.row_stride(), key_.column_stride()});
        value_layout_.Pack(PackedValues(memory),
                           {head.second, 0, 0, value_.row_stride(), value_.column_stride()});
        packed[slot] = head;
      }
      const int64_t first = queries_ * band / bands_;
      const Band job{batch, first, queries_ * (band + 1) / bands_ - first, memory};
      if (!RunBand(job, KeysSeenBy(job))) RunBand(job, keys_);
    });
  }

 private:
  struct Band {
    int64_t batch;
    int64_t first;
    int64_t rows;
    float* memory;  // The scores, the queries, and what is packed.
  };

  // Gives the number of batches.
  int64_t CheckShapes() const {
    if (key_.sizes() != Dims{batches_, query_.columns(), keys_} ||
        value_.sizes() != Dims{batches_, keys_, value_.columns()} || !(scale_ >= FLT_MIN)) {
      Fail("queries of shape ", query_.sizes(), " do not fit keys of shape ", key_.sizes(),
           ", values of shape ", value_.sizes(), " and a scale of ", scale_);
    }
    return batches_;
  }

  void ReadMask(Workspace& space) {
    Dims sizes{batches_, queries_, keys_};
    const int64_t count = CheckedProduct(sizes);
    if (const Argument shape = call_[fused::kScoreShape]; !shape.is_none()) {
      sizes = ResolveShape(shape.dims(), count);
    }
    if (sizes.size() < 2 || sizes[sizes.size() - 2] != queries_ ||
        sizes[sizes.size() - 1] != keys_) {
      Fail("scores of shape ", sizes, " are not of ", queries_, " queries by ", keys_, " keys");
    }
    if (call_[fused::kMask].is_none()) return;
    const Tensor& mask = call_[fused::kMask].float32_tensor();
    Dims whole_rows = Sizes(AtLeastOneAxis(mask));
    whole_rows[whole_rows.size() - 1] = keys_;
    mask_.emplace(Broadcast(WithDenseRows(space, Broadcast(mask, whole_rows)), sizes));
  }

  int64_t PackedFloats() const {
    return key_layout_.words() + value_layout_.words() + kBandRows * key_layout_.steps;
  }
  float* PackedKeys(float* memory) const { return memory + score_floats_ + query_floats_; }
  float* PackedValues(float* memory) const { return PackedKeys(memory) + key_layout_.words(); }
  bool is_bfloat16() const { return key_layout_.operands == Operands::kBfloat16; }

  // Leaves out the last keys if the mask hides them from the whole band: the future, padding, and
  // the empty part of a cache.
  int64_t KeysSeenBy(const Band& band) const {
    if (!mask_) return keys_;
    const float* const first = mask_->At(band.batch, band.first);
    int64_t needed = 1;
    for (int64_t row = band.rows - 1; row >= 0 && needed < keys_; --row) {
      const float* const mask = first + row * mask_->row_stride();
      int64_t end = keys_;
      while (end > needed && mask[end - 1] <= kHidden) --end;
      needed = end;
      if (mask_->row_stride() == 0) break;
    }
    return needed;
  }

  // The file may scale the queries and keys before it multiplies them, and so avoid an overflow.
  // A power of two does that as well, and rounds nothing.
  float QueryScale() const { return PowerOfTwoUpTo(std::min(scale_, 1.0f)); }

  // Gives them as dense rows.
  const float* ScaleQueries(const Band& band) const {
    const float* const first = query_.At(band.batch, band.first);
    float* const scaled = band.memory + score_floats_;
    const int64_t depth = query_.columns();
    const float factor = QueryScale();
    for (int64_t row = 0; row < band.rows; ++row) {
      float* __restrict to = scaled + row * depth;
      const float* from = first + row * query_.row_stride();
      for (int64_t i = 0; i < depth; ++i) to[i] = from[i] * factor;
    }
    return scaled;
  }

  void Score(const Band& band, int64_t keys) const {
    const simd::Kernels& kernels = simd::Active();
    const float* const queries = ScaleQueries(band);
    if (!packs_) {
      for (int64_t row = 0; row < band.rows; ++row) {
        kernels.dot_rows(band.memory + row * score_stride_, queries + row * query_.columns(),
                         {key_.At(band.batch), keys, query_.columns(), key_.column_stride()});
      }
      return;
    }
    Word* const rounded =
        reinterpret_cast<Word*>(PackedValues(band.memory)) + value_layout_.words();
    for (int64_t row = 0; is_bfloat16() && row < band.rows; ++row) {
      kernels.to_bfloat16(rounded + row * key_layout_.steps, queries + row * query_.columns(),
                          key_layout_.depth);
    }
    MultiplyBlock({.layout = key_layout_,
                   .b = PackedKeys(band.memory),
                   .columns = keys,
                   .a = is_bfloat16() ? static_cast<const void*>(rounded) : queries,
                   .a_stride = is_bfloat16() ? key_layout_.steps : query_.columns(),
                   .rows = band.rows,
                   .c = band.memory,
                   .c_stride = score_stride_,
                   .has_room = true});
  }

  void SumValues(const Band& band, int64_t keys, float* output) const {
    if (!packs_) {
      for (int64_t row = 0; row < band.rows; ++row) {
        simd::Active().sum_rows(
            output + row * output_.strides[1], band.memory + row * score_stride_,
            {value_.At(band.batch), keys, value_.columns(), value_.row_stride()});
      }
      return;
    }
    const int64_t steps = CeilDiv(keys, is_bfloat16() ? 2 : 1);
    const int64_t length = CeilDiv(steps, CeilDiv(steps, kStepsAtOnce));
    for (int64_t k = 0; k < steps; k += length) {
      MultiplyBlock({.layout = value_layout_,
                     .b = PackedValues(band.memory),
                     .first_k = k,
                     .depth = std::min(length, steps - k),
                     .a = band.memory + k,
                     .a_stride = score_stride_,
                     .rows = band.rows,
                     .c = output,
                     .c_stride = output_.strides[1],
                     .accumulates = k > 0});
    }
  }

  // Divides each row's weighted values by the sum of its weights. Gives whether all are finite.
  bool AverageValues(const Band& band, int64_t keys, const float* sums) const {
    float* const output =
        Data<float>(output_) + band.batch * output_.strides[0] + band.first * output_.strides[1];
    SumValues(band, keys, output);
    bool is_finite = true;
    for (int64_t row = 0; row < band.rows; ++row) {
      const float factor = sums[row] == 0 && zero_if_hidden_ ? 0 : 1 / sums[row];
      is_finite &= Scale({output + row * output_.strides[1], size_t(value_.columns())}, factor);
    }
    return is_finite;
  }

  // Makes each row's weights sum to at most 1, as the file's do.
  void ShrinkWeights(const Band& band, int64_t keys, float* sums) const {
    for (int64_t row = 0; row < band.rows; ++row) {
      if (!std::isnormal(sums[row])) continue;
      const float factor = 0.5f / PowerOfTwoUpTo(sums[row]);
      float* const weights = band.memory + row * score_stride_;
      if (is_bfloat16()) {
        ScaleBfloat16(reinterpret_cast<Word*>(weights), CeilDiv(keys, 2), factor);
      } else {
        Scale({weights, size_t(keys)}, factor);
      }
      sums[row] *= factor;
    }
  }

  // Over the first `keys`. Gives up if their scores are so low that the others matter after all.
  bool RunBand(const Band& band, int64_t keys) const {
    Score(band, keys);
    float highest[kBandRows], sums[kBandRows];
    simd::Active().weigh({.scores = band.memory,
                          .rows = band.rows,
                          .count = keys,
                          .stride = score_stride_,
                          .scale = scale_ / QueryScale(),
                          .mask = mask_ ? mask_->At(band.batch, band.first) : nullptr,
                          .mask_stride = mask_ ? mask_->row_stride() : 0,
                          .to_bfloat16 = is_bfloat16(),
                          .highest = highest,
                          .sums = sums});
    const auto is_faint = [](float score) { return score < kFaint; };
    if (keys < keys_ && std::any_of(highest, highest + band.rows, is_faint)) return false;
    // Dividing last is faster, but the sums of very large values then overflow.
    if (!AverageValues(band, keys, sums)) {
      ShrinkWeights(band, keys, sums);
      AverageValues(band, keys, sums);
    }
    return true;
  }

  const Call call_;
  const Matrices query_;
  const Matrices key_ = ReadKeys(call_);
  const Matrices value_{call_[fused::kValue].float32_tensor()};
  const float scale_ = float(call_[fused::kScale].number());
  const bool zero_if_hidden_ = call_[fused::kZeroIfHidden].boolean();

  const int64_t batches_ = query_.sizes()[0];
  const int64_t queries_ = query_.rows();
  const int64_t keys_ = key_.columns();
  const int64_t bands_ = CeilDiv(queries_, kBandRows);
  const bool packs_ = queries_ > kFewQueries ||
                      key_.row_stride() != 1 || value_.column_stride() != 1;
  const PackedLayout key_layout_{1, 1, query_.columns(), keys_,
                                 FloatOperands(packs_ && call_[fused::kInBfloat16].boolean())};
  const PackedLayout value_layout_{1, 1, keys_, value_.columns(), key_layout_.operands};
  const int64_t score_stride_ = SpreadOverCache(RoundUp(keys_, simd::Weighing::kRoom));
  const int64_t score_floats_ = std::min(kBandRows, queries_) * score_stride_;
  const int64_t query_floats_ = RoundUp(std::min(kBandRows, queries_) * query_.columns(), 16);
  const ThreadMemory memory_;
  std::optional<Matrices> mask_;
  Tensor output_;
};

void Attend(Workspace& space) {
  const FusedAttention attention(space);
  if (!space.is_planning()) attention.Run();
}

constexpr Definition kOperators[] = {
    Declare<Attend>(fused::kAttention),
};

}  // namespace

OperatorFamily fused_attention_operators() { return kOperators; }

}  // namespace pterun
