// Rows of float32 or int8 times a matrix of int8 or int4 weights, which are never widened in
// memory.
#pragma once

#include "kernels/engines/quantized_weights.h"

namespace pterun {

// Weights in a layout of their own, such as a file's. They are packed a part at a time, while the
// product runs, so only those that are used are read and no copy is kept.
class UnpackedWeights {
 public:
  // Some steps of some columns: whole blocks, or a piece of one.
  struct Part {
    int64_t first_column;  // Of a whole number of vectors.
    int64_t columns;
    int64_t width;  // Columns and padding.
    int64_t first_step;
    int64_t steps;
    int64_t first_block;
    int64_t blocks;
  };

  // Writes words[steps, width] as tiles.h has them, and scales[blocks, width]. The padding is zero
  // already.
  virtual void Pack(Word* words, float* scales, const Part& part) const = 0;

 protected:
  ~UnpackedWeights() = default;
};

// C = epilogue(A W), where C is dense. The result does not depend on the number of threads.
void MultiplyQuantized(const QuantizedLayout& layout, const float* packed,
                       const Quantized& quantized, WordRows a, int64_t rows, float* c,
                       const Epilogue& epilogue);
// The same for rows of float32, with no epilogue.
void MultiplyQuantized(const QuantizedLayout& layout, const UnpackedWeights& weights, WordRows a,
                       int64_t rows, float* c);

}  // namespace pterun
