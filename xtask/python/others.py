"""Further architectures at odd sizes, which show whether our speed holds beyond the zoo.

They are built only when named. Their weights are seeded, and the transformers have two or three layers.
"""

from pathlib import Path
from typing import Any

import numpy as np

from common import Arrays
from exporter import export
from exports import BATCHED_IMAGE, timm_classifier
from samples import photos, voice


def at_size(name: str, path: Path, size: int) -> dict[str, Arrays]:
    import timm
    import torch

    torch.manual_seed(0)
    net = timm.create_model(name, **({"img_size": size} if "swin" in name else {"ls_init_value": 0.5}))
    export(net, net, {"image": photos(2, size)}, ["logits"], BATCHED_IMAGE, path)
    return {"b1": {"image": photos(1, size)}}


def efficientnet(path: Path) -> dict[str, Arrays]:
    return timm_classifier("tf_efficientnet_b0", path, pretrained=False)


def densenet(path: Path) -> dict[str, Arrays]:
    return timm_classifier("densenet121", path, pretrained=False)


def resnext(path: Path) -> dict[str, Arrays]:
    return timm_classifier("seresnext26d_32x4d", path, pretrained=False)


def convnext(path: Path) -> dict[str, Arrays]:
    return at_size("convnext_atto", path, 200)


def swin(path: Path) -> dict[str, Arrays]:
    return at_size("swin_tiny_patch4_window7_224", path, 192)


def seeded(family: str, path: Path, inputs: Arrays, **settings: Any) -> dict[str, Arrays]:
    import torch
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    net = AutoModel.from_config(AutoConfig.for_model(family, **settings))

    def forward(*arguments: Any) -> Any:
        return net(**dict(zip(inputs, arguments, strict=True))).last_hidden_state

    export(net, forward, inputs, ["hidden"], {name: {0: "batch"} for name in inputs}, path)
    return {"b1": inputs}


def t5(path: Path) -> dict[str, Arrays]:
    ids = np.random.default_rng(0).integers(0, 999, (1, 77))
    inputs = {"input_ids": ids, "decoder_input_ids": ids[:, :21]}
    return seeded("t5", path, inputs, num_layers=3, vocab_size=999, use_cache=False)


def wav2vec2(path: Path) -> dict[str, Arrays]:
    return seeded("wav2vec2", path, {"input_values": voice(37000).reshape(1, -1)}, num_hidden_layers=2)


def detr(path: Path) -> dict[str, Arrays]:
    from transformers import ResNetConfig

    backbone = ResNetConfig(depths=[1, 1, 1, 1], out_features=["stage4"])
    layers = {"encoder_layers": 2, "decoder_layers": 2}
    return seeded("detr", path, {"pixel_values": photos(1, 333)}, backbone_config=backbone, **layers)


RECIPES = [efficientnet, densenet, resnext, convnext, swin, t5, wav2vec2, detr]
