// An operator's scratch memory, and its inputs and outputs in the dtypes and layouts that it
// computes in. See operator.h.
#pragma once

#include "kernels/core/convert.h"

namespace pterun {

// While it is planning, the addresses that it gives are not valid.
class Workspace {
 public:
  using Operator = void (*)(Workspace&);

  // The operator's shape rule and its kernel.
  template <Operator kOperator>
  static pterun_error* PlanWith(pterun_call* call) {
    return Plan(call, kOperator);
  }
  template <Operator kOperator>
  static pterun_error* RunWith(pterun_call* call) {
    return Run(call, kOperator);
  }

  const Call call;

  bool is_planning() const { return is_planning_; }

  template <typename T>
  T* Take(int64_t count) {
    return static_cast<T*>(TakeElements(count, sizeof(T)));
  }
  Tensor Temporary(DType dtype, DimSpan sizes, DimSpan order = {});

  // The tensor, dense in this order and of this dtype. It is copied only if it is not so already.
  Tensor Read(const Tensor& tensor, DType working, DimSpan order = {});
  // The row-major elements of an argument that must have this shape, or null if it is none.
  const void* ReadOptional(const Argument& argument, DType working, const Dims& sizes,
                           const char* what);

  // Describes an output, and gives the tensor to compute it in. If the dtypes differ, that is
  // converted when the operator returns.
  Tensor Write(DType dtype, DType working, DimSpan sizes, DimSpan order = {}, size_t output = 0);

 private:
  static constexpr size_t kMaxOutputs = 3;

  static pterun_error* Plan(pterun_call* call, Operator op);
  static pterun_error* Run(pterun_call* call, Operator op);

  Workspace(Call call, bool is_planning) : call(call), is_planning_(is_planning) {}
  void* TakeElements(int64_t count, int64_t size);

  const bool is_planning_;
  int64_t bytes_ = 0;
  struct Unconverted {
    void* data;
    DType dtype;
  };
  std::optional<Unconverted> unconverted_[kMaxOutputs];
};

// The working type of a tensor that must be floating-point: float32 or float64.
DType FloatWorkingType(const Tensor& tensor);
// The same, but int64 for integers.
DType RealWorkingType(const Tensor& tensor);

void RequireSameDType(const Tensor& a, const Tensor& b);
const Tensor& RequireInt8(const Tensor& tensor);

// These call visit(T{}), where T is the element of a dtype that the two above gave.
template <typename Visit>
void WithFloatType(DType working, const Visit& visit) {
  if (working == PTERUN_FLOAT32) return visit(float{});
  visit(double{});
}
template <typename Visit>
void WithRealType(DType working, const Visit& visit) {
  if (working == PTERUN_INT64) return visit(int64_t{});
  WithFloatType(working, visit);
}

void FillWithZeros(const Tensor& dense);

}  // namespace pterun
