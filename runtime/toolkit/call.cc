#include "runtime/toolkit/call.h"

#include "runtime/support/value.h"

namespace pterun {

void Argument::Refuse(pterun_kind wanted) const {
  Fail("argument ", position_, " is ", KindName(kind()), ", but must be ", KindName(wanted));
}

const Tensor& Argument::float32_tensor() const {
  if (tensor().dtype != PTERUN_FLOAT32) {
    Unsupported(DTypeName(tensor().dtype), " for argument ", position_);
  }
  return tensor();
}

double Argument::number() const {
  if (kind() == PTERUN_KIND_INT) return double(integer());
  if (kind() == PTERUN_KIND_BOOL) return boolean();
  return As(PTERUN_KIND_DOUBLE).as.real;
}

Tensor Argument::as_tensor() const {
  if (!IsNumber(kind())) return tensor();
  const DType dtype = kind() == PTERUN_KIND_INT    ? PTERUN_INT64
                      : kind() == PTERUN_KIND_BOOL ? PTERUN_BOOL
                                                   : PTERUN_FLOAT64;
  return DenseTensor(&const_cast<pterun_value*>(value_)->as, dtype, {});
}

Argument Argument::operator[](size_t index) const {
  if (index >= count()) Fail("argument ", position_, " has ", count(), " items, which is too few");
  return {value_->as.list.items[index], position_};
}

Dims Argument::dims() const {
  Dims dims;
  for (size_t i = 0; !is_none() && i < count(); ++i) dims.push_back((*this)[i].integer());
  return dims;
}

const Tensor& Call::output(size_t index) const {
  if (index >= output_count() || call_->outputs[index]->kind != PTERUN_KIND_TENSOR) {
    Fail("the program gives no tensor for output ", index);
  }
  return *call_->outputs[index]->as.tensor;
}

void Call::SetOutput(DimSpan sizes, DimSpan order, size_t output) const {
  if (!order.empty() && order.size() != sizes.size()) Fail(order, " is no order for shape ", sizes);
  Check(pterun_call_set_output(call_, output, int32_t(sizes.size()), sizes.data(),
                               order.empty() ? nullptr : order.data()));
}

void Call::SetOutput(DType dtype, DimSpan sizes, DimSpan order, size_t index) const {
  if (output(index).dtype != dtype) {
    Fail("output ", index, " is ", DTypeName(dtype), ", but the program declares ",
         DTypeName(output(index).dtype));
  }
  SetOutput(sizes, order, index);
}

void Call::SetView(DimSpan sizes, DimSpan strides, int64_t offset, size_t output) const {
  Check(pterun_call_set_view(call_, output, int32_t(sizes.size()), sizes.data(), strides.data(),
                             offset));
}

void Call::RequireLayout(size_t input, DimSpan order) const {
  if ((*this)[input].is_none()) return;
  const int rank = (*this)[input].tensor().rank;
  if (!order.empty() && std::ssize(order) != rank) {
    Fail("argument ", input, " has ", rank, " axes, but must have ", order.size());
  }
  Check(pterun_call_require_layout(call_, input, order.empty() ? nullptr : order.data()));
}

void Call::Return(const pterun_value& number) const {
  if (output_count() != 1 || !IsNumber(call_->outputs[0]->kind)) {
    Fail("the program gives no number for the output");
  }
  *call_->outputs[0] = number;
}

}  // namespace pterun
