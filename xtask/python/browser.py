"""Opens the pages of `sardonyx inspect --html` and `profile --html` in headless Chromium, and uses them."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper
from playwright.sync_api import Browser, expect, sync_playwright

from common import SARDONYX
from zoo import ROOT

DIGITS = Path("examples/digits/model.onnx")
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!--&amp;"
# It only ends a check that hangs: on a busy machine one click can take longer than Playwright's own limit.
PATIENCE_MS = 300_000

OVERLAPS = """() => view.layout.rows.filter((row) => row.some((box, k) =>
    !Number.isFinite(box.x) || k && box.x - row[k - 1].x < (box.width + row[k - 1].width) / 2)).length"""
UPWARD_EDGES = "() => view.layout.boxes.filter((box) => box.sources.some(({ y }) => y >= box.y)).length"
PAINTED_PIXELS = """async () => {
    await new Promise(requestAnimationFrame);
    const { width, height } = view.canvas;
    const { data } = view.canvas.getContext("2d").getImageData(0, 0, width, height);
    return new Uint32Array(data.buffer).filter(Boolean).length;
}"""

LABEL_OVER_CIRCLE = """() => {
    const { cx, cy } = [...document.querySelectorAll("#roofline circle")].at(-1);
    const [x, y] = [cx.baseVal.value, cy.baseVal.value + 4];
    fill(document.querySelector(".roof-label"), { x, y, "text-anchor": "middle" }, []);
}"""


def sardonyx(*arguments: str | Path) -> str:
    ended = subprocess.run([SARDONYX, *arguments], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


class Pages:
    def __init__(self, browser: Browser, folder: Path, screenshots: Path | None) -> None:
        self.browser, self.folder, self.screenshots = browser, folder, screenshots

    def model(self, name: str, nodes: list[onnx.NodeProto]) -> Path:
        """Saves a model from `x` to the last node's result."""
        x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [4]) for n in ("x", nodes[-1].output[0]))
        graph = helper.make_graph(nodes, name, [x], [y])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], producer_name=HOSTILE)
        onnx.save(model, path := self.folder / f"{name}.onnx")
        return path

    @contextmanager
    def open(self, name: str, *command: str | Path) -> Iterator[Any]:
        """A command's page, which must raise no error and fetch nothing."""
        sardonyx(*command, "--html", path := self.folder / f"{name}.html")
        page = self.browser.new_page(viewport={"width": 1200, "height": 700}, offline=True)
        page.set_default_timeout(PATIENCE_MS)
        faults: list[object] = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.extend([message.text] if message.type == "error" else []))
        page.on("request", lambda request: faults.extend({request.url} - {path.as_uri()}))
        start = time.monotonic()
        page.goto(path.as_uri())
        print(f"{name:20} {path.stat().st_size / 1e6:5.2f} MB, loaded in {time.monotonic() - start:.1f} s")
        assert not faults, faults
        if self.screenshots:
            page.screenshot(path=self.screenshots / f"{name}.png")
        yield page
        assert not faults, faults
        page.close()


def check_graph(pages: Pages, name: str, model: Path, *flags: str) -> None:
    """Every node is there, none hides another, and the commonest operator can be found and clicked."""
    operators = json.loads(sardonyx("inspect", model, "--json", *flags))["operators"]
    operator, count = max(operators.items(), key=lambda item: item[1])
    operator = operator.split(".")[-1]
    with pages.open(name, "inspect", model, *flags) as page:
        drawn = page.evaluate("sheets.flatMap((sheet) => sheet.boxes).filter((box) => !box.isPort).length")
        assert drawn == sum(operators.values())
        assert (page.evaluate(OVERLAPS), page.evaluate(UPWARD_EDGES)) == (0, 0)
        assert page.evaluate(PAINTED_PIXELS) > 2000

        page.keyboard.press("/")
        page.keyboard.insert_text(f"{operator}:")
        expect(page.locator("#count")).to_have_text(f"1 of {count}")
        page.keyboard.press("Shift+Enter")
        expect(page.locator("#count")).to_have_text(f"{count} of {count}")
        page.keyboard.press("Escape")
        expect(page.locator("#details h2")).to_have_text("Model")
        # The search left its last match in the middle.
        page.click("#graph")
        expect(page.locator("#details h2")).to_contain_text(operator)

        page.click("#fit")
        assert page.evaluate(PAINTED_PIXELS) > 200


def check_profile(pages: Pages) -> None:
    with pages.open("profile", "profile", DIGITS, "--dim", "batch=64", "--runs", "3") as page:
        expect(page.locator("#kernels tbody tr")).to_have_count(4)
        expect(page.locator("#roofline circle")).to_have_count(2)
        assert "NaN" not in page.inner_html("header") + page.inner_html("#roofline") + page.inner_html(
            "#kernels"
        )
        # The times decide where a circle is, and so it may be under a roof's label.
        page.evaluate(LABEL_OVER_CIRCLE)
        page.locator("#roofline circle").last.hover()
        expect(page.locator("#tip")).to_contain_text("roof")
        page.click("#operators >> text=Product")
        expect(page.locator("#kernels tbody tr")).to_have_count(2)


def check_hostile_names(pages: Pages) -> None:
    model = pages.model("hostile", [helper.make_node("Relu", ["x"], [HOSTILE], name=HOSTILE)])
    with pages.open("hostile-graph", "inspect", model) as page:
        expect(page.locator("#details")).to_contain_text(HOSTILE)
        page.fill("#search", "relu")
        expect(page.locator("#details")).to_contain_text(HOSTILE)
        expect(page.locator("img")).to_have_count(0)
    with pages.open("hostile-profile", "profile", model, "--by", "node", "--runs", "1") as page:
        expect(page.locator("#kernels")).to_contain_text(HOSTILE)
        expect(page.locator("img")).to_have_count(0)


def residual_blocks(count: int) -> list[onnx.NodeProto]:
    """Blocks of five nodes that each read the model's input too, as layers read a mask."""
    nodes = [helper.make_node("Neg", ["x"], ["h0"])]
    for k in range(count):
        nodes += [
            helper.make_node("Sin", [f"h{k}"], [f"a{k}"]),
            helper.make_node("Cos", [f"h{k}"], [f"b{k}"]),
            helper.make_node("Mul", [f"a{k}", f"b{k}"], [f"c{k}"]),
            helper.make_node("Add", [f"c{k}", "x"], [f"d{k}"]),
            helper.make_node("Add", [f"d{k}", f"h{k}"], [f"h{k + 1}"]),
        ]
    return nodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chromium")
    parser.add_argument("zoo", nargs="*")
    parser.add_argument("--screenshots", type=Path)
    arguments = parser.parse_args()
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        expect.set_options(timeout=PATIENCE_MS)
        # Without a GPU, Chromium would emulate one, which makes each frame slow.
        browser = playwright.chromium.launch(
            executable_path=arguments.chromium, args=["--disable-gpu"], timeout=PATIENCE_MS
        )
        pages = Pages(browser, Path(folder), arguments.screenshots)
        check_graph(pages, "digits", DIGITS)
        check_graph(pages, "digits-optimized", DIGITS, "--optimized")
        check_graph(pages, "unsupported", pages.model("odd", [helper.make_node("Odd", ["x"], ["y"])]))
        check_graph(pages, "5001-nodes", pages.model("long", residual_blocks(1000)))
        check_profile(pages)
        check_hostile_names(pages)
        for name in arguments.zoo:
            check_graph(pages, name, ROOT / name / "model.onnx")


if __name__ == "__main__":
    main()
