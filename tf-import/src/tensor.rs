//! Element types and constants.

use sardonyx_ir::ops::{Concat, Expand};
use sardonyx_ir::{DType, Result, Tensor, ValueId, bail, ensure, error};

use crate::node::Node;
use crate::schema::TensorProto;

/// The type of a variable's handle.
pub(crate) const RESOURCE: i32 = 20;

/// A constant that repeats a value and has more elements than this is left to operators, so that a few bytes of a
/// file cannot claim much memory. The optimizer computes it ahead if there is room.
const FILL_LIMIT: usize = 1024;

pub(crate) fn dtype(code: i32) -> Result<DType> {
    let unsupported =
        |what| Err(error!(Unsupported, "TensorFlow's element type {code} ({what}) is not supported"));
    Ok(match code {
        1 => DType::F32,
        2 => DType::F64,
        3 => DType::I32,
        4 => DType::U8,
        5 => DType::I16,
        6 => DType::I8,
        7 => DType::String,
        9 => DType::I64,
        10 => DType::Bool,
        14 => DType::BF16,
        17 => DType::U16,
        19 => DType::F16,
        22 => DType::U32,
        23 => DType::U64,
        8 | 18 => return unsupported("complex numbers"),
        11..=13 | 15 | 16 => return unsupported("quantized integers"),
        RESOURCE | 21 => return unsupported("a resource or a variant"),
        _ => return unsupported("unknown"),
    })
}

/// `Const`.
pub(crate) fn constant(n: &Node) -> Result<ValueId> {
    let proto: &TensorProto = n.required("value")?;
    let dtype = dtype(proto.dtype)?;
    let sizes: Vec<_> = proto.tensor_shape.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size).collect();
    let count = sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size).filter(|_| size >= 0));
    let Some(Ok(count)) = count.map(usize::try_from) else {
        bail!(Model, "no tensor can have the shape {sizes:?}")
    };
    let shape: Vec<_> = sizes.iter().map(|&size| size as usize).collect();
    if !proto.tensor_content.is_empty() {
        let tensor = Tensor::from_raw_data(dtype, &shape, proto.tensor_content.clone());
        return Ok(n.constant(tensor.map_err(|error| error!(Model, "{error}"))?));
    }

    let mut listed = listed_values(proto, dtype)?;
    ensure!(
        listed.len() <= count,
        Model,
        "{dtype}{shape:?} has {count} elements, but {} are given",
        listed.len()
    );
    if listed.len() == count {
        return Ok(n.constant(listed.reshaped(&shape)?));
    }
    if listed.is_empty() {
        listed = Tensor::zeros(dtype, &[1])?;
    }
    let varied = listed.len() - 1;
    let last = listed.part(varied, &[])?;
    if count <= FILL_LIMIT && dtype != DType::String {
        let bytes = [&listed.to_raw_data()?[..], &last.to_raw_data()?.repeat(count - listed.len())].concat();
        return Ok(n.constant(Tensor::from_raw_data(dtype, &shape, bytes)?));
    }
    if varied == 0 {
        return n.apply(Expand, &[n.constant(last), n.ints(&sizes)]);
    }
    let rest = n.apply(Expand, &[n.constant(last), n.ints(&[(count - varied) as i64])])?;
    let all = n.apply(Concat { axis: 0 }, &[n.constant(listed.part(0, &[varied])?), rest])?;
    n.reshape(all, &[n.ints(&sizes)])
}

fn listed_values(proto: &TensorProto, dtype: DType) -> Result<Tensor> {
    Ok(match dtype {
        DType::F32 => Tensor::vector(&proto.float_val[..]),
        DType::F64 => Tensor::vector(&proto.double_val[..]),
        DType::I64 => Tensor::vector(&proto.int64_val[..]),
        DType::U32 => Tensor::vector(&proto.uint32_val[..]),
        DType::U64 => Tensor::vector(&proto.uint64_val[..]),
        DType::Bool => Tensor::vector(&proto.bool_val[..]),
        DType::F16 | DType::BF16 => {
            let bytes: Vec<_> = proto.half_val.iter().flat_map(|&bits| (bits as u16).to_le_bytes()).collect();
            Tensor::from_raw_data(dtype, &[proto.half_val.len()], bytes)?
        }
        DType::String => {
            let strings = proto.string_val.iter().map(|bytes| String::from_utf8(bytes.to_vec()));
            let strings: Result<Vec<_>, _> = strings.collect();
            Tensor::vector(strings.map_err(|cause| error!(Unsupported, "a string is not UTF-8: {cause}"))?)
        }
        _ => {
            let values: Vec<_> = proto.int_val.iter().copied().map(i64::from).collect();
            Tensor::from_i64s(dtype, &[values.len()], &values)?
        }
    })
}
