// The parts of a language model's layer that the passes have recognized, besides its products.

#include "kernels/core/operator.h"
#include "kernels/simd/kernels.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// (input, weight?, eps)
void RmsNorm(Workspace& space) {
  const Tensor& input = space.call[0].float32_tensor();
  const int64_t length = input.sizes[ExistingAxis(-1, input.rank)];
  const float* const from = Data<float>(space.Read(input, PTERUN_FLOAT32));
  const auto* const weight = static_cast<const float*>(
      space.ReadOptional(space.call[1], PTERUN_FLOAT32, {length}, "the weight"));
  const float epsilon = float(space.call[2].number());
  float* const to = Data<float>(space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Sizes(input)));
  if (space.is_planning() || length == 0) return;
  ParallelRanges(Numel(input) / length, length, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * length; at < end * length; at += length) {
      simd::Active().rms_norm(to + at, from + at, length, weight, epsilon);
    }
  });
}

// The shape of a rotation's angles, which are its inputs 1 and 2, and of `sizes` together.
Dims WithAngles(const Call& call, DimSpan sizes) {
  return BroadcastShapes(BroadcastShapes(sizes, Sizes(call[1].float32_tensor())),
                         Sizes(call[2].float32_tensor()));
}

// The first element of each row, once the tensor has this shape and dense rows.
Tensor RowStarts(Workspace& space, const Tensor& tensor, const Dims& sizes) {
  const int last = int(sizes.size()) - 1;
  const Tensor whole = Broadcast(tensor, sizes);
  const bool has_dense_rows = sizes[last] == 1 || whole.strides[last] == 1;
  return Narrow(has_dense_rows ? whole : space.Read(whole, PTERUN_FLOAT32), last, 0, 1);
}

// `to` and `from` are the starts of rows. The angles broadcast to `sizes`.
void Rotate(Workspace& space, simd::Kernels::Rotate rotate, const Tensor& to, const Tensor& from,
            const Dims& sizes, int64_t pairs) {
  const Tensor cosines = RowStarts(space, space.call[1].tensor(), sizes);
  const Tensor sines = RowStarts(space, space.call[2].tensor(), sizes);
  if (space.is_planning()) return;
  const StridedLoop loop({&to, &from, &cosines, &sines});
  const auto rotate_rows = [&](const StridedLoop::Offsets& first, int64_t rows) {
    for (int64_t row = 0; row < rows; ++row) {
      const auto at = [&](const Tensor& tensor, int operand) {
        return Data<float>(tensor) + first[operand] + row * loop.steps()[operand];
      };
      rotate(at(to, 0), at(from, 1), at(cosines, 2), at(sines, 3), pairs);
    }
  };
  loop.WalkInParallel(rotate_rows, 2 * pairs);
}

// ([..., P, 2], cos, sin, half_shape?)
void RotatePairs(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].float32_tensor();
  if (input.rank < 2 || Sizes(input).back() != 2) Fail("shape ", Sizes(input), " is not of pairs");
  const Dims sizes = WithAngles(call, Sizes(input).first(input.rank - 1));
  const int last = int(sizes.size()) - 1;
  Dims with_pairs = sizes;
  with_pairs.push_back(2);
  Dims given = with_pairs;
  if (!call[3].is_none()) {
    given = ResolveShape(call[3].dims(), CheckedProduct(sizes));
    if (given.empty() || given[given.size() - 1] != 1) Fail("shape ", given, " must end in 1");
    given[given.size() - 1] = 2;
  }
  void* const output = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, given).data;
  if (Product(sizes) == 0) return;
  Tensor from = Broadcast(input, with_pairs);
  if (from.strides[last] != 2 || from.strides[last + 1] != 1) from = space.Read(from, from.dtype);
  const auto starts = [&](Tensor pairs) {
    --pairs.rank;
    return Narrow(pairs, last, 0, 1);
  };
  Rotate(space, simd::Active().rotate_pairs, starts(DenseTensor(output, from.dtype, with_pairs)),
         starts(from), sizes, sizes[last]);
}

// ([..., 2 P], cos, sin)
void RotateHalves(Workspace& space) {
  const Tensor& input = space.call[0].float32_tensor();
  const int64_t length = input.sizes[ExistingAxis(-1, input.rank)];
  if (length % 2 != 0) Fail("rows of shape ", Sizes(input), " have no halves");
  const Dims sizes = WithAngles(space.call, Sizes(input));
  const Tensor output = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, sizes);
  if (Numel(output) == 0) return;
  Rotate(space, simd::Active().rotate_halves, Narrow(output, output.rank - 1, 0, 1),
         RowStarts(space, input, sizes), sizes, length / 2);
}

constexpr Definition kOperators[] = {
    Declare<RmsNorm>(fused::kRmsNorm),
    Declare<RotateHalves>(fused::kRotateHalves),
    Declare<RotatePairs>(fused::kRotatePairs),
};

}  // namespace

OperatorFamily fused_decoder_operators() { return kOperators; }

}  // namespace pterun
