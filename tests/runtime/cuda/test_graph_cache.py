from tvm_trt_runtime.cuda.graphs.graph_cache import CAPACITY, PATIENCE, Shelf


def visit(shelf, key, size=0):
    if shelf.get(key) is None and shelf.is_due(key, 2):
        shelf.put(key, f"graph {key}", size)


def test_after_an_invalidated_capture_the_pause_doubles_until_one_succeeds():
    shelf, tries = Shelf(0, lambda: None), []
    for call in range(1, 41):
        if shelf.is_due("key", 1):
            tries.append(call)
            shelf.postpone()
    assert tries == [1, 2, 4, 8, 16, 32]
    shelf.resume()
    assert shelf.is_due("key", 1)


def test_only_what_recurs_is_kept():
    shelf = Shelf(0, lambda: None)
    for key in (1, 2, 3, 2):
        visit(shelf, key)
    assert (len(shelf), shelf.get(2)) == (1, "graph 2")


def test_keys_that_take_turns_do_not_push_each_other_out():
    drops = []
    shelf = Shelf(0, lambda: drops.append(len(shelf)))
    for _ in range(200):
        for key in range(2 * CAPACITY):
            visit(shelf, key)
    assert (len(shelf), drops) == (CAPACITY, [])


def test_an_entry_that_is_long_unused_gives_way_to_one_that_needs_its_memory():
    held_at_drop = []
    shelf = Shelf(10, lambda: held_at_drop.append(len(shelf)))
    for key in ["old"] * 2 + ["new"] * (PATIENCE + 2):
        visit(shelf, key, size=11)
    assert (shelf.get("old"), shelf.get("new"), held_at_drop) == (None, "graph new", [1])
