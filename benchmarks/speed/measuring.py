"""Times contenders in turns, while every other process sleeps."""

import time
from collections.abc import Mapping
from typing import Any

from .cases import Case
from .workers import Failure, Worker

Record = dict[str, Any]

_ROUNDS, _FEWEST_ROUNDS = 9, 3
_ROUND_MS, _WARM_UP_MS = 25, 100
# A contender whose one call outlasts a round stops after this long.
_MS_FOR_A_SLOW_ONE = 400
_CHECK_SECONDS, _ANSWER_SECONDS = 0.12, 20
_START_UPS = 3


class _Entrant:
    def __init__(self, station: Worker | Failure, variant: str) -> None:
        self._station, self._variant = station, variant
        self.record: Record = {"failed": str(station)} if isinstance(station, Failure) else {}

    def warm_up(self) -> None:
        if not self.record and (errors := self._ask("check", _CHECK_SECONDS)):
            self.record.update(errors, milliseconds=[])
            # The first figure has a wait for the GPU in it, so it only sizes the warm-up.
            milliseconds = self._ask("milliseconds", 1)
            if milliseconds and milliseconds < _WARM_UP_MS:
                milliseconds = self._ask("milliseconds", round(_WARM_UP_MS / milliseconds))
            if milliseconds:
                self.record["calls_per_round"] = max(1, round(_ROUND_MS / milliseconds))

    def take_turn(self) -> None:
        if "failed" in self.record:
            return
        times, calls = self.record["milliseconds"], self.record["calls_per_round"]
        is_done = calls == 1 and len(times) >= _FEWEST_ROUNDS and sum(times) > _MS_FOR_A_SLOW_ONE
        if not is_done and (milliseconds := self._ask("milliseconds", calls)):
            times.append(round(milliseconds, 6))

    def _ask(self, method: str, argument: float) -> Any:
        deadline = time.monotonic() + _ANSWER_SECONDS
        try:
            return self._station.ask(method, self._variant, argument, deadline=deadline)
        except Failure as failure:
            self.record = {"failed": str(failure)}
            return None


def interleaved(entries: Mapping[str, tuple[Worker | Failure, str]]) -> dict[str, Record]:
    """For each station and variant: its errors and the time of each round, or why it failed."""
    entrants = {name: _Entrant(*entry) for name, entry in entries.items()}
    order = list(entrants.values())
    for entrant in order:
        entrant.warm_up()
    for _ in range(_ROUNDS):
        for entrant in order:
            entrant.take_turn()
        # So that none always inherits the clocks that the same other one left.
        order.reverse()
    return {name: entrant.record for name, entrant in entrants.items()}


def kernels(station: Worker, variant: str) -> Record:
    """The profiler slows a process for good, so its timing must be over."""
    try:
        deadline = time.monotonic() + _ANSWER_SECONDS
        return {"kernels": station.ask("kernels", variant, deadline=deadline)}
    except Failure as failure:
        return {"no_kernels": str(failure)}


def start_ups(case: Case) -> Record:
    """The cache must be warm."""
    runs: list[Record] = []
    function = f"{__package__}.start_up:seconds_to_first_result"
    try:
        for _ in range(_START_UPS):
            with Worker(case.log("start_up")) as worker:
                runs.append(
                    worker.call(function, case, deadline=time.monotonic() + _ANSWER_SECONDS)
                )
    except Failure as failure:
        return {"failed": str(failure)}
    return {"seconds": runs}
