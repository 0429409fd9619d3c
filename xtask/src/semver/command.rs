//! What the command's help promises.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

/// Each subcommand, flag and choice of a value, as in `run --opt-level none`.
pub(super) fn uses(sh: &Shell, program: &Path) -> Result<BTreeSet<String>> {
    let help = cmd!(sh, "{program} -h").read()?;
    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let mut found = BTreeSet::new();
    for name in listed.map_while(|line| line.split_whitespace().next()).filter(|&name| name != "help") {
        let help = cmd!(sh, "{program} {name} -h").read()?;
        found.extend(arguments(&help).iter().map(|argument| format!("{name} {argument}")));
    }
    Ok(found)
}

fn arguments(help: &str) -> Vec<String> {
    let (mut found, mut last) = (Vec::new(), "");
    for line in help.lines() {
        let head = line.trim_start().split("  ").next().unwrap_or_default();
        if let Some(usage) = line.strip_prefix("Usage:") {
            found.push(format!("with {} required arguments", usage.matches('<').count()));
        } else if line.starts_with("  -") || line.starts_with("      --") {
            let value = if head.contains('<') { " VALUE" } else { "" };
            for flag in head.split([',', ' ', '[', '.']).filter(|word| word.starts_with('-')) {
                found.push(format!("{flag}{value}"));
                last = flag;
            }
        } else if line.starts_with("  <") || line.starts_with("  [") {
            last = "with";
        }
        let choices = line.split_once("[possible values: ").and_then(|(_, rest)| rest.split(']').next());
        let choices = choices.into_iter().flat_map(|choices| choices.split(", "));
        found.extend(choices.map(|choice| format!("{last} {choice}")));
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn arguments_are_flags_their_choices_and_the_number_required() {
        let help = "\
Usage: sardonyx run [OPTIONS] <KIND>

Arguments:
  <KIND>  Which [possible values: a, b]

Options:
  -o, --output <PATH>  Where, unless --json is given
      --json
          Not with --output
      --level <LEVEL>
          How far [default: all] [possible values: none, all]

Examples:
  sardonyx run a --other";
        let expected = [
            "with 1 required arguments",
            "with a",
            "with b",
            "-o VALUE",
            "--output VALUE",
            "--json",
            "--level VALUE",
            "--level none",
            "--level all",
        ];
        assert_eq!(super::arguments(help), expected);
    }
}
