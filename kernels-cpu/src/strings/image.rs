//! `ImageDecoder`.

use std::io::Cursor;

use hayro_jpeg2000::integration::Jp2Decoder;
use image::{DynamicImage, ImageDecoder, ImageError, ImageResult};
use sardonyx_ir::ops::PixelFormat;

use crate::prelude::*;

/// How a JPEG 2000 container and a bare code stream begin.
const JPEG_2000: [&[u8]; 2] = [b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"];

fn decode(file: &[u8]) -> ImageResult<DynamicImage> {
    if JPEG_2000.iter().any(|signature| file.starts_with(signature)) {
        let decoder = Jp2Decoder::new(Cursor::new(file))?;
        // The same limit as for the other formats, of which this codec knows nothing. It holds samples as floats.
        image::Limits::default().reserve(decoder.total_bytes().saturating_mul(size_of::<f32>() as u64))?;
        return DynamicImage::from_decoder(decoder);
    }
    image::load_from_memory(file)
}

/// The luma of ITU-R BT.601, which is JPEG's.
fn gray(&[red, green, blue]: &[u8; 3]) -> u8 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
}

impl Compute for ops::ImageDecoder {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let image = match decode(inputs.slice(0)?) {
            Ok(image) => image.into_rgb8(),
            Err(ImageError::Limits(cause)) => bail!(OutOfMemory, "the image is too large to decode: {cause}"),
            // The specification asks for an empty image, not for an error.
            Err(_) => image::RgbImage::new(0, 0),
        };
        let shape = [image.height() as usize, image.width() as usize, self.pixel_format.channels()];
        let mut pixels = image.into_raw();
        match self.pixel_format {
            PixelFormat::Rgb => {}
            PixelFormat::Bgr => pixels.chunks_exact_mut(3).for_each(<[u8]>::reverse),
            PixelFormat::Grayscale => pixels = pixels.as_chunks().0.iter().map(gray).into_vec(),
        }
        outputs.set(0, Tensor::new(&shape, pixels)?);
        Ok(())
    }
}
