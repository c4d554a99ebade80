"""Lets a test use targets as another command line would build them."""

def _to_platform(_settings, attr):
    return {"//command_line_option:platforms": [str(attr.platform)]}

def _for_platform(ctx):
    # Under this target's name, since runfiles have one place for a path whatever its platform.
    (source,) = ctx.attr.target[0].files.to_list()
    declare = ctx.actions.declare_directory if source.is_directory else ctx.actions.declare_file
    link = declare("%s/%s" % (ctx.label.name, source.basename))
    ctx.actions.symlink(output = link, target_file = source)
    files = depset([link])
    return DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files))

for_platform = rule(
    doc = "A target's one file or folder, built with --platforms.",
    implementation = _for_platform,
    attrs = {
        "platform": attr.label(mandatory = True),
        "target": attr.label(cfg = transition(
            implementation = _to_platform,
            inputs = [],
            outputs = ["//command_line_option:platforms"],
        )),
    },
)

_OutputsInfo = provider(doc = "Every file that a target or its dependencies can produce.", fields = ["paths"])

def _collect_outputs(target, ctx):
    own = [file.short_path for action in target.actions for file in action.outputs.to_list()]
    below = []
    for name in ["deps", "dynamic_deps", "files", "implementation_deps"]:
        for dependency in getattr(ctx.rule.attr, name, []):
            if _OutputsInfo in dependency:
                below.append(dependency[_OutputsInfo].paths)
    return [_OutputsInfo(paths = depset(own, transitive = below))]

_outputs = aspect(implementation = _collect_outputs, attr_aspects = ["*"])

def _list_outputs(ctx):
    listing = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.write(listing, "\n".join(ctx.attr.target[0][_OutputsInfo].paths.to_list()))
    return DefaultInfo(files = depset([listing]))

list_outputs = rule(
    doc = "Names what a target and its dependencies produce under --//runtime:shared, building none of it.",
    implementation = _list_outputs,
    attrs = {
        "shared": attr.bool(mandatory = True),
        "target": attr.label(aspects = [_outputs], cfg = transition(
            implementation = lambda _settings, attr: {"//runtime:shared": attr.shared},
            inputs = [],
            outputs = ["//runtime:shared"],
        )),
    },
)
