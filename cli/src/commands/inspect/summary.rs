//! A model in a few figures.

use std::collections::BTreeMap;
use std::io::Write;

use sardonyx::ir::{Definition, Graph};
use sardonyx::{DType, Module, Port};

use super::flops::Flops;
use crate::inputs::Sizes;
use crate::table::{Table, counted, scaled};
use crate::terminal::{BAD, BOLD, bar, paint, printable};

/// The most characters of a description or of a value of the metadata that are printed.
const LONGEST_TEXT: usize = 100;

#[derive(Default, serde::Serialize)]
pub(super) struct Summary {
    pub(super) producer: String,
    pub(super) description: String,
    pub(super) ir_version: i64,
    pub(super) opsets: BTreeMap<String, i64>,
    pub(super) metadata: Vec<(String, String)>,
    pub(super) inputs: Vec<Signature>,
    pub(super) outputs: Vec<Signature>,
    pub(super) parameters: u64,
    pub(super) parameter_bytes: u64,
    pub(super) flops: Option<Flops>,
    pub(super) operators: BTreeMap<String, usize>,
    pub(super) unsupported_operators: BTreeMap<String, usize>,
    /// The input shapes that the FLOPs are for, in words.
    #[serde(skip)]
    pub(super) sizes: String,
}

#[derive(serde::Serialize)]
pub(super) struct Signature {
    pub(super) name: String,
    pub(super) r#type: String,
}

/// The words that qualify a figure which depends on the inputs' open dimensions.
pub(super) fn at_sizes(ports: &[Port], sizes: &Sizes) -> String {
    let open: Vec<_> =
        ports.iter().filter(|port| port.is_required() && port.fact().fixed_shape().is_none()).collect();
    let Some((first, shape)) = open.iter().find_map(|port| Some((port.name(), sizes.of(port)?))) else {
        return String::new();
    };
    let more = if open.len() > 1 { " and so on" } else { "" };
    format!(" with {} as {shape:?}{more}", printable(first))
}

pub(super) fn domain_name(domain: &str) -> String {
    if domain.is_empty() { "ai.onnx" } else { domain }.to_owned()
}

impl Summary {
    pub(super) fn of(module: &Module, sizes: &Sizes) -> Self {
        let (model, inputs) = (module.model(), module.parameters());
        let signatures = |ports: &[Port]| {
            let given = ports.iter().filter(|port| port.default_value().is_none());
            given
                .map(|port| Signature { name: port.name().to_owned(), r#type: port.fact().to_string() })
                .collect()
        };
        let mut summary = Self {
            producer: format!("{} {}", model.producer_name, model.producer_version).trim().to_owned(),
            description: model.doc_string.clone(),
            ir_version: model.ir_version,
            opsets: model.opsets.iter().map(|(domain, &version)| (domain_name(domain), version)).collect(),
            metadata: model.metadata.clone(),
            inputs: signatures(&inputs),
            outputs: signatures(&module.outputs()),
            flops: Flops::of(module, sizes),
            sizes: at_sizes(&inputs, sizes),
            ..Self::default()
        };
        summary.count(&model.graph);
        summary
    }

    pub(super) fn add_parameters(&mut self, count: u64, dtype: DType) {
        self.parameters = self.parameters.saturating_add(count);
        self.parameter_bytes =
            self.parameter_bytes.saturating_add(count.saturating_mul(dtype.bits() as u64).div_ceil(8));
    }

    fn count(&mut self, graph: &Graph) {
        let constants = graph.values().filter(|&value| graph.definition(value) == Definition::Constant);
        let constants = constants.filter_map(|value| graph.fact(value).constant());
        for tensor in constants.chain(graph.inputs().iter().filter_map(|input| input.default.as_ref())) {
            self.add_parameters(tensor.len() as u64, tensor.dtype());
        }
        for node in graph.nodes() {
            *self.operators.entry(node.op.kind().to_string()).or_default() += 1;
            node.regions.iter().for_each(|region| self.count(region));
        }
    }

    /// The headline facts, each with its label.
    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let opsets: Vec<_> =
            self.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect();
        let unsupported = self
            .unsupported_operators
            .iter()
            .map(|(name, &count)| format!("{name} ({})", counted(count, "node")));
        let arithmetic = match &self.flops {
            Some(flops) => format!("{flops}{}", self.sizes).trim_end_matches(',').to_owned(),
            None if self.unsupported_operators.is_empty() => {
                format!("not known, since the model cannot run{}; give --dim or --shape", self.sizes)
            }
            None => String::new(),
        };
        let mut facts = vec![
            ("producer", self.producer.clone()),
            ("description", self.description.clone()),
            ("format", format!("IR version {}; {}", self.ir_version, opsets.join(", "))),
            ("nodes", self.operators.values().sum::<usize>().to_string()),
            (
                "parameters",
                format!("{} in {}", scaled(self.parameters, ""), scaled(self.parameter_bytes, "B")),
            ),
            ("arithmetic", arithmetic),
            ("unsupported", unsupported.collect::<Vec<_>>().join(", ")),
        ];
        facts.extend(self.metadata.iter().map(|(key, value)| ("metadata", format!("{key} = {value}"))));
        facts.retain(|(_, text)| !text.is_empty());
        facts
    }

    pub(super) fn print(self, out: &mut dyn Write) -> std::io::Result<()> {
        for (label, text) in self.facts() {
            let mut text = printable(&text);
            if let (Some((end, _)), "description" | "metadata") =
                (text.char_indices().nth(LONGEST_TEXT), label)
            {
                text.replace_range(end.., "...");
            }
            writeln!(
                out,
                "{} {text}",
                paint(if label == "unsupported" { BAD } else { BOLD }, format_args!("{label:12}"))
            )?;
        }
        for (heading, signatures) in [("input", self.inputs), ("output", self.outputs)] {
            let mut table = Table::new("<<", &[heading, "type"]);
            signatures.into_iter().for_each(|signature| table.row([signature.name, signature.r#type]));
            write!(out, "\n{table}")?;
        }
        let mut operators: Vec<_> = self.operators.iter().collect();
        operators.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let mut table = Table::new("<>=", &["operator", "nodes", ""]);
        for &(operator, &count) in &operators {
            table.row([operator.clone(), count.to_string(), bar(count as f64 / *operators[0].1 as f64, 20)]);
        }
        write!(out, "\n{table}")
    }
}
