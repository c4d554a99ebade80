"""The targets of a package that has `extensions` in its package.yml."""

load("//platforms:targets.bzl", "TARGETS", "python_tag")
load(":extension_rules.bzl", "extension_modules", "extension_objects", "headers_of")
load(":wheel_rules.bzl", "described_wheel", "planned_py_wheel", "wheel_folder")

def _python_headers(python):
    return Label("@cpython//:%s_header_files" % python_tag(python))

def _declare_objects(name, build, in_repository, common, is_for_any_torch = False):
    if native.existing_rule(name):
        return
    gcc, site, more = "@extension_gcc//:%s_" % build["platform"], build["site"], {}
    if any([extension["cuda"] for extension in build["extensions"]]):
        parts = {"cuda_headers": "library_headers", "nvcc": "nvcc", "toolkit": "files"}
        more = {key: Label("@cuda//:%s_%s" % (build["cuda"], part)) for key, part in parts.items()}
    if site and not native.existing_rule(site["name"]):
        archives = [in_repository(each, "archives") for each in site["repositories"]]
        headers_of(name = site["name"], archives = archives, wheels = site["siblings"], **common)
    if not is_for_any_torch:
        more["torch"] = build["torch"] and in_repository(build["torch"], "sdk")
        more["any_torch"] = build.get("any_torch")
    extension_objects(
        name = name,
        build = json.encode(build),
        compiler = Label(gcc + "compiler"),
        compiler_files = Label(gcc + "all_files"),
        is_for_any_torch = is_for_any_torch,
        python_headers = [_python_headers(python) for python in build["pythons"]],
        site = site and site["name"],
        source = in_repository(build["source"], "sources"),
        **(more | common)
    )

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
    if build.get("any_torch"):
        _declare_objects(build["any_torch"], build, in_repository, common, is_for_any_torch = True)
    _declare_objects(wheel.build, build, in_repository, common)
    extension_modules(
        name = name + "_modules",
        description = wheel.description,
        objects = wheel.build,
        repeat = wheel.repeat,
        python_headers = _python_headers(wheel.python),
        suffix = ".abi3.so" if wheel.abi_tag == "abi3" else TARGETS[wheel.platform].extension_suffix.format(python = wheel.python.replace(".", "")),
        **common
    )
    planned_py_wheel(
        name = name + "_packed/wheel",
        wheel = wheel,
        extra_distinfo_files = {Label(gcc + "runtime_license"): "licenses/LICENSE.gcc"},
        requires = wheel.requirements,
        strip_path_prefixes = [("%s/%s_modules/" % (native.package_name(), name)).lstrip("/")],
        tags = ["manual"],
        deps = [name + "_modules"],
    )
    constraints = common["target_compatible_with"]
    described_wheel(name = name, contents = in_repository(build["source"], "contents.zip"), filename = wheel.filename, target_compatible_with = constraints, wheel = name + "_packed/wheel")
    wheel_folder(name = name + ".dist", target_compatible_with = constraints, wheels = [name])
