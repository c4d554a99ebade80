"""Compiles and links extension modules as torch's BuildExtension would, for any Linux target.

These are not cc_* rules: such code needs a compiler that nvcc accepts and the system's libstdc++,
and shares its objects between Pythons.
"""

_TorchInfo = provider(doc = "One build of torch.", fields = ["files", "flags", "include", "standard"])
_ObjectsInfo = provider(doc = "A package's objects, and how they were made.", fields = ["compiler", "inputs", "modules", "python", "runtime", "source_root"])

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
_HOST_FLAGS = ["-fPIC", "-ffunction-sections", "-fdata-sections", "-no-canonical-prefixes", "-fno-canonical-system-headers"]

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

def _library_folders(ctx, extension, source):
    """Where torch's headers and CUDA's are."""
    torch = ctx.attr.torch and ctx.attr.torch[_TorchInfo]
    folders = [torch.include, torch.include + "/torch/csrc/api/include"] if torch else []
    if extension["cuda"]:
        toolkit, libraries = [_root(target, "targets/x86_64-linux/include") for target in (ctx.attr.nvcc, ctx.attr.cuda_headers)]
        folders += [libraries] + ([] if source.endswith(".cu") else [toolkit, toolkit + "/cccl"])
    return folders

def _command(ctx, extension, source):
    """All but Python's headers and the output. The source comes last."""
    root, torch = _root(ctx.attr.source, "source"), ctx.attr.torch and ctx.attr.torch[_TorchInfo]
    is_cuda, is_c = source.endswith(".cu"), source.endswith(".c")
    own = [flag.replace("{source}", root) for flag in extension["nvcc_flags" if is_cuda else "cxx_flags"]]
    if is_cuda:
        command = [ctx.file.nvcc.path, "-ccbin", ctx.file.compiler.path, "-target-dir", "x86_64-linux", "-Xcompiler=" + ",".join(_HOST_FLAGS)]
        command += ["-Wno-deprecated-gpu-targets"] + _gencodes(ctx.attr.arch_list)

        # Or its symbols would hold a process id and a hash of the source's absolute path.
        stable_name = "--orig_src_path_name=%s.%d" % (extension["name"], extension["sources"].index(source))
        command += ["--objdir-as-tempdir", "-Xcudafe", stable_name, "-Xcicc", stable_name]
        command += (_TORCH_NVCC_FLAGS if torch else []) + ([] if _has(own, "-O", "--optimize") else ["-O2"])
    else:
        command = [ctx.file.compiler.path] + _HOST_FLAGS + _SETUPTOOLS_FLAGS + (["-xc"] if is_c else [])
    if not is_c and not _has(own, "-std", "--std"):
        command.append("-std=" + (torch.standard if torch else "c++17"))
    command += ["-I%s/%s" % (root, folder) for folder in extension["include_dirs"]]
    command += [word for folder in _library_folders(ctx, extension, source) for word in ("-isystem", folder)]

    # nvcc would take a comma for the start of another.
    command += ["-D" + (define.replace(",", "\\,") if is_cuda else define) for define in extension["defines"]]
    if torch:
        command += torch.flags + ["-DTORCH_EXTENSION_NAME=" + extension["name"].rpartition(".")[2]]
    return command + own + ["-c", "%s/%s" % (root, source)]

def _python_folder(headers):
    (main,) = [file for file in headers if file.basename == "Python.h"]
    return main.dirname

def _with_python(command, headers):
    return command[:-1] + ["-isystem", _python_folder(headers), command[-1]]

def _extension_objects(ctx):
    build = json.decode(ctx.attr.build)
    nvcc_resources = _RESOURCES[min([size for size in _RESOURCES if size >= build["nvcc_memory_gb"]])]
    inputs = [ctx.attr.source.files, ctx.attr.compiler_files.files]
    inputs += [ctx.attr.torch[_TorchInfo].files] if ctx.attr.torch else []
    inputs += [ctx.attr.toolkit.files, ctx.attr.cuda_headers.files] if ctx.attr.toolkit else []
    modules = []
    for extension in build["extensions"]:
        objects = []
        for index, source in enumerate(extension["sources"]):
            stem = "%s/%s/%d/%s" % (ctx.label.name, extension["name"], index, source.rpartition("/")[2])
            file, verdict, job = [ctx.actions.declare_file(stem + suffix) for suffix in (".o", ".verdict.json", ".job.json")]
            command = _command(ctx, extension, source)
            ctx.actions.write(job, json.encode({
                "command": command,
                "compiler": ctx.file.compiler.path,
                "libraries": _library_folders(ctx, extension, source),
                "out": file.path,
                "pythons": [_python_folder(each.files.to_list()) for each in ctx.attr.python_headers],
                "share": extension["share_objects"],
                "verdict": verdict.path,
            }))
            ctx.actions.run(
                executable = ctx.executable._compile,
                arguments = [job.path],
                inputs = depset([job] + ctx.files.python_headers, transitive = inputs),
                outputs = [file, verdict],
                mnemonic = "Nvcc" if source.endswith(".cu") else "ExtensionCompile",
                progress_message = "Compiling %s of %s" % (source.replace("%", ""), extension["name"]),
                resource_set = nvcc_resources if source.endswith(".cu") else _2_gb,
            )
            objects.append(struct(file = file, verdict = verdict, command = command))
        resources = nvcc_resources if any([source.endswith(".cu") for source in extension["sources"]]) else _2_gb
        modules.append(struct(extension = extension, objects = objects, resources = resources))

    runtime = ctx.actions.declare_file(ctx.label.name + "/libstdc++.so.6")
    ctx.actions.run(
        executable = ctx.executable._old_libstdcxx,
        arguments = [ctx.file.compiler.path, runtime.path],
        inputs = ctx.attr.compiler_files.files,
        outputs = [runtime],
        mnemonic = "OldLibstdcxx",
    )
    return [
        DefaultInfo(files = depset([each.file for module in modules for each in module.objects])),
        _ObjectsInfo(
            compiler = ctx.file.compiler,
            inputs = depset(transitive = inputs),
            modules = modules,
            python = ctx.attr.python_headers[0].files.to_list(),
            runtime = runtime,
            source_root = _root(ctx.attr.source, "source"),
        ),
    ]

extension_objects = rule(
    doc = "Compiles every source of a package for one platform, CUDA line and torch.",
    implementation = _extension_objects,
    attrs = {
        "arch_list": attr.string_list(),
        "build": attr.string(doc = "One of the plan's builds, as JSON."),
        "compiler": attr.label(allow_single_file = True),
        "compiler_files": attr.label(),
        "cuda_headers": attr.label(),
        "nvcc": attr.label(allow_single_file = True),
        "python_headers": attr.label_list(doc = "Those of each Python that the objects are for, oldest first."),
        "source": attr.label(),
        "toolkit": attr.label(),
        "torch": attr.label(providers = [_TorchInfo]),
        "_compile": attr.label(default = "//matrix/actions:compile_extension", executable = True, cfg = "exec"),
        "_old_libstdcxx": attr.label(default = "//matrix/actions:old_libstdcxx", executable = True, cfg = "exec"),
    },
)

def _link_flags(extension, built):
    flags = [flag.replace("{source}", built.source_root) for flag in extension["link_flags"]]
    openmp = ["-lgomp"] if _has(flags + extension["cxx_flags"], *_OPENMP) else []
    if "libtorch.so" in extension["needed"]:
        openmp = []  # torch brings its own, and a process must not have two.
    flags = [flag for flag in flags if flag not in _OPENMP]
    return flags + ["-nodefaultlibs", "-Wl,--as-needed,-z,noexecstack", built.runtime.path] + openmp + _SYSTEM_LIBRARIES

def _extension_modules(ctx):
    built, outputs = ctx.attr.objects[_ObjectsInfo], []
    is_oldest = ctx.files.python_headers == built.python
    for module in built.modules:
        extension = module.extension
        path = extension["name"].replace(".", "/") + (ctx.attr.suffix if extension["abi_suffix"] else ".so")
        outputs.append(ctx.actions.declare_file("%s/%s" % (ctx.label.name, path)))
        job = ctx.actions.declare_file("%s.%s.json" % (ctx.label.name, extension["name"]))
        ctx.actions.write(job, json.encode({
            "compiler": built.compiler.path,
            "flags": _link_flags(extension, built),
            "module": extension["name"],
            "needed": extension["needed"],
            "objects": [
                {
                    "compile_again": None if is_oldest else _with_python(each.command, ctx.files.python_headers),
                    "file": each.file.path,
                    "verdict": each.verdict.path,
                }
                for each in module.objects
            ],
            "out": outputs[-1].path,
        }))
        objects = [file for each in module.objects for file in (each.file, each.verdict)]
        ctx.actions.run(
            executable = ctx.executable._link,
            arguments = [job.path],
            inputs = depset([job, built.runtime] + objects + ctx.files.python_headers, transitive = [built.inputs]),
            outputs = [outputs[-1]],
            mnemonic = "ExtensionLink",
            progress_message = "Linking %{output}",
            resource_set = module.resources,
        )
    return DefaultInfo(files = depset(outputs))

extension_modules = rule(
    doc = "Links them for one Python, into PACKAGE/NAME/ as the wheel has them.",
    implementation = _extension_modules,
    attrs = {
        "objects": attr.label(providers = [_ObjectsInfo]),
        "python_headers": attr.label(),
        "suffix": attr.string(),
        "_link": attr.label(default = "//matrix/actions:link_extension", executable = True, cfg = "exec"),
    },
)
