"""package.yml. docs/packages.md is its reference."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmatrix.arch import ArchList
from wheelmatrix.axes import (
    PLATFORMS,
    Platform,
    Python,
    minor,
    names_release,
    parse_cuda,
    parse_platform,
    parse_python,
    parse_torch,
)
from wheelmatrix.conditions import Where, parse_condition
from wheelmatrix.errors import MatrixError, choices
from wheelmatrix.fields import Field, read_yaml
from wheelmatrix.policy import read_arch_list
from wheelmatrix.recipe import RECIPE_KEYS, Recipe, read_recipe
from wheelmatrix.releases import Release
from wheelmatrix.settings import Settings
from wheelmatrix.stable_abi import StableAbi, read_stable_abi

_ARCH_KEYS = ("arch_list", "arch_list_by_cuda", "arch_list_aarch64", "arch_list_by_cuda_aarch64")
_OPTIONAL_KEYS = ("cuda", "links_torch", "links_python", "build_matrix", "min_pytorch", *_ARCH_KEYS)
_GATE_KEYS = ("allowed_libraries", "components")
_MATRIX_KEYS = ("platforms", "cuda", "torch", "python")

V = TypeVar("V", bound=Version)


@dataclass(frozen=True)
class Package:
    path: Path
    name: str
    version: Version
    has_cuda: bool
    links_torch: bool
    links_python: bool
    platforms: tuple[Platform, ...]
    min_pytorch: Version | None = None
    stable_abi: StableAbi = field(default_factory=StableAbi)
    # From build_matrix. Empty means all.
    cudas: tuple[Version, ...] = ()
    torches: tuple[Version, ...] = ()
    pythons: tuple[Python, ...] = ()
    # For the gate: patterns of libraries that it need not ship, and a symbol of each component.
    allowed_libraries: tuple[str, ...] = ()
    components: Mapping[str, str] = field(default_factory=dict, compare=False)
    # What replaces the policy's lists, by CUDA line.
    x86_arch_lists: Mapping[Version, ArchList] = field(default_factory=dict, compare=False)
    arm_arch_lists: Mapping[Version, ArchList] = field(default_factory=dict, compare=False)
    # With both branches of each `if`. None if a wheel.bzl says what its wheels hold.
    recipe: Recipe | None = field(default=None, compare=False)
    recipe_for: Callable[[Where], Recipe | None] = field(default=lambda _: None, compare=False)
    # Those that its recipe names. Only read_packages() fills this in.
    siblings: tuple["Package", ...] = field(default=(), compare=False)

    @property
    def uses_limited_api(self) -> bool:
        extensions = self.recipe.extensions if self.recipe else ()
        words = (word for e in extensions for word in (*e.defines, *e.cxx_flags, *e.nvcc_flags))
        return any(word.removeprefix("-D").startswith("Py_LIMITED_API") for word in words)

    def why_not(self, release: Release, platform: Platform) -> str | None:
        """The package's own reason to leave a row of the grid out, if it has one."""
        if self.min_pytorch and release.torch < self.min_pytorch:
            return f"min_pytorch is {self.min_pytorch}"
        if self.stable_abi.torch and release.torch < self.stable_abi.torch:
            return f"stable_abi.torch is {self.stable_abi.torch}"
        if self.cudas and release.cuda not in self.cudas:
            return f"build_matrix.cuda does not list {release.cuda}"
        if self.torches and not any(names_release(torch, release.torch) for torch in self.torches):
            return f"build_matrix.torch does not list {minor(release.torch)}"
        recipe = self.recipe_for(Where(platform, *release))
        return why_dependencies_refuse((recipe and recipe.dependencies) or (), release)


def why_dependencies_refuse(dependencies: Iterable[Requirement], release: Release) -> str | None:
    for needed in dependencies:
        is_torch = canonicalize_name(needed.name) == "torch" and not needed.marker
        if is_torch and release.torch not in needed.specifier:
            return f"its dependencies ask for {needed}"
    return None


def read_packages(folder: Path, settings: Settings) -> list[Package]:
    """Every FOLDER/*/package.yml, in order of name."""
    if not folder.is_dir():
        raise MatrixError(f"there is no folder {folder}; give the packages' with --packages")
    packages: dict[str, Package] = {}
    for path in sorted(folder.glob("*/[Pp]ackage.y*ml*")):
        if path.name != "package.yml":
            if path.with_name("package.yml").exists():
                continue
            raise MatrixError(f"{path} would be ignored; name it package.yml")
        package = read_package(path, settings)
        if (first := packages.setdefault(canonicalize_name(package.name), package)) is not package:
            raise MatrixError(f"{path}: name: {first.path} is named {first.name} too; rename one")
    if not packages:
        raise MatrixError(f"{folder} has no packages; each is a subfolder with a package.yml")
    return [_with_siblings(name, packages, ()) for name in sorted(packages)]


def _with_siblings(name: str, packages: Mapping[str, Package], above: tuple[str, ...]) -> Package:
    package = packages[name]
    names = dict.fromkeys(package.recipe.siblings if package.recipe else ())
    for sibling in names:
        if sibling not in packages:
            known = choices(sibling, packages)
            raise MatrixError(f"{package.path}: siblings: there is no package {sibling}; {known}")
        if sibling in (chain := (*above, name)):
            raise MatrixError(f"{package.path}: siblings: {' needs '.join([*chain, sibling])}")
    siblings = (_with_siblings(sibling, packages, (*above, name)) for sibling in names)
    return replace(package, siblings=tuple(siblings))


def _recipes(
    fields: dict[str, Field], axes: Collection[str], settings: Settings
) -> Callable[[Where | None], Recipe | None]:
    """For a cell; or, given None, with both branches of each `if`."""
    conditions = {}

    @cache
    def read(where: Where | None) -> Recipe | None:
        def judge(text: str) -> tuple[bool, ...]:
            if text not in conditions:
                conditions[text] = parse_condition(text, axes)
            return (conditions[text](where),) if where else (True, False)

        if where and (read(None) is None or not conditions):
            return read(None)
        judged = {
            k: replace(f, judge=judge, is_for_every_cell=not where) for k, f in fields.items()
        }
        return read_recipe(judged, "cuda" in axes, settings.policy.compilable)

    return read


def read_package(path: Path, settings: Settings) -> Package:
    fields = read_yaml(path).record(
        required=["name", "version"],
        optional=(*_OPTIONAL_KEYS, "stable_abi", *_GATE_KEYS, *RECIPE_KEYS),
        hints=dict.fromkeys(_MATRIX_KEYS, "it belongs under build_matrix, indented"),
    )
    matrix = {}
    if "build_matrix" in fields:
        hints = dict.fromkeys(_OPTIONAL_KEYS, "it belongs at the top level, not indented")
        matrix = fields["build_matrix"].record(optional=_MATRIX_KEYS, hints=hints)

    def flag(key: str, default: bool) -> bool:
        return fields[key].boolean() if key in fields else default

    def axis(key: str, parse: Callable[[str], V]) -> tuple[V, ...]:
        return matrix[key].values(parse) if key in matrix else ()

    has_cuda = flag("cuda", True)
    links_torch = flag("links_torch", has_cuda)
    if not has_cuda:
        unused = [fields.get(key) for key in ("min_pytorch", *_ARCH_KEYS)]
        unused += [
            matrix.get("cuda"),
            matrix.get("torch"),
            fields["links_torch"] if links_torch else None,
        ]
        for needless in filter(None, unused):
            needless.fail("has no meaning with `cuda: false`; remove one of the two")

    platforms = matrix["platforms"].values(parse_platform) if "platforms" in matrix else None
    allowed = fields.get("allowed_libraries")
    components = fields["components"].mapping(str) if "components" in fields else {}
    axes = ["platform", *["cuda"] * has_cuda, *["torch"] * links_torch]
    recipe = (recipe_for := _recipes(fields, axes, settings))(None)
    links_python = flag("links_python", links_torch or recipe is not None)
    if recipe and recipe.is_fast and not links_python:
        fields["links_python"].fail("must be true with `extensions`, which are Python's modules")
    package = Package(
        path=path,
        name=fields["name"].value(_parse_name),
        version=fields["version"].value(_parse_version),
        has_cuda=has_cuda,
        links_torch=links_torch,
        links_python=links_python,
        platforms=tuple(p for p in PLATFORMS if p in (platforms or settings.defaults.platforms)),
        min_pytorch=fields["min_pytorch"].value(parse_torch) if "min_pytorch" in fields else None,
        stable_abi=read_stable_abi(fields.get("stable_abi"), links_python, links_torch),
        cudas=axis("cuda", _one_of(parse_cuda, settings.defaults.cudas, "CUDA line")),
        torches=axis("torch", _one_of(parse_torch, [row.torch for row in settings.rows], "torch")),
        pythons=axis("python", _one_of(parse_python, settings.pythons, "Python")),
        allowed_libraries=allowed.values(str) if allowed else (),
        components={name: symbol.value(str) for name, symbol in components.items()},
        recipe=recipe,
        recipe_for=recipe_for,
    )
    return replace(
        package,
        x86_arch_lists=_read_overrides(package, fields, settings, on_arm=False),
        arm_arch_lists=_read_overrides(package, fields, settings, on_arm=True),
    )


def _read_overrides(
    package: Package, fields: dict[str, Field], settings: Settings, on_arm: bool
) -> dict[Version, ArchList]:
    policy = settings.policy
    suffix, lines = ("_aarch64", policy.aarch64) if on_arm else ("", policy.x86)
    overrides = {}
    if by_cuda := fields.get(f"arch_list_by_cuda{suffix}"):
        parse_line = _one_of(parse_cuda, settings.defaults.cudas, "CUDA line")
        for cuda, arches in by_cuda.mapping(parse_line).items():
            overrides[cuda] = read_arch_list(arches, [cuda], policy.compilable)
    if for_all := fields.get(f"arch_list{suffix}"):
        # Only the lines that will really use this list have to be able to compile it.
        platforms = [platform for platform in package.platforms if platform.is_arm == on_arm]
        built = {r.cuda for r in settings.rows for p in platforms if not package.why_not(r, p)}
        wanted = {arch.sm for arch in read_arch_list(for_all, [], policy.compilable)}
        for cuda in sorted((built & lines.keys()) - overrides.keys()):
            # Or each new CUDA line would break the files that make an exception of its major.
            earlier = [line for line in overrides if line.major == cuda.major and line < cuda]
            able = set(policy.compilable.get(cuda, ()))
            if earlier and not wanted <= able and {a.sm for a in overrides[max(earlier)]} <= able:
                overrides[cuda] = overrides[max(earlier)]
        cudas = sorted((built & lines.keys()) - overrides.keys())
        advice = f", or give that line its own list in arch_list_by_cuda{suffix}"
        overrides |= dict.fromkeys(cudas, read_arch_list(for_all, cudas, policy.compilable, advice))
    return overrides


def _one_of(parse: Callable[[str], V], known: Collection[V], noun: str) -> Callable[[str], V]:
    def parse_known(text: str) -> V:
        version = parse(text)
        names = operator.eq if isinstance(version, Python) else names_release
        if not any(names(version, candidate) for candidate in known):
            raise ValueError(f"unknown {noun} {text}; {choices(str(version), sorted(set(known)))}")
        return version

    return parse_known


def _parse_name(text: str) -> str:
    try:
        canonicalize_name(text, validate=True)
    except ValueError:
        raise ValueError(f"{text!r} is not a package name; use letters, digits, - and _") from None
    return text


def _parse_version(text: str) -> Version:
    try:
        version = Version(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a version; write it like 1.2.0") from None
    if version.local:
        raise ValueError(f"each wheel gets its own +part; write just {version.public}")
    return version
