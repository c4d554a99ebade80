"""In place of the pterun-cuda wheel: loads the backend that the test's target names."""

import os

import pterun

pterun.load_library(os.path.abspath(os.environ["CUDA_BACKEND"]))
