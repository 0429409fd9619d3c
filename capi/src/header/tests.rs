//! The header, and the boundary as each of its functions meets it. The C programs in `tests` test what they do.

use std::collections::BTreeSet;
use std::ffi::CStr;

use sardonyx::ErrorKind;

use super::{render, sections};
use crate::boundary::guard;
use crate::status::{Status, sardonyx_last_error};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include/sardonyx.h");

fn last_error() -> String {
    // SAFETY: the message is valid until this thread's next failure.
    unsafe { CStr::from_ptr(sardonyx_last_error()) }.to_str().unwrap().to_owned()
}

#[test]
fn the_header_is_current() {
    if std::env::var_os("SARDONYX_WRITE_HEADER").is_some() {
        std::fs::write(PATH, render()).unwrap();
    }
    assert!(std::fs::read_to_string(PATH).unwrap() == render(), "run `cargo xtask capi header`");
}

#[test]
fn every_function_is_called_with_null_arguments() {
    assert_eq!(last_error(), "");
    let mut called = BTreeSet::from(["sardonyx_last_error"]);
    for function in sections().into_iter().flat_map(|(_, functions)| functions) {
        let name = function.name;
        let expected = if name.ends_with("_destroy") { Status::OK } else { Status::of(ErrorKind::Options) };
        assert_eq!((function.call)(&|_| true), expected, "{name}");
        for parameter in function.parameters.iter().filter(|parameter| parameter.is_required) {
            assert_eq!((function.call)(&|other| other == parameter.name), expected, "{name}");
            assert_eq!(last_error(), format!("{name}: `{}` is null", parameter.name));
        }
        called.insert(name);
    }

    let header = std::fs::read_to_string(PATH).unwrap();
    let declarations =
        header.lines().filter(|line| line.starts_with(char::is_alphabetic) && !line.starts_with("typedef"));
    let declared = declarations.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    assert_eq!(called, declared.collect());
}

#[test]
fn a_panic_becomes_a_status() {
    assert_eq!(guard("f", &|| panic!("plain")), Status::of(ErrorKind::Internal));
    assert_eq!(last_error(), "f: the engine panicked: plain");
    assert_eq!(guard("g", &|| panic!("{:?}", Status::OK)), Status::of(ErrorKind::Internal));
    assert_eq!(last_error(), "g: the engine panicked: Status(0)");
}
