"""The public name of `ir.primitives`, for the rules of users."""

from ..ir.primitives import *  # noqa: F403
