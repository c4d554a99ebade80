// From pterun_value to Python objects.
#pragma once

#include <pybind11/numpy.h>

#include <utility>
#include <vector>

#include "bindings/dtypes.h"
#include "bindings/errors.h"
#include "bindings/gpu_output.h"
#include "bindings/imported.h"
#include "bindings/torch_exchange.h"

namespace pterun::python {

namespace py = pybind11;

inline py::object ToLiteral(const pterun_value& value) {
  switch (value.kind) {
    case PTERUN_KIND_INT: return py::int_(value.as.integer);
    case PTERUN_KIND_DOUBLE: return py::float_(value.as.real);
    case PTERUN_KIND_BOOL: return py::bool_(value.as.boolean);
    case PTERUN_KIND_STRING: return ToStr(value.as.string);
    default: return py::none();
  }
}

// The outputs of a call. What is not taken is freed.
class Outputs {
 public:
  explicit Outputs(size_t count) : values_(count) {}
  ~Outputs() {
    for (pterun_value& value : values_) pterun_output_free(&value);
  }

  pterun_value* data() { return values_.data(); }

  py::object Take(size_t index, bool as_torch, const py::str& label) {
    pterun_value& value = values_[index];
    if (value.kind != PTERUN_KIND_TENSOR) return ToLiteral(value);
    if (const TorchExchange* const torch = as_torch ? TorchExchange::Get() : nullptr) {
      return torch->Adopt(std::exchange(value, {}).as.tensor);
    }
    const bool is_bfloat16 = value.as.tensor->dtype == PTERUN_BFLOAT16;
    const py::array array = TakeArray(value);
    if (!as_torch && !is_bfloat16) return array;
    return as_torch ? imported::to_torch(array, is_bfloat16) : imported::to_bfloat16(array, label);
  }

  // A tensor comes as one of the library that `like` is of.
  py::object TakeFromGpu(size_t index, int gpu, py::handle like) {
    pterun_value& value = values_[index];
    if (value.kind != PTERUN_KIND_TENSOR) return ToLiteral(value);
    GpuOutput output(std::exchange(value, {}).as.tensor, gpu);
    return imported::from_gpu(std::move(output), like);
  }

 private:
  // bfloat16 comes as int16.
  static py::dtype NumpyDType(DType dtype) {
    static constinit KeptObject kept[kDTypes.size()];
    const DTypeInfo* const info = std::ranges::find(kDTypes, dtype, &DTypeInfo::dtype);
    return py::reinterpret_borrow<py::dtype>(kept[info - kDTypes.data()].Get([&] {
      return py::dtype((NumpyKind(dtype) ? NumpyKind(dtype) : 'i') + std::to_string(info->size));
    }));
  }

  static py::array TakeArray(pterun_value& value) {
    const pterun_tensor& tensor = *value.as.tensor;
    const int64_t size = ElementSize(tensor.dtype);
    std::vector<py::ssize_t> strides(tensor.strides, tensor.strides + tensor.rank);
    for (py::ssize_t& stride : strides) stride *= size;
    const py::capsule owner(&tensor, [](void* pointer) {
      pterun_value owned{PTERUN_KIND_TENSOR, {.tensor = static_cast<pterun_tensor*>(pointer)}};
      pterun_output_free(&owned);
    });
    value = {};
    return py::array(NumpyDType(tensor.dtype), {tensor.sizes, tensor.sizes + tensor.rank},
                     std::move(strides), tensor.data, owner);
  }

  std::vector<pterun_value> values_;
};

}  // namespace pterun::python
