"""Compares the greedy tokens and the step time of the example `generate` with those of ONNX Runtime."""

import argparse
import json
import statistics
import subprocess
import sys
import time

import numpy as np

from common import load
from zoo import Case

PROMPT = Case("smollm2/prefill128")


def onnxruntime(prompt: list[int], steps: int, threads: int) -> tuple[list[int], float]:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = ort.InferenceSession(str(PROMPT.model), options, providers=["CPUExecutionProvider"])
    past = {name: value for name, value in load(PROMPT.inputs).items() if name.startswith("past")}
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in past)]
    seen, new, tokens, times = 0, prompt, [], []
    for _ in range(steps):
        start, total = time.perf_counter(), seen + len(new)
        inputs = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(seen, total, dtype=np.int64)[None],
        }
        logits, *present = session.run(outputs, inputs | past)
        past = dict(zip(past, present, strict=True))
        seen, new = total, [int(logits[0, -1].argmax())]
        times.append((time.perf_counter() - start) * 1e3)
        tokens += new
    return tokens, statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", help="the built example")
    parser.add_argument("--prompt", type=int, default=128)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    prompt = [int(token) for token in np.resize(load(PROMPT.inputs)["input_ids"], args.prompt)]
    command = [args.example, PROMPT.model, ",".join(map(str, prompt)), args.steps, args.prompt, args.threads]
    ours = json.loads(subprocess.check_output([str(part) for part in command]))
    tokens, step_ms = onnxruntime(prompt, args.steps, args.threads)
    print(f"a step after {args.prompt} tokens: {ours['step_ms']:.2f} ms; ONNX Runtime {step_ms:.2f} ms")
    if ours["tokens"] != tokens:
        sys.exit(f"the tokens differ:\n  ours   {ours['tokens']}\n  theirs {tokens}")
    print(f"all {len(tokens)} tokens are equal; {step_ms / ours['step_ms']:.2f} times as fast")


if __name__ == "__main__":
    main()
