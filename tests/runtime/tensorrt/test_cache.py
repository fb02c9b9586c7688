"""The cache's files, its lock and its command. Processes that build use real TensorRT."""

import errno
import os
import resource
import signal
import stat

import pytest

from tests.support.processes import run_python
from tvm_trt.cli import main
from tvm_trt_runtime.tensorrt import cache

A, B, C = (f"{cache.cache_key(letter)}.plan" for letter in "abc")

# Forking after the imports, and before TensorRT's first use, keeps eight processes cheap.
BUILDERS = """
import logging, multiprocessing, os, signal, sys, time
sys.modules["tvm"] = None
from tests.support.subgraphs import dense
from tvm_trt_runtime.tensorrt.build.plans import obtain_plan
from tvm_trt_runtime.tensorrt.profiles import Range

processes = multiprocessing.get_context("fork")
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")

def obtain(prepare):
    prepare()
    plan = obtain_plan(dense(), [{"n": Range(1, 2, 8)}], "gpu")
    os.write(1, f"got {hash(plan.data)}\\n".encode())

def start(prepare):
    process = processes.Process(target=obtain, args=[prepare], daemon=True)
    process.start()
    return process
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TVM_TRT_CACHE_LIMIT_MB", raising=False)
    return tmp_path / "cache"


def run_builders(script):
    """The number of builds that began, and the plans that were obtained."""
    done = run_python("-c", BUILDERS + script)
    assert done.returncode == 0, done.stderr
    plans = [line for line in done.stdout.splitlines() if line.startswith("got ")]
    return done.stdout.count("Building an engine"), plans


def test_eight_processes_at_once_build_once(folder):
    builds, plans = run_builders("""
barrier = processes.Barrier(8)
for process in [start(barrier.wait) for _ in range(8)]:
    process.join(120)
""")
    assert (builds, len(plans), len(set(plans))) == (1, 8, 1)
    assert [path.suffix for path in folder.iterdir()] == [".plan"]


def test_a_waiter_takes_over_from_a_builder_that_is_killed_as_it_writes(folder):
    builds, plans = run_builders("""
writing, waiting = processes.Event(), processes.Event()

def on(event, action):
    return lambda: sys.addaudithook(lambda name, arguments: name == event and action())

builder = start(on("os.rename", lambda: (writing.set(), time.sleep(120))))
assert writing.wait(120)
waiter = start(on("fcntl.flock", waiting.set))
assert waiting.wait(120)
assert not any(name.endswith(".plan") for name in os.listdir(os.environ["TVM_TRT_CACHE_DIR"]))
builder.kill()
waiter.join(120)
start(lambda: None).join(120)
""")
    assert (builds, len(plans), len(set(plans))) == (2, 2, 1)
    assert [path.suffix for path in folder.iterdir()] == [".plan"]


def test_the_least_recently_used_entry_goes_first(folder, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_LIMIT_MB", "0.0025")
    for age, name in enumerate((A, B)):
        cache.write_entry(name, bytes(1000))
        os.utime(folder / name, (age, age))
    assert cache.read_entry(A)
    cache.write_entry(C, bytes(1000))
    assert set(os.listdir(folder)) == {A, C}


def test_an_entry_above_the_limit_evicts_nothing(folder, monkeypatch, caplog):
    monkeypatch.setenv("TVM_TRT_CACHE_LIMIT_MB", "0.1")
    cache.write_entry(A, b"small")
    cache.write_entry(B, bytes(200_000))
    assert os.listdir(folder) == [A]
    assert "0.2 MB exceed TVM_TRT_CACHE_LIMIT_MB" in caplog.text


@pytest.mark.parametrize("text", ["lots", "-1", "nan", "inf"])
def test_a_limit_that_is_no_size_only_warns(text, monkeypatch, caplog):
    monkeypatch.setenv("TVM_TRT_CACHE_LIMIT_MB", text)
    cache.write_entry(A, b"plan")
    assert cache.read_entry(A) == b"plan"
    assert caplog.text.count("not a size") == 1


def test_the_folder_and_its_entries_are_private(folder):
    cache.write_entry(A, b"plan")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / A)] == [0o700, 0o600]


@pytest.mark.parametrize(("name", "mode"), [("", 0o777), ("", 0o770), (A, 0o666)])
def test_what_others_can_write_is_not_trusted(folder, name, mode, caplog):
    cache.write_entry(A, b"plan")
    (folder / name).chmod(mode)
    assert cache.read_entry(A) is None
    with cache.building(cache.cache_key("b")):
        cache.write_entry(B, b"plan")
    assert (folder / B).exists() == bool(name)
    assert caplog.text.count("other users can write to it") == 1


def test_an_entry_does_not_serve_under_another_key(folder):
    cache.write_entry(A, b"plan")
    (folder / A).rename(folder / B)
    assert cache.read_entry(B) is None


def test_a_disk_that_fills_up_only_warns_and_keeps_the_old_entry(folder, caplog):
    cache.write_entry(A, b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        cache.write_entry(A, bytes(2**21))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert f"cannot be written: {os.strerror(errno.EFBIG)}" in caplog.text
    assert (os.listdir(folder), cache.read_entry(A)) == ([A], b"old")


def test_the_command_lists_and_clears_our_entries_alone(folder, capsys):
    for name in (A, A.replace("plan", "kernels")):
        cache.write_entry(name, bytes(100_000))
    (folder / B.replace("plan", "building")).touch()
    foreign = {"notes.plan", A.replace("plan", "json"), B, ".tvm_trt-notes"}
    for name in foreign:
        (folder / name / "kept").mkdir(parents=True)
    assert main(["cache"]) == 0
    listing = capsys.readouterr().out
    assert f"0.1 MB  {A}" in listing
    assert f"2 entries (0.2 MB) in {folder}, which may hold 20000 MB" in listing
    with cache.building(key := cache.cache_key("under way")):
        assert main(["cache", "clear"]) == 0
        assert set(os.listdir(folder)) == {*foreign, f"{key}.building"}
    assert "Deleted 2 entries" in capsys.readouterr().out


def test_the_command_takes_an_absent_folder_and_names_a_wrong_one(folder, capsys):
    assert (main(["cache"]), main(["cache", "clear"]), folder.exists()) == (0, 0, False)
    folder.touch()
    assert main(["cache"]) == 1
    assert "Not a directory" in capsys.readouterr().err
