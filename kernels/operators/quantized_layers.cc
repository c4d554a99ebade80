// Layers whose weights are quantized and whose activations are not.

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/core/two_steps.h"
#include "kernels/engines/block_product.h"
#include "kernels/engines/quantization.h"

namespace pterun {
namespace {

// One scale for each of `rows` rows, or for each group of a row, as [rows, groups].
Tensor AsGroups(const Tensor& given, int64_t rows, const char* what) {
  if (given.rank < 1 || given.rank > 2 || given.sizes[0] != rows ||
      (given.rank == 2 && given.sizes[1] == 0)) {
    Fail(what, " have shape ", Sizes(given), ", but must have shape [", rows, "] or [", rows,
         ", groups]");
  }
  if (given.rank == 2) return given;
  return StridedTensor(given.data, given.dtype, Dims{rows, 1}, Dims{given.strides[0], 0});
}

// (table, scales, zero_points?, min, max, indices, [dtype])
template <int kBits>
struct Embedding {
  static constexpr int kPerByte = 8 / kBits;

  Call call;
  const Tensor &table = call[0].tensor(), &indices = call[5].tensor();

  int64_t Width() const { return table.sizes[1] * kPerByte; }
  Tensor Scales() const { return AsGroups(call[1].tensor(), table.sizes[0], "the scales"); }

  void Infer() const {
    RequireRank(table, 2, "the table");
    if (table.dtype != PTERUN_UINT8 && (kBits < 8 || table.dtype != PTERUN_INT8)) {
      Fail("a table of ", kBits, "-bit values cannot be ", DTypeName(table.dtype));
    }
    if (Width() % Scales().sizes[1] != 0) {
      Fail("rows of ", Width(), " values do not split into ", Scales().sizes[1], " groups");
    }
    if (const Tensor* zero_points = call[2].optional_tensor()) {
      RequireShape(*zero_points, Sizes(call[1].tensor()), "the zero points");
    }
    RequireInteger(indices, "the indices");
    RequireFloating(call.output(), "the output");
    if (call.input_count() > 6) RequireDType(call.output(), call[6], "the output");
    Dims sizes = Sizes(indices);
    sizes.push_back(Width());
    call.SetOutput(sizes);
    call.ReserveScratch(Numel(indices) * sizeof(int64_t) + (kBits < 8 ? Product(sizes) : 0));
  }

  // Upstream fills a byte from its high end with 4-bit values, but from its low end with 2-bit.
  Tensor Unpack(const Tensor& row, int8_t* values) const {
    const uint8_t* bytes = Data<uint8_t>(row);
    const int64_t count = row.sizes[1], step = row.strides[1];
    for (int64_t i = 0; i < count; ++i) {
      for (int part = 0; part < kPerByte; ++part) {
        const int shift = kBits * (kBits == 4 ? 1 - part : part);
        values[i * kPerByte + part] =
            int8_t((bytes[i * step] >> shift & ((1 << kBits) - 1)) - (1 << (kBits - 1)));
      }
    }
    return DenseTensor(values, PTERUN_INT8, Dims{1, Width()});
  }

  void Run() const {
    int64_t* const rows = call.scratch<int64_t>();
    const int64_t count = Numel(indices);
    ConvertTensor(DenseTensor(rows, PTERUN_INT64, Sizes(indices)), indices);
    for (const int64_t row : std::span(rows, count)) {
      if (row < 0 || row >= table.sizes[0]) {
        Fail("index ", row, " is out of range for ", table.sizes[0], " rows");
      }
    }
    if (Width() == 0) return;

    const Tensor& output = call.output();
    const Tensor scales = Scales();
    const Tensor zero_points = call[2].is_none()
                                   ? Broadcast(NoZeroPoints(), Sizes(scales))
                                   : AsGroups(call[2].tensor(), table.sizes[0], "the zero points");
    const Dims grouped{scales.sizes[1], Width() / scales.sizes[1]};
    const auto spread = [&](const Tensor& parameters, int64_t row) {
      return StridedTensor(Narrow(parameters, 0, row, 1).data, parameters.dtype, grouped,
                           Dims{parameters.strides[1], 0});
    };
    ParallelRanges(count, Width(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        Tensor row = Narrow(table, 0, rows[i], 1);
        if (kBits < 8) row = Unpack(row, reinterpret_cast<int8_t*>(rows + count) + i * Width());
        DequantizeTensor(DenseTensor(ElementAt(output, i * Width()), output.dtype, grouped),
                         StridedTensor(row.data, row.dtype, grouped,
                                       Dims{grouped[1] * row.strides[1], row.strides[1]}),
                         {spread(scales, rows[i]), spread(zero_points, rows[i])});
      }
    });
  }
};

// (input [M, K], weight, scales, zero_points?, ...) with int8 weights.
//
// A linear layer has a weight [N, K], with scales for groups along each row; the last group may be
// short. A plain product has a weight [K, N] with a scale for each K.
template <bool kIsLinear>
class MixedProduct {
 public:
  explicit MixedProduct(Call call)
      : call_(call), input_(call[0].tensor()), weight_(call[1].tensor()) {
    RequireRank(input_, 2, "the input");
    RequireRank(weight_, 2, "the weight");
    scales_ = AsGroups(call[2].tensor(), weight_.sizes[0], "the scales");
    if (!kIsLinear) weight_ = Transposed(weight_);
  }

  void Infer() const {
    RequireFloating(input_, "the input");
    RequireFloating(call_.output(), "the output");
    if (weight_.dtype != PTERUN_INT8) {
      Fail("the weight is ", DTypeName(weight_.dtype), ", but must be int8");
    }
    if (weight_.sizes[1] != input_.sizes[1]) {
      Fail("an input of shape ", Sizes(input_), " does not fit a weight of shape ",
           Sizes(call_[1].tensor()));
    }
    if (!call_[3].is_none()) Unsupported("a weight with zero points");
    if (kIsLinear) RequireDType(call_.output(), call_[4], "the output");
    if (!kIsLinear) RequireRank(call_[2].tensor(), 1, "the scales");
    call_.SetOutput(Dims{input_.sizes[0], weight_.sizes[0]});
    call_.ReserveScratch(sizeof(float) * (Layout().words() + Numel(input_) + Numel(scales_) +
                                          Numel(call_.output())));
  }

  void Run() const {
    const PackedLayout layout = Layout();
    float* const packed = call_.scratch<float>();
    float* const input = packed + layout.words();
    float* const scales = input + Numel(input_);
    float* const results = scales + Numel(scales_);

    ConvertTensor(DenseTensor(input, PTERUN_FLOAT32, Sizes(input_)), input_);
    ConvertTensor(DenseTensor(scales, PTERUN_FLOAT32, Sizes(scales_)), scales_);
    layout.Pack(packed, {input, 0, 0, 1, layout.depth});
    MultiplyDecoded(
        results, weight_.sizes[0], [&](const WeightBlock& block) { Decode(block, scales); }, layout,
        packed);
    const Tensor& output = call_.output();
    ConvertTensor(output, DenseTensor(results, PTERUN_FLOAT32, Sizes(output), Dims{1, 0}));
  }

 private:
  static Tensor Transposed(Tensor matrix) {
    std::swap(matrix.sizes[0], matrix.sizes[1]);
    std::swap(matrix.strides[0], matrix.strides[1]);
    return matrix;
  }

  PackedLayout Layout() const { return {1, 1, input_.sizes[1], input_.sizes[0]}; }

  void Decode(const WeightBlock& block, const float* scales) const {
    const Converter widen = FindConverter(PTERUN_FLOAT32, PTERUN_INT8);
    const int64_t groups = scales_.sizes[1], group_size = CeilDiv(weight_.sizes[1], groups);
    const int64_t step = weight_.strides[1], first_group = block.first_k / group_size;
    for (int64_t i = 0, row = block.first_row; i < block.rows; ++i, ++row) {
      float* const to = block.data + i * WeightBlock::kDepth;
      widen(to, 1, Data<int8_t>(weight_) + row * weight_.strides[0] + block.first_k * step, step,
            block.depth);
      for (int64_t k = 0; !kIsLinear && k < block.depth; ++k) to[k] *= scales[block.first_k + k];
      for (int64_t k = 0, group = first_group; kIsLinear && k < block.depth; ++group) {
        const int64_t end = std::min(block.depth, (group + 1) * group_size - block.first_k);
        for (const float scale = scales[row * groups + group]; k < end; ++k) to[k] *= scale;
      }
    }
  }

  Call call_;
  const Tensor& input_;
  Tensor weight_;  // [N, K]
  Tensor scales_;
};

constexpr Definition kOperators[] = {
    Declare<InTwoSteps<Embedding<2>>>("quantized_decomposed::embedding_2bit.dtype_out"),
    Declare<InTwoSteps<Embedding<2>>>("quantized_decomposed::embedding_2bit.out"),
    Declare<InTwoSteps<Embedding<4>>>("quantized_decomposed::embedding_4bit.dtype_out"),
    Declare<InTwoSteps<Embedding<4>>>("quantized_decomposed::embedding_4bit.out"),
    Declare<InTwoSteps<Embedding<8>>>("quantized_decomposed::embedding_byte.dtype_out"),
    Declare<InTwoSteps<Embedding<8>>>("quantized_decomposed::embedding_byte.out"),
    Declare<InTwoSteps<MixedProduct<true>>>("quantized_decomposed::mixed_linear.out"),
    Declare<InTwoSteps<MixedProduct<false>>>("quantized_decomposed::mixed_mm.out"),
};

}  // namespace

OperatorFamily quantized_layers_operators() { return kOperators; }

}  // namespace pterun
