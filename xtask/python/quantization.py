"""Measures each quantization mode, and fails if the engines disagree on a file or an accuracy goal is missed.

Every error is measured on samples that calibration did not see. Run as `quantization.py [PART...]`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from common import SARDONYX, Array, Arrays, load, one_line, relative_error
from downloads import MINILM_TOKENIZER
from exports import SMOLLM, smollm_inputs
from samples import photos
from zoo import ROOT

MODES = ["weights", "dynamic", "static", "int4", "fp16", "bf16", "fp8", "fp8-fnuz"]
CALIBRATION = 16
PUBLIC_DOMAIN_TEXT = Path("/usr/share/common-licenses/CC0-1.0")
SCRATCH = tempfile.TemporaryDirectory()


def zoo(name: str) -> Path:
    return ROOT / name / "model.onnx"


def sardonyx(*arguments: object, **variables: str) -> str:
    command, environment = [SARDONYX, *map(str, arguments)], os.environ | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def saved(sample: Arrays, path: Path = Path(SCRATCH.name, "inputs.npz")) -> Path:
    np.savez(path, allow_pickle=False, **sample)
    return path


def run(model: Path, sample: Arrays, *flags: object, **variables: str) -> Arrays:
    outputs = Path(SCRATCH.name, "out.npz")
    sardonyx("run", model, "--inputs", saved(sample), "--outputs", outputs, *flags, **variables)
    return load(outputs)


def milliseconds(model: Path, sample: Arrays) -> float:
    timing = json.loads(sardonyx("bench", model, "--inputs", saved(sample), "--seconds", 0.5, "--json"))
    return float(timing["median_ms"])


def run_in_onnxruntime(model: Path | bytes, samples: Sequence[Arrays]) -> list[Arrays]:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    # Otherwise its int8 products saturate on processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(names, sample), strict=True)) for sample in samples]


def quantize(model: Path, mode: str, samples: Sequence[Arrays] = (), *flags: object) -> tuple[Path, Any]:
    result = Path(SCRATCH.name, "quantized.onnx")
    with tempfile.TemporaryDirectory() as folder:
        for index, sample in enumerate(samples):
            saved(sample, Path(folder, f"{index}.npz"))
        flags = (*flags, "--calibration", folder) if samples else flags
        return result, json.loads(sardonyx("quantize", model, "-o", result, "--mode", mode, "--json", *flags))


def images(count: int) -> list[Arrays]:
    return [{"image": image[None]} for image in photos(count)]


def sentences(count: int) -> list[Arrays]:
    """Sentences of Python's reference manual, in a fixed random order."""
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{60,300}\.", text)))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM_TOKENIZER, "tokenizer.json"))
    tokenizer.no_padding()
    chosen = np.random.default_rng(0).choice(len(found), count, replace=False)
    rows = [np.array([tokenizer.encode(found[index]).ids], np.int64) for index in chosen]
    return [{"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": 0 * x} for x in rows]


def table(model: Path, samples: Sequence[Arrays]) -> bool:
    """Only the modes that need samples are given any."""
    calibration, unseen = samples[:CALIBRATION], samples[CALIBRATION:]
    expected, passed = run_in_onnxruntime(model, unseen), True

    def error(results: Sequence[Arrays]) -> float:
        return float(np.mean([relative_error(*pair) for pair in zip(results, expected, strict=True)]))

    print("| Mode | MB | ms | Error | Error in ONNX Runtime |\n|---|--:|--:|--:|--:|")
    for mode in ["f32", *MODES]:
        given = calibration if mode.startswith(("static", "fp8")) else []
        file = model if mode == "f32" else quantize(model, mode, given)[0]
        onnx.checker.check_model(file, full_check=True)
        ours = error([run(file, sample) for sample in unseen])
        try:
            found = error(run_in_onnxruntime(file, unseen))
            theirs = f"{found:.4f}"
            passed &= max(ours, found) <= 1.5 * min(ours, found) + 0.005
        except Exception as refusal:
            theirs = "refused"
            print(one_line(str(refusal)), file=sys.stderr)
            passed &= mode.startswith("fp8")
        size, time = file.stat().st_size / 1e6, milliseconds(file, unseen[0])
        print(f"| `{mode}` | {size:.3g} | {time:.2f} | {ours:.4f} | {theirs} |", flush=True)
    return passed


def digits() -> bool:
    seven, rng = load(Path("examples/digits/seven.npz"))["image"], np.random.default_rng(0)
    noisy = [{"image": seven * rng.uniform(0, 1, seven.shape).astype(np.float32)} for _ in range(20)]
    return table(Path("examples/digits/model.onnx"), noisy)


def agreement() -> bool:
    """ONNX Runtime's quantizer made the zoo's file from the same samples."""
    samples = images(CALIBRATION + 200)
    batches = np.split(np.concatenate([sample["image"] for sample in samples[CALIBRATION:]]), 8)

    def classes(model: Path) -> Array:
        return np.concatenate([next(iter(run(model, {"image": x}).values())).argmax(1) for x in batches])

    file, expected = quantize(zoo("resnet50"), "static", samples[:CALIBRATION])[0], classes(zoo("resnet50"))
    ours, theirs = (int((classes(model) == expected).sum()) for model in (file, zoo("resnet50-qdq")))
    share = file.stat().st_size / zoo("resnet50").stat().st_size
    print(f"static ResNet-50: {share:.1%} of the size; top class kept on {ours} of 200, by the peer {theirs}")
    times = [milliseconds(model, samples[-1]) for model in (file, zoo("resnet50"))]
    print(f"it takes {times[0]:.1f} ms, and the source {times[1]:.1f}")
    return ours >= theirs and share <= 0.27


def cosine() -> bool:
    samples = sentences(50)

    def embedding(outputs: Arrays) -> Array:
        mean = next(iter(outputs.values()))[0].mean(0)
        return np.asarray(mean / np.linalg.norm(mean))

    file = quantize(zoo("minilm"), "dynamic")[0]
    pairs = zip(samples, run_in_onnxruntime(zoo("minilm"), samples), strict=True)
    cosines = [embedding(run(file, sample)) @ embedding(expected) for sample, expected in pairs]
    print(f"dynamic MiniLM: mean cosine {np.mean(cosines):.4f} on 50 sentences, at worst {min(cosines):.4f}")
    return bool(np.mean(cosines) >= 0.99)


def perplexity() -> bool:
    """ONNX Runtime runs every file, so that only the weights differ."""
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM, "tokenizer.json"))
    ids = tokenizer.encode(" ".join(PUBLIC_DOMAIN_TEXT.read_text().split())).ids[:1024]
    windows = [smollm_inputs(0, 256) | {"input_ids": row[None]} for row in np.reshape(ids, (-1, 256))]

    def measure(path: Path) -> float:
        # The zoo's decoder slices off all but the last position before its last product.
        model = onnx.load(path)
        makers = {name: node for node in model.graph.node for name in node.output}
        head = makers["logits"]
        while makers[head.input[0]].op_type == "Slice":
            head.input[0] = makers[head.input[0]].input[0]
        model.graph.output[0].type.tensor_type.ClearField("shape")
        model.graph.ClearField("value_info")
        losses = []
        for window, outputs in zip(
            windows, run_in_onnxruntime(model.SerializeToString(), windows), strict=True
        ):
            logits, following = outputs["logits"][0, :-1].astype(np.float64), window["input_ids"][0, 1:]
            losses.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(following)), following])
        return float(np.exp(np.mean(losses)))

    source, theirs = measure(zoo("smollm2")), measure(zoo("smollm2-int4"))
    ours = measure(quantize(zoo("smollm2"), "int4")[0])
    calibrated = measure(quantize(zoo("smollm2"), "int4", [smollm_inputs(0, 128)])[0])
    print(f"SmolLM2: f32 {source:.2f}, int4 {ours:.2f}, with a sample {calibrated:.2f}, peer {theirs:.2f}")
    return ours <= theirs


def limit(allowed: float = 0.07) -> bool:
    samples = sentences(CALIBRATION + 20)
    calibration, unseen = samples[:CALIBRATION], samples[CALIBRATION:]
    expected = run_in_onnxruntime(zoo("minilm"), unseen)
    for flags in [("--smoothing", 0), (), ("--max-error", allowed)]:
        file, report = quantize(zoo("minilm"), "static", calibration, *flags)
        errors = [relative_error(run(file, x), want) for x, want in zip(unseen, expected, strict=True)]
        share = report["arithmetic_share"]
        print(f"static MiniLM {flags}: {np.mean(errors):.3f}, at worst {max(errors):.3f}; {share:.0%} int8")
    return bool(np.mean(errors) <= allowed and share > 0.5)


def halves() -> bool:
    """The error of bf16 products, which the portable instruction set imitates, and of an f16 model."""
    errors = []
    for name, [sample] in [("resnet18", images(1)), ("minilm", sentences(1))]:
        rounded = run(zoo(name), sample, "--precision", "bf16", SARDONYX_ISA="portable")
        errors.append(relative_error(rounded, run(zoo(name), sample)))
        print(f"{name} with bf16 products: {errors[-1]:.4f}")
    line, expected = (load(ROOT / "ppocr-rec" / f"line.{side}.npz") for side in ("in", "out"))
    file = quantize(zoo("ppocr-rec"), "fp16")[0]
    ours, theirs = (relative_error(x, expected) for x in (run(file, line), *run_in_onnxruntime(file, [line])))
    print(f"fp16 ppocr-rec: {ours:.4f}, in ONNX Runtime {theirs:.4f}")
    return max(errors) <= 0.02 and ours <= 1.5 * theirs


def zoo_table(name: str, samples: Callable[[int], list[Arrays]]) -> bool:
    return table(zoo(name), samples(CALIBRATION + 4))


PARTS: dict[str, Callable[[], bool]] = {
    "digits": digits,
    "resnet18": partial(zoo_table, "resnet18", images),
    "minilm": partial(zoo_table, "minilm", sentences),
    "agreement": agreement,
    "cosine": cosine,
    "perplexity": perplexity,
    "limit": limit,
    "halves": halves,
}

if __name__ == "__main__":
    failed = []
    for part in sys.argv[1:] or PARTS:
        print(f"\n{part}", flush=True)
        if not PARTS[part]():
            failed.append(part)
    sys.exit(f"missed: {', '.join(failed)}" if failed else 0)
