"""`deceptray monitor`, for `ray job submit`."""

import sys

from deceptray.cli import main

if __name__ == "__main__":
    main(["monitor", *sys.argv[1:]])
