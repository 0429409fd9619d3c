"""Realistic, repeatable inputs for the zoo's models."""

import numpy as np

from common import Array, Arrays

TEXT = (
    "The harbour was quiet before dawn, and the first boats went out with their lamps "
    "still burning. By noon the market had filled with buyers from the hill towns, who "
    "argued over every crate and paid less than they had feared. "
) * 30
PHOTOS = ("chelsea", "coffee", "astronaut", "rocket")


def photos(count: int, size: int = 224) -> Array:
    """Normalized NCHW photographs; after the first of each, seeded crops."""
    from PIL import Image
    from skimage import data

    rng, batch = np.random.default_rng(0), []
    for k in range(count):
        image = getattr(data, PHOTOS[k % len(PHOTOS)])()
        if k >= len(PHOTOS):
            top, left = (rng.integers(side // 3) for side in image.shape[:2])
            image = image[top:, left:][: image.shape[0] * 2 // 3, : image.shape[1] * 2 // 3]
        pixels = np.asarray(Image.fromarray(image).resize((size, size))) / 255
        batch.append(((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1))
    return np.ascontiguousarray(batch, np.float32)


def page(box: tuple[int, int, int, int], width: int, height: int) -> Array:
    """Part of a scanned page, as one NCHW image from -1 to 1."""
    from PIL import Image
    from skimage import data

    pixels = np.asarray(Image.fromarray(data.page()).convert("RGB").crop(box).resize((width, height)))
    return np.ascontiguousarray((pixels / 127.5 - 1).transpose(2, 0, 1)[None], np.float32)


def tokens(repository: str, batch: int, length: int) -> Array:
    """Rows of English text that start at different words."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_truncation()
    ids = tokenizer.encode(TEXT).ids
    return np.array([ids[7 * row :][:length] for row in range(batch)], np.int64)


def bert_inputs(repository: str, batch: int, length: int) -> Arrays:
    """Rows after the first are padded, as in a real batch."""
    ids = tokens(repository, batch, length)
    mask = (np.arange(length) < length - np.arange(batch)[:, None] * length // (2 * batch)).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def voice(samples: int) -> Array:
    """A vowel-like signal at 16 kHz."""
    seconds = np.arange(samples) / 16000
    phase = 2 * np.pi * np.cumsum(120 + 20 * np.sin(2 * np.pi * 3 * seconds)) / 16000
    wave = sum(np.sin(k * phase) * np.exp(-(((k * 120 - 700) / 500) ** 2)) for k in range(1, 25))
    noise = np.random.default_rng(0).standard_normal(samples)
    return np.asarray(0.1 * wave + 0.003 * noise, np.float32)
