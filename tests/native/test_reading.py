"""The native runtime reads what Python writes, and refuses what is damaged."""

import dataclasses
import json
import random

import pytest

import tvm_trt
from tests.support import ir, mutations
from tests.support.native import Refusal, probe
from tests.support.processes import ROOT
from tvm_trt_runtime.format.bucket_table import BucketTable
from tvm_trt_runtime.format.checksum import append_seal, container_span
from tvm_trt_runtime.format.container import MAGIC, read_container, write_container
from tvm_trt_runtime.format.embedded import Binding, EngineFacts, EngineRecord

pytestmark = pytest.mark.native

OPTIONS = tvm_trt.Options(shapes={"x0": ((1, 8), (4, 8), (40, 8))})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("native")
    tvm_trt.build_engines(
        ir.exported(ir.two_engines("n"), made, options=OPTIONS), made / "built.so"
    )
    return made


@pytest.fixture(scope="module")
def containers(folder):
    """The sections of the first container, the program's and the engines'."""
    content = (folder / "built.so").read_bytes()
    second = content.index(MAGIC, container_span(content)[1])
    starts = content.index(MAGIC), content.rindex(MAGIC, second, content.rindex(MAGIC))
    views = (memoryview(content)[start:] for start in (*starts, content.rindex(MAGIC)))
    found = [{name: bytes(data) for name, data in read_container(v).items()} for v in views]
    # No plan is opened here, and short ones keep the files small.
    found[2] |= {name: b"plan" for name in found[2] if name.startswith("plan/")}
    return found


def write_library(path, containers, section="", text=""):
    """With true checksums, so that what is wrong reaches the parser."""
    changed = [each | {section: text.encode()} if section in each else each for each in containers]
    first, program, engines = (
        b"".join(write_container({name: [data] for name, data in each.items()})) for each in changed
    )
    path.write_bytes(b"\x7fELF" + first + program)
    append_seal(path)
    with path.open("ab") as file:
        file.write(engines)
    return path


def test_a_built_library_is_read(folder, containers, tmp_path):
    again = write_library(tmp_path / "again.so", containers)
    buckets, same = probe(("read", folder / "built.so"), ("read", again))
    assert buckets == same and buckets[0] == [40, 40] and [4, 4] in buckets


def test_the_reader_knows_every_field_of_an_engine():
    """It refuses a library that uses any other."""
    source = (ROOT / "runtime/native/src/records.cc").read_text()
    kinds = EngineRecord, EngineFacts, Binding, BucketTable
    names = {field.name for kind in kinds for field in dataclasses.fields(kind)}
    assert {name for name in names if f'"{name}"' not in source} == set()


def test_what_cannot_be_run_gets_advice(folder, containers, tmp_path):
    def with_records(name, change):
        records = [change(each) for each in json.loads(containers[2]["engines"])]
        return write_library(tmp_path / name, containers, "engines", json.dumps(records))

    (tmp_path / "empty").touch()
    (tmp_path / "other.so").write_bytes(b"\x7fELF" + bytes(100))
    content = (folder / "built.so").read_bytes()
    (tmp_path / "newer.so").write_bytes(content.replace(MAGIC + b"\1", MAGIC + b"\2"))
    advice = {
        folder / "model.so": "no engines, and only Python builds them: run `tvm-trt build`",
        with_records("old.so", lambda each: each | {"interface": None}): "`tvm-trt build` again",
        with_records("tuned.so", lambda each: each | {"tuned": [1]}): "use the Python runtime",
        with_records("cut.so", lambda each: each | {"forms": ["cudnn:any"]}): "--engines-only",
        tmp_path / "newer.so": "format version 2, and this tvm_trt reads version 1: upgrade",
        tmp_path / "other.so": "holds nothing of tvm_trt's",
        tmp_path / "empty": "is not a compiled library",
        tmp_path: "is not a compiled library",
        tmp_path / "absent.so": "No such file",
    }
    for words, answer in zip(advice.values(), probe(*(("read", p) for p in advice)), strict=True):
        assert words in answer


def test_damage_anywhere_in_the_file_is_noticed(folder, tmp_path):
    content, draw = (folder / "built.so").read_bytes(), random.Random(0)
    # Nothing covers the padding before the engines, nor a byte that is added after them.
    engines = content.rindex(MAGIC)
    end_of_seal = content.rindex(b"\x89seal", 0, engines) + 48
    damaged = (mutations.altered_bytes(content, draw) for _ in range(150))
    paths = []
    for each in damaged:
        if not (each.startswith(content[:end_of_seal]) and content[engines:] in each):
            paths.append(tmp_path / f"{len(paths)}.so")
            paths[-1].write_bytes(each)
    assert len(paths) > 100
    assert all(isinstance(each, Refusal) for each in probe(*(("read", path) for path in paths)))


@pytest.mark.parametrize(
    ("section", "count"), [("manifest", 200), ("program", 50), ("engines", 800)]
)
def test_mutated_records_are_read_or_refused(containers, section, count, tmp_path):
    text, draw = next(each[section] for each in containers if section in each), random.Random(1)
    paths = [
        write_library(tmp_path / f"{n}.so", containers, section, mutations.altered_json(text, draw))
        for n in range(count)
    ]
    answers = probe(*(("read", path) for path in paths))
    assert 0 < sum(isinstance(each, Refusal) for each in answers) < count


def test_deep_nesting_does_not_overflow_the_stack(containers, tmp_path):
    path = write_library(tmp_path / "deep.so", containers, "engines", "[" * 10**5 + "]" * 10**5)
    assert isinstance(probe(("read", path))[0], Refusal)


def test_inputs_are_checked(folder):
    cpu, cuda, pinned, opencl = (1, 0), (2, 0), (3, 0), (4, 0)
    expected = {
        ("float32", *cpu, (5, 8), ()): 160,
        ("float32", *cuda, (5, 8), (8, 1)): 160,
        ("float32", *pinned, (1, 8), (99, 1)): 32,
        ("float16", *cpu, (5, 8), ()): "input 'x0' is float16, expected float32",
        ("float32", *cpu, (5, 9), ()): "input 'x0' has shape [5, 9], expected [",
        ("float32", *cpu, (-5, 8), ()): "has shape [-5, 8]",
        ("float32", *cpu, (8,), ()): "has shape [8]",
        ("float32", *cpu, (41, 8), ()): "outside the compiled bounds 1 to 40: compile the model",
        ("float32", *cpu, (5, 8), (1, 5)): "is strided",
        ("float32", 2, 1, (5, 8), ()): "is on GPU 1, and the model was loaded on GPU 0",
        ("float32", *opencl, (5, 8), ()): "neither on the host nor on a GPU",
    }
    _, *answers = probe(("read", folder / "built.so"), *(("input", *each) for each in expected))
    for wanted, answer in zip(expected.values(), answers, strict=True):
        assert answer == wanted if isinstance(wanted, int) else wanted in answer
