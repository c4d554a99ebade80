"""What makes the wheel a C and C++ SDK."""

load("@bazel_skylib//rules:expand_template.bzl", "expand_template")
load("//runtime:libraries.bzl", "ABI_VERSION")

_TEMPLATES = {
    "pterun.pc": "pterun/lib/pkgconfig/",
    "pterunConfig.cmake": "pterun/lib/cmake/pterun/",
    "pterunConfigVersion.cmake": "pterun/lib/cmake/pterun/",
}

_HEADERS = ["//kernels:header_files", "//runtime:header_files", "//runtime/backends/xnnpack:header_files"]

_SELF_REGISTERING = ["backend_xnnpack", "kernels"]

def _pkg_config_libraries(platform):
    """Keeps the libraries that register themselves, in flags that pkg-config cannot pull apart."""
    if platform.startswith("windows"):
        pattern = "-l:libpterun%s.lib"
        kept = ["-Wl,-u,pterun_register_%s %s" % (name, pattern % ("_" + name)) for name in _SELF_REGISTERING]
    else:
        pattern = "-l:libpterun%s.so." + ABI_VERSION
        libraries = ",".join([pattern % ("_" + name) for name in _SELF_REGISTERING])
        kept = ["-Wl,-rpath,${libdir}", "-Wl,--push-state,--no-as-needed,%s,--pop-state" % libraries]
    return " ".join(kept + [pattern % "", pattern % "_threadpool"])

def sdk_files(name, platform, version, **kwargs):
    """Declares the CMake and pkg-config files.

    Args:
      name: starts the targets' names.
      platform: as in //platforms.
      version: the wheel's.
      **kwargs: attributes common to all rules.

    Returns:
      Those files and the headers, each with its folder in the wheel.
    """
    files = {Label(headers): "pterun/include/pterun/" for headers in _HEADERS}
    for template, folder in _TEMPLATES.items():
        expand_template(
            name = "%s_%s" % (name, template),
            template = Label(template),
            out = "%s/%s" % (name, template),
            substitutions = {"@ABI_VERSION@": ABI_VERSION, "@LIBRARIES@": _pkg_config_libraries(platform), "@VERSION@": version},
            **kwargs
        )
        files["%s_%s" % (name, template)] = folder
    return files
