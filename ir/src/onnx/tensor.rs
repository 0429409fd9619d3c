//! Tensors in every encoding that ONNX has for them.

use bytes::Bytes;
use sardonyx_onnx_proto::tensor_proto::DataLocation;
use sardonyx_onnx_proto::{SparseTensorProto, TensorProto};

use crate::limits::admit_expansion;
use crate::tensor::{bytes_of, element_count};
use crate::{DType, Error, ErrorKind, Lengths, Limits, Result, Tensor, bail, ensure, error};

/// Reads a tensor. One in `raw_data` borrows those bytes.
pub fn decode_tensor(proto: &TensorProto) -> Result<Tensor> {
    dense(proto).map_err(|error| of_tensor(error, &proto.name))
}

/// Writes a tensor, sharing its memory where it can.
pub fn encode_tensor(tensor: &Tensor, name: &str) -> Result<TensorProto> {
    let dims = tensor.shape().iter().map(|&length| length as i64).collect();
    let proto =
        TensorProto { dims, data_type: tensor.dtype().to_onnx(), name: name.into(), ..Default::default() };
    Ok(match tensor.dtype() {
        DType::String => TensorProto { string_data: encode_strings(tensor.as_slice()?), ..proto },
        _ => TensorProto { raw_data: tensor.to_raw_data()?, ..proto },
    })
}

/// Reads a sparse tensor as a dense one.
pub(super) fn decode_sparse(proto: &SparseTensorProto) -> Result<Tensor> {
    scatter(proto).map_err(|error| of_tensor(error, sparse_name(proto)))
}

pub(super) fn sparse_name(proto: &SparseTensorProto) -> &str {
    proto.values.as_ref().map_or("", |values| &values.name)
}

pub(super) fn decode_string(bytes: &[u8]) -> Result<String> {
    let invalid = |_| error!(Model, "the string {:?} is not valid UTF-8", String::from_utf8_lossy(bytes));
    String::from_utf8(bytes.to_vec()).map_err(invalid)
}

pub(super) fn decode_strings(strings: &[Bytes]) -> Result<Vec<String>> {
    strings.iter().map(|bytes| decode_string(bytes)).collect()
}

pub(super) fn encode_strings(strings: &[String]) -> Vec<Bytes> {
    strings.iter().map(|string| string.clone().into()).collect()
}

fn of_tensor(error: Error, name: &str) -> Error {
    let kind = if error.kind() == ErrorKind::Operands { ErrorKind::Model } else { error.kind() };
    let subject = if name.is_empty() { "an unnamed tensor".into() } else { format!("tensor {name:?}") };
    Error::new(kind, format!("cannot read {subject}: {error}"))
}

fn lengths(dims: &[i64]) -> Result<Lengths> {
    Limits::current().admit_rank(dims.len())?;
    let length =
        |&dim: &i64| usize::try_from(dim).map_err(|_| error!("its shape {dims:?} has a negative dimension"));
    dims.iter().map(length).collect()
}

fn dense(proto: &TensorProto) -> Result<Tensor> {
    let (dtype, shape) = (DType::from_onnx(proto.data_type.into())?, lengths(&proto.dims)?);
    ensure!(proto.segment.is_none(), Unsupported, "it is split into segments");
    ensure!(
        proto.data_location != DataLocation::External as i32,
        "its data is in another file; open the model by its path, so that the file can be found"
    );
    if !proto.raw_data.is_empty() {
        return Tensor::from_raw_data(dtype, &shape, proto.raw_data.clone());
    }
    let narrow = proto.int32_data.iter().copied();
    let bytes: Vec<u8> = match dtype {
        DType::String => return Tensor::new(&shape, decode_strings(&proto.string_data)?),
        DType::F32 => return Tensor::new(&shape, proto.float_data.clone()),
        DType::F64 => return Tensor::new(&shape, proto.double_data.clone()),
        DType::I32 => return Tensor::new(&shape, proto.int32_data.clone()),
        DType::I64 => return Tensor::new(&shape, proto.int64_data.clone()),
        DType::U64 => return Tensor::new(&shape, proto.uint64_data.clone()),
        DType::U32 => return Tensor::new(&shape, proto.uint64_data.iter().map(|&x| x as u32).collect()),
        DType::Bool => return Tensor::new(&shape, narrow.map(|x| x != 0).collect()),
        // The one narrow width that this field holds unpacked.
        DType::F6E2M3 | DType::F6E3M2 => {
            let codes = Tensor::new(&shape, narrow.map(|x| x as u8 & 0x3f).collect())?;
            let mut tensor = Tensor::zeros(dtype, &shape)?;
            tensor.as_bytes_mut()?.copy_from_slice(codes.as_bytes()?);
            return Ok(tensor);
        }
        DType::Complex64 => bytemuck::cast_slice(&proto.float_data).to_vec(),
        DType::Complex128 => bytemuck::cast_slice(&proto.double_data).to_vec(),
        _ if dtype.bits() == 16 => narrow.flat_map(|x| (x as u16).to_le_bytes()).collect(),
        _ => narrow.map(|x| x as u8).collect(),
    };
    Tensor::from_raw_data(dtype, &shape, bytes)
}

fn scatter(proto: &SparseTensorProto) -> Result<Tensor> {
    let Some(values) = &proto.values else { bail!("it is sparse and has no values") };
    let (values, shape) = (dense(values)?, lengths(&proto.dims)?);
    let positions = match &proto.indices {
        Some(indices) => positions(&dense(indices)?, &shape, element_count(values.dtype(), &shape)?)?,
        None => Vec::new(),
    };
    ensure!(
        positions.len() == values.len(),
        "it has {} values for {} indices",
        values.len(),
        positions.len()
    );
    admit_expansion(bytes_of(values.dtype(), &shape))?;
    let mut tensor = Tensor::zeros(values.dtype(), &shape)?;
    if values.dtype() == DType::String {
        let strings = tensor.as_mut_slice::<String>()?;
        positions
            .iter()
            .zip(values.as_slice::<String>()?)
            .for_each(|(&at, value)| strings[at].clone_from(value));
    } else {
        let (size, bytes) = (values.dtype().size(), tensor.as_bytes_mut()?);
        for (at, value) in positions.iter().zip(values.as_bytes()?.chunks(size)) {
            bytes[at * size..][..size].copy_from_slice(value);
        }
    }
    Ok(tensor)
}

/// Row-major positions, from either such positions or a row of coordinates for each value.
fn positions(indices: &Tensor, shape: &[usize], count: usize) -> Result<Vec<usize>> {
    let limits = match *indices.shape() {
        [_] => &[count],
        [_, rank] if rank == shape.len() && rank > 0 => shape,
        _ => bail!("indices {indices} do not suit its shape {shape:?}"),
    };
    let position = |index: &[i64]| {
        let step = |at: usize, (&coordinate, &limit): (&i64, &usize)| {
            usize::try_from(coordinate).ok().filter(|&found| found < limit).map(|found| at * limit + found)
        };
        let position = index.iter().zip(limits).try_fold(0, step);
        position.ok_or_else(|| error!("its index {index:?} is outside its shape {shape:?}"))
    };
    indices.to_i64s()?.chunks(limits.len()).map(position).collect()
}
