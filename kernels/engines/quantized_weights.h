// Integer weights with scales, as quantized::kPack lays them out.
#pragma once

#include "kernels/engines/gemm.h"

namespace pterun {

struct QuantizedLayout {
  // Checks the numbers.
  QuantizedLayout(int64_t columns, int64_t taps, int64_t depth, int64_t blocks, int64_t bits,
                  bool has_int8_input);

  // From the weight's sizes that a linear layer's call gives.
  static QuantizedLayout OfMatrix(const Call& call, bool has_int8_input);

  int64_t scale_count() const { return words.padded_columns() * blocks; }

  // From the inputs of quantized::Input, or of quantized::Int8Input, that begin at `first`.
  Quantized Read(Workspace& space, size_t first = 0) const;
  Quantized ReadForInt8(Workspace& space, size_t first = 0) const;

  const PackedLayout words;
  const int64_t blocks;
};

// Of a layer from int8 to int8. Both lie within int8.
Epilogue ReadInt8Epilogue(Workspace& space, int64_t columns, size_t first = 0);
float ReadZeroPoint(const Call& call, size_t first);

// Checks that they are float32 or bfloat16.
const Tensor& RequireScales(const Argument& argument);

// The tensor in this order, with its innermost axis padded to what a tap of the layout reads.
WordRows ReadPadded(Workspace& space, const Tensor& tensor, const Dims& order,
                    const PackedLayout& layout);

}  // namespace pterun
