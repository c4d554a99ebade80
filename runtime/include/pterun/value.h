// The errors, tensors and values of pterun/pterun.h.
#ifndef PTERUN_VALUE_H_
#define PTERUN_VALUE_H_

#include <complex>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "pterun/c_api.h"

namespace pterun {
// Keeps these names apart from the libraries' own, in a static program.
inline namespace v0 {

class Error : public std::runtime_error {
 public:
  Error(pterun_error_code code, const std::string& message)
      : std::runtime_error(message), code_(code) {}
  pterun_error_code code() const { return code_; }

 private:
  pterun_error_code code_;
};

// Takes the result of a function of the C API, and throws it if it is an error.
inline void check(pterun_error* error) {
  if (!error) return;
  const std::unique_ptr<pterun_error, void (*)(pterun_error*)> owner(error, pterun_error_free);
  throw Error(pterun_error_get_code(error), pterun_error_get_message(error));
}

inline std::string dtype_name(pterun_dtype dtype) {
  const char* name = pterun_dtype_name(dtype);
  return name ? name : "ScalarType " + std::to_string(dtype);
}

// The two half-precision dtypes have no C++17 type: reach them through void pointers.
template <typename T>
constexpr pterun_dtype dtype_of() {
  constexpr bool kSigned = std::is_integral_v<T> && std::is_signed_v<T>;
  constexpr pterun_dtype kDType = std::is_same_v<T, float>                  ? PTERUN_FLOAT32
                                  : std::is_same_v<T, double>               ? PTERUN_FLOAT64
                                  : std::is_same_v<T, std::complex<float>>  ? PTERUN_COMPLEX64
                                  : std::is_same_v<T, std::complex<double>> ? PTERUN_COMPLEX128
                                  : std::is_same_v<T, bool>                 ? PTERUN_BOOL
                                  : std::is_same_v<T, uint8_t>              ? PTERUN_UINT8
                                  : std::is_same_v<T, uint16_t>             ? PTERUN_UINT16
                                  : kSigned && sizeof(T) == 1               ? PTERUN_INT8
                                  : kSigned && sizeof(T) == 2               ? PTERUN_INT16
                                  : kSigned && sizeof(T) == 4               ? PTERUN_INT32
                                  : kSigned && sizeof(T) == 8               ? PTERUN_INT64
                                                                            : -1;
  static_assert(kDType >= 0, "no dtype has this element type");
  return kDType;
}

class Tensor {
 public:
  using Shape = std::vector<int64_t>;

  // Borrows the elements, which pterun never writes to. Strides are in elements, and row-major if
  // there are none.
  Tensor(const void* data, pterun_dtype dtype, const Shape& sizes, const Shape& strides = {})
      : tensor_{const_cast<void*>(data), dtype, int32_t(sizes.size()), {}, {}} {
    if (sizes.size() > PTERUN_MAX_RANK || (!strides.empty() && strides.size() != sizes.size())) {
      Refuse("a tensor has at most " + std::to_string(PTERUN_MAX_RANK) +
             " axes, and one stride each");
    }
    int64_t stride = 1;
    for (size_t axis = sizes.size(); axis-- > 0;) {
      if (sizes[axis] < 0 || sizes[axis] > INT64_MAX / 8 / stride) {
        Refuse("a tensor cannot have size " + std::to_string(sizes[axis]));
      }
      tensor_.sizes[axis] = sizes[axis];
      tensor_.strides[axis] = strides.empty() ? stride : strides[axis];
      stride *= sizes[axis] > 0 ? sizes[axis] : 1;
    }
  }

  template <typename T>
  Tensor(const T* data, const Shape& sizes) : Tensor(data, dtype_of<T>(), sizes) {}

  // Owns the elements.
  template <typename T>
  Tensor(std::vector<T> elements, const Shape& sizes) : Tensor(elements.data(), sizes) {
    if (int64_t(elements.size()) != numel()) {
      Refuse("the shape needs " + std::to_string(numel()) + " elements, but got " +
             std::to_string(elements.size()));
    }
    owner_ = std::make_shared<std::vector<T>>(std::move(elements));
  }

  static Tensor zeros(pterun_dtype dtype, const Shape& sizes) {
    Tensor tensor(nullptr, dtype, sizes);
    const auto words = std::make_shared<std::vector<int64_t>>(tensor.nbytes() / 8 + 1);
    tensor.tensor_.data = words->data();
    tensor.owner_ = words;
    return tensor;
  }

  pterun_dtype dtype() const { return tensor_.dtype; }
  Shape sizes() const { return {tensor_.sizes, tensor_.sizes + tensor_.rank}; }
  Shape strides() const { return {tensor_.strides, tensor_.strides + tensor_.rank}; }
  size_t nbytes() const { return size_t(numel()) * pterun_dtype_size(dtype()); }
  int64_t numel() const {
    int64_t count = 1;
    for (int32_t axis = 0; axis < tensor_.rank; ++axis) count *= tensor_.sizes[axis];
    return count;
  }

  // The element at index 0. An output lies as it was exported, which may not be row-major.
  template <typename T = void>
  T* data() const {
    if constexpr (!std::is_void_v<T>) {
      if (const pterun_dtype wanted = dtype_of<std::remove_const_t<T>>(); wanted != dtype()) {
        Refuse("the tensor is " + dtype_name(dtype()) + ", not " + dtype_name(wanted));
      }
    }
    return static_cast<T*>(tensor_.data);
  }

  // Itself if it is row-major, and otherwise a copy that is.
  Tensor contiguous() const {
    if (Tensor(nullptr, dtype(), sizes()).strides() == strides()) return *this;
    const Tensor copy = zeros(dtype(), sizes());
    check(pterun_tensor_copy(&copy.tensor_, &tensor_));
    return copy;
  }

  // The elements in row-major order.
  template <typename T>
  std::vector<T> to_vector() const {
    const Tensor rows = contiguous();
    return std::vector<T>(rows.data<T>(), rows.data<T>() + numel());
  }

  const pterun_tensor& get() const { return tensor_; }

 private:
  friend class Value;
  Tensor(const pterun_tensor& tensor, std::shared_ptr<void> owner)
      : tensor_(tensor), owner_(std::move(owner)) {}

  [[noreturn]] static void Refuse(const std::string& why) { throw Error(PTERUN_ERROR_INPUT, why); }

  pterun_tensor tensor_;
  std::shared_ptr<void> owner_;
};

// An input or an output: none, a tensor, a number or a string. Asking for another kind throws.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : value_(std::move(tensor)) {}
  Value(std::string text) : value_(std::move(text)) {}
  Value(const char* text) : value_(std::string(text)) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Value(T number) {
    using Number = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    value_.emplace<std::conditional_t<std::is_same_v<T, bool>, bool, Number>>(number);
  }

  // Copies a number or a string, and borrows a tensor's elements.
  explicit Value(const pterun_value& value) {
    switch (value.kind) {
      case PTERUN_KIND_TENSOR: value_ = Tensor(*value.as.tensor, nullptr); break;
      case PTERUN_KIND_INT: value_ = value.as.integer; break;
      case PTERUN_KIND_DOUBLE: value_ = value.as.real; break;
      case PTERUN_KIND_BOOL: value_ = value.as.boolean; break;
      case PTERUN_KIND_STRING: value_ = std::string(value.as.string); break;
    }
  }

  // Takes over an output of pterun_method_execute.
  static Value adopt(const pterun_value& output) {
    const std::shared_ptr<pterun_value> owner(new pterun_value(output), [](pterun_value* owned) {
      pterun_output_free(owned);
      delete owned;
    });
    if (output.kind == PTERUN_KIND_TENSOR) return Tensor(*output.as.tensor, owner);
    return Value(output);
  }

  pterun_kind kind() const { return pterun_kind(value_.index()); }
  const Tensor& tensor() const { return As<Tensor>("a tensor"); }
  int64_t integer() const { return As<int64_t>("an int"); }
  double real() const { return As<double>("a float"); }
  bool boolean() const { return As<bool>("a bool"); }
  const std::string& string() const { return As<std::string>("a string"); }

  // It points into this object.
  pterun_value get() const {
    pterun_value value{kind(), {}};
    switch (kind()) {
      case PTERUN_KIND_TENSOR: value.as.tensor = const_cast<pterun_tensor*>(&tensor().get()); break;
      case PTERUN_KIND_INT: value.as.integer = integer(); break;
      case PTERUN_KIND_DOUBLE: value.as.real = real(); break;
      case PTERUN_KIND_BOOL: value.as.boolean = boolean(); break;
      case PTERUN_KIND_STRING: value.as.string = string().c_str(); break;
    }
    return value;
  }

 private:
  template <typename T>
  const T& As(const char* noun) const {
    if (const T* held = std::get_if<T>(&value_)) return *held;
    throw Error(PTERUN_ERROR_INPUT, std::string("the value is not ") + noun);
  }

  // In the order of pterun_kind.
  std::variant<std::monostate, Tensor, int64_t, double, bool, std::string> value_;
};

}  // namespace v0
}  // namespace pterun

#endif  // PTERUN_VALUE_H_
