"""The part of a library that differs between CUDA lines."""

load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("//platforms:cuda.bzl", "cuda_device_library")

_SOURCE = """#include "runtime/backends/cuda/driver/device_code.h"
extern "C" const char cuda_fatbin[];
namespace pterun::cuda {{
const Wheel kOthers[] = {{{others}}};
const DeviceCode kDeviceCode = {{cuda_fatbin, {installed}, kOthers}};
}}
"""

def _initializer(wheel):
    major, minor = wheel.cuda.split(".")
    return "{%r, %d, %r}" % (wheel.filename, 1000 * int(major) + 10 * int(minor), " ".join(wheel.arch_list))

def cuda_device_code(name, src, hdrs, wheel, siblings = [], includes = [], **kwargs):
    """A cc_library with the fatbin that :driver loads, and the wheels that its errors recommend.

    Args:
      name: the library's name.
      src: as for cuda_device_library().
      hdrs: as for cuda_device_library().
      wheel: an entry of the plan, or a struct with its filename, cuda and arch_list.
      siblings: the package's wheels for the same platform.
      includes: as for cuda_device_library().
      **kwargs: attributes common to all rules.
    """
    cuda_device_library(name = name + "_images", src = src, hdrs = hdrs, includes = includes, arch_list = wheel.arch_list, cuda = wheel.cuda, exported = False, symbol = "cuda_fatbin", **kwargs)
    others = [_initializer(other) for other in siblings if other.filename != wheel.filename]
    source = _SOURCE.format(installed = _initializer(wheel), others = ", ".join(others + ["{}"]))
    write_file(name = name + "_source", out = name + ".cc", content = source.split("\n"), **kwargs)
    cc_library(name = name, srcs = [name + ".cc"], deps = [name + "_images", Label(":device_code")], linkstatic = True, alwayslink = True, **kwargs)
