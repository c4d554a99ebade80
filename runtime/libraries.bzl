"""How pterun's C++ is built into libraries."""

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_shared_library.bzl", "cc_shared_library")

# In every library's SONAME. It changes only if the C API breaks.
ABI_VERSION = "0"

_WINDOWS = Label("@platforms//os:windows")
_EXPORTS = Label(":exports.lds")

# The flags for which //runtime/precompiled has the standard headers.
PRECOMPILED_COPTS = {
    "default": [],
    # Signed integers wrap, as PyTorch's do. No kernel reads errno or the floating-point flags, and
    # leaving them out lets the compiler vectorize square roots and selections. Without
    # contraction a plain loop has the same bits whatever its vectors.
    "kernels": ["-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-fvect-cost-model=dynamic", "-ffp-contract=off"],
}

# Left to itself, GCC copies and clears small structs with `rep` instructions, which are slow to start.
CPU_COPTS = select({
    Label("@platforms//cpu:x86_64"): ["-mstringop-strategy=libcall"],
    "//conditions:default": [],
})

def pterun_cc_library(name, srcs = [], copts = [], local_defines = [], precompiled = True, **kwargs):
    """A cc_library that never makes a shared object of its own.

    Args:
      name: the target's name.
      srcs: C++ sources and private headers.
      copts: with one of PRECOMPILED_COPTS, the sources start from precompiled standard headers.
      local_defines: as for cc_library.
      precompiled: False for sources that get flags of their own from --per_file_copt.
      **kwargs: for cc_library.
    """
    inputs = []
    for variant, flags in PRECOMPILED_COPTS.items():
        if srcs and precompiled and copts == flags:
            inputs = [Label("//runtime/precompiled:" + variant + suffix) for suffix in (".h", ".h.gch")]
    cc_library(
        name = name,
        srcs = srcs,
        additional_compiler_inputs = inputs,
        copts = CPU_COPTS + copts + (["-include", "$(location %s)" % inputs[0], "-Werror=invalid-pch"] if inputs else []),
        linkstatic = True,
        local_defines = local_defines + ["PTERUN_BUILDING"],
        **kwargs
    )

def if_shared(shared, static = []):
    """Selects on --//runtime:shared."""
    return select({Label(":is_shared"): shared, "//conditions:default": static})

def shipped_link_flags(search_path):
    """Linker flags for a binary in the wheel. Use them with SHIPPED_FEATURES and SHIPPED_LINKER_INPUTS.

    Args:
      search_path: where it finds pterun's libraries, escaped as the rule requires.
    """
    return select({
        _WINDOWS: [],
        "//conditions:default": [
            "-Wl,-rpath," + search_path,
            "-Wl,--version-script=$(location %s)" % _EXPORTS,
        ],
    })

SHIPPED_FEATURES = ["own_search_path"]
SHIPPED_LINKER_INPUTS = [_EXPORTS]

def pterun_shared_library(name, library, deps, dynamic_deps = [], search_path = "$ORIGIN", target_compatible_with = [], **kwargs):
    """A library of the wheel. It exists only under --//runtime:shared=true.

    Args:
      name: the target's name. If it has a folder, the library is made in that.
      library: the file's name, before the version and extension.
      deps: what it holds and exports.
      dynamic_deps: the libraries that own the rest of what it uses.
      search_path: where it finds those on Linux.
      target_compatible_with: more constraints.
      **kwargs: for cc_shared_library.
    """
    folder = name[:name.rfind("/") + 1]
    soname = "%s.so.%s" % (library, ABI_VERSION)
    cc_shared_library(
        name = name,
        shared_lib_name = select({_WINDOWS: "%s%s-%s.dll" % (folder, library, ABI_VERSION), "//conditions:default": folder + soname}),
        deps = deps,
        dynamic_deps = dynamic_deps,
        additional_linker_inputs = SHIPPED_LINKER_INPUTS,
        features = SHIPPED_FEATURES,
        user_link_flags = shipped_link_flags(search_path) + select({
            _WINDOWS: [],
            # Registered kernels and sleeping workers point into it, so dlclose must not unload it.
            "//conditions:default": ["-Wl,-soname," + soname, "-Wl,-z,nodelete,-z,defs"],
        }),
        target_compatible_with = target_compatible_with + if_shared([], [Label("@platforms//:incompatible")]),
        **kwargs
    )
