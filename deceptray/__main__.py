"""`python -m deceptray`."""

from deceptray.cli import main

main()
