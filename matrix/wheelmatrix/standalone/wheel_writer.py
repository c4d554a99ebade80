"""Writes a wheel whose bytes depend on nothing but its files."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

PLAIN, EXECUTABLE = 0o100644, 0o100755


def write_wheel(out: Path, files: Mapping[str, tuple[bytes, int]], record_name: str) -> None:
    """`files` has each one's bytes and mode, in their order. RECORD comes after them."""
    rows = csv.writer(record := io.StringIO(), lineterminator="\n")
    for name, (data, _) in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([record_name, "", ""])
    entries = {**files, record_name: (record.getvalue().encode(), PLAIN)}
    with zipfile.ZipFile(out, "w") as wheel:
        for name, (data, mode) in entries.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
