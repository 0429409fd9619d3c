//! Values by name.

use sardonyx::ir::{bail, error};
use sardonyx::{Feed, Map, Outputs, Result, Value};

use crate::boundary::{Memory, item, named};
use crate::tensor::Tensor;

#[derive(Clone)]
enum Item {
    Tensor(Tensor),
    Container(Value),
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        match value {
            Value::Tensor(tensor) => Self::Tensor(Tensor::Engine(tensor)),
            other => Self::Container(other),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Values(Vec<(String, Item)>);

impl Values {
    fn set(&mut self, name: &str, item: Item) -> Result<()> {
        match self.0.iter_mut().find(|(other, _)| other == name) {
            Some((_, known)) => *known = item,
            None => self.0.push((name.to_owned(), item)),
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Result<&Item> {
        named(&self.0, |(name, _)| name, name).map(|(_, item)| item)
    }

    pub(crate) fn tensor(&self, name: &str) -> Result<&Tensor> {
        match self.get(name)? {
            Item::Tensor(tensor) => Ok(tensor),
            Item::Container(value) => bail!(Options, "{name:?} is {value}, not a tensor"),
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }

    /// The caller's memory that the tensors wrap.
    pub(crate) fn wrapped(&self) -> impl Iterator<Item = (&str, Memory)> {
        self.0.iter().filter_map(|(name, item)| match item {
            Item::Tensor(tensor) => Some((&**name, tensor.memory()?)),
            Item::Container(_) => None,
        })
    }

    /// The inputs of a run that ends within the call, which may borrow the caller's memory.
    pub(crate) fn feeds(&self) -> Result<Vec<(&str, Feed<'_>)>> {
        let mut feeds = Vec::with_capacity(self.0.len());
        for (name, item) in &self.0 {
            let feed = match item {
                Item::Tensor(tensor) => tensor.feed()?,
                Item::Container(value) => value.into(),
            };
            feeds.push((&**name, feed));
        }
        Ok(feeds)
    }

    /// Values that can be kept.
    pub(crate) fn to_engine(&self) -> Result<Vec<(String, Value)>> {
        let value = |item: &Item| match item {
            Item::Tensor(tensor) => tensor.to_engine().map(Value::from),
            Item::Container(value) => Ok(value.clone()),
        };
        self.0.iter().map(|(name, item)| Ok((name.clone(), value(item)?))).collect()
    }
}

impl<N: ToString, V: Into<Value>> FromIterator<(N, V)> for Values {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(values: I) -> Self {
        Self(values.into_iter().map(|(name, value)| (name.to_string(), Item::from(value.into()))).collect())
    }
}

impl From<Outputs> for Values {
    fn from(outputs: Outputs) -> Self {
        outputs.iter().map(|(name, value)| (name, value.clone())).collect()
    }
}

api!(
    /// No values.
    #[gives(values)]
    fn sardonyx_values_create() -> Result<Values> {
        Ok(Values::default())
    }

    /// Adds a tensor, or replaces the value of this name. The elements are shared, not copied.
    fn sardonyx_values_set(values: &mut Values, name: &str, tensor: &Tensor) -> Result<()> {
        let kept =
            if tensor.memory().is_some() { tensor.clone() } else { Tensor::Engine(tensor.to_engine()?) };
        values.set(name, Item::Tensor(kept))
    }

    /// Likewise a sequence of other values, whose names do not matter. Wrapped memory is copied.
    fn sardonyx_values_set_sequence(values: &mut Values, name: &str, items: &Values) -> Result<()> {
        let items = items.to_engine()?.into_iter().map(|(_, value)| value).collect();
        values.set(name, Item::Container(Value::Sequence(items)))
    }

    /// Likewise a map, from two vectors of one length. Wrapped memory is copied.
    fn sardonyx_values_set_map(values: &mut Values, name: &str, keys: &Tensor, items: &Tensor) -> Result<()> {
        let map =
            Map::new(keys.to_engine()?, items.to_engine()?).map_err(|cause| error!(Options, "{cause}"))?;
        values.set(name, Item::Container(Value::Map(Box::new(map))))
    }

    /// How many values there are.
    #[gives(count)]
    fn sardonyx_values_count(values: &Values) -> Result<usize> {
        Ok(values.0.len())
    }

    /// The name at a position.
    #[gives(name)]
    fn sardonyx_values_name(values: &Values, index: usize) -> Result<String> {
        Ok(item(&values.0, index)?.0.clone())
    }

    /// The tensor of this name. It shares the elements, and may outlive the values.
    #[gives(tensor)]
    fn sardonyx_values_get(values: &Values, name: &str) -> Result<Tensor> {
        match values.tensor(name)? {
            Tensor::Engine(tensor) => Tensor::new(tensor.clone()),
            wrapped => Ok(wrapped.clone()),
        }
    }

    /// What a container holds: a sequence's "0", "1" and so on, a map's "keys" and "values", or an empty optional's
    /// nothing.
    #[gives(items)]
    fn sardonyx_values_get_items(values: &Values, name: &str) -> Result<Values> {
        Ok(match values.get(name)? {
            Item::Container(Value::Sequence(items)) => items.iter().cloned().enumerate().collect(),
            Item::Container(Value::Map(map)) => {
                [("keys", map.keys().clone()), ("values", map.values().clone())].into_iter().collect()
            }
            Item::Container(Value::None) => Values::default(),
            _ => bail!(Options, "{name:?} is not a sequence, a map or an empty optional"),
        })
    }
);
