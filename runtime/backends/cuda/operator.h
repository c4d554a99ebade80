// How the GPU's operators are declared. A family is one file, operators/NAME.cc, that ends in:
//
//   constexpr Implementation kOperators[] = {Standard("aten::neg.out", Negate), ...};
//   Family NAME_operators() { return kOperators; }
//
// A standard operator's own shape rule runs first. So its function gets arguments that have been
// checked, and outputs that have their shapes and a dense layout, which it may change.
#pragma once

#include "pterun/device.h"
#include "runtime/backends/cuda/work.h"
#include "runtime/support/operators.h"

namespace pterun::cuda {

// Whether the GPU takes a call, or else the CPU does. It sees dtypes, constant numbers and perhaps
// sizes, and never elements. If it throws, the CPU gets the call and reports what is wrong.
using Accepts = bool (*)(const Call&);

// Whether none of the call's tensors is complex, or none is complex or float64.
bool IsReal(const Call& call);
bool FitsSinglePrecision(const Call& call);

struct Implementation {
  enum class Kind { kStandard, kOwn, kPacking };

  Kind kind;
  Schema schema;
  Work::Function function = nullptr;
  Accepts accepts = nullptr;
  void (*describe)(const Call&) = nullptr;
  void (*pack)(const Call&) = nullptr;
};
using Family = std::span<const Implementation>;

consteval Implementation Standard(OperatorName name, Work::Function function,
                                  Accepts accepts = FitsSinglePrecision) {
  return {Implementation::Kind::kStandard, name, function, accepts};
}

// An operator that our passes write, called "pterun::cuda_...". A file could call it too, so its
// function checks every argument. It also describes the outputs.
consteval Implementation Own(Schema schema, Work::Function function) {
  return {Implementation::Kind::kOwn, schema, function};
}

// One that rearranges weights on the host, which the runtime does once, at load.
consteval Implementation Packing(Schema schema, void (*describe)(const Call&),
                                 void (*pack)(const Call&)) {
  return {Implementation::Kind::kPacking, schema, nullptr, nullptr, describe, pack};
}

// Generated from the names of the files in operators/.
std::span<Family (*const)()> Families();

// Defines the operators that are not standard. Throws if that fails.
void DefineOwnOperators();
// For pterun_device.
bool FindKernel(void* context, const pterun_operator* op, const pterun_call* call,
                pterun_kernel* kernel);

}  // namespace pterun::cuda
