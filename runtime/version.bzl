"""pterun's own version."""

VERSION = "0.1.0"

# In every library's SONAME. It changes only if the C API breaks.
ABI_VERSION = "0"
