//! Moving blocks of pixels between the channels and the image.

use crate::ops::prelude::*;
use crate::ops::tracked::indexed_by;

keywords! {
    /// Whether a pixel's place in its block (`DCR`) or its channel (`CRD`) varies slowest along the deep axis.
    BlockOrder { DepthColumnRow = "DCR", ColumnRowDepth = "CRD" }
}

/// The quotient of a length that must be a multiple of `by`.
fn divided(what: &str, length: &Dim, by: &Dim) -> Result<Dim> {
    let fails =
        *by == 0 || (length.as_i64().is_some() && by.symbols().is_empty() && length.div_exact(by).is_none());
    ensure!(!fails, "the {what} of {length} is not a multiple of {by}");
    Ok(length.div_floor(by))
}

operator! {
    /// Spreads the channels of each pixel over a square block.
    DepthToSpace(since 1, inputs 1..=1) { blocksize: usize, mode: BlockOrder = BlockOrder::DepthColumnRow }
}

impl Operator for DepthToSpace {
    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, channels, height, width], side) = (operands.dims(0)?, Dim::from(self.blocksize));
        Ok([batch, divided("depth", &channels, &(&side * &side))?, height * &side, width * &side][..].into())
    }
}

operator! {
    /// Gathers each square block of pixels into the channels of one.
    SpaceToDepth(since 1, inputs 1..=1) { blocksize: usize, mode: BlockOrder = BlockOrder::DepthColumnRow }
}

impl Operator for SpaceToDepth {
    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, channels, height, width], side) = (operands.dims(0)?, Dim::from(self.blocksize));
        let (height, width) = (divided("height", &height, &side)?, divided("width", &width, &side)?);
        Ok([batch, channels * &side * &side, height, width][..].into())
    }
}

operator! {
    /// Adds up sliding blocks, one in each column, into images of a given shape.
    Col2Im(since 18, inputs 3..=3) {
        dilations: Vec<usize> = Vec::new(),
        pads: Vec<usize> = Vec::new(),
        strides: Vec<usize> = Vec::new(),
    }
}

impl Col2Im {
    /// The dilation, the stride and the leading pad along a spatial axis.
    pub fn geometry(&self, axis: usize) -> [usize; 3] {
        [(&self.dilations, 1), (&self.strides, 1), (&self.pads, 0)]
            .map(|(values, default)| values.get(axis).copied().unwrap_or(default))
    }

    /// How many blocks fit along a spatial axis.
    pub fn block_count(&self, axis: usize, image: &Dim, block: &Dim) -> Dim {
        let [dilation, stride, before] = self.geometry(axis);
        let after = self.pads.get(self.pads.len() / 2 + axis).copied().unwrap_or(0);
        (image + before + after - (block - 1) * dilation - 1).div_floor(stride) + 1
    }
}

impl Operator for Col2Im {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let has_zero = self.strides.contains(&0) || self.dilations.contains(&0);
        ensure!(
            !has_zero,
            Model,
            "strides {:?} and dilations {:?} must be positive",
            self.strides,
            self.dilations
        );
        indexed_by(operands, &[1, 2])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, rows, columns], image, block) =
            (operands.dims(0)?, operands.contents(1)?, operands.contents(2)?);
        let rank = image.len();
        let is_valid =
            rank > 0 && block.len() == rank && !block.iter().any(|side| side.is_less_than(&Dim::ONE));
        ensure!(is_valid, "blocks of shape {block:?} cannot make an image of shape {image:?}");
        for (name, values, count) in [
            ("dilations", &self.dilations, rank),
            ("strides", &self.strides, rank),
            ("pads", &self.pads, 2 * rank),
        ] {
            ensure!(
                values.is_empty() || values.len() == count,
                "`{name}` is {values:?}, but needs {count} values"
            );
        }
        let counts: Shape =
            (0..rank).map(|axis| self.block_count(axis, &image[axis], &block[axis])).collect();
        let total: Dim = counts.iter().product();
        let overflows = total.is_unknown() && image.iter().chain(&*block).all(|dim| dim.as_i64().is_some());
        ensure!(
            !overflows
                && !total.differs_from(&columns)
                && !counts.iter().any(|count| count.is_less_than(&Dim::ZERO)),
            "an image of shape {image:?} has {counts:?} blocks of shape {block:?}, but there are {columns} columns"
        );
        let size: Dim = block.iter().product();
        let channels = if size.is_unknown() { size } else { divided("column length", &rows, &size)? };
        Ok([batch, channels].into_iter().chain(image.iter().cloned()).collect::<Shape>().into())
    }
}
