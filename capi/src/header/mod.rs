//! Writes `sardonyx.h` from the exported functions' own types.

mod tests;

use std::ffi::{c_char, c_void};

use sardonyx::DType;

use crate::boundary::{Argument, Output};
use crate::custom::{Compute, Enqueue, Infer, Release};
use crate::handles::{self, Handle};
use crate::module::{Instruction, Kind};
use crate::shape::{RawDimension, RawType};
use crate::status::{FAILURES, Status};

const WIDTH: usize = 120;

fn sections() -> [(&'static str, Vec<Function>); 12] {
    [
        ("The library", crate::status::functions()),
        ("Options", crate::options::functions()),
        ("Shapes", crate::shape::functions()),
        ("Tensors", crate::tensor::functions()),
        ("Values", crate::values::functions()),
        ("Sessions", crate::session::functions()),
        ("Running", crate::run::functions()),
        ("Programs", crate::program::functions()),
        ("Modules and instructions", crate::module::functions()),
        ("Operations", crate::operation::functions().into_iter().chain(crate::custom::functions()).collect()),
        ("Optimizing, quantizing and exporting", crate::transform::functions()),
        ("Destroying", handles::functions()),
    ]
}

/// A type as C spells it.
pub(crate) trait Spelled {
    /// Ends in a space or a star, so that a name can follow.
    fn spelling() -> String;
}

macro_rules! spellings {
    ($($ty:ty = $name:literal),* $(,)?) => {$(
        impl Spelled for $ty {
            fn spelling() -> String {
                concat!($name, " ").to_owned()
            }
        }
    )*};
}

spellings! {
    bool = "bool", usize = "size_t", u64 = "uint64_t", c_char = "char", c_void = "void",
    RawType = "sardonyx_dtype", RawDimension = "sardonyx_dimension",
    Instruction = "sardonyx_instruction", Kind = "sardonyx_kind",
    Option<Infer> = "sardonyx_infer", Option<Compute> = "sardonyx_compute",
    Option<Enqueue> = "sardonyx_enqueue", Option<Release> = "sardonyx_release",
}

impl<T: Handle> Spelled for T {
    fn spelling() -> String {
        format!("{} ", T::NAME)
    }
}

impl<T: Spelled> Spelled for *mut T {
    fn spelling() -> String {
        T::spelling() + "*"
    }
}

impl<T: Spelled> Spelled for *const T {
    fn spelling() -> String {
        let target = T::spelling();
        if target.ends_with('*') { format!("{target}const *") } else { format!("const {target}*") }
    }
}

pub(crate) struct Parameter {
    name: &'static str,
    spelling: String,
    is_required: bool,
}

impl Parameter {
    pub(crate) fn of<A: Argument<Raw: Spelled>>(name: &'static str) -> Self {
        // SAFETY: C has zeros of every type.
        Self { name, spelling: A::Raw::spelling(), is_required: A::is_missing(unsafe { probe(true) }, 1) }
    }

    pub(crate) fn result<O: Output<Raw: Spelled>>(name: &'static str) -> Self {
        Self { name, spelling: <*mut O::Raw>::spelling(), is_required: true }
    }

    fn is_nullable(&self) -> bool {
        let is_callback =
            ["infer ", "compute ", "enqueue ", "release "].iter().any(|end| self.spelling.ends_with(end));
        !self.is_required && (self.spelling.ends_with('*') || is_callback)
    }
}

/// Zeros or else, for a type of a pointer's size, the address of some room that holds no handle.
///
/// # Safety
/// The type must be one of C's.
pub(crate) unsafe fn probe<T>(is_null: bool) -> T {
    if is_null || size_of::<T>() != size_of::<usize>() {
        // SAFETY: C has zeros of every type.
        return unsafe { std::mem::zeroed() };
    }
    // SAFETY: the sizes are equal, and a number or a pointer may have any bits.
    unsafe { std::mem::transmute_copy(&Box::into_raw(Box::new([0u64; 8]))) }
}

/// Says which parameters, by name, are to be null or zero.
type Nulls<'a> = &'a dyn Fn(&str) -> bool;

pub(crate) struct Function {
    pub(crate) name: &'static str,
    pub(crate) doc: &'static [&'static str],
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) call: fn(Nulls<'_>) -> Status,
}

/// Joins words into lines of the header's width.
fn fill(first: &str, indent: &str, words: impl IntoIterator<Item = String>) -> String {
    let mut lines = vec![first.to_owned()];
    for word in words {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("{indent} {word}")),
        }
    }
    lines.join("\n")
}

impl Function {
    fn comment(&self) -> String {
        let nullable = self.parameters.iter().filter(|parameter| parameter.is_nullable());
        let mut nullable: Vec<_> = nullable.map(|parameter| format!("`{}`", parameter.name)).collect();
        let note = match nullable.pop() {
            None => String::new(),
            Some(last) if nullable.is_empty() => format!("{last} may be null."),
            Some(last) => format!("{} and {last} may be null.", nullable.join(", ")),
        };
        fill("/*", " *", format!("{} {note} */", self.doc.concat()).split_whitespace().map(String::from))
    }

    fn declaration(&self) -> String {
        let parameters =
            self.parameters.iter().map(|parameter| format!("{}{}", parameter.spelling, parameter.name));
        let list = parameters.collect::<Vec<_>>().join(",\n") + ");";
        let line = format!("sardonyx_status {}({}", self.name, list.replace('\n', " "));
        if line.len() <= WIDTH {
            return line;
        }
        format!("sardonyx_status {}(\n{}", self.name, fill("   ", "   ", list.lines().map(String::from)))
    }
}

fn render() -> String {
    let failures = FAILURES
        .iter()
        .zip(1..)
        .map(|((_, name, doc), code)| format!("    SARDONYX_{name} = {code}, /* {doc} */"));
    let dtype =
        |dtype: &DType| format!("    SARDONYX_{} = {},", dtype.name().to_uppercase(), dtype.to_onnx());
    let handles = handles::ALL.iter().map(|(name, doc)| format!("/*{doc} */\ntypedef struct {name} {name};"));
    let mut functions = String::new();
    for (title, section) in sections() {
        functions += &format!("\n/* ---- {title} ---- */\n");
        let mut previous = String::new();
        for function in section {
            // Functions in a row with one comment share it.
            if previous != function.comment() {
                previous = function.comment();
                functions += &format!("\n{previous}\n");
            }
            functions += &format!("{}\n", function.declaration());
        }
    }
    include_str!("template.h")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@FAILURES@", &Vec::from_iter(failures).join("\n"))
        .replace("@DTYPES@", &Vec::from_iter(DType::ALL.iter().map(dtype)).join("\n"))
        .replace("@HANDLES@", &Vec::from_iter(handles).join("\n"))
        .replace("@FUNCTIONS@", &functions)
}
