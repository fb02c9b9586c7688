"""Chooses among equal forms of a library's layers, by timing the whole model with each."""

import copy
import os
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tvm_trt_runtime import Model, TvmTrtError, bridge
from tvm_trt_runtime.buffers import relative_error
from tvm_trt_runtime.cuda import driver
from tvm_trt_runtime.errors import BuildError, OptionsError, last_line
from tvm_trt_runtime.execution.samples import seeded_sample
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.ir.dataflow import kind
from tvm_trt_runtime.ir.rewriter import PassContext
from tvm_trt_runtime.model import repeatable_run
from tvm_trt_runtime.system import progress
from tvm_trt_runtime.system.outputs import refuse_overwriting
from tvm_trt_runtime.tensorrt.build.embedding import embed_engines
from tvm_trt_runtime.weights import Weights, completed

from .timing import mean_ms

# A smaller gain may be noise.
_LEAST_GAIN = 1.01
# Two float16 engines that round differently are a few thousandths apart.
_MOST_ERROR = 0.01
# With 8 bits, a value that rounds the other way moves by a whole step.
_MOST_QUANTIZED_ERROR = 0.2
_ROUNDS, _ROUND_MS = 15, 8


@dataclass(frozen=True)
class Tuning:
    """What `tune` found. `trials` tells, for each form that applies, what became of it."""

    gpu: str
    untuned_ms: float
    tuned_ms: float
    trials: dict[str, str]
    # Of a quantized model, with its matmuls in float16.
    unquantized_ms: float | None = None

    def __str__(self) -> str:
        gain = f"{self.untuned_ms / self.tuned_ms:.2f} times as fast"
        total = f"On {self.gpu}: {self.untuned_ms:.3f} ms, and tuned {self.tuned_ms:.3f} ms, {gain}"
        lines = [*(f"{form}: {outcome}" for form, outcome in self.trials.items()), total]
        if self.unquantized_ms:
            pays = self.unquantized_ms / self.tuned_ms >= _LEAST_GAIN
            verdict = "" if pays else ", so quantizing gains no time on this GPU"
            lines.append(
                f"With its matmuls in float16 it takes {self.unquantized_ms:.3f} ms{verdict}"
            )
        return "\n".join(lines)


def tune(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    seconds: float = 180,
    inputs: Mapping[str, np.ndarray] | None = None,
    weights: Weights | None = None,
    engines_only: bool = False,
) -> Tuning:
    """Find the fastest forms on this GPU, and store their engines in the library or at `output`.

    seconds: no trial starts that would end after this time.
    inputs: those to time. The default is made-up ones of the `opt` shapes.
    weights: those that `load` will be given.
    engines_only: keep each partition in one engine, as the native runtime needs.
    """
    from tvm_trt_runtime.tensorrt import api
    from tvm_trt_runtime.tensorrt.build.passes import FOR_THIS_GPU, applicable_forms, default_forms
    from tvm_trt_runtime.tensorrt.build.rewrites.matmuls import without_quantization
    from tvm_trt_runtime.tensorrt.halves.halving import HALVES, half_of
    from tvm_trt_runtime.tensorrt.outside import forms as outside
    from tvm_trt_runtime.tensorrt.outside.untuned import untuned_cut

    if not seconds > 0:
        raise OptionsError(f"seconds is {seconds}, expected more than 0")
    refuse_overwriting(Path(path if output is None else output), [("the weights", weights)])
    end = time.monotonic() + seconds
    with Library(path) as library, ExitStack() as models:
        gpu = driver.device(driver.current_device_index())
        manifest = library.bundle.manifest.public()
        arrays = seeded_sample(manifest) if inputs is None else inputs
        subgraphs = completed(library.bundle, weights)
        is_quantized = any(kind(node) == "quantize" for each in subgraphs for node in each.nodes)
        tolerance = _MOST_QUANTIZED_ERROR if is_quantized else _MOST_ERROR
        has_room = not engines_only and manifest.device != "cpu"
        others = outside.applicable_forms(subgraphs) if has_room else []
        absent = {form: why for form in others if (why := outside.missing_package(form))}
        candidates = [each for each in others if each not in absent]
        candidates += [HALVES] * (has_room and any(map(half_of, subgraphs)))
        candidates += applicable_forms(subgraphs)
        candidates += [FOR_THIS_GPU] * (not api.needs_own_plan(gpu.architecture))

        def trial(forms: frozenset[str]) -> _Trial:
            untuned = copy.copy(library)
            untuned.engines, untuned.forms = (), forms
            model = models.enter_context(Model(untuned, "tensorrt", weights))
            return _Trial(forms, model, arrays, gpu, on_host=manifest.device == "cpu")

        def untuned_trial() -> _Trial:
            if has_room and any(untuned_cut(each, gpu.architecture) for each in subgraphs):
                # As at any start, one engine serves if NVRTC is missing or a stage is refused.
                with suppress(BuildError):
                    return trial(default_forms() | {outside.OWN_ATTENTION})
            return trial(default_forms())

        start = time.monotonic()
        untuned = best = untuned_trial()
        longest = time.monotonic() - start
        # Turning a form on gains most often, so the time goes to that first.
        candidates.sort(key=untuned.forms.__contains__)
        trials = {form: f"not tried, as {why}" for form, why in absent.items()}
        for number, form in enumerate(candidates, 1):
            # The library's own engine is still to be built.
            if (start := time.monotonic()) + 2 * longest > end:
                trials[form] = "not tried, for lack of time"
                continue
            try:
                with progress.step(f"Trying {form}, {number} of {len(candidates)}", at_once=True):
                    new = trial(best.forms ^ {form})
                    best, trials[form] = _judged(new, form, best, untuned, tolerance)
            except TvmTrtError as error:
                trials[form] = f"unchanged, as the other form failed: {last_line(error)}"
            longest = max(longest, time.monotonic() - start)
        before, after = _times(untuned, best) if best is not untuned else _times(best) * 2
        if after > before:
            # Other work on the GPU can make a trial look faster than it is.
            trials |= dict.fromkeys(best.forms ^ untuned.forms, "unchanged, as no gain lasted")
            best, after = untuned, before
        unquantized = None
        if any(without_quantization(each, PassContext()) for each in subgraphs):
            unquantized = _times(best, trial(untuned.forms | {without_quantization.__name__}))[1]
    embed_engines(path, output, weights, forms=best.forms)
    return Tuning(gpu.description, before, after, trials, unquantized)


class _Trial:
    def __init__(
        self,
        forms: frozenset[str],
        model: Model,
        arrays: Mapping[str, np.ndarray],
        gpu: driver.Device,
        on_host: bool,
    ) -> None:
        self.forms, self.model, self.wait = forms, model, gpu.wait
        run, place = repeatable_run(model), bridge.connect().from_numpy
        self.results = list(run(arrays).values())
        inputs = arrays if on_host else {name: place(x, gpu.index) for name, x in arrays.items()}
        model.warmup(inputs)
        self.call: Callable[[], Any] = lambda: run(inputs)


def _judged(
    new: _Trial, form: str, best: _Trial, untuned: _Trial, tolerance: float
) -> tuple[_Trial, str]:
    """The better of two, and why. The other is closed, unless it is the untuned one."""
    error = max(map(relative_error, new.results, untuned.results))
    old_ms, new_ms = _times(best, new)
    ours, theirs = ("on", "off") if form in new.forms else ("off", "on")
    if error > tolerance:
        change = f"turning it {ours} changes results by {error:.1%}"
        winner, why = best, f"stays {theirs}, as {change}. One is wrong: run `tvm-trt verify`"
    elif old_ms / new_ms >= _LEAST_GAIN:
        winner, why = new, f"turned {ours}, {old_ms:.3f} ms to {new_ms:.3f}"
    else:
        winner, why = best, f"stays {theirs}, {old_ms:.3f} ms against {new_ms:.3f}"
    if (loser := best if winner is new else new) is not untuned:
        loser.model.close()
    return winner, why


def _times(*trials: _Trial) -> list[float]:
    """They take turns, so that a drift of the GPU's clock hits all alike.

    Other work on the GPU only ever adds time, so the faster rounds count.
    """
    repeats = round(_ROUND_MS / mean_ms(trials[0].call, 3, trials[0].wait)) + 1
    rounds = [[mean_ms(each.call, repeats, each.wait) for each in trials] for _ in range(_ROUNDS)]
    return [statistics.quantiles(each)[0] for each in zip(*rounds, strict=True)]
