import sys

from wheelmatrix.cli import main

sys.exit(main())
