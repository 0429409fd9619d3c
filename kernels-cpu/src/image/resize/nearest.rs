//! Nearest-neighbour resizing, which only copies.

use ops::ResizeAxis;

use crate::prelude::*;

/// A line is the last resized axis with the untouched ones after it, whose elements move together as a pixel.
pub(super) fn resize<T: Clone + Send + Sync>(cpu: &Cpu, axes: &[ResizeAxis<'_>], x: &[T], y: &mut [T]) {
    let Some(last) = axes.iter().rposition(|axis| !axis.is_untouched()) else { return y.clone_from_slice(x) };
    let pixel: usize = axes[last + 1..].iter().map(|axis| axis.input).product();
    let (columns, outer) = (&axes[last], &axes[..last]);
    let sources: Vec<_> = (0..columns.output).map(|index| columns.nearest(index)).into_vec();
    let doubles =
        columns.output == 2 * columns.input && sources.iter().enumerate().all(|(k, &at)| at == k / 2);
    let (lines, input_line, output_line) =
        (source_lines(outer), columns.input * pixel, columns.output * pixel);
    cpu.pool.for_each_rows(y, output_line, output_line, |first, y| {
        for (k, &source) in lines[first..][..y.len() / output_line].iter().enumerate() {
            let (done, rest) = y.split_at_mut(k * output_line);
            let (from, to) = (&x[source * input_line..][..input_line], &mut rest[..output_line]);
            if k > 0 && lines[first + k - 1] == source {
                to.clone_from_slice(&done[done.len() - output_line..]);
            } else if pixel > 1 {
                for (to, &at) in to.chunks_exact_mut(pixel).zip(&sources) {
                    to.clone_from_slice(&from[at * pixel..][..pixel]);
                }
            } else if doubles {
                to.as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, from)| *to = [from.clone(), from.clone()]);
            } else {
                to.iter_mut().zip(&sources).for_each(|(to, &at)| to.clone_from(&from[at]));
            }
        }
    });
}

/// The input line of each output line.
fn source_lines(outer: &[ResizeAxis<'_>]) -> Vec<usize> {
    outer.iter().fold(vec![0], |lines, axis| {
        let sources: Vec<_> = (0..axis.output).map(|index| axis.nearest(index)).into_vec();
        let mut longer = with_room(lines.len() * sources.len());
        lines.iter().for_each(|line| longer.extend(sources.iter().map(|at| line * axis.input + at)));
        longer
    })
}
