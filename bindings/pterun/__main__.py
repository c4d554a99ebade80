import sys

from pterun.cli import main

sys.exit(main())
