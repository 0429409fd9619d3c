//! Convolutions that feed one another.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::SmallVec;

use super::bands::{self, Layer};
use super::filters::{Direction, Packed};
use crate::lowered::{name_suffix, stages};
use crate::prelude::*;

pub(super) struct ConvChain(Vec<Link>);

struct Link {
    direction: Direction,
    epilogue: ops::Formula,
    packed: Packed,
    /// The positions of its weights, its bias and the inputs of its epilogue.
    operands: Range<usize>,
}

impl ConvChain {
    pub(super) fn new(op: &ops::ConvChain, node: NodeRef<'_>, cpu: &Cpu) -> Result<Self> {
        let link = |(op, operands): (&ops::ChannelsLastConv, Range<usize>)| {
            let refused = || error!(Unsupported, "a chain takes constant filters and biases along two axes");
            let constant = |index| node.constant(index).ok_or_else(refused);
            let bias = operands.clone().nth(1).filter(|&index| node.input(index).is_some());
            let (weights, bias) = (constant(operands.start)?, bias.map(constant).transpose()?);
            let direction = Direction::Forward(op.conv.clone());
            // A band may be as small as one pixel.
            let packed = Packed::new(cpu, &direction, weights, bias, Some(&[1, 1, 1]))?;
            let packed = packed.filter(|packed| packed.kernel().len() == 2).ok_or_else(refused)?;
            Ok(Link { direction, epilogue: op.epilogue.clone(), packed, operands })
        };
        op.links.with_operands().map(link).collect::<Result<_>>().map(Self)
    }
}

impl Compute for ConvChain {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let &[batch, height, width, mut channels] = x.shape() else {
            bail!("{x} does not have two spatial axes")
        };
        let (mut size, mut layers) = ([height, width], SmallVec::<[_; 6]>::new());
        for Link { direction, epilogue, packed, operands } in &self.0 {
            // These follow an input that stands in for the image, as the epilogue expects.
            let own = Inputs(&inputs.0[operands.start - 1..operands.end.min(inputs.count())]);
            let windows = direction.windows(&size, packed.kernel())?;
            size = [windows[0].output, windows[1].output];
            let len = [size[0], size[1], packed.filters()].into_iter().try_fold(batch, usize::checked_mul);
            let len = len.ok_or_else(|| error!(OutOfMemory, "an image of {size:?} pixels is too large"))?;
            layers.push(Layer {
                packed,
                windows: [windows[0], windows[1]],
                input_channels: std::mem::replace(&mut channels, packed.filters()),
                bias: own.optional_slice(2)?,
                stages: stages(epilogue, own, len)?,
            });
        }
        bands::run(cpu, &layers, batch, x.as_slice()?, outputs.slice(0)?)
    }

    fn name(&self) -> Cow<'static, str> {
        let name = |link: &Link| format!("{}{}", link.packed.name(), name_suffix(&link.epilogue));
        format!("in bands: {}", self.0.iter().map(name).collect::<Vec<_>>().join(", ")).into()
    }

    fn absorbs(&self, input: usize) -> bool {
        let link = self.0.iter().find(|link| link.operands.contains(&input));
        link.is_some_and(|link| link.packed.absorbs(input + 1 - link.operands.start))
    }

    fn weight_bytes(&self) -> usize {
        self.0.iter().map(|link| link.packed.bytes()).sum()
    }
}
