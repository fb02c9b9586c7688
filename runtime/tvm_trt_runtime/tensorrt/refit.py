"""Names the weights of a refittable engine, and gives it new ones."""

from typing import Any

from ..ir import Subgraph, Tensor
from . import api
from .api import trt


def refittable_tensors(subgraph: Subgraph) -> dict[str, Tensor]:
    """The weights that have a name. TensorRT gets numbers, as names come from the user's model."""
    return {
        f"weight{index}": tensor
        for index, tensor in enumerate(subgraph.tensors())
        if tensor.weight and tensor.weight.source and tensor.weight.data.size
    }


def refit_engine(engine: Any, held: Subgraph, wanted: Subgraph) -> str | None:
    """Change an idle engine's weights. After a failure, whose reason is returned, discard it."""
    old, new = (
        {name: tensor.weight for name, tensor in refittable_tensors(each).items() if tensor.weight}
        for each in (held, wanted)
    )
    changed = {name for name in new if new[name] is not old[name]}
    if not changed:
        return None
    with api.collected_errors() as errors:
        try:
            refitter = trt.Refitter(engine, api.LOGGER)
        except (TypeError, RuntimeError) as error:
            return " ".join(errors) or str(error)
        known = set(refitter.get_all_weights())
        if lost := changed - known:
            return f"it has no place for {new[min(lost)].source!r}"
        # TensorRT may have combined a changed weight with any other, so it gets them all.
        arrays = {name: api.compact(weight.data) for name, weight in new.items()}
        is_done = all(
            refitter.set_named_weights(name, api.as_weights(array))
            for name, array in arrays.items()
            if name in known
        )
        if is_done and refitter.refit_cuda_engine():
            return None
    return " ".join(errors) or "TensorRT gave no reason"
