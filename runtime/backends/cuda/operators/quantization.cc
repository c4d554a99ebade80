// The choice of scales and zero points, and quantized embeddings. elementwise.cc applies the
// former.

#include "runtime/backends/cuda/device/quantization.h"

#include "runtime/backends/cuda/operator.h"

namespace pterun::cuda {
namespace {

using Result = ChooseQuantizationArguments::Result;

// The shape rules have made the input dense.
ChooseQuantizationArguments ChoiceOf(const Call& call, Result result, int64_t length,
                                     int64_t runs) {
  const Tensor &input = call[0].tensor(), &scales = call.output(0), &zero_points = call.output(1);
  return {input.data,       input.dtype,  Numel(input),     length, runs,
          result,           INT8_MIN,     INT8_MAX,         0,      scales.data,
          zero_points.data, scales.dtype, zero_points.dtype};
}

void Choose(Work& work, const ChooseQuantizationArguments& arguments) {
  work.Launch(kChooseQuantization,
              GridFor(kChooseQuantization, arguments.runs * kChooseQuantization.threads),
              arguments);
}

// (input, quant_min, quant_max, eps, dtype) -> (scale, zero_point)
void ChooseForTensor(Work& work) {
  constexpr int64_t kShortestRun = 2048, kMostRuns = 1024;
  const Call& call = work.call;
  const int64_t count = Numel(call[0].tensor());
  ChooseQuantizationArguments whole = ChoiceOf(call, Result::kForTensor, count, 1);
  whole.min = int32_t(call[1].integer());
  whole.max = int32_t(call[2].integer());
  whole.smallest_scale = float(call[3].number());
  if (count > kShortestRun) {
    const int64_t length = std::max(kShortestRun, CeilDiv(count, kMostRuns));
    ChooseQuantizationArguments parts =
        ChoiceOf(call, Result::kInterval, length, CeilDiv(count, length));
    whole.from = parts.scales = work.Take<float>(2 * parts.runs);
    whole.dtype = PTERUN_FLOAT32;
    whole.count = whole.length = 2 * parts.runs;
    Choose(work, parts);
  }
  Choose(work, whole);
}

// (input, dtype) -> (scales, zero_points), always for the range of int8.
void ChooseForTokens(Work& work) {
  const Tensor& input = work.call[0].tensor();
  const int64_t length = input.rank > 0 ? input.sizes[input.rank - 1] : 1;
  Choose(work, ChoiceOf(work.call, Result::kForToken, length, Numel(work.call.output())));
}

// One of shape [rows] has one column.
EmbedQuantizedArguments::Matrix AsMatrix(const Tensor* tensor) {
  if (!tensor) return {};
  return {tensor->data, tensor->dtype, tensor->strides[0],
          tensor->rank > 1 ? tensor->strides[1] : 0};
}

// (table, scales, zero_points?, min, max, indices, [dtype])
template <int kBits>
void Embedding(Work& work) {
  const Call& call = work.call;
  const Tensor &table = call[0].tensor(), &scales = call[1].tensor(), &output = call.output();
  if (Numel(output) == 0) return;
  const Tensor indices = work.Read(call[5].tensor(), PTERUN_INT64);
  const int64_t width = output.sizes[output.rank - 1],
                groups = scales.rank > 1 ? scales.sizes[1] : 1;
  work.Launch(kEmbedQuantized, GridFor(kEmbedQuantized, Numel(output)),
              {output.data, output.dtype, Numel(output), Data<int64_t>(indices), table.sizes[0],
               kBits, Divisor(width), Divisor(width / groups), AsMatrix(&table), AsMatrix(&scales),
               AsMatrix(call[2].optional_tensor()), work.fault()});
}

constexpr Implementation kOperators[] = {
    Standard("quantized_decomposed::choose_qparams.Tensor_out", ChooseForTensor, IsReal),
    Standard("quantized_decomposed::choose_qparams_per_token_asymmetric.out", ChooseForTokens,
             IsReal),
    Standard("quantized_decomposed::embedding_2bit.dtype_out", Embedding<2>, IsReal),
    Standard("quantized_decomposed::embedding_2bit.out", Embedding<2>, IsReal),
    Standard("quantized_decomposed::embedding_4bit.dtype_out", Embedding<4>, IsReal),
    Standard("quantized_decomposed::embedding_4bit.out", Embedding<4>, IsReal),
    Standard("quantized_decomposed::embedding_byte.dtype_out", Embedding<8>, IsReal),
    Standard("quantized_decomposed::embedding_byte.out", Embedding<8>, IsReal),
};

}  // namespace

Family quantization_operators() { return kOperators; }

}  // namespace pterun::cuda
