"""Runs work in a process of its own, which starts with nothing loaded."""

import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import IO, Any


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    # CUDA does not survive a fork.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def print_to(log: IO[str]) -> None:
    """For the rest of the process, native libraries included."""
    for each in (sys.stdout, sys.stderr):
        os.dup2(log.fileno(), each.fileno())
