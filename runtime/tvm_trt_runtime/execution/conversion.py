"""The precision that the variables of TVM's own integration ask of a library as it loads."""

from collections.abc import Callable
from dataclasses import dataclass

from ..buffers import Executor
from ..config import CALIBRATION_CALLS, USE_FP16, USE_INT8, count, switch, warn_of_unknown
from ..errors import OptionsError
from ..format.bundle import Manifest
from ..ir import Subgraph
from ..system.notices import warn_once

# The key, among a manifest's options, of a library that asks for INT8 as `USE_INT8` does.
USE_UINT8 = "use_uint8"

MakeExecutor = Callable[[Subgraph], Executor]


@dataclass(frozen=True)
class Conversion:
    """What is asked of a library's float32 subgraphs as it loads."""

    fp16: bool = False
    # If not 0, quantize to INT8 after this many calls.
    calibration_calls: int = 0


# Converting takes the compiler's passes, so it is `tvm_trt.compat` that sets this.
converter: Callable[[Conversion, MakeExecutor, Subgraph], Executor] | None = None


def converted(subgraph: Subgraph, make: MakeExecutor, conversion: Conversion | None) -> Executor:
    return converter(conversion, make, subgraph) if conversion and converter else make(subgraph)


def conversion_for(manifest: Manifest, refittable: bool) -> Conversion | None:
    """None if there is nothing to do. What is asked for and cannot be done gets a warning."""
    warn_of_unknown()
    precision = manifest.options.get("precision", "fp32")
    fp16 = switch(USE_FP16) and precision != "fp16"
    calls = _calibration_calls(manifest)
    if manifest.options.get("quantize") == "int8":
        calls = 0
    if not (fp16 or calls):
        return None
    if precision != "fp32":
        obstacle = f"the library was compiled in {precision}, not in fp32"
    elif refittable:
        obstacle = "the model is refittable"
    elif converter is None:
        obstacle = "this process has not imported tvm_trt.compat"
    else:
        return Conversion(fp16, calls)
    for is_asked, name, options in (
        (fp16, USE_FP16, 'precision="fp16"'),
        (calls, USE_INT8 if switch(USE_INT8) else USE_UINT8, 'quantize="int8", samples=...'),
    ):
        if is_asked:
            warn_once(f"{name} has no effect, as {obstacle}. Compile with Options({options}).")
    return None


def _calibration_calls(manifest: Manifest) -> int:
    calls = count(CALIBRATION_CALLS)
    if switch(USE_INT8):
        if not calls:
            raise OptionsError(f"{USE_INT8} needs {CALIBRATION_CALLS}, the calls to calibrate on")
        return calls
    if manifest.options.get(USE_UINT8):
        if not calls:
            warn_once(
                f"{USE_UINT8} has no effect, as {CALIBRATION_CALLS} does not say "
                "how many calls to calibrate on."
            )
        return calls
    if calls:
        warn_once(f"{CALIBRATION_CALLS} has no effect without {USE_INT8}=1.")
    return 0
