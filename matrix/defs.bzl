"""Declares py_wheel targets from a plan. The rules of the matrix are all in wheelmatrix."""

load("//platforms:targets.bzl", "TARGETS")
load(":own_build.bzl", "own_build_wheel")
load(":source_wheel.bzl", "source_wheel")
load(":verify_test.bzl", "verify_test")
load(":wheel_rules.bzl", "planned_py_wheel", "wheel_contents", "wheel_folder")

# The gate downloads torch's libraries when it runs, and keeps them in the user's cache.
_READS_TORCH = ["no-remote-exec", "no-sandbox", "requires-network"]

def matrix_wheel(name, wheel, files, **kwargs):
    """One py_wheel, which is skipped unless the target platform is the wheel's.

    Args:
      name: the target's name.
      wheel: an entry of the plan.
      files: from a target to its path in the wheel, or to a folder that ends in a slash.
      **kwargs: for py_wheel.
    """
    wheel_contents(name = name + "_contents", files = files, target_compatible_with = TARGETS[wheel.platform].constraints)
    prefix = "%s/%s_contents/" % (native.package_name(), name)
    planned_py_wheel(name = name, wheel = wheel, strip_path_prefixes = [prefix.lstrip("/")], deps = [name + "_contents"], **kwargs)

def wheel_matrix(name, plan, pure_wheels = []):
    """A wheel and a test, TARGET_verify, for each wheel of the plan, and a folder of those for the target platform.

    Load it from the repository that wheels.plan() makes, which supplies the plan.

    Args:
      name: the folder's name.
      plan: see wheels.bzl.
      pure_wheels: other py_wheel targets to put in the folder, on every platform.
    """
    in_folder = {wheel.target: wheel.target for wheel in plan.wheels}
    for wheel in plan.wheels:
        if wheel.own_build:
            own_build_wheel(name = wheel.target, wheel = wheel, in_repository = plan.in_repository)
        elif wheel.build:
            source_wheel(name = wheel.target, wheel = wheel, build = plan.builds[wheel.build], in_repository = plan.in_repository)
        else:
            siblings = [other for other in plan.wheels if (other.folder, other.platform) == (wheel.folder, wheel.platform)]
            arguments = plan.definitions[wheel.folder](wheel, siblings, tags = ["manual"], target_compatible_with = TARGETS[wheel.platform].constraints)
            matrix_wheel(name = wheel.target, wheel = wheel, **{key: value for key, value in arguments.items() if key != "only_if"})
            if "only_if" in arguments:
                in_folder[wheel.target] = wheel.target + "_if_built"
                native.alias(name = wheel.target + "_if_built", actual = select({arguments["only_if"]: wheel.target, "//conditions:default": Label(":no_wheel")}))
        verify_test(
            name = wheel.target + "_verify",
            size = "medium" if wheel.torch else "small",
            packages = plan.packages,
            tags = _READS_TORCH if wheel.torch else [],
            wheels = [wheel.target + ".dist"],
        )
    for wheel in pure_wheels:
        label = native.package_relative_label(wheel)
        verify_test(name = "%s_%s_verify" % (label.package.replace("/", "_"), label.name), size = "small", wheels = [str(label) + ".dist"])
    conditions = {platform: Label("//platforms:is_" + platform) for platform in TARGETS}
    wheel_folder(
        name = name,
        unbuildable = select({condition: plan.unbuildable.get(platform, []) for platform, condition in conditions.items()}),
        wheels = pure_wheels + select({
            condition: [in_folder[wheel.target] for wheel in plan.wheels if wheel.platform == platform]
            for platform, condition in conditions.items()
        }),
    )
