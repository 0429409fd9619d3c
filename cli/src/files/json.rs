//! Values as JSON: a tensor is nested arrays, a sequence an array, and a map an object.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use sardonyx::{DType, Fact, Map, Outputs, Tensor, Type, Value};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use super::{cells, fit, write};

const MOST_AXES: usize = 32;

/// Numbers stay text until their type is known, so that none is rounded on the way.
pub(super) fn parse(text: &str) -> Result<&RawValue> {
    serde_json::from_str(text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        let hint = match rest.chars().next() {
            Some('N' | 'I') => "; write NaN and Infinity in quotes",
            Some('/' | '#') => "; JSON has no comments",
            Some('\'' | '“') => "; JSON has only plain double quotes",
            Some(']' | '}') if !error.is_eof() => "; is there a comma after the last item?",
            _ => "",
        };
        anyhow::anyhow!("it is not valid JSON: {error}{hint}")
    })
}

/// An object's members in their order, with any that are repeated.
pub(super) struct Members<'a>(pub(super) Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub(super) fn members(raw: &RawValue) -> Option<Members<'_>> {
    serde_json::from_str(raw.get()).ok()
}

pub(super) fn items(raw: &RawValue) -> Option<Vec<&RawValue>> {
    raw.get().starts_with('[').then(|| serde_json::from_str(raw.get()).ok()).flatten()
}

/// A string without its quotes, or anything else as it is written.
pub(super) fn cell(raw: &RawValue) -> String {
    let unquoted = raw.get().starts_with('"').then(|| serde_json::from_str(raw.get()).ok());
    unquoted.flatten().unwrap_or_else(|| raw.get().to_owned())
}

pub(super) fn value(raw: &RawValue, fact: &Fact) -> Result<Value> {
    Ok(match &fact.ty {
        Type::Optional(_) if raw.get() == "null" => Value::None,
        Type::Optional(inner) => {
            let mut held = fact.clone();
            held.ty = (**inner).clone();
            value(raw, &held)?
        }
        Type::Sequence(item) => {
            let (items, item) =
                (items(raw).context("a sequence must be an array")?, Fact::of_type((**item).clone()));
            Value::Sequence(items.into_iter().map(|raw| value(raw, &item)).collect::<Result<_>>()?)
        }
        &Type::Map(key, item) => {
            let members = members(raw).context("a map must be an object")?.0;
            let (keys, values): (Vec<_>, Vec<_>) =
                members.into_iter().map(|(key, raw)| (key, cell(raw))).unzip();
            let column = |dtype, cells: &[String]| {
                cells::tensor(dtype, &[cells.len()], cells, &|index| format!("member {:?}", keys[index]))
            };
            Map::new(column(key, &keys)?, column(item, &values)?)?.into()
        }
        _ => fit::shaped(tensor(raw, fit::dtype(fact)?)?, fact)?.into(),
    })
}

fn tensor(raw: &RawValue, dtype: DType) -> Result<Tensor> {
    let (mut shape, mut level) = (Vec::new(), vec![raw]);
    while let Some(length) = level.first().and_then(|first| items(first)).map(|first| first.len()) {
        ensure!(shape.len() < MOST_AXES, "its arrays are nested more than {MOST_AXES} deep");
        let mut below = Vec::new();
        for (index, raw) in level.into_iter().enumerate() {
            match items(raw) {
                Some(items) if items.len() == length => below.extend(items),
                Some(items) => {
                    bail!("{} has {} items, but the first has {length}", place(&shape, index), items.len())
                }
                None => bail!("{} is not an array, but the first is", place(&shape, index)),
            }
        }
        shape.push(length);
        level = below;
    }
    if let Some(index) = level.iter().position(|raw| raw.get().starts_with(['[', '{', 'n'])) {
        bail!("{} is {:.40}, where the model takes one {dtype}", place(&shape, index), level[index].get());
    }
    cells::tensor(dtype, &shape, &level.into_iter().map(cell).collect::<Vec<_>>(), &|index| {
        place(&shape, index)
    })
}

fn place(shape: &[usize], index: usize) -> String {
    if shape.is_empty() { "the value".into() } else { format!("item {:?}", coordinates(shape, index)) }
}

/// The position along each axis of the element at a row-major index.
pub(crate) fn coordinates(shape: &[usize], mut index: usize) -> Vec<usize> {
    let mut coordinates = shape.to_vec();
    for length in coordinates.iter_mut().rev() {
        (*length, index) = (index % *length, index / *length);
    }
    coordinates
}

/// An object that keeps the order of its members.
pub(crate) struct Object<'a, T>(pub(crate) Vec<(&'a str, T)>);

impl<'a> Object<'a, Json<'a>> {
    pub(crate) fn of(outputs: &'a Outputs) -> Self {
        Self(write::distinct(outputs).into_iter().map(|(name, value)| (name, Json(value))).collect())
    }
}

impl<T: Serialize> Serialize for Object<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

pub(crate) struct Json<'a>(&'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let elements = |tensor| Element::all(tensor).map_err(S::Error::custom);
        match self.0 {
            Value::Tensor(tensor) => Nested(tensor.shape(), &elements(tensor)?).serialize(serializer),
            Value::Sequence(items) => serializer.collect_seq(items.iter().map(Json)),
            Value::Map(map) => {
                serializer.collect_map(elements(map.keys())?.into_iter().zip(elements(map.values())?))
            }
            _ => serializer.serialize_none(),
        }
    }
}

struct Nested<'a>(&'a [usize], &'a [Element<'a>]);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some((&length, inner)) = self.0.split_first() else { return self.1[0].serialize(serializer) };
        let step = self.1.len().checked_div(length).unwrap_or(0);
        serializer.collect_seq((0..length).map(|index| Nested(inner, &self.1[index * step..][..step])))
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Element<'a> {
    Truth(bool),
    Integer(i128),
    /// With the fewest digits that give the same `f32`.
    Single(f32),
    Double(f64),
    Text(&'a str),
}

impl<'a> Element<'a> {
    /// JSON has no numbers that are not finite, so those are the strings that JavaScript and Python can parse.
    pub(crate) fn real(real: f64, dtype: DType) -> Self {
        match real {
            f64::INFINITY => Self::Text("Infinity"),
            f64::NEG_INFINITY => Self::Text("-Infinity"),
            _ if real.is_nan() => Self::Text("NaN"),
            _ if dtype == DType::F64 => Self::Double(real),
            _ => Self::Single(real as f32),
        }
    }

    fn all(tensor: &'a Tensor) -> Result<Vec<Self>> {
        Ok(match tensor.dtype() {
            DType::String => tensor.as_slice::<String>()?.iter().map(|text| Self::Text(text)).collect(),
            DType::Bool => tensor.to_i64s()?.into_iter().map(|truth| Self::Truth(truth != 0)).collect(),
            dtype if dtype.is_integer() => fit::integers(tensor)?.into_iter().map(Self::Integer).collect(),
            dtype if dtype.is_float() => {
                tensor.to_f64s()?.into_iter().map(|real| Self::real(real, dtype)).collect()
            }
            _ => bail!("JSON cannot hold {tensor}; write .npz or .pb"),
        })
    }
}
