"""Whether the file name, the dist-info folder, METADATA, WHEEL and RECORD agree."""

import csv
import email
import hashlib
import io
import re
from dataclasses import dataclass, field
from email.message import Message

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelmatrix.verify.archive import Archive
from wheelmatrix.verify.report import Report
from wheelmatrix.wheel_name import WheelName

_HASHES = hashlib.algorithms_guaranteed - {"md5", "sha1", "shake_128", "shake_256"}


@dataclass
class DistInfo:
    requirements: list[Requirement] = field(default_factory=list)
    requires_python: SpecifierSet = field(default_factory=SpecifierSet)
    is_purelib: bool = False


def headers(data: bytes) -> Message:
    return email.message_from_string(data.decode("utf-8", "replace"))


def check_dist_info(archive: Archive, name: WheelName, report: Report) -> DistInfo:
    tops = {path.partition("/")[0] for path in archive.sizes if "/" in path}
    folders = sorted(top for top in tops if top.endswith(".dist-info"))
    if len(folders) != 1:
        report.fault("metadata", f"it must have one .dist-info folder, but has {folders}")
        return DistInfo()
    project, _, version = folders[0].removesuffix(".dist-info").rpartition("-")
    _check_identity(project, version, folders[0], name, report)

    info = DistInfo()
    metadata, wheel, record = (f"{folders[0]}/{f}" for f in ("METADATA", "WHEEL", "RECORD"))
    for path in (metadata, wheel, record):
        if path not in archive.sizes:
            report.fault("record" if path == record else "metadata", "is missing", path)
    if metadata in archive.sizes:
        report.metadata = archive.read(metadata)
        _check_metadata(report.metadata, metadata, name, info, report)
    if wheel in archive.sizes:
        fields = headers(archive.read(wheel))
        info.is_purelib = fields.get("Root-Is-Purelib", "").strip().lower() == "true"
        _check_tags(fields, wheel, name, report)
    if record in archive.sizes:
        _check_record(archive, record, report)
    return info


def _check_identity(project: str, version: str, path: str, name: WheelName, report: Report) -> None:
    if canonicalize_name(project) != name.project:
        report.fault("metadata", f"names {project!r}, but the file name has {name.project}", path)
    try:
        agrees = Version(version) == name.version
    except InvalidVersion:
        agrees = False
    if not agrees:
        message = f"has version {version!r}, but the file name has {name.version}"
        report.fault("metadata", message, path)


def _check_metadata(
    data: bytes, path: str, name: WheelName, info: DistInfo, report: Report
) -> None:
    fields = headers(data)
    _check_identity(fields.get("Name", "").strip(), fields.get("Version", ""), path, name, report)
    try:
        data.decode()
        info.requires_python = SpecifierSet(fields.get("Requires-Python", ""))
        info.requirements = [Requirement(line) for line in fields.get_all("Requires-Dist", [])]
    except (InvalidRequirement, InvalidSpecifier, UnicodeDecodeError) as error:
        report.fault("metadata", f"installers cannot read it: {' '.join(str(error).split())}", path)
    if "Metadata-Version" not in fields:
        report.remark("metadata", "has no Metadata-Version", path)


def _check_tags(fields: Message, path: str, name: WheelName, report: Report) -> None:
    lines = [line.strip() for line in fields.get_all("Tag", [])]
    try:
        listed: set[Tag] = {tag for line in lines for tag in parse_tag(line)}
    except ValueError:
        listed = set()
    if listed != name.tags:
        named = sorted(map(str, name.tags))
        message = f"has the tags {lines}, but the file name has {named}"
        is_renamed = not all(any(_may_become(old, new) for old in listed) for new in name.tags)
        report.fault_if(is_renamed, "metadata", message, path)
    if not re.fullmatch(r"1\.\d+", fields.get("Wheel-Version", "").strip()):
        report.fault("metadata", "its Wheel-Version is not 1.x", path)


def _may_become(built: Tag, named: Tag) -> bool:
    """Installers go by the file name. Many a release narrows it, or changes linux to manylinux.

    A build that has binaries shows in them whether it fits its name.
    """
    return built.platform != "any" or built.interpreter in (named.interpreter, "py2", "py3")


def _check_record(archive: Archive, record: str, report: Report) -> None:
    try:
        rows = [row for row in csv.reader(io.StringIO(archive.read(record).decode())) if row]
    except (csv.Error, UnicodeDecodeError) as error:
        report.fault("record", f"is not CSV in UTF-8: {error}", record)
        return
    unhashed = {record, f"{record}.jws", f"{record}.p7s"}
    for row in dict.fromkeys(map(tuple, rows)):
        if len(row) != 3:
            report.fault("record", f"has a row of {len(row)} fields: {','.join(row)}", record)
        elif row[0] not in archive.sizes and not row[0].endswith("/"):
            report.fault("record", "is in RECORD, but not in the wheel", row[0])
    entries = {row[0]: row[1:] for row in rows if len(row) == 3}
    for path, size in archive.sizes.items():
        if path in unhashed:
            continue
        if path not in entries:
            report.fault("record", "is in the wheel, but not in RECORD", path)
            continue
        (algorithm, _, digest), stated_size = entries[path][0].partition("="), entries[path][1]
        if algorithm not in _HASHES:
            report.fault("record", "RECORD has no sha256 or better for it", path)
        elif archive.digest(path, algorithm) != digest.rstrip("="):
            report.fault("record", f"its {algorithm} is not the one in RECORD", path)
        elif stated_size not in ("", str(size)):
            report.fault("record", f"has {size} bytes, but RECORD says {stated_size}", path)
