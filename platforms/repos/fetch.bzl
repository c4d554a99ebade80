"""Repository rules for conda-forge and PyPI. tools/bootstrap does the downloading."""

load("//platforms:targets.bzl", "HOST", "TARGETS", "python_tag")
load("//tools:versions.bzl", "HOST_PYTHON")

_HOST_INTERPRETER = Label("@%s_%s//:bin/python%s" % (python_tag(HOST_PYTHON), HOST, HOST_PYTHON))

def fetch(ctx, kind, **request):
    """Fills the repository's folder.

    Args:
      ctx: the repository context.
      kind: a fetcher of tools/bootstrap/fetch.py.
      **request: that fetcher's arguments.
    """

    # Read without getenv(): what arrives does not depend on which Python fetched it.
    python = ctx.os.environ.get("PTERUN_FETCH_PYTHON") or ctx.which("python3")
    if not python:
        fail("Fetching tools needs python3 on PATH.")
    ctx.report_progress("Fetching " + " ".join(request.get("specs", [kind])))
    ctx.file("REPO.bazel")
    result = ctx.execute(
        [python, "-B", "-m", "tools.bootstrap.fetch", kind, ctx.path("."), json.encode(request)],
        working_directory = str(ctx.path(Label("//tools:versions.bzl")).dirname.dirname),
        timeout = 3600,
    )
    if result.return_code:
        fail(result.stderr)

def _write_build_file(ctx):
    ctx.template("BUILD.bazel", ctx.attr.build_file, ctx.attr.substitutions, executable = False)

_COMMON_ATTRS = {
    "build_file": attr.label(mandatory = True),
    "specs": attr.string_list(mandatory = True),
    "substitutions": attr.string_dict(doc = "Applied to build_file."),
}

def _conda_repository(ctx):
    subdir = TARGETS[ctx.attr.target].conda_subdir
    fetch(ctx, "conda", specs = ctx.attr.specs, subdir = subdir, dependencies = ctx.attr.dependencies)
    _write_build_file(ctx)

conda_repository = repository_rule(
    doc = "conda-forge packages, installed at the repository's root.",
    implementation = _conda_repository,
    attrs = _COMMON_ATTRS | {
        "dependencies": attr.bool(default = True),
        "target": attr.string(default = HOST),
    },
)

def _compatible_tags(tag):
    """pip derives only some of the older manylinux tags from a newer one."""
    if not tag.startswith("manylinux_"):
        return [tag]
    _, _, newest, machine = tag.split("_", 3)
    older = ["manylinux_2_%d_%s" % (minor, machine) for minor in range(int(newest), 16, -1)]
    return older + ["manylinux2014_" + machine]

def fetch_wheels(ctx, specs, dependencies, python = HOST_PYTHON, target = HOST, unpack = True):
    """Fills the repository's folder from PyPI."""
    tags = _compatible_tags(TARGETS[target].wheel_tag)
    fetch(ctx, "pypi", specs = specs, python = python, tags = tags, unpack = unpack, dependencies = dependencies)

def _pypi_repository(ctx):
    # Before the download, which would be repeated if Bazel restarted this to fetch the interpreter.
    python = ctx.path(_HOST_INTERPRETER) if ctx.attr.bytecode else None
    fetch_wheels(ctx, ctx.attr.specs, ctx.attr.dependencies, ctx.attr.python, ctx.attr.target, ctx.attr.unpack)
    if python:
        # These files hold no time and no absolute path. The status is not checked, since packages ship
        # templates and code for other Pythons, and what has no bytecode is compiled on import.
        ctx.execute([python, "-I", "-B", "-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash", "-x", "/tests/", "."])
    _write_build_file(ctx)

pypi_repository = repository_rule(
    doc = "Wheels from PyPI, for one Python and platform.",
    implementation = _pypi_repository,
    attrs = _COMMON_ATTRS | {
        "bytecode": attr.bool(doc = "Compiles it for the host's Python. Tests cannot cache bytecode themselves."),
        "dependencies": attr.bool(default = False),
        "python": attr.string(default = HOST_PYTHON),
        "target": attr.string(default = HOST),
        "unpack": attr.bool(default = True),
    },
)
