"""A user's first script. It prints when each step ended."""

import json
import sys
import time

import numpy as np

import pterun

if __name__ == "__main__":
    path, inputs, device = sys.argv[1:]
    arrays = list(np.load(inputs).values())
    stamps = {"start and import": time.time()}
    program = pterun.load(path, device=device)
    stamps["load"] = time.time()
    method = program.load_method("forward")
    stamps["load_method"] = time.time()
    method(*arrays)
    stamps["call"] = time.time()
    print(json.dumps(stamps))
