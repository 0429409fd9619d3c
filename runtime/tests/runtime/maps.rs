//! The operators on maps, which the text cases cannot feed or compare.

use sardonyx::{Level, Map, Tensor, Value};

use crate::compile;

fn apply(input_type: &str, call: &str, input: Value) -> Value {
    let text = format!("graph(%x: {input_type}) {{ %y = ai.onnx.ml.{call} return %y }}");
    compile(&text, Level::All).unwrap().run([("x", input)]).unwrap().into_values().remove(0)
}

fn map(keys: [i64; 2], values: [f32; 2]) -> Value {
    Map::new(Tensor::vector(keys), Tensor::vector(values)).unwrap().into()
}

#[test]
fn scores_are_zipped_with_their_labels() {
    let scores = Tensor::new(&[2, 2], vec![1f32, 2.0, 3.0, 4.0]).unwrap();
    let maps = apply("f32[n, 2]", "ZipMap(%x, classlabels_int64s=[7, 5])", scores.into());
    assert_eq!(maps, vec![map([7, 5], [1.0, 2.0]), map([7, 5], [3.0, 4.0])].into());
}

#[test]
fn maps_become_rows() {
    let row = |call| apply("map<i64, f32>", call, map([2, 0], [1.5, 2.5]));
    let floats = |values: &[f32]| Value::from(Tensor::new(&[1, values.len()], values.to_vec()).unwrap());
    assert_eq!(row("DictVectorizer(%x, int64_vocabulary=[9, 2])"), floats(&[0.0, 1.5]));
    assert_eq!(row("CastMap(%x)"), floats(&[2.5, 1.5]));
    assert_eq!(row(r#"CastMap(%x, map_form="SPARSE", max_map=4)"#), floats(&[2.5, 0.0, 1.5, 0.0]));
    assert_eq!(
        row(r#"CastMap(%x, cast_to="TO_INT64")"#),
        Tensor::new(&[1, 2], vec![2i64, 1]).unwrap().into()
    );
}
