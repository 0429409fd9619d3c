//! Joining and splitting strings.

use crate::movement::cells::produce;
use crate::movement::strided::Strided;
use crate::prelude::*;

impl Compute for ops::StringConcat {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let output = outputs.tensor(0)?;
        let mut suffixes = Tensor::zeros(DType::String, output.shape())?;
        for (input, expanded) in [(inputs.tensor(0)?, &mut *output), (inputs.tensor(1)?, &mut suffixes)] {
            Strided::broadcast(input.shape(), expanded.shape()).copy(cpu, input, expanded)?;
        }
        for (text, suffix) in output.as_mut_slice::<String>()?.iter_mut().zip(suffixes.as_slice::<String>()?)
        {
            text.push_str(suffix);
        }
        Ok(())
    }
}

/// At most `limit` parts, the last of which is all that remains.
fn split<'a>(text: &'a str, delimiter: &str, limit: usize) -> Vec<&'a str> {
    if !delimiter.is_empty() {
        return text.splitn(limit, delimiter).into_vec();
    }
    let (mut parts, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (word, after) =
            rest.split_once(char::is_whitespace).filter(|_| parts.len() + 1 < limit).unwrap_or((rest, ""));
        reserve(&mut parts, 1);
        parts.push(word);
        rest = after.trim_start();
    }
    parts
}

impl Compute for ops::StringSplit {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, limit) =
            (inputs.tensor(0)?, usize::try_from(self.maxsplit).map_or(usize::MAX, |cuts| cuts + 1));
        let rows: Vec<_> =
            input.as_slice::<String>()?.iter().map(|text| split(text, &self.delimiter, limit)).into_vec();
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        outputs.set(1, Tensor::new(input.shape(), rows.iter().map(|parts| parts.len() as i64).into_vec())?);
        produce(outputs, 0, &[input.shape(), &[width]].concat(), |output| {
            let padded =
                rows.iter().flat_map(|parts| (0..width).map(|k| parts.get(k).copied().unwrap_or_default()));
            output
                .as_mut_slice::<String>()?
                .iter_mut()
                .zip(padded)
                .for_each(|(cell, part)| part.clone_into(cell));
            Ok(())
        })
    }
}
