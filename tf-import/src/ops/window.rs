//! Convolutions and poolings.

use super::format::Format;
use super::prelude::*;

pub(super) const RULES: Rules = &[
    ("Conv2D", One(|n| convolution(n, 4))),
    ("Conv3D", One(|n| convolution(n, 5))),
    ("DepthwiseConv2dNative", One(depthwise)),
    ("Conv2DBackpropInput", One(|n| transposed(n, 4))),
    ("Conv3DBackpropInputV2", One(|n| transposed(n, 5))),
    ("MaxPool MaxPoolV2", One(|n| pool(n, 4, maximum))),
    ("MaxPool3D", One(|n| pool(n, 5, maximum))),
    ("AvgPool", One(|n| pool(n, 4, average))),
    ("AvgPool3D", One(|n| pool(n, 5, average))),
];

/// The spatial entries of a list that has one for each axis, and `neutral` for the batch and the channels.
fn spatial(n: &Node, name: &str, list: &[i64], rank: usize, neutral: i64) -> Result<Vec<usize>> {
    let axes = Format::of(n)?.spatial_axes(rank);
    ensure!(
        list.len() == rank,
        Model,
        "`{name}` has {list:?}, but must have an entry for each of {rank} axes"
    );
    ensure!(
        list.iter().all(|&entry| entry >= neutral),
        Model,
        "`{name}` has {list:?}, but the least is {neutral}"
    );
    let is_spatial = (0..rank).all(|axis| axes.contains(&axis) || list[axis] == neutral);
    ensure!(
        is_spatial,
        Unsupported,
        "`{name}` has {list:?}, but must be {neutral} for the batch and the channels"
    );
    Ok(list[axes].iter().map(|&entry| entry as usize).collect())
}

fn window(n: &Node, rank: usize, strides: &[i64]) -> Result<Window> {
    let mut window = Window { strides: spatial(n, "strides", strides, rank, 1)?, ..Window::default() };
    if let Some(dilations) = n.optional("dilations")? {
        window.dilations = spatial(n, "dilations", dilations, rank, 1)?;
    }
    match n.required::<&str>("padding")? {
        "VALID" => {}
        "SAME" => window.auto_pad = AutoPad::SameUpper,
        "EXPLICIT" => {
            let pairs: &[i64] = n.required("explicit_paddings")?;
            for side in 0..2 {
                let amounts: Vec<_> = pairs.iter().copied().skip(side).step_by(2).collect();
                window.pads.extend(spatial(n, "explicit_paddings", &amounts, rank, 0)?);
            }
        }
        other => bail!(Model, "attribute `padding` is {other:?}, not VALID, SAME or EXPLICIT"),
    }
    Ok(window)
}

/// Writes down the padding if it is the same for images of every size. It then merges with a `Pad`, and other
/// engines take it together with dilations, or with a stride beyond the kernel.
fn with_fixed_padding(mut window: Window, kernel: &[Dim]) -> Result<Window> {
    let any_size: Vec<_> = kernel.iter().map(|_| Dim::fresh()).collect();
    let axes = window.slide(&any_size, Some(kernel), false)?;
    let pad =
        |side: usize, axis: usize| if kernel[axis] == 1 { Some(0) } else { axes[axis].pads[side].as_usize() };
    let pads = (0..2).flat_map(|side| (0..axes.len()).map(move |axis| pad(side, axis)));
    if let (AutoPad::SameUpper, Some(pads)) = (window.auto_pad, pads.collect()) {
        (window.auto_pad, window.pads) = (AutoPad::NotSet, pads);
    }
    Ok(window)
}

/// A filter `[spatial.., a, b]` as ONNX's `[b, a, spatial..]`, and its dimensions.
fn weights(n: &Node, filter: ValueId, rank: usize) -> Result<(ValueId, sardonyx_ir::Shape)> {
    let fact = n.fact(filter);
    ensure!(
        fact.rank().is_none_or(|actual| actual == rank),
        "the filter is {fact}, but must have rank {rank}"
    );
    let weights = n.transpose(filter, [rank - 1, rank - 2].into_iter().chain(0..rank - 2))?;
    Ok((weights, n.dims(weights)?))
}

fn convolution(n: &Node, rank: usize) -> Result<ValueId> {
    let [image, filter] = n.operands()?;
    convolve(n, image, filter, rank, None)
}

fn depthwise(n: &Node) -> Result<ValueId> {
    let [image, filter] = n.operands()?;
    let Some(channels) = n.dims(filter)?.get(2).and_then(Dim::as_usize) else {
        bail!(Unsupported, "the filter is {}, but must have a fixed number of channels", n.fact(filter))
    };
    let filter = n.reshape(filter, &[n.lengths(filter, 0, 2)?, n.ints(&[1, -1])])?;
    convolve(n, image, filter, 4, Some(channels))
}

fn convolve(
    n: &Node,
    image: ValueId,
    filter: ValueId,
    rank: usize,
    groups: Option<usize>,
) -> Result<ValueId> {
    let (weights, dims) = weights(n, filter, rank)?;
    let window = with_fixed_padding(window(n, rank, n.required("strides")?)?, &dims[2..])?;
    Format::of(n)?.around(n, image, rank, |x| {
        // A filter with fewer channels than the image makes groups.
        let implied =
            n.fact(x).dims().and_then(|image| image[1].as_usize()?.checked_div(dims[1].as_usize()?));
        n.apply(Conv { window, group: groups.or(implied).unwrap_or(1).max(1) }, &[x, weights])
    })
}

/// The gradient of a convolution of an image of the given sizes, which is what TensorFlow's transposed convolution is.
fn transposed(n: &Node, rank: usize) -> Result<ValueId> {
    let ([sizes, filter, image], format) = (n.operands()?, Format::of(n)?);
    let (weights, dims) = weights(n, filter, rank)?;
    let (forward, kernel) = (window(n, rank, n.required("strides")?)?, &dims[2..]);
    let (mut sizes, mut group) = (n.list(sizes)?, 1);
    if n.fact(sizes).element_count() != rank as i64 - 2 {
        let channels =
            n.fact(sizes).contents().and_then(|sizes| sizes.get(format.channel_axis(rank))?.as_usize());
        group = channels.and_then(|channels| channels.checked_div(dims[1].as_usize()?)).unwrap_or(1).max(1);
        let axes: Vec<_> = format.spatial_axes(rank).map(|axis| axis as i64).collect();
        sizes = n.apply(Gather::default(), &[sizes, n.ints(&axes)])?;
    }
    let wanted = n.fact(sizes).contents().map_or_else(|| vec![Dim::UNKNOWN; rank - 2], Into::into);
    let axes = forward.slide(&wanted, Some(kernel), false)?;

    format.around(n, image, rank, |x| {
        let window = Window { auto_pad: AutoPad::NotSet, pads: Vec::new(), ..forward.clone() };
        let mut op = ConvTranspose { window, group, ..ConvTranspose::default() };
        let spread = op.axes(&n.dims(x)?[2..], kernel)?;
        let fits = spread.iter().zip(&axes).all(|(spread, axis)| !spread.input.differs_from(&axis.output));
        ensure!(fits, "a convolution of an image of size {wanted:?} does not give {}", n.fact(image));
        // What is cut from each end of the spread image; less than nothing at the far end lengthens it.
        let cuts = spread.iter().zip(&axes).map(|(spread, axis)| {
            Some((axis.pads[0].as_usize()?, (&spread.output - &axis.input - &axis.pads[0]).as_i64()?))
        });
        if let Some(cuts) = cuts.collect::<Option<Vec<_>>>() {
            let after = cuts.iter().map(|&(_, after)| after.max(0) as usize);
            op.window.pads = cuts.iter().map(|&(before, _)| before).chain(after).collect();
            op.output_padding = cuts.iter().map(|&(_, after)| after.min(0).unsigned_abs() as usize).collect();
            return n.apply(op, &[x, weights]);
        }
        // The cuts depend on the run, so they are made in the longest image that the sizes can ask for.
        op.output_padding = forward.strides.iter().map(|stride| stride - 1).collect();
        let longest = n.apply(op, &[x, weights])?;
        crop(n, longest, &forward, sizes, rank)
    })
}

fn crop(n: &Node, longest: ValueId, forward: &Window, sizes: ValueId, rank: usize) -> Result<ValueId> {
    let starts = if forward.auto_pad == AutoPad::SameUpper {
        let added: Vec<_> = forward.strides.iter().map(|&stride| stride as i64 - 1).collect();
        let spread = n.apply(Sub, &[n.lengths(longest, 2, rank)?, n.ints(&added)])?;
        let surplus = n.apply(Max, &[n.apply(Sub, &[spread, sizes])?, n.ints(&[0])])?;
        n.apply(Div, &[surplus, n.ints(&[2])])?
    } else {
        n.ints(
            &(0..rank - 2)
                .map(|axis| forward.pads.get(axis).map_or(0, |&pad| pad as i64))
                .collect::<Vec<_>>(),
        )
    };
    let axes = n.ints(&(2..rank as i64).collect::<Vec<_>>());
    n.apply(Slice, &[longest, starts, n.apply(Add, &[starts, sizes])?, axes])
}

fn maximum(window: Window) -> Op {
    MaxPool { window, ceil_mode: false, storage_order: false }.into()
}

fn average(window: Window) -> Op {
    AveragePool { window, ceil_mode: false, count_include_pad: false }.into()
}

fn pool(n: &Node, rank: usize, op: fn(Window) -> Op) -> Result<ValueId> {
    // The second version has operands in place of these attributes.
    let list = |name, index| match n.inputs.get(index) {
        Some(&operand) => n.fixed(name, operand),
        None => n.required::<&[i64]>(name).map(<[i64]>::to_vec),
    };
    let kernel_shape = spatial(n, "ksize", &list("ksize", 1)?, rank, 1)?;
    let kernel: Vec<_> = kernel_shape.iter().map(|&length| Dim::from(length)).collect();
    let window =
        with_fixed_padding(Window { kernel_shape, ..window(n, rank, &list("strides", 2)?)? }, &kernel)?;
    Format::of(n)?.around(n, n.input(0)?, rank, |x| n.apply(op(window), &[x]))
}
