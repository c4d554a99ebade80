// Upstream's other operators for language models.

#include <bit>
#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/core/two_steps.h"
#include "kernels/engines/quantization.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// (query, key, value, decay, beta, state) -> (output, state), all [batch, head, ...]. Each token
// does
//   state = decay * state;  state += key (beta * (value - key state));  output = query state.
// The decay is one number for a token, or one for each row of the state.
struct GatedDeltaRule {
  // Columns of a state do not mix, so a task takes a strip of them that stays in the cache.
  static constexpr int64_t kStrip = 64;

  Call call;
  const Tensor &query = call[0].float32_tensor(), &key = call[1].float32_tensor(),
               &value = call[2].float32_tensor(), &decay = call[3].float32_tensor(),
               &beta = call[4].float32_tensor(), &initial = call[5].float32_tensor();

  void Infer() const {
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
    for (size_t input = 0; input < 5; ++input) call.RequireLayout(input);
    call.SetOutput(PTERUN_FLOAT32, Dims{batch, query.sizes[1], tokens, columns}, {}, 0);
    call.SetOutput(PTERUN_FLOAT32, Sizes(initial), {}, 1);
  }

  void Run() const {
    ConvertTensor(call.output(1), initial);
    const int64_t columns = value.sizes[3], strips = CeilDiv(columns, kStrip);
    if (key.sizes[2] == 0) return;
    ParallelRanges(key.sizes[0] * key.sizes[1] * strips, key.sizes[2] * key.sizes[3] * kStrip,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t task = begin; task < end; ++task) {
                       const int64_t first = task % strips * kStrip;
                       RunStrip(task / strips, first, std::min(kStrip, columns - first));
                     }
                   });
  }

  // `head` counts through the batch.
  void RunStrip(int64_t head, int64_t first, int64_t width) const {
    const int64_t tokens = key.sizes[2], rows = key.sizes[3], columns = value.sizes[3];
    const int64_t group = query.sizes[1] / key.sizes[1], decay_step = decay.rank == 4;
    float* const state = Data<float>(call.output(1)) + head * rows * columns + first;
    float* const outputs = Data<float>(call.output(0)) + first;
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t at = head * tokens + token;
      const float* const keys = Data<float>(key) + at * rows;
      const float* const values = Data<float>(value) + at * columns + first;
      const float* const decays = Data<float>(decay) + at * (decay_step ? rows : 1);

      float change[kStrip] = {};
      for (int64_t row = 0; row < rows; ++row) {
        const float factor = decays[row * decay_step] * keys[row];
        for (int64_t i = 0; i < width; ++i) change[i] += factor * state[row * columns + i];
      }
      for (int64_t i = 0; i < width; ++i)
        change[i] = (values[i] - change[i]) * Data<float>(beta)[at];
      for (int64_t row = 0; row < rows; ++row) {
        const float kept = decays[row * decay_step], added = keys[row];
        float* const line = state + row * columns;
        for (int64_t i = 0; i < width; ++i) line[i] = line[i] * kept + added * change[i];
      }

      for (int64_t member = 0; member < group; ++member) {
        const int64_t query_at = (head * group + member) * tokens + token;
        float sums[kStrip] = {};
        for (int64_t row = 0; row < rows; ++row) {
          const float factor = Data<float>(query)[query_at * rows + row];
          for (int64_t i = 0; i < width; ++i) sums[i] += factor * state[row * columns + i];
        }
        std::copy_n(sums, width, outputs + query_at * columns);
      }
    }
  }
};

// Williamson's Hadamard matrix of order 28: four circulant blocks of order 7, in the pattern of a
// quaternion product.
constexpr auto kHadamard28 = [] {
  constexpr const char* kFirstRows[] = {"+------", "++----+", "+-+--+-", "+--++--"};
  constexpr const char* kBlockSigns[] = {"++++", "-+-+", "-++-", "--++"};
  std::array<std::array<int8_t, 28>, 28> matrix{};
  for (int row = 0; row < 28; ++row) {
    for (int column = 0; column < 28; ++column) {
      const char entry = kFirstRows[row / 7 ^ column / 7][(28 + column - row) % 7];
      matrix[row][column] = entry == kBlockSigns[row / 7][column / 7] ? 1 : -1;
    }
  }
  return matrix;
}();

// Along the last axis, whose length is 2^n or 28 * 2^n. Either way the result is divided by the
// square root of 2^n alone.
struct HadamardTransform {
  Call call;
  const Tensor& input = call[0].tensor();
  const int64_t length = input.rank > 0 ? input.sizes[input.rank - 1] : 1;
  const int64_t power = length % 28 == 0 ? length / 28 : length;
  const DType working = WorkingType(input.dtype);

  void Infer() const {
    RequireFloating(input, "the input");
    if (Numel(input) > 0 && !std::has_single_bit(uint64_t(power))) {
      Fail("the last axis has length ", length, ", but must have 2^n or 28 * 2^n");
    }
    call.SetOutput(input.dtype, Sizes(input));
    if (working != input.dtype) call.ReserveScratch(Numel(input) * sizeof(float));
  }

  void Run() const {
    if (Numel(input) == 0) return;
    const Tensor rows = working == input.dtype
                            ? call.output()
                            : DenseTensor(call.scratch<float>(), working, Sizes(input));
    ConvertTensor(rows, input);
    ParallelRanges(Numel(input) / length, 8 * length, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        if (working == PTERUN_FLOAT64) Transform(Data<double>(rows) + row * length);
        if (working == PTERUN_FLOAT32) Transform(Data<float>(rows) + row * length);
      }
    });
    if (working != input.dtype) ConvertTensor(call.output(), rows);
  }

  template <typename T>
  void Transform(T* row) const {
    for (int64_t distance = 1; distance < power; distance *= 2) {
      for (T* low = row; low < row + length; low += 2 * distance) {
        for (int64_t i = 0; i < distance; ++i) {
          const T a = low[i], b = low[distance + i];
          low[i] = a + b;
          low[distance + i] = a - b;
        }
      }
    }
    const T factor = T(1 / std::sqrt(double(power)));
    for (int64_t i = 0; i < length; ++i) row[i] *= factor;
    if (length != power) MixParts(row);
  }

  // Multiplies the row, taken as [28, power], by kHadamard28 from the left.
  template <typename T>
  void MixParts(T* row) const {
    constexpr int64_t kStrip = 32;
    const int64_t width = std::min(kStrip, power);
    for (T* strip = row; strip < row + power; strip += width) {
      T mixed[28][kStrip] = {};
      for (int to = 0; to < 28; ++to) {
        for (int from = 0; from < 28; ++from) {
          const T sign = kHadamard28[to][from];
          for (int64_t i = 0; i < width; ++i) mixed[to][i] += sign * strip[from * power + i];
        }
      }
      for (int to = 0; to < 28; ++to) std::copy_n(mixed[to], width, strip + to * power);
    }
  }
};

// Only marks a place where an exporter cut a model into shards.
struct Fallback {
  Call call;

  void Infer() const { call.SetView(Sizes(call[0].tensor()), Strides(call[0].tensor())); }
};

// [channels, height, width] -> [tiles, channels, size, size], with the tiles in reading order.
struct TileCrop {
  Call call;
  const Tensor& image = call[0].tensor();
  const int64_t size = call[1].integer();

  void Infer() const {
    RequireRank(image, 3, "the image");
    if (size <= 0 || image.sizes[1] % size != 0 || image.sizes[2] % size != 0) {
      Fail("an image of shape ", Sizes(image), " does not split into tiles of size ", size);
    }
    const int64_t tiles = image.sizes[1] / size * (image.sizes[2] / size);
    call.SetOutput(image.dtype, Dims{tiles, image.sizes[0], size, size});
  }

  void Run() const {
    const Dims sizes{image.sizes[1] / size, image.sizes[2] / size, image.sizes[0], size, size};
    const int64_t* from = image.strides;
    const Dims strides{from[1] * size, from[2] * size, from[0], from[1], from[2]};
    ConvertTensor(DenseTensor(call.output().data, image.dtype, sizes),
                  StridedTensor(image.data, image.dtype, sizes, strides));
  }
};

constexpr Definition kOperators[] = {
    Declare<InTwoSteps<GatedDeltaRule>>("llama::channelwise_gated_delta_rule.out"),
    Declare<InTwoSteps<Fallback>>("llama::fallback.out", Phases::kPlanOnly),
    Declare<InTwoSteps<HadamardTransform>>("llama::fast_hadamard_transform.out"),
    Declare<InTwoSteps<GatedDeltaRule>>("llama::gated_delta_rule.out"),
    Declare<InTwoSteps<TileCrop>>("preprocess::tile_crop.out"),
};

}  // namespace

OperatorFamily llm_operators() { return kOperators; }

}  // namespace pterun
