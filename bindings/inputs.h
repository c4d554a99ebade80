// From Python objects to pterun_value.
#pragma once

#include <pybind11/numpy.h>

#include "bindings/dtypes.h"
#include "bindings/errors.h"
#include "bindings/imported.h"
#include "bindings/torch_exchange.h"
#include "runtime/support/tensor.h"
#include "runtime/support/value.h"

namespace pterun::python {

namespace py = pybind11;

// Where a call takes CUDA tensors.
struct GpuInputs {
  int index = -1;  // Of the program's GPU, if it has one.
  intptr_t stream = 0;
};

// One input of a call. It keeps alive the object that its value points into.
class Input {
 public:
  // The runtime checks the value against the method; this refuses only what cannot be one.
  // `label` starts a message: "forward: input 1 (mask)".
  Input(py::handle object, const pterun_value_info& declared, py::handle label,
        const GpuInputs& gpu)
      : declared_(declared), label_(label), owner_(py::reinterpret_borrow<py::object>(object)) {
    if (!py::isinstance<py::array>(owner_) && IsNumpyScalar()) {
      owner_ = wants_tensor() ? imported::asarray(owner_) : owner_.attr("item")();
    }
    if (py::isinstance<py::array>(owner_)) {
      BindArray();
    } else if (HasDLPack()) {
      BindDLPack(gpu);
    } else if (wants_tensor() || !BindLiteral()) {
      Refuse("is of type {}, but must be {}", py::type::of(object).attr("__name__"),
             wants_tensor()               ? "an array or a tensor"
             : PyLong_Check(object.ptr()) ? "an int that fits in 64 bits"
                                          : KindName(declared.kind));
    }
  }

  pterun_value value() {
    if (value_.kind == PTERUN_KIND_TENSOR) value_.as.tensor = &tensor_;
    return value_;
  }
  bool is_torch() const { return is_torch_; }
  bool is_on_gpu() const { return is_on_gpu_; }

 private:
  bool IsNumpyScalar() const {
    return PyObject_TypeCheck(owner_.ptr(),
                              reinterpret_cast<PyTypeObject*>(imported::numpy_generic.get().ptr()));
  }
  bool HasDLPack() const {
    static constinit KeptObject name;
    return py::hasattr(owner_, name.Get([] { return py::str("__dlpack__"); }));
  }

  bool wants_tensor() const { return declared_.kind == PTERUN_KIND_TENSOR; }

  template <typename... Details>
  [[noreturn]] void Refuse(const char* format, const Details&... details) const {
    Raise(PTERUN_ERROR_INPUT, py::str(Text("{} ", format)).format(label_, details...));
  }

  // Starts a tensor of the first dtype that `matches` accepts, and returns its element size.
  template <typename Matches>
  int64_t BeginTensor(py::handle object, int64_t rank, const Matches& matches) {
    if (rank > PTERUN_MAX_RANK) Refuse("has {} axes, but must have {}", rank, declared_.rank);
    const auto match = std::ranges::find_if(kDTypes, matches);
    if (match == kDTypes.end()) {
      Refuse("has dtype {}, but must be {}", py::getattr(object, "dtype", py::none()),
             wants_tensor() ? DTypeName(declared_.dtype) : KindName(declared_.kind));
    }
    value_.kind = PTERUN_KIND_TENSOR;
    tensor_ = {nullptr, match->dtype, int32_t(rank), {}, {}};
    return match->size;
  }

  void BindArray() {
    py::array array(owner_);
    const py::dtype dtype = array.dtype();
    const int64_t size = BeginTensor(array, array.ndim(), [&](const DTypeInfo& info) {
      if (info.size != dtype.itemsize()) return false;
      // ml_dtypes adds bfloat16 to numpy.
      return NumpyKind(info.dtype) ? NumpyKind(info.dtype) == dtype.kind()
                                   : py::str(dtype).equal(py::str(info.name));
    });

    // Big-endian, misaligned, or a field of a record: the same numbers, which need a copy to read.
    bool is_plain = dtype.byteorder() != '>' && uintptr_t(array.data()) % size == 0;
    for (int axis = 0; axis < array.ndim(); ++axis) is_plain &= array.strides(axis) % size == 0;
    if (!is_plain) {
      owner_ = array = array.attr("astype")(DTypeName(tensor_.dtype), py::arg("order") = "C");
    }
    tensor_.data = const_cast<void*>(array.data());
    for (int axis = 0; axis < tensor_.rank; ++axis) {
      tensor_.sizes[axis] = array.shape(axis);
      tensor_.strides[axis] = array.strides(axis) / size;
    }
  }

  // The capsule is only borrowed, so its own destructor releases the tensor.
  void BindDLPack(const GpuInputs& gpu) {
    const py::object object = owner_;
    const TorchExchange* const torch = TorchExchange::Get();
    DLTensor borrowed;
    if (py::object storage = torch ? torch->Borrow(object, borrowed) : py::object()) {
      owner_ = std::move(storage);
      is_torch_ = true;
      return BindDLTensor(object, borrowed, gpu);
    }
    const py::tuple exported = imported::export_tensor(object, label_, gpu.stream);
    const py::capsule capsule(owner_ = exported[0]);
    is_torch_ = exported[1].cast<bool>();
    const DLTensor& given = std::string_view(capsule.name()) == "dltensor"
                                ? capsule.get_pointer<DLManagedTensor>()->dl_tensor
                                : capsule.get_pointer<DLManagedTensorVersioned>()->dl_tensor;
    BindDLTensor(object, given, gpu);
  }

  void BindDLTensor(py::handle object, const DLTensor& given, const GpuInputs& gpu) {
    const DLDeviceType type = given.device.device_type;
    is_on_gpu_ = type == kDLCUDA || type == kDLCUDAManaged;
    if (is_on_gpu_ && given.device.device_id != gpu.index) {
      Refuse("is on cuda:{}, but the program is not; move it, or load with device=\"cuda:{}\"",
             given.device.device_id, given.device.device_id);
    }
    if (!is_on_gpu_ && type != kDLCPU && type != kDLCUDAHost) Refuse("is not in the CPU's memory");
    BeginTensor(object, given.ndim, [&](const DTypeInfo& info) {
      return DLPackCode(info.dtype) == given.dtype.code && 8 * info.size == given.dtype.bits &&
             given.dtype.lanes == 1;
    });
    const DimSpan sizes(given.shape, given.ndim);
    tensor_ = StridedTensor(
        static_cast<char*>(given.data) + given.byte_offset, tensor_.dtype, sizes,
        given.strides ? Dims(DimSpan(given.strides, given.ndim)) : DenseStrides(sizes));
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

  const pterun_value_info& declared_;
  py::handle label_;
  py::object owner_;
  pterun_tensor tensor_;
  pterun_value value_{};
  bool is_torch_ = false;
  bool is_on_gpu_ = false;
};

}  // namespace pterun::python
