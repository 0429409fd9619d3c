//! Operators by name, with their attributes.

use std::sync::Arc;

use sardonyx_ir::ops::{Attribute, Attributes, Custom, CustomOperator, Field, domain};
use sardonyx_ir::{Op, OpKind, bail, ensure, error};
use serde_json::Value as Json;

use crate::Result;

/// An operator with its attributes, as in the newest opset. A bare name converts to one without attributes.
///
/// Operators outside the standard domain are named as in `com.microsoft.Gelu`.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Operation {
    name: String,
    attributes: Attributes,
    /// Without its attributes.
    custom: Option<Custom>,
    pub(super) results: Option<usize>,
}

impl Operation {
    /// The operator of this name. The name and attributes are checked when it is added to a module.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), attributes: Attributes::new(), custom: None, results: None }
    }

    /// An operator of one's own.
    pub fn custom(definition: Arc<dyn CustomOperator>) -> Self {
        let named = Self::new(definition.name());
        Self { custom: Some(Custom { definition, attributes: Attributes::new() }), ..named }
    }

    pub(super) fn of(op: &Op) -> Self {
        match op {
            Op::Custom(call) => {
                Self { attributes: call.attributes.clone(), ..Self::custom(call.definition.clone()) }
            }
            _ => Self { attributes: op.attributes(), ..Self::new(&op.kind().to_string()) },
        }
    }

    /// The operator with the attributes of a JSON object, as in `{"axis": 1, "to": "f16", "perm": [1, 0]}`.
    pub fn from_json(name: &str, attributes: &str) -> Result<Self> {
        Self::new(name).with_json(attributes)
    }

    /// Sets the attributes of a JSON object, as [`from_json`](Self::from_json) does.
    pub fn with_json(mut self, attributes: &str) -> Result<Self> {
        let name = &self.name;
        let object: serde_json::Map<_, _> = serde_json::from_str(attributes)
            .map_err(|cause| error!(Options, "the attributes of {name} are not a JSON object: {cause}"))?;
        for (key, value) in object {
            let Some(attribute) = from_json(&value) else {
                bail!(
                    Options,
                    "attribute `{key}` is {value}, not a number, a string or a list of one of them"
                );
            };
            self.attributes.insert(key, attribute);
        }
        Ok(self)
    }

    /// Sets an attribute to an `i64`, `bool`, `f32`, `String`, `DType` or `Tensor`, or a `Vec` of `i64`, `f32` or `String`.
    pub fn with(mut self, attribute: &str, value: impl Field) -> Self {
        value.put(attribute, &mut self.attributes);
        self
    }

    /// Sets how many results the instruction has. The default is 1 or, with modules, all that they give.
    pub fn results(self, count: usize) -> Self {
        Self { results: Some(count), ..self }
    }

    /// The operator's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The attributes. An instruction lists only those that differ from their defaults.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    pub(super) fn into_op(self) -> Result<Op> {
        if let Some(call) = self.custom {
            return Ok(Custom { attributes: self.attributes, ..call }.into());
        }
        let kind = self.kind()?;
        kind.with(self.attributes).map_err(|error| error.in_node(kind.name(), ""))
    }

    fn kind(&self) -> Result<OpKind> {
        let (domain, name) = self.name.rsplit_once('.').unwrap_or((domain::ONNX, &self.name));
        ensure!(self.name != "Constant", Options, "a constant is not an operator: add a literal");
        let kind = OpKind::find(domain, name).filter(|_| domain != domain::LOWERED);
        kind.ok_or_else(|| {
            let error = error!(Unsupported, "there is no operator {:?}", self.name);
            match OpKind::ALL.iter().find(|kind| kind.name().eq_ignore_ascii_case(&name.replace('_', ""))) {
                Some(similar) => error.note(format!("did you mean {similar}?")),
                None => error,
            }
        })
    }
}

impl From<&str> for Operation {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

fn from_json(value: &Json) -> Option<Attribute> {
    let float = |value: &Json| Some(value.as_f64()? as f32);
    let string = |value: &Json| value.as_str().map(str::to_owned);
    match value {
        Json::Array(items) => (items.iter().map(Json::as_i64).collect::<Option<_>>().map(Attribute::Ints))
            .or_else(|| items.iter().map(float).collect::<Option<_>>().map(Attribute::Floats))
            .or_else(|| items.iter().map(string).collect::<Option<_>>().map(Attribute::Strings)),
        Json::Bool(truth) => Some(Attribute::Int((*truth).into())),
        _ => (value.as_i64().map(Attribute::Int))
            .or_else(|| float(value).map(Attribute::Float))
            .or_else(|| string(value).map(Attribute::String)),
    }
}
