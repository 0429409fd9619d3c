//! What flows along a graph's edges at run time.

use std::fmt;

use crate::{Result, Tensor, bail, ensure};

/// A tensor or one of ONNX's containers. An optional that holds something is just that something.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// An optional that holds nothing.
    #[default]
    None,
    /// A tensor.
    Tensor(Tensor),
    /// Values of one type, in order.
    Sequence(Vec<Value>),
    /// Scalars by key.
    Map(Box<Map>),
}

/// A map from integers or strings to scalars, as two vectors of one length.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    keys: Tensor,
    values: Tensor,
}

impl Map {
    /// Pairs each key with the value at its position.
    pub fn new(keys: Tensor, values: Tensor) -> Result<Self> {
        ensure!(
            keys.rank() == 1 && keys.shape() == values.shape(),
            "keys {keys} do not pair with values {values}"
        );
        Ok(Self { keys, values })
    }

    /// The keys.
    pub fn keys(&self) -> &Tensor {
        &self.keys
    }

    /// The values, in the order of the keys.
    pub fn values(&self) -> &Tensor {
        &self.values
    }
}

impl Value {
    /// The tensor, if this is one.
    pub fn as_tensor(&self) -> Result<&Tensor> {
        let Self::Tensor(tensor) = self else { bail!("expected a tensor, but got {self}") };
        Ok(tensor)
    }

    /// The items, if this is a sequence.
    pub fn as_sequence(&self) -> Result<&[Value]> {
        let Self::Sequence(items) = self else { bail!("expected a sequence, but got {self}") };
        Ok(items)
    }

    /// The map, if this is one.
    pub fn as_map(&self) -> Result<&Map> {
        let Self::Map(map) = self else { bail!("expected a map, but got {self}") };
        Ok(map)
    }

    /// Replaces every tensor that borrows a caller's memory by a copy.
    #[doc(hidden)]
    pub fn end_loans(&mut self) -> Result<()> {
        let own = |tensor: &mut Tensor| {
            if tensor.is_lent() {
                *tensor = tensor.copied()?;
            }
            Ok(())
        };
        match self {
            Self::None => Ok(()),
            Self::Tensor(tensor) => own(tensor),
            Self::Sequence(items) => items.iter_mut().try_for_each(Self::end_loans),
            Self::Map(map) => own(&mut map.keys).and(own(&mut map.values)),
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Self {
        Self::Map(Box::new(map))
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Self::Sequence(items)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("an empty optional"),
            Self::Tensor(tensor) => write!(f, "{tensor}"),
            Self::Sequence(items) => write!(f, "a sequence of {}", items.len()),
            Self::Map(map) => {
                write!(f, "a map of {} from {} to {}", map.keys.len(), map.keys.dtype(), map.values.dtype())
            }
        }
    }
}
