//! The examples of `docs/cli.md`.

use crate::{DIGITS, Sandbox};

const MANUAL: &str = include_str!("../../../docs/cli.md");

/// Lines are compared word by word. `...` stands for the rest of a line or, alone, for any lines.
fn shows(shown: &[&str], printed: &[&str]) -> bool {
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_same = |shown: &str, printed: &str| match words(shown).strip_suffix("...") {
        Some(start) => words(printed).starts_with(start),
        None => words(shown) == words(printed),
    };
    match (shown, printed) {
        (["...", rest @ ..], _) => (0..=printed.len()).any(|skipped| shows(rest, &printed[skipped..])),
        ([line, rest @ ..], [first, others @ ..]) => is_same(line, first) && shows(rest, others),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

/// They run in turn in a copy of `examples/digits`. An example fails exactly if it shows an error.
#[test]
fn the_examples_print_what_the_manual_shows() {
    let sandbox = Sandbox::new();
    for file in std::path::Path::new(DIGITS).parent().unwrap().read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), sandbox.path(file.file_name())).unwrap();
    }
    let blocks = MANUAL.split("```console").skip(1).map(|rest| rest.split("\n```").next().unwrap());
    let examples: Vec<_> = blocks.flat_map(|block| block.split("\n$ sardonyx ").skip(1)).collect();
    assert_eq!(examples.len(), MANUAL.matches("\n$ ").count());
    for example in examples {
        let lines: Vec<_> = example.lines().collect();
        let words = shlex::split(lines[0]).unwrap();
        let ended = sandbox.run(&words.iter().map(String::as_str).collect::<Vec<_>>());
        let (notes, errors) =
            ended.stderr.split_at(ended.stderr.find("error: ").unwrap_or(ended.stderr.len()));
        let printed = [notes, &ended.stdout, errors].concat();
        assert!(
            shows(&lines[1..], &printed.lines().collect::<Vec<_>>()),
            "`{}` printed:\n{printed}",
            lines[0]
        );
        assert_eq!(ended.code != 0, example.contains("\nerror: "), "{}", lines[0]);
    }
}
