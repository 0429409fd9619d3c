//! Fast Fourier transforms of the lines of a signal. Real lines take half the work.

use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::prelude::*;
use crate::real::Real;

/// What decides the algorithm.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Transform {
    pub(super) length: usize,
    pub(super) is_inverse: bool,
    /// How many numbers make a sample, in the signal and in the result.
    pub(super) parts: [usize; 2],
}

#[derive(Clone)]
pub(super) enum Plan<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

impl<T: FftNum> Plan<T> {
    pub(super) fn new(Transform { length, is_inverse, parts }: Transform) -> Self {
        let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        match parts {
            [_, 1] => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(length)),
            [1, _] => Self::FromReal(RealFftPlanner::new().plan_fft_forward(length)),
            _ => Self::Complex(FftPlanner::new().plan_fft(length, direction)),
        }
    }

    fn scratch_len(&self) -> usize {
        match self {
            Self::Complex(fft) => fft.get_inplace_scratch_len(),
            Self::FromReal(fft) => fft.get_scratch_len(),
            Self::ToReal(fft) => fft.get_scratch_len(),
        }
    }
}

/// Lines that lie anywhere in a signal, whose transforms follow one another in the result.
pub(super) struct Lines<'a, T> {
    pub(super) transform: Transform,
    /// The position of a line's first sample, in samples.
    pub(super) start: &'a (dyn Fn(usize) -> usize + Sync),
    /// The distance between a line's samples.
    pub(super) stride: usize,
    pub(super) samples: usize,
    pub(super) window: Option<&'a [T]>,
    /// How many of a transform's values are kept.
    pub(super) kept: usize,
}

impl<T: Real + FftNum> Lines<'_, T> {
    /// Reads a line, cut or padded to fill `to`, whose elements `make` builds from the two parts.
    fn load<E: Clone>(&self, x: &[T], index: usize, to: &mut [E], make: impl Fn(T, T) -> E) {
        let (start, parts) = ((self.start)(index), self.transform.parts[0]);
        let (given, padding) = to.split_at_mut(self.samples.min(to.len()));
        for (k, to) in given.iter_mut().enumerate() {
            let (at, weight) =
                ((start + k * self.stride) * parts, self.window.map_or(T::one(), |window| window[k]));
            *to = make(x[at] * weight, if parts == 2 { x[at + 1] * weight } else { T::zero() });
        }
        padding.fill(make(T::zero(), T::zero()));
    }

    pub(super) fn run(&self, cpu: &Cpu, plan: &Plan<T>, x: &[T], y: &mut [T]) -> Result<()> {
        let Transform { length, is_inverse, parts } = self.transform;
        let (half, width, cost) =
            (length / 2 + 1, self.kept * parts[1], length * (length.ilog2() as usize + 4));
        let outcome = cpu.pool.try_for_each_rows(y, width, cost, |first, y| {
            let (mut memory, mut reals) =
                (filled(Complex::default(), length + plan.scratch_len()), filled(T::zero(), length));
            let (line, scratch) = memory.split_at_mut(length);
            for (index, y) in (first..).zip(y.chunks_exact_mut(width)) {
                match plan {
                    Plan::Complex(fft) => {
                        self.load(x, index, line, Complex::new);
                        fft.process_with_scratch(line, scratch);
                    }
                    Plan::FromReal(fft) => {
                        self.load(x, index, &mut reals, |real, _| real);
                        fft.process_with_scratch(&mut reals, &mut line[..half], scratch)?;
                        // The spectrum is its own conjugate mirror image, and the inverse is its conjugate.
                        (half..self.kept).for_each(|k| line[k] = line[length - k].conj());
                        if is_inverse {
                            line.iter_mut().for_each(|value| *value = value.conj());
                        }
                    }
                    Plan::ToReal(fft) => {
                        self.load(x, index, &mut line[..half], Complex::new);
                        // The bins that are their own mirror images can only be real.
                        line[0].im = T::zero();
                        line[if length % 2 == 0 { half - 1 } else { 0 }].im = T::zero();
                        fft.process_with_scratch(&mut line[..half], y, scratch)?;
                    }
                }
                if parts[1] == 2 {
                    y.as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(&*line)
                        .for_each(|(y, value)| *y = [value.re, value.im]);
                }
                if is_inverse {
                    y.iter_mut().for_each(|y| *y /= T::of(length as f64));
                }
            }
            Ok(())
        });
        outcome.map_err(|cause: realfft::FftError| error!(Internal, "{cause}"))
    }
}
