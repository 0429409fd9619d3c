//! The licences of the crates that are linked into what we distribute.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

const FILE_STARTS: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];

/// Each licence's text once, after the crates that it covers.
pub(crate) fn notice(sh: &Shell) -> Result<String> {
    let roots = ["--package=sardonyx-capi", "--package=sardonyx-python"];
    let tree =
        cmd!(sh, "cargo tree --locked {roots...} --edges normal,no-proc-macro --prefix none").read()?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = cmd!(sh, "cargo metadata --locked --format-version 1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut crates_by_text = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().context("Cargo lists no packages")? {
        let field = |key| package[key].as_str().unwrap_or_default();
        // In the tree our own crates are followed by their paths, and so are not found.
        let title = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(&*title) {
            continue;
        }
        let mut files = sh.read_dir(Path::new(field("manifest_path")).with_file_name(""))?;
        files.retain(|file| is_licence(file));
        let mut texts = files.iter().map(|file| sh.read_file(file)).collect::<Result<Vec<_>, _>>()?;
        if texts.is_empty() {
            texts.push("No text of the licence comes with the source.".to_owned());
        }
        for text in texts {
            let crates = crates_by_text.entry(text.trim().to_owned()).or_default();
            crates.push(format!("{title} ({})", field("license")));
        }
    }
    let section = |(text, crates): (String, Vec<String>)| {
        format!("\n{}\n{}\n\n{text}\n", "=".repeat(80), crates.join("\n"))
    };
    let sections: String = crates_by_text.into_iter().map(section).collect();
    Ok(format!("Sardonyx includes these Rust crates, whose source is on crates.io.\n{sections}"))
}

fn is_licence(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    file.is_file() && FILE_STARTS.iter().any(|start| name.starts_with(start))
}
