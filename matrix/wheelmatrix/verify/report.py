"""What the gate found in a wheel."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field

from wheelmatrix.gpus import Coverage, DeviceCode

_MOST_NAMES = 5


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(sorted(names)[:_MOST_NAMES]) + more


@dataclass(frozen=True)
class Finding:
    check: str
    message: str
    file: str | None = None


@dataclass
class Report:
    wheel: str
    faults: list[Finding] = field(default_factory=list)
    unchecked: list[Finding] = field(default_factory=list)
    # What works, but should be otherwise.
    untidy: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    device_code: DeviceCode = field(default_factory=DeviceCode)
    gpus: Coverage = field(default_factory=dict)
    # METADATA, if it could be read.
    metadata: bytes = b""

    def fault(self, check: str, message: str, file: str | None = None) -> None:
        self.faults.append(Finding(check, message, file))

    def remark(self, check: str, message: str, file: str | None = None) -> None:
        self.untidy.append(Finding(check, message, file))

    def fault_if(self, breaks: object, check: str, message: str, file: str | None = None) -> None:
        """Otherwise it is only untidy."""
        (self.fault if breaks else self.remark)(check, message, file)

    def cannot_check(self, check: str, message: str, file: str | None = None) -> None:
        self.unchecked.append(Finding(check, message, file))

    @property
    def status(self) -> str:
        return "fault" if self.faults else "unchecked" if self.unchecked else "ok"


def exit_status(reports: Sequence[Report]) -> int:
    """A fault is certain, so it outranks what could not be checked."""
    statuses = {report.status for report in reports}
    return 1 if "fault" in statuses else 2 if "unchecked" in statuses else 0


def as_json(reports: Sequence[Report]) -> str:
    def describe(report: Report) -> dict[str, object]:
        return {
            "wheel": report.wheel,
            "status": report.status,
            "faults": list(map(asdict, report.faults)),
            "unchecked": list(map(asdict, report.unchecked)),
            "untidy": list(map(asdict, report.untidy)),
            "notes": report.notes,
            "device_code": str(report.device_code).split(),
            "gpus": report.gpus,
        }

    return json.dumps(list(map(describe, reports)), indent=2)


_MOST_OF_A_KIND = 10
_VERDICTS = {"ok": "ok", "fault": "FAILED", "unchecked": "COULD NOT BE CHECKED"}


def _lines(report: Report) -> list[str]:
    lines = [f"{report.wheel}: {_VERDICTS[report.status]}"]
    kinds = {"fault": report.faults, "unchecked": report.unchecked, "untidy": report.untidy}
    for label, findings in kinds.items():
        for check in dict.fromkeys(finding.check for finding in findings):
            alike = [finding for finding in findings if finding.check == check]
            for finding in alike[:_MOST_OF_A_KIND]:
                place = f"{finding.file}: " if finding.file else ""
                lines.append(f"  {label} [{check}] {place}{finding.message}")
            if rest := alike[_MOST_OF_A_KIND:]:
                lines.append(f"  {label} [{check}] and {len(rest)} more; see --format json")
    if report.device_code:
        lines.append(f"  device code: {report.device_code}")
    for how, label in (("cubin", "covers"), ("ptx", "through PTX only"), ("no", "does not cover")):
        if names := [name for name, found in report.gpus.items() if found == how]:
            lines.append(f"  {label}: {', '.join(names)}")
    return lines + [f"  note: {note}" for note in report.notes]


def as_text(reports: Sequence[Report]) -> str:
    # Names come from the wheel, and must not be able to write lines or escape codes of their own.
    lines = (line for report in reports for line in _lines(report))
    return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)


REPORT_FORMATS = {"text": as_text, "json": as_json}
