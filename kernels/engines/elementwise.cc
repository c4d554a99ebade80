#include "kernels/engines/elementwise.h"

#include "kernels/engines/chunk_reader.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

using Typing = ElementwiseKernel::Typing;

// A shorter row would be mostly overhead, so a chunk takes in several.
constexpr int64_t kShortRow = 63;

struct alignas(64) ChunkBuffer {
  std::byte bytes[kLongestRow * sizeof(Complex128)];
};

// The dtype that PyTorch casts the inputs to.
DType CommonType(DType output, std::span<const Argument> inputs, Typing typing) {
  if (typing == Typing::kComparison || typing == Typing::kAsInputs) return ResultType(inputs);
  return typing == Typing::kLogical ? PTERUN_BOOL : output;
}

// Null unless the operator computes in this very dtype, and that is a narrow integer.
RowFunction NarrowRow(const RowFunctions& rows, DType common) {
  return common == PTERUN_UINT8   ? rows.uint8
         : common == PTERUN_INT8  ? rows.int8
         : common == PTERUN_INT32 ? rows.int32
                                  : nullptr;
}

RowFunction ChooseRow(const RowFunctions& rows, DType common) {
  if (const RowFunction row = NarrowRow(rows, common)) return row;
  const DType working = WorkingType(common);
  const RowFunction row = working == PTERUN_FLOAT32     ? rows.float32
                          : working == PTERUN_FLOAT64   ? rows.float64
                          : working == PTERUN_INT64     ? rows.int64
                          : working == PTERUN_BOOL      ? rows.boolean
                          : working == PTERUN_COMPLEX64 ? rows.complex64
                                                        : rows.complex128;
  if (!row) Fail("is not defined for ", DTypeName(common));
  return row;
}

// Presents one input in the working type.
class Reader {
 public:
  Reader() = default;
  Reader(const Tensor& tensor, DType working, std::optional<DType> round_to)
      : data_(Data<std::byte>(tensor)),
        size_(ElementSize(tensor.dtype)),
        is_working_(tensor.dtype == working),
        round_(round_to ? FindConverter(*round_to, tensor.dtype) : nullptr),
        widen_(FindConverter(working, round_to.value_or(tensor.dtype))) {}

  bool IsDirect(int64_t step) const { return is_working_ && !round_ && step == 1; }

  const void* Read(int64_t offset, int64_t step, int64_t count, ChunkBuffer& buffer) const {
    if (IsDirect(step)) return data_ + offset * size_;
    return Convert(data_ + offset * size_, step, count, buffer);
  }

  // The same for elements of its dtype that lie elsewhere.
  const void* ReadDense(const void* from, int64_t count, ChunkBuffer& buffer) const {
    return IsDirect(1) ? from : Convert(from, 1, count, buffer);
  }

 private:
  const void* Convert(const void* from, int64_t step, int64_t count, ChunkBuffer& buffer) const {
    ChunkBuffer rounded;
    if (round_) round_(&rounded, 1, from, step, step == 0 ? 1 : count);
    widen_(&buffer, 1, round_ ? &rounded : from, round_ ? step != 0 : step, count);
    return &buffer;
  }

  const std::byte* data_;
  int64_t size_;
  bool is_working_;
  Converter round_;
  Converter widen_;
};

Reader MakeReader(const Tensor& tensor, bool is_condition, DType common, DType working,
                  Typing typing) {
  if (is_condition) return {tensor, PTERUN_BOOL, std::nullopt};
  // Arithmetic in half precision keeps its other operands at full precision: x * 1e5 may be finite.
  const bool rounds =
      tensor.dtype != common && common != working &&
      (typing == Typing::kComparison || typing == Typing::kRounded || !IsFloating(common));
  return {tensor, working, rounds ? std::optional(common) : std::nullopt};
}

}  // namespace

Parameter::Parameter(const Argument& number)
    : real(number.number()), integer(ElementAs<int64_t>(number.as_tensor())) {}

void Elementwise(Workspace& space, std::span<const Argument> inputs,
                 const ElementwiseKernel& kernel) {
  const Call& call = space.call;
  if (!space.is_planning()) return RunElementwise(call.output(), inputs, kernel);
  ChooseRow(kernel.rows, CommonType(call.output().dtype, inputs, kernel.typing));
  Dims sizes;
  Tensor tensors[kMaxElementwiseInputs];
  const Tensor* operands[kMaxElementwiseInputs];
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands[i] = &(tensors[i] = inputs[i].as_tensor());
    sizes = BroadcastShapes(sizes, Sizes(tensors[i]));
  }
  call.SetOutput(sizes, BroadcastOrder({operands, inputs.size()}, sizes));
}

void RunElementwise(const Tensor& output, std::span<const Argument> inputs,
                    const ElementwiseKernel& kernel) {
  const DType common = CommonType(output.dtype, inputs, kernel.typing);
  const RowFunction row = ChooseRow(kernel.rows, common);
  const DType working = NarrowRow(kernel.rows, common) ? common : WorkingType(common);
  const DType result = kernel.typing == Typing::kComparison ? PTERUN_BOOL : working;
  const Converter narrow = result == output.dtype ? nullptr : FindConverter(output.dtype, result);
  const int64_t output_size = ElementSize(output.dtype);

  const size_t count = inputs.size();
  Tensor tensors[kMaxElementwiseInputs];
  Reader readers[kMaxElementwiseInputs];
  const Tensor* operands[kMaxElementwiseInputs + 1] = {&output};
  for (size_t i = 0; i < count; ++i) {
    operands[i + 1] = &(tensors[i] = Broadcast(inputs[i].as_tensor(), Sizes(output)));
    readers[i] = MakeReader(tensors[i], i == 0 && kernel.typing == Typing::kSelection, common,
                            working, kernel.typing);
  }
  const StridedLoop loop(std::span(operands, count + 1));

  // The output is dense and leads the walk, so its own step is always 1.
  ParallelRanges(loop.count(), 1, [&](int64_t begin, int64_t end) {
    ChunkBuffer buffers[kMaxElementwiseInputs], results;
    const void* rows[kMaxElementwiseInputs];
    const auto write = [&](int64_t position, int64_t chunk) {
      void* target = Data<std::byte>(output) + position * output_size;
      row(narrow ? &results : target, rows, chunk, kernel.parameters);
      if (narrow) narrow(target, 1, &results, 1, chunk);
    };
    if (loop.HasRowsUpTo(kShortRow)) {
      ChunkReader chunks[kMaxElementwiseInputs];
      ChunkReader::Buffer gathered[kMaxElementwiseInputs];
      int64_t most = kLongestRow;
      for (size_t i = 0; i < count; ++i) {
        chunks[i].Open(tensors[i], output);
        most = std::min(most, ChunkReader::kChunkBytes / ElementSize(tensors[i].dtype));
      }
      for (int64_t at = begin; at < end; at += most) {
        const int64_t chunk = std::min(most, end - at);
        for (size_t i = 0; i < count; ++i) {
          const void* const from = chunks[i].Read(at, at + chunk, gathered[i]);
          rows[i] = readers[i].ReadDense(from, chunk, buffers[i]);
        }
        write(at, chunk);
      }
      return;
    }
    // A broadcast input often asks for the very chunk that its buffer already holds.
    struct {
      int64_t offset = -1, count = 0;
    } held[kMaxElementwiseInputs];
    loop.Walk(begin, end, [&](const StridedLoop::Offsets& at, int64_t length) {
      for (int64_t done = 0; done < length; done += kLongestRow) {
        const int64_t chunk = std::min(kLongestRow, length - done);
        for (size_t i = 0; i < count; ++i) {
          const int64_t step = loop.steps()[i + 1], offset = at[i + 1] + done * step;
          if (offset == held[i].offset && chunk <= held[i].count) continue;
          rows[i] = readers[i].Read(offset, step, chunk, buffers[i]);
          held[i] = {offset, chunk};
        }
        write(at[0] + done, chunk);
      }
    });
  });
}

}  // namespace pterun
