"""Run `harken` with a simulated GPU, and print how many of each operation ran there.

Its tensors compute on the CPU. As on a real GPU, they refuse to meet a CPU tensor or to become an
array. It changes torch for good, so it needs a process of its own.
"""

import json
import sys
from collections import Counter
from functools import partial

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from harken_offline.encoders import autoencoder

aten, counts = torch.ops.aten, Counter()
CPU = torch.device("cpu")
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        wrapper = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), dtype=values.dtype, device="simulated:0"
        )
        wrapper.contents = values
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run(operation, *args, **kwargs or {})


def run(operation, *args, **kwargs):
    counts[operation.overloadpacket.__name__] += 1
    given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    may_mix = operation is aten.copy_.default or (operation in INDEXING and not args[0].is_cpu)
    if not may_mix and any(each.is_cpu and each.ndim for each in given):
        raise RuntimeError(f"{operation} was given tensors on two devices")
    is_leaving = kwargs.get("device") == CPU
    args, kwargs = tree_map_only(GpuTensor, lambda each: each.contents, (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = CPU
    changed_in_place = {id(getattr(each, "contents", each)): each for each in given}

    def wrap(result):
        if not isinstance(result, torch.Tensor) or is_leaving:
            return result
        return changed_in_place[id(result)] if id(result) in changed_in_place else GpuTensor(result)

    return tree_map(wrap, operation(*args, **kwargs))


def copy(source, target, non_blocking=False):
    return run(aten.copy_.default, target, source)


if __name__ == "__main__":
    backend_registration._setup_privateuseone_for_python_backend("simulated")
    torch.simulated.get_amp_supported_dtype = lambda: [torch.bfloat16]
    library = torch.library.Library("aten", "IMPL")
    for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default):
        library.impl(factory, partial(run, factory), "PrivateUse1")
    library.impl(aten._copy_from.default, copy, "PrivateUse1")
    torch.autograd.set_multithreading_enabled(False)
    autoencoder.training_device = lambda: torch.device("simulated:0")

    from harken.cli import main

    status = main(sys.argv[1:])
    print(json.dumps(counts))
    sys.exit(status)
