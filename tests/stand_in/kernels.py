"""PyTorch's spare device type, with kernels that hand each operation to the CPU's.

A stand-in tensor is a plain tensor whose storage points into memory that a CPU storage owns. So
modules, optimisers, autograd and `torch.save` treat it as they treat a CUDA tensor. Import this
before the process's first backward pass, which is when autograd counts its devices.
"""

import mmap
import re
import weakref
from functools import cache, partial
from importlib.resources import files

import torch
import yaml
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
SMALL = 2**14
"""The most elements of a tensor that keeps its values on a hollow card."""
aten, _CPU = torch.ops.aten, DispatchKeySet(DispatchKey.CPU)
_READS_VALUES = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_linalg_eigh"}
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "convolution", "convolution_backward"}
_TAKES_CPU_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
_CUDA_AUTOCAST = {
    "half": "linear conv2d conv1d convolution matmul mm bmm addmm baddbmm einsum "
    "scaled_dot_product_attention",
    "float": "group_norm layer_norm softmax.int exp log pow.Tensor_Scalar rsqrt sum "
    "sum.dim_IntList cumsum upsample_nearest2d upsample_bilinear2d mse_loss",
}


class Module:
    """What PyTorch asks of `torch.standin`."""

    card = None

    def is_available(self):
        return self.card is not None

    is_initialized = is_available

    def device_count(self):
        return 1

    def current_device(self):
        return 0

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def _is_in_bad_fork(self):
        return False

    def manual_seed_all(self, seed):
        pass

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def device(self, index):
        return torch.device("cpu")


module = Module()
_setup_privateuseone_for_python_backend(NAME, module)
DEVICE = torch.device(NAME, 0)


def _storage(host):
    """Of the device, on this CPU storage's memory. A card hands out blocks of 512 bytes."""
    card, size = module.card, -(-host.nbytes() // 512) * 512
    card.take(size)
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), DEVICE, host.nbytes())
    storage.host = host
    weakref.finalize(storage, card.give_back, size)
    return storage


def _point(tensor, storage, like):
    place = like.storage_offset(), like.shape, like.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *place)


def _to_device(tensor, storage=None):
    if tensor.dtype == torch.float64 and module.card.kind == "mps":
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype.")
    if tensor.is_meta and tensor.numel() > SMALL:
        # Pages that are never touched take no RAM, so what the process holds is the product's.
        pages = mmap.mmap(-1, tensor.untyped_storage().nbytes(), mmap.MAP_PRIVATE)
        storage = _storage(torch.frombuffer(pages, dtype=torch.uint8).untyped_storage())
    elif tensor.is_meta:
        tensor = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).fill_(1)
    storage = _storage(tensor.untyped_storage()) if storage is None else storage
    return _point(torch._C._acc.create_empty_tensor((0,), tensor.dtype), storage, tensor)


def _to_host(tensor):
    """The same memory as a CPU tensor."""
    host = getattr(tensor.untyped_storage(), "host", None)
    if host is None:
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    return _point(torch.empty(0, dtype=tensor.dtype), host, tensor)


def _is_hollow(tensor):
    """Whether it is large, or a part of a large one."""
    stored = tensor.untyped_storage().nbytes() // tensor.itemsize
    return module.card.hollow and not tensor.is_cpu and max(tensor.numel(), stored) > SMALL


def _to_meta(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _each(change, value):
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)([_each(change, each) for each in value])
    return torch.device("cpu") if isinstance(value, torch.device) else value


@cache
def _missing_on_a_mac():
    """PyTorch's own table of kernels says which. Those that stand in for a Mac's own are left."""
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = {e["func"].split("(")[0]: e for e in yaml.load(table.read_bytes(), yaml.CSafeLoader)}

    def missing(entry):
        kernels = entries[entry.get("structured_delegate", entry["func"].split("(")[0])]
        return not re.search("MPS|Composite", str(list(kernels.get("dispatch", ["Composite"]))))

    return {name for name, entry in entries.items() if missing(entry) and "for_cpu" not in name}


def _summed_in_fp32(op, *args, **kwargs):
    """As a GPU sums products of half-precision values. The CPU's own way is also far slower."""
    kinds = set()
    _each(lambda tensor: kinds.add(tensor.dtype), args)
    if len(kinds) > 1 or not kinds <= {torch.float16, torch.bfloat16}:
        return op(*args, **kwargs)
    return _each(lambda tensor: tensor.to(*kinds), op(*_each(Tensor.float, args), **kwargs))


def _compute(op, *args, **kwargs):
    card, name, tensors = module.card, op.__name__.partition(".")[0], []
    card.operations += 1
    card.waits += name in _READS_VALUES
    _each(tensors.append, [args, list(kwargs.values())])
    for tensor in tensors:
        index = name in _TAKES_CPU_INDICES and not tensor.is_floating_point()
        if tensor.is_cpu and tensor.ndim and not (index and args[0] is not tensor):
            raise RuntimeError(f"Expected all tensors to be on the same device in {op}.")
    if card.kind == "mps" and op.__name__.removesuffix(".default") in _missing_on_a_mac():
        raise NotImplementedError(f"{op} is not currently implemented for the MPS device.")
    if any(map(_is_hollow, tensors)):
        return _sizes_only(op, args, kwargs)
    pairs = {id(t): (t, t if t.is_cpu else _to_host(t)) for t in tensors}
    on_host = partial(_each, lambda tensor: pairs[id(tensor)][1])
    run = partial(_summed_in_fp32, op) if name in _PRODUCTS and not op._schema.is_mutable else op
    found = run(*on_host(args), **{key: on_host(value) for key, value in kwargs.items()})
    given = {id(host): own for own, host in pairs.values()}

    def back(host):
        if (own := given.get(id(host))) is None:
            return _to_device(host)
        if own.shape != host.shape:
            _point(own, _storage(host.untyped_storage()), host)
        return own

    return _each(back, found)


_SHAPES = {}


def _sizes_only(op, args, kwargs):
    meta = partial(_each, lambda t: t if t.is_cpu and not t.ndim else _to_meta(t))

    def sized():
        return op(*meta(args), **{name: meta(value) for name, value in kwargs.items()})

    if op._schema.is_mutable:
        written = kwargs.get("out", args[0])
        if "out" in kwargs and not written.numel():
            _resize(written, sized().shape)
        return written if op._schema.returns else None
    arguments = [args, list(kwargs.values())]
    key = op, repr(_each(lambda t: (t.shape, t.stride(), t.dtype), arguments)), tuple(kwargs)
    if key not in _SHAPES:
        _SHAPES[key] = sized()
        if op is aten.convolution.default or op is aten.convolution_backward.default:
            _SHAPES[key] = _each(Tensor.contiguous, _SHAPES[key])
    made = _each(_to_device, _SHAPES[key])
    if op is aten._linalg_eigh.default:
        # cuSOLVER's syevd works in twice the matrix's size.
        module.card.take(2 * args[0].nbytes)
        module.card.give_back(2 * args[0].nbytes)
    return made


def _empty(op, *args, **kwargs):
    made = op(*args, **kwargs | {"device": "cpu"})
    return _to_device(_to_meta(made) if module.card.hollow else made)


def _copy(target, source, non_blocking=False):
    card = module.card
    card.uploaded += source.nbytes * source.is_cpu
    card.downloaded += source.nbytes * target.is_cpu
    card.waits += target.is_cpu
    if not (_is_hollow(target) or _is_hollow(source)):
        (target if target.is_cpu else _to_host(target)).copy_(
            source if source.is_cpu else _to_host(source)
        )
    elif not _is_hollow(target):
        # Any values will do that are finite, and not the same all over.
        values = torch.linspace(0.1, 0.9, target.shape[-1]) if target.ndim else torch.tensor(1)
        (target if target.is_cpu else _to_host(target)).copy_(values)
    return target


def _resize(tensor, size, memory_format=None):
    fresh = torch.empty(size, dtype=tensor.dtype, memory_format=memory_format)
    same = fresh.shape == tensor.shape
    return tensor if same else _point(tensor, _storage(fresh.untyped_storage()), fresh)


def _attention(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, *, scale=None, **_):
    """CUDA keeps no n × n matrix. A Mac does when it trains."""
    trains = torch.is_grad_enabled() and any(each.requires_grad for each in (q, k, v))
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=q.dtype).masked_fill(~attn_mask, -torch.inf)
    if trains and module.card.kind == "mps":
        plain = aten._scaled_dot_product_attention_math
        return plain(q, k, v, attn_mask, dropout_p, is_causal, scale=scale)[0]
    flash = aten._scaled_dot_product_flash_attention_for_cpu
    return flash(q, k, v, dropout_p, is_causal, attn_mask=attn_mask, scale=scale)[0]


def _autocast(op, policy, *args, **kwargs):
    dtype = torch.get_autocast_dtype(NAME) if policy == "half" else torch.float32
    cast = partial(_each, lambda t: t.to(dtype) if t.is_floating_point() and not t.is_cpu else t)
    with torch._C._ExcludeDispatchKeyGuard(DispatchKeySet(DispatchKey.AutocastPrivateUse1)):
        return op(*cast(args), **{key: cast(value) for key, value in kwargs.items()})


def _named(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _register(library):
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    every = torch._C._dispatch_get_all_op_names()
    names = [n[6:] for n in every if n.startswith("aten::") and has(n, "CPU")]
    kernels = {}
    for name in [*names, "convolution", "convolution_backward"]:
        if has(f"aten::{name}", "CompositeImplicitAutograd"):
            continue
        op = _named(name)
        only_describes = op.is_view or name.startswith(("set_", "is_set_to"))
        kernels[name] = partial(op.redispatch, _CPU) if only_describes else partial(_compute, op)
    kernels |= {n: partial(_empty, _named(n)) for n in ("empty.memory_format", "empty_strided")}
    kernels |= {"copy_": _copy, "resize_": _resize, "scaled_dot_product_attention": _attention}
    for name, kernel in kernels.items():
        library.impl(name, kernel, "PrivateUse1")
    library.impl("scaled_dot_product_attention", _attention, "AutogradPrivateUse1")
    for policy, names in _CUDA_AUTOCAST.items():
        for name in names.split():
            library.impl(name, partial(_autocast, _named(name), policy), "AutocastPrivateUse1")


_LIBRARIES = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
_register(_LIBRARIES[0])
_LIBRARIES[1].fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
