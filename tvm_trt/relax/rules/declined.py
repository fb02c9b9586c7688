"""Why the tensor ops that belong to no family of rules stay in TVM."""

from ...lowering import reasons
from ...lowering.reasons import Code, Reason
from .table import decline

decline("nonzero", "unique", reason=reasons.SIZE_DEPENDS_ON_DATA)
decline(
    "tensor_to_shape", reason=Reason("TVM reads these sizes on the host", Code.SHAPE_READ_ON_HOST)
)
decline(
    "vision.all_class_non_max_suppression",
    "vision.get_valid_counts",
    "vision.multibox_transform_loc",
    "vision.non_max_suppression",
    reason=reasons.FILTERS_BOXES,
)
decline("vision.roi_align", "vision.roi_pool", reason=reasons.NEEDS_PLUGIN)
decline("multinomial_from_uniform", reason=reasons.RANDOM)
decline(
    "grad.avg_pool2d_backward",
    "grad.max_pool2d_backward",
    "grad.nll_loss_backward",
    "grad.take_backward",
    reason=reasons.GRADIENT,
)
decline(
    "grad.no_grad",
    "grad.start_checkpoint",
    "grad.end_checkpoint",
    "builtin.stop_lift_params",
    reason=reasons.MARKS_FOR_A_PASS,
)
decline(
    "ccl.allgather",
    "ccl.allreduce",
    "ccl.broadcast_from_worker0",
    "ccl.scatter_from_worker0",
    "dist.annotate_sharding",
    "dist.call_tir_local_view",
    "dist.redistribute",
    "dist.redistribute_replica_to_shard",
    reason="it spans several devices, and an engine runs on one",
)
decline("hint_on_device", "to_vdevice", reason=reasons.PLACEMENT)
decline(
    "builtin.alloc_tensor",
    "memory.alloc_storage",
    "memory.alloc_tensor",
    "memory.ensure_zero_offset",
    "memory.kill_storage",
    "memory.kill_tensor",
    "memory.view",
    "vm.alloc_storage",
    "vm.alloc_tensor",
    "vm.kill_object",
    "inspect.tensor_byte_offset",
    "inspect.tensor_dtype_bits",
    "inspect.tensor_dtype_code",
    "inspect.tensor_dtype_lanes",
    "inspect.tensor_elem_offset",
    "inspect.tensor_ndim",
    "inspect.tensor_shape_i",
    "inspect.tensor_stride_i",
    reason=reasons.MEMORY,
)
decline(
    "call_builtin_with_ctx",
    "call_inplace_packed",
    "call_pure_packed",
    "call_py_func",
    "invoke_closure",
    "invoke_pure_closure",
    "make_closure",
    "vm.call_tir_dyn",
    reason=reasons.opaque("a function"),
)
decline("assert_op", "print", reason=reasons.EFFECT)
