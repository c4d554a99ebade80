"""Compiles device code and embeds it in a library, for the driver API to load.

A cubin does not depend on the target platform, so images are built in the execution configuration:
once for each source, CUDA line and sm, whichever wheels and platforms use it.
"""

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("//tools:versions.bzl", "CUDA_LINES")

_GCC = "@extension_gcc//:linux_x86_64_"

_ImageInfo = provider(doc = "One cubin or PTX file.", fields = ["file", "kind", "sm"])

def _program(**kwargs):
    return attr.label(allow_single_file = True, **kwargs)

def _cuda_image(ctx):
    is_ptx = ctx.attr.kind == "ptx"
    image = ctx.actions.declare_file(ctx.label.name)
    arguments = ctx.actions.args()
    arguments.add_all(["-ptx" if is_ptx else "-cubin", "-arch", ("compute_" if is_ptx else "sm_") + ctx.attr.sm])
    arguments.add_all(["-ccbin", ctx.file._gcc, "-std=c++17", "-I.", "-Werror=all-warnings", "-Wno-deprecated-gpu-targets"])
    arguments.add_all(ctx.attr.includes, format_each = "-I%s")
    arguments.add_all([ctx.file.src, "-o", image])
    ctx.actions.run(
        executable = ctx.file.nvcc,
        arguments = [arguments],
        inputs = depset([ctx.file.src] + ctx.files.hdrs, transitive = [ctx.attr.toolkit.files, ctx.attr._gcc_files.files]),
        outputs = [image],
        mnemonic = "Nvcc",
        progress_message = "Compiling %{output}",
    )
    return [DefaultInfo(files = depset([image])), _ImageInfo(file = image, kind = ctx.attr.kind, sm = ctx.attr.sm)]

cuda_image = rule(
    implementation = _cuda_image,
    attrs = {
        "hdrs": attr.label_list(allow_files = True),
        "includes": attr.string_list(),
        "kind": attr.string(values = ["elf", "ptx"]),
        "nvcc": _program(),
        "sm": attr.string(),
        "src": attr.label(allow_single_file = [".cu", ".ptx"]),
        "toolkit": attr.label(),
        "_gcc": _program(default = _GCC + "compiler"),
        "_gcc_files": attr.label(default = _GCC + "compiler_files"),
    },
)

# Tools look for device code in this section. PE cuts a section's name to eight characters.
_ASSEMBLY = """#ifdef _WIN32
#if {exported}
.section .drectve
.ascii " -export:{symbol},data"
#endif
.section .nv_fatb,"dr"
#else
.section .note.GNU-stack,"",%progbits
.section .nv_fatbin,"a"
.type {symbol},%object
#endif
.balign 16
.globl {symbol}
{symbol}:
.incbin "{path}"
"""

def _cuda_fatbin(ctx):
    fatbin = ctx.actions.declare_file(ctx.label.name + ".fatbin")
    images = [target[_ImageInfo] for target in ctx.attr.images]
    ctx.actions.run(
        executable = ctx.file.fatbinary,
        # Each line's default method is one that every driver of its major can undo.
        arguments = ["-64", "-compress-all", "--create=" + fatbin.path] +
                    ["--image3=kind=%s,sm=%s,file=%s" % (image.kind, image.sm, image.file.path) for image in images],
        inputs = [image.file for image in images],
        outputs = [fatbin],
        mnemonic = "Fatbinary",
    )
    ctx.actions.write(ctx.outputs.assembly, _ASSEMBLY.format(exported = int(ctx.attr.exported), symbol = ctx.attr.symbol, path = fatbin.path))
    return DefaultInfo(files = depset([fatbin]))

cuda_fatbin = rule(
    implementation = _cuda_fatbin,
    attrs = {
        "assembly": attr.output(mandatory = True),
        "exported": attr.bool(),
        "fatbinary": _program(),
        "images": attr.label_list(cfg = "exec", providers = [_ImageInfo]),
        "symbol": attr.string(),
    },
)

def cuda_device_library(name, src, cuda, arch_list, symbol, hdrs = [], includes = [], exported = True, **kwargs):
    """A cc_library that holds a fatbin.

    Args:
      name: the library's name.
      src: the label of a .cu file, as a string.
      cuda: the CUDA line.
      arch_list: such as ["8.0", "9.0+PTX"].
      symbol: the name of the fatbin's first byte.
      hdrs: what the source includes. They must be the same wherever a package compiles it.
      includes: more folders to search for those, from the workspace's root.
      exported: whether a DLL exports the symbol. Elsewhere the link's version script decides.
      **kwargs: attributes common to all rules.
    """
    if cuda not in CUDA_LINES:
        fail("%s needs CUDA %s, but CUDA_LINES in tools/versions.bzl has only %s" % (name, cuda, CUDA_LINES))
    toolkit = "@cuda//:%s_" % cuda
    images = []
    for arch in arch_list:
        sm = arch.removesuffix("+PTX").replace(".", "")
        stem = "cuda%s/%s/sm_%s" % (cuda, src.lstrip("/:").replace(":", "/"), sm)
        if not native.existing_rule(stem + ".ptx"):
            # The cubin is made from the PTX, so a list that wants both compiles the source once.
            common = {"nvcc": Label(toolkit + "nvcc"), "sm": sm, "tags": ["manual"], "toolkit": Label(toolkit + "files")}
            cuda_image(name = stem + ".ptx", src = src, hdrs = hdrs, includes = includes, kind = "ptx", **common)
            cuda_image(name = stem + ".cubin", src = stem + ".ptx", kind = "elf", **common)
        images += [stem + ".cubin"] + ([stem + ".ptx"] if arch.endswith("+PTX") else [])
    cuda_fatbin(name = name + "_fatbin", assembly = name + ".S", exported = exported, fatbinary = Label(toolkit + "fatbinary"), images = images, symbol = symbol, **kwargs)

    # Not a header: Bazel forgets those that the preprocessor does not read, and would keep stale kernels.
    cc_library(name = name, srcs = [name + ".S"], additional_compiler_inputs = [name + "_fatbin"], linkstatic = True, alwayslink = True, **kwargs)
