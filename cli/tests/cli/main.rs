//! Tests of the `sardonyx` binary, as a user runs it.

mod compile;
mod inputs;
mod manual;
mod media;
mod optimize;
mod quantize;
mod reports;
mod robustness;
#[cfg(feature = "tf")]
mod tensorflow;
mod terminal;
mod text;
mod verify;

use std::path::{Path, PathBuf};
use std::process::Command;

use sardonyx::Model;
use sardonyx::ir::Graph;
use tempfile::TempDir;

const DIGITS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/model.onnx");
const SEVEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits/seven.npz");

/// An empty folder to run commands in.
struct Sandbox(TempDir);

struct Ended {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Sandbox {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Saves a graph in the text form as an ONNX file.
    fn model(&self, name: &str, text: &str) {
        Model::new(Graph::parse(text).unwrap()).save(self.path(name), Default::default()).unwrap();
    }

    /// A folder with `echo.onnx`, which returns its input `x` of this type.
    fn echo(fact: &str) -> Self {
        let sandbox = Self::new();
        sandbox.model("echo.onnx", &format!("graph(%x: {fact}) {{ return %x }}"));
        sandbox
    }

    /// What these flags make of the input of `echo.onnx`.
    #[track_caller]
    fn echoed(&self, flags: &[&str]) -> serde_json::Value {
        self.json(&[&["run", "echo.onnx", "--json"], flags].concat())["x"].take()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sardonyx"));
        command.args(arguments).current_dir(&self.0).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    fn run(&self, arguments: &[&str]) -> Ended {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// What a command prints, which must succeed.
    #[track_caller]
    fn stdout(&self, arguments: &[&str]) -> String {
        let ended = self.run(arguments);
        assert_eq!(ended.code, 0, "{}", ended.stderr);
        ended.stdout
    }

    #[track_caller]
    fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.stdout(arguments)).unwrap()
    }

    /// Checks that a command exits with `code`, names the cause, and leaves no file.
    #[track_caller]
    fn refuses(&self, arguments: &[&str], code: i32, cause: &str) {
        let files = || self.0.path().read_dir().unwrap().count();
        let (before, ended) = (files(), self.run(arguments));
        assert!(ended.stderr.contains(cause), "no {cause:?} in {:?}", ended.stderr);
        assert_eq!((ended.code, files()), (code, before));
    }
}
