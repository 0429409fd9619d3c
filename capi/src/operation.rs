//! Operators with their attributes.

use sardonyx::ir::ensure;
use sardonyx::{Attribute, Attributes, Operation, Result};

use crate::custom::CustomOperator;
use crate::tensor::Tensor;
use crate::values::Values;

/// No operator has more results, and a wild count must not be allocated.
pub(crate) fn check_result_count(count: usize) -> Result<usize> {
    const MOST: usize = 1 << 20;
    ensure!((1..=MOST).contains(&count), Options, "an operator has from 1 to {MOST} results, not {count}");
    Ok(count)
}

/// Each attribute as a tensor, so that C reads every kind in one way.
pub(crate) fn as_values(attributes: &Attributes) -> Values {
    use sardonyx::Tensor;
    let tensor = |attribute: &Attribute| match attribute.clone() {
        Attribute::Int(value) => Tensor::scalar(value),
        Attribute::Float(value) => Tensor::scalar(value),
        Attribute::String(value) => Tensor::scalar(value),
        Attribute::Type(fact) => Tensor::scalar(fact.to_string()),
        Attribute::Tensor(tensor) => tensor,
        Attribute::Ints(values) => Tensor::vector(values),
        Attribute::Floats(values) => Tensor::vector(values),
        Attribute::Strings(values) => Tensor::vector(values),
        other => Tensor::scalar(format!("{other:?}")),
    };
    attributes.iter().map(|(name, attribute)| (name, tensor(attribute))).collect()
}

api!(
    /// The ONNX operator of this name, with the attributes of the newest opset as a JSON object: {"perm": [1, 0]}.
    /// Both are checked when it is added to a module.
    #[gives(operation)]
    fn sardonyx_operation_create(name: &str, attributes: Option<&str>) -> Result<Operation> {
        Operation::from_json(name, attributes.unwrap_or("{}"))
    }

    /// Likewise for a custom operator.
    #[gives(operation)]
    fn sardonyx_operation_create_custom(
        custom: &CustomOperator,
        attributes: Option<&str>,
    ) -> Result<Operation> {
        let operation = Operation::custom(custom.definition()).results(custom.output_count());
        operation.with_json(attributes.unwrap_or("{}"))
    }

    /// Sets an attribute to a tensor.
    fn sardonyx_operation_set_tensor(
        operation: &mut Operation,
        attribute: &str,
        tensor: &Tensor,
    ) -> Result<()> {
        *operation = operation.clone().with(attribute, tensor.to_engine()?);
        Ok(())
    }

    /// Sets how many results its instruction has. The default is 1 or, with modules, all that they give.
    fn sardonyx_operation_set_result_count(operation: &mut Operation, count: usize) -> Result<()> {
        *operation = operation.clone().results(check_result_count(count)?);
        Ok(())
    }

    /// The operator's name.
    #[gives(name)]
    fn sardonyx_operation_name(operation: &Operation) -> Result<String> {
        Ok(operation.name().to_owned())
    }

    /// The attributes as tensors: a number, a string or a list is a scalar or a vector of I64, F32 or STRING.
    #[gives(attributes)]
    fn sardonyx_operation_attributes(operation: &Operation) -> Result<Values> {
        Ok(as_values(operation.attributes()))
    }
);
