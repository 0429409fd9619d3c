//! A drawing in Graphviz's language.

use std::fmt::{self, Write};

use super::drawing::{Drawing, Role};
use crate::terminal::printable;

/// Graphviz refuses very long strings, and no box could show one.
const LONGEST_LINE: usize = 200;

pub(super) fn of(drawing: &Drawing) -> Result<String, fmt::Error> {
    let mut dot = String::from("digraph {\n");
    dot += "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#eef1f6\", fontname=Helvetica, fontsize=11];\n";
    dot += "  edge [color=\"#8a93a3\", fontname=Helvetica, fontsize=9];\n";
    for (index, sheet) in drawing.0.iter().enumerate() {
        if index > 0 {
            writeln!(dot, "  subgraph cluster_{index} {{\n  label={};", label([&*sheet.name]))?;
        }
        for (position, node) in sheet.nodes.iter().enumerate() {
            let constants = node.inputs.iter().filter(|wire| wire.from.is_none()).map(|wire| &*wire.r#type);
            let (text, style) = match node.role {
                Role::Input | Role::Output => {
                    (label([&*node.name]), ", shape=ellipse, fillcolor=\"#fdeccb\"")
                }
                Role::Unsupported => (label([&*node.operator, &node.name]), ", fillcolor=\"#f8c9c4\""),
                Role::Operator => (label([&*node.operator, &node.name].into_iter().chain(constants)), ""),
            };
            writeln!(dot, "  n{index}_{position} [label={text}{style}];")?;
            for (from, wire) in node.inputs.iter().filter_map(|wire| Some((wire.from?, wire))) {
                writeln!(
                    dot,
                    "  n{index}_{from} -> n{index}_{position} [label={}];",
                    label([&*wire.r#type])
                )?;
            }
        }
        if index > 0 {
            dot += "  }\n";
        }
    }
    // Outside the clusters, which would otherwise claim the nodes at both ends.
    for (index, sheet) in drawing.0.iter().enumerate() {
        for (position, node) in sheet.nodes.iter().enumerate() {
            for subgraph in node.subgraphs.iter().filter(|&&subgraph| !drawing.0[subgraph].nodes.is_empty()) {
                writeln!(dot, "  n{index}_{position} -> n{subgraph}_0 [style=dashed];")?;
            }
        }
    }
    Ok(dot + "}\n")
}

/// Lines as one quoted string, in which Graphviz finds no escape and no entity.
fn label<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let escaped = |line: &str| {
        let line: String = printable(line).chars().take(LONGEST_LINE).collect();
        line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!(
        "\"{}\"",
        lines.into_iter().filter(|line| !line.is_empty()).map(escaped).collect::<Vec<_>>().join("\\n")
    )
}
