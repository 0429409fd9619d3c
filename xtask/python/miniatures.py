"""The zoo's architectures at sizes that an emulated GPU runs in seconds. They are built only when named."""

from pathlib import Path
from typing import Any

import numpy as np

import downloads
from common import Arrays
from exporter import export
from others import seeded
from samples import page, photos

ENCODER: dict[str, Any] = {
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.1,
}


def padded_text() -> Arrays:
    mask = (np.arange(37) < np.array([[37], [29]])).astype(np.int64)
    return {"input_ids": np.random.default_rng(0).integers(0, 99, mask.shape), "attention_mask": mask}


def small_resnet50(path: Path) -> dict[str, Arrays]:
    stages = {"depths": [1, 2, 1, 1], "hidden_sizes": [32, 64, 128, 256], "layer_type": "bottleneck"}
    return seeded("resnet", path, {"pixel_values": photos(2, 72)}, embedding_size=16, **stages)


def small_vit(path: Path) -> dict[str, Arrays]:
    return seeded("vit", path, {"pixel_values": photos(2, 64)}, image_size=64, **ENCODER)


def small_bert(path: Path) -> dict[str, Arrays]:
    return seeded("bert", path, padded_text(), vocab_size=99, **ENCODER)


def small_llama(path: Path) -> dict[str, Arrays]:
    settings = ENCODER | {"hidden_size": 192, "num_attention_heads": 3, "num_key_value_heads": 1}
    return seeded("llama", path, padded_text(), vocab_size=99, use_cache=False, **settings)


def small_whisper(path: Path) -> dict[str, Arrays]:
    import torch
    from transformers import AutoModel, WhisperConfig

    torch.manual_seed(0)
    layers = {"encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 192}
    config = WhisperConfig(d_model=128, max_source_positions=75, decoder_layers=0, init_std=0.1, **layers)
    net = AutoModel.from_config(config).encoder
    inputs = {"mel": np.random.default_rng(0).standard_normal((1, 80, 150), np.float32)}
    export(net, lambda mel: net(mel).last_hidden_state, inputs, ["hidden"], {}, path)
    return {"b1": inputs}


def small_ppocr_det(path: Path) -> dict[str, Arrays]:
    downloads.ppocr_det(path)
    return {"96": {"x": page((0, 0, 96, 64), 96, 64)}}


def small_ppocr_rec(path: Path) -> dict[str, Arrays]:
    downloads.ppocr_rec(path)
    return {"word": {"x": page((0, 8, 60, 38), 96, 48)}}


RECIPES = [
    small_resnet50,
    small_vit,
    small_bert,
    small_llama,
    small_whisper,
    small_ppocr_det,
    small_ppocr_rec,
]
