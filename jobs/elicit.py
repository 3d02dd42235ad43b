"""`deceptray elicit`, for `ray job submit`."""

import sys

from deceptray.cli import main

if __name__ == "__main__":
    main(["elicit", *sys.argv[1:]])
