"""Building, walking and changing programs."""

import copy
import gc
import pickle

import numpy as np
import onnx
import pytest
from models import COUNT, floats, parse, unary
from numpy.testing import assert_array_equal

import sardonyx
from sardonyx import Module, Session


def test_an_operation_is_always_the_same_object(model):
    program = sardonyx.load(model)
    assert program.main is program.module("run_main_graph") is program.modules[0]
    operations = list(program.main)
    assert all(a is b for a, b in zip(operations, program.main.walk(), strict=True))
    for operation in operations:
        for argument in operation.arguments:
            assert any(argument is other for other in operations)
            assert any(user is operation for user in argument.users)
    last = program.main.returns[0]
    del program, operations
    assert last.module.returns[0] is last and last.type == ("f32", ("batch", 10))


def test_what_an_operation_says():
    text = """f (float[2, 3] x) => (float[3, 2] y) <float[1] w = {4}> {
        ["m"] a = Mul(x, w)  y = Transpose<perm = [1, 0]>(a)
    }"""
    found = {operation.kind: operation for operation in sardonyx.load(parse(text)).main}
    assert {kind: op.name for kind, op in found.items()} == {
        "Parameter": "x",
        "Literal": "w",
        "Mul": "m",
        "Transpose": "y",
    }
    assert found["Transpose"].attributes == {"perm": [1, 0]} and found["Mul"].literal is None
    assert found["Literal"].literal.tolist() == [4] and not found["Literal"].literal.flags.writeable


def test_erased_operations_raise():
    main = Module()
    x, two = main.add_parameter("x", "f32", [2]), main.add_literal(2.0)
    double = main.add("Mul", x, two)
    main.add_return("y", double)
    with pytest.raises(sardonyx.OptionsError, match="returned"):
        double.erase()
    double.replace_with(main.add("Add", x, x))
    double.erase()
    assert (double.is_valid, two.is_valid, x.is_valid, repr(double)) == (
        False,
        False,
        True,
        "<Mul that was erased>",
    )
    uses = [
        double.erase,
        lambda: x.replace_with(double),
        lambda: double.replace_with(x),
        lambda: main.add("Neg", two),
    ]
    names = [
        "kind",
        "name",
        "type",
        "attributes",
        "arguments",
        "results",
        "users",
        "modules",
        "literal",
        "module",
    ]
    for use in uses + [lambda name=name: getattr(double, name) for name in names]:
        with pytest.raises(sardonyx.InvalidatedError, match="was erased"):
            use()
    assert Session(main).run([[1, 2]])[0].tolist() == [2, 4]


def test_a_failed_edit_changes_nothing():
    main, other = unary("Neg", shape=[2]), unary("Neg")
    x, y = main
    wrong = main.add_literal([True])
    before = str(main)
    cases = [
        (sardonyx.OperatorError, "Add", lambda: main.add("Add", x, wrong)),
        (sardonyx.OperatorError, "bool", lambda: x.replace_with(wrong)),
        (sardonyx.UnsupportedError, "did you mean LeakyRelu", lambda: main.add("leaky_relu", x)),
        (sardonyx.Error, "speed", lambda: main.add("Neg", x, speed=2)),
        (sardonyx.OptionsError, "attribute `alpha`", lambda: main.add("Elu", x, alpha=[1, "a"])),
        (sardonyx.OptionsError, "another module", lambda: other.add("Neg", y)),
        (sardonyx.OptionsError, "not an element type", lambda: main.add_parameter("z", "f33", [])),
        (sardonyx.OptionsError, "cannot be -1", lambda: main.add_parameter("z", "f32", [-1])),
        (TypeError, "add_literal", lambda: main.add("Add", x, 1.0)),
        (TypeError, "copied", lambda: copy.copy(x)),
    ]
    for kind, message, call in cases:
        with pytest.raises(kind, match=message):
            call()
    assert str(main) == before


def test_results_attributes_and_absent_arguments():
    main = Module()
    x = main.add_parameter("x", "f32", [4])
    split = main.add("Split", x, results=2, num_outputs=2)
    first, second = split.results
    assert first is split and second == split.results[1] and (second.operation, second.index) == (split, 1)
    clip = main.add("Clip", second, None, main.add_literal(3.5))
    assert clip.arguments[:2] == [second, None] and (second.users, first.users) == ([clip], [])
    filled = main.add("ConstantOfShape", main.add_literal([2]), value=np.array([7], np.int8))
    main.add_return("y", main.add("Cast", clip, to=np.float16))
    main.add_return("filled", main.add("Add", filled, main.add_allocation("i8", [2])))
    y, sevens = Session(main).run([[1, 2, 3, 4]])
    assert_array_equal(y, np.array([3, 3.5], np.float16), strict=True)
    assert sevens.tolist() == [7, 7] and filled.attributes["value"].tolist() == [7]


def test_a_literal_is_a_copy():
    main, data = Module(), floats(1)
    literal = main.add_literal(data)
    data[0] = 2
    assert literal.literal.tolist() == [1]
    made = [main.add_literal(*given) for given in [(1,), (1.0,), (np.float64(1),), (data, "i8"), (["a"],)]]
    assert [literal.type.dtype for literal in made] == ["i64", "f32", "f64", "i8", "string"]


def test_branches_are_walked_and_replaced():
    main = Module()
    x, condition = main.add_parameter("x", "f32", ["n"]), main.add_parameter("c", "bool", [])
    branch = main.add("If", condition, modules=[unary("Neg"), unary("Relu")], captures=[x])
    main.add_return("y", branch)
    assert [op.kind for op in main.walk() if op.kind != "Parameter"] == ["If", "Neg", "Relu"]
    then, otherwise = branch.modules
    assert then is branch.modules[0] and (branch.arguments, branch.captures) == ([condition], [x])
    with pytest.raises(sardonyx.OptionsError, match="read-only"):
        then.add_literal(1)
    edited = then.copy()
    edited.returns[0].replace_with(edited.add("Sign", edited.returns[0]))
    inner = then.returns[0]
    branch.replace_with(
        main.add("If", *branch.arguments, modules=[edited, otherwise], captures=branch.captures)
    )
    branch.erase()
    assert not inner.is_valid
    assert [Session(main).run([[5], flag])[0] for flag in (True, False)] == [-1, 5]
    assert "Cos" in [operation.kind for operation in sardonyx.load(COUNT).main.walk()]


def test_a_context_finds_what_is_held(model):
    context = sardonyx.Context()
    program = sardonyx.load(model, context=context)
    assert (context.live_module_count, context.live_operation_count) == (0, 0)
    leak = {"relu": next(operation for operation in program.main if operation.kind == "Relu")}
    assert (context.live_module_count, context.live_operation_count) == (1, 1)
    assert any(referrer is leak for referrer in gc.get_referrers(*context.live_operations()))
    assert context.invalidate_operations() == 1
    assert (context.live_module_count, context.live_operation_count) == (0, 0)
    with pytest.raises(sardonyx.InvalidatedError, match="invalidated"):
        leak["relu"].erase()
    assert program == sardonyx.load(model) and all(operation.is_valid for operation in program.main)


def test_programs_are_saved(tmp_path):
    program = sardonyx.Program(unary("Neg"))
    program.save_onnx(tmp_path / "neg.onnx", opset=15)
    onnx.checker.check_model(tmp_path / "neg.onnx", full_check=True)
    assert sardonyx.load(program.to_onnx(opset=15)).metadata.opsets == {"": 15}
    program.tag = "v1"
    program.add_module("body", unary("Abs"))
    program.add_entry_point("second", unary("Relu"))
    program.rename("second", "relu")
    assert program.entry_points() == ["run_main_graph", "relu"]
    program.save(tmp_path / "plain.sdx", json=True)
    program.save(tmp_path / "cached.sdx", compiled_for={})
    assert sardonyx.load(tmp_path / "plain.sdx", tag="v1") == program == pickle.loads(pickle.dumps(program))
    assert [Session(tmp_path / name).is_from_cache for name in ("plain.sdx", "cached.sdx")] == [False, True]
    with pytest.raises(sardonyx.OptionsError, match="one entry point"):
        program.to_onnx()
