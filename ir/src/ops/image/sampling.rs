//! `GridSample`, `AffineGrid` and `DeformConv`.

use crate::ops::prelude::*;

keywords! {
    /// What a grid reads beyond the edges.
    GridPadding { Zeros = "zeros", Border = "border", Reflection = "reflection" }
}

operator! {
    /// Reads images at the points of a grid, whose coordinates run from -1 to 1, innermost axis first.
    GridSample(since 16, inputs 2..=2) {
        mode: Interpolation = Interpolation::Linear,
        padding_mode: GridPadding = GridPadding::Zeros,
        align_corners: bool = false,
    }
}

impl Operator for GridSample {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        self.mode.check_applies_to(operands.dtype(0)?)?;
        operands.float_dtype([1])?;
        Ok([operands.dtype(0)?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (x, grid) = (operands.shape(0)?, operands.shape(1)?);
        let ([batch, channels, image @ ..], [grids, points @ .., coordinates]) = (x, grid) else {
            bail!("the input's shape {x:?} or the grid's {grid:?} has too few axes")
        };
        let fits = points.len() == image.len() && !coordinates.differs_from(&image.len().into());
        ensure!(fits && !image.is_empty(), "a grid of shape {grid:?} does not suit an input of shape {x:?}");
        let leading = [unify("the batch sizes of the input and the grid", batch, grids)?, channels.clone()];
        Ok(leading.into_iter().chain(points.iter().cloned()).collect::<Shape>().into())
    }
}

operator! {
    /// The grid, for [`GridSample`], of a batch of affine maps in two or three dimensions.
    AffineGrid(since 20, inputs 2..=2) { align_corners: bool = false }
}

impl Operator for AffineGrid {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.float_dtype([0])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let ([batch, rows, columns], size) = (operands.dims(0)?, operands.contents(1)?);
        ensure!(matches!(size.len(), 4 | 5), "`size` is {size:?}, but must have 4 or 5 elements");
        let rank = Dim::from(size.len() - 2);
        let fits = !rows.differs_from(&rank) && !columns.differs_from(&(&rank + 1));
        ensure!(fits, "`theta` is {}, which does not suit the size {size:?}", operands.fact(0)?);
        let batch = unify("the batch sizes of `theta` and `size`", &batch, &size[0])?;
        Ok([&batch].into_iter().chain(&size[2..]).chain([&rank]).cloned().collect::<Shape>().into())
    }
}

operator! {
    /// A convolution whose taps are displaced. The operands are data, weights, offsets, bias and mask.
    DeformConv(since 19, inputs 3..=5) {
        kernel_shape: Option<Vec<usize>> = None,
        strides: Vec<usize> = Vec::new(),
        dilations: Vec<usize> = Vec::new(),
        pads: Vec<usize> = Vec::new(),
        group: usize = 1,
        offset_group: usize = 1,
    }
}

impl DeformConv {
    /// The stride, the dilation and the padding before a spatial axis.
    pub fn along(&self, axis: usize) -> [usize; 3] {
        [(&self.strides, 1), (&self.dilations, 1), (&self.pads, 0)]
            .map(|(all, default)| *all.get(axis).unwrap_or(&default))
    }
}

impl Operator for DeformConv {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let positive = self
            .strides
            .iter()
            .chain(&self.dilations)
            .chain([&self.group, &self.offset_group])
            .all(|&n| n > 0);
        ensure!(positive, Model, "strides, dilations and group counts must be positive in {self:?}");
        Ok([operands.float_dtype(0..5)?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (x, w) = (operands.shape(0)?, operands.shape(1)?);
        ensure!(
            x.len() > 2 && x.len() == w.len(),
            "weights of shape {w:?} do not suit an input of shape {x:?}"
        );
        let (kernel, rank) = (&w[2..], x.len() - 2);
        for (name, list, length) in [
            ("strides", &self.strides, rank),
            ("dilations", &self.dilations, rank),
            ("pads", &self.pads, 2 * rank),
        ] {
            ensure!(
                list.is_empty() || list.len() == length,
                "`{name}` is {list:?}, but must have {length} elements"
            );
        }
        if let Some(declared) = &self.kernel_shape {
            operands.expect_shape(
                "the weights",
                1,
                &w[..2].iter().cloned().chain(declared.iter().map(|&n| n.into())).collect::<Shape>(),
            )?;
        }
        unify("the channel counts of the input and the weights", &x[1], &(&w[1] * self.group))?;
        for (count, groups) in [(&w[0], self.group), (&x[1], self.offset_group)] {
            let divides = count.as_usize().is_none_or(|count| count % groups == 0);
            ensure!(divides, "{count} channels cannot be split into {groups} groups");
        }
        let mut shape: Shape = smallvec![x[0].clone(), &w[2..].iter().product::<Dim>() * self.offset_group];
        for (axis, (length, taps)) in x[2..].iter().zip(kernel).enumerate() {
            let [stride, dilation, before] = self.along(axis);
            let room =
                length + before + *self.pads.get(rank + axis).unwrap_or(&0) - (taps - 1) * dilation - 1;
            ensure!(
                !room.is_less_than(&Dim::ZERO),
                "a kernel of {kernel:?} does not fit an input of shape {x:?}"
            );
            shape.push(room.div_floor(stride) + 1);
        }
        operands.expect_shape("the mask", 4, &shape)?;
        shape[1] = &shape[1] * rank;
        operands.expect_shape("the offsets", 2, &shape)?;
        operands.expect_shape("the bias", 3, &w[..1])?;
        shape[1] = w[0].clone();
        Ok(shape.into())
    }
}
