//! `Pack` and `Unpack`.

use std::iter::{Copied, StepBy};
use std::slice::{Iter, IterMut};

use crate::prelude::*;
use crate::reduce::Lanes;

/// Calls `body` with each lane of the input and the same lane of the output.
fn for_each_lane<X: Element + Copy, Y: Element>(
    cpu: &Cpu,
    axis: i64,
    input: &Tensor,
    output: &mut Tensor,
    body: impl Fn(Copied<StepBy<Iter<'_, X>>>, StepBy<IterMut<'_, Y>>) -> Result<()> + Sync,
) -> Result<()> {
    let (Lanes { length: from, inner }, to) =
        (Lanes::along(axis, input.shape())?, Lanes::along(axis, output.shape())?.length);
    let input = input.as_slice::<X>()?;
    cpu.pool.try_for_each_rows(
        output.as_mut_slice()?,
        to * inner,
        8 * from.max(to) * inner,
        |first, output| {
            for (input, output) in input[first * from * inner..]
                .chunks_exact(from * inner)
                .zip(output.chunks_exact_mut(to * inner))
            {
                (0..inner).try_for_each(|lane| {
                    body(
                        input[lane..].iter().step_by(inner).copied(),
                        output[lane..].iter_mut().step_by(inner),
                    )
                })?;
            }
            Ok(())
        },
    )
}

/// Bits on their way between numbers of two widths, oldest lowest.
#[derive(Default)]
struct BitQueue {
    bits: u128,
    count: usize,
}

impl BitQueue {
    /// Takes `wanted` bits, after adding as many numbers of `width` bits as that needs.
    fn take(&mut self, wanted: usize, width: usize, mut next: impl FnMut() -> Result<u64>) -> Result<u64> {
        while self.count < wanted {
            self.bits |= u128::from(next()?) << self.count;
            self.count += width;
        }
        let taken = self.bits as u64 & ((1 << wanted) - 1);
        (self.bits, self.count) = (self.bits >> wanted, self.count - wanted);
        Ok(taken)
    }
}

impl Compute for ops::Pack {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let group = self.packing.group()?;
        let number = |codes: &mut dyn Iterator<Item = u8>| {
            let (mut number, mut weight) = (0, 1);
            for code in codes.take(group.size).map(u64::from) {
                ensure!(
                    code < group.radix,
                    "cannot pack the code {code}: it must be less than {}",
                    group.radix
                );
                (number, weight) = (number + code * weight, weight * group.radix);
            }
            Ok(number)
        };
        dispatch!(self.output_type, W in [u8, u32] => {
            for_each_lane::<u8, W>(cpu, self.packing.axis, inputs.tensor(0)?, outputs.tensor(0)?, |mut codes, words| {
                let mut queue = BitQueue::default();
                for word in words {
                    *word = queue.take(W::DTYPE.bits(), group.bits, || number(&mut codes))? as W;
                }
                Ok(())
            })
        })
    }
}

impl Compute for ops::Unpack {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (group, input) = (self.packing.group()?, inputs.tensor(0)?);
        let limit = group.radix.pow(group.size as u32);
        dispatch!(input.dtype(), W in [u8, u32] => {
            for_each_lane::<W, u8>(cpu, self.packing.axis, input, outputs.tensor(0)?, |mut words, mut codes| {
                let mut queue = BitQueue::default();
                while codes.len() > 0 {
                    let mut number = queue.take(group.bits, W::DTYPE.bits(), || Ok(words.next().map_or(0, u64::from)))?;
                    ensure!(number < limit, "cannot unpack the group {number}: it must be less than {limit}");
                    for code in codes.by_ref().take(group.size) {
                        (*code, number) = ((number % group.radix) as u8, number / group.radix);
                    }
                }
                Ok(())
            })
        })
    }
}
