"""A test that runs `wheelmatrix verify`. It runs on the host, whatever the wheels are for."""

load("@bazel_skylib//lib:shell.bzl", "shell")
load("//platforms:targets.bzl", "HOST", "TARGETS")

_DOWNLOAD_SETTINGS = ["WHEELMATRIX_TORCH_INDEX", "XDG_CACHE_HOME", "PIP_INDEX_URL", "PIP_CONFIG_FILE", "SSL_CERT_FILE", "SSL_CERT_DIR"] + [
    spelling
    for name in ["http_proxy", "https_proxy", "no_proxy"]
    for spelling in (name, name.upper())
]

def _verify_test(ctx):
    arguments = [ctx.executable._gate.short_path, "verify"] + [file.short_path for file in ctx.files.wheels]
    if ctx.files.packages:
        folder = min([file.short_path for file in ctx.files.packages if file.basename == "package.yml"])
        arguments += ["--packages", folder.rsplit("/", 2)[0]]
    if ctx.attr.strict:
        arguments.append("--strict")
    script = ctx.actions.declare_file(ctx.label.name + ".sh")

    # Bazel's HOME is new each time. Without it, Python finds the user's own.
    ctx.actions.write(script, "#!/bin/sh\nunset HOME\nexec %s\n" % " ".join([shell.quote(word) for word in arguments]), is_executable = True)
    runfiles = ctx.runfiles(ctx.files.wheels + ctx.files.packages)
    return [
        DefaultInfo(executable = script, runfiles = runfiles.merge(ctx.attr._gate[DefaultInfo].default_runfiles)),
        RunEnvironmentInfo(inherited_environment = _DOWNLOAD_SETTINGS if "requires-network" in ctx.attr.tags else []),
    ]

verify_test = rule(
    implementation = _verify_test,
    test = True,
    # From Bazel 9, a test without a group of its own needs a machine of the target platform.
    exec_groups = {"test": exec_group(exec_compatible_with = [str(each) for each in TARGETS[HOST].constraints])},
    attrs = {
        "packages": attr.label(doc = "The files of a packages folder.", allow_files = True),
        "strict": attr.bool(doc = "Whether what is only untidy fails too."),
        "wheels": attr.label_list(doc = "Folders of wheels, such as a py_wheel's NAME.dist.", allow_files = True),
        "_gate": attr.label(default = ":gate", executable = True, cfg = "exec"),
    },
)
