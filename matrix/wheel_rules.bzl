"""py_wheel, and the rules that go before and after it."""

load("@rules_python//python:packaging.bzl", "PyWheelInfo", "py_wheel")
load("//platforms:targets.bzl", "TARGETS")

def planned_py_wheel(name, wheel, **kwargs):
    py_wheel(
        name = name,
        abi = wheel.abi_tag,
        distribution = wheel.distribution,
        platform = wheel.platform_tag,
        python_requires = ">=" + wheel.min_python,
        python_tag = wheel.python_tag,
        target_compatible_with = TARGETS[wheel.platform].constraints,
        version = wheel.version,
        **kwargs
    )

_EXTRA_TOOLCHAINS = "//command_line_option:extra_toolchains"

def _with_pinned_compilers(settings, _attr):
    """Another module's compiler would tie a wheel to that machine's libraries. This module registers its own."""
    is_root = not Label(":BUILD.bazel").repo_name
    added = [] if is_root else [str(Label("//platforms/toolchains:cc_" + name)) for name in TARGETS]
    return {_EXTRA_TOOLCHAINS: [each for each in settings[_EXTRA_TOOLCHAINS] if each not in added] + added}

def _wheel_contents(ctx):
    placed = []
    for target, destination in ctx.attr.files.items():
        is_folder = destination.endswith("/")

        # A DLL comes with its import library, which only a folder has room for.
        sources = [file for file in target.files.to_list() if file.extension != "lib"]
        if is_folder and OutputGroupInfo in target:
            interfaces = getattr(target[OutputGroupInfo], "interface_library", depset())
            sources += [file for file in interfaces.to_list() if file.extension == "lib"]
        for source in sources:
            name = destination + source.basename.replace(".if.lib", ".lib") if is_folder else destination
            placed.append(ctx.actions.declare_file("%s/%s" % (ctx.label.name, name)))
            ctx.actions.symlink(output = placed[-1], target_file = source)
    return DefaultInfo(files = depset(placed))

wheel_contents = rule(
    doc = "Lays files out under PACKAGE/NAME/, which is the prefix for py_wheel to strip.",
    implementation = _wheel_contents,
    cfg = transition(implementation = _with_pinned_compilers, inputs = [_EXTRA_TOOLCHAINS], outputs = [_EXTRA_TOOLCHAINS]),
    attrs = {
        "files": attr.label_keyed_string_dict(
            doc = "From a target to its path in the wheel, or to a folder that ends in a slash.",
            allow_files = True,
        ),
    },
)

def _described_wheel(ctx):
    packed = ctx.attr.wheel[PyWheelInfo]
    wheel = ctx.actions.declare_file("%s_described/%s" % (ctx.label.name, ctx.attr.filename))
    ctx.actions.run(
        executable = ctx.executable._describe,
        arguments = [packed.wheel.path, wheel.path, ctx.file.contents.path],
        inputs = [packed.wheel, ctx.file.contents],
        outputs = [wheel],
        mnemonic = "DescribeWheel",
    )
    return [DefaultInfo(files = depset([wheel])), PyWheelInfo(wheel = wheel, name_file = packed.name_file)]

described_wheel = rule(
    doc = "A py_wheel of extension modules, with the other files and the metadata of its package's source.",
    implementation = _described_wheel,
    attrs = {
        "contents": attr.label(allow_single_file = True),
        "filename": attr.string(),
        "wheel": attr.label(providers = [PyWheelInfo]),
        "_describe": attr.label(default = "//matrix/actions:describe_wheel", executable = True, cfg = "exec"),
    },
)

def _wheel_folder(ctx):
    for note in ctx.attr.unbuildable:
        print("Not built: " + note)  # buildifier: disable=print
    folder = ctx.actions.declare_directory(ctx.label.name)
    inputs = []
    for wheel in ctx.attr.wheels:
        if wheel.label != Label(":no_wheel"):
            inputs += [wheel[PyWheelInfo].wheel, wheel[PyWheelInfo].name_file]
    ctx.actions.run(
        executable = ctx.executable._collect,
        arguments = [folder.path] + [file.path for file in inputs],
        inputs = inputs,
        outputs = [folder],
        mnemonic = "CollectWheels",
    )
    return DefaultInfo(files = depset([folder]))

wheel_folder = rule(
    doc = "A folder of wheels under their installable names, which py_wheel's outputs may not have.",
    implementation = _wheel_folder,
    attrs = {
        "unbuildable": attr.string_list(doc = "What is left out, and why."),
        "wheels": attr.label_list(),
        "_collect": attr.label(default = "//matrix/actions:collect_wheels", executable = True, cfg = "exec"),
    },
)
