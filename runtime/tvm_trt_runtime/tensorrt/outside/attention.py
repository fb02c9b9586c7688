"""Attention in a kernel of our own, which reads the heads where a matmul left them."""

import math
from dataclasses import dataclass

from ...cuda import driver, nvrtc
from ...errors import BuildError
from ...ir import Node, Tensor
from ...ir.dataflow import kind, scalar_of
from ...ir.rewriter import Editor, PassContext, rewrite
from ..build.rewrites.attention_layer import FoundAttention, attention_in, is_causal
from .kernel import VECTOR, Kernel, Launcher, View, has_whole_vectors, static_shape, viewed
from .sources import compiled

# As the matmul after attention wants it. It is its own inverse.
TOKENS_FIRST = (0, 2, 1, 3)
LARGEST_HEAD = 128
# Places have 32 bits.
_LARGEST = 1 << 30
# The side of a tensor core's product, the warps of a block, and the keys that it takes at once.
_TILE, _WARPS, _STEP = 16, 4, 64
# Enough to keep a large GPU busy.
_MANY_BLOCKS = 256


@dataclass(frozen=True)
class Attention(Kernel, name="own_attention", stored=False):
    """`p.Attention`, with scores that are scaled before the mask, which may be broadcast.

    With `is_guarded`, a query whose softmax is NaN gets zeros.
    """

    views: tuple[View, ...]
    scale: float
    causal: bool
    is_guarded: bool
    takes_turns = True

    def launcher(self) -> Launcher:
        gpu = driver.device(driver.current_device_index())
        if gpu.capability < (8, 0):
            raise BuildError("our attention needs Ampere or a later GPU")
        cubin = compiled("attention", self.macros(), gpu.architecture)
        launch = nvrtc.loaded(gpu, cubin, "attend", self.grid(), self.takes_turns)
        return Launcher(0, lambda addresses, stream: launch(addresses[:-1], stream))

    def grid(self) -> nvrtc.Grid:
        tiles, stages = self._tiles_and_stages()
        rows = _TILE * tiles * _WARPS + 2 * stages * _STEP
        return nvrtc.Grid(self._blocks(tiles), 32 * _WARPS, rows * self._pitch())

    def macros(self) -> dict[str, object]:
        samples, heads, queries, size = self.views[0].shape
        _, key_heads, keys, _ = self.views[1].shape
        tiles, stages = self._tiles_and_stages()
        sizes = {"SAMPLES": samples, "HEADS": heads, "QUERIES": queries, "KEYS": keys}
        sizes |= {"GROUP": heads // key_heads, "SIZE": size, "PITCH": self._pitch()}
        sizes |= {"WARPS": _WARPS, "TILES": tiles, "STAGES": stages, "STEP": _STEP}
        sizes |= {"HAS_MASK": len(self.views) - 3, "MASK_TOKEN": 0}
        sizes |= {"IS_CAUSAL": int(self.causal), "IS_GUARDED": int(self.is_guarded)}
        for name, view in zip(("QUERY", "KEY", "VALUE", "MASK"), self.views, strict=False):
            sizes[f"{name}_OFFSET"] = view.offset
            for axis, label in enumerate(("SAMPLE", "HEAD", "TOKEN")):
                sizes[f"{name}_{label}"] = view.strides[axis] * (view.shape[axis] > 1)
        return {**sizes, "SCALE": f"{self.scale:.9e}f"}

    def _tiles_and_stages(self) -> tuple[int, int]:
        """Two tiles share each read of the keys, but need more registers and give fewer blocks."""
        is_plain = not self.causal and not self.views[3:] and self.views[0].shape[3] <= 64
        return (2, 3) if is_plain and self._blocks(2) >= _MANY_BLOCKS else (1, 2)

    def _blocks(self, tiles: int) -> int:
        samples, heads, queries, _ = self.views[0].shape
        return samples * heads * -(-queries // (_TILE * tiles * _WARPS))

    def _pitch(self) -> int:
        """The bytes of a row in shared memory. A spare vector spreads rows over all its banks."""
        return 2 * (-(-self.views[0].shape[3] // _TILE) * _TILE + VECTOR)


@rewrite("softmax", dtype="float16")
def attention(editor: Editor[PassContext], node: Node) -> Tensor | None:
    if not (found := attention_in(editor, node)):
        return None
    shape, causal = static_shape(node.outputs[0]), is_causal(editor, found)
    masks = [] if causal else _added_masks(found)
    if masks is None or shape[-1] % VECTOR or shape[-1] > LARGEST_HEAD or 0 in shape:
        return None
    if found.fill and scalar_of(found.fill) != 0:
        return None
    heads = (found.queries, *found.narrow_keys_and_values(editor))
    operands = [viewed(editor, each, has_whole_vectors) for each in (*heads, *masks)]
    sources, views = zip(*operands, strict=True)
    if max(math.prod(static_shape(each)) for each in sources) > _LARGEST:
        return None
    kernel = Attention(views, found.scale, causal, bool(found.fill))
    result = editor.emit(kernel, sources, [shape[axis] for axis in TOKENS_FIRST])
    return editor.transpose(result, TOKENS_FIRST)


def _added_masks(found: FoundAttention) -> list[Tensor] | None:
    """None for a mask that the kernel cannot read."""
    if not found.masking:
        return []
    masking, (mask, *_) = found.masking
    keys = int(found.keys.shape[2])
    fits = kind(masking) == "add" and mask.dtype == "float16" and mask.shape[3] == keys
    return [mask] if fits and not keys % VECTOR else None
