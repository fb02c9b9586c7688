"""Makes typed copies of a Relay module, so that the caller's own stays as it is."""

from typing import Any

import tvm
from tvm import relay

from tvm_trt_runtime.errors import ModelError


def shallow_copy(mod: Any) -> Any:
    if "main" not in (variable.name_hint for variable in mod.get_global_vars()):
        raise ModelError("the module has no function 'main'")
    return tvm.IRModule(dict(mod.functions.items()), mod.type_definitions, mod.attrs)


def normalized_copy(mod: Any) -> Any:
    """A typed copy, in which nested scopes share expressions only through variables."""
    copy = shallow_copy(mod)
    if len(copy.functions) > 1 or not _scopes_share_nothing(copy["main"]):
        copy = relay.transform.RemoveUnusedFunctions()(copy)
        with tvm.transform.PassContext(opt_level=1):
            copy = relay.transform.ToBasicBlockNormalForm()(with_types(copy))
    return with_types(copy)


def _scopes_share_nothing(function: Any) -> bool:
    try:
        return bool(relay.analysis.check_basic_block_normal_form(function))
    except tvm.TVMError:
        # This is how the check says no.
        return False


def with_types(mod: Any) -> Any:
    try:
        return relay.transform.InferType()(mod)
    except tvm.TVMError as error:
        raise ModelError(f"the module does not pass Relay's type inference: {error}") from error
