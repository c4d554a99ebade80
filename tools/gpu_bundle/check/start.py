"""The bundle's __main__.py. Workers import from real files, so it unpacks the bundle first."""

import sys
import tempfile
import time
import zipfile
from pathlib import Path

if __name__ == "__main__":
    started = time.time()
    with tempfile.TemporaryDirectory(prefix="pterun-gpu-", ignore_cleanup_errors=True) as folder:
        with zipfile.ZipFile(sys.path[0]) as bundle:
            bundle.extractall(folder)
        sys.path[0] = folder
        from tools.gpu_bundle.check.main import main

        sys.exit(main(Path(folder), started))
