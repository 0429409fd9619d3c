"""Attention and rotary embedding as exporters spell them, which the optimizer fuses."""

from collections.abc import Iterator

import numpy as np
import onnx

from common import Arrays
from parity import Case, Rng, model_of, noise

BATCH, LENGTH, HEADS, SIZE = 2, 21, 4, 8
WIDTH = HEADS * SIZE
CONSTANTS: Arrays = {
    "split": np.array([0, 0, -1, SIZE]),
    "merged": np.array([0, 0, WIDTH]),
    "packed": np.array([0, 0, 3, HEADS, SIZE]),
    "packed_by_head": np.array([0, 0, HEADS, 3 * SIZE]),
    "widths": np.array([WIDTH, 2 * SIZE, 2 * SIZE]),
    "repeats": np.array([1, 1, 2, 1, 1]),
    "tiles": np.array([1, 2, 1, 1, 1]),
    "repeated": np.array([BATCH, HEADS, -1, SIZE]),
    "stacked": np.array([BATCH * HEADS, LENGTH, SIZE]),
    "cap": np.array(2.5, np.float32),
    "lowest": np.array(np.finfo(np.float32).min),
    **{f"at{k}": np.array(k) for k in range(3)},
    **{f"i{k}": np.array([k]) for k in [1, 2, 3, 4, 8, 0]},
}
ATTEND = "kt = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, kt) {} p = Softmax(z) o = MatMul(p, v)"
MERGE = " ot = Transpose<perm=[0,2,1,3]>(o) y = Reshape(ot, merged)"
PLAIN = ATTEND.format("z = Div(s, cap)") + MERGE


def heads(**sources: str) -> str:
    text = "{0}4 = Reshape({1}, split) {0} = Transpose<perm=[0,2,1,3]>({0}4) "
    return "".join(text.format(name, source) for name, source in sources.items())


def repeat(axis: str, shape: str, **sources: str) -> str:
    text = "{0}5 = Unsqueeze({1}, {2}) {0}e = Expand({0}5, {3}) {0} = Reshape({0}e, repeated) "
    return "".join(text.format(name, source, axis, shape) for name, source in sources.items())


def halves(x: str) -> str:
    return f"low = Slice({x}, i0, i4, i3) high = Slice({x}, i4, i8, i3) "


def rotate(x: str, angles: str) -> str:
    return (
        f"{halves(x)} minus = Neg(high) turned = Concat<axis=-1>(minus, low) cos = Cos({angles}) "
        f"sin = Sin({angles}) a = Mul({x}, cos) b = Mul(sin, turned) y = Add(a, b)"
    )


SELF = heads(q="x", k="x", v="other")
GROUPS = "xq, xk, xv = Split<axis=2>(grouped, widths) " + heads(q="xq", gk="xk", gv="xv")
GRAPHS = {
    "masks": SELF + ATTEND.format("f = Where(seen, s, lowest) z = Add(bias, f)") + MERGE,
    "scaled mask": SELF + ATTEND.format("f = Add(s, bias) z = Div(f, cap)") + MERGE,
    "soft cap": SELF + ATTEND.format("d = Div(s, cap) t = Tanh(d) c = Mul(t, cap) z = Add(c, bias)") + MERGE,
    "packed": "r = Reshape(wide, packed) t = Transpose<perm=[2,0,3,1,4]>(r) "
    f"q = Gather(t, at2) k = Gather(t, at0) v = Gather(t, at1) {PLAIN}",
    "packed by head": "r = Reshape(wide, packed_by_head) t = Transpose<perm=[0,2,1,3]>(r) "
    f"q, k, v = Split<axis=3, num_outputs=3>(t) {PLAIN}",
    "grouped": GROUPS + repeat("i2", "repeats", k="gk", v="gv") + PLAIN,
    "tiled heads": GROUPS + repeat("i1", "tiles", k="gk", v="gv") + PLAIN,
    "grouped keys, tiled values": GROUPS
    + repeat("i2", "repeats", k="gk")
    + repeat("i1", "tiles", v="gv")
    + PLAIN,
    "cache": f"{GROUPS} yk = Concat<axis=2>(past, gk) yv = Concat<axis=2>(past, gv) "
    + repeat("i2", "repeats", k="yk", v="yv")
    + PLAIN,
    "rank 3": f"{SELF} q3 = Reshape(q, stacked) v3 = Reshape(v, stacked) kt = Transpose<perm=[0,2,1]>(v3) "
    "s = MatMul(q3, kt) z = Add(s, bias) p = Softmax(z) y = MatMul(p, v3)",
    "rotary": heads(q="x") + "twice = Concat<axis=1>(angles, angles) " + rotate("q", "twice"),
    "rotary, unequal halves": heads(q="x")
    + "n = Neg(angles) both = Concat<axis=1>(angles, n) "
    + rotate("q", "both"),
    "rotary, heads last": "q = Reshape(x, split) u = Unsqueeze(angles, i1) twice = Concat<axis=2>(u, u) "
    + rotate("q", "twice"),
    "rotary, halves": heads(q="x") + halves("q") + "c = Cos(angles) s = Sin(angles) lc = Mul(low, c) "
    "hs = Mul(high, s) ls = Mul(low, s) hc = Mul(high, c) a = Sub(lc, hs) b = Add(hc, ls) "
    "y = Concat<axis=3>(a, b)",
}


def cases(rng: Rng) -> Iterator[Case]:
    widths = {"x": WIDTH, "other": WIDTH, "wide": 3 * WIDTH, "grouped": WIDTH + 4 * SIZE}
    available = {name: noise(rng, BATCH, LENGTH, width) for name, width in widths.items()}
    available |= {
        "bias": noise(rng, 1, LENGTH, LENGTH),
        "seen": np.tri(LENGTH, k=-1, dtype=bool),
        "past": noise(rng, BATCH, 2, 3, SIZE),
        "angles": noise(rng, LENGTH, SIZE // 2),
    }
    for name, text in GRAPHS.items():
        nodes = list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node)
        read = {value for node in nodes for value in node.input}
        inputs = {key: value for key, value in available.items() if key in read}
        outputs = [value for node in nodes for value in node.output if value.startswith("y")]
        yield Case(name, model_of(nodes, inputs, outputs, CONSTANTS), inputs)
