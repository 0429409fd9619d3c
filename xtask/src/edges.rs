//! Which of our crates may depend on which. A model travels one way, and only the runtime knows the back ends.

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::Shell;

use crate::workspace::metadata;

/// Each package, less its `sardonyx-` prefix, and what it may depend on; with `?`, only behind a feature.
/// Tests may depend on anything.
const EDGES: &[(&str, &str)] = &[
    ("onnx-proto", ""),
    ("ir", "onnx-proto"),
    ("optimizer", "ir kernels-cpu?"),
    ("simd", ""),
    ("kernels-cpu", "ir simd"),
    ("kernels-gpu", "ir"),
    ("kernels-cuda", "kernels-gpu"),
    ("kernels-rocm", "kernels-gpu"),
    ("tf-import", "ir"),
    ("sardonyx", "onnx-proto ir optimizer kernels-cpu kernels-gpu? kernels-cuda? kernels-rocm? tf-import?"),
    ("cli", "sardonyx"),
    ("capi", "sardonyx"),
    ("python", "sardonyx cli"),
    ("fuzz", "sardonyx cli"),
    ("xtask", ""),
];

pub(crate) fn check(sh: &Shell) -> Result<()> {
    let faults = faults(&metadata(sh)?);
    ensure!(faults.is_empty(), "{} (see xtask/src/edges.rs)", faults.join("; "));
    Ok(())
}

fn faults(metadata: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    for package in items(&metadata["packages"]) {
        let from = short_name(package);
        let Some((_, allowed)) = EDGES.iter().find(|(name, _)| *name == from) else {
            faults.push(format!("{from} has no place in the table of crates"));
            continue;
        };
        let ours = |dependency: &&Value| dependency["path"].is_string() && dependency["kind"] != "dev";
        for dependency in items(&package["dependencies"]).filter(ours) {
            let to = short_name(dependency);
            match allowed.split(' ').find(|edge| edge.trim_end_matches('?') == to) {
                None => faults.push(format!("{from} may not depend on {to}")),
                Some(edge) if edge.ends_with('?') && dependency["optional"] != true => {
                    faults.push(format!("{from} may depend on {to} only behind a feature"));
                }
                Some(_) => {}
            }
        }
    }
    faults
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn short_name(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default().trim_start_matches("sardonyx-")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_listed_edges_pass() {
        let metadata = json!({"packages": [
            {"name": "sardonyx-ir", "dependencies": [
                {"name": "sardonyx-onnx-proto", "path": "."},
                {"name": "smallvec"},
                {"name": "sardonyx", "path": ".", "kind": "dev"},
                {"name": "sardonyx-simd", "path": "."},
            ]},
            {"name": "sardonyx-optimizer", "dependencies": [{"name": "sardonyx-kernels-cpu", "path": "."}]},
            {"name": "sardonyx", "dependencies": [{"name": "sardonyx-tf-import", "path": ".", "optional": true}]},
            {"name": "sardonyx-extra", "dependencies": []},
        ]});
        let expected = [
            "ir may not depend on simd",
            "optimizer may depend on kernels-cpu only behind a feature",
            "extra has no place in the table of crates",
        ];
        assert_eq!(super::faults(&metadata), expected);
    }
}
