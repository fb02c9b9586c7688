"""The page of `tvm-trt inspect --html`, used in Chromium as a person would use it."""

import dataclasses

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

import tvm_trt
from tests.support import browser, ir
from tests.support.cases import Case
from tests.support.data import random
from tests.support.ir import op
from tvm_trt.cli import main
from tvm_trt.frontends import stored_bundle
from tvm_trt.report.page import render_page

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
net (float[batch, 4] x) => (float[batch, 4] y) {
    squash = Tanh(x)
    widen = Cast<to = 11>(squash)
    root = Sqrt(widen)
    narrow = Cast<to = 1>(root)
    y = Add(narrow, squash)
}
"""
HOSTILE = '</script><img src="x.png" onerror="window.injected=1"><!-- ${style} \u202e\x1b'
COLOUR_AT = """([x, y]) => new Promise((done) => requestAnimationFrame(() =>
    done([...document.getElementById("graph").getContext("2d").getImageData(x, y, 1, 1).data])))"""
ORANGE, LIGHT_ORANGE = [0xEA, 0x58, 0x0C, 255], [0xFF, 0xE0, 0xC7, 255]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield browser.launch(playwright)


@pytest.fixture
def page(chromium, tmp_path):
    """It must raise no error, and ask for nothing but its own file."""
    page, problems, requests = chromium.new_page(), [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "console",
        lambda message: problems.append(message.text) if message.type == "error" else None,
    )
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert (problems, requests) == ([], [(tmp_path / "page.html").as_uri()])


def open_model(page, folder, tail=""):
    model = onnx.parser.parse_model(MODEL)
    for node in model.graph.node:
        node.name = f"/net/{node.output[0]}{tail}"
    model.graph.input[0].name = model.graph.node[0].input[0] = f"x{tail}"
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_param += tail
    onnx.save(model, folder / "model.onnx")
    assert main(["inspect", str(folder / "model.onnx"), "--html", str(folder / "page.html")]) == 0
    page.goto((folder / "page.html").as_uri())


def open_bundle(page, folder, bundle):
    (folder / "page.html").write_text(render_page(bundle, "model.so"))
    page.goto((folder / "page.html").as_uri())


def visit(page, query):
    page.get_by_label("Search nodes").fill(query)
    page.keyboard.press("Enter")


def middle_of(page):
    box = page.locator("#graph").bounding_box()
    return box["width"] / 2, box["height"] / 2


def click_graph(page, x, y):
    page.locator("#graph").click(position={"x": x, "y": y})


def test_a_cut_is_found_explained_and_followed(page, tmp_path):
    open_model(page, tmp_path)
    details, (x, y) = page.locator("#details"), middle_of(page)
    expect(page.locator("#headline")).to_have_text("2 of 5 ops run on TensorRT, in 2 partitions.")
    page.get_by_role("button", name="Partition 1").click()
    expect(details).to_contain_text("/net/narrow: float32[batch, 4]")

    # A node that is visited comes to the middle, where this point is clear of its text.
    visit(page, "ROOT")
    expect(details).to_contain_text("TensorRT has no float64")
    expect(details).to_contain_text("starts at '/net/widen'.Then 1 partition, not 2.")
    colours = [page.evaluate(COLOUR_AT, [x + 60, y + 14])]
    details.get_by_role("button", name="/net/narrow").click()
    details.get_by_role("button", name="/net/y").click()
    colours.append(page.evaluate(COLOUR_AT, [x + 60, y + 14]))
    details.get_by_role("button", name="/net/squash").click()
    colours.append(page.evaluate(COLOUR_AT, [x + 60, y + 14]))
    assert colours[0] == LIGHT_ORANGE
    assert len({tuple(colour) for colour in colours if colour[3]}) == 3

    details.get_by_label("Close").click()
    left = page.locator("#graph").bounding_box()["x"]
    page.mouse.move(left + x, y)
    page.mouse.down()
    page.mouse.move(left + x - 30, y - 100)
    page.mouse.up()
    expect(details).to_be_hidden()
    page.mouse.wheel(0, -300)
    expect(page.locator("#zoom")).to_have_text("182%")
    click_graph(page, x - 30, y - 100)
    expect(details.locator("h1")).to_have_text("/net/squash")


def test_names_stay_text(page, tmp_path):
    open_model(page, tmp_path, HOSTILE)
    shown = HOSTILE.replace("\u202e\x1b", r"\u202e\x1b")
    expect(page.locator("#overview")).to_contain_text(f"float32[batch{shown}, 4]")
    visit(page, "/net/root</script>")
    expect(page.locator("#details h1")).to_have_text(f"/net/root{shown}")
    assert (page.locator("img").count(), page.evaluate("window.injected")) == (0, None)


def test_five_thousand_nodes(page, tmp_path):
    def build(x):
        for block in range(1250):
            x = ir.named(op.add(op.tanh(op.abs(op.exp(x) if block == 777 else op.sin(x))), x))
        return x

    options = tvm_trt.Options(keep_in_tvm=["op:exp"])
    mod = tvm_trt.partition_for_tensorrt(ir.module(Case("", build, [random(4)])), options=options)
    bundle = stored_bundle(mod)
    assert len(bundle.graph) < 5000 * 8
    open_bundle(page, tmp_path, bundle)
    expect(page.locator("#headline")).to_contain_text("4999 of 5000 ops")

    # With all of the graph in view, the one node of TVM's can be seen and hit.
    x, y = middle_of(page)
    right, down = page.evaluate(
        """() => { const node = model.nodes.find(({ kind }) => kind === "tvm");
                   return [node.x - graph.x, node.y - graph.y].map((d) => d * graph.scale) }"""
    )
    expect(page.locator("#map")).to_be_hidden()
    assert page.evaluate(COLOUR_AT, [x + right, y + down]) == ORANGE
    click_graph(page, x + right, y + down)
    expect(page.locator("#details")).to_contain_text("Drop 'op:exp' from keep_in_tvm")

    visit(page, "tanh")
    expect(page.locator("#matches h2")).to_have_text("1250 matches")
    first = page.locator("#details h1").inner_text()
    page.keyboard.press("Enter")
    expect(page.locator("#details h1")).not_to_have_text(first)
    expect(page.locator("#map")).to_be_visible()
    page.get_by_role("button", name="1200 more").click()
    expect(page.locator("#matches button")).to_have_count(101)


def test_a_library_that_stores_neither_graph_nor_advice(page, tmp_path):
    bundle = stored_bundle(tvm_trt.partition_for_tensorrt(ir.module(ir.two_engines())))
    del bundle.manifest.report["remedies"]
    open_bundle(page, tmp_path, dataclasses.replace(bundle, graph=None))
    expect(page.locator("#overview")).to_contain_text("This library stores no graph")
    page.get_by_role("button", name="1 × sqrt").click()  # noqa: RUF001
    expect(page.locator("#details")).to_contain_text("TensorRT has no float64")
    visit(page, "matmul")
    expect(page.locator("#details")).to_contain_text("matmul · Partition 0")
