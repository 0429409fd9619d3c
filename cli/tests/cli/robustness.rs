//! Limits, and commands that are killed, run out of room or share their files.

use std::collections::BTreeMap;
use std::process::{Command, Output, Stdio};

use crate::{DIGITS, SEVEN, Sandbox};

/// Each writes `out`. Where it writes a data file, the model's long description makes that the smaller of the two.
const WRITERS: [&[&str]; 6] = [
    &["optimize"],
    &["optimize", "--external-data"],
    &["quantize", "--mode", "fp16"],
    &["quantize", "--mode", "fp16", "--external-data"],
    &["compile"],
    &["compile", "--json"],
];

impl Sandbox {
    /// Saves `x × weight`.
    fn product(&self, name: &str, [rows, columns]: [usize; 2], weight: f32) {
        let text = format!(
            "graph(%x: f32[1, {rows}]) {{ %y = MatMul(%x, f32[{rows}, {columns}]{{{weight}}}) return %y }}"
        );
        let mut model = sardonyx::Model::new(sardonyx::ir::Graph::parse(&text).unwrap());
        model.doc_string = "-".repeat(40_000);
        model.save(self.path(name), Default::default()).unwrap();
    }

    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let read = |entry: std::fs::DirEntry| {
            (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())
        };
        self.0.path().read_dir().unwrap().map(Result::unwrap).map(read).collect()
    }

    /// Runs a command in a shell that has first set its limits.
    fn run_after(&self, setup: &str, arguments: &[&str]) -> Output {
        let script = format!("ulimit -c 0; {setup}; exec \"$0\" \"$@\"");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_sardonyx")])
            .args(arguments)
            .current_dir(&self.0)
            .output()
            .unwrap()
    }
}

#[test]
fn every_command_takes_limits() {
    let sandbox = Sandbox::new();
    for command in [&["run"][..], &["inspect"], &["optimize", "-o", "out"], &["compile", "-o", "out"]] {
        sandbox.refuses(&[command, &[DIGITS, "--limits", "nodes=2"]].concat(), 1, "the limit nodes=2");
    }
    sandbox.refuses(&["run", DIGITS, "--limits", "run_bytes=100"], 1, "the limit run_bytes=100");
    sandbox.refuses(&["run", DIGITS, "--limits", "bytes=100"], 2, "there is no limit \"bytes\"");
    let run = ["run", DIGITS, "--inputs", SEVEN];
    let careful = [&run[..], &["--limits", "run_bytes=1MiB,rank=3", "--no-memory-map"]].concat();
    assert_eq!(sandbox.stdout(&careful), sandbox.stdout(&run));
}

/// A limit on the size of files stops a write at a chosen byte: by killing the process, or as a full disk does.
#[cfg(unix)]
#[test]
fn a_kill_or_a_full_disk_leaves_the_old_output_whole() {
    for writer in WRITERS {
        let sandbox = Sandbox::new();
        sandbox.product("old.onnx", [64, 64], 1.0);
        sandbox.product("new.onnx", [64, 64], 2.0);
        let command = |model| [writer, &[model, "-o", "out"]].concat();
        sandbox.stdout(&command("old.onnx"));
        let before = sandbox.files();
        // In blocks of 512 or 1024 bytes: within the first file that is written, and then within the model's.
        for blocks in [1, 36] {
            let killed = sandbox.run_after(&format!("ulimit -f {blocks}"), &command("new.onnx"));
            assert_eq!(killed.status.code(), None, "{writer:?} was not killed");
            let (drafts, others): (BTreeMap<_, _>, _) =
                sandbox.files().into_iter().partition(|(name, _)| name.ends_with(".draft"));
            assert!(others == before && !drafts.is_empty(), "{writer:?}");

            let full = sandbox.run_after(&format!("trap '' XFSZ; ulimit -f {blocks}"), &command("new.onnx"));
            assert_eq!(full.status.code(), Some(1));
            assert!(String::from_utf8_lossy(&full.stderr).contains("cannot write"));
            assert!(sandbox.files() == before, "{writer:?} left {:?}", sandbox.files().keys());
        }
        sandbox.stdout(&command("new.onnx"));
        let after = sandbox.files();
        assert!(after.len() == before.len() && after["out"] != before["out"]);
    }
}

#[cfg(unix)]
#[test]
fn processes_that_write_and_read_one_output_never_see_a_part() {
    for writer in [&["compile"][..], &["optimize", "--external-data"]] {
        let sandbox = Sandbox::new();
        let models = ["one.onnx", "two.onnx"];
        sandbox.product(models[0], [64, 64], 1.0);
        sandbox.product(models[1], [64, 64], 2.0);
        let results = models.map(|model| sandbox.stdout(&["run", model, "--json"]));
        sandbox.stdout(&[writer, &[models[0], "-o", "out"]].concat());
        let files = sandbox.files().len();
        for _ in 0..8 {
            let start = |model| {
                sandbox.command(&[writer, &[model, "-o", "out"]].concat()).stdout(Stdio::null()).spawn()
            };
            let writers = models.map(|model| start(model).unwrap());
            let meanwhile = sandbox.run(&["run", "out", "--json"]);
            assert_eq!(writers.map(|mut writer| writer.wait().unwrap().success()), [true; 2]);
            // A data file may go between the reading of the model and its own, which is an error that names it.
            let lost_its_data = writer[0] == "optimize" && meanwhile.stderr.contains(".data");
            assert!(results.contains(&meanwhile.stdout) || lost_its_data, "{}", meanwhile.stderr);
            assert!(results.contains(&sandbox.stdout(&["run", "out", "--json"])));
            assert_eq!(sandbox.files().len(), files);
        }
    }
}

/// The mapped file is not counted, but its packed copy and its copy without a map are.
#[cfg(target_os = "linux")]
#[test]
fn weights_that_do_not_fit_in_memory_are_an_error() {
    let sandbox = Sandbox::new();
    let mut graph = sardonyx::ir::Graph::default();
    let x = graph.add_input("x", &sardonyx::Fact::new(sardonyx::DType::F32, [1usize, 2048]));
    let weights = graph.constant(sardonyx::Tensor::zeros(sardonyx::DType::F32, &[2048, 4096]).unwrap());
    let y = graph.apply(sardonyx::ir::ops::MatMul, [x, weights]).unwrap();
    graph.add_output("y", y, None);
    sardonyx::Model::new(graph).save(sandbox.path("large.onnx"), Default::default()).unwrap();
    for (flags, cause) in [(&[][..], "for packed weights"), (&["--no-memory-map"], "cannot read")] {
        let ended =
            sandbox.run_after("ulimit -d 14000", &[&["run", "large.onnx", "--threads", "1"], flags].concat());
        let stderr = String::from_utf8_lossy(&ended.stderr);
        assert!(ended.status.code() == Some(1) && stderr.contains(cause), "{stderr}");
    }
}
