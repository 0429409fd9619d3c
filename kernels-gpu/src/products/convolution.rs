//! Convolution and its transpose as products of windows and filters, one for each group.

use sardonyx_ir::ops::Formula;

use super::epilogue::Epilogue;
use super::form::{Form, Loader, Matrices, Sizes, least_count};
use super::layout::{Factor, Layout};
use super::terms::{Radix, chunk_terms};
use super::window::{Axis, Direction, Geometry, Windows, axis_count};
use super::{depthwise, gemm, takes_floats};
use crate::prelude::*;
use crate::{DeviceInfo, Matrix, Problem};

pub(super) fn register(table: &mut Table) {
    use Direction::{Forward, Transposed};
    table.add(|op: &ops::Conv, setup| prepare(setup, Forward(op.clone()), None)).only_if(supports);
    table
        .add(|op: &ops::ConvTranspose, setup| prepare(setup, Transposed(op.clone()), None))
        .only_if(supports);
    table
        .add(|op: &ops::ChannelsLastConv, setup| prepare(setup, Forward(op.conv.clone()), Some(&op.epilogue)))
        .only_if(supports);
    table
        .add(|op: &ops::ChannelsLastConvTranspose, setup| {
            prepare(setup, Transposed(op.conv.clone()), Some(&op.epilogue))
        })
        .only_if(supports);
}

fn supports(node: NodeRef<'_>, _: &DeviceInfo) -> bool {
    takes_floats(node) && axis_count(node).is_some()
}

/// Only the forms with their channels last have a formula.
fn prepare(setup: &mut Setup<'_>, direction: Direction, formula: Option<&Formula>) -> Result<Box<dyn Emit>> {
    let (known, dtype) = (direction.known_weights(setup.node), setup.input_type(0)?);
    let windows = Windows::new(setup, direction, formula.is_none())?;
    let formula = formula.cloned().unwrap_or_default();
    if let Some(weights) = known.filter(depthwise::suits) {
        return depthwise::prepare(setup, windows, &weights, &formula);
    }
    let weights = Factor::new(setup, 1, |shape| Some(windows.direction.weights(shape)?.in_chunks(dtype)))?;
    let epilogue = Epilogue::new(setup, known.map(|weights| weights.lengths[1]), 2, &formula)?;
    let form = Convolution::new(setup, windows, weights)?;
    gemm::prepare(setup, form, epilogue)
}

pub(super) struct Convolution {
    dtype: DType,
    windows: Windows,
    /// Whether each window is one position of the image, which then is a matrix as it is.
    is_pointwise: bool,
    image: Factor,
    weights: Factor,
}

impl Convolution {
    pub(super) fn new(setup: &mut Setup<'_>, windows: Windows, weights: Factor) -> Result<Self> {
        let dtype = setup.input_type(0)?;
        let has_one_tap =
            windows.direction.known_weights(setup.node).is_some_and(|known| known.lengths[2] == 1);
        let is_pointwise = match &windows.direction {
            Direction::Forward(ops::Conv { window, .. }) => {
                has_one_tap
                    && window.strides.iter().all(|&stride| stride == 1)
                    && window.pads.iter().all(|&pad| pad == 0)
            }
            Direction::Transposed(_) => false,
        };
        let image = Factor::new(setup, 0, |shape| Some(windows.image(shape)?.in_chunks(dtype)))?;
        Ok(Self { dtype, windows, is_pointwise, image, weights })
    }

    fn layouts(&self, call: &Call<'_>) -> Result<[Layout; 2]> {
        Ok(self.windows.layouts(call)?.map(|layout| layout.in_chunks(self.dtype)))
    }
}

/// The fields of a `Windows`.
struct Image {
    terms: Operand,
    zero_point: Option<Operand>,
    geometry: Geometry,
    group_chunks: Radix,
    position_chunks: i32,
}

impl Argument for Image {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.terms).push(&self.zero_point).push(&self.geometry);
        arguments.push(&self.group_chunks).push(&self.position_chunks).align(8);
    }
}

impl Loader for Image {
    fn operand(&self) -> &Operand {
        &self.terms
    }
}

impl Form for Convolution {
    fn declare(&self, source: Source) -> Source {
        let source = source.define("LEFT", if self.is_pointwise { "Matrices" } else { "Windows" });
        if self.is_pointwise { source } else { self.windows.declare(source) }.define("RIGHT", "Matrices")
    }

    fn fewest_rows(&self, node: NodeRef<'_>) -> usize {
        let result = node.graph().fact(node.output()).dims().and_then(|dims| self.windows.split(dims));
        // An image of unknown size is hardly ever one of a few positions.
        let positions = result.filter(|(.., space)| space.iter().all(|dim| dim.as_usize().is_some()));
        positions.map_or(usize::MAX, |(.., space)| least_count(space))
    }

    fn sizes(&self, call: &Call<'_>) -> Result<Sizes> {
        let [products, columns, taps, channels] = self.layouts(call)?[1].shape();
        let rows = call.inferred(0)?.1.iter().product::<usize>() / (products * columns);
        Ok(Sizes {
            products,
            rows,
            columns,
            chunks: taps * channels / chunk_terms(self.dtype),
            are_beside: true,
        })
    }

    fn factors(&self, call: &mut Call<'_>) -> Result<[Box<dyn Loader>; 2]> {
        let ([image, weights], sizes) = (self.layouts(call)?, self.sizes(call)?);
        let weights =
            Box::new(Matrices::dense(self.weights.get(call, &weights)?, sizes.columns, sizes.chunks));
        let (terms, chunks) = (self.image.get(call, &image)?, image.padded / chunk_terms(self.dtype));
        if self.is_pointwise {
            let image =
                Matrices { start: terms, order: None, stride: chunks, row_stride: sizes.products * chunks };
            return Ok([Box::new(image), weights]);
        }
        let image = Image {
            terms,
            zero_point: if self.dtype.is_integer() {
                call.optional(ops::integer_inputs::ZERO_POINT)?
            } else {
                None
            },
            geometry: self.windows.geometry(call)?,
            group_chunks: Radix::new(chunks)?,
            position_chunks: int(sizes.products * chunks)?,
        };
        Ok([Box::new(image), weights])
    }

    fn conclude(&self, call: &mut Call<'_>, results: &Operand) -> Result<()> {
        self.windows.conclude(call, results)
    }

    fn suits_libraries(&self) -> [bool; 2] {
        [self.is_pointwise && self.windows.direction.groups() == 1, !self.windows.is_transposed()]
    }

    fn problem(&self, call: &Call<'_>, is_convolution: bool, fast_math: bool) -> Option<Problem> {
        let (Sizes { products: groups, rows, columns, .. }, dtype) = (self.sizes(call).ok()?, self.dtype);
        let [batch, positions, _, channels] = self.layouts(call).ok()?[0].shape();
        if !is_convolution {
            let [a, b] = [false, true].map(|is_transposed| Matrix {
                is_transposed,
                stride: channels,
                batch_stride: 0,
            });
            let mnk = [rows, columns, channels];
            return Some(Problem::Product(crate::Product { dtype, batch: 1, mnk, a, b, fast_math }));
        }
        let axes @ [down, across] = match self.windows.axes(call).ok()?[..] {
            [across] => [Axis::UNIT, across],
            [down, across] => [down, across],
            _ => return None,
        };
        let is_plain = positions > 0 && axes.iter().all(|axis| axis.pads[0] == axis.pads[1]);
        is_plain.then_some(Problem::Convolution(crate::Convolution {
            dtype,
            image: [batch, down.inputs, across.inputs, groups * channels],
            filters: [groups * columns, down.taps, across.taps, channels],
            result: [batch, down.outputs, across.outputs, groups * columns],
            pads: axes.map(|axis| axis.pads[0]),
            strides: axes.map(|axis| axis.stride),
            dilations: axes.map(|axis| axis.dilation),
            groups,
            fast_math,
        }))
    }
}
