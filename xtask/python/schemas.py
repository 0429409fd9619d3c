"""Writes ir/src/onnx/schemas.txt, the signature of every version of every standard operator."""

import re
from pathlib import Path

import onnx
from onnx.defs import OpSchema

TABLE = Path(__file__).parents[2] / "ir/src/onnx/schemas.txt"
HEADER = f"""\
# Generated from ONNX {onnx.__version__} by `cargo xtask schemas`.
# `= TYPE...` is a set of types; the sets are numbered from 0.
# `DOMAIN/OPERATOR VERSION | INPUT... | OUTPUT... | ATTRIBUTE...` is a signature. An input or output is
# VARIABLE:SET, then `?` if it is optional, `*` if it repeats, or `+` if it repeats with differing types.
# An attribute is followed by `!` if it is required.
"""
SPELLINGS = {
    "^float$": "f32",
    "^double$": "f64",
    "^seq$": "sequence",
    "^bfloat": "bf",
    r"^(f)loat|^(u)int|^(i)nt|^(c)omplex": r"\1\2\3\4",
}


def type_name(name: str) -> str:
    """`seq(tensor(float))` becomes `sequence<f32>`."""

    def respell(match: re.Match[str]) -> str:
        word = match[0]
        for pattern, replacement in SPELLINGS.items():
            word = re.sub(pattern, replacement, word)
        return word

    bare = re.sub(r"tensor\((\w+)\)", r"\1", name).replace(" ", "")
    return re.sub(r"\w+", respell, bare).replace("(", "<").replace(")", ">")


def parameter(formal: OpSchema.FormalParameter, sets: dict[str, int]) -> str:
    number = sets.setdefault(" ".join(sorted(map(type_name, formal.types))), len(sets))
    variable = "" if "(" in formal.type_str else formal.type_str
    option = OpSchema.FormalParameterOption
    suffixes = {
        option.Single: "",
        option.Optional: "?",
        option.Variadic: "*" if formal.is_homogeneous else "+",
    }
    return f"{variable}:{number}{suffixes[formal.option]}"


def attribute(found: OpSchema.Attribute) -> str:
    return found.name + "!" * found.required


def signature(schema: OpSchema, sets: dict[str, int]) -> str:
    head = f"{schema.domain}/{schema.name} {schema.since_version}{' deprecated' * schema.deprecated}"
    formals = [
        " ".join(parameter(formal, sets) for formal in side) for side in (schema.inputs, schema.outputs)
    ]
    attributes = " ".join(attribute(found) for _, found in sorted(schema.attributes.items()))
    return " | ".join([head, *formals, attributes]).rstrip()


def main() -> None:
    sets: dict[str, int] = {}
    schemas = sorted(
        onnx.defs.get_all_schemas_with_history(), key=lambda s: (s.domain, s.name, s.since_version)
    )
    signatures = [signature(schema, sets) for schema in schemas]
    TABLE.write_text(HEADER + "\n".join([*(f"= {types}" for types in sets), *signatures, ""]))


if __name__ == "__main__":
    main()
