"""Generates C++ readers from flatbuffer schemas."""

def _flatbuffer_headers(ctx):
    headers = [
        ctx.actions.declare_file("%s/%s_generated.h" % (ctx.label.name, schema.basename.removesuffix(".fbs")))
        for schema in ctx.files.srcs
    ]
    arguments = ctx.actions.args()
    arguments.add_all(["--cpp", "--scoped-enums", "--no-warnings", "-o", headers[0].dirname])
    arguments.add_all(ctx.files.srcs)
    ctx.actions.run(
        executable = ctx.file._flatc,
        arguments = [arguments],
        inputs = ctx.files.srcs + ctx.files._flatc_libraries,
        outputs = headers,
        mnemonic = "Flatc",
    )
    return DefaultInfo(files = depset(headers))

flatbuffer_headers = rule(
    doc = "Writes NAME/SCHEMA_generated.h for each schema.",
    implementation = _flatbuffer_headers,
    attrs = {
        "srcs": attr.label_list(allow_files = [".fbs"]),
        "_flatc": attr.label(default = "@flatbuffers//:flatc", allow_single_file = True),
        "_flatc_libraries": attr.label(default = "@flatbuffers//:flatc_libraries"),
    },
)
