#pragma once

#include <optional>
#include <string_view>

#include "pterun/plugin.h"
#include "runtime/support/tensor.h"

namespace pterun {

// For an operator that cannot do what its arguments ask. The executor adds the operator's name.
template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  Throw(PTERUN_ERROR_EXECUTION, parts...);
}

// For arguments that are valid in PyTorch.
template <typename... Parts>
[[noreturn]] void Unsupported(const Parts&... parts) {
  Throw(PTERUN_ERROR_UNSUPPORTED, parts..., " is not supported");
}

// One argument of a call. Asking for a kind that it is not throws.
class Argument {
 public:
  Argument(const pterun_value* value, size_t position) : value_(value), position_(position) {}

  pterun_kind kind() const { return value_->kind; }
  bool is_none() const { return kind() == PTERUN_KIND_NONE; }
  const pterun_value& value() const { return *value_; }

  const Tensor& tensor() const { return *As(PTERUN_KIND_TENSOR).as.tensor; }
  const Tensor* optional_tensor() const { return is_none() ? nullptr : &tensor(); }
  const Tensor& float32_tensor() const;
  int64_t integer() const { return As(PTERUN_KIND_INT).as.integer; }
  bool boolean() const { return As(PTERUN_KIND_BOOL).as.boolean; }
  std::string_view string() const { return As(PTERUN_KIND_STRING).as.string; }
  // An int, a float or a bool.
  double number() const;
  double number_or(double fallback) const { return is_none() ? fallback : number(); }
  // A number as a tensor with no axes; a tensor as it is.
  Tensor as_tensor() const;

  size_t count() const { return As(PTERUN_KIND_LIST).as.list.count; }
  Argument operator[](size_t index) const;
  // A list of ints. None is an empty one.
  Dims dims() const;
  // The same, or one int as a list of one.
  Dims axes() const { return kind() == PTERUN_KIND_INT ? Dims{integer()} : dims(); }

 private:
  const pterun_value& As(pterun_kind wanted) const {
    if (kind() != wanted) Refuse(wanted);
    return *value_;
  }
  [[noreturn]] void Refuse(pterun_kind wanted) const;

  const pterun_value* value_;
  size_t position_;
};

// pterun_call and its functions, with exceptions for errors. plugin.h has the contracts.
class Call {
 public:
  explicit Call(pterun_call* call) : call_(call) {}

  // The runtime has checked the count against the operator's declaration.
  Argument operator[](size_t input) const { return {call_->inputs[input], input}; }
  size_t input_count() const { return call_->input_count; }

  size_t output_count() const { return call_->output_count; }
  const Tensor& output(size_t index = 0) const;
  bool IsUsed(size_t output) const { return pterun_call_output_is_used(call_, output); }

  void SetOutput(DimSpan sizes, DimSpan order = {}, size_t output = 0) const;
  // Also checks the dtype that the program declares for it.
  void SetOutput(DType dtype, DimSpan sizes, DimSpan order = {}, size_t output = 0) const;
  void SetView(DimSpan sizes, DimSpan strides, int64_t offset = 0, size_t output = 0) const;
  // Does nothing if the input is none.
  void RequireLayout(size_t input, DimSpan order = {}) const;
  void ReserveScratch(int64_t bytes) const { Check(pterun_call_reserve_scratch(call_, bytes)); }
  uint64_t TakeRandom(uint64_t count) const { return pterun_call_take_random(call_, count); }

  template <typename T>
  T* scratch() const {
    return static_cast<T*>(call_->scratch);
  }
  // For an operator whose one output is a number.
  void Return(const pterun_value& number) const;

 private:
  pterun_call* call_;
};

}  // namespace pterun
