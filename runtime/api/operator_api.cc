#include "pterun/plugin.h"
#include "runtime/device/host_copy.h"
#include "runtime/executor/step.h"
#include "runtime/registry/registry.h"

namespace {

using pterun::Dims;
using pterun::DimSpan;
using pterun::Guard;
using pterun::Step;

// A copy, which checks the rank and lets the caller pass an output's own sizes.
Dims ToDims(const int64_t* values, int32_t rank) {
  return values ? Dims(DimSpan(values, uint32_t(rank))) : Dims();
}

}  // namespace

pterun_error* pterun_register_operator(const pterun_operator* declaration) {
  return Guard([&] { pterun::OperatorRegistry().Add(*declaration); });
}

pterun_error* pterun_call_set_output(pterun_call* call, size_t output, int32_t rank,
                                     const int64_t* sizes, const int64_t* dim_order) {
  return Guard(
      [&] { Step::Of(call).SetOutput(output, ToDims(sizes, rank), ToDims(dim_order, rank)); });
}

pterun_error* pterun_call_set_view(pterun_call* call, size_t output, int32_t rank,
                                   const int64_t* sizes, const int64_t* strides, int64_t offset) {
  return Guard(
      [&] { Step::Of(call).SetView(output, ToDims(sizes, rank), ToDims(strides, rank), offset); });
}

pterun_error* pterun_call_require_layout(pterun_call* call, size_t input,
                                         const int64_t* dim_order) {
  return Guard([&] { Step::Of(call).RequireLayout(input, dim_order); });
}

pterun_error* pterun_call_reserve_scratch(pterun_call* call, size_t bytes) {
  return Guard([&] { Step::Of(call).ReserveScratch(bytes); });
}

bool pterun_call_output_is_used(const pterun_call* call, size_t output) {
  return output < call->output_count && (output >= 64 || !(call->unused_outputs >> output & 1));
}

uint64_t pterun_call_take_random(pterun_call* call, uint64_t count) {
  // An operator that does not say that it is impure may be folded, outside any session.
  const pterun::StepContext* context = Step::Of(call).context();
  return context ? context->random->Take(count) : 0;
}

pterun_error* pterun_tensor_copy(const pterun_tensor* to, const pterun_tensor* from) {
  return Guard([&] { pterun::CopyTensor(*to, *from); });
}
