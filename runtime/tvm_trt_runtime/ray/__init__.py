"""Runs a library on Ray Data and Ray Serve. It needs the extra `ray`."""

from ..errors import UnavailableError

try:
    from .predictor import Predictor, share
    from .serve import deployment
except ImportError as error:
    raise UnavailableError(
        f"Ray is not installed ({error}). Install it with: pip install 'tvm_trt[ray]'"
    ) from None

__all__ = ["Predictor", "deployment", "share"]
