"""What Python, numpy and torch need to run under Wine."""

from pathlib import Path

# For Wine to run once in a new prefix.
SET_UP = ("winecfg", "-v", "win10")
# For Python to run first. From 3.12 the platform module asks WMI, through a function Wine 8 lacks.
HIDE_WMI = "import sys; sys.modules['_wmi'] = None"


def environment(prefix: Path) -> dict[str, str]:
    return {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        # numpy 2 crashes on Wine's own UCRT. The rest would open dialogs or ask for downloads.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe=d;mscoree,mshtml=",
        "KMP_AFFINITY": "disabled",  # torch's OpenMP asks for what Wine lacks.
    }
