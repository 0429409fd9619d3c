//! Pictures, sounds and folders of them.

use image::codecs::jpeg::JpegEncoder;
use image::{GrayImage, ImageBuffer, ImageEncoder, Luma, RgbImage, RgbaImage};
use serde_json::{Value, json};

use crate::Sandbox;

fn numbers(value: &Value) -> Vec<f64> {
    value
        .as_array()
        .map_or_else(|| vec![value.as_f64().unwrap()], |items| items.iter().flat_map(numbers).collect())
}

#[track_caller]
fn assert_near(actual: &Value, expected: &[f64], tolerance: f64) {
    let actual = numbers(actual);
    let is_near = actual.len() == expected.len()
        && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{actual:?} instead of {expected:?}");
}

/// A model that echoes this input, and a picture of a red pixel beside a mixed one.
fn with_picture(fact: &str) -> Sandbox {
    let sandbox = Sandbox::echo(fact);
    RgbImage::from_vec(2, 1, vec![255, 0, 0, 0, 51, 102]).unwrap().save(sandbox.path("p.png")).unwrap();
    sandbox
}

#[test]
fn pixels_follow_the_layout_and_the_range() {
    let imagenet =
        [0.515 / 0.229, -0.485 / 0.229, -0.456 / 0.224, -0.256 / 0.224, -0.406 / 0.225, -0.006 / 0.225];
    for (fact, flags, expected) in [
        ("f32[n, 3, h, w]", "", &[1.0, 0.0, 0.0, 0.2, 0.0, 0.4][..]),
        ("f32[n, h, w, 3]", "--normalize signed", &[1.0, -1.0, -1.0, -1.0, -0.6, -0.2]),
        ("f32[3, h, w]", "--normalize imagenet", &imagenet),
        (
            "f32[h, w, 3]",
            "--bgr --normalize bytes --mean 1,2,3 --std 2",
            &[-0.5, -1.0, 126.0, 50.5, 24.5, -1.5],
        ),
        ("u8[n, h, w, 4]", "", &[255.0, 0.0, 0.0, 255.0, 0.0, 51.0, 102.0, 255.0]),
        ("f32[n, h, w]", "", &[0.299, 0.163]),
        ("u8[a, b, c, d]", "--layout nhwc", &[255.0, 0.0, 0.0, 0.0, 51.0, 102.0]),
    ] {
        let arguments: Vec<_> = ["-i", "p.png"].into_iter().chain(flags.split_whitespace()).collect();
        assert_near(&with_picture(fact).echoed(&arguments), expected, 1e-4);
    }
    for (fact, flag, cause) in [
        ("f32[a, b, c, d]", "--bgr", "give --layout"),
        ("f32[n, 3, h, w]", "--mean=124,116,104", "add --normalize bytes"),
        ("f32[n, 3, h, w]", "--std=1,2", "the input has 3 channels"),
        ("f32[n, 3, 8, 8]", "--size=9", "the model takes 8"),
        ("u8[n, 3, h, w]", "--normalize=unit", "cannot be normalized"),
    ] {
        with_picture(fact).refuses(&["run", "echo.onnx", "-i", "p.png", flag], 1, cause);
    }
}

#[test]
fn grey_alpha_and_sixteen_bits_become_colours() {
    let sandbox = Sandbox::echo("f32[n, h, w, 3]");
    ImageBuffer::from_pixel(1, 1, Luma([1000u16])).save(sandbox.path("deep.png")).unwrap();
    assert_near(&sandbox.echoed(&["-i", "deep.png"]), &[1000.0 / 65535.0; 3], 1e-7);
    RgbaImage::from_vec(1, 1, vec![255, 0, 0, 51]).unwrap().save(sandbox.path("glass.png")).unwrap();
    assert_near(&sandbox.echoed(&["-i", "glass.png"]), &[1.0, 0.8, 0.8], 1e-6);
}

#[test]
fn pictures_are_cropped_padded_or_stretched() {
    let sandbox = Sandbox::echo("u8[n, 1, 2, 2]");
    let stripes = GrayImage::from_fn(4, 2, |x, _| Luma([[0, 70, 140, 210][x as usize]]));
    stripes.save(sandbox.path("p.png")).unwrap();
    for (how, expected) in
        [("crop", [70, 140, 70, 140]), ("stretch", [50, 160, 50, 160]), ("pad", [50, 160, 0, 0])]
    {
        assert_near(&sandbox.echoed(&["-i", "p.png", "--resize", how]), &expected.map(f64::from), 0.0);
    }
}

#[test]
fn a_photograph_is_turned_upright() {
    let (sandbox, mut file) = (Sandbox::echo("f32[n, 1, h, w]"), Vec::new());
    let mut encoder = JpegEncoder::new_with_quality(&mut file, 100);
    // One tag, which says to turn it a quarter clockwise.
    encoder
        .set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec())
        .unwrap();
    encoder.encode_image(&GrayImage::from_fn(16, 8, |x, _| Luma([if x < 8 { 255 } else { 0 }]))).unwrap();
    sandbox.write("short.jpg", &file[..file.len() - 4]);
    sandbox.refuses(&["run", "echo.onnx", "-i", "short.jpg"], 1, "cut short");
    sandbox.write("photo.JPG", [&file[..], b"a camera's own data"].concat());
    let upright = sandbox.echoed(&["-i", "photo.JPG"]);
    assert_eq!(upright[0][0].as_array().unwrap().len(), 16);
    assert_near(&upright, &[[1.0; 64], [0.0; 64]].concat(), 0.01);
}

fn write_sound(sandbox: &Sandbox, channels: u16, sample_rate: u32, samples: impl IntoIterator<Item = i16>) {
    let spec = hound::WavSpec {
        channels,
        sample_rate,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut writer = hound::WavWriter::create(sandbox.path("s.wav"), spec).unwrap();
    samples.into_iter().for_each(|sample| writer.write_sample(sample).unwrap());
}

#[test]
fn channels_are_mixed_unless_the_model_has_an_axis_for_them() {
    for (fact, expected) in [
        ("f32[n, t]", json!([[0.25, -0.5, 0.125]])),
        ("f32[n, 2, t]", json!([[[0.5, -1.0, 0.0], [0.0, 0.0, 0.25]]])),
        ("f32[n, t, 1]", json!([[[0.25], [-0.5], [0.125]]])),
        ("i16[t, 2]", json!([[16384, 0], [-32768, 0], [0, 8192]])),
    ] {
        let sandbox = Sandbox::echo(fact);
        write_sound(&sandbox, 2, 8000, [16384, 0, -32768, 0, 0, 8192]);
        assert_eq!(sandbox.echoed(&["-i", "s.wav"]), expected);
    }
}

#[test]
fn resampling_keeps_a_low_tone_and_removes_one_too_high() {
    let sandbox = Sandbox::echo("f32[t]");
    let tone = |hertz: f64, time: f64| 0.4 * (std::f64::consts::TAU * hertz * time).sin();
    let chord = |time| ((tone(1000.0, time) + tone(12_000.0, time)) * 32768.0).round() as i16;
    write_sound(&sandbox, 1, 44_100, (0..441).map(|index| chord(f64::from(index) / 44_100.0)));
    let samples = numbers(&sandbox.echoed(&["-i", "s.wav", "--sample-rate", "16000"]));
    let expected: Vec<_> = (20..140).map(|index| tone(1000.0, f64::from(index) / 16_000.0)).collect();
    assert_eq!(samples.len(), 160);
    assert_near(&json!(samples[20..140]), &expected, 1e-3);
}

#[test]
fn a_bad_file_in_a_folder_is_reported_and_the_rest_go_on() {
    let sandbox = Sandbox::echo("u8[n, 1, h, w]");
    std::fs::create_dir(sandbox.path("in")).unwrap();
    for (name, level) in [("in/a.png", 1), ("in/c.png", 3)] {
        GrayImage::from_pixel(1, 1, Luma([level])).save(sandbox.path(name)).unwrap();
    }
    sandbox.write("in/b.png", &std::fs::read(sandbox.path("in/a.png")).unwrap()[..20]);
    sandbox.write("in/.hidden", "");
    let ended = sandbox.run(&["run", "echo.onnx", "-i", "in", "-o", "out", "--format", "json", "--json"]);
    assert!(
        ended.code == 1 && ended.stderr.contains("b.png") && ended.stderr.contains("1 of 3 samples failed")
    );
    assert!(!ended.stderr.contains(['\r', '\x1b']), "there is no bar without a terminal");
    let lines: Vec<Value> = ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((lines[1]["error"].is_string(), &lines[2]["outputs"]), (true, &json!({"x": [[[[3]]]]})));
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 2);
    assert_eq!(sandbox.echoed(&["--inputs", "out/c.png.json"]), json!([[[[3]]]]));
    sandbox.refuses(&["bench", "echo.onnx", "-i", "in"], 1, "takes one sample");
    sandbox.refuses(&["run", "echo.onnx", "-i", "in", "-o", "all.npz"], 1, "name a folder");
    sandbox.refuses(
        &["run", "echo.onnx", "-i", "in/a.png", "-o", "new/", "--format", "json"],
        1,
        "needs a file",
    );
}
