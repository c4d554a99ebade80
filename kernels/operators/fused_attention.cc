// Attention that a pass has recognized. A band of queries goes through both products while its
// scores are in the cache, so the whole matrix of scores never exists.

#include <bit>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/block_product.h"
#include "kernels/engines/workspace.h"
#include "runtime/support/fused_operators.h"

namespace pterun {
namespace {

constexpr int64_t kBandRows = 48;    // Whole tiles of 8, 6 or 4 rows.
constexpr int64_t kKeysAtOnce = 96;  // Their values stay in the L1 cache for a band.
// Scratch is reserved before the number of threads is known, so the work goes in this many parts.
constexpr int64_t kMaxWorkers = 64;

const Tensor& Matrices(const Argument& argument) {
  RequireRank(argument.float32_tensor(), 3, "an operand");
  return argument.tensor();
}

Tensor WithDenseRows(Workspace& space, const Tensor& tensor) {
  const int last = tensor.rank - 1;
  return last >= 0 && tensor.strides[last] == 1 ? tensor : space.Read(tensor, PTERUN_FLOAT32);
}

class FusedAttention {
 public:
  explicit FusedAttention(Workspace& space)
      : call_(space.call),
        query_(WithDenseRows(space, Matrices(call_[fused::kQuery]))),
        key_(Matrices(call_[fused::kKey])),
        value_(Matrices(call_[fused::kValue])),
        batches_(query_.sizes[0]),
        queries_(query_.sizes[1]),
        keys_(key_.sizes[2]),
        key_layout_(1, 1, query_.sizes[2], keys_),
        value_layout_(1, 1, keys_, value_.sizes[2]),
        scale_(float(call_[fused::kScale].number())),
        zero_if_hidden_(call_[fused::kZeroIfHidden].boolean()) {
    RequireShape(key_, {batches_, key_layout_.depth, keys_}, "the keys");
    RequireShape(value_, {batches_, keys_, value_layout_.columns}, "the values");
    ReadMask(space);
    // Heads lie inside tokens, which is how the next layer wants them.
    output_ = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32,
                          Dims{batches_, queries_, value_layout_.columns}, Dims{1, 0, 2});
    packed_keys_ = space.Take<float>(batches_ * key_layout_.floats());
    packed_values_ = space.Take<float>(batches_ * value_layout_.floats());
    scores_ = space.Take<float>(std::min(tasks(), kMaxWorkers) * band_floats());
  }

  void Run() const {
    if (Numel(output_) == 0) return;
    if (keys_ == 0) return FillWithZeros(output_);
    Pack(packed_keys_, key_);
    Pack(packed_values_, value_);
    // Each part borrows the first band of scratch that is free, so few are ever touched.
    std::atomic<uint64_t> taken = 0;
    const int64_t count = std::min(tasks(), kMaxWorkers);
    ParallelFor(count, [&](int64_t index) {
      uint64_t seen = taken, bit;
      do bit = ~seen & (seen + 1);
      while (!taken.compare_exchange_weak(seen, seen | bit));
      for (int64_t task = tasks() * index / count; task < tasks() * (index + 1) / count; ++task) {
        RunBand(task / bands(), task % bands(), scores_ + std::countr_zero(bit) * band_floats());
      }
      taken &= ~bit;
    });
  }

 private:
  int64_t bands() const { return CeilDiv(queries_, kBandRows); }
  int64_t tasks() const { return batches_ * bands(); }
  // An odd number of cache lines, or the rows would crowd into few cache sets.
  int64_t score_stride() const { return (CeilDiv(keys_, 16) | 1) * 16; }
  int64_t band_floats() const { return std::min(kBandRows, queries_) * score_stride(); }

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
    mask_ = Broadcast(WithDenseRows(space, Broadcast(mask, whole_rows)), sizes);
  }

  static void Pack(float* packed, const Tensor& matrices) {
    PackedLayout(matrices.sizes[0], 1, matrices.sizes[1], matrices.sizes[2])
        .Pack(packed, {Data<float>(matrices), matrices.strides[0], 0, matrices.strides[1],
                       matrices.strides[2]});
  }

  // The mask of a batch's first query.
  const float* MaskOf(int64_t batch) const {
    const float* mask = Data<float>(*mask_);
    for (int axis = mask_->rank - 3; axis >= 0; batch /= mask_->sizes[axis--]) {
      mask += batch % mask_->sizes[axis] * mask_->strides[axis];
    }
    return mask;
  }

  void RunBand(int64_t batch, int64_t band, float* scores) const {
    const int64_t first = band * kBandRows, rows = std::min(kBandRows, queries_ - first);
    const int64_t stride = score_stride(), output_stride = output_.strides[1];
    MultiplyBlock({.layout = key_layout_,
                   .b = packed_keys_ + batch * key_layout_.floats(),
                   .a = Data<float>(query_) + batch * query_.strides[0] + first * query_.strides[1],
                   .a_stride = query_.strides[1],
                   .rows = rows,
                   .c = scores,
                   .c_stride = stride});

    const float* const mask = mask_ ? MaskOf(batch) : nullptr;
    float factors[kBandRows];
    for (int64_t row = 0; row < rows; ++row) {
      const float sum = simd::Active().weigh(
          scores + row * stride, keys_, scale_,
          mask ? mask + (first + row) * mask_->strides[mask_->rank - 2] : nullptr);
      factors[row] = sum == 0 && zero_if_hidden_ ? 0 : 1 / sum;
    }

    float* const output = Data<float>(output_) + batch * output_.strides[0] + first * output_stride;
    const int64_t step = CeilDiv(keys_, CeilDiv(keys_, kKeysAtOnce));
    for (int64_t key = 0; key < keys_; key += step) {
      MultiplyBlock({.layout = value_layout_,
                     .b = packed_values_ + batch * value_layout_.floats(),
                     .first_k = key,
                     .depth = std::min(step, keys_ - key),
                     .a = scores + key,
                     .a_stride = stride,
                     .rows = rows,
                     .c = output,
                     .c_stride = output_stride,
                     .accumulates = key > 0});
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float factor = factors[row];
      for (float& x : std::span(output + row * output_stride, value_layout_.columns)) x *= factor;
    }
  }

  const Call call_;
  const Tensor query_;
  const Tensor& key_;
  const Tensor& value_;
  const int64_t batches_;
  const int64_t queries_;
  const int64_t keys_;
  const PackedLayout key_layout_;
  const PackedLayout value_layout_;
  const float scale_;
  const bool zero_if_hidden_;
  std::optional<Tensor> mask_;
  Tensor output_;
  float* packed_keys_;
  float* packed_values_;
  float* scores_;
};

void Attend(Workspace& space) {
  const FusedAttention attention(space);
  if (!space.is_planning()) attention.Run();
}

constexpr pterun_operator kOperators[] = {
    Declare<InWorkspace<Attend>>(fused::kAttention, fused::kAttentionInputs),
};

}  // namespace

OperatorFamily fused_attention_operators() { return kOperators; }

}  // namespace pterun
