//! Operators that a user of the library defines.

use std::fmt;
use std::sync::Arc;

use crate::ops::prelude::*;

/// An operator of one's own, which takes and gives tensors. It runs on the host and, if it says so, on a GPU.
pub trait CustomOperator: Send + Sync + 'static {
    /// The domain and the name, as in `com.example.Scale`.
    fn name(&self) -> &str;

    /// Checks the inputs and the attributes, and gives the type and shape of each output.
    ///
    /// It is called when a node is added, where dimensions may be symbolic and a rank unknown, and again with the actual
    /// shapes whenever those change. A length that depends on the elements is [`Dim::UNKNOWN`].
    fn infer(&self, inputs: &[Fact], attributes: &Attributes) -> Result<Vec<Fact>>;

    /// Writes every element of the outputs, which have the inferred shapes, or replaces them by tensors of those shapes.
    /// One whose shape depends on the elements must be replaced.
    ///
    /// An input may borrow from the caller of the run, so keeping a clone of it beyond the call aborts the process.
    fn compute(&self, inputs: &[&Tensor], attributes: &Attributes, outputs: &mut [Tensor]) -> Result<()>;

    /// Whether [`enqueue`](Self::enqueue) serves this maker's GPUs. If not, its operands are copied to the host.
    fn runs_on(&self, _vendor: crate::Vendor) -> bool {
        false
    }

    /// Adds to a GPU's stream (a `CUstream` or `hipStream_t`) the work that writes every element of the outputs.
    ///
    /// The tensors' [addresses](Tensor::device_address) are valid only for that work. No output's shape may depend on
    /// the elements.
    fn enqueue(
        &self,
        _stream: usize,
        _inputs: &[Tensor],
        _attributes: &Attributes,
        _outputs: &[Tensor],
    ) -> Result<()> {
        bail!(Unsupported, "the operator says that it runs on a GPU, but does not implement `enqueue`")
    }

    /// The input that the first output starts as. They share their memory until `compute` writes to the output.
    fn alias(&self) -> Option<usize> {
        None
    }

    /// Whether the outputs follow from the inputs and attributes alone. Only then may the optimizer merge equal nodes,
    /// or compute a node of constants ahead.
    fn is_pure(&self) -> bool {
        false
    }
}

/// A call of a [`CustomOperator`].
#[derive(Clone)]
pub struct Custom {
    /// The operator.
    pub definition: Arc<dyn CustomOperator>,
    /// What it is given with its inputs.
    pub attributes: Attributes,
}

impl Custom {
    pub(crate) const SIGNATURE: Signature =
        Signature { domain: domain::LOWERED, name: "Custom", since: 1, inputs: (0, usize::MAX) };
    /// The attribute that holds the operator's name when the node is written.
    pub(crate) const NAME: &str = "sardonyx.operator";

    fn infer(&self, operands: &Operands<'_>) -> Result<Vec<Fact>> {
        let inputs = (0..operands.count()).map(|index| operands.dtype(index).and(operands.fact(index)));
        let inputs: Vec<_> = inputs.map(|fact| fact.map(Fact::without_contents)).collect::<Result<_>>()?;
        let outputs = self.definition.infer(&inputs, &self.attributes).map_err(|error| self.blame(error))?;
        let (given, named) = (outputs.len(), operands.output_count());
        ensure!(
            given == named,
            Model,
            "{} has {given} outputs, but the node has {named}",
            self.definition.name()
        );
        if let Some(alias) = self.definition.alias() {
            let fits = inputs.get(alias).zip(outputs.first()).is_some_and(|(input, output)| {
                input.ty == output.ty && !input.element_count().differs_from(&output.element_count())
            });
            ensure!(fits, "the first output of {} cannot alias input {alias}", self.definition.name());
        }
        Ok(outputs)
    }

    /// Adds the operator's name to an error.
    pub fn blame(&self, error: crate::Error) -> crate::Error {
        error.note(format!("from the custom operator {}", self.definition.name()))
    }
}

impl Operator for Custom {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        self.infer(operands)?.iter().map(|fact| fact.ty.dtype().map(Type::from)).collect()
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(self.infer(operands)?.into_iter().map(|fact| fact.shape).collect())
    }

    fn is_random(&self, _: NodeRef<'_>) -> bool {
        !self.definition.is_pure()
    }
}

impl Field for Custom {
    fn take(_: &str, _: &mut Attributes) -> Result<Option<Self>> {
        bail!(Unsupported, "a custom operator cannot be made from its attributes alone")
    }

    fn put(&self, _: &str, attributes: &mut Attributes) {
        attributes.extend(self.attributes.clone());
        self.definition.name().to_owned().put(Self::NAME, attributes);
    }
}

/// Two definitions of one name may still compute different things.
impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.definition, &other.definition) && self.attributes == other.attributes
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.definition.name(), self.attributes)
    }
}

/// The custom operators that a file may use, by name.
#[derive(Clone, Debug, Default)]
pub struct CustomOperators(std::collections::BTreeMap<String, Custom>);

impl CustomOperators {
    /// Adds an operator, and returns whether it took the place of another of its name.
    pub fn insert(&mut self, definition: Arc<dyn CustomOperator>) -> bool {
        let call = Custom { definition, attributes: Attributes::new() };
        self.0.insert(call.definition.name().to_owned(), call.clone()).is_some_and(|old| old != call)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<dyn CustomOperator>> {
        self.0.get(name).map(|call| &call.definition)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
