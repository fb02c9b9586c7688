"""List the engine cache, or clear it."""

import argparse
import time
from collections.abc import Sequence

from tvm_trt_runtime import TvmTrtError, config
from tvm_trt_runtime.tensorrt import cache

from ..report.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=("list", "clear"), default="list", help="default: list"
    )


def execute(arguments: argparse.Namespace) -> int:
    folder = config.cache_folder()
    try:
        entries = cache.clear() if arguments.action == "clear" else cache.entries()
    except OSError as error:
        raise TvmTrtError(f"cannot {arguments.action} {folder}: {error.strerror}") from None
    if arguments.action == "clear":
        print(printable(f"Deleted {_total(entries)} from {folder}"))
        return 0
    for entry in entries:
        last_used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
        print(f"{last_used}  {entry.size / 1e6:9.1f} MB  {entry.name}")
    limit = config.cache_limit() / 1e6
    print(printable(f"{_total(entries)} in {folder}, which may hold {limit:g} MB"))
    return 0


def _total(entries: Sequence[cache.Entry]) -> str:
    megabytes = sum(entry.size for entry in entries) / 1e6
    return f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'} ({megabytes:.1f} MB)"
