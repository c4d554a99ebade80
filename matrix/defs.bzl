"""Declares py_wheel targets from a plan. The rules of the matrix are all in wheelmatrix."""

load("@rules_python//python:packaging.bzl", "py_wheel")
load("//platforms:targets.bzl", "TARGETS")
load(":verify_test.bzl", "verify_test")
load(":wheel_rules.bzl", "wheel_contents", "wheel_folder")

def matrix_wheel(name, wheel, files, **kwargs):
    """One py_wheel, which is skipped unless the target platform is the wheel's.

    Args:
      name: the target's name.
      wheel: an entry of the plan.
      files: from a target to its path in the wheel, or to a folder that ends in a slash.
      **kwargs: for py_wheel.
    """
    constraints = TARGETS[wheel.platform].constraints
    wheel_contents(name = name + "_contents", files = files, target_compatible_with = constraints)
    py_wheel(
        name = name,
        abi = wheel.abi_tag,
        distribution = wheel.distribution,
        platform = wheel.platform_tag,
        python_requires = ">=" + wheel.min_python,
        python_tag = wheel.python_tag,
        strip_path_prefixes = ["%s/%s_contents/" % (native.package_name(), name)],
        target_compatible_with = constraints,
        version = wheel.version,
        deps = [name + "_contents"],
        **kwargs
    )

def wheel_matrix(name, wheels, definitions, packages, pure_wheels = []):
    """A py_wheel and a test, TARGET_verify, for each wheel of the plan, and a folder of those for the target platform.

    Load it from the repository that wheel_plan() makes, which supplies all but the first and last.

    Args:
      name: the folder's name.
      wheels: the plan.
      definitions: each package's define_wheel function, by the name of its folder.
      packages: the files that the plan was made from.
      pure_wheels: other py_wheel targets to put in the folder, on every platform.
    """
    for wheel in wheels:
        siblings = [other for other in wheels if (other.folder, other.platform) == (wheel.folder, wheel.platform)]
        arguments = definitions[wheel.folder](wheel, siblings, target_compatible_with = TARGETS[wheel.platform].constraints)
        matrix_wheel(name = wheel.target, wheel = wheel, **arguments)
        verify_test(name = wheel.target + "_verify", size = "small", packages = packages, wheels = [wheel.target + ".dist"])
    for wheel in pure_wheels:
        label = native.package_relative_label(wheel)
        verify_test(name = "%s_%s_verify" % (label.package.replace("/", "_"), label.name), size = "small", wheels = [str(label) + ".dist"])
    wheel_folder(
        name = name,
        wheels = pure_wheels + select({
            Label("//platforms:is_" + platform): [wheel.target for wheel in wheels if wheel.platform == platform]
            for platform in TARGETS
        }),
    )
