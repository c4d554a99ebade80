"""operators_library(): a library of CPU operators that registers itself."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("//runtime:libraries.bzl", "PRECOMPILED_COPTS", "pterun_cc_library", "pterun_shared_library")
load(":selection.bzl", "operator_selection")

# One for each file in operators/.
FAMILIES = [
    "attention",
    "bags",
    "bilinear",
    "binary",
    "buckets",
    "comparison",
    "convolution",
    "copy",
    "cumulative",
    "distance",
    "expert_product",
    "experts",
    "factory",
    "folding",
    "fourier",
    "fused_attention",
    "fused_decoder",
    "fused_elementwise",
    "gradients",
    "grid_sampling",
    "indexing",
    "int8_images",
    "int8_layers",
    "llm",
    "masking",
    "matmul",
    "normalization",
    "padding",
    "pooling",
    "quantization",
    "quantized_layers",
    "quantized_linear",
    "random",
    "rearrangement",
    "reduction",
    "resampling",
    "running_extremes",
    "scatter",
    "separable",
    "softmax",
    "striding",
    "symbolic",
    "topk",
    "unary",
    "view",
]

KERNEL_COPTS = PRECOMPILED_COPTS["kernels"]

def _registration(families, shared):
    lines = ['#include "kernels/core/operator.h"', '#include "kernels/passes/passes.h"', "namespace pterun {"]
    lines += ["OperatorFamily %s_operators();" % family for family in families]
    lines += [
        "static pterun_error* Register() {",
        "  if (pterun_error* error = RegisterFamilies({%s})) return error;" % ", ".join(["%s_operators()" % family for family in families]),
        "  return Guard(cpu::RegisterPasses);",
        "}",
        "PTERUN_AT_LOAD(Register)",
        "}",
    ]
    if shared:
        lines += [
            '#include "kernels/simd/kernels.h"',
            '#include "pterun/kernels.h"',
            "pterun_error* pterun_register_kernels(void) { return pterun::Register(); }",
            "const char* pterun_kernels_isa(void) { return pterun::simd::Active().name; }",
        ]
    return lines + [""]

def operators_library(name, families = FAMILIES, models = None, shared = False, **kwargs):
    """A static cc_library that registers operators, and the CPU's passes, in whatever links it.

    Args:
      name: the library's name.
      families: which of FAMILIES to hold. "view" is always there, since the reader itself calls it.
      models: .pte files and their .ptd files. If given, it holds just the operators that they need.
      shared: also define pterun/kernels.h, and `libpterun_NAME`, the cc_shared_library that holds
        this library in the wheel. A binary can have only one such.
      **kwargs: attributes common to all rules.
    """
    unknown = [family for family in families if family not in FAMILIES]
    if unknown:
        fail("operators_library(name = %r): unknown families %s; choose from %s" % (name, unknown, FAMILIES))
    families = [family for family in FAMILIES if family in families or family == "view"]

    write_file(
        name = name + "_registration",
        out = name + "_registration.cc",
        content = _registration(families, shared),
    )
    if models == None:
        sources, parts = [], [Label("//kernels/operators:" + family) for family in families]
    else:
        operator_selection(name = name + "_selection", models = models, **kwargs)
        sources = [Label("//kernels/operators:%s.cc" % family) for family in families]
        parts = [name + "_selection", Label("//kernels/engines")]
    pterun_cc_library(
        name = name,
        srcs = [name + "_registration"] + sources,
        copts = KERNEL_COPTS,
        implementation_deps = [Label("//kernels/core"), Label("//kernels/passes")] + parts,
        deps = [Label("//runtime")] + ([Label(":headers")] if shared else []),
        alwayslink = True,
        **kwargs
    )
    if shared:
        pterun_shared_library(
            name = "libpterun_" + name,
            library = "libpterun_" + name,
            deps = [name],
            dynamic_deps = [Label("//runtime:libpterun"), Label("//runtime/threadpool:libpterun_threadpool")],
            **kwargs
        )
