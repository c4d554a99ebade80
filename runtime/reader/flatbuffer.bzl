"""Generates code from flatbuffer schemas."""

_LANGUAGES = {
    "h": ["--cpp", "--scoped-enums", "--reflect-names"],
    "py": ["--python", "--gen-object-api", "--gen-onefile", "--gen-all"],
}

def _flatbuffer_code(ctx):
    outputs = [
        ctx.actions.declare_file("%s/%s_generated.%s" % (ctx.label.name, schema.basename.removesuffix(".fbs"), ctx.attr.extension))
        for schema in ctx.files.srcs
    ]
    arguments = ctx.actions.args()
    arguments.add_all(_LANGUAGES[ctx.attr.extension] + ["--no-warnings", "-o", outputs[0].dirname])
    arguments.add_all(ctx.files.srcs)
    ctx.actions.run(
        executable = ctx.file._flatc,
        arguments = [arguments],
        inputs = ctx.files.srcs + ctx.files._flatc_libraries,
        outputs = outputs,
        mnemonic = "Flatc",
    )
    return DefaultInfo(files = depset(outputs))

flatbuffer_code = rule(
    doc = "Writes NAME/SCHEMA_generated.EXTENSION for each schema.",
    implementation = _flatbuffer_code,
    attrs = {
        "extension": attr.string(default = "h", values = _LANGUAGES.keys()),
        "srcs": attr.label_list(allow_files = [".fbs"]),
        "_flatc": attr.label(default = "@flatbuffers//:flatc", allow_single_file = True),
        "_flatc_libraries": attr.label(default = "@flatbuffers//:flatc_libraries"),
    },
)
