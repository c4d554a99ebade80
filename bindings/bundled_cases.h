#pragma once

#include "bindings/outputs.h"
#include "runtime/support/tensor.h"

namespace pterun::python {

// Numbers as they are, and each tensor as (its dtype's name, its shape, its row-major bytes).
inline pybind11::list CopyBundledValues(std::span<const pterun_value> values) {
  pybind11::list copies;
  for (const pterun_value& value : values) {
    if (value.kind != PTERUN_KIND_TENSOR) {
      copies.append(ToLiteral(value));
      continue;
    }
    const Tensor& stored = *value.as.tensor;
    const pybind11::bytearray bytes(nullptr, Bytes(stored));
    const Tensor rows = DenseTensor(PyByteArray_AsString(bytes.ptr()), stored.dtype, Sizes(stored));
    RaiseIfError(pterun_tensor_copy(&rows, &stored));
    pybind11::list shape;
    for (const int64_t size : Sizes(stored)) shape.append(size);
    copies.append(pybind11::make_tuple(DTypeName(stored.dtype), shape, bytes));
  }
  return copies;
}

// (method, inputs, expected outputs), or None past the last.
inline pybind11::object CopyBundledCase(const pterun_program* program, size_t index) {
  const pterun_bundled_case* found;
  RaiseIfError(pterun_program_bundled_case(program, index, &found));
  if (!found) return pybind11::none();
  return pybind11::make_tuple(ToStr(found->method),
                              CopyBundledValues({found->inputs, found->input_count}),
                              CopyBundledValues({found->expected, found->expected_count}));
}

}  // namespace pterun::python
