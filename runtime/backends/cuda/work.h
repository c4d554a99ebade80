#pragma once

#include <optional>

#include "runtime/backends/cuda/stream.h"
#include "runtime/toolkit/call.h"

namespace pterun::cuda {

// One call's scratch memory and launches. An operator's function runs twice with it: to plan, when
// addresses are not valid and nothing is launched, and then for each call with those shapes. Both
// times it must take the same memory, so it may decide by shapes and numbers but not by addresses.
class Work {
 public:
  using Function = void (*)(Work&);

  // These throw.
  static void Plan(pterun_call* call, Function function);
  static void Run(pterun_call* call, Function function);

  const Call call;

  bool is_planning() const { return is_planning_; }
  const Gpu& gpu() const { return stream_.gpu(); }
  Stream& stream() const { return stream_; }
  Fault* fault() const { return stream_.fault(); }

  // Aligned to 256, as cuBLASLt wants its workspace. A tensor of the call may be aligned only to
  // its elements.
  template <typename T>
  T* Take(int64_t count) {
    return static_cast<T*>(TakeElements(count, sizeof(T)));
  }
  Tensor Temporary(DType dtype, DimSpan sizes, DimSpan order = {});

  // The tensor, dense in this order and of this dtype. It is copied only if it is not so already.
  Tensor Read(const Tensor& tensor, DType working, DimSpan order = {});
  // The same, but it keeps its strides if it has the dtype.
  Tensor ReadStrided(const Tensor& tensor, DType working);

  // Gives an output a shape and a dense layout, in place of any that it has.
  void Describe(DimSpan sizes, DimSpan order = {}, size_t output = 0) const;
  // The tensor to compute an output in, with its shape and layout. If the dtypes differ, that is
  // converted when the function returns.
  Tensor Write(DType working, size_t output = 0);

  template <typename Arguments>
  void Launch(const Kernel<Arguments>& kernel, Grid grid,
              const std::type_identity_t<Arguments>& arguments) {
    if (!is_planning_) stream_.Launch(kernel, grid, arguments);
  }
  // As CopyTensor.
  void Copy(const Tensor& to, const Tensor& from);
  void Zero(const Tensor& dense);

 private:
  static constexpr size_t kMaxOutputs = 3;

  Work(pterun_call* call, bool is_planning);
  void* TakeElements(int64_t count, int64_t size);

  const bool is_planning_;
  Stream& stream_;
  int64_t bytes_ = 0;
  struct Unconverted {
    void* data;
    DType dtype;
  };
  std::optional<Unconverted> unconverted_[kMaxOutputs];
};

}  // namespace pterun::cuda
