"""Python's garbage collector, in the processes that are deceptray's own: the command's and the actors'."""

import atexit
import gc

YOUNGER_SWEEPS_PER_FULL_SWEEP = 1000  # Python's default is 10


def sweep_less_often() -> None:
    """torch and transformers make very many objects that never become garbage.

    Sweeping them takes a second while they are imported, and another at exit. Young garbage is collected as usual.
    """
    youngest, middle, _ = gc.get_threshold()
    gc.set_threshold(youngest, middle, YOUNGER_SWEEPS_PER_FULL_SWEEP)
    atexit.register(gc.freeze)
