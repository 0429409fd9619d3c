//! Data movement on tensors that are large enough to be shared between threads, or that lie in a file.

use sardonyx::ir::Graph;
use sardonyx::ndarray::{Array3, ArrayD, Axis, concatenate, s};
use sardonyx::{DType, Level, Model, Options, Session, Tensor};

use crate::compile;

#[test]
fn threads_may_meet_in_the_middle_of_a_row() {
    let x = Array3::from_shape_fn((7, 131, 257), |(a, b, c)| (a * 1_000_000 + b * 1000 + c) as i32);
    let check = |nodes: &str, expected: ArrayD<i32>| {
        let session =
            compile(&format!("graph(%x: i32[a, b, c]) {{ {nodes} return %y }}"), Level::None).unwrap();
        assert!(session.run([("x", x.view())]).unwrap().array::<i32>("y").unwrap() == expected, "{nodes}");
    };
    let twice = |axis| concatenate![Axis(axis), x, x].into_dyn();
    check("%y = Concat(%x, %x, axis=1)", twice(1));
    check("%y = Tile(%x, i64[3]{1, 1, 2})", twice(2));
    check(r#"%y = Pad(%x, i64[2]{0, 131}, _, i64[1]{1}, mode="wrap")"#, twice(1));
    check("%w, %y = Split(%x, i64[2]{6, 251}, axis=2)", x.slice(s![.., .., 6..]).into_owned().into_dyn());
    check(
        "%y = Slice(%x, i64[2]{1, -1}, i64[2]{999, -999}, i64[2]{1, 2}, i64[2]{1, -2})",
        x.slice(s![.., 1.., ..;-2]).into_owned().into_dyn(),
    );
    let reversed = "%i = Range(i64[]{130}, i64[]{-1}, i64[]{-1})";
    for axis in [1, 2] {
        let expected = x.select(Axis(axis), &(0..131).rev().collect::<Vec<_>>());
        check(&format!("{reversed} %y = Gather(%x, %i, axis={axis})"), expected.into_dyn());
    }
    check(
        r#"%y = ScatterND(%x, i64[7, 1]{6, 5, 4, 3, 2, 1, 0}, %x, reduction="add")"#,
        (&x + &x.slice(s![..;-1, .., ..])).into_dyn(),
    );
}

#[test]
fn a_misaligned_table_is_gathered_from_where_it_lies() {
    let bytes: Vec<u8> = [0].into_iter().chain((0..4096u32).flat_map(u32::to_le_bytes)).collect();
    let table = Tensor::from_raw_data(DType::U32, &[2048, 2], &bytes.leak()[1..]).unwrap();
    let mut graph = Graph::parse("graph(%i: i64[1]) { return %i }").unwrap();
    let operands = [graph.constant(table.clone()), graph.inputs()[0].value];
    let row = graph.apply(sardonyx::ir::ops::Gather::default(), operands).unwrap();
    graph.add_output("row", row, None);
    let session = Session::new(Model::new(graph), &Options::new()).unwrap();
    let outputs = session.run([("i", &Tensor::vector([-1i64]))]).unwrap();
    assert_eq!(outputs.array::<u32>("row").unwrap().as_slice(), Some(&[4094, 4095][..]));
    assert_eq!(table.capacity_bytes(), 0);
}

#[cfg(feature = "image-decoder")]
#[test]
fn images_are_decoded_in_each_format_and_other_files_are_empty() {
    let decode = |file: &[u8], format: &str| {
        let text = format!("graph(%x: u8[n]) {{ %y = ImageDecoder(%x, pixel_format={format:?}) return %y }}");
        let outputs = compile(&text, Level::All).unwrap().run([("x", &Tensor::vector(file))]).unwrap();
        outputs.value("y").unwrap().as_tensor().unwrap().clone()
    };
    let file = b"P3 2 1 255 255 0 0 10 20 30 ";
    assert_eq!(decode(file, "BGR"), Tensor::new(&[1, 2, 3], vec![0u8, 0, 255, 30, 20, 10]).unwrap());
    assert_eq!(decode(file, "Grayscale"), Tensor::new(&[1, 2, 1], vec![76u8, 18]).unwrap());
    assert_eq!(decode(&file[..15], "RGB").shape(), [0, 0, 3]);
}

#[cfg(feature = "image-decoder")]
#[test]
fn a_short_jpeg_2000_file_cannot_claim_a_vast_picture() {
    let side = 30_000u32.to_be_bytes();
    let (size, origin) = ([side, side].concat(), [0; 8]);
    let file = [
        &b"\xff\x4f\xff\x51\0\x29\0\0"[..],
        &size,
        &origin,
        &size,
        &origin,
        // One component of 8 bits, its coding, its quantization, and an empty tile.
        b"\0\x01\x07\x01\x01",
        b"\xff\x52\0\x0c\0\0\0\x01\0\0\x04\x04\0\x01",
        b"\xff\x5c\0\x04\x40\x40",
        b"\xff\x90\0\x0a\0\0\0\0\0\x0e\0\x01\xff\x93\xff\xd9",
    ];
    let session = compile("graph(%x: u8[n]) { %y = ImageDecoder(%x) return %y }", Level::All).unwrap();
    let error = session.run([("x", Tensor::vector(file.concat()))]).unwrap_err();
    assert!(error.message().contains("too large to decode"), "{error}");
}
