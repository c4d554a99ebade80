// Concatenation in one pass over the result, so that each thread writes whole cache lines.
#pragma once

#include "kernels/simd/loops.h"
#include "runtime/toolkit/call.h"

namespace pterun {

// PyTorch lets a tensor of shape [0] stand for nothing, whatever the others' shapes.
inline bool IsSkipped(const Tensor& part) { return part.rank == 1 && part.sizes[0] == 0; }

// A list of tensors, end to end along an axis.
class Joining {
 public:
  Joining(const Argument& parts, int64_t axis);

  // Checks the parts' shapes.
  Dims sizes() const;
  Dims order() const { return MemoryOrder(*first_); }

  // The output is dense.
  void Run(const Tensor& output) const;
  // Scales each position along the axis on the way. Only for float32. Returns false, and does
  // nothing, unless that axis is innermost in the output and in every part.
  bool RunScaled(const Tensor& output, const simd::Scaling& scaling) const;
  // Looks up each part's bytes in its table of 256, unless that is none. Returns false, and does
  // nothing, unless the parts are short rows of whole words.
  bool RunByTables(const Tensor& output, const Argument& tables) const;
  // Copies one part to `start` along the axis, and gives where the next begins.
  int64_t Place(const Tensor& output, const Tensor& part, int64_t start) const;

 private:
  // Calls move(to, stride, rows, part's index, first column) for blocks of each part's rows.
  template <typename Move>
  bool RunByRows(const Tensor& output, bool needs_axis_innermost, const Move& move) const;

  const Argument parts_;
  const Tensor* first_;
  int axis_;
};

}  // namespace pterun
