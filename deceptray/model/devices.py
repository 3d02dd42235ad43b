"""Whether torch can use this machine's GPU. That Ray, or `nvidia-smi`, sees one is not enough."""

import re
from collections.abc import Sequence

import torch


def why_no_cuda() -> str | None:
    """The reason that a model cannot run on CUDA in this process, or None if it can."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a build without CUDA"
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} finds no NVIDIA card, or no driver that is new enough for it"
    if torch.version.hip:  # AMD's cards have other names for their kernels
        return None
    for index in range(torch.cuda.device_count()):
        if not has_kernels(torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()):
            return f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}"
    return None


def has_kernels(card: tuple[int, int], built_for: Sequence[str]) -> bool:
    """Whether a card of this compute capability can run a build of torch.

    Machine code, such as sm_86, runs on later cards of the same major version. PTX, such as compute_90, runs on every
    later card.
    """
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built_for)):
        if card >= (int(major), int(minor)) and (kind == "compute" or card[0] == int(major)):
            return True
    return False
