//! Finding an operator by name, and making one from attributes.

use std::fmt;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::table::ENTRIES;
use super::{Attributes, Draft, Field, Op, OpKind, Operator};
use crate::{Result, bail, error};

/// The domains of the built-in operators.
pub mod domain {
    /// The standard operators.
    pub const ONNX: &str = "";
    /// The standard's classical machine-learning operators.
    pub const ML: &str = "ai.onnx.ml";
    /// The standard's experimental operators.
    pub const PREVIEW: &str = "ai.onnx.preview";
    /// ONNX Runtime's extensions.
    pub const MICROSOFT: &str = "com.microsoft";
    /// What lowering makes for a back end, and custom operators. Never in an ONNX file.
    #[doc(hidden)]
    pub const LOWERED: &str = "sardonyx";
}

/// An operator's name and arity.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Signature {
    /// One of [`domain`].
    pub domain: &'static str,
    /// The name within the domain.
    pub name: &'static str,
    /// The first version of the domain that has it.
    pub since: i64,
    /// How many inputs are required, and how many are allowed.
    pub inputs: (usize, usize),
}

/// The struct of one [`Op`] variant.
pub trait Variant: Operator + Field + Clone + Into<Op> + Send + Sync + 'static {
    /// Which operator it is.
    const KIND: OpKind;
    /// The struct within `op`, if that is this operator.
    fn of(op: &Op) -> Option<&Self>;
}

/// What can be done with an operator before there is an instance of it.
pub(super) struct Entry {
    signature: Signature,
    take: fn(&mut Attributes) -> Result<Op>,
    pub(super) upgrade: fn(&mut Draft<'_>) -> Result<()>,
}

impl Entry {
    pub(super) const fn of<T: Variant>(signature: Signature) -> Self {
        let take = |attributes: &mut Attributes| {
            T::take("", attributes)?
                .map(Into::into)
                .ok_or_else(|| error!(Internal, "an operator is not a group"))
        };
        Self { signature, take, upgrade: T::upgrade }
    }
}

impl OpKind {
    /// The operator of this name.
    pub fn find(domain: &str, name: &str) -> Option<Self> {
        static BY_NAME: LazyLock<FxHashMap<(&str, &str), OpKind>> = LazyLock::new(|| {
            OpKind::ALL.iter().map(|&kind| ((kind.signature().domain, kind.name()), kind)).collect()
        });
        BY_NAME.get(&(domain, name)).copied()
    }

    /// Its name and arity.
    pub fn signature(self) -> &'static Signature {
        &ENTRIES[self as usize].signature
    }

    /// Its name within its domain.
    pub fn name(self) -> &'static str {
        self.signature().name
    }

    /// The operator with these attributes, which are those of its newest version.
    pub fn with(self, mut attributes: Attributes) -> Result<Op> {
        let op = (ENTRIES[self as usize].take)(&mut attributes)?;
        if let Some(name) = attributes.keys().next() {
            bail!(Model, "{self} has no attribute `{name}`");
        }
        Ok(op)
    }

    /// The operator as far as its subgraphs depend on it, before any upgrade.
    ///
    /// An operator whose subgraphs are optional has a Boolean field of each one's name.
    pub(crate) fn for_regions<'a>(
        self,
        attributes: &Attributes,
        graphs: impl Iterator<Item = &'a str>,
    ) -> Result<Op> {
        let mut attributes = attributes.clone();
        graphs.for_each(|name| true.put(name, &mut attributes));
        (ENTRIES[self as usize].take)(&mut attributes)
    }
}

/// The name, after the domain unless that is the standard one.
impl fmt::Display for OpKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.signature().domain {
            domain::ONNX => f.pad(self.name()),
            domain => f.pad(&format!("{domain}.{}", self.name())),
        }
    }
}
