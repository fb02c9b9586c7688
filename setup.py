import runpy
from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="tvm_trt",
    version=runpy.run_path("runtime/tvm_trt_runtime/version.py")["__version__"],
    description="A TensorRT BYOC back end for Apache TVM",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=["tvm", "tensorrt", "byoc", "relax", "relay", "onnx", "pytorch", "inference"],
    classifiers=[
        "Environment :: GPU :: NVIDIA CUDA",
        "Intended Audience :: Developers",
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3 :: Only",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Topic :: Software Development :: Compilers",
        "Typing :: Typed",
    ],
    python_requires=">=3.10",
    packages=find_packages(include=["tvm_trt", "tvm_trt.*"]) + find_packages("runtime"),
    package_dir={"tvm_trt_runtime": "runtime/tvm_trt_runtime"},
    package_data={
        "tvm_trt": ["py.typed", "report/assets/*"],
        "tvm_trt_runtime": ["py.typed", "cuda/*.ptx", "tensorrt/outside/*.cu"],
    },
    install_requires=[
        "numpy>=1.26",
        "ml_dtypes>=0.4",
        "onnx>=1.16",
        "onnxruntime>=1.20",
        "safetensors>=0.4.3",
        # The others return freed memory as the edges of a graph, which the race guard reads.
        "cuda-bindings>=12.9.7,!=13.0.*,!=13.1.*,!=13.2.*",
        # 1.7 refuses data-centre cards, which 1.6 runs on. Other processors have no wheel.
        "tensorrt-rtx-cu12>=1.6.1,<1.7; platform_machine == 'x86_64'",
    ],
    extras_require={
        # An extra, so that installing this package never replaces a user's own build of TVM.
        "relax": [
            "apache-tvm>=0.27,<0.28",
            # TVM links CUDA 13's runtime, and loads NVRTC through the bindings of that version.
            "cuda-bindings>=13.3",
            "nvidia-cuda-runtime==13.0.*",
            # For TVM's kernels. The PTX of a later NVRTC would need a later driver.
            "nvidia-cuda-nvrtc==13.0.*",
            "nvidia-cuda-cccl==13.0.*",
            "nvidia-cuda-crt==13.0.*",
        ],
        "tensorrt": ["tensorrt>=10.8,<12"],
        # For `tune`, and the libraries that it gives forms outside the engine.
        "kernels": [
            "nvmath-python>=1.1; python_version >= '3.11'",
            "nvidia-cublas==13.*",
            "nvidia-cuda-nvrtc==13.0.*",
            # Later ones bring a compiler that we have no use for.
            "nvidia-cudnn-frontend>=1.18,<1.25",
            "nvidia-cudnn-cu13==9.*",
        ],
        "ray": ["ray[data,serve]>=2.61"],
    },
    entry_points={
        "console_scripts": ["tvm-trt = tvm_trt.cli:main"],
        "tvm.backends": ["tvm_trt = tvm_trt_runtime:_autoload"],
        "torch_dynamo_backends": ["tvm_trt = tvm_trt.dynamo:backend"],
    },
)
