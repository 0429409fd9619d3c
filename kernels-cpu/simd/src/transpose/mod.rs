//! Permutation of the axes of a tensor of any element width.

mod tiles;

use smallvec::SmallVec;

use crate::Cpu;
use crate::pool::Disjoint;
use tiles::Plane;

/// The bytes that one piece of work moves, about.
const PIECE_BYTES: usize = 16 << 10;

/// One axis of the output, with its steps in elements.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    input_stride: usize,
    output_stride: usize,
}

/// Writes the tensor whose axis `i` is axis `permutation[i]` of `input`.
///
/// `input` is row-major, has this `shape`, and its elements are `width` bytes each, at any alignment.
///
/// # Panics
/// If a length does not match the shape, or `permutation` is not one of its axes.
pub fn transpose(
    cpu: &Cpu,
    input: &[u8],
    output: &mut [u8],
    width: usize,
    shape: &[usize],
    permutation: &[usize],
) {
    let bytes = crate::element_count(shape).and_then(|count| count.checked_mul(width));
    assert_eq!(bytes, Some(input.len()), "the input is not {shape:?} elements of {width} bytes");
    assert_eq!(input.len(), output.len(), "the input and the output differ in length");
    let complete = (0..shape.len()).all(|axis| permutation.contains(&axis));
    assert!(complete && permutation.len() == shape.len(), "{permutation:?} does not permute {shape:?}");
    if input.is_empty() {
        return;
    }
    let (mut axes, width) = simplify(shape, permutation, width);
    let Some(rows) = axes.pop() else {
        return cpu
            .pool
            .for_each_rows(output, 1, 1, |at, part| part.copy_from_slice(&input[at..][..part.len()]));
    };
    // What remains is a stack of plain two-dimensional transpositions.
    let contiguous = axes.iter().position(|axis| axis.input_stride == 1);
    let columns = axes.remove(contiguous.expect("the input's last axis is not the output's"));
    let (tile_rows, tile_columns) = tile_shape(rows.size, columns.size, width);
    let (down, across) = (rows.size.div_ceil(tile_rows), columns.size.div_ceil(tile_columns));
    let planes: usize = axes.iter().map(|axis| axis.size).product();
    // Consecutive tiles go along the shorter side, so that a thread's data is contiguous on the longer one.
    let rows_outermost = rows.size > columns.size;

    let output = Disjoint::new(output);
    let cost = tile_rows * tile_columns * width.div_ceil(4) + 32;
    cpu.pool.for_each_range(planes * down * across, cost, &|tiles| {
        for tile in tiles {
            let (mut plane, tile) = (tile / (down * across), tile % (down * across));
            let (row, column) =
                if rows_outermost { (tile / across, tile % across) } else { (tile % down, tile / down) };
            let (row, column) = (row * tile_rows, column * tile_columns);
            let (mut from, mut to) = (row * rows.input_stride + column, column * columns.output_stride + row);
            for axis in axes.iter().rev() {
                from += plane % axis.size * axis.input_stride;
                to += plane % axis.size * axis.output_stride;
                plane /= axis.size;
            }
            let plane = Plane {
                from: input[from * width..].as_ptr(),
                from_stride: rows.input_stride,
                to: output.as_ptr().wrapping_add(to * width),
                to_stride: columns.output_stride,
                rows: tile_rows.min(rows.size - row),
                columns: tile_columns.min(columns.size - column),
            };
            // SAFETY: the tile lies within the checked shape, and tiles do not overlap.
            unsafe { plane.transpose(cpu.isa, width) };
        }
    });
}

/// The output's axes without those of size one and with neighbours merged, and the element width once a last
/// axis that stays last has become part of the element.
fn simplify(shape: &[usize], permutation: &[usize], mut width: usize) -> (SmallVec<[Axis; 8]>, usize) {
    let mut axes = SmallVec::<[Axis; 8]>::new();
    for &source in permutation.iter().filter(|&&source| shape[source] > 1) {
        let (size, input_stride) = (shape[source], shape[source + 1..].iter().product());
        match axes.last_mut() {
            Some(last) if last.input_stride == input_stride * size => {
                *last = Axis { size: last.size * size, input_stride, output_stride: 0 };
            }
            _ => axes.push(Axis { size, input_stride, output_stride: 0 }),
        }
    }
    if let Some(&Axis { size, input_stride: 1, .. }) = axes.last() {
        axes.pop();
        axes.iter_mut().for_each(|axis| axis.input_stride /= size);
        width *= size;
    }
    let mut stride = 1;
    for axis in axes.iter_mut().rev() {
        axis.output_stride = stride;
        stride *= axis.size;
    }
    (axes, width)
}

/// Square where both sides are long, and otherwise all of the short side.
fn tile_shape(rows: usize, columns: usize, width: usize) -> (usize, usize) {
    let elements = (PIECE_BYTES / width).max(1);
    let side = 1 << (elements.ilog2() / 2);
    let long_side = |short: usize| (elements / short / side).max(1) * side;
    if rows < side {
        (rows, long_side(rows).min(columns))
    } else if columns < side {
        (long_side(columns).min(rows), columns)
    } else {
        (side, side)
    }
}
