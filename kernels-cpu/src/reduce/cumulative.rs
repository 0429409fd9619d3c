//! Running totals along an axis.

use super::Lanes;
use crate::elementwise::Number;
use crate::prelude::*;

struct Scan {
    lanes: Lanes,
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    /// Runs totals of type `A` down every lane, and writes each through `finish`.
    fn run<T: Number, A: Copy + Sync>(
        &self,
        cpu: &Cpu,
        input: &[T],
        output: &mut [T],
        identity: A,
        combine: impl Fn(A, T) -> A + Sync,
        finish: impl Fn(A) -> T + Sync,
    ) -> Result<()> {
        let Lanes { length, inner } = self.lanes;
        let advance = |total: &mut A, x: T| {
            let before = std::mem::replace(total, combine(*total, x));
            finish(if self.exclusive { before } else { *total })
        };
        cpu.pool.for_each_rows(output, length * inner, 2 * length * inner, |first, output| {
            let mut totals = filled(identity, inner);
            let inputs = input[first * length * inner..].chunks_exact(length * inner);
            for (input, output) in inputs.zip(output.chunks_exact_mut(length * inner)) {
                let steps = (0..length).map(|step| if self.reverse { length - 1 - step } else { step });
                if inner == 1 {
                    let mut total = identity;
                    steps.for_each(|step| output[step] = advance(&mut total, input[step]));
                    continue;
                }
                totals.fill(identity);
                for start in steps.map(|step| step * inner) {
                    let row = output[start..].iter_mut().zip(&input[start..]);
                    totals.iter_mut().zip(row).for_each(|(total, (y, &x))| *y = advance(total, x));
                }
            }
        });
        Ok(())
    }
}

macro_rules! running_totals {
    ($($name:ident $identity:ident $combine:ident),*) => {$(
        impl Compute for ops::$name {
            fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
                let x = inputs.tensor(0)?;
                let lanes = Lanes::along(inputs.tensor(1)?.to_i64()?, x.shape())?;
                let scan = Scan { lanes, exclusive: self.exclusive, reverse: self.reverse };
                dispatch!(x.dtype(), T in numbers => {
                    scan.run(cpu, x.as_slice()?, outputs.slice(0)?, T::$identity, T::$combine, |total| total)
                })
            }
        }
    )*};
}

running_totals!(CumSum ZERO plus, CumProd ONE times);

impl Compute for ops::LogCumSumExp {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let scan = Scan { lanes: Lanes::along(self.axis, x.shape())?, exclusive: false, reverse: false };
        dispatch!(x.dtype(), T in floats => {
            let combine = |total, x: T| log_add_exp(total, x.to_f64());
            scan.run(cpu, x.as_slice()?, outputs.slice(0)?, f64::NEG_INFINITY, combine, T::from_f64)
        })
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    let larger = a.greater(b);
    if larger.is_finite() { larger + (-(a - b).abs()).exp().ln_1p() } else { larger }
}
