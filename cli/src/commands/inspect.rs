//! `sardonyx inspect`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use sardonyx::ir::Graph;
use sardonyx::{Module, Port};

use crate::engine::Engine;
use crate::table::{Table, printable, scaled};

#[derive(clap::Args)]
pub(crate) struct Inspect {
    #[command(flatten)]
    engine: Engine,
    /// Print the graph as it was loaded
    #[arg(long, group = "view", conflicts_with_all = ["threads", "opt_level", "device"])]
    graph: bool,
    /// Print the compiled steps, with their kernels and buffers
    #[arg(long, group = "view")]
    plan: bool,
    /// Print the summary as JSON
    #[arg(long, group = "view", conflicts_with_all = ["threads", "opt_level", "device"])]
    json: bool,
}

#[derive(Default, serde::Serialize)]
struct Summary {
    producer: String,
    ir_version: i64,
    opsets: BTreeMap<String, i64>,
    metadata: Vec<(String, String)>,
    inputs: Vec<Signature>,
    outputs: Vec<Signature>,
    parameters: u64,
    parameter_bytes: u64,
    operators: BTreeMap<String, usize>,
}

#[derive(serde::Serialize)]
struct Signature {
    name: String,
    r#type: String,
}

impl Inspect {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        if self.plan {
            let session = self.engine.open()?;
            writeln!(
                out,
                "{}{} of packed weights",
                session.plan(),
                scaled(session.memory().packed_weights as u64, "B")
            )?;
            return Ok(());
        }
        let module = &self.engine.module()?;
        if self.graph {
            writeln!(out, "{module}")?;
        } else if self.json {
            writeln!(out, "{}", serde_json::to_string(&Summary::of(module))?)?;
        } else {
            Summary::of(module).print(out)?;
        }
        Ok(())
    }
}

impl Summary {
    fn of(module: &Module) -> Self {
        let model = module.model();
        let signatures = |ports: Vec<Port>| {
            let given = ports.iter().filter(|port| port.default_value().is_none());
            given
                .map(|port| Signature { name: port.name().to_owned(), r#type: port.fact().to_string() })
                .collect()
        };
        let named = |(domain, version): (String, i64)| {
            (if domain.is_empty() { "ai.onnx".into() } else { domain }, version)
        };
        let mut summary = Self {
            producer: format!("{} {}", model.producer_name, model.producer_version).trim().to_owned(),
            ir_version: model.ir_version,
            opsets: model.opsets.clone().into_iter().map(named).collect(),
            metadata: model.metadata.clone(),
            inputs: signatures(module.parameters()),
            outputs: signatures(module.outputs()),
            ..Self::default()
        };
        summary.count(&model.graph);
        summary
    }

    fn count(&mut self, graph: &Graph) {
        let constants = graph.values().filter_map(|value| graph.fact(value).constant());
        for tensor in constants.chain(graph.inputs().iter().filter_map(|input| input.default.as_ref())) {
            self.parameters += tensor.len() as u64;
            self.parameter_bytes += (tensor.len() as u64 * tensor.dtype().bits() as u64).div_ceil(8);
        }
        for node in graph.nodes() {
            *self.operators.entry(node.op.kind().to_string()).or_default() += 1;
            node.regions.iter().for_each(|region| self.count(region));
        }
    }

    fn print(self, out: &mut dyn Write) -> std::io::Result<()> {
        let opsets: Vec<_> =
            self.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect();
        writeln!(out, "producer    {}", printable(&self.producer))?;
        writeln!(out, "format      IR version {}; {}", self.ir_version, printable(&opsets.join(", ")))?;
        writeln!(
            out,
            "parameters  {} in {}",
            scaled(self.parameters, ""),
            scaled(self.parameter_bytes, "B")
        )?;
        for (key, value) in &self.metadata {
            writeln!(out, "metadata    {:.100}", printable(&format!("{key} = {value}")))?;
        }
        for (heading, signatures) in [("input", self.inputs), ("output", self.outputs)] {
            let mut table = Table::new("<<", &[heading, "type"]);
            signatures.into_iter().for_each(|signature| table.row([signature.name, signature.r#type]));
            write!(out, "\n{table}")?;
        }
        let mut operators: Vec<_> = self.operators.into_iter().collect();
        operators.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let mut table = Table::new("<>", &["operator", "nodes"]);
        operators.into_iter().for_each(|(operator, count)| table.row([operator, count.to_string()]));
        write!(out, "\n{table}")
    }
}
