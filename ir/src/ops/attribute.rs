//! Attributes: untyped as a file holds them, and their conversion to the fields of operators.

use std::collections::BTreeMap;

use crate::{DType, Fact, Result, Tensor, bail, error};

/// An attribute's value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are ONNX's attribute types")]
pub enum Attribute {
    Int(i64),
    Float(f32),
    String(String),
    Tensor(Tensor),
    Type(Fact),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Strings(Vec<String>),
}

/// Attributes by name.
pub type Attributes = BTreeMap<String, Attribute>;

/// Something that an operator stores of its attributes: one of them, or a group.
pub trait Field: Sized {
    /// Removes the attribute from the list and converts it, if it is there.
    fn take(name: &str, attributes: &mut Attributes) -> Result<Option<Self>>;
    /// Adds the attribute to the list.
    fn put(&self, name: &str, attributes: &mut Attributes);
}

impl<T: Field> Field for Option<T> {
    fn take(name: &str, attributes: &mut Attributes) -> Result<Option<Self>> {
        Ok(T::take(name, attributes)?.map(Some))
    }

    fn put(&self, name: &str, attributes: &mut Attributes) {
        if let Some(value) = self {
            value.put(name, attributes);
        }
    }
}

macro_rules! fields {
    ($($rust:ty, $expected:literal, $this:ident => $put:expr, { $($pattern:pat $(if $guard:expr)? => $take:expr),* };)*) => {$(
        impl Field for $rust {
            fn take(name: &str, attributes: &mut Attributes) -> Result<Option<Self>> {
                use Attribute::*;
                Ok(Some(match attributes.remove(name) {
                    None => return Ok(None),
                    $(Some($pattern) $(if $guard)? => $take,)*
                    Some(other) => bail!(Model, "attribute `{name}` must be {}, but is {other:?}", $expected),
                }))
            }

            fn put(&self, name: &str, attributes: &mut Attributes) {
                use Attribute::*;
                let $this = self;
                attributes.insert(name.to_owned(), $put);
            }
        }
    )*};
}

/// The bound lets rules and kernels add counts, and multiply two, without an overflow.
fn is_count(value: &i64) -> bool {
    (0..1 << 31).contains(value)
}

fields! {
    i64, "an integer", this => Int(*this), { Int(value) => value };
    usize, "a count below 2^31", this => Int(*this as i64), { Int(value) if is_count(&value) => value as usize };
    bool, "0 or 1", this => Int((*this).into()), { Int(value) => value != 0 };
    f32, "a float", this => Float(*this), { Float(value) => value, Int(value) => value as f32 };
    String, "a string", this => String(this.clone()), { String(value) => value };
    crate::Tensor, "a tensor", this => Tensor(this.clone()), { Tensor(value) => value };
    Fact, "a type", this => Type(this.clone()), { Type(value) => value };
    DType, "an element type", this => Int(this.to_onnx().into()), {
        Int(code) => DType::from_onnx(code)?,
        String(text) => DType::from_name(&text).ok_or_else(|| error!(Model, "{text:?} is not an element type"))?
    };
    Vec<i64>, "a list of integers", this => Ints(this.clone()), { Ints(values) => values };
    Vec<usize>, "a list of counts below 2^31", this => Ints(this.iter().map(|&value| value as i64).collect()), {
        Ints(values) if values.iter().all(is_count) => values.iter().map(|&value| value as usize).collect()
    };
    Vec<f32>, "a list of floats", this => Floats(this.clone()), {
        Floats(values) => values,
        Ints(values) => values.iter().map(|&value| value as f32).collect()
    };
    Vec<String>, "a list of strings", this => Strings(this.clone()), {
        Strings(values) => values,
        Ints(values) if values.is_empty() => Vec::new()
    };
}
