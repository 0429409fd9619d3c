"""PyTorch's tensors, through DLPack."""

import pytest
from models import unary

import sardonyx

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize(("ours", "theirs"), [("f32", "float32"), ("bf16", "bfloat16"), ("i64", "int64")])
def test_tensors_go_in_and_come_out(ours, theirs):
    import torch

    session = sardonyx.Session(unary("Neg", ours, ["a", "b"]))
    x = torch.arange(12).to(getattr(torch, theirs)).reshape(3, 4).T[1:]
    (y,) = session.run([x], tensors=True)
    shared = torch.from_dlpack(y)
    assert torch.equal(shared, -x) and shared.data_ptr() == y.data_ptr()
    session.run_into([shared], {"y": shared})
    assert torch.equal(shared, x)
