// Operators that list positions: those where a mask is true, or each one a number of times.
//
// A caller's other threads could change an input between the shape rule and the kernel, so the
// kernels bound their writes by the output, and start it as zeros.

#include <cstring>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/mask.h"

namespace pterun {
namespace {

void Clear(const Tensor& dense) { std::fill_n(Data<std::byte>(dense), Bytes(dense), std::byte{0}); }

struct Nonzero {
  Call call;
  const Tensor& input = call[0].tensor();

  void Infer() const { call.SetOutput(PTERUN_INT64, Dims{CountTrue(input), input.rank}); }

  void Run() const {
    const Tensor& output = call.output();
    const Dims strides = DenseStrides(Sizes(input));
    int64_t* next = Data<int64_t>(output);
    Clear(output);
    ForEachTrue(input, strides, output.sizes[0], [&](int64_t position) {
      for (const int64_t stride : strides) {
        *next++ = position / stride;
        position %= stride;
      }
    });
  }
};

// (input, mask, ...), which broadcast together.
struct Masked {
  explicit Masked(Call call) : call(call) {
    const Dims sizes = BroadcastShapes(Sizes(call[0].tensor()), Sizes(call[1].tensor()));
    CheckedProduct(sizes);
    input = Broadcast(call[0].tensor(), sizes);
    mask = Broadcast(call[1].tensor(), sizes);
    if (mask.dtype != PTERUN_BOOL && mask.dtype != PTERUN_UINT8)
      Fail("the mask is ", DTypeName(mask.dtype), ", but must be bool");
  }

  Call call;
  Tensor input;
  Tensor mask;
};

struct MaskedSelect : Masked {
  using Masked::Masked;

  void Infer() const { call.SetOutput(input.dtype, Dims{CountTrue(mask)}); }

  void Run() const {
    const Tensor& output = call.output();
    const int64_t size = ElementSize(input.dtype);
    std::byte* next = Data<std::byte>(output);
    Clear(output);
    ForEachTrue(mask, Strides(input), output.sizes[0], [&](int64_t offset) {
      std::memcpy(next, Data<std::byte>(input) + offset * size, size);
      next += size;
    });
  }
};

struct MaskedScatter : Masked {
  using Masked::Masked;
  const Tensor& source = call[2].tensor();

  void Infer() const {
    if (source.dtype != input.dtype)
      Fail("cannot put ", DTypeName(source.dtype), " into ", DTypeName(input.dtype));
    call.SetOutput(input.dtype, Sizes(input));
    call.RequireLayout(2);
  }

  void Run() const {
    const int64_t count = CountTrue(mask);
    if (count > Numel(source))
      Fail("the mask has ", count, " true elements, but the source has only ", Numel(source));
    const Tensor& output = call.output();
    const int64_t size = ElementSize(input.dtype);
    const std::byte* next = Data<std::byte>(source);
    ConvertTensor(output, input);
    ForEachTrue(mask, Strides(output), count, [&](int64_t offset) {
      std::memcpy(Data<std::byte>(output) + offset * size, next, size);
      next += size;
    });
  }
};

// Position i, repeats[i] times.
struct RepeatInterleave {
  Call call;
  const Tensor& repeats = call[0].tensor();

  int64_t Count(int64_t position) const {
    const int64_t offset = position * repeats.strides[0];
    const int64_t count = repeats.dtype == PTERUN_INT64 ? Data<int64_t>(repeats)[offset]
                                                        : Data<int32_t>(repeats)[offset];
    if (count < 0 || count > kMaxBytes) Fail("cannot repeat an element ", count, " times");
    return count;
  }

  void Infer() const {
    RequireRank(repeats, 1, "the input");
    if (repeats.dtype != PTERUN_INT64 && repeats.dtype != PTERUN_INT32)
      Fail("the repeats are ", DTypeName(repeats.dtype), ", but must be int64 or int32");
    int64_t total = 0;
    for (int64_t i = 0; i < repeats.sizes[0] && total <= kMaxBytes; ++i) total += Count(i);
    if (!call[1].is_none() && call[1].integer() != total)
      Fail("the repeats add up to ", total, ", but the output size is ", call[1].integer());
    call.SetOutput(Dims{total});
  }

  void Run() const {
    const Tensor& output = call.output();
    const Converter store = FindConverter(output.dtype, PTERUN_INT64);
    Clear(output);
    for (int64_t i = 0, done = 0; i < repeats.sizes[0]; ++i) {
      const int64_t count = std::min(Count(i), output.sizes[0] - done);
      store(ElementAt(output, done), 1, &i, 0, count);
      done += count;
    }
  }
};

constexpr uint32_t kReadsData = PTERUN_OPERATOR_SHAPE_READS_DATA;

constexpr pterun_operator kOperators[] = {
    Declare<MaskedScatter>("aten::masked_scatter.out", 3),
    Declare<MaskedSelect>("aten::masked_select.out", 2, kReadsData),
    Declare<Nonzero>("aten::nonzero.out", 1, kReadsData),
    Declare<RepeatInterleave>("aten::repeat_interleave.Tensor_out", 2, kReadsData),
};

}  // namespace

OperatorFamily masking_operators() { return kOperators; }

}  // namespace pterun
