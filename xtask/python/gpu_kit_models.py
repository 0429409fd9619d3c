"""The kit's models, with seeded weights, and their latency in PyTorch."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from common import Arrays
from exporter import export
from reference import expected_outputs

NAMES = ("resnet50", "bert-base", "vit-base")
SMALL: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
WARM_UP_RUNS = 10


@dataclass
class Network:
    module: Any
    forward: Callable[..., Any]
    inputs: Arrays


def network(name: str, is_small: bool) -> Network:
    import torch
    from torchvision.models import resnet
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    rng, side = np.random.default_rng(0), 32 if is_small else 224
    inputs: Arrays = {"image": rng.standard_normal((1, 3, side, side), np.float32)}
    if name == "resnet50":
        net = resnet.ResNet(resnet.Bottleneck, [1, 1, 1, 1] if is_small else [3, 4, 6, 3])
        # Real statistics and damped residuals keep the activations in range, as training does.
        for label, layer in net.named_modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                torch.nn.init.constant_(layer.weight, 0.2 if label.endswith("bn3") else 1.0)
        with torch.no_grad():
            net.train()(torch.randn(8, 3, side, side))
        return Network(net.eval(), net, inputs)
    settings = (SMALL if is_small else {}) | ({"image_size": side} if name == "vit-base" else {})
    config = AutoConfig.for_model(name.removesuffix("-base"), **settings)
    encoder = AutoModel.from_config(config, add_pooling_layer=False).eval()
    if name == "bert-base":
        inputs = {"input_ids": rng.integers(1, 30000, (1, 128))}
    return Network(encoder, lambda x: encoder(x).last_hidden_state, inputs)


def write(name: str, is_small: bool, folder: Path) -> None:
    """Writes NAME.onnx, NAME.in.npz and NAME.out.npz."""
    net, model = network(name, is_small), folder / f"{name}.onnx"
    export(net.module, net.forward, net.inputs, ["result"], {}, model)
    np.savez(folder / f"{name}.in.npz", allow_pickle=False, **net.inputs)
    np.savez(folder / f"{name}.out.npz", allow_pickle=False, **expected_outputs(model, net.inputs))


def median_ms(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while len(times) <= WARM_UP_RUNS or sum(times[WARM_UP_RUNS:]) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UP_RUNS:])


def torch_latency(name: str, precision: str, is_graph: bool, seconds: float) -> float:
    """From f32 inputs on the host to an f32 result on the host, as `sardonyx bench` measures."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    net, dtype = network(name, is_small=False), {"f32": torch.float32, "f16": torch.float16}[precision]
    layout = torch.channels_last if name == "resnet50" and precision == "f16" else torch.contiguous_format
    net.module.to("cuda", dtype).to(memory_format=layout)
    [given] = (torch.from_numpy(array).pin_memory() for array in net.inputs.values())
    uploaded = given.cuda()

    def compute() -> Any:
        is_image = uploaded.is_floating_point()
        return net.forward(uploaded.to(dtype, memory_format=layout) if is_image else uploaded).float()

    # PyTorch wants the runs before a capture to be on a stream other than the default one.
    with torch.inference_mode(), torch.cuda.stream(torch.cuda.Stream()):
        result = [compute() for _ in range(3)][-1]
        received, graph = torch.empty(result.shape, pin_memory=True), torch.cuda.CUDAGraph()
        if is_graph:
            with torch.cuda.graph(graph):
                result = compute()

        def run() -> None:
            uploaded.copy_(given, non_blocking=True)
            if is_graph:
                graph.replay()
            received.copy_(result if is_graph else compute(), non_blocking=True)
            torch.cuda.current_stream().synchronize()

        return median_ms(run, seconds)
