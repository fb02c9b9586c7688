from tvm_trt_runtime.cuda.graphs.graph_cache import CAPACITY, PATIENCE, GraphCache


def visit(graphs, key, size=0):
    if graphs.get(key) is None and graphs.is_due(key, 2):
        graphs.put(key, f"graph {key}", size)


def test_after_an_invalidated_capture_the_pause_doubles_until_one_succeeds():
    graphs, tries = GraphCache(0, lambda: None), []
    for call in range(1, 41):
        if graphs.is_due("key", 1):
            tries.append(call)
            graphs.postpone()
    assert tries == [1, 2, 4, 8, 16, 32]
    graphs.resume()
    assert graphs.is_due("key", 1)


def test_only_what_recurs_is_kept():
    graphs = GraphCache(0, lambda: None)
    for key in (1, 2, 3, 2):
        visit(graphs, key)
    assert (len(graphs), graphs.get(2)) == (1, "graph 2")


def test_keys_that_take_turns_do_not_push_each_other_out():
    drops = []
    graphs = GraphCache(0, lambda: drops.append(len(graphs)))
    for _ in range(200):
        for key in range(2 * CAPACITY):
            visit(graphs, key)
    assert (len(graphs), drops) == (CAPACITY, [])


def test_an_entry_that_is_long_unused_gives_way_to_one_that_needs_its_memory():
    held_at_drop = []
    graphs = GraphCache(10, lambda: held_at_drop.append(len(graphs)))
    for key in ["old"] * 2 + ["new"] * (PATIENCE + 2):
        visit(graphs, key, size=11)
    assert (graphs.get("old"), graphs.get("new"), held_at_drop) == (None, "graph new", [1])
