//! `ImageDecoder`.

use crate::ops::prelude::*;

keywords! {
    /// The channels of a decoded image.
    PixelFormat { Rgb = "RGB", Bgr = "BGR", Grayscale = "Grayscale" }
}

impl PixelFormat {
    /// The number of channels.
    pub fn channels(self) -> usize {
        if self == Self::Grayscale { 1 } else { 3 }
    }
}

operator! {
    /// The pixels of an image file, with the channels last. There are none if it cannot be decoded.
    ImageDecoder(since 20, inputs 1..=1) { pixel_format: PixelFormat = PixelFormat::Rgb }
}

impl Operator for ImageDecoder {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(operands.dtype(0)? == DType::U8, "the file is {}, but must be bytes", operands.fact(0)?);
        Ok(smallvec![DType::U8.into()])
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        Ok([Dim::UNKNOWN, Dim::UNKNOWN, self.pixel_format.channels().into()][..].into())
    }
}
