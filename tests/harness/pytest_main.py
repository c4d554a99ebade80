"""Runs pytest on the arguments."""

import sys

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main(["-q", "-pno:cacheprovider", "--rootdir=.", *sys.argv[1:]]))
