//! What holds for every command.

use std::process::Stdio;

use crate::{DIGITS, Sandbox};

const HOSTILE: &str = "</script><b>\"\\N&lt;\u{1b}[2J\u{9b}\u{202e}/../x";

#[test]
fn text_from_a_model_stays_text() {
    let sandbox = Sandbox::new();
    let name = format!("{HOSTILE:?}");
    sandbox.model("m.onnx", &format!("graph(%x: f32[1, 2]) {{ %{name} = Log {name}(%x)  return %{name} }}"));
    for command in [
        "inspect",
        "inspect --json",
        "inspect --graph",
        "inspect --plan",
        "inspect --dot -",
        "run",
        "run --json",
        "run --top 1",
        "profile --runs 1 --by node",
        "verify -i -1,1",
        "verify -i -1,1 --json",
    ] {
        let ended = sandbox.run(&command.split(' ').chain(["m.onnx"]).collect::<Vec<_>>());
        let text = ended.stdout + &ended.stderr;
        assert!(!text.is_empty() && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{command}: {text:?}");
    }
    assert_eq!(sandbox.json(&["inspect", "m.onnx", "--json"])["outputs"][0]["name"], HOSTILE);
    let dot = sandbox.stdout(&["inspect", "m.onnx", "--dot", "-"]);
    assert!(dot.contains(r#"label="Log\n</script><b>\"\\N&amp;lt;\\u{1b}[2J"#), "{dot}");
    sandbox.stdout(&["inspect", "m.onnx", "--html", "m.html"]);
    assert_eq!(std::fs::read_to_string(sandbox.path("m.html")).unwrap().matches("</script>").count(), 2);
    sandbox.stdout(&["run", "m.onnx", "-o", "out/"]);
    assert!(sandbox.path("out/output_0.pb").exists());
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let sandbox = Sandbox::new();
    let has_colour = |variables: &[&str]| {
        let mut command = sandbox.command(&["inspect", DIGITS]);
        command.envs(variables.iter().map(|name| (name, "1"))).output().unwrap().stdout.contains(&0x1b)
    };
    assert_eq!(
        [&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]].map(has_colour),
        [false, true, false]
    );
}

#[test]
fn a_closed_pipe_is_quiet_and_hides_no_failure() {
    let sandbox = Sandbox::echo("f32[1]");
    for (arguments, code) in [
        (&["inspect", DIGITS, "--json"][..], 0),
        (&["completions", "bash"], 0),
        (&["run", "echo.onnx", "-i", "1"], 0),
        (&["verify", "echo.onnx", "-i", "1", "--expected", "2"], 1),
    ] {
        let writer = std::io::pipe().unwrap().1;
        let output = sandbox.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr.is_empty()),
            (Some(code), code == 0),
            "{arguments:?}"
        );
    }
}

#[test]
fn a_closed_pipe_loses_no_file_of_a_batch_job() {
    let sandbox = Sandbox::echo("f32[1]");
    std::fs::create_dir(sandbox.path("in")).unwrap();
    let status = |flags: &[&str]| {
        let mut command = sandbox.command(&[&["run", "echo.onnx", "-i", "in", "--json"], flags].concat());
        command.stdout(std::io::pipe().unwrap().1).output().unwrap().status.code()
    };
    ["in/b.csv", "in/c.csv"].into_iter().for_each(|name| sandbox.write(name, "1"));
    assert_eq!((status(&["-o", "out"]), sandbox.path("out").read_dir().unwrap().count()), (Some(0), 2));
    sandbox.write("in/a.csv", "one");
    assert_eq!(status(&[]), Some(1));
}

#[test]
fn a_report_never_replaces_a_model() {
    let sandbox = Sandbox::echo("f32[1]");
    for (command, flag) in
        [("inspect", "--html"), ("inspect", "--dot"), ("profile", "--html"), ("profile", "--trace")]
    {
        sandbox.refuses(&[command, flag, "echo.onnx", "echo.onnx"], 2, "not of a model");
    }
    sandbox.refuses(&["compile", "echo.onnx", "-o", "echo.onnx"], 1, "end it in .sdx");
}

#[cfg(unix)]
#[test]
fn writing_keeps_links_pipes_and_permissions() {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    let sandbox = Sandbox::echo("f32[1]");
    let write = |name| sandbox.stdout(&["run", "echo.onnx", "-i", "2", "-o", name]);
    let (metadata, written) = (|name| sandbox.path(name).symlink_metadata().unwrap(), "{\"x\":[2.0]}\n");
    sandbox.write("private.json", "");
    std::fs::set_permissions(sandbox.path("private.json"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("private.json", sandbox.path("link.json")).unwrap();
    write("link.json");
    assert!(metadata("link.json").is_symlink());
    assert_eq!(std::fs::read_to_string(sandbox.path("private.json")).unwrap(), written);
    write("private.json");
    assert_eq!(metadata("private.json").permissions().mode() & 0o777, 0o600);

    let pipe = sandbox.path("pipe.json");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(|| std::fs::read_to_string(pipe).unwrap());
    write("pipe.json");
    assert!(metadata("pipe.json").file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), written);
}

#[test]
fn every_command_has_examples_and_completions() {
    let sandbox = Sandbox::new();
    let script = sandbox.stdout(&["completions", "fish"]);
    for command in ["run", "bench", "profile", "inspect", "verify", "optimize", "quantize", "compile"] {
        assert!(
            sandbox.stdout(&[command, "--help"]).contains(&format!("\n  sardonyx {command} ")),
            "{command}"
        );
        assert!(script.contains(&format!("subcommand {command}")), "{command}");
    }
}
