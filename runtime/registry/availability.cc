#include "runtime/registry/availability.h"

#include <algorithm>
#include <span>
#include <vector>

#include "runtime/compatibility/release.h"
#include "runtime/registry/registry.h"
#include "runtime/support/operators.h"

namespace pterun {
namespace {

using Names = std::vector<std::string_view>;

constexpr std::string_view kXnnpack = "XnnpackBackend";
constexpr std::string_view kCuda = "CudaBackend";

template <typename Declaration>
Names Missing(const Registry<Declaration>& registry, const pterun_use* uses, size_t count) {
  Names missing;
  for (const pterun_use& use : std::span(uses, count)) {
    if (!registry.Find(use.name)) missing.push_back(use.name);
  }
  return missing;
}

bool IsBuiltIn(std::string_view name) {
  return std::ranges::any_of(
      Names{"aten", "dim_order_ops", "et_copy", "executorch_prim", "llama", "preprocess",
            "quantized_decomposed"},
      [&](std::string_view space) { return name.starts_with(Text(space, "::")); });
}

// Every library of pterun's operators has this one, however few of the others.
bool HasKernels() {
  return OperatorRegistry().Find(OperatorName("executorch_prim::et_view.default").name);
}

}  // namespace

void CheckAvailable(const pterun_method_info& method) {
  const Names operators = Missing(OperatorRegistry(), method.operators, method.operator_count);
  const Names backends = Missing(BackendRegistry(), method.backends, method.backend_count);
  if (std::ranges::count(backends, kCuda) > 0) {
    Throw(PTERUN_ERROR_UNSUPPORTED,
          "was lowered to ExecuTorch's CudaBackend and so holds native code, which pterun never "
          "runs from a file; export the model on the CPU with no partitioner, as in "
          "to_edge(torch.export.export(model, inputs)).to_executorch(), and load that file with "
          "device=\"cuda\"");
  }
  const auto is_xnnpack = [](const pterun_use& use) { return use.name == kXnnpack; };
  const bool lacks_kernels =
      !HasKernels() &&
      (std::ranges::any_of(operators, IsBuiltIn) ||
       std::ranges::any_of(std::span(method.backends, method.backend_count), is_xnnpack));
  if (operators.empty() && backends.empty() && !lacks_kernels) return;

  std::string needs = operators.empty() ? "" : Text("the operators ", operators);
  if (!backends.empty()) needs += Text(needs.empty() ? "" : " and ", "the backends ", backends);
  if (needs.empty()) needs = "operators for its delegates";

  std::string advice;
  const int64_t lacks_xnnpack = std::ranges::count(backends, kXnnpack);
  if (lacks_kernels) advice += "; link pterun::kernels (libpterun_kernels)";
  if (!lacks_kernels && std::ranges::any_of(operators, IsBuiltIn)) {
    advice +=
        "; pterun's whole kernels library has the operators of "
        "ExecuTorch " PTERUN_EXECUTORCH_RELEASE "'s runtime, so the file may be too new or too old";
  }
  if (lacks_xnnpack) advice += "; link pterun::backend_xnnpack (libpterun_backend_xnnpack)";
  if (!std::ranges::all_of(operators, IsBuiltIn)) advice += "; load the custom operators' plugin";
  if (std::ssize(backends) > lacks_xnnpack) advice += "; export for XNNPACK or with no partitioner";
  Throw(PTERUN_ERROR_UNSUPPORTED, "needs ", needs, ", which this process does not have", advice);
}

}  // namespace pterun
