// Integer weights with scales, as quantized::kPack lays them out.
#pragma once

#include "kernels/engines/gemm.h"

namespace pterun {

struct QuantizedLayout {
  // Checks the numbers. With groups, the columns are those of all, and the depth is that of one.
  QuantizedLayout(int64_t columns, int64_t taps, int64_t depth, int64_t blocks, int64_t bits,
                  bool has_int8_input, int64_t groups = 1);

  // Of a weight and its scales before they are packed. Checks them.
  static QuantizedLayout OfWeight(const Tensor& weight, const Tensor& scales, int64_t depth,
                                  bool has_int8_input, int64_t groups = 1);
  // From the weight's sizes that a linear layer's call gives.
  static QuantizedLayout OfMatrix(const Call& call, bool has_int8_input, size_t first = 0);

  int64_t columns() const { return words.batches * words.columns; }
  int64_t total_count() const { return words.batches * words.padded_columns(); }
  int64_t scale_count() const { return total_count() * blocks; }

  // From the inputs of quantized::Input, or of quantized::Int8Input, that begin at `first`.
  Quantized Read(Workspace& space, size_t first = 0) const;
  Quantized ReadForInt8(Workspace& space, size_t first = 0) const;

  // The three results of quantized::kPack.
  struct Packed {
    Tensor words;
    Tensor scales;
    Tensor totals;
  };
  // Only takes its scratch memory while the workspace is planning.
  void Pack(Workspace& space, const Packed& to, const Tensor& weight, const Tensor& scales) const;
  // Packs into scratch memory, for one call. Gives the words, and what Read() would.
  std::pair<const float*, Quantized> PackForOneCall(Workspace& space, const Tensor& weight,
                                                    const Tensor& scales) const;

  // The groups of a convolution that share a batch, to fill a vector. Each has zeros for the
  // inputs of the others.
  const int64_t merged_groups;
  const PackedLayout words;
  const int64_t blocks;

 private:
  Quantized WithScales(const Tensor& scales, const Tensor& totals) const;
};

// Of a layer from int8 to int8. Both lie within int8.
Epilogue ReadInt8Epilogue(Workspace& space, int64_t columns, size_t first = 0);
float ReadZeroPoint(const Call& call, size_t first);
float ReadZeroPoint(const Argument& argument);

// Checks that they are float32 or bfloat16.
const Tensor& RequireScales(const Argument& argument);

// The tensor in this order, with its innermost axis padded to what a tap reads for all batches.
// Of int8 in groups, each group is padded to whole words.
WordRows ReadPadded(Workspace& space, const Tensor& tensor, const Dims& order,
                    const PackedLayout& layout, int64_t groups = 1);

}  // namespace pterun
