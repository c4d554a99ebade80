// Passes torch's tensors through DLPack's table of C functions.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>

#include "bindings/dtypes.h"
#include "bindings/imported.h"

namespace pterun::python {

class TorchExchange {
 public:
  // Null until torch is imported, and if it is too old to have the table.
  static const TorchExchange* Get() {
    static constinit std::atomic<const TorchExchange*> kept{nullptr};
    if (!kept.load()) {
      const pybind11::object found = imported::torch_exchange();
      if (found.is_none()) return nullptr;
      kept.store(new TorchExchange(found));
    }
    return kept.load()->table_ ? kept.load() : nullptr;
  }

  // Describes a plain tensor in the CPU's memory, or gives null. Copy the shape at once. The result
  // keeps the elements, even if another thread gives the tensor others.
  pybind11::object Borrow(pybind11::handle object, DLTensor& tensor) const {
    if (!pybind11::type::handle_of(object).is(type_)) return {};
    const auto call = [&](pybind11::handle method) {
      return pybind11::reinterpret_steal<pybind11::object>(
          PyObject_CallOneArg(method.ptr(), object.ptr()));
    };
    // DLPack cannot say that a view is negated or conjugated. Asking lets other threads run.
    const bool is_plain = call(is_neg_).ptr() == Py_False && call(is_conj_).ptr() == Py_False;
    pybind11::object storage = is_plain ? call(storage_) : pybind11::object();
    if (storage && table_->dltensor_from_py_object_no_sync(object.ptr(), &tensor) == 0 &&
        tensor.device.device_type == kDLCPU) {
      return storage;
    }
    PyErr_Clear();
    return {};
  }

  // Takes over an output in the CPU's memory.
  pybind11::object Adopt(pterun_tensor* owned) const {
    const auto free = [](DLManagedTensorVersioned* self) {
      pterun_value value{PTERUN_KIND_TENSOR,
                         {.tensor = static_cast<pterun_tensor*>(self->manager_ctx)}};
      pterun_output_free(&value);
      delete self;
    };
    auto* const managed =
        new DLManagedTensorVersioned{.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                     .manager_ctx = owned,
                                     .deleter = free,
                                     .flags = 0,
                                     .dl_tensor = ToDLTensor(*owned, {kDLCPU, 0})};
    void* result;
    if (table_->managed_tensor_to_py_object_no_sync(managed, &result) != 0) {
      throw pybind11::error_already_set();
    }
    return pybind11::reinterpret_steal<pybind11::object>(static_cast<PyObject*>(result));
  }

 private:
  explicit TorchExchange(const pybind11::tuple& found)
      : type_(found[0]),
        storage_(type_.attr("untyped_storage")),
        is_neg_(type_.attr("is_neg")),
        is_conj_(type_.attr("is_conj")) {
    if (!PyCapsule_IsValid(found[1].ptr(), kName)) return;
    const auto* const table =
        static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(found[1].ptr(), kName));
    const bool is_known = table->header.version.major == DLPACK_MAJOR_VERSION;
    if (is_known && table->dltensor_from_py_object_no_sync) table_ = table;
  }

  static constexpr char kName[] = "dlpack_exchange_api";

  const pybind11::object type_, storage_, is_neg_, is_conj_;
  const DLPackExchangeAPI* table_ = nullptr;
};

}  // namespace pterun::python
