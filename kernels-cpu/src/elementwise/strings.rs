//! Numbers to and from text.

use std::fmt::Display;

use super::{Number, cast};
use crate::prelude::*;

/// Writes each element in the fewest digits that read back as the same number.
pub(super) fn print(cpu: &Cpu, input: &Tensor, output: &mut [String]) -> Result<()> {
    fn text<T: Number + Display>(x: &T) -> String {
        match x.to_f64() {
            f64::INFINITY => "INF".to_owned(),
            f64::NEG_INFINITY => "-INF".to_owned(),
            _ => x.to_string(),
        }
    }
    let input = match input.dtype() {
        DType::String => {
            output.clone_from_slice(input.as_slice()?);
            return Ok(());
        }
        DType::F64 | DType::U64 => input.clone(),
        dtype => cast(cpu, input, if dtype.is_float() { DType::F32 } else { DType::I64 })?,
    };
    dispatch!(input.dtype(), T in [f32, f64, i64, u64] => {
        output.iter_mut().zip(input.as_slice::<T>()?).for_each(|(y, x)| *y = text(x));
        Ok(())
    })
}

/// Reads each string as a number of a type from which a cast to `to` loses nothing more.
pub(super) fn parse(input: &Tensor, to: DType) -> Result<Tensor> {
    fn each<T: Element>(input: &Tensor, to: DType, parse: fn(&str) -> Option<T>) -> Result<Tensor> {
        let number = |text: &String| {
            parse(text.trim()).ok_or_else(|| error!("cannot cast the string {text:?} to {to}"))
        };
        Tensor::new(input.shape(), input.as_slice()?.iter().map(number).try_into_vec()?)
    }
    let integer = |text: &str| {
        let truncated = || text.parse::<f64>().ok().filter(|x| x.is_finite()).map(|x| x as i128);
        text.parse::<i128>().ok().or_else(truncated).map(|x| x as i64)
    };
    match to {
        DType::F32 => each::<f32>(input, to, |text| text.parse().ok()),
        _ if to.is_integer() => each(input, to, integer),
        _ => each::<f64>(input, to, |text| text.parse().ok()),
    }
}
