"""Compiles and links extension modules as torch's BuildExtension would, for any Linux target.

These are not cc_* rules: such code needs a compiler that nvcc accepts and the system's libstdc++,
and shares its objects between torches and Pythons. actions/compile_extension.py has the three stages.
"""

load("@rules_python//python:packaging.bzl", "PyWheelInfo")

_TorchInfo = provider(doc = "One build of torch.", fields = ["files", "flags", "include", "standard"])
_ObjectsInfo = provider(doc = "A package's objects, and how they were made.", fields = ["compiler", "compiler_files", "inputs", "modules", "runtime", "source_root", "toolkit"])

def _root(target, folder):
    """The target may be an alias, so its files tell which repository it stands for."""
    return "%s/%s" % (target.files.to_list()[0].owner.workspace_root, folder)

def _torch_sdk(ctx):
    include = "%s/torch/include" % ctx.label.workspace_root
    return _TorchInfo(files = depset(ctx.files.hdrs), flags = ctx.attr.flags, include = include, standard = ctx.attr.standard)

torch_sdk = rule(
    implementation = _torch_sdk,
    attrs = {"flags": attr.string_list(), "hdrs": attr.label_list(allow_files = True), "standard": attr.string()},
)

def _headers_of(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    inputs = ctx.files.archives + [target[PyWheelInfo].wheel for target in ctx.attr.wheels]
    ctx.actions.run(
        executable = ctx.executable._unpack,
        arguments = [folder.path] + [file.path for file in inputs],
        inputs = inputs,
        outputs = [folder],
        mnemonic = "UnpackHeaders",
    )
    return DefaultInfo(files = depset([folder]))

headers_of = rule(
    doc = "The folder that {site} stands for.",
    implementation = _headers_of,
    attrs = {
        "archives": attr.label_list(allow_files = True),
        "wheels": attr.label_list(providers = [PyWheelInfo]),
        "_unpack": attr.label(default = "//matrix/actions:unpack_headers", executable = True, cfg = "exec"),
    },
)

# Bazel takes only top-level functions here, so a request is rounded up to one of these.
def _2_gb(_os, _inputs):
    return {"memory": 2 << 10}

def _4_gb(_os, _inputs):
    return {"memory": 4 << 10}

def _8_gb(_os, _inputs):
    return {"memory": 8 << 10}

def _16_gb(_os, _inputs):
    return {"memory": 16 << 10}

def _32_gb(_os, _inputs):
    return {"memory": 32 << 10}

def _64_gb(_os, _inputs):
    return {"memory": 64 << 10}

_RESOURCES = {2: _2_gb, 4: _4_gb, 8: _8_gb, 16: _16_gb, 32: _32_gb, 64: _64_gb}

# What torch passes to nvcc, and setuptools to the C++ compiler.
_TORCH_NVCC_FLAGS = ["-D__CUDA_NO_%s__" % name for name in ["HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS"]] + ["--expt-relaxed-constexpr"]
_SETUPTOOLS_FLAGS = ["-O2", "-DNDEBUG", "-fwrapv"]

# The last lets GCC fill 1 GB before it collects garbage, which saves a tenth of its time.
_HOST_FLAGS = ["-fPIC", "-ffunction-sections", "-fdata-sections", "-no-canonical-prefixes", "-fno-canonical-system-headers", "--param=ggc-min-heapsize=524288"]

# The user's libstdc++ comes before the static one, and the static libgcc before the user's, so that no symbol is too new.
_SYSTEM_LIBRARIES = ["-l:libstdc++.a", "-lm", "-lgcc", "-lgcc_s", "-lpthread", "-ldl", "-lrt", "-lc"]
_OPENMP = ["-fopenmp", "-lgomp"]

def _has(flags, *prefixes):
    return any([flag.startswith(prefixes) for flag in flags])

def _gencodes(arch_list):
    flags = []
    for arch in arch_list:
        sm = arch.removesuffix("+PTX").replace(".", "")
        codes = ["sm_" + sm] + (["compute_" + sm] if arch.endswith("+PTX") else [])
        flags += ["-gencode=arch=compute_%s,code=%s" % (sm, code) for code in codes]
    return flags

def _torch_folders(torch):
    return [torch.include, torch.include + "/torch/csrc/api/include"] if torch and torch.include else []

def _library_folders(ctx, torch, extension, source):
    """Where the headers of the build requirements, torch and CUDA are."""
    folders = [name.replace("{site}", ctx.file.site.path) for name in extension["include_dirs"] if name.startswith("{site}")]
    folders += _torch_folders(torch)
    if extension["cuda"]:
        toolkit, libraries = [_root(target, "targets/x86_64-linux/include") for target in (ctx.attr.nvcc, ctx.attr.cuda_headers)]
        folders += [libraries] + ([] if source.endswith(".cu") else [toolkit, toolkit + "/cccl"])
    return folders

def _nvcc(ctx, extension):
    command = [ctx.file.nvcc.path, "-ccbin", ctx.file.compiler.path, "-target-dir", "x86_64-linux", "-Xcompiler=" + ",".join(_HOST_FLAGS)]
    return command + ["-Wno-deprecated-gpu-targets", "--objdir-as-tempdir"] + _gencodes(extension["arch_list"])

def _command(ctx, torch, extension, source):
    """All but Python's headers and the output. The source comes last."""
    root = _root(ctx.attr.source, "source")
    is_cuda, is_c = source.endswith(".cu"), source.endswith(".c")
    own = [flag.replace("{source}", root) for flag in extension["nvcc_flags" if is_cuda else "cxx_flags"]]
    if is_cuda:
        # Or its symbols would hold a hash of the source's absolute path.
        stable_name = "--orig_src_path_name=%s.%d" % (extension["name"], extension["sources"].index(source))
        command = _nvcc(ctx, extension) + ["-Xcudafe", stable_name, "-Xcicc", stable_name]
        command += ["-rdc=true"] if extension["device_link"] else []
        command += (_TORCH_NVCC_FLAGS if torch else []) + ([] if _has(own, "-O", "--optimize") else ["-O2"])
    else:
        command = [ctx.file.compiler.path] + _HOST_FLAGS + _SETUPTOOLS_FLAGS + (["-xc"] if is_c else [])
    if not is_c and not _has(own, "-std", "--std"):
        command.append("-std=" + (torch.standard if torch else "c++17"))
    command += ["-I%s/%s" % (root, folder) for folder in extension["include_dirs"] if not folder.startswith("{site}")]
    command += [word for folder in _library_folders(ctx, torch, extension, source) for word in ("-isystem", folder)]

    # nvcc would take a comma for the start of another.
    command += ["-D" + (define.replace(",", "\\,") if is_cuda else define) for define in extension["defines"]]
    if torch:
        command += torch.flags + ["-DTORCH_EXTENSION_NAME=" + extension["name"].rpartition(".")[2]]
    return command + own + ["-c", "%s/%s" % (root, source)]

def _python_folder(headers):
    (main,) = [file for file in headers if file.basename == "Python.h"]
    return main.dirname

def _compile(ctx, stage, unit, job, inputs):
    """One stage of one source. Returns `unit` with the outputs of this stage in place of the earlier one's."""
    stem = "%s/%s" % (ctx.label.name + ".objects" if stage == "one_python" else ctx.label.name, unit["stem"])
    out, notes, job_file = [ctx.actions.declare_file(stem + suffix) for suffix in (".o", ".notes.json", ".job.json")]
    earlier = {"earlier_" + key: unit[key] for key in ("notes", "out") if key in unit}
    job = unit["job"] | job | {key: file.path for key, file in earlier.items()} | {"notes": notes.path, "out": out.path}
    ctx.actions.write(job_file, json.encode(job))
    ctx.actions.run(
        executable = ctx.executable._compile,
        arguments = [stage, job_file.path],
        inputs = depset([job_file] + earlier.values() + ctx.files.python_headers, transitive = [inputs]),
        outputs = [out, notes],
        mnemonic = "Nvcc" if unit["stem"].endswith(".cu") else "ExtensionCompile",
        progress_message = "Compiling %s for %s" % (unit["stem"].replace("%", ""), stage.replace("_", " ")),
        resource_set = unit["resources"],
    )
    return unit | {"notes": notes, "out": out}

def _extension_objects(ctx):
    build = json.decode(ctx.attr.build)
    torch = struct(include = None, **build["guess"]) if ctx.attr.is_for_any_torch else ctx.attr.torch and ctx.attr.torch[_TorchInfo]
    nvcc_resources = _RESOURCES[min([size for size in _RESOURCES if size >= build["nvcc_memory_gb"]])]
    toolkit = ctx.attr.toolkit.files if ctx.attr.toolkit else depset()
    inputs = [ctx.attr.source.files, ctx.attr.compiler_files.files, toolkit]
    inputs += [target.files for target in (ctx.attr.cuda_headers, ctx.attr.site) if target]
    inputs = depset(transitive = inputs + ([torch.files] if ctx.attr.torch else []))
    pythons = {"pythons": [_python_folder(each.files.to_list()) for each in ctx.attr.python_headers]}
    modules = []
    for number, extension in enumerate(build["extensions"]):
        units = []
        for index, source in enumerate(extension["sources"]):
            unit = (ctx.attr.any_torch[_ObjectsInfo].modules[number].units[index] if ctx.attr.any_torch else {}) | {
                "job": {
                    "command": _command(ctx, torch, extension, source),
                    "compiler": ctx.file.compiler.path,
                    "for_torch": _torch_folders(torch) + (torch.flags if torch else []),
                    "libraries": _library_folders(ctx, torch, extension, source),
                    "share": extension["share_objects"],
                    "torch": torch.include if torch else None,
                },
                "resources": nvcc_resources if source.endswith(".cu") else _2_gb,
                "stem": "%s/%d/%s" % (extension["name"], index, source.rpartition("/")[2]),
            }
            units.append(_compile(ctx, "any_torch" if ctx.attr.is_for_any_torch else "any_python", unit, pythons, inputs))
        device_link = _nvcc(ctx, extension) + ["-dlink", "--cudadevrt=none"] if extension["device_link"] and extension["cuda"] else None
        modules.append(struct(device_link = device_link, extension = extension, units = units))

    runtime = [ctx.actions.declare_file("%s/%s" % (ctx.label.name, name)) for name in ("iostream.a", "libstdc++.so.6")]
    ctx.actions.run(
        executable = ctx.executable._old_libstdcxx,
        arguments = [ctx.file.compiler.path, runtime[1].path, runtime[0].path],
        inputs = ctx.attr.compiler_files.files,
        outputs = runtime,
        mnemonic = "OldLibstdcxx",
    )
    return [
        DefaultInfo(files = depset([unit["out"] for module in modules for unit in module.units])),
        _ObjectsInfo(
            compiler = ctx.file.compiler,
            compiler_files = ctx.attr.compiler_files.files,
            inputs = inputs,
            modules = modules,
            runtime = runtime,
            source_root = _root(ctx.attr.source, "source"),
            toolkit = toolkit,
        ),
    ]

_COMPILE = attr.label(default = "//matrix/actions:compile_extension", executable = True, cfg = "exec")

extension_objects = rule(
    doc = "Compiles what needs no Python of a package, for one platform, CUDA line and torch.",
    implementation = _extension_objects,
    attrs = {
        "any_torch": attr.label(doc = "The stage before, if several torches have one in common.", providers = [_ObjectsInfo]),
        "build": attr.string(doc = "One of the plan's builds, as JSON."),
        "compiler": attr.label(allow_single_file = True),
        "compiler_files": attr.label(),
        "cuda_headers": attr.label(),
        "is_for_any_torch": attr.bool(),
        "nvcc": attr.label(allow_single_file = True),
        "python_headers": attr.label_list(doc = "Those of each Python that the objects are for, oldest first."),
        "site": attr.label(allow_single_file = True),
        "source": attr.label(),
        "toolkit": attr.label(),
        "torch": attr.label(providers = [_TorchInfo]),
        "_compile": _COMPILE,
        "_old_libstdcxx": attr.label(default = "//matrix/actions:old_libstdcxx", executable = True, cfg = "exec"),
    },
)

def _link_flags(extension, built):
    flags = [flag.replace("{source}", built.source_root) for flag in extension["link_flags"]]
    openmp = ["-lgomp"] if _has(flags + extension["cxx_flags"], *_OPENMP) else []
    if "libtorch.so" in extension["needed"]:
        openmp = []  # torch brings its own, and a process must not have two.
    flags = [flag for flag in flags if flag not in _OPENMP]
    return flags + ["-nodefaultlibs", "-Wl,--as-needed,-z,noexecstack"] + [file.path for file in built.runtime] + openmp + _SYSTEM_LIBRARIES

def _extension_modules(ctx):
    built, outputs, sample = ctx.attr.objects[_ObjectsInfo], [], {}
    failure = {"description": ctx.attr.description, "repeat": ctx.attr.repeat}
    python = {"pythons": [_python_folder(ctx.files.python_headers)]}
    for module in built.modules:
        extension = module.extension
        objects = [(unit["out"], _compile(ctx, "one_python", unit, failure | python, built.inputs)["out"]) for unit in module.units]
        sample |= {source.rpartition(".")[2]: pair[1] for source, pair in zip(extension["sources"], objects)}
        path = extension["name"].replace(".", "/") + (ctx.attr.suffix if extension["abi_suffix"] else ".so")
        outputs.append(ctx.actions.declare_file("%s/%s" % (ctx.label.name, path)))
        job = ctx.actions.declare_file("%s.%s.json" % (ctx.label.name, extension["name"]))
        ctx.actions.write(job, json.encode(failure | {
            "compiler": built.compiler.path,
            "device_link": module.device_link,
            "flags": _link_flags(extension, built),
            "needed": extension["needed"],
            "objects": [[file.path for file in pair] for pair in objects],
            "out": outputs[-1].path,
            "search_paths": extension["search_paths"],
        }))
        reads_source = any(["{source}" in flag for flag in extension["link_flags"]])
        tools = [built.inputs] if reads_source else [built.compiler_files] + ([built.toolkit] if module.device_link else [])
        ctx.actions.run(
            executable = ctx.executable._link,
            arguments = [job.path],
            inputs = depset([job] + built.runtime + [file for pair in objects for file in pair], transitive = tools),
            outputs = [outputs[-1]],
            mnemonic = "ExtensionLink",
            progress_message = "Linking %{output}",
        )
    return [DefaultInfo(files = depset(outputs)), OutputGroupInfo(sample = depset(sample.values()))]

extension_modules = rule(
    doc = "Compiles the rest and links them, for one Python, into PACKAGE/NAME/ as the wheel has them. The output group `sample` compiles one source of each kind.",
    implementation = _extension_modules,
    attrs = {
        "description": attr.string(doc = "The package and the cell, for errors."),
        "repeat": attr.string(doc = "The command that builds it, for errors."),
        "_compile": _COMPILE,
        "objects": attr.label(providers = [_ObjectsInfo]),
        "python_headers": attr.label(),
        "suffix": attr.string(),
        "_link": attr.label(default = "//matrix/actions:link_extension", executable = True, cfg = "exec"),
    },
)
