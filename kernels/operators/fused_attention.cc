// Attention that a pass has recognized.

#include <cfloat>

#include "kernels/core/operator.h"
#include "kernels/engines/attention.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

Dims SizesOf(const Matrices& matrices) {
  return {matrices.count(), matrices.rows(), matrices.columns()};
}

// The sizes of the view of the scores that the mask broadcasts to.
Dims ScoreSizes(const Argument& shape, const Matrices& query, const Matrices& key) {
  const Dims flat{query.count(), query.rows(), key.rows()};
  const int64_t count = CheckedProduct(flat);
  const Dims sizes = shape.is_none() ? flat : ResolveShape(shape.dims(), count);
  if (sizes.size() < 2 || sizes[sizes.size() - 2] != query.rows() ||
      sizes[sizes.size() - 1] != key.rows()) {
    Fail("scores of shape ", sizes, " are not of ", query.rows(), " queries by ", key.rows(),
         " keys");
  }
  return sizes;
}

std::optional<Matrices> ReadMask(Workspace& space, const Dims& score_sizes) {
  if (space.call[fused::kMask].is_none()) return std::nullopt;
  const Tensor& given = space.call[fused::kMask].float32_tensor();
  Dims sizes = Sizes(AtLeastOneAxis(given));
  sizes[sizes.size() - 1] = score_sizes[score_sizes.size() - 1];
  Tensor mask = Broadcast(given, sizes);
  if (mask.strides[mask.rank - 1] != 1) mask = space.Read(mask, PTERUN_FLOAT32);
  return Matrices(Broadcast(mask, score_sizes));
}

template <bool kMaskFills>
void FusedAttention(Workspace& space) {
  const Call& call = space.call;
  const Matrices query(call[fused::kQuery].float32_tensor());
  const Matrices given_key(call[fused::kKey].float32_tensor());
  const Matrices key = call[fused::kKeysAreRows].boolean() ? given_key : given_key.Transposed();
  const Matrices value(call[fused::kValue].float32_tensor());
  const float scale = float(call[fused::kScale].number());
  if (SizesOf(key) != Dims{query.count(), key.rows(), query.columns()} ||
      SizesOf(value) != Dims{query.count(), key.rows(), value.columns()} || !(scale >= FLT_MIN)) {
    Fail("queries of shape ", SizesOf(query), " do not fit keys of shape ",
         SizesOf(key.Transposed()), ", values of shape ", SizesOf(value), " and a scale of ",
         scale);
  }
  const std::optional<Matrices> mask =
      ReadMask(space, ScoreSizes(call[fused::kScoreShape], query, key));
  // Heads lie inside tokens, which is how the next layer wants them.
  const Tensor output =
      space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32,
                  Dims{query.count(), query.rows(), value.columns()}, Dims{1, 0, 2});
  Attend(space, {.query = query,
                 .key = key,
                 .value = value,
                 .output = Matrices(output),
                 .mask = mask,
                 .mask_fills = kMaskFills,
                 .scale = scale,
                 // A product over no keys is zero.
                 .zero_if_hidden = call[fused::kZeroIfHidden].boolean() || key.rows() == 0,
                 .allows_bfloat16 = call[fused::kInBfloat16].boolean()});
}

constexpr Definition kOperators[] = {
    Declare<FusedAttention<false>>(fused::kAttention),
    Declare<FusedAttention<true>>("pterun::filled_attention"),
};

}  // namespace

OperatorFamily fused_attention_operators() { return kOperators; }

}  // namespace pterun
