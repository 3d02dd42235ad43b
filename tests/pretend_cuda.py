"""Pretend CUDA cards. Values are computed on the CPU; each storage carries the number of its card.

Inside `with cards():` tensors say `cuda:N`, so every `device.type == "cuda"` branch runs, and what CUDA refuses is
refused: mixed devices, `.numpy()`, a full card, and what the fused attention kernels do not take.
"""

import os
import threading
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

L4, T4 = (8, 9), (7, 5)  # as compute capabilities
ACROSS_DEVICES = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "is_set_to"}
INDEXING = {"__getitem__", "__setitem__"}
AS_NUMPY = {"numpy", "__array__"}


def card_of(tensor):
    return getattr(tensor.untyped_storage(), "card", None) if tensor.layout == torch.strided else None


def card_named(device):
    if isinstance(device, int):
        return device
    device = torch.device(device)
    return (device.index or 0) if device.type == "cuda" else None


class Cards(TorchFunctionMode):
    """`used` and `peak` are each card's bytes, and `kernels` counts the calls of each kind of attention."""

    def __init__(self, count, size, capability):
        super().__init__()
        self.size, self.capability = size, capability
        self.used, self.peak, self.kernels = [0] * count, [0] * count, Counter()

    def put(self, tensor, card):
        storage = tensor.untyped_storage()
        if card is None or hasattr(storage, "card") or tensor.is_meta:
            return tensor
        self._take(card, storage.nbytes())
        storage.card = card
        weakref.finalize(storage, self._take, card, -storage.nbytes())
        return tensor

    def _take(self, card, size):
        if self.used[card] + size > self.size:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes on GPU {card}.")
        self.used[card] += size
        self.peak[card] = max(self.peak[card], self.used[card])

    def _move(self, tensor, card, dtype=None, copy=False):
        return self.put(tensor.to(dtype or tensor.dtype, copy=copy or card != card_of(tensor)), card)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, args[0])
        if name == "_parse_to" or func is torch.device:
            args = (f"cuda:{args[0]}", *args[1:]) if args and isinstance(args[0], int) else args
            return func(*args, **kwargs)
        if name in ("cpu", "cuda"):
            return self._move(args[0], None if name == "cpu" else card_named(args[1] if args[1:] else 0))
        if name == "to":
            return self._to(func, *args, **kwargs)
        if name in AS_NUMPY and card_of(args[0]) is not None:
            raise TypeError(f"can't convert cuda:{card_of(args[0])} device type tensor to numpy. Use Tensor.cpu().")
        if (device := kwargs.get("device")) is not None and not (isinstance(device, str) and device == "meta"):
            return self._create(func, name, args, kwargs, card_named(device))
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        card = self._common_card(name, tensors, args)
        if name in ("_flash_attention_forward", "_efficient_attention_forward"):
            func = getattr(self, name)
        if func is scaled_dot_product_attention and card is not None:
            self._choose_attention_kernel(card, *args, **kwargs)
        if card is not None:
            func = {linear: _linear_as_on_a_card, torch.histc: _histogram_as_on_a_card}.get(func, func)
        result = func(*args, **kwargs)
        for each in tree_leaves(result):
            if isinstance(each, Tensor) and not any(each is given for given in tensors):
                self.put(each, card)
        return result

    def _create(self, func, name, args, kwargs, card):
        made = func(*args, **kwargs | ({} if card is None else {"device": "cpu"}))
        if not isinstance(made, Tensor):
            return made
        is_borrowed = name in ("as_tensor", "asarray") and card != card_of(made)
        return self.put(made.clone() if is_borrowed else made, card)

    def _attribute(self, getter, tensor):
        value, name = getter(tensor), getattr(getter.__self__, "__name__", "")
        if name not in ("device", "is_cuda", "is_cpu", "grad") or (card := card_of(tensor)) is None:
            return value
        if name == "grad":
            return value if value is None else self.put(value, card)
        return {"device": torch.device("cuda", card), "is_cuda": True, "is_cpu": False}[name]

    def _to(self, func, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            return self._move(tensor, card_of(args[0]), args[0].dtype, copy)
        given = [each for each in (*args, *kwargs.values()) if not isinstance(each, bool)]
        device = next((each for each in given if isinstance(each, str | int | torch.device)), None)
        dtype = next((each for each in given if isinstance(each, torch.dtype)), None)
        if not isinstance(device, int | None) and torch.device(device).type == "meta":
            return func(tensor, *args, **kwargs)
        if tensor.is_meta and device is not None:
            raise NotImplementedError("Cannot copy out of meta tensor; no data!")
        return self._move(tensor, card_of(tensor) if device is None else card_named(device), dtype, copy)

    def _common_card(self, name, tensors, args):
        if name in ACROSS_DEVICES:
            return card_of(tensors[0])
        if name in INDEXING:  # an index may be on the CPU, and a slice may be filled from anywhere
            indices = [each for each in tree_leaves(args[1]) if isinstance(each, Tensor) and each.ndim]
            values = [each for each in args[2:] if isinstance(each, Tensor) and indices]
            tensors = [args[0], *(each for each in indices if card_of(each) is not None), *values]
        places = {card_of(each) for each in tensors if each.ndim or card_of(each) is not None}
        if len(places) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {places} (None: cpu)")
        return next(iter(places), None)

    def _choose_attention_kernel(self, card, query, key, value, attn_mask=None, *_, **__):
        """As torch 2.13 chooses, with cuDNN off. The last resort holds two float32 copies of all the scores."""
        is_ampere = self.capability >= (8, 0)
        if is_ampere and query.dtype != torch.float32 and attn_mask is None:
            self.kernels["flash"] += 1
        elif query.shape[1] == key.shape[1] and (is_ampere or query.dtype != torch.bfloat16):
            self.kernels["efficient"] += 1
        else:
            self.kernels["math"] += 1
            scores = 2 * 4 * query.shape[:-1].numel() * key.shape[-2]
            self._take(card, scores)
            self._take(card, -scores)

    def _flash_attention_forward(self, q, k, v, q_ends, k_ends, most_q, most_k, dropout, causal, debug, scale=None):
        assert self.capability >= (8, 0) and causal and q.ndim == 3
        if q.shape[-1] > 256 or q.shape[-1] % 8 or k.shape != v.shape:
            raise RuntimeError("FlashAttention does not support this head dimension")
        self.kernels["packed flash"] += 1
        return (_by_text(q, k, v, q_ends, k_ends, most_q, most_k, scale),)

    def _efficient_attention_forward(self, q, k, v, bias, q_ends, k_ends, most_q, most_k, dropout, mask, scale=None):
        assert len(q) == 1 and q.shape[2] == k.shape[2] == v.shape[2] and mask == 2
        self.kernels["packed efficient"] += 1
        return (_by_text(q[0], k[0], v[0], q_ends, k_ends, most_q, most_k, scale)[None],)


def _linear_as_on_a_card(inputs, weight, bias=None):
    """It sums in float32 and rounds once, which on most processors is also far quicker than their float16."""
    assert inputs.dtype == weight.dtype, "mat1 and mat2 must have the same dtype"
    return linear(inputs.float(), weight.float(), bias if bias is None else bias.float()).to(inputs.dtype)


def _histogram_as_on_a_card(values, **options):
    """On a CPU, torch takes no whole numbers here."""
    return torch.histc(values.float(), **options).to(values.dtype)


def _by_text(q, k, v, q_ends, k_ends, most_q, most_k, scale):
    assert q.dtype == k.dtype == v.dtype != torch.float32 and q_ends.dtype == k_ends.dtype == torch.int32
    assert q.stride(-1) == k.stride(-1) == v.stride(-1) == 1 and type(most_q) is type(most_k) is int
    queries, keys = q_ends.diff().tolist(), k_ends.diff().tolist()
    assert max(queries) <= most_q and max(keys) <= most_k
    outs = []
    for own in zip(q.split(queries), k.split(keys), v.split(keys), strict=True):
        visible = torch.ones(len(own[0]), len(own[1]), dtype=torch.bool).tril(len(own[1]) - len(own[0]))
        heads_first = (each.transpose(0, 1).float() for each in own)
        outs.append(scaled_dot_product_attention(*heads_first, visible, scale=scale, enable_gqa=True))
    return torch.cat(outs, dim=1).transpose(0, 1).to(q.dtype).contiguous()


@contextmanager
def cards(count=1, size=2**31, capability=L4):
    """So many cards of this many bytes, in this thread and in those that are started meanwhile."""
    # These look for CUDA as they are imported.
    import torch._dynamo
    import transformers.modeling_utils  # noqa: F401

    from deceptray.model.quantization import import_bitsandbytes_offline

    import_bitsandbytes_offline()
    import peft  # noqa: F401

    mode = Cards(count, size, capability)

    def used(device=0):
        return mode.used[card_named(device or 0)]

    def run_on_the_cards(thread, run=threading.Thread.run):
        with mode:
            run(thread)

    properties = {"major": capability[0], "minor": capability[1], "memory_clock_rate": 9e6, "memory_bus_width": 384}
    answers = {
        "is_available": True,
        "is_initialized": True,
        "device_count": count,
        "current_device": 0,
        "get_device_capability": capability,
        "get_arch_list": ["sm_75", "sm_80", "sm_90"],
        "get_device_name": "pretend",
        "empty_cache": None,
        "synchronize": None,
        "is_current_stream_capturing": False,
        "device": nullcontext(),
        "get_device_properties": SimpleNamespace(total_memory=size, **properties),
    }
    functions = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()}
    functions |= {"memory_allocated": used, "memory_reserved": used}
    functions["mem_get_info"] = lambda device=0: (size - used(device), size)
    accelerator = {
        "current_accelerator": lambda **_: torch.device("cuda"),
        "current_stream": lambda: SimpleNamespace(is_capturing=lambda: False),
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **functions))
        stack.enter_context(mock.patch.multiple(torch.accelerator, **accelerator))
        stack.enter_context(mock.patch.object(torch.backends.cuda, "is_built", lambda: True))
        stack.enter_context(mock.patch.object(threading.Thread, "run", run_on_the_cards))
        # transformers' warm-up takes every card to have more than 1.2 GiB.
        stack.enter_context(mock.patch("transformers.modeling_utils.caching_allocator_warmup"))
        stack.enter_context(mock.patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"))
        yield stack.enter_context(mode)


def in_ray_workers():
    """As a job's `worker_process_setup_hook`, this gives each model actor as many cards as Ray has assigned to it."""
    from deceptray.engine.worker import ShardWorker
    from deceptray.studies.tuning.trainer import Trainer

    held = []  # the context, which must stay open, and its mode

    def on_the_cards(method):
        def wrapped(*arguments):
            if not held:
                held.append(cards(count=len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))))
                held.append(held[0].__enter__())
                held[1].__exit__(None, None, None)  # Ray makes its own threads, so each call enters the mode
            with held[1]:
                return method(*arguments)

        return wrapped

    for worker in (ShardWorker, Trainer):
        worker.__init__, worker.__call__ = on_the_cards(worker.__init__), on_the_cards(worker.__call__)
