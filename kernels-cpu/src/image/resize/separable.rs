//! Linear and cubic resizing. Two neighbouring axes are filtered in one pass, through a few lines of scratch memory.

use ops::{ResizeAxis, ResizeTaps};
use sardonyx_simd::pool::with_scratch;

use crate::prelude::*;
use crate::real::Real;

pub(super) fn resize<T: Real>(cpu: &Cpu, axes: &[ResizeAxis<'_>], x: &Tensor, y: &mut Tensor) -> Result<()> {
    let (mut current, mut shape) = (x.clone(), Lengths::from_slice(x.shape()));
    let last_resized = |end: usize| axes[..end].iter().rposition(|axis| !axis.is_untouched());
    let mut next = last_resized(axes.len());
    while let Some(last) = next {
        let (columns, first) = (axes[last], last.saturating_sub(1));
        let rows = if last > 0 { axes[first] } else { columns.unit() };
        let pixel = shape[last + 1..].iter().product();
        let pass = Pass::<T> {
            row_taps: rows.taps(T::of)?,
            column_taps: columns.taps(T::of)?,
            rows,
            columns,
            pixel,
        };
        next = last_resized(first);
        if next.is_none() {
            pass.run(cpu, current.as_slice()?, y.as_mut_slice()?);
        } else {
            (shape[first], shape[last]) = (rows.output, columns.output);
            let mut result = Tensor::zeros(T::DTYPE, &shape)?;
            pass.run(cpu, current.as_slice()?, result.as_mut_slice()?);
            current = result;
        }
    }
    Ok(())
}

/// The resizing of images of `rows × columns × pixel` elements.
struct Pass<'a, T> {
    rows: ResizeAxis<'a>,
    columns: ResizeAxis<'a>,
    pixel: usize,
    row_taps: ResizeTaps<T>,
    column_taps: ResizeTaps<T>,
}

impl<T: Real> Pass<'_, T> {
    fn run(&self, cpu: &Cpu, x: &[T], y: &mut [T]) {
        let (input_line, output_line) = (self.columns.input * self.pixel, self.columns.output * self.pixel);
        let line = |index: usize| &x[index * input_line..][..input_line];
        let taps = |index: usize| {
            let (first, weights) = self.row_taps.at(index % self.rows.output);
            (index / self.rows.output * self.rows.input + first, weights)
        };
        let slots = self.row_taps.widest;
        // Filtering along a line is the dearer step, so it is done where there are fewer lines.
        cpu.pool.for_each_rows(
            y,
            output_line,
            output_line * (slots + self.column_taps.widest),
            |start, y| {
                let lines = y.chunks_exact_mut(output_line).zip((start..).map(taps));
                if self.rows.output < self.rows.input {
                    return with_scratch(input_line, |blended| {
                        for (to, (first, weights)) in lines {
                            blend(blended, weights, |k| line(first + k));
                            self.filter_line(blended, to);
                        }
                    });
                }
                with_scratch(slots * output_line, |ring| {
                    let mut held = filled(usize::MAX, slots);
                    for (to, (first, weights)) in lines {
                        for index in first..first + weights.len() {
                            if std::mem::replace(&mut held[index % slots], index) != index {
                                self.filter_line(
                                    line(index),
                                    &mut ring[index % slots * output_line..][..output_line],
                                );
                            }
                        }
                        blend(to, weights, |k| &ring[(first + k) % slots * output_line..]);
                    }
                });
            },
        );
    }

    fn filter_line(&self, from: &[T], to: &mut [T]) {
        if self.pixel > 1 {
            for (index, to) in to.chunks_exact_mut(self.pixel).enumerate() {
                let (first, weights) = self.column_taps.at(index);
                blend(to, weights, |k| &from[(first + k) * self.pixel..]);
            }
            return;
        }
        for (index, to) in to.iter_mut().enumerate() {
            *to = match self.column_taps.at(index) {
                (first, &[a, b]) => a * from[first] + b * from[first + 1],
                (first, weights) => {
                    weights.iter().zip(&from[first..]).fold(T::zero(), |sum, (&w, &x)| sum + w * x)
                }
            };
        }
    }
}

/// Writes the weighted sum of `source(0)`, `source(1)` and so on, taking two at a time.
#[inline]
fn blend<'a, T: Real>(to: &mut [T], weights: &[T], source: impl Fn(usize) -> &'a [T]) {
    for (pair, weights) in weights.chunks(2).enumerate() {
        let (terms, a) = (to.iter_mut().zip(source(2 * pair)), weights[0]);
        match (pair, weights.get(1)) {
            (0, None) => terms.for_each(|(to, &x)| *to = a * x),
            (_, None) => terms.for_each(|(to, &x)| *to += a * x),
            (0, Some(&b)) => terms.zip(source(1)).for_each(|((to, &x), &y)| *to = a * x + b * y),
            (_, Some(&b)) => {
                terms.zip(source(2 * pair + 1)).for_each(|((to, &x), &y)| *to = *to + a * x + b * y)
            }
        }
    }
}
