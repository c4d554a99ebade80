"""One repository of aliases in front of many, each of which is fetched only if it is used."""

def _aliases_repository(ctx):
    lines = ['package(default_visibility = ["//visibility:public"])']
    lines += ["alias(name = %r, actual = %s)" % alias for alias in ctx.attr.aliases.items()]
    ctx.file("BUILD.bazel", "\n".join(lines) + "\n")

aliases_repository = repository_rule(
    implementation = _aliases_repository,
    attrs = {"aliases": attr.string_dict(doc = "From a name to the Starlark source of its target.")},
)
