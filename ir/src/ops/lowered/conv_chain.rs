//! Convolutions that feed one another, as one node.

use std::ops::Range;

use super::ChannelsLastConv;
use crate::ops::attributes;
use crate::ops::prelude::*;

operator! {
    /// [`ChannelsLastConv`]s in a row. The inputs are the image and then, for each link, its other operands.
    ConvChain(LOWERED, since 1, inputs 2..) { links: Links }
}

attributes! {
    /// One convolution of a [`ConvChain`], and the number of its operands besides the image.
    Link { conv: ChannelsLastConv, operands: usize }
}

/// The links of a [`ConvChain`]. Their attributes end in their position, as in `strides_1`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Links(pub Vec<Link>);

impl Links {
    /// Each convolution, with the positions of its other operands among the node's inputs.
    pub fn with_operands(&self) -> impl Iterator<Item = (&ChannelsLastConv, Range<usize>)> {
        self.0.iter().scan(1usize, |end, link| {
            let start = std::mem::replace(end, end.saturating_add(link.operands));
            Some((&link.conv, start..*end))
        })
    }
}

impl Field for Links {
    fn take(name: &str, attributes: &mut Attributes) -> Result<Option<Self>> {
        let mut links = Vec::new();
        while attributes.contains_key(&format!("operands_{}", links.len())) {
            let suffix = format!("_{}", links.len());
            let own = attributes.extract_if(.., |name, _| name.ends_with(&suffix));
            let mut own: Attributes =
                own.map(|(name, value)| (name[..name.len() - suffix.len()].to_owned(), value)).collect();
            links.extend(Link::take(name, &mut own)?);
            attributes.extend(own.into_iter().map(|(name, value)| (name + &suffix, value)));
        }
        Ok((!links.is_empty()).then_some(Self(links)))
    }

    fn put(&self, name: &str, attributes: &mut Attributes) {
        for (position, link) in self.0.iter().enumerate() {
            let mut own = Attributes::new();
            link.put(name, &mut own);
            attributes.extend(own.into_iter().map(|(name, value)| (format!("{name}_{position}"), value)));
        }
    }
}

/// Calls `rule` with `image` and the operands at `others`.
fn with_link<R>(
    operands: &Operands<'_>,
    image: &Fact,
    others: Range<usize>,
    rule: impl FnOnce(&Operands<'_>) -> R,
) -> R {
    let others = (others.start..others.end.min(operands.count())).map(|index| operands.fact(index).ok());
    rule(&Operands::new(&std::iter::once(Some(image)).chain(others).collect::<Vec<_>>(), 1))
}

impl Operator for ConvChain {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        for (conv, others) in self.links.with_operands() {
            with_link(operands, operands.fact(0)?, others, |link| {
                link.fact(1).and_then(|_| conv.types(link))
            })?;
        }
        let (count, taken) =
            (operands.count(), self.links.with_operands().last().map_or(1, |link| link.1.end));
        ensure!(count <= taken, Model, "the node has {count} inputs, but its links take {taken}");
        super::shared_float_type(operands, count)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        for (conv, others) in self.links.with_operands() {
            let image = Fact::new(operands.dtype(0)?, shape);
            let result = with_link(operands, &image, others, |link| conv.shapes(link))?.0.pop();
            shape = result.flatten().ok_or(Stop::Unknown)?;
        }
        Ok(shape.into())
    }
}

impl ConvChain {
    /// The multiply-adds for operands of these shapes.
    pub(crate) fn multiply_adds(&self, operands: &[crate::Lengths]) -> Option<u64> {
        let dims = |operand: usize| {
            Some(operands.get(operand)?.iter().map(|&length| Dim::from(length)).collect::<Shape>())
        };
        let (mut image, mut total) = (dims(0)?, Dim::ZERO);
        image.get_mut(1..).filter(|rest| !rest.is_empty())?.rotate_right(1);
        for (link, others) in self.links.with_operands() {
            let weights = dims(others.start)?;
            image = link.conv.result_shape(&image, &weights).ok()?;
            total = total + image.iter().chain(&weights[1..]).product::<Dim>();
        }
        total.as_usize().map(|total| total as u64)
    }
}
