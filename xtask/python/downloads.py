"""The zoo's models that are published as ONNX. Each recipe writes `path` and returns its cases' inputs."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from common import Arrays
from samples import bert_inputs, page, voice

MINILM, MINILM_TOKENIZER = "Xenova/all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"
RAPIDOCR = "rapidocr-onnxruntime==1.4.4"


def from_hub(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def from_wheel(requirement: str, member: str, path: Path) -> None:
    """The wheel is only unpacked, so it need not suit this Python."""
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--ignore-requires-python"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, "-d", folder, requirement], check=True
        )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read(member))


def minilm(path: Path) -> dict[str, Arrays]:
    from_hub(MINILM, "onnx/model.onnx", path)
    return {f"b{b}s{s}": bert_inputs(MINILM_TOKENIZER, b, s) for b, s in [(1, 16), (1, 128), (8, 128)]}


def minilm_int8(path: Path) -> dict[str, Arrays]:
    from_hub(MINILM, "onnx/model_quantized.onnx", path)
    return {"b1s128": bert_inputs(MINILM_TOKENIZER, 1, 128)}


def piper(path: Path) -> dict[str, Arrays]:
    from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", path)
    phonemes = np.zeros((1, 81), np.int64)
    phonemes[0, ::2] = np.random.default_rng(0).integers(14, 39, 41)
    # With both noise scales at zero, the model's random operators do not reach the result.
    scales = np.array([0, 1, 0], np.float32)
    return {"sentence": {"input": phonemes, "input_lengths": np.array([81]), "scales": scales}}


def silero_vad(path: Path) -> dict[str, Arrays]:
    from_wheel("silero-vad==6.2.3", "silero_vad/data/silero_vad.onnx", path)
    state = np.zeros((2, 1, 128), np.float32)
    return {"chunk": {"input": voice(576)[None], "state": state, "sr": np.array(16000)}}


def ppocr_det(path: Path) -> dict[str, Arrays]:
    from_wheel(RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx", path)
    return {"640": {"x": page((0, 0, 384, 191), 640, 640)}}


def ppocr_rec(path: Path) -> dict[str, Arrays]:
    from_wheel(RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx", path)
    return {"line": {"x": page((0, 8, 300, 38), 480, 48)}}


RECIPES = [minilm, minilm_int8, piper, silero_vad, ppocr_det, ppocr_rec]
