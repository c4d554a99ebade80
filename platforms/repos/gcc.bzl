"""A GCC that runs on the host and builds for one platform, with its sysroot."""

load("//matrix:wheelmatrix/data/compilers.bzl", "BESIDE_GCC", "EXTENSION_GCC")
load("//platforms:targets.bzl", "HOST", "TARGETS")
load(":aliases.bzl", "aliases_repository")
load(":fetch.bzl", "fetch")

def _edit(ctx, path, old, new):
    ctx.file(path, ctx.read(path, watch = "no").replace(old, new), executable = False, legacy_utf8 = False)

def _gcc_repository(ctx):
    fetch(ctx, "conda", specs = ctx.attr.specs, subdir = TARGETS[HOST].conda_subdir, dependencies = True)
    triple = TARGETS[ctx.attr.target].triple

    # conda's specs file gives every binary an absolute RPATH. GCC falls back on its built-in ones.
    for version in ctx.path("lib/gcc/" + triple).readdir():
        ctx.delete(version.get_child("specs"))

    # These linker scripts name libraries by absolute path. Through a sandbox's symlinks, ld does
    # not see that they lie in the sysroot, and would link the host's glibc. "=" says so outright.
    for name in ["libc.so", "libm.a", "libm.so"]:
        script = ctx.path("%s/sysroot/usr/lib64/%s" % (triple, name))
        if script.exists and script.realpath.basename == name and not ctx.read(script, watch = "no").startswith("!<arch>"):
            _edit(ctx, script, " /usr/lib", " =/usr/lib")
            _edit(ctx, script, " /lib", " =/lib")

    substitutions = {
        "{config_bzl}": str(Label(":gcc_config.bzl")),
        "{target}": ctx.attr.target,
        "{triple}": triple,
    }
    ctx.template("BUILD.bazel", Label(":gcc.BUILD"), substitutions, executable = False)

gcc_repository = repository_rule(
    implementation = _gcc_repository,
    attrs = {
        "specs": attr.string_list(mandatory = True),
        "target": attr.string(mandatory = True),
    },
)

def extension_gcc_repositories(name):
    """The compilers that go with nvcc, behind aliases like :linux_aarch64_compiler.

    Args:
      name: the name of the repository with the aliases.
    """
    aliases = {}
    for target, version in EXTENSION_GCC.items():
        repository = "gcc_%s_%s" % (version, target)
        specs = [spec.format(subdir = TARGETS[target].conda_subdir) for spec in ["gxx_impl_{subdir}=" + version] + BESIDE_GCC]
        gcc_repository(name = repository, specs = specs, target = target)
        for part in ["all_files", "compiler", "compiler_files", "runtime_license"]:
            aliases["%s_%s" % (target, part)] = repr("@%s//:%s" % (repository, part))
    aliases_repository(name = name, aliases = aliases)
