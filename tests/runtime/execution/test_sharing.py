"""The parts that let threads and streams share a model, and free its host memory."""

import ctypes
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.support.data import random
from tvm_trt_runtime.buffers import gather_strided
from tvm_trt_runtime.execution.group_lock import GroupLock
from tvm_trt_runtime.format import pages


def test_kinds_never_overlap_and_each_change_is_announced():
    inside, events = [], []
    turns = GroupLock(lambda: events.append(("between", tuple(inside))))

    def work(kind):
        for _ in range(30):
            turns.enter(kind)
            inside.append(kind)
            time.sleep(0.0005)
            events.append((kind, tuple(inside)))
            inside.remove(kind)
            turns.leave()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [0, 0, 0, 1, 1, 2]))
    assert all(set(present) == {kind} - {"between"} for kind, present in events)
    kinds = [kind for kind, _ in events]
    assert all(a == b or "between" in (a, b) for a, b in itertools.pairwise(kinds))
    assert len(kinds) - kinds.count("between") == 180


def test_callers_of_one_kind_do_not_wait():
    changes = []
    turns = GroupLock(lambda: changes.append(1))
    turns.enter(0)
    turns.enter(0)
    assert not changes


DATA = random(4, 5, 6)


@pytest.mark.parametrize(
    "view",
    [DATA.T, DATA[::-1, 1::2, ::-2], np.broadcast_to(DATA[1, :1], (3, 6)), DATA[:, :0]],
    ids=["transposed", "reversed", "broadcast", "empty"],
)
def test_strided_memory_is_gathered_from_within_its_allocation(view):
    def read(target, offset, size):
        start = view.ctypes.data + offset
        assert DATA.ctypes.data <= start <= DATA.ctypes.data + DATA.nbytes - size
        ctypes.memmove(target, start, size)

    strides = [stride // view.itemsize for stride in view.strides]
    np.testing.assert_array_equal(gather_strided(read, view.dtype, view.shape, strides), view)


def _resident_bytes(array):
    mapping = Path("/proc/self/smaps").read_text().split(f"{array.ctypes.data:x}-")[1]
    return 1024 * int(mapping.split("Rss:")[1].split()[0])


def test_released_weights_take_no_memory_and_keep_their_values():
    original = np.arange(5 * 2**20, dtype=np.float32).reshape(5, -1).T
    (copy,), anonymous = pages.private_copies([original]), original.copy()
    assert np.array_equal(copy, original) and _resident_bytes(copy) >= copy.nbytes
    pages.release([copy, anonymous])
    assert _resident_bytes(copy) == 0
    assert np.array_equal(copy, original) and np.array_equal(anonymous, original)
