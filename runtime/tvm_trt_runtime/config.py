def verifies_passes() -> bool:
    import os

    return bool(os.environ.get("TVM_TRT_VERIFY_PASSES"))
