// Operators that list positions: those where a mask is true, or each one a number of times.
//
// A caller's other threads could change an input between the shape rule and the kernel, so the
// kernels bound their writes by the output, and start it as zeros.

#include "kernels/core/operator.h"
#include "kernels/engines/mask.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

void Nonzero(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (space.is_planning()) return call.SetOutput(PTERUN_INT64, Dims{CountTrue(input), input.rank});
  const Tensor& output = call.output();
  const Dims strides = DenseStrides(Sizes(input));
  int64_t* next = Data<int64_t>(output);
  FillWithZeros(output);
  ForEachTrue(input, strides, output.sizes[0], [&](int64_t position) {
    for (const int64_t stride : strides) {
      *next++ = position / stride;
      position %= stride;
    }
  });
}

// The first two arguments, broadcast together.
std::pair<Tensor, Tensor> InputAndMask(const Call& call) {
  const Tensor &input = call[0].tensor(), &mask = call[1].tensor();
  const Dims sizes = BroadcastShapes(Sizes(input), Sizes(mask));
  CheckedProduct(sizes);
  if (mask.dtype != PTERUN_BOOL && mask.dtype != PTERUN_UINT8) {
    Fail("the mask is ", DTypeName(mask.dtype), ", but must be bool");
  }
  return {Broadcast(input, sizes), Broadcast(mask, sizes)};
}

void MaskedSelect(Workspace& space) {
  const Call& call = space.call;
  const auto [input, mask] = InputAndMask(call);
  if (space.is_planning()) return call.SetOutput(input.dtype, Dims{CountTrue(mask)});
  const Tensor& output = call.output();
  const int64_t size = ElementSize(input.dtype);
  std::byte* next = Data<std::byte>(output);
  FillWithZeros(output);
  const Converter copy = FindConverter(input.dtype, input.dtype);
  ForEachTrueRun(mask, Strides(input), output.sizes[0],
                 [&](int64_t offset, int64_t step, int64_t count) {
                   copy(next, 1, Data<std::byte>(input) + offset * size, step, count);
                   next += count * size;
                 });
}

void MaskedScatter(Workspace& space) {
  const Call& call = space.call;
  const auto [input, mask] = InputAndMask(call);
  const Tensor& given = call[2].tensor();
  if (given.dtype != input.dtype) {
    Fail("cannot put ", DTypeName(given.dtype), " into ", DTypeName(input.dtype));
  }
  if (space.is_planning()) {
    call.SetOutput(input.dtype, Sizes(input));
    return call.RequireLayout(2);
  }
  const int64_t count = CountTrue(mask);
  if (count > Numel(given)) {
    Fail("the mask has ", count, " true elements, but the source has only ", Numel(given));
  }
  const Tensor& output = call.output();
  const int64_t size = ElementSize(input.dtype);
  const std::byte* next = Data<std::byte>(given);
  ConvertTensor(output, input);
  const Converter copy = FindConverter(input.dtype, input.dtype);
  ForEachTrueRun(mask, Strides(output), count, [&](int64_t offset, int64_t step, int64_t length) {
    copy(Data<std::byte>(output) + offset * size, step, next, 1, length);
    next += length * size;
  });
}

int64_t RepeatsAt(const Tensor& repeats, int64_t position) {
  const int64_t offset = position * repeats.strides[0];
  const int64_t count = repeats.dtype == PTERUN_INT64 ? Data<int64_t>(repeats)[offset]
                                                      : Data<int32_t>(repeats)[offset];
  if (count < 0 || count > kMaxBytes) Fail("cannot repeat an element ", count, " times");
  return count;
}

// Position i, repeats[i] times.
void RepeatInterleave(Workspace& space) {
  const Call& call = space.call;
  const Tensor& repeats = call[0].tensor();
  if (space.is_planning()) {
    RequireRank(repeats, 1, "the input");
    if (repeats.dtype != PTERUN_INT64 && repeats.dtype != PTERUN_INT32) {
      Fail("the repeats are ", DTypeName(repeats.dtype), ", but must be int64 or int32");
    }
    int64_t total = 0;
    for (int64_t i = 0; i < repeats.sizes[0] && total <= kMaxBytes; ++i)
      total += RepeatsAt(repeats, i);
    if (!call[1].is_none() && call[1].integer() != total) {
      Fail("the repeats add up to ", total, ", but the output size is ", call[1].integer());
    }
    return call.SetOutput(Dims{total});
  }
  const Tensor& output = call.output();
  const Converter store = FindConverter(output.dtype, PTERUN_INT64);
  FillWithZeros(output);
  for (int64_t i = 0, done = 0; i < repeats.sizes[0]; ++i) {
    const int64_t count = std::min(RepeatsAt(repeats, i), output.sizes[0] - done);
    store(ElementAt(output, done), 1, &i, 0, count);
    done += count;
  }
}

constexpr Definition kOperators[] = {
    Declare<MaskedScatter>("aten::masked_scatter.out"),
    Declare<MaskedSelect>("aten::masked_select.out"),
    Declare<Nonzero>("aten::nonzero.out"),
    Declare<RepeatInterleave>("aten::repeat_interleave.Tensor_out"),
};

}  // namespace

OperatorFamily masking_operators() { return kOperators; }

}  // namespace pterun
