import gc
import os
import shutil
from importlib.util import find_spec

import pytest

from tests.support import native
from tests.support.machine import CROSS_COMPILER, FRONTEND, HAS_GPU
from tvm_trt.frontends import frontend
from tvm_trt_runtime import config
from tvm_trt_runtime.system import notices

pytest.register_assert_rewrite("tests.support.checks")

# Each TVM generation has its own environment, and the tests of the other cannot be imported.
collect_ignore = (
    ["relay"]
    if FRONTEND == "relax"
    else [
        "relax",
        "importers",
        "cli",
        "runtime",
        "pytorch",
        "native/test_agreement.py",
        "native/test_relax_models.py",
        # These test code that both generations share, and are slow with Relay. Name one to run it.
        "native/test_reading.py",
        "passes",
        "report/test_followed_advice.py",
    ]
)


def pytest_collection_modifyitems(config, items):
    needs = {
        "gpu": HAS_GPU,
        "kernels": find_spec("cudnn") and find_spec("nvmath"),
        "cross": shutil.which(CROSS_COMPILER),
        "native": native.IS_BUILT,
        "sdk": native.HAS_SDK,
    }
    for marker in (marker for marker, is_met in needs.items() if not is_met):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
        items[:] = [item for item in items if not item.get_closest_marker(marker)]


def pytest_collection_finish():
    # Each full collection would walk all that PyTorch and transformers have imported.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(params=["reference", pytest.param("tensorrt", marks=pytest.mark.gpu)])
def executor(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    os.environ["TVM_TRT_CACHE_DIR"] = str(tmp_path_factory.mktemp("engine-cache"))
    os.environ["TVM_TRT_VERIFY_PASSES"] = "1"
    # Relay's own build calls would try to download tuning records.
    os.environ["TOPHUB_LOCATION"] = "NONE"
    for name in (config.CACHE_DIR, *config.SHAPING):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def no_warning_given_yet():
    notices.warn_once.cache_clear()


@pytest.fixture
def private_rules(monkeypatch):
    """The rules that the test registers end with it."""
    table = frontend().RULES
    monkeypatch.setattr(table, "rules", dict(table.rules))
