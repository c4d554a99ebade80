#pragma once

#include <pybind11/pybind11.h>

#include <memory>

#include "bindings/dtypes.h"

namespace pterun::python {

// An output in a GPU's memory, which lasts as long as any tensor that was made from it.
class GpuOutput {
 public:
  GpuOutput(pterun_tensor* owned, int gpu) : tensor_(owned, Free), gpu_(gpu) {}

  int gpu() const { return gpu_; }

  pybind11::capsule ToDLPack() const {
    auto loan = std::make_unique<Loan>(Loan{tensor_, {}});
    loan->managed.dl_tensor = ToDLTensor(*tensor_, {kDLCUDA, gpu_});
    loan->managed.manager_ctx = loan.get();
    loan->managed.deleter = [](DLManagedTensor* self) {
      delete static_cast<Loan*>(self->manager_ctx);
    };
    pybind11::capsule capsule(&loan->managed, kName, FreeUnlessTaken);
    static_cast<void>(loan.release());
    return capsule;
  }

 private:
  static constexpr char kName[] = "dltensor";

  struct Loan {
    std::shared_ptr<pterun_tensor> tensor;
    DLManagedTensor managed;
  };

  static void Free(pterun_tensor* tensor) {
    pterun_value value{PTERUN_KIND_TENSOR, {.tensor = tensor}};
    pterun_output_free(&value);
  }

  // Whoever takes the tensor renames the capsule.
  static void FreeUnlessTaken(PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, kName)) return;
    auto* const managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kName));
    managed->deleter(managed);
  }

  std::shared_ptr<pterun_tensor> tensor_;
  int gpu_;
};

}  // namespace pterun::python
