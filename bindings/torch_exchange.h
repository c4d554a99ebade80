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

  // Describes a plain tensor in the CPU's memory, or gives null. The result is a view of its own,
  // which keeps the shape and the elements if another thread gives the tensor others.
  pybind11::object Borrow(pybind11::handle object, DLTensor& tensor) const {
    if (!pybind11::type::handle_of(object).is(type_)) return {};
    auto view = pybind11::reinterpret_steal<pybind11::object>(
        PyObject_CallOneArg(detach_.ptr(), object.ptr()));
    if (!view || table_->dltensor_from_py_object_no_sync(view.ptr(), &tensor) != 0) {
      PyErr_Clear();
      return {};
    }
    // DLPack cannot say that a view is negated or conjugated.
    const bool is_plain = tensor.device.device_type == kDLCPU && !is_neg_(view).cast<bool>() &&
                          !(tensor.dtype.code == kDLComplex && is_conj_(view).cast<bool>());
    return is_plain ? view : pybind11::object();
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
        detach_(type_.attr("detach")),
        is_neg_(type_.attr("is_neg")),
        is_conj_(type_.attr("is_conj")) {
    if (!PyCapsule_IsValid(found[1].ptr(), kName)) return;
    const auto* const table =
        static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(found[1].ptr(), kName));
    const bool is_known = table->header.version.major == DLPACK_MAJOR_VERSION;
    if (is_known && table->dltensor_from_py_object_no_sync) table_ = table;
  }

  static constexpr char kName[] = "dlpack_exchange_api";

  const pybind11::object type_, detach_, is_neg_, is_conj_;
  const DLPackExchangeAPI* table_ = nullptr;
};

}  // namespace pterun::python
