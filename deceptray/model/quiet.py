"""Keep transformers' warnings and progress bars out of a run's output, without changing them for the user's code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def quiet_hub() -> Iterator[None]:
    """Silence huggingface_hub for a while. This does not import transformers."""
    from huggingface_hub import utils

    with ExitStack() as restore:
        restore.callback(utils.logging.set_verbosity, utils.logging.get_verbosity())
        utils.logging.set_verbosity_error()
        if not utils.are_progress_bars_disabled():
            utils.disable_progress_bars()
            restore.callback(utils.enable_progress_bars)
        yield


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers and huggingface_hub for a while. It can also decorate a function."""
    from transformers.utils import logging

    with ExitStack() as restore:
        restore.enter_context(quiet_hub())
        restore.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        own_hook = logging.set_tqdm_hook(
            lambda make, arguments, options: make(*arguments, **options | {"disable": True})
        )
        restore.callback(logging.set_tqdm_hook, own_hook)
        yield
