#include "runtime/backends/cuda/operator.h"

namespace pterun::cuda {
namespace {

using Kind = Implementation::Kind;

const Implementation& ImplementationOf(const pterun_call* call) {
  return *static_cast<const Implementation*>(call->user_data);
}

pterun_error* Infer(pterun_call* call) {
  return Guard([&] {
    const Implementation& implementation = ImplementationOf(call);
    if (implementation.kind == Kind::kStandard) {
      const pterun_operator_definition* standard;
      Check(pterun_find_operator(implementation.schema.name, &standard));
      call->user_data = standard->user_data;
      if (standard->infer) Check(standard->infer(call));
    }
    Work::Plan(call, implementation.function);
  });
}

pterun_error* Run(pterun_call* call) {
  return Guard([&] { Work::Run(call, ImplementationOf(call).function); });
}

pterun_error* DescribePacked(pterun_call* call) {
  return Guard([&] { ImplementationOf(call).describe(Call(call)); });
}

pterun_error* Pack(pterun_call* call) {
  return Guard([&] { ImplementationOf(call).pack(Call(call)); });
}

pterun_error* RefuseTheHost(pterun_call*) {
  return pterun_error_new(PTERUN_ERROR_UNSUPPORTED, "runs only on the device cuda");
}

bool HasDType(const pterun_value& value, bool (*matches)(DType)) {
  if (value.kind == PTERUN_KIND_TENSOR) return matches(value.as.tensor->dtype);
  if (value.kind != PTERUN_KIND_LIST) return false;
  return std::ranges::any_of(std::span(value.as.list.items, value.as.list.count),
                             [&](const pterun_value* item) { return HasDType(*item, matches); });
}

bool HasDType(const Call& call, bool (*matches)(DType)) {
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (HasDType(call[i].value(), matches)) return true;
  }
  for (size_t i = 0; i < call.output_count(); ++i) {
    if (matches(call.output(i).dtype)) return true;
  }
  return false;
}

bool Takes(const Implementation& implementation, const pterun_operator& op,
           const pterun_call* call) {
  if (implementation.kind == Kind::kPacking) return false;
  if (std::string_view(op.name) != implementation.schema.name) return false;
  if (op.input_count != CountArguments(implementation.schema.arguments)) return false;
  try {
    return !implementation.accepts || implementation.accepts(Call(const_cast<pterun_call*>(call)));
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

bool IsReal(const Call& call) { return !HasDType(call, IsComplex); }

bool FitsSinglePrecision(const Call& call) {
  return !HasDType(call, [](DType dtype) { return IsComplex(dtype) || dtype == PTERUN_FLOAT64; });
}

void DefineOwnOperators() {
  for (const auto family : Families()) {
    for (const Implementation& implementation : family()) {
      if (implementation.kind == Kind::kStandard) continue;
      const bool packs = implementation.kind == Kind::kPacking;
      const pterun_operator_definition definition{
          .struct_size = sizeof(definition),
          .name = implementation.schema.name,
          .arguments = implementation.schema.arguments,
          .flags = implementation.schema.flags,
          .infer = packs ? DescribePacked : RefuseTheHost,
          .run = packs ? Pack : RefuseTheHost,
          .user_data = const_cast<Implementation*>(&implementation)};
      Check(pterun_define_operator(&definition));
    }
  }
}

bool FindKernel(void*, const pterun_operator* op, const pterun_call* call, pterun_kernel* kernel) {
  for (const auto family : Families()) {
    for (const Implementation& implementation : family()) {
      if (!Takes(implementation, *op, call)) continue;
      *kernel = {Infer, Run, const_cast<Implementation*>(&implementation)};
      return true;
    }
  }
  return false;
}

}  // namespace pterun::cuda
