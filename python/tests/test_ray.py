"""`Predictor`, on a cluster of two nodes on this machine."""

import os
import runpy
import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sardonyx

pytestmark = pytest.mark.heavy
BATCH = 50
IMAGES = np.random.default_rng(0).uniform(0, 16, (40 * BATCH, 8, 8)).astype(np.float32)


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Without this, Ray takes the loopback address to mean the machine's outward one.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray
        import ray.cluster_utils
        import ray.data

        # Even with the dashboard and the statistics off, this process asks the clouds' metadata services
        # where it is, and reports that the statistics are off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        node = {"num_cpus": 2, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
        cluster = ray.cluster_utils.Cluster(True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            ray.init(cluster.address, _node_ip_address="127.0.0.1")
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
            # Otherwise the first actor to start may do all the work.
            ray.data.DataContext.get_current().wait_for_min_actors_s = 120
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


def in_one_process(session):
    return np.concatenate(
        [session.run([IMAGES[start : start + BATCH]])[0] for start in range(0, len(IMAGES), BATCH)]
    )


@pytest.mark.parametrize("killed", [False, True])
def test_two_nodes_give_the_results_of_one_process(ray, model, session, tmp_path, killed):
    from sardonyx.ray import Predictor

    class Observed(Predictor):
        def __call__(self, batch):
            if killed and len(IMAGES) // 2 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            where = {"node": ray.get_runtime_context().get_node_id(), "threads": self.session.threads}
            return super().__call__(batch) | {
                key: np.full(len(batch["id"]), value) for key, value in where.items()
            }

    import pyarrow as pa

    table = pa.table({"id": range(len(IMAGES)), "pixels": IMAGES.reshape(-1, 64).tolist()})
    dataset = ray.data.from_arrow([table.slice(start, BATCH) for start in range(0, len(IMAGES), BATCH)])
    results = dataset.map_batches(
        Observed,
        fn_constructor_args=[ray.put(sardonyx.load(model))],
        fn_constructor_kwargs={"inputs": {"image": "pixels"}, "outputs": {"probabilities": "odds"}},
        compute=ray.data.ActorPoolStrategy(size=3),
        batch_size=BATCH,
        num_cpus=1,
    )
    rows = sorted(results.take_all(), key=lambda row: row["id"])
    assert [row["id"] for row in rows] == list(range(len(IMAGES))) and "pixels" not in rows[0]
    assert_array_equal(np.stack([row["odds"] for row in rows]), in_one_process(session), strict=True)
    assert len({row["node"] for row in rows}) == 2 and {row["threads"] for row in rows} == {1}
    assert (tmp_path / "killed").exists() == killed


def test_the_example(ray, root, model, session, tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as parquet

    parquet.write_table(
        pa.table({"id": range(len(IMAGES)), "image": IMAGES.tolist()}), tmp_path / "in.parquet"
    )
    arguments = [
        model,
        tmp_path / "in.parquet",
        tmp_path / "out",
        "--actors=1",
        "--cpus=2",
        f"--batch-size={BATCH}",
    ]
    monkeypatch.setattr(sys, "argv", ["embed_parquet.py", *map(str, arguments)])
    runpy.run_path(str(root / "python/examples/embed_parquet.py"), run_name="__main__")
    rows = sorted(ray.data.read_parquet(str(tmp_path / "out")).take_all(), key=lambda row: row["id"])
    assert_array_equal(np.stack([row["embedding"] for row in rows]), in_one_process(session))
