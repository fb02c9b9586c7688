"""`python -m tvm_trt.tvmc` is TVM's `tvmc` with the target tvm_trt. It loads no plugins itself."""

from tvm.driver.tvmc.main import main

__all__: list[str] = []

if __name__ == "__main__":
    main()
