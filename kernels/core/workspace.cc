#include "kernels/core/workspace.h"

#include "runtime/toolkit/shapes.h"

namespace pterun {

pterun_error* Workspace::Plan(pterun_call* call, Operator op) {
  return Guard([&] {
    Workspace space{Call(call), true};
    op(space);
    if (space.bytes_ > 0) space.call.ReserveScratch(space.bytes_);
  });
}

pterun_error* Workspace::Run(pterun_call* call, Operator op) {
  return Guard([&] {
    Workspace space{Call(call), false};
    op(space);
    for (size_t i = 0; i < kMaxOutputs; ++i) {
      if (!space.unconverted_[i]) continue;
      const Tensor& output = space.call.output(i);
      const auto [data, dtype] = *space.unconverted_[i];
      ConvertTensor(output, StridedTensor(data, dtype, Sizes(output), Strides(output)));
    }
  });
}

void* Workspace::TakeElements(int64_t count, int64_t size) {
  if (count > kMaxBytes) CheckedProduct(Dims{count});
  const int64_t offset = bytes_;
  bytes_ += RoundUp(count * size, 64);
  return is_planning_ ? nullptr : call.scratch<std::byte>() + offset;
}

Tensor Workspace::Temporary(DType dtype, DimSpan sizes, DimSpan order) {
  void* data = TakeElements(CheckedProduct(sizes), ElementSize(dtype));
  return DenseTensor(data, dtype, sizes, order);
}

Tensor Workspace::Read(const Tensor& tensor, DType working, DimSpan order) {
  if (tensor.dtype == working && IsDense(tensor, order)) return tensor;
  const Tensor copy = Temporary(working, Sizes(tensor), order);
  if (!is_planning_) ConvertTensor(copy, tensor);
  return copy;
}

const void* Workspace::ReadOptional(const Argument& argument, DType working, const Dims& sizes,
                                    const char* what) {
  if (argument.is_none()) return nullptr;
  RequireShape(argument.tensor(), sizes, what);
  return Read(argument.tensor(), working).data;
}

Tensor Workspace::Write(DType dtype, DType working, DimSpan sizes, DimSpan order, size_t output) {
  if (is_planning_) call.SetOutput(dtype, sizes, order, output);
  if (dtype == working) return call.output(output);
  const Tensor result = Temporary(working, sizes, order);
  if (call.IsUsed(output)) unconverted_[output] = {result.data, working};
  return result;
}

DType FloatWorkingType(const Tensor& tensor) {
  if (!IsFloating(tensor.dtype)) Fail("is not defined for ", DTypeName(tensor.dtype));
  return WorkingType(tensor.dtype);
}

DType RealWorkingType(const Tensor& tensor) {
  return WorkingType(tensor.dtype) == PTERUN_INT64 ? PTERUN_INT64 : FloatWorkingType(tensor);
}

const Tensor& RequireInt8(const Tensor& tensor) {
  if (tensor.dtype != PTERUN_INT8) Fail("is not defined for ", DTypeName(tensor.dtype));
  return tensor;
}

void RequireSameDType(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype) {
    Fail("needs operands of one dtype, but got ", DTypeName(a.dtype), " and ", DTypeName(b.dtype));
  }
}

void FillWithZeros(const Tensor& dense) {
  std::fill_n(Data<std::byte>(dense), Bytes(dense), std::byte{0});
}

}  // namespace pterun
