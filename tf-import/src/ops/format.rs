//! Where an image has its channels.

use super::prelude::*;

/// The attribute `data_format`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    ChannelsFirst,
    ChannelsLast,
}

impl Format {
    pub(super) fn of(n: &Node) -> Result<Self> {
        match n.attribute("data_format", "NHWC")? {
            "NHWC" | "NDHWC" => Ok(Self::ChannelsLast),
            "NCHW" | "NCDHW" => Ok(Self::ChannelsFirst),
            other => {
                bail!(Unsupported, "attribute `data_format` is {other:?}, not NHWC, NCHW, NDHWC or NCDHW")
            }
        }
    }

    pub(super) fn channel_axis(self, rank: usize) -> usize {
        if self == Self::ChannelsFirst { 1 } else { rank.saturating_sub(1) }
    }

    pub(super) fn spatial_axes(self, rank: usize) -> std::ops::Range<usize> {
        if self == Self::ChannelsFirst { 2..rank } else { 1..rank - 1 }
    }

    /// Runs `body`, which takes and gives channels-first images as ONNX's operators do, on an image in this format.
    pub(super) fn around(
        self,
        n: &Node,
        x: ValueId,
        rank: usize,
        body: impl FnOnce(ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let fact = n.fact(x);
        ensure!(
            fact.rank().is_none_or(|actual| actual == rank),
            "the image is {fact}, but must have rank {rank}"
        );
        if self == Self::ChannelsFirst {
            return body(x);
        }
        let y = body(n.transpose(x, [0, rank - 1].into_iter().chain(1..rank - 1))?)?;
        n.transpose(y, [0].into_iter().chain(2..rank).chain([1]))
    }

    /// A vector with a number for each channel, shaped so that it broadcasts to `x`.
    pub(super) fn per_channel(self, n: &Node, vector: ValueId, x: ValueId) -> Result<ValueId> {
        if self == Self::ChannelsLast { Ok(vector) } else { n.unsqueeze(vector, 1..n.rank(x)? as i64 - 1) }
    }
}
