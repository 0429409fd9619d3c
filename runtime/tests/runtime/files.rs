//! `.sdx` files. Every case of [`cases`](crate::cases) is also run from one.

use sardonyx::ir::Graph;
use sardonyx::{
    DType, Dimension, ErrorKind, Level, Model, Module, Options, ParseOptions, Program, SaveOptions, Session,
    Shape, Tensor, Value,
};

const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1.sdx");

/// Has a region, packed weights, a default, a range, a second entry point and a module that is none.
fn program() -> Program {
    let text = "graph(%x: f32[n, 16], %go: bool[] = bool[]{true}) {
        %p = MatMul(%x, f32[16, 32]{0.25})
        %y = If(%go) captures(%p) then_branch() { %0 = Neg(%p) return %0 } else_branch() { return %p }
        return %y, %y as again, %x as copy
    }";
    let mut model = Model::new(Graph::parse(text).unwrap());
    model.metadata.push(("author".into(), "nobody".into()));
    let mut program = Program::from(model);
    let other = program.add_entry_point("other", Module::new()).unwrap();
    let x =
        other.add_parameter("x", &Shape::new(DType::F32, [Dimension::from(1..=4).preferring([2])])).unwrap();
    let room = other.add_allocation(&Shape::new(DType::F32, [1])).unwrap();
    let y = other.add_instruction("Max", [x, room]).unwrap();
    other.add_return("y", y).unwrap();
    program.add_module("unfinished", Module::new()).unwrap().add_literal(Tensor::vector(["a".to_owned()]));
    program.set_tag("first");
    program
}

fn compiled() -> SaveOptions {
    SaveOptions::new().compiled_for(&Options::new())
}

fn check(session: &Session) {
    let x = ("x", Tensor::new(&[1, 16], vec![1f32; 16]).unwrap());
    let row = |element: f32| Tensor::new(&[1, 32], vec![element; 32]).unwrap();
    assert_eq!(session.run([x.clone()]).unwrap().tensor("again").unwrap(), &row(-4.));
    assert_eq!(session.run([x, ("go", Tensor::scalar(false))]).unwrap().tensor("y").unwrap(), &row(4.));
    assert_eq!((session.tag(), &*session.metadata().metadata[0].1), (Some("first"), "nobody"));
    assert_eq!(session.entry_points(), [Program::MAIN, "other"]);
    let other = session.select("other").unwrap();
    assert_eq!(other.output_signature(), r#"[{"name":"y","type":"f32","dims":[-1]}]"#);
    assert_eq!(
        other.run([("x", Tensor::vector([-1f32, 2.]))]).unwrap().into_values(),
        [Value::from(Tensor::vector([0f32, 2.]))]
    );
    assert!(other.run([("x", Tensor::vector([0f32; 5]))]).unwrap_err().to_string().contains("outside 1..=4"));
}

#[test]
fn a_program_survives_in_either_encoding_with_or_without_its_cache() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("any name");
    for (json, has_cache) in [(false, false), (false, true), (true, false), (true, true)] {
        program().save(&path, &if has_cache { compiled() } else { SaveOptions::new() }.json(json)).unwrap();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&std::fs::read(&path).unwrap()).is_ok(), json);
        let (read, session) = (Program::open(&path).unwrap(), Session::open(&path).unwrap());
        assert_eq!((&read, read.to_string()), (&program(), program().to_string()));
        assert_eq!(session.is_from_cache(), has_cache);
        // The file is replaced under the session that maps it.
        read.save(&path, &SaveOptions::new()).unwrap();
        check(&session);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_cache_for_other_options_is_rebuilt_and_the_tag_is_checked() {
    let (bytes, parse) = (program().to_bytes(&compiled()).unwrap(), ParseOptions::new);
    for (parse, options, is_from_cache) in [
        (parse().tag("first"), Options::new().threads(1), true),
        (parse(), Options::new().level(Level::None), false),
        (parse(), Options::new().parallel(true), false),
        (parse().dimension("n", 1), Options::new(), false),
    ] {
        let session = parse.load_bytes(bytes.clone(), &options).unwrap();
        assert_eq!(session.is_from_cache(), is_from_cache);
        check(&session);
    }
    let error = parse().tag("second").load_bytes(bytes, &Options::new()).unwrap_err();
    assert_eq!(error.message(), r#"the program's tag is "first", not "second""#);
}

#[test]
fn damage_is_refused_or_lies_in_what_is_not_used() {
    let bytes = program().to_bytes(&compiled()).unwrap();
    let load = |bytes: Vec<u8>| ParseOptions::new().load_bytes(bytes, &Options::new().threads(1));
    let (x, mut refusals) = (Tensor::generate(DType::F32, &[1, 16], 0).unwrap(), 0);
    let run = |session: Session| session.run([("x", &x)]).unwrap().into_values();
    let expected = run(load(bytes.clone()).unwrap());
    for at in (12..bytes.len()).step_by(37) {
        assert!(load(bytes[..at].to_vec()).unwrap_err().message().contains("cut short"));
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        match load(damaged) {
            Ok(session) => assert_eq!(run(session), expected),
            Err(error) => refusals += usize::from(error.message().contains("is damaged")),
        }
    }
    assert!(refusals > 50, "{refusals}");

    // The source of the packed weights is read only with the portable part.
    let mut damaged = bytes.clone();
    damaged[bytes.windows(4).position(|word| word == 0.25f32.to_le_bytes()).unwrap()] ^= 1;
    assert!(ParseOptions::new().parse(damaged).unwrap_err().message().contains("has checksum"));
}

#[test]
fn a_section_from_another_program_is_refused_despite_its_checksum() {
    let save = |dtype| {
        let graph = Graph::parse(&format!("graph(%x: {dtype}[2, 3]) {{ %y = Transpose(%x) return %y }}"));
        let bytes = Program::from(Model::new(graph.unwrap())).to_bytes(&compiled().json(true)).unwrap();
        (serde_json::from_slice::<serde_json::Value>(&bytes).unwrap(), String::from_utf8(bytes).unwrap())
    };
    let ((ours, text), (theirs, _)) = (save("f32"), save("f64"));
    // The second section lists the cache's inputs.
    let swap = |text: String, key| text.replace(&ours[key][1].to_string(), &theirs[key][1].to_string());
    let forged = ["sections", "checksums"].into_iter().fold(text, swap);
    let error = ParseOptions::new().load_bytes(forged, &Options::new()).unwrap_err();
    assert!(error.message().contains("other inputs or outputs than its cache lists"), "{error}");
}

#[test]
fn a_newer_file_is_refused() {
    let mut binary = program().to_bytes(&SaveOptions::new()).unwrap();
    binary[8] = 2;
    for bytes in [binary, br#"{"sardonyx": 2, "anything": []}"#.to_vec()] {
        let error = ParseOptions::new().parse(bytes).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.message().contains("has version 2"),
            "{error}"
        );
    }
}

#[test]
fn a_file_of_version_1_opens() {
    assert_eq!(Program::open(VERSION_1).unwrap(), program());
    check(&Session::open(VERSION_1).unwrap());
}

#[test]
fn a_shared_library_is_read_as_the_file_in_one_of_its_segments() {
    // An ELF header, and a table of two segments of which the second starts at 256.
    let mut library = b"\x7fELF\x02\x01".to_vec();
    library.resize(256, 0);
    (library[32], library[56], library[64 + 56 + 9]) = (64, 2, 1);
    let load = |bytes: &[u8]| ParseOptions::new().load_bytes(bytes.to_vec(), &Options::new());
    for len in [6, 40, 130, 256] {
        assert!(load(&library[..len]).unwrap_err().to_string().contains("holds no program"));
    }
    library.extend(program().to_bytes(&compiled()).unwrap());
    assert!(load(&library[..library.len() - 1]).unwrap_err().to_string().contains("cut short"));
    library.extend(b"the names of the sections");
    let session = load(&library).unwrap();
    assert!(session.is_from_cache());
    check(&session);
    assert_eq!(ParseOptions::new().parse(library).unwrap().tag(), Some("first"));
}

#[test]
fn a_main_module_that_is_no_entry_point_is_refused() {
    let mut program = program();
    *program.main_mut() = Module::from(program.main().model().clone());
    let errors = [program.to_bytes(&SaveOptions::new()).err(), Session::new(program, &Options::new()).err()];
    assert!(errors.iter().all(|error| error.as_ref().unwrap().message().contains("Program::from")));
}
