//! Changing the elements, shapes and types of a graph's constants and inputs.

use sardonyx::ir::onnx::proto::tensor_shape_proto::Dimension;
use sardonyx::ir::onnx::proto::tensor_shape_proto::dimension::Value::{DimParam, DimValue};
use sardonyx::ir::onnx::proto::type_proto::{self, Value::TensorType};
use sardonyx::ir::onnx::proto::{GraphProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto};
use sardonyx::ir::onnx::{decode_tensor, encode_tensor};
use sardonyx::{DType, Tensor};

use super::attributes::text;
use crate::Dice;

const MOST_ELEMENTS: i64 = 2048;

/// Something with a type and a shape.
enum Holder<'a> {
    Constant(&'a mut TensorProto),
    Declaration(&'a mut type_proto::Tensor),
}

fn declaration(info: &mut ValueInfoProto) -> Option<&mut type_proto::Tensor> {
    if let TensorType(tensor) = info.r#type.as_mut()?.value.as_mut()? { Some(tensor) } else { None }
}

fn holders(graph: &mut GraphProto) -> impl Iterator<Item = Holder<'_>> {
    let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
    let defaults: Vec<_> = graph.initializer.iter().map(|tensor| tensor.name.clone()).collect();
    let constants =
        graph.initializer.iter_mut().chain(attributes.filter_map(|attribute| attribute.t.as_mut()));
    let declared = graph
        .input
        .iter_mut()
        .chain(&mut graph.value_info)
        .filter(move |info| !defaults.contains(&info.name));
    constants.map(Holder::Constant).chain(declared.filter_map(declaration).map(Holder::Declaration))
}

fn fixed(length: i64) -> Dimension {
    Dimension { value: Some(DimValue(length)), ..Default::default() }
}

impl Holder<'_> {
    fn dtype(&self) -> i32 {
        match self {
            Self::Constant(tensor) => tensor.data_type,
            Self::Declaration(declared) => declared.elem_type,
        }
    }

    /// With -1 for an open length.
    fn dims(&self) -> Vec<i64> {
        let length = |dim: &Dimension| if let Some(DimValue(length)) = dim.value { length } else { -1 };
        match self {
            Self::Constant(tensor) => tensor.dims.clone(),
            Self::Declaration(declared) => {
                declared.shape.iter().flat_map(|shape| &shape.dim).map(length).collect()
            }
        }
    }

    fn set(&mut self, dtype: i32, dims: &[i64]) -> Option<()> {
        match self {
            Self::Constant(proto) => {
                let (old, dtype) = (decode_tensor(proto).ok()?, DType::from_onnx(dtype.into()).ok()?);
                **proto = encode_tensor(&refilled(&old, dtype, dims)?, &proto.name).ok()?;
            }
            Self::Declaration(declared) => {
                declared.elem_type = dtype;
                let shape = &mut declared.shape.as_mut()?.dim;
                shape.resize(dims.len(), Dimension::default());
                shape
                    .iter_mut()
                    .zip(dims)
                    .filter(|(_, length)| **length >= 0)
                    .for_each(|(dim, &length)| *dim = fixed(length));
            }
        }
        Some(())
    }
}

/// The old elements, over and over, as far as the new type allows.
fn refilled(old: &Tensor, dtype: DType, dims: &[i64]) -> Option<Tensor> {
    let count = dims.iter().fold(1, |count: i64, &length| count.saturating_mul(length));
    let count = usize::try_from(count).ok().filter(|_| count <= MOST_ELEMENTS)?;
    let shape: Vec<_> = dims.iter().map(|&length| length.try_into().ok()).collect::<Option<_>>()?;
    fn cycled<T: Clone>(values: &[T], count: usize) -> Vec<T> {
        values.iter().cycle().take(count).cloned().collect()
    }
    let kept = match old.dtype() {
        DType::String => {
            old.as_slice::<String>().and_then(|strings| Tensor::new(&shape, cycled(strings, count)))
        }
        kind if kind.is_float() => {
            old.to_f64s().and_then(|x| Tensor::from_f64s(dtype, &shape, &cycled(&x, count)))
        }
        _ => old.to_i64s().and_then(|x| Tensor::from_i64s(dtype, &shape, &cycled(&x, count))),
    };
    kept.ok().filter(|kept| kept.dtype() == dtype).or_else(|| Tensor::generate(dtype, &shape, 0).ok())
}

pub(super) fn change_elements(graph: &mut GraphProto, dice: &mut Dice) -> Option<()> {
    // Small tensors are the ones that steer an operator.
    let mut all: Vec<_> = holders(graph).filter(|holder| matches!(holder, Holder::Constant(_))).collect();
    all.sort_by_key(|holder| {
        holder.dims().iter().fold(1, |count: i64, &length| count.saturating_mul(length))
    });
    let at = dice.below(all.len()).min(dice.below(all.len()));
    let Holder::Constant(proto) = all.get_mut(at)? else { return None };
    let old = decode_tensor(proto).ok()?;
    let shape = |count: usize| if count == old.len() { old.shape().to_vec() } else { vec![count] };
    let new = if old.dtype() == DType::String {
        let mut strings = old.as_slice::<String>().ok()?.to_vec();
        dice.vary(&mut strings, |dice, old| text(old.as_bytes(), dice));
        Tensor::new(&shape(strings.len()), strings)
    } else if old.dtype().is_float() {
        let mut reals = old.to_f64s().ok()?;
        dice.vary(&mut reals, |dice, _| dice.real());
        Tensor::from_f64s(old.dtype(), &shape(reals.len()), &reals)
    } else {
        let mut integers = old.to_i64s().ok()?;
        dice.vary(&mut integers, |dice, &old| dice.integer(old));
        Tensor::from_i64s(old.dtype(), &shape(integers.len()), &integers)
    };
    **proto = encode_tensor(&new.ok()?, &proto.name).ok()?;
    Some(())
}

pub(super) fn change_one_shape(graph: &mut GraphProto, dice: &mut Dice) -> Option<()> {
    let mut holder = dice.pick(holders(graph))?;
    let mut dims = holder.dims();
    // An empty tensor's other lengths cost nothing.
    let may_be_huge = dims.contains(&0) || matches!(holder, Holder::Declaration(_));
    dice.vary(&mut dims, |dice, _| if may_be_huge && dice.one_in(3) { dice.huge() } else { dice.length() });
    holder.set(holder.dtype(), &dims)
}

/// Changes a length, or the rank, wherever it occurs, so that the operands still agree.
pub(super) fn change_all_shapes(graph: &mut GraphProto, dice: &mut Dice) -> Option<()> {
    let sample = dice.pick(holders(graph))?.dims();
    let (axis, choice) = (dice.pick(0..sample.len())?, dice.below(8));
    let new = if sample.contains(&0) && dice.one_in(2) { dice.huge() } else { dice.length() };
    for mut holder in holders(graph) {
        let mut dims = holder.dims();
        match choice {
            0 if dims.len() == sample.len() => drop(dims.remove(axis)),
            1 if dims.len() == sample.len() => dims.insert(axis, new),
            2 | 3 if dims.len() == sample.len() && dims[axis] == sample[axis] => dims[axis] = new,
            4.. if dims.contains(&sample[axis]) => {
                dims.iter_mut().filter(|length| **length == sample[axis]).for_each(|length| *length = new);
            }
            _ => continue,
        }
        holder.set(holder.dtype(), &dims);
    }
    if choice == 7 {
        let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
        let numbers = attributes.flat_map(|attribute| attribute.ints.iter_mut().chain(&mut attribute.i));
        numbers.filter(|number| **number == sample[axis]).for_each(|number| *number = new);
    }
    Some(())
}

pub(super) fn change_type(graph: &mut GraphProto, dice: &mut Dice) -> Option<()> {
    let common = [DType::F32, DType::F64, DType::F16, DType::I64, DType::I32, DType::U8, DType::I8];
    let choice = if dice.one_in(2) { DType::ALL } else { &common };
    let new = dice.pick(choice)?.to_onnx();
    let mut chosen = dice.pick(holders(graph))?;
    let old = chosen.dtype();
    if dice.one_in(3) {
        return chosen.set(new, &chosen.dims());
    }
    holders(graph)
        .filter(|holder| holder.dtype() == old)
        .for_each(|mut holder| _ = holder.set(new, &holder.dims()));
    Some(())
}

/// Turns a constant into an input or back, or hides a length or a rank until the model runs.
pub(super) fn change_what_is_known(graph: &mut GraphProto, dice: &mut Dice) -> Option<()> {
    if dice.one_in(2) {
        let name = dice.pick(&graph.initializer)?.name.clone();
        match graph.input.iter().position(|input| input.name == name) {
            Some(at) => drop(graph.input.remove(at)),
            None => graph.input.push(ValueInfoProto { name, ..Default::default() }),
        }
        return Some(());
    }
    let declared = dice.pick(graph.input.iter_mut().filter_map(declaration))?;
    match dice.below(4) {
        0 => declared.shape = None,
        1 => declared.shape.as_mut()?.dim.fill(Dimension::default()),
        _ => {
            let dim = dice.pick(&mut declared.shape.as_mut()?.dim)?;
            dim.value = Some(DimParam(format!("n{}", dice.below(3))));
        }
    }
    Some(())
}

/// Makes each input's declaration admit its initializer.
pub(super) fn declare_defaults(graph: &mut GraphProto) {
    for input in &mut graph.input {
        let Some(tensor) = graph.initializer.iter().find(|tensor| tensor.name == input.name) else {
            continue;
        };
        let blank = || type_proto::Tensor { elem_type: 0, shape: Some(TensorShapeProto::default()) };
        input
            .r#type
            .get_or_insert_with(|| TypeProto { value: Some(TensorType(blank())), ..Default::default() });
        let Some(declared) = declaration(input) else { continue };
        declared.elem_type = tensor.data_type;
        if let Some(shape) = &mut declared.shape {
            shape.dim.resize(tensor.dims.len(), fixed(0));
            let stated = shape
                .dim
                .iter_mut()
                .zip(&tensor.dims)
                .filter(|(dim, _)| matches!(dim.value, Some(DimValue(_))));
            stated.for_each(|(dim, &length)| *dim = fixed(length));
        }
    }
}
