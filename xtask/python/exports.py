"""The zoo's models that PyTorch exports. Each recipe writes `path` and returns its cases' inputs."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from common import Array, Arrays
from exporter import export
from reference import expected_outputs
from samples import bert_inputs, photos, tokens, voice

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM_LAYERS = 30
SMOLLM_CACHE = [f"{layer}.{part}" for layer in range(SMOLLM_LAYERS) for part in ("key", "value")]
BATCHED_IMAGE = {"image": {0: "batch"}}


def timm_classifier(name: str, path: Path, pretrained: bool = True) -> dict[str, Arrays]:
    import timm
    import torch

    torch.manual_seed(0)
    net = timm.create_model(name, pretrained=pretrained)
    if not pretrained:
        # Batch statistics from real photographs keep the activations of seeded weights in range.
        for layer in net.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
        with torch.no_grad():
            net.train()(torch.from_numpy(photos(8)))
    export(net, net, {"image": photos(2)}, ["logits"], BATCHED_IMAGE, path)
    return {"b1": {"image": photos(1)}}


def resnet18(path: Path) -> dict[str, Arrays]:
    return timm_classifier("resnet18.a1_in1k", path)


def resnet50(path: Path) -> dict[str, Arrays]:
    return timm_classifier("resnet50.a1_in1k", path) | {"b8": {"image": photos(8)}}


def resnet50_qdq(path: Path) -> dict[str, Arrays]:
    from onnxruntime.quantization import QuantType, quantize_static

    class Calibration:
        batches = ({"image": image[None]} for image in photos(16))

        def get_next(self) -> Arrays | None:
            return next(self.batches, None)

    with tempfile.TemporaryDirectory() as folder:
        resnet50(original := Path(folder, "model.onnx"))
        quantize_static(original, path, Calibration(), per_channel=True, activation_type=QuantType.QUInt8)
    return {"b1": {"image": photos(1)}}


def mobilenetv3(path: Path) -> dict[str, Arrays]:
    return timm_classifier("mobilenetv3_large_100", path, pretrained=False)


def vit_base(path: Path) -> dict[str, Arrays]:
    from transformers import AutoModelForImageClassification

    net = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(net, lambda x: net(x).logits, {"image": photos(2)}, ["logits"], BATCHED_IMAGE, path, dynamo=True)
    return {"b1": {"image": photos(1)}}


def bert_base(path: Path) -> dict[str, Arrays]:
    from transformers import AutoModel

    repository = "google-bert/bert-base-uncased"
    net, inputs = AutoModel.from_pretrained(repository), bert_inputs(repository, 2, 16)

    def forward(*values: Any) -> Any:
        return net(**dict(zip(inputs, values, strict=True))).last_hidden_state

    export(net, forward, inputs, ["hidden"], {name: {0: "batch", 1: "seq"} for name in inputs}, path)
    return {f"b1s{length}": bert_inputs(repository, 1, length) for length in (128, 384)}


def whisper_encoder(path: Path) -> dict[str, Arrays]:
    from transformers import AutoFeatureExtractor, AutoModel

    repository = "openai/whisper-tiny"
    extract = AutoFeatureExtractor.from_pretrained(repository)
    inputs = {"mel": extract(voice(160_000), sampling_rate=16000, return_tensors="np")["input_features"]}
    net = AutoModel.from_pretrained(repository).encoder
    export(net, lambda mel: net(mel).last_hidden_state, inputs, ["hidden"], {}, path)
    return {"30s": inputs}


def smollm_inputs(start: int, stop: int, past: list[Array] | None = None, batch: int = 1) -> Arrays:
    past = past or [np.zeros((batch, 3, start, 64), np.float32) for _ in SMOLLM_CACHE]
    return {
        "input_ids": tokens(SMOLLM, batch, stop)[:, start:],
        "attention_mask": np.ones((batch, stop), np.int64),
        "position_ids": np.tile(np.arange(start, stop), (batch, 1)),
    } | {f"past_key_values.{name}": value for name, value in zip(SMOLLM_CACHE, past, strict=True)}


def smollm_cases(path: Path) -> dict[str, Arrays]:
    prefill = smollm_inputs(0, 128)
    _logits, *present = expected_outputs(path, prefill).values()
    return {"prefill128": prefill, "decode128": smollm_inputs(128, 129, present)}


def smollm2(path: Path) -> dict[str, Arrays]:
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    net = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32, attn_implementation="eager")

    def step(ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        cache = DynamicCache()
        for k in range(SMOLLM_LAYERS):
            cache.update(past[2 * k], past[2 * k + 1], k)
        out = net(ids, attention_mask=mask, position_ids=positions, past_key_values=cache, logits_to_keep=1)
        present = (part for layer in out.past_key_values.layers for part in (layer.keys, layer.values))
        return out.logits, *present

    inputs = smollm_inputs(5, 9, batch=2)
    dynamic = {name: {0: "batch", 2: "past"} for name in inputs} | {
        "input_ids": {0: "batch", 1: "seq"},
        "position_ids": {0: "batch", 1: "seq"},
        "attention_mask": {0: "batch", 1: "total"},
    }
    export(net, step, inputs, ["logits", *(f"present.{name}" for name in SMOLLM_CACHE)], dynamic, path)
    return smollm_cases(path)


def smollm2_int4(path: Path) -> dict[str, Arrays]:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    with tempfile.TemporaryDirectory() as folder:
        smollm2(original := Path(folder, "model.onnx"))
        quantizer = MatMulNBitsQuantizer(str(original), block_size=32, is_symmetric=True, accuracy_level=4)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path), use_external_data_format=True)
    return smollm_cases(path)


RECIPES = [
    resnet18,
    resnet50,
    resnet50_qdq,
    mobilenetv3,
    vit_base,
    bert_base,
    whisper_encoder,
    smollm2,
    smollm2_int4,
]
