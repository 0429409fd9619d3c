//! What each version of each standard operator takes, read from the generated `schemas.txt`.

use std::fmt;
use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use crate::{OpKind, Result, Type, bail, ensure};

#[derive(Default)]
struct Table {
    type_sets: Vec<&'static str>,
    /// By domain and name, oldest first.
    histories: FxHashMap<(&'static str, &'static str), Vec<Schema>>,
    newest_opsets: FxHashMap<&'static str, i64>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for line in include_str!("schemas.txt").lines().filter(|line| !line.starts_with('#')) {
        match line.strip_prefix("= ") {
            Some(types) => table.type_sets.push(types),
            None => {
                let schema = Schema::parse(line).expect("the generated table is well formed");
                let newest = table.newest_opsets.entry(schema.domain).or_default();
                *newest = schema.since.max(*newest);
                table.histories.entry((schema.domain, schema.name)).or_default().push(schema);
            }
        }
    }
    table
});

/// One version of one operator.
pub(super) struct Schema {
    domain: &'static str,
    name: &'static str,
    pub(super) since: i64,
    pub(super) deprecated: bool,
    text: &'static str,
    /// Parsed on first use, since a model has few of the operators.
    signature: OnceLock<Signature>,
}

struct Signature {
    inputs: Vec<Parameter>,
    outputs: Vec<Parameter>,
    attributes: Vec<AttributeSchema>,
}

struct Parameter {
    /// Parameters with the same variable have the same type; empty if there is no such tie.
    variable: &'static str,
    types: Vec<&'static str>,
    optional: bool,
    repeats: bool,
}

struct AttributeSchema {
    name: &'static str,
    required: bool,
}

/// The versions of an operator, oldest first; none unless it is standard.
pub(super) fn history(kind: OpKind) -> &'static [Schema] {
    TABLE.histories.get(&(kind.signature().domain, kind.name())).map_or(&[], Vec::as_slice)
}

/// The version that is in force at an opset.
pub(super) fn of(kind: OpKind, opset: i64) -> Option<&'static Schema> {
    history(kind).iter().rfind(|schema| schema.since <= opset)
}

/// The newest opset of a standard domain.
pub(super) fn newest_opset(domain: &str) -> Option<i64> {
    TABLE.newest_opsets.get(domain).copied()
}

impl Schema {
    fn parse(line: &'static str) -> Option<Self> {
        let (head, text) = line.split_once('|')?;
        let mut words = head.split_whitespace();
        let ((domain, name), since) = (words.next()?.split_once('/')?, words.next()?.parse().ok()?);
        Some(Self {
            domain,
            name,
            since,
            deprecated: words.next().is_some(),
            text,
            signature: OnceLock::new(),
        })
    }

    fn signature(&self) -> &Signature {
        self.signature
            .get_or_init(|| Signature::parse(self.text).expect("the generated table is well formed"))
    }

    pub(super) fn has_attribute(&self, name: &str) -> bool {
        self.signature().attributes.iter().any(|attribute| attribute.name == name)
    }

    pub(super) fn required_attributes(&self) -> impl Iterator<Item = &'static str> {
        self.signature()
            .attributes
            .iter()
            .filter(|attribute| attribute.required)
            .map(|attribute| attribute.name)
    }

    /// How many inputs a node must list, if only by empty names: all those before one that repeats.
    pub(super) fn least_inputs(&self) -> usize {
        self.signature().inputs.iter().position(|input| input.repeats).unwrap_or(0)
    }

    pub(super) fn requires_output(&self, position: usize) -> bool {
        parameter_at(&self.signature().outputs, position).is_some_and(|parameter| !parameter.optional)
    }

    /// Fails unless this version takes such inputs and gives such outputs. `None` is an omitted one.
    pub(super) fn check_types(&self, inputs: &[Option<&Type>], outputs: &[Option<&Type>]) -> Result<()> {
        let mut bound: Vec<(&str, &Type)> = Vec::new();
        let signature = self.signature();
        for (role, parameters, types) in
            [("input", &signature.inputs, inputs), ("output", &signature.outputs, outputs)]
        {
            for (position, ty) in
                types.iter().enumerate().filter_map(|(position, ty)| Some((position, (*ty)?)))
            {
                let Some(parameter) = parameter_at(parameters, position) else {
                    bail!(Model, "{self} has no {role} {position}");
                };
                let allowed = &parameter.types;
                ensure!(
                    parameter.admits(ty),
                    Model,
                    "{role} {position} of {self} cannot be {ty}, only {}",
                    allowed.join(", ")
                );
                match bound.iter().find(|(variable, _)| *variable == parameter.variable) {
                    Some((_, other)) if *other != ty => {
                        bail!(Model, "{role} {position} of {self} must be {other}, not {ty}")
                    }
                    None if !parameter.variable.is_empty() => bound.push((parameter.variable, ty)),
                    _ => {}
                }
            }
        }
        let absent = |position: usize| inputs.get(position).is_none_or(Option::is_none);
        let needed =
            |(position, input): (usize, &Parameter)| !input.optional && !input.repeats && absent(position);
        match signature.inputs.iter().enumerate().position(needed) {
            Some(position) => bail!(Model, "{self} needs input {position}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} version {}", self.name, self.since)
    }
}

fn parameter_at(parameters: &[Parameter], position: usize) -> Option<&Parameter> {
    parameters.get(position).or(parameters.last().filter(|last| last.repeats))
}

impl Signature {
    fn parse(text: &'static str) -> Option<Self> {
        let mut parts = text.split('|').map(str::split_whitespace);
        let mut parameters = || parts.next()?.map(Parameter::parse).collect::<Option<_>>();
        let (inputs, outputs) = (parameters()?, parameters()?);
        let attribute = |word: &'static str| AttributeSchema {
            name: word.trim_end_matches('!'),
            required: word.ends_with('!'),
        };
        Some(Self { inputs, outputs, attributes: parts.next()?.map(attribute).collect() })
    }
}

impl Parameter {
    fn parse(word: &'static str) -> Option<Self> {
        let (variable, set) = word.trim_end_matches(['?', '*', '+']).split_once(':')?;
        Some(Self {
            variable: if word.ends_with('+') { "" } else { variable },
            types: TABLE.type_sets.get(set.parse::<usize>().ok()?)?.split(' ').collect(),
            optional: word.ends_with('?'),
            repeats: word.ends_with(['*', '+']),
        })
    }

    fn admits(&self, ty: &Type) -> bool {
        match ty {
            Type::Tensor(dtype) => self.types.contains(&dtype.name()),
            _ => self.types.contains(&ty.to_string().replace(' ', "").as_str()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    #[test]
    fn every_signature_parses_and_every_element_type_is_spelt_as_ours() {
        assert!(TABLE.histories.values().flatten().all(|schema| !schema.signature().outputs.is_empty()));
        let names: Vec<&str> =
            TABLE.type_sets.iter().flat_map(|set| set.split([' ', '<', '>', ','])).collect();
        let is_known = |name: &str| {
            DType::from_name(name).is_some() || ["", "sequence", "optional", "map"].contains(&name)
        };
        assert_eq!(names.into_iter().find(|name| !is_known(name)), None);
    }
}
