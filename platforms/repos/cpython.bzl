"""CPython for every version, ABI and platform, behind one repository of aliases.

  @cpython//:cp312_headers                      to compile an extension for the target platform
  @cpython//:cp312_header_files                 the same, as plain files
  @cpython//:cp312_import_library               to link it; empty except on Windows
  @cpython//:cp312_linux_aarch64_interpreter    the program
  @cpython//:cp312_linux_aarch64_files          its whole installation
  @cpython//:cp312_linux_aarch64_numpy          a numpy wheel for it
"""

load("//platforms:targets.bzl", "TARGETS", "python_tag")
load("//tools:versions.bzl", "NUMPY", "PYTHONS", "PYTHONS_ONLY_FOR")
load(":aliases.bzl", "aliases_repository")
load(":fetch.bzl", "conda_repository", "pypi_repository")

def cpython_repositories(name):
    """Declares the repositories.

    Args:
      name: the name of the one with the aliases.
    """
    aliases = {}
    for version in PYTHONS:
        header_repositories = {}
        for target in PYTHONS_ONLY_FOR.get(version, TARGETS):
            stem = "%s_%s" % (python_tag(version), target)
            python = {
                "build_file": Label(":cpython.BUILD"),
                "specs": ["python %s.* *%s" % (version.rstrip("t"), _build_suffix(version))],
                "substitutions": {"{version}": version},
                "target": target,
            }
            conda_repository(name = stem + "_headers", dependencies = False, **python)
            conda_repository(name = stem, **python)
            pypi_repository(
                name = stem + "_numpy",
                build_file = Label(":wheel_file.BUILD"),
                python = version,
                specs = [NUMPY[version]],
                target = target,
                unpack = False,
            )
            header_repositories[str(Label("//platforms:is_" + target))] = "@%s_headers" % stem
            aliases[stem + "_interpreter"] = repr("@%s//:interpreter" % stem)
            aliases[stem + "_files"] = repr("@%s//:files" % stem)
            aliases[stem + "_numpy"] = repr("@%s_numpy//:wheel" % stem)
        for part in ["header_files", "headers", "import_library"]:
            branches = {key: "%s//:%s" % (repository, part) for key, repository in header_repositories.items()}
            aliases["%s_%s" % (python_tag(version), part)] = "select(%r, no_match_error = %r)" % (branches, "conda-forge has no Python %s for this platform" % version)
    aliases_repository(name = name, aliases = aliases)

def _build_suffix(version):
    """Tells the build from PyPy's, the debug one and that of the other ABI."""
    return "_" + python_tag(version) if int(version.rstrip("t").split(".")[1]) >= 13 else "_cpython"
