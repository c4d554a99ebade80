"""A wheel that its package's PEP 517 backend makes, in one action."""

load("@rules_python//python:packaging.bzl", "PyWheelInfo")
load("//platforms:targets.bzl", "TARGETS")
load(":wheel_rules.bzl", "wheel_folder")

def _whole_machine(_os, _inputs):
    """It starts as many compilers as the machine has room for, so Bazel should run nothing beside it."""
    return {"cpu": 1024}

def _own_build(ctx):
    job, name_file = [ctx.actions.declare_file(ctx.label.name + suffix) for suffix in (".job.json", ".name")]
    wheel = ctx.actions.declare_file("%s_built/%s" % (ctx.label.name, ctx.attr.filename))
    ctx.actions.write(job, ctx.attr.job)
    ctx.actions.write(name_file, ctx.attr.filename)
    archives = [file.basename.removesuffix(".tar") + "=" + file.path if file.extension == "tar" else file.path for file in ctx.files.archives]
    ctx.actions.run(
        executable = ctx.executable._build,
        arguments = [job.path, wheel.path] + archives + [file.path for file in ctx.files.siblings],
        inputs = [job] + ctx.files.archives + ctx.files.siblings,
        outputs = [wheel],
        execution_requirements = {"block-network": ""},
        mnemonic = "OwnBuild",
        progress_message = "Running the package's own build for %{output}",
        resource_set = _whole_machine,
    )
    return [DefaultInfo(files = depset([wheel])), PyWheelInfo(wheel = wheel, name_file = name_file)]

own_build = rule(
    implementation = _own_build,
    attrs = {
        "archives": attr.label_list(doc = "The source, the tools and the wheels to install.", allow_files = True),
        "filename": attr.string(),
        "job": attr.string(),
        "siblings": attr.label_list(doc = "Folders of wheels."),
        "_build": attr.label(default = ":own_build", executable = True, cfg = "exec"),
    },
)

def own_build_wheel(name, wheel, in_repository):
    """One wheel.

    Args:
      name: the wheel's target.
      wheel: an entry of the plan.
      in_repository: from a repository of the plan and a target's name to a label.
    """
    constraints = TARGETS[wheel.platform].constraints
    own_build(
        name = name,
        archives = [in_repository(each, "archives") for each in wheel.own_build["repositories"]],
        filename = wheel.filename,
        job = json.encode(wheel.own_build["job"]),
        siblings = [each + ".dist" for each in wheel.own_build["siblings"]],
        target_compatible_with = constraints,
    )
    wheel_folder(name = name + ".dist", target_compatible_with = constraints, wheels = [name])
