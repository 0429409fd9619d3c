"""The domain `ai.onnx.ml`, apart from the operators on maps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from common import Array
from parity import ML, Case, Rng, noise, single

TYPES = ["float32", "float64", "int32", "int64"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = [f"BRANCH_{mode}" for mode in ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]]
FEATURES = 5
Attributes = dict[str, Any]


def ml(operator: str, variant: Sequence[object], *operands: Array, version: int = 3, **rest: Any) -> Case:
    outputs = 2 if operator.endswith("Classifier") else 1
    case = single(operator, "-".join(map(str, variant)), operands, domain=ML, outputs=outputs, **rest)
    case.model.opset_import[1].version = version
    return case


def floats(rng: Rng, count: int) -> list[float]:
    return [float(value) for value in noise(rng, count, scale=0.5)]


def samples(rng: Rng, rows: int, dtype: str = "float32") -> Array:
    """Few distinct values, so that they often equal a threshold."""
    if dtype.startswith("int"):
        return rng.integers(-2, 3, (rows, FEATURES)).astype(dtype)
    return rng.choice([-np.inf, -2, -1, -0.5, 0, 1, 2, np.inf, np.nan], (rows, FEATURES)).astype(dtype)


def forest(rng: Rng, prefix: str, targets: Sequence[int], low: float = -1, high: float = 1) -> Attributes:
    """Eleven ragged trees, whose leaves vote for each of `targets`."""
    lists: Attributes = defaultdict(list)
    for tree in range(11):
        depths = [0]
        for node, depth in enumerate(depths):
            is_leaf = depth == 9 or rng.random() < 0.15 + depth / 16
            row = {
                "treeids": tree,
                "nodeids": node,
                "modes": "LEAF" if is_leaf else str(rng.choice(MODES)),
                "featureids": int(rng.integers(FEATURES)),
                "values": float(rng.integers(-2, 3)),
                "truenodeids": 0 if is_leaf else len(depths),
                "falsenodeids": 0 if is_leaf else len(depths) + 1,
                "missing_value_tracks_true": int(rng.integers(2)),
            }
            for name, value in row.items():
                lists[f"nodes_{name}"].append(value)
            depths += [] if is_leaf else [depth + 1] * 2
            for target in targets if is_leaf else []:
                vote = {"treeids": tree, "nodeids": node, "ids": target, "weights": rng.uniform(low, high)}
                for name, value in vote.items():
                    lists[f"{prefix}_{name}"].append(value)
    return dict(lists)


def trees(rng: Rng) -> Iterator[Case]:
    for aggregate, targets, transform in product(["SUM", "AVERAGE", "MIN", "MAX"], [1, 3], TRANSFORMS[:3]):
        model: dict[str, Any] = forest(rng, "target", range(targets)) | {
            "n_targets": targets,
            "base_values": floats(rng, targets),
        }
        model |= {"aggregate_function": aggregate, "post_transform": transform}
        yield ml("TreeEnsembleRegressor", [aggregate, targets, transform], samples(rng, 21), **model)
    model = forest(rng, "target", [0], 0, 0.09) | {"n_targets": 1, "post_transform": "PROBIT"}
    yield ml("TreeEnsembleRegressor", ["PROBIT"], samples(rng, 21), atol=1e-3, **model)
    for low, bases, transform in product([0, -0.1], range(3), TRANSFORMS[:3]):
        model = forest(rng, "class", [0], low, 0.1) | {"base_values": [0.01, 0.04][:bases] or None}
        model |= {"classlabels_int64s": [5, 7], "post_transform": transform}
        yield ml("TreeEnsembleClassifier", ["binary", low, bases, transform], samples(rng, 21), **model)
    for (dtype, transform), rows in product(zip(TYPES, TRANSFORMS, strict=True), [1, 1003]):
        model = forest(rng, "class", [0, 1, 3]) | {"base_values": floats(rng, 4) if rows == 1 else None}
        model |= {"classlabels_strings": list("abcd"), "post_transform": transform}
        yield ml("TreeEnsembleClassifier", [dtype, rows], samples(rng, rows, dtype), **model)
    model = forest(rng, "target", [0]) | {"n_targets": 1}
    model["nodes_values_as_tensor"] = from_array(np.array(model.pop("nodes_values")) + 1e-12)
    model["target_weights_as_tensor"] = from_array(np.array(model.pop("target_weights")))
    yield ml("TreeEnsembleRegressor", ["tensors"], samples(rng, 21, "float64"), **model)
    for dtype, code in product(TYPES[:2], range(4)):
        model = {
            "tree_roots": [0, 3],
            "nodes_modes": from_array(np.array([6, 1, 6, 3], np.uint8)),
            "nodes_splits": from_array(np.array([0, 1, 0, -1], dtype)),
            "membership_values": from_array(np.array([2, -1, 0, np.nan, 1, np.nan], dtype)),
            "nodes_featureids": [0, 1, 2, 3],
            "nodes_truenodeids": [1, 0, 2, 4],
            "nodes_trueleafs": [0, 1, 1, 1],
            "nodes_falsenodeids": [2, 1, 3, 5],
            "nodes_falseleafs": [0, 1, 1, 1],
            "nodes_missing_value_tracks_true": [0, 1, 0, 1],
            "leaf_targetids": [0, 1, 0, 1, 0, 1],
            "leaf_weights": from_array(noise(rng, 6).astype(dtype)),
        }
        model |= {"n_targets": 2, "aggregate_function": code, "post_transform": 3 * (code == 1)}
        # Unlike the standard, ONNX Runtime swaps transforms 1 and 2, and may take a fraction for a member.
        yield ml("TreeEnsemble", [dtype, aggregate], np.floor(samples(rng, 50, dtype)), version=5, **model)


def linear(rng: Rng) -> Iterator[Case]:
    x = noise(rng, 20, FEATURES)
    for transform, count in product(TRANSFORMS, [1, 2, 3]):
        model: Attributes = {"coefficients": floats(rng, count * FEATURES), "post_transform": transform}
        labels, intercepts = [5, 7, 9][: max(count, 2)], floats(rng, count)
        variant = [transform, count]
        yield ml("LinearRegressor", variant, x, targets=count, intercepts=intercepts, **model)
        yield ml("LinearClassifier", variant, x, classlabels_ints=labels, intercepts=intercepts, **model)
        if count > 1:
            model |= {"rho": [0.1], "kernel_params": [0.0] * 3, "classlabels_ints": labels}
            yield ml("SVMClassifier", ["plain", *variant], x, **model)
    yield ml(
        "SVMRegressor", ["plain"], x, coefficients=floats(rng, FEATURES), rho=[0.1], kernel_params=[0.0] * 3
    )
    for kernel, transform in zip(["LINEAR", "POLY", "RBF", "SIGMOID"], TRANSFORMS, strict=True):
        machine: Attributes = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0]}
        machine["support_vectors"] = floats(rng, 8 * FEATURES)
        for sign in [0, 1]:
            model = {"n_supports": 8, "coefficients": floats(rng, 8), "rho": [0.1], "one_class": sign}
            yield ml("SVMRegressor", [kernel, sign], x, **machine, **model)
        for counts, calibrated in product([[3, 5], [2, 1, 3, 2]], [False, True]):
            pairs = len(counts) * (len(counts) - 1) // 2
            model = {"vectors_per_class": counts, "classlabels_strings": list("abcd")[: len(counts)]}
            model |= {"coefficients": floats(rng, 8 * (len(counts) - 1)), "rho": floats(rng, pairs)}
            model |= {"prob_a": floats(rng, pairs), "prob_b": floats(rng, pairs)} if calibrated else {}
            yield ml(
                "SVMClassifier", [kernel, counts, calibrated], x, post_transform=transform, **machine, **model
            )


def features(rng: Rng) -> Iterator[Case]:
    for dtype, shape in product(TYPES, [(4,), (3, 4)]):
        x, variant = noise(rng, *shape, scale=2).astype(dtype), [dtype, len(shape)]
        yield ml("ArrayFeatureExtractor", variant, x, np.array([[3, 0], [0, 1]]))
        yield ml("Scaler", variant, x, offset=floats(rng, 4), scale=floats(rng, 4))
        yield ml("FeatureVectorizer", variant, x, x, inputdimensions=[3, 6])
        for norm in ["MAX", "L1", "L2"]:
            yield ml("Normalizer", [*variant, norm], x, norm=norm)
        if dtype != "int32":
            yield ml("OneHotEncoder", variant, x, cats_int64s=[1, -1, 0])
    yield ml("Binarizer", ["float32"], noise(rng, 2, 3, 4), threshold=0.3)
    for missing, count in product([np.nan, 1.0], [1, FEATURES]):
        values = floats(rng, count)
        yield ml(
            "Imputer",
            [missing, count],
            samples(rng, 9),
            replaced_value_float=missing,
            imputed_value_floats=values,
        )
    yield ml("Imputer", ["int64"], samples(rng, 9, "int64"), replaced_value_int64=1, imputed_value_int64s=[9])


def categories() -> Iterator[Case]:
    given = {"strings": np.array(["b", "?", "a"], object), "int64s": np.array([1, 9, 0])}
    for kind, x in given.items():
        yield ml("CategoryMapper", [kind], x, cats_strings=["a", "b"], cats_int64s=[1, 0], default_int64=4)
        yield ml("LabelEncoder", [kind, 1], x, version=1, classes_strings=["a", "b"])
    yield ml("OneHotEncoder", ["strings"], given["strings"], cats_strings=["a", "b"])
    given["floats"] = np.array([0.5, 2, -0.0], np.float32)
    lists: Attributes = {"strings": ["a", "b"], "int64s": [0, 1], "floats": [0.0, 0.5]}
    for (keys, x), values, version in product(given.items(), lists, [2, 4]):
        table = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values]}
        yield ml("LabelEncoder", [keys, values, version], x, version=version, **table)


def cases(rng: Rng) -> Iterator[Case]:
    yield from trees(rng)
    yield from linear(rng)
    yield from features(rng)
    yield from categories()
