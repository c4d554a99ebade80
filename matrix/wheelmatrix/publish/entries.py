"""What the catalog records of a wheel."""

import hashlib
from contextlib import closing
from pathlib import Path

from packaging.requirements import Requirement

from wheelmatrix.errors import MatrixError
from wheelmatrix.gpus import DeviceCode
from wheelmatrix.publish.catalog import Entry
from wheelmatrix.verify import Report
from wheelmatrix.verify.archive import Archive
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.dist_info import check_dist_info, headers
from wheelmatrix.verify.torch_pin import torch_range
from wheelmatrix.wheel_name import WheelName


def requirements_in(metadata: bytes) -> list[str]:
    return [str(Requirement(text)) for text in headers(metadata).get_all("Requires-Dist", [])]


def new_entry(path: Path, sha256: str, report: Report, is_planned: bool) -> Entry:
    fields, requires = headers(report.metadata), requirements_in(report.metadata)
    platform_tag = WheelName.parse(path.name).platform_tags[0]
    return Entry(
        sha256=sha256,
        size=path.stat().st_size,
        metadata_sha256=hashlib.sha256(report.metadata).hexdigest(),
        requires_python=fields.get("Requires-Python", "").strip(),
        requires_torch=str(torch_range(list(map(Requirement, requires)), platform_tag)),
        summary=fields.get("Summary", ""),
        is_planned=is_planned,
        requires=requires,
        device_code=str(report.device_code),
    )


def complete(entry: Entry, path: Path) -> None:
    """Adds what format 1 lacks. The wheel is published, so today's gate has no say over it."""
    name, report = WheelName.parse(path.name), Report(path.name)
    try:
        with closing(Archive(path)) as archive:
            check_dist_info(archive, name, report)
            wheel = Contents(name, archive, [])
            wheel.find_binaries([], report)
    except MatrixError as error:
        raise MatrixError(f"{error}; upgrading the catalog needs it, so add it again") from None
    code = DeviceCode()
    for binary in wheel.binaries:
        code |= binary.device_code
    entry.requires, entry.device_code = requirements_in(report.metadata), str(code)
