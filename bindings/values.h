// Conversions between Python objects and pterun_value.
#pragma once

#include <pybind11/numpy.h>

#include <vector>

#include "bindings/errors.h"
#include "runtime/support/dtype.h"
#include "runtime/support/value.h"

namespace pterun::python {

namespace py = pybind11;

// numpy's character for the kind of a dtype, or 0 for bfloat16, which it lacks.
constexpr char NumpyKind(DType dtype) {
  if (dtype == PTERUN_BFLOAT16) return 0;
  return dtype == PTERUN_BOOL ? 'b' : dtype == PTERUN_UINT8 ? 'u' : IsFloating(dtype) ? 'f' : 'i';
}

// One input of a call. It keeps alive the object that its value points into.
class Input {
 public:
  // The runtime checks the value against the method; this refuses only what cannot be one.
  const pterun_value& Bind(py::handle object, const pterun_value_info& declared,
                           const py::str& method, size_t index) {
    const auto refuse = [&](const char* format, py::handle detail, const std::string& wanted) {
      Raise(PTERUN_ERROR_INPUT, py::str(format).format(method, index, detail, wanted));
    };
    const bool wants_tensor = declared.kind == PTERUN_KIND_TENSOR;
    owner_ = py::reinterpret_borrow<py::object>(object);
    if (!py::isinstance<py::array>(owner_) && py::isinstance(owner_, Numpy("generic"))) {
      owner_ = wants_tensor ? Numpy("asarray")(owner_) : owner_.attr("item")();
    }
    if (py::isinstance<py::array>(owner_)) {
      if (const int64_t rank = py::array(owner_).ndim(); rank > PTERUN_MAX_RANK) {
        refuse("{}: input {} has {} axes, but must have {}", py::int_(rank), Text(declared.rank));
      }
      if (!BindArray()) {
        refuse("{}: input {} has dtype {}, but must be {}", owner_.attr("dtype"),
               wants_tensor ? DTypeName(declared.dtype) : KindName(declared.kind));
      }
    } else if (wants_tensor || !BindLiteral()) {
      refuse("{}: input {} is of type {}, but must be {}", py::type::of(object).attr("__name__"),
             wants_tensor                 ? "a numpy array"
             : PyLong_Check(object.ptr()) ? "an int that fits in 64 bits"
                                          : KindName(declared.kind));
    }
    return value_;
  }

 private:
  static py::object Numpy(const char* name) { return py::module_::import("numpy").attr(name); }

  bool BindArray() {
    py::array array(owner_);
    const py::dtype dtype = array.dtype();
    const auto match = std::ranges::find_if(kDTypes, [&](const DTypeInfo& info) {
      return NumpyKind(info.dtype) == dtype.kind() && info.size == dtype.itemsize();
    });
    if (match == kDTypes.end()) return false;

    // Big-endian, misaligned, or a field of a record: the same numbers, which need a copy to read.
    bool is_plain = dtype.byteorder() != '>' && uintptr_t(array.data()) % match->size == 0;
    for (int axis = 0; axis < array.ndim(); ++axis)
      is_plain &= array.strides(axis) % match->size == 0;
    if (!is_plain) owner_ = array = array.attr("astype")(match->name, py::arg("order") = "C");

    tensor_ = {const_cast<void*>(array.data()), match->dtype, int32_t(array.ndim()), {}, {}};
    for (int axis = 0; axis < tensor_.rank; ++axis) {
      tensor_.sizes[axis] = array.shape(axis);
      tensor_.strides[axis] = array.strides(axis) / match->size;
    }
    value_ = {PTERUN_KIND_TENSOR, {.tensor = &tensor_}};
    return true;
  }

  bool BindLiteral() {
    PyObject* const object = owner_.ptr();
    int overflow = 0;
    if (PyBool_Check(object)) {
      value_ = {PTERUN_KIND_BOOL, {.boolean = object == Py_True}};
    } else if (PyLong_Check(object)) {
      value_ = {PTERUN_KIND_INT, {.integer = PyLong_AsLongLongAndOverflow(object, &overflow)}};
    } else if (PyFloat_Check(object)) {
      value_ = {PTERUN_KIND_DOUBLE, {.real = PyFloat_AS_DOUBLE(object)}};
    } else if (PyUnicode_Check(object)) {
      owner_ = owner_.attr("encode")("utf-8", "replace");
      value_ = {PTERUN_KIND_STRING, {.string = PyBytes_AsString(owner_.ptr())}};
    } else {
      return owner_.is_none();
    }
    return overflow == 0;
  }

  py::object owner_;
  pterun_tensor tensor_;
  pterun_value value_{};
};

// The outputs of a call. What is not taken is freed.
class Outputs {
 public:
  explicit Outputs(size_t count) : values_(count) {}
  ~Outputs() {
    for (pterun_value& value : values_) pterun_output_free(&value);
  }

  pterun_value* data() { return values_.data(); }

  py::object Take(size_t index, const py::str& method) {
    pterun_value& value = values_[index];
    switch (value.kind) {
      case PTERUN_KIND_TENSOR: break;
      case PTERUN_KIND_INT: return py::int_(value.as.integer);
      case PTERUN_KIND_DOUBLE: return py::float_(value.as.real);
      case PTERUN_KIND_BOOL: return py::bool_(value.as.boolean);
      case PTERUN_KIND_STRING: return ToStr(value.as.string);
      default: return py::none();
    }
    const pterun_tensor& tensor = *value.as.tensor;
    if (!NumpyKind(tensor.dtype)) {
      Raise(PTERUN_ERROR_UNSUPPORTED, py::str("{}: output {} is {}, which numpy lacks")
                                          .format(method, index, DTypeName(tensor.dtype)));
    }
    const int64_t size = ElementSize(tensor.dtype);
    std::vector<py::ssize_t> strides(tensor.strides, tensor.strides + tensor.rank);
    for (py::ssize_t& stride : strides) stride *= size;
    const py::capsule owner(&tensor, [](void* pointer) {
      pterun_value owned{PTERUN_KIND_TENSOR, {.tensor = static_cast<pterun_tensor*>(pointer)}};
      pterun_output_free(&owned);
    });
    value = {};
    return py::array(py::dtype(std::string{NumpyKind(tensor.dtype), char('0' + size)}),
                     {tensor.sizes, tensor.sizes + tensor.rank}, std::move(strides), tensor.data,
                     owner);
  }

 private:
  std::vector<pterun_value> values_;
};

}  // namespace pterun::python
