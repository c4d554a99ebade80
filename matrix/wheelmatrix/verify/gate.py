"""Runs every check on a wheel."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from wheelmatrix.errors import MatrixError
from wheelmatrix.package import Package
from wheelmatrix.settings import Settings
from wheelmatrix.verify import linking, platform_tags
from wheelmatrix.verify.archive import Archive
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.device_code import check_device_code
from wheelmatrix.verify.dist_info import check_dist_info
from wheelmatrix.verify.importing import Importer
from wheelmatrix.verify.report import Report
from wheelmatrix.verify.torch_pin import check_torch_pin
from wheelmatrix.verify.torch_symbols import check_torch_symbols
from wheelmatrix.wheel_name import WheelName


@dataclass(frozen=True)
class Gate:
    settings: Settings
    packages: Sequence[Package] = ()
    # Patterns of libraries that any wheel may need.
    allowed: Sequence[str] = ()
    importer: Importer | None = None

    def verify(self, path: Path) -> Report:
        report = Report(path.name)
        try:
            name = WheelName.parse(path.name)
            with closing(Archive(path)) as archive:
                for member, problem in archive.misplaced():
                    report.fault("archive", problem, member)
                if report.faults:
                    return report
                wheel = self._check(name, archive, report)
        except MatrixError as error:
            report.cannot_check("archive", str(error))
            return report
        if self.importer:
            self.importer.check(path, wheel, self.settings.torch_index, report)
        return report

    def _check(self, name: WheelName, archive: Archive, report: Report) -> Contents:
        package = name.package_among(self.packages)
        if self.packages and not package:
            report.notes.append("it has no package file, so its name sets the expectations")
        components = package.components if package else {}
        allowed = [*self.allowed, *(package.allowed_libraries if package else ())]

        info = check_dist_info(archive, name, report)
        wheel = Contents(name, archive, info.requirements)
        wheel.find_binaries(components.values(), report)
        targets = {t: platform_tags.target_of(t) for t in name.platform_tags if t != "any"}
        if unknown := [tag for tag, target in targets.items() if not target]:
            report.cannot_check("machine", f"there are no rules for {', '.join(unknown)}")
            return wheel
        platform_tags.check_purity(wheel, info.is_purelib, report)
        platform_tags.check_python(wheel, report)
        # Several tags for one machine name the same policy, or looser ones besides.
        strictest = sorted(filter(None, targets.values()), key=lambda t: t.glibc or (99,))
        for target in {(t.system, t.machine): t for t in reversed(strictest)}.values():
            platform_tags.check_machine(wheel, target, report)
            platform_tags.check_symbol_versions(wheel, target, report)
            linking.check_needs(wheel, target, allowed, report)
        linking.check_search_paths(wheel, report)
        linking.check_duplicates(wheel, report)
        linking.check_owners(wheel, components, report)
        check_device_code(wheel, package, self.settings, report)
        wheel.torch_pin = check_torch_pin(wheel, report)
        check_torch_symbols(wheel, self.settings.torch_index, report)
        return wheel
