"""What torch shipped that the matrix cannot take up until a person has chosen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from packaging.version import Version

from wheelmatrix.arch import Arch, normalize
from wheelmatrix.axes import PLATFORMS, Platform
from wheelmatrix.settings import DEFAULTS_FILE, POLICY_FILE, Settings
from wheelmatrix.toolchain import toolchain

_PINS = "pterun's tools/versions.bzl and toolchain.yml"


def decisions(settings: Settings) -> list[str]:
    """They follow from the tables, so each stays on the list until it is settled."""
    return [*_new_lines(settings), *_compilers(settings), *_gpus(settings), *_pythons(settings)]


def _words(values: Iterable[object]) -> str:
    return " ".join(map(str, values))


def _policy_table(platform: Platform) -> str:
    return "arch_policy_aarch64" if platform.is_arm else "arch_policy"


def _new_lines(settings: Settings) -> Iterator[str]:
    """An older line that the defaults leave out was dropped on purpose."""
    for cuda in sorted({r.cuda for r in settings.releases if r.cuda > settings.defaults.cudas[-1]}):
        torches = _words(sorted(r.torch for r in settings.releases if r.cuda == cuda))
        text = (
            f"Build for CUDA {cuda}, which has torch {torches}? Add it to cuda in {DEFAULTS_FILE}"
        )
        if cuda not in settings.policy.compilable:
            own: defaultdict[str, set[Arch]] = defaultdict(set)
            for build, facts in settings.builds.items():
                if build.cuda == cuda:
                    own[_policy_table(build.platform)].update(facts.arch_list)
            text += f". In {POLICY_FILE}, give it compilable (see nvcc --list-gpu-code)"
            for table, arches in sorted(own.items()):
                text += f", and {table} (for torch's GPUs: {_words(normalize(arches))})"
        yield f"{text}."


def _compilers(settings: Settings) -> Iterator[str]:
    lines = {r.cuda for r in settings.releases if r.cuda >= settings.defaults.cudas[-1]}
    for cuda in sorted((lines | set(settings.defaults.cudas)) - set(toolchain().cudas)):
        yield f"Which nvcc compiles CUDA {cuda}? Pin conda-forge's or PyPI's in {_PINS}."


def _gpus(settings: Settings) -> Iterator[str]:
    lacking: defaultdict[tuple[str, Version, Arch], set[Version]] = defaultdict(set)
    for cuda, torch in settings.rows:
        for platform in PLATFORMS:
            ours = settings.policy.arch_list(platform, cuda, torch)
            for arch in settings.builds.arch_list(platform, cuda, torch) if ours else ():
                if not any(sm.major == arch.major and sm.minor <= arch.minor for sm in ours):
                    lacking[_policy_table(platform), cuda, arch.sm].add(torch)
    for (table, cuda, sm), torches in sorted(lacking.items()):
        yield (
            f"Build for sm {sm} on CUDA {cuda}, as torch {_words(sorted(torches))} does?"
            f" Add it to {table} in {POLICY_FILE}."
        )


def _pythons(settings: Settings) -> Iterator[str]:
    for python in settings.pythons:
        shipped = {
            p for row in settings.rows for p in PLATFORMS if python in settings.releases[row][p]
        }
        lacking = [p for p in PLATFORMS if p in shipped and not toolchain().has_headers(python, p)]
        if lacking:
            yield (
                f"Build for Python {python} on {', '.join(map(str, lacking))}? Once conda-forge has"
                f" it, pin it in {_PINS}, and add it to each build_matrix.python."
            )
