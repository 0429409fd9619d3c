"""Embeds the rows of a Parquet dataset on a Ray cluster, or on this machine if there is none.

    pip install "sardonyx[ray]"
    python embed_parquet.py model.onnx s3://bucket/rows s3://bucket/embeddings --actors 8 --cpus 4

The dataset has a column for each input of the model, such as `input_ids` and `attention_mask`, as lists of
one length. The result has the other columns, and `embedding`.
"""

import argparse

import ray

import sardonyx
from sardonyx.ray import Predictor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("source")
    parser.add_argument("destination")
    parser.add_argument("--output", help="the model's output that is the embedding (default: its last)")
    parser.add_argument("--actors", type=int, default=1)
    parser.add_argument("--cpus", type=int, default=1, help="for each actor")
    parser.add_argument("--batch-size", type=int, default=64)
    arguments = parser.parse_args()

    program = sardonyx.load(arguments.model)
    ray.data.read_parquet(arguments.source).map_batches(
        Predictor,
        # The model travels to each node once, through the object store.
        fn_constructor_args=[ray.put(program)],
        fn_constructor_kwargs={"outputs": {arguments.output or program.main.outputs[-1].name: "embedding"}},
        compute=ray.data.ActorPoolStrategy(size=arguments.actors),
        num_cpus=arguments.cpus,
        batch_size=arguments.batch_size,
    ).write_parquet(arguments.destination)


if __name__ == "__main__":
    main()
