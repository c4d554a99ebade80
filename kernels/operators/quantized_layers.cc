// Layers whose weights are quantized and whose activations are not.

#include <cfloat>
#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/engines/quantization.h"
#include "kernels/engines/quantized_product.h"
#include "runtime/support/parallel.h"
#include "runtime/support/transpose.h"
#include "runtime/toolkit/shapes.h"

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

// Upstream fills a byte from its high end with 4-bit values, but from its low end with 2-bit.
template <int kBits>
Tensor UnpackRow(int8_t* values, const Tensor& row) {
  constexpr int kPerByte = 8 / kBits;
  const uint8_t* bytes = Data<uint8_t>(row);
  const int64_t count = row.sizes[1], step = row.strides[1];
  for (int64_t i = 0; i < count; ++i) {
    for (int part = 0; part < kPerByte; ++part) {
      const int shift = kBits * (kBits == 4 ? 1 - part : part);
      values[i * kPerByte + part] =
          int8_t((bytes[i * step] >> shift & ((1 << kBits) - 1)) - (1 << (kBits - 1)));
    }
  }
  return DenseTensor(values, PTERUN_INT8, Dims{1, count * kPerByte});
}

// (table, scales, zero_points?, min, max, indices, [dtype])
template <int kBits>
void Embedding(Workspace& space) {
  const Call& call = space.call;
  const Tensor &table = call[0].tensor(), &indices = call[5].tensor();
  RequireRank(table, 2, "the table");
  if (table.dtype != PTERUN_UINT8 && (kBits < 8 || table.dtype != PTERUN_INT8)) {
    Fail("a table of ", kBits, "-bit values cannot be ", DTypeName(table.dtype));
  }
  const int64_t width = table.sizes[1] * (8 / kBits), count = Numel(indices);
  const Tensor scales = AsGroups(call[1].tensor(), table.sizes[0], "the scales");
  if (width % scales.sizes[1] != 0) {
    Fail("rows of ", width, " values do not split into ", scales.sizes[1], " groups");
  }
  Tensor zero_points = Broadcast(NoZeroPoints(), Sizes(scales));
  if (const Tensor* given = call[2].optional_tensor()) {
    RequireShape(*given, Sizes(call[1].tensor()), "the zero points");
    zero_points = AsGroups(*given, table.sizes[0], "the zero points");
  }
  RequireInteger(indices, "the indices");
  RequireFloating(call.output(), "the output");
  if (call.input_count() > 6) RequireDType(call.output(), call[6], "the output");
  Dims sizes = Sizes(indices);
  sizes.push_back(width);
  const Tensor output = space.Write(call.output().dtype, call.output().dtype, sizes);
  const int64_t* const rows = Data<int64_t>(space.Read(indices, PTERUN_INT64));
  int8_t* const unpacked = space.Take<int8_t>(kBits < 8 ? count * width : 0);
  if (space.is_planning()) return;

  for (const int64_t row : std::span(rows, count)) {
    if (row < 0 || row >= table.sizes[0]) {
      Fail("index ", row, " is out of range for ", table.sizes[0], " rows");
    }
  }
  if (width == 0) return;
  const Dims grouped{scales.sizes[1], width / scales.sizes[1]};
  const auto spread = [&](const Tensor& parameters, int64_t row) {
    return StridedTensor(Narrow(parameters, 0, row, 1).data, parameters.dtype, grouped,
                         Dims{parameters.strides[1], 0});
  };
  ParallelRanges(count, width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Tensor row = Narrow(table, 0, rows[i], 1);
      if (kBits < 8) row = UnpackRow<kBits>(unpacked + i * width, row);
      DequantizeTensor(DenseTensor(ElementAt(output, i * width), output.dtype, grouped),
                       StridedTensor(row.data, row.dtype, grouped,
                                     Dims{grouped[1] * row.strides[1], row.strides[1]}),
                       {spread(scales, rows[i]), spread(zero_points, rows[i])});
    }
  });
}

// How a row of `depth` weights is cut into groups, of which the last may be short. The product pads
// each to whole words.
struct Groups {
  Groups(int64_t depth, int64_t most) {
    size = std::max<int64_t>(CeilDiv(depth, most), 1);
    count = CeilDiv(depth, size);
    padded_size = RoundUp(size, count > 1 ? 8 : 4);
  }

  int64_t size;
  int64_t count;
  int64_t padded_size;
};

// int8 [N, K], with any strides.
class Int8Weights final : public UnpackedWeights {
 public:
  // The scales are float32 [N, groups].
  Int8Weights(const Tensor& weight, const Tensor& scales, const Groups& groups)
      : weight_(weight), scales_(scales), groups_(groups) {}

  void Pack(Word* words, float* scales, const Part& part) const override {
    const int64_t steps = part.steps / part.blocks;
    const int64_t skipped = 4 * part.first_step - part.first_block * groups_.padded_size;
    for (int64_t block = 0; block < part.blocks; ++block) {
      const int64_t group = part.first_block + block, start = group * groups_.size;
      const int64_t end = std::min(start + groups_.size, weight_.sizes[1]);
      PackSteps(words + block * steps * part.width, part, steps, start + skipped, end);
      const float* const from = Data<float>(scales_) + group * scales_.strides[1];
      for (int64_t i = 0; i < part.columns; ++i) {
        scales[block * part.width + i] = from[(part.first_column + i) * scales_.strides[0]];
      }
    }
  }

 private:
  // From position `begin` of each row, with zeros from `end` on.
  void PackSteps(Word* words, const Part& part, int64_t steps, int64_t begin, int64_t end) const {
    const int64_t row_stride = weight_.strides[0], stride = weight_.strides[1];
    const uint8_t* const rows = Data<uint8_t>(weight_) + part.first_column * row_stride;
    int64_t step = 0;
    if (stride == 1 && row_stride % 4 == 0 && (uintptr_t(rows) + begin) % 4 == 0 && begin < end) {
      step = std::min(steps, (end - begin) / 4);
      Transpose(reinterpret_cast<uint32_t*>(words), part.width,
                reinterpret_cast<const uint32_t*>(rows + begin), row_stride / 4, step,
                part.columns);
    }
    for (; step < steps; ++step) {
      Word* const to = words + step * part.width;
      std::fill_n(to, part.columns, 0);
      for (int64_t byte = 0; byte < 4 && begin + 4 * step + byte < end; ++byte) {
        const uint8_t* const from = rows + (begin + 4 * step + byte) * stride;
        for (int64_t i = 0; i < part.columns; ++i) to[i] |= Word{from[i * row_stride]} << 8 * byte;
      }
    }
  }

  const Tensor& weight_;
  const Tensor& scales_;
  const Groups groups_;
};

// Of (input [M, K], weight, scales, zero_points?, ...). Gives the weight as [N, K].
Tensor CheckMixedProduct(const Call& call, bool is_transposed) {
  const Tensor& input = call[0].tensor();
  Tensor weight = call[1].tensor();
  RequireRank(input, 2, "the input");
  RequireRank(weight, 2, "the weight");
  RequireFloating(input, "the input");
  RequireFloating(call.output(), "the output");
  if (weight.dtype != PTERUN_INT8) {
    Fail("the weight is ", DTypeName(weight.dtype), ", but must be int8");
  }
  if (is_transposed) {
    std::swap(weight.sizes[0], weight.sizes[1]);
    std::swap(weight.strides[0], weight.strides[1]);
  }
  if (weight.sizes[1] != input.sizes[1]) {
    Fail("an input of shape ", Sizes(input), " does not fit a weight of shape ",
         Sizes(call[1].tensor()));
  }
  if (!call[3].is_none()) Unsupported("a weight with zero points");
  return weight;
}

// Dense float32 rows, with zeros after each group up to its padded size.
WordRows PadGroups(Workspace& space, const Tensor& input, const Groups& groups) {
  const int64_t rows = input.sizes[0], depth = input.sizes[1];
  const int64_t padded_depth = groups.count * groups.padded_size;
  const float* const from = Data<float>(space.Read(input, PTERUN_FLOAT32));
  if (padded_depth == depth) return {from, depth};
  const Tensor padded = space.Temporary(PTERUN_FLOAT32, Dims{rows, padded_depth});
  if (space.is_planning()) return {};
  FillWithZeros(padded);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t group = 0; group < groups.count; ++group) {
      const int64_t start = group * groups.size;
      std::copy_n(from + row * depth + start, std::min(groups.size, depth - start),
                  Data<float>(padded) + row * padded_depth + group * groups.padded_size);
    }
  }
  return {padded.data, padded_depth};
}

// The weight is [N, K], and the scales are float32 [N, groups].
void MultiplyByInt8(Workspace& space, const Tensor& input, const Tensor& weight,
                    const Tensor& scales) {
  const int64_t rows = input.sizes[0], columns = weight.sizes[0];
  const Groups groups(input.sizes[1], scales.sizes[1]);
  const WordRows a = PadGroups(space, input, groups);
  const Tensor output = space.Write(space.call.output().dtype, PTERUN_FLOAT32, Dims{rows, columns});
  if (space.is_planning()) return;
  if (Numel(weight) == 0) return FillWithZeros(output);
  const QuantizedLayout layout(columns, 1, a.stride, groups.count, 8, false);
  MultiplyQuantized(layout, Int8Weights(weight, scales, groups), a, rows, Data<float>(output));
}

// The weight is [N, K], with scales for groups along each row.
void MixedLinear(Workspace& space) {
  const Call& call = space.call;
  const Tensor weight = CheckMixedProduct(call, false);
  RequireDType(call.output(), call[4], "the output");
  const Tensor scales = AsGroups(call[2].tensor(), weight.sizes[0], "the scales");
  MultiplyByInt8(space, call[0].tensor(), weight, space.Read(scales, PTERUN_FLOAT32));
}

// Multiplies each column by its scale, and divides by the power of two that it gives. That is 1
// unless a product would overflow, which a weight of zero could not undo.
float ScaleColumns(const Tensor& dense, const float* scales) {
  const int64_t depth = dense.sizes[1];
  float* const values = Data<float>(dense);
  double largest = 0;
  for (int64_t at = 0; at < Numel(dense); at += depth) {
    for (int64_t k = 0; k < depth; ++k) {
      const double size = std::abs(double(values[at + k]) * scales[k]);
      if (size > largest && size < INFINITY) largest = size;
    }
  }
  const int excess = largest > FLT_MAX ? std::min(std::ilogb(largest) - 126, 127) : 0;
  const double factor = std::ldexp(1.0, -excess);
  for (int64_t at = 0; at < Numel(dense); at += depth) {
    for (int64_t k = 0; k < depth; ++k) values[at + k] = float(factor * values[at + k] * scales[k]);
  }
  return std::ldexp(1.0f, excess);
}

// The weight is [K, N], with a scale for each K. Those are applied to the input.
void MixedMatmul(Workspace& space) {
  const Call& call = space.call;
  const Tensor weight = CheckMixedProduct(call, true);
  const Tensor& input = call[0].tensor();
  const int64_t depth = input.sizes[1];
  RequireShape(call[2].tensor(), {depth}, "the scales");
  const float* const scales = Data<float>(space.Read(call[2].tensor(), PTERUN_FLOAT32));
  const Tensor scaled = space.Temporary(PTERUN_FLOAT32, Sizes(input));
  float unit = 1;
  if (!space.is_planning()) {
    ConvertTensor(scaled, input);
    unit = ScaleColumns(scaled, scales);
  }
  const Tensor units = StridedTensor(&unit, PTERUN_FLOAT32, Dims{weight.sizes[0], 1}, Dims{0, 0});
  MultiplyByInt8(space, scaled, weight, units);
}

constexpr Definition kOperators[] = {
    Declare<Embedding<2>>("quantized_decomposed::embedding_2bit.dtype_out"),
    Declare<Embedding<2>>("quantized_decomposed::embedding_2bit.out"),
    Declare<Embedding<4>>("quantized_decomposed::embedding_4bit.dtype_out"),
    Declare<Embedding<4>>("quantized_decomposed::embedding_4bit.out"),
    Declare<Embedding<8>>("quantized_decomposed::embedding_byte.dtype_out"),
    Declare<Embedding<8>>("quantized_decomposed::embedding_byte.out"),
    Declare<MixedLinear>("quantized_decomposed::mixed_linear.out"),
    Declare<MixedMatmul>("quantized_decomposed::mixed_mm.out"),
};

}  // namespace

OperatorFamily quantized_layers_operators() { return kOperators; }

}  // namespace pterun
