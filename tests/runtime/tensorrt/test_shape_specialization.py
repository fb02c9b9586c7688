from tvm_trt_runtime.cuda.graphs.graph_cache import sightings_before_recording
from tvm_trt_runtime.tensorrt.shape_specialization import MAX_SPECIALIZED, RecurringSizes

SIGHTINGS = sightings_before_recording(True)


def test_sizes_have_their_own_kernels_from_the_call_that_may_record_their_graph():
    sizes = RecurringSizes()
    answers = [(sizes.note("often"), sizes.note(("once", call))) for call in range(2 * SIGHTINGS)]
    assert answers == [(call + 1 >= SIGHTINGS, False) for call in range(2 * SIGHTINGS)]


def test_only_the_first_sizes_that_recur_get_kernels_and_they_keep_them():
    sizes, keys = RecurringSizes(), range(2 * MAX_SPECIALIZED)
    for key in keys:
        for _ in range(SIGHTINGS):
            sizes.note(key)
    assert [key for key in keys if sizes.note(key)] == list(range(MAX_SPECIALIZED))
