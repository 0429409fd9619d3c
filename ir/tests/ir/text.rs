use proptest::prelude::*;
use sardonyx_ir::{DType, Graph, Tensor};

use crate::{assert_fails, assert_graph, graph};

const CONTROL: &str = r#"graph(%n: i64[], %go: bool[], %"x.1": f32[batch, 2*w + 1]) {
  %y, %rows = Loop(%n, _, %"x.1") captures(%go) body(%i: i64[], %c: bool[], %v: f32[batch, 2*w + 1]) {
    %0 = If(%go) captures(%v) then_branch() {
      return %v
    } else_branch() {
      return %v
    }
    return %c, %0, %i
  }
  return %y, %y as again, %rows
}"#;

#[test]
fn regions_round_trip() {
    let parsed = graph(CONTROL);
    assert_eq!(parsed.to_string(), CONTROL);
    let annotated = format!("{parsed:#}");
    assert!(annotated.contains("%y: f32[batch, 2*w + 1], %rows: i64[?] = Loop"), "{annotated}");
    assert_eq!(graph(&annotated).to_string(), CONTROL);
}

#[test]
fn types_and_constants_round_trip() {
    let text = r#"graph(%a: f16, %b: sequence<f32>[?, 2], %c: optional<sequence<i64>>, %d: map<string, f32>,
        %"0": u8["the size", div(n, 2), min(m, n), -m + n] , %e: f32[2] = f32[2]{1.0, -0.0}) {
      %f = f32[4]{NaN, -inf, 1e-45, 3.4028235e38}
      %g = string[2]{"a\"\n", "é\u{1}"}
      %h = u64[]{18446744073709551615}
      %i = c64[1]{(1.0, -2.5)}
      %j = bool[2, 2]{true}
      %k = i4[0]{}
      return
    }"#;
    assert_graph(&graph(text), &text.replace(" , ", ", "));
}

#[test]
fn a_precision_shortens_tensors() {
    let text = format!("{:.2}", graph("graph() { %w = i8[3]{1, 2, 3}  return %w }"));
    assert!(text.contains("i8[3]{1, 2, ..}"), "{text}");
}

#[test]
fn errors_give_line_and_column() {
    for (text, parts) in [
        ("graph(%x: f33) { return %x }", ["expected a type", "line 1, column 11"]),
        ("graph() { # note\n  return %x }", ["\"x\" is not defined", "line 2, column 10"]),
        ("graph(%x: f32) {\n %y = Frob(%x) return %y }", ["expected an operator", "line 2, column 7"]),
        ("graph() { return u8[]{256} }", ["fits u8", "column 23"]),
        ("graph() { return u8[3]{1, 2} }", ["cannot have 2 elements", "column 18"]),
        ("graph() { %c: u8[2] = u8[3]{1} return }", ["is u8[3], not u8[2]", "column 11"]),
        ("graph(%x: f32, %x: f32) { return }", ["defined twice", "column 16"]),
        ("graph(%c: bool[]) { %y = If(%c) then_branch() { return %c }", ["captures(", "column 56"]),
        ("graph() { return } x", ["expected the end", "column 20"]),
        (&format!("graph(%x: {}", "sequence<".repeat(10_000)), ["nested", "line 1"]),
    ] {
        assert_fails(Graph::parse(text), &parts);
    }
}

proptest! {
    #[test]
    fn numbers_of_every_type_round_trip(
        dtype in proptest::sample::select(DType::ALL),
        bytes in proptest::collection::vec(any::<u8>(), 64),
    ) {
        prop_assume!(dtype != DType::String);
        let tensor = Tensor::from_raw_data(dtype, &[2, 2], bytes[..dtype.bits() / 2].to_vec()).unwrap();
        let text = format!("{tensor:?}");
        let parsed = graph(&format!("graph() {{ return {text} }}"));
        let read = parsed.fact(parsed.outputs()[0].value).constant().unwrap();
        // A NaN's payload is not written.
        prop_assert!(*read == tensor || text.contains("NaN"), "{read:?} is not {text}");
    }

    #[test]
    fn a_text_that_is_cut_short_is_an_error(length in 0..CONTROL.len()) {
        prop_assert!(Graph::parse(&CONTROL[..length]).unwrap_err().to_string().contains("at line"));
    }
}
