"""The targets of a package that has a `source` in its package.yml."""

load("//platforms:targets.bzl", "TARGETS", "python_tag")
load(":extension_rules.bzl", "extension_modules", "extension_objects")
load(":wheel_rules.bzl", "described_wheel", "planned_py_wheel", "wheel_folder")

def source_repository_name(wheel):
    return "source_" + wheel.distribution

def torch_repository_name(wheel):
    return "torch_%s_cuda_%s_%s" % (wheel.torch, wheel.cuda, wheel.platform)

def _python_headers(python):
    return Label("@cpython//:%s_header_files" % python_tag(python))

def source_wheel(name, wheel, build, in_repository):
    """One wheel. The first of a build declares the objects.

    Args:
      name: the wheel's target.
      wheel: an entry of the plan.
      build: the plan's build that it names.
      in_repository: from a repository of the plan and a target's name to a label.
    """
    common = {"tags": ["manual"], "target_compatible_with": TARGETS[wheel.platform].constraints}
    gcc = "@extension_gcc//:%s_" % wheel.platform
    source = source_repository_name(wheel)
    if not native.existing_rule(wheel.build):
        cuda = {}
        if any([extension["cuda"] for extension in build["extensions"]]):
            parts = {"cuda_headers": "library_headers", "nvcc": "nvcc", "toolkit": "files"}
            cuda = {key: Label("@cuda//:%s_%s" % (wheel.cuda, part)) for key, part in parts.items()}
        extension_objects(
            name = wheel.build,
            arch_list = wheel.arch_list,
            build = json.encode(build),
            compiler = Label(gcc + "compiler"),
            compiler_files = Label(gcc + "all_files"),
            python_headers = [_python_headers(python) for python in build["pythons"]],
            source = in_repository(source, "sources"),
            torch = in_repository(torch_repository_name(wheel), "sdk") if wheel.torch else None,
            **(cuda | common)
        )
    extension_modules(
        name = name + "_modules",
        objects = wheel.build,
        python_headers = _python_headers(wheel.python),
        suffix = ".abi3.so" if wheel.abi_tag == "abi3" else TARGETS[wheel.platform].extension_suffix.format(python = wheel.python.replace(".", "")),
        **common
    )
    planned_py_wheel(
        name = name + "_packed/wheel",
        wheel = wheel,
        extra_distinfo_files = {Label(gcc + "runtime_license"): "licenses/LICENSE.gcc"},
        requires = [wheel.torch_requirement] if wheel.torch else [],
        strip_path_prefixes = [("%s/%s_modules/" % (native.package_name(), name)).lstrip("/")],
        tags = ["manual"],
        deps = [name + "_modules"],
    )
    constraints = common["target_compatible_with"]
    described_wheel(name = name, contents = in_repository(source, "contents.zip"), filename = wheel.filename, target_compatible_with = constraints, wheel = name + "_packed/wheel")
    wheel_folder(name = name + ".dist", target_compatible_with = constraints, wheels = [name])
