"""An engine that an older builder made is never served in the place of a mended one."""

import hashlib
from pathlib import Path

from tests.support.subgraphs import dense
from tvm_trt_runtime.tensorrt.build import plans, revision

FOLDER = Path(revision.__file__).parent
SOURCES = (
    "network.py",
    "channels_last.py",
    "passes.py",
    "*/*.py",
    "../bindings.py",
    "../../ir/attention.py",
    "../../ir/kv_cache.py",
    "../../ir/split_products.py",
    "../../buckets/*.py",
)
# Add a row for each new revision. A released row never changes.
DIGESTS = {
    2: "ef41d9382674d84f",
    3: "3a19c724c42905e4",
    4: "6f2633c7d1ba7f48",
    5: "29ddabe7547ec85a",
    6: "972f36a4d36c3bcf",
    7: "867bbed25cb86f8c",
    8: "9776e510093865a8",
}


def test_the_revision_changes_with_the_builder():
    paths = sorted(path for pattern in SOURCES for path in FOLDER.glob(pattern))
    lines = (line.strip() for path in paths for line in path.read_text().splitlines())
    code = "\n".join(line for line in lines if line and not line.startswith("#"))
    digest = hashlib.sha256(code.encode()).hexdigest()[:16]
    assert DIGESTS.get(revision.REVISION) == digest, f"raise REVISION, and list {digest} for it"


def test_the_cache_keeps_revisions_apart(monkeypatch):
    profiles = [{"n": (1, 2, 8)}]
    first = plans.obtain_plan(dense(), profiles, "gpu")
    monkeypatch.setattr(plans, "REVISION", revision.REVISION + 1)
    assert plans.obtain_plan(dense(), profiles, "gpu").key != first.key


def test_an_older_engine_that_nothing_was_wrong_with_still_serves():
    assert not revision.is_outdated(1, dense())
