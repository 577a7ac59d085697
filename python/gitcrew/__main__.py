"""`python -m gitcrew` runs the binary, also where its folder isn't on the PATH."""

import os
import sys

from ._binary import find

if __name__ == "__main__":
    binary = find()
    os.execv(binary, [binary, *sys.argv[1:]])
