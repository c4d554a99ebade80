"""Runs every check on a wheel."""

import fnmatch
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelmatrix.errors import MatrixError
from wheelmatrix.package import Package
from wheelmatrix.settings import Settings
from wheelmatrix.stable_abi import StableAbi
from wheelmatrix.verify import owners, platform_tags
from wheelmatrix.verify.archive import Archive
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.cuda_major import check_cuda_major
from wheelmatrix.verify.device_code import check_device_code
from wheelmatrix.verify.dist_info import check_dist_info
from wheelmatrix.verify.headers import check_headers, check_impostors
from wheelmatrix.verify.importing import Importer, Imports
from wheelmatrix.verify.installing import check_installing
from wheelmatrix.verify.loading import find_loads
from wheelmatrix.verify.modules import check_modules, check_own_imports
from wheelmatrix.verify.needs import check_needs
from wheelmatrix.verify.platform_tags import Target
from wheelmatrix.verify.python_api import check_python_api
from wheelmatrix.verify.report import Finding, Report
from wheelmatrix.verify.search_paths import check_search_paths
from wheelmatrix.verify.torch_pin import check_torch_pin
from wheelmatrix.verify.torch_symbols import check_torch_symbols
from wheelmatrix.verify.undefined import check_undefined
from wheelmatrix.wheel_name import WheelName

_ABOUT_LOADING = (
    "binary",
    "loader",
    "machine",
    "needed",
    "python",
    "purelib",
    "symbols",
    "undefined",
)


@dataclass(frozen=True)
class Gate:
    settings: Settings
    packages: Sequence[Package] = ()
    # Patterns of libraries that any wheel may need.
    allowed: Sequence[str] = ()
    importer: Importer | None = None
    # Whether what is untidy fails too.
    is_strict: bool = False
    # Patterns of symbols that the program which loads a library defines.
    allowed_symbols: Sequence[str] = ()

    def verify(self, path: Path) -> Report:
        return self.verify_all([path])[0]

    def verify_all(self, paths: Sequence[Path]) -> list[Report]:
        """Imports share their requirements only within one call."""
        if not self.importer:
            return [self._inspect(path, None) for path in paths]
        with self.importer.collecting(self.settings.torch_index) as imports:
            return [self._inspect(path, imports) for path in paths]

    def _inspect(self, path: Path, imports: Imports | None) -> Report:
        report = Report(path.name)
        try:
            name = WheelName.parse(path.name)
            with closing(Archive(path)) as archive:
                for member, problem in archive.misplaced():
                    report.fault("archive", problem, member)
                if report.faults:
                    return report
                wheel = self._check(name, archive, report)
                _excuse_incidental_files(wheel, report)
        except MatrixError as error:
            report.cannot_check("archive", str(error))
            return report
        if self.is_strict:
            report.faults, report.untidy = report.faults + report.untidy, []
        if imports:
            imports.add(path, wheel, report)
        return report

    def _check(self, name: WheelName, archive: Archive, report: Report) -> Contents:
        package = name.package_among(self.packages)
        if self.packages and not package:
            report.notes.append("it has no package file, so its name sets the expectations")
        components = package.components if package else {}
        promise = package.stable_abi if package else StableAbi()
        allowed = [*self.allowed, *(package.allowed_libraries if package else ())]

        info = check_dist_info(archive, name, report)
        wheel = Contents(name, archive, info.requirements, info.requires_python)
        check_installing(wheel, report)
        lenders = [p for p in self.packages if wheel.requires(canonicalize_name(p.name))]
        borrowed = [symbol for lender in lenders for symbol in lender.components.values()]
        wheel.find_binaries([*components.values(), *borrowed], report)
        targets = {t: platform_tags.target_of(t) for t in name.platform_tags if t != "any"}
        if unknown := [tag for tag, target in targets.items() if not target]:
            report.cannot_check("machine", f"there are no rules for {', '.join(unknown)}")
            return wheel
        for binary in wheel.binaries:
            for pattern in self.allowed_symbols:
                binary.imports.difference_update(fnmatch.filter(binary.imports, pattern))
        platform_tags.check_purity(wheel, info.is_purelib, report)
        check_impostors(wheel, report)
        check_own_imports(wheel, report)
        check_search_paths(wheel, report)
        owners.check_duplicates(wheel, report)
        owners.check_components(wheel, components, report)
        owners.check_borrowed_components(wheel, lenders, report)
        owners.check_copied_libraries(wheel, report)
        check_device_code(wheel, package, self.settings, report)
        wheel.torch_pin = check_torch_pin(wheel, promise, report)
        check_cuda_major(wheel, report)
        for target in platform_tags.targets_to_check(filter(None, targets.values())):
            self._check_loading(wheel, target, allowed, promise, report)
        return wheel

    def _check_loading(
        self,
        wheel: Contents,
        target: Target,
        allowed: Sequence[str],
        promise: StableAbi,
        report: Report,
    ) -> None:
        binaries = platform_tags.check_machine(wheel, target, report)
        loads = list(find_loads(binaries))
        platform_tags.check_symbol_versions(wheel, target, binaries, report)
        check_headers(wheel, target, loads, report)
        check_modules(wheel, target, binaries, report)
        check_needs(wheel, target, loads, allowed, report)
        check_python_api(wheel, loads, promise, report)
        for_torch = check_undefined(wheel, target, loads, report)
        check_torch_symbols(wheel, for_torch, self.settings.torch_index, report)


def _excuse_incidental_files(wheel: Contents, report: Report) -> None:
    def is_excused(finding: Finding) -> bool:
        is_about_loading = finding.check in _ABOUT_LOADING
        return bool(is_about_loading and finding.file and wheel.is_incidental(finding.file))

    for findings in (report.faults, report.unchecked):
        report.untidy += filter(is_excused, findings)
        findings[:] = [finding for finding in findings if not is_excused(finding)]
