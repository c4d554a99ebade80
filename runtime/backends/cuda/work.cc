#include "runtime/backends/cuda/work.h"

#include "runtime/backends/cuda/copy.h"

namespace pterun::cuda {
namespace {

constexpr int64_t kScratchAlignment = 256;

}  // namespace

Work::Work(pterun_call* call, bool is_planning)
    : call(call), is_planning_(is_planning), stream_(*static_cast<Stream*>(call->stream)) {}

void Work::Plan(pterun_call* call, Function function) {
  Work work(call, true);
  function(work);
  // This replaces what the operator's own shape rule reserved for the CPU.
  work.call.ReserveScratch(work.bytes_ > 0 ? work.bytes_ + kScratchAlignment : 0);
}

void Work::Run(pterun_call* call, Function function) {
  Work work(call, false);
  const Stream::Scope scope(work.stream_);
  function(work);
  for (size_t i = 0; i < kMaxOutputs; ++i) {
    if (!work.unconverted_[i]) continue;
    const Tensor& output = work.call.output(i);
    const auto [data, dtype] = *work.unconverted_[i];
    work.Copy(output, StridedTensor(data, dtype, Sizes(output), Strides(output)));
  }
}

void* Work::TakeElements(int64_t count, int64_t size) {
  const int64_t offset = bytes_;
  bytes_ += RoundUp(CheckedProduct(Dims{count}) * size, kScratchAlignment);
  if (is_planning_) return nullptr;
  const int64_t start =
      RoundUp(reinterpret_cast<intptr_t>(call.scratch<void>()), kScratchAlignment);
  return reinterpret_cast<void*>(start + offset);
}

Tensor Work::Temporary(DType dtype, DimSpan sizes, DimSpan order) {
  return DenseTensor(TakeElements(CheckedProduct(sizes), ElementSize(dtype)), dtype, sizes, order);
}

Tensor Work::Read(const Tensor& tensor, DType working, DimSpan order) {
  if (tensor.dtype == working && IsDense(tensor, order)) return tensor;
  const Tensor copy = Temporary(working, Sizes(tensor), order);
  Copy(copy, tensor);
  return copy;
}

Tensor Work::ReadStrided(const Tensor& tensor, DType working) {
  return tensor.dtype == working ? tensor : Read(tensor, working, MemoryOrder(tensor));
}

void Work::Describe(DimSpan sizes, DimSpan order, size_t output) const {
  if (is_planning_) call.SetOutput(Dims(sizes), order, output);
}

Tensor Work::Write(DType working, size_t output) {
  const Tensor& tensor = call.output(output);
  if (tensor.dtype == working) return tensor;
  void* const data = TakeElements(Numel(tensor), ElementSize(working));
  if (call.IsUsed(output)) unconverted_[output] = {data, working};
  return StridedTensor(data, working, Sizes(tensor), Strides(tensor));
}

void Work::Copy(const Tensor& to, const Tensor& from) {
  if (!is_planning_) CopyTensor(stream_, to, from);
}

void Work::Zero(const Tensor& dense) {
  if (!is_planning_) stream_.Zero(dense.data, Bytes(dense));
}

}  // namespace pterun::cuda
