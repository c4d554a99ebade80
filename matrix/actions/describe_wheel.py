"""describe_wheel.py WHEEL OUT METADATA: gives a wheel its package's own metadata.

py_wheel can write only a few fields, and must know them before the source is fetched. Of its
fields, the version and the requirements are kept.
"""

import base64
import csv
import hashlib
import io
import sys
import zipfile
from pathlib import Path


def _merge(own: str, generated: str) -> str:
    fields, _, description = own.partition("\n\n")
    kept = ["Version:", "Requires-Dist:"]
    kept += [] if "\nRequires-Python:" in fields else ["Requires-Python:"]
    lines = [
        line for line in generated.partition("\n\n")[0].splitlines() if line.startswith(tuple(kept))
    ]
    return "\n".join([fields, *lines, "", description])


def main(wheel: str, out: str, metadata: str) -> None:
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(out, "w") as new:
        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")
        (own_record,) = (e for e in old.infolist() if e.filename.endswith(".dist-info/RECORD"))
        info = own_record.filename.removesuffix("RECORD")
        root = Path(metadata).parent
        added = {
            info + path.relative_to(root).as_posix(): path.read_bytes()
            for path in sorted(root.rglob("*"))
            if path.is_file()
        }
        name = info + "METADATA"
        added[name] = _merge(added[name].decode(), old.read(name).decode()).encode()

        def write(name: str, data: bytes) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            new.writestr(entry, data, zipfile.ZIP_DEFLATED)

        for name in dict.fromkeys([*old.namelist(), *added]):
            if name != own_record.filename:
                data = added[name] if name in added else old.read(name)
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                rows.writerow([name, f"sha256={digest.decode()}", len(data)])
                write(name, data)
        rows.writerow([own_record.filename, "", ""])
        write(own_record.filename, record.getvalue().encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
