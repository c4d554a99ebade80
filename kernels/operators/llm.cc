// Upstream's other operators for language models.

#include "kernels/core/operator.h"
#include "kernels/engines/delta_rule.h"
#include "kernels/engines/hadamard.h"
#include "kernels/engines/quantization.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// (query, key, value, decay, beta, state) -> (output, state)
void GatedDeltaRule(Workspace& space) {
  const Call& call = space.call;
  const Tensor &query = call[0].float32_tensor(), &key = call[1].float32_tensor();
  const Tensor &value = call[2].float32_tensor(), &decay = call[3].float32_tensor();
  const Tensor &beta = call[4].float32_tensor(), &initial = call[5].float32_tensor();
  RequireRank(query, 4, "the query");
  RequireRank(key, 4, "the key");
  RequireRank(value, 4, "the value");
  const int64_t batch = key.sizes[0], heads = key.sizes[1], tokens = key.sizes[2];
  const int64_t rows = key.sizes[3], columns = value.sizes[3];
  RequireShape(query, {batch, query.sizes[1], tokens, rows}, "the query");
  RequireShape(value, {batch, heads, tokens, columns}, "the value");
  RequireShape(beta, {batch, heads, tokens}, "beta");
  RequireShape(decay, Sizes(decay.rank == 3 ? beta : key), "the decay");
  RequireShape(initial, {batch, heads, rows, columns}, "the state");
  if (heads == 0 || query.sizes[1] % heads != 0) {
    Fail(query.sizes[1], " query heads cannot share ", heads, " heads of keys");
  }
  const Dims output_sizes{batch, query.sizes[1], tokens, columns};
  const DeltaRule rule{.query = space.Read(query, PTERUN_FLOAT32),
                       .key = space.Read(key, PTERUN_FLOAT32),
                       .value = space.Read(value, PTERUN_FLOAT32),
                       .decay = space.Read(decay, PTERUN_FLOAT32),
                       .beta = space.Read(beta, PTERUN_FLOAT32),
                       .state = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Sizes(initial), {}, 1),
                       .output = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, output_sizes, {}, 0)};
  if (space.is_planning()) return;
  ConvertTensor(rule.state, initial);
  ApplyDeltaRule(rule);
}

// Along the last axis.
void FastHadamardTransform(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  const int64_t length = input.rank > 0 ? input.sizes[input.rank - 1] : 1;
  RequireFloating(input, "the input");
  if (Numel(input) > 0 && !HasHadamardTransform(length)) {
    Fail("the last axis has length ", length, ", but must have 2^n or 28 * 2^n");
  }
  const Tensor rows = space.Write(input.dtype, WorkingType(input.dtype), Sizes(input));
  if (space.is_planning() || Numel(input) == 0) return;
  ConvertTensor(rows, input);
  HadamardTransform(rows, length);
}

// Only marks a place where an exporter cut a model into shards.
void Fallback(Workspace& space) {
  const Tensor& input = space.call[0].tensor();
  space.call.SetView(Sizes(input), Strides(input));
}

// [channels, height, width] -> [tiles, channels, size, size], with the tiles in reading order.
void TileCrop(Workspace& space) {
  const Tensor& image = space.call[0].tensor();
  const int64_t size = space.call[1].integer();
  RequireRank(image, 3, "the image");
  if (size <= 0 || image.sizes[1] % size != 0 || image.sizes[2] % size != 0) {
    Fail("an image of shape ", Sizes(image), " does not split into tiles of size ", size);
  }
  const int64_t channels = image.sizes[0], down = image.sizes[1] / size;
  const int64_t across = image.sizes[2] / size;
  const Tensor output =
      space.Write(image.dtype, image.dtype, Dims{down * across, channels, size, size});
  if (space.is_planning()) return;
  const Dims sizes{down, across, channels, size, size};
  const int64_t* from = image.strides;
  const Dims strides{from[1] * size, from[2] * size, from[0], from[1], from[2]};
  ConvertTensor(DenseTensor(output.data, image.dtype, sizes),
                StridedTensor(image.data, image.dtype, sizes, strides));
}

constexpr Definition kOperators[] = {
    Declare<GatedDeltaRule>("llama::channelwise_gated_delta_rule.out"),
    Declare<Fallback>("llama::fallback.out", Phases::kPlanOnly),
    Declare<FastHadamardTransform>("llama::fast_hadamard_transform.out"),
    Declare<GatedDeltaRule>("llama::gated_delta_rule.out"),
    Declare<TileCrop>("preprocess::tile_crop.out"),
};

}  // namespace

OperatorFamily llm_operators() { return kOperators; }

}  // namespace pterun
