//! Pictures, prepared as vision models expect them.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, Rgba, Rgba32FImage};
use sardonyx::{DType, Dim, Fact, Tensor};

use super::fit;

/// A longer side is surely a mistake, and would take gigabytes.
const LONGEST_SIDE: u32 = 16_384;
/// ITU-R BT.601, as Pillow and OpenCV make grey.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct Picture {
    /// The pixels' values: unit (0 to 1), signed (-1 to 1), imagenet or bytes (0 to 255) [default: unit]
    #[arg(long, value_name = "RANGE", hide_possible_values = true)]
    normalize: Option<Range>,
    /// Subtract this from each channel, in place of the range's own mean
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', allow_hyphen_values = true)]
    mean: Vec<f64>,
    /// Then divide each channel by this
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    std: Vec<f64>,
    /// How to reach another width and height [default: crop]
    #[arg(long, value_name = "HOW")]
    resize: Option<Resize>,
    /// The size, where the model leaves it open [default: the picture's]
    #[arg(long, value_name = "WxH", value_parser = size)]
    size: Option<[u32; 2]>,
    /// The order of the axes [default: from the input's shape]
    #[arg(long, value_name = "AXES")]
    layout: Option<Layout>,
    /// Put blue first, as OpenCV does; --mean and --std then follow that order
    #[arg(long)]
    bgr: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Range {
    Unit,
    Signed,
    Imagenet,
    Bytes,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Resize {
    Crop,
    Pad,
    Stretch,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layout {
    Nchw,
    Nhwc,
    Chw,
    Hwc,
    Nhw,
    Hw,
}

fn size(text: &str) -> Result<[u32; 2], String> {
    let (width, height) = text.split_once(['x', 'X']).unwrap_or((text, text));
    let side = |text: &str| text.trim().parse().ok().filter(|side| (1..=LONGEST_SIDE).contains(side));
    let size = side(width).zip(side(height)).map(Into::into);
    size.ok_or(format!("expected a width and a height up to {LONGEST_SIDE}, as in 640x480"))
}

fn name(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

pub(super) fn is_picture(bytes: &[u8]) -> bool {
    image::guess_format(bytes).is_ok()
}

impl Picture {
    pub(super) fn read(&self, bytes: &[u8], fact: &Fact, explain: &dyn Fn(String)) -> Result<Tensor> {
        let (dtype, axes) = (fit::dtype(fact)?, self.axes(fact)?);
        let declared = |axis: char| length(fact.dims()?, &axes, axis);
        let channels = if axes.contains('c') { declared('c').unwrap_or(3) } else { 1 };
        ensure!(
            [1, 3, 4].contains(&channels),
            "as {axes}, {fact} has {channels} channels, and a picture has 1, 3 or 4"
        );
        ensure!(!self.bgr || channels > 1, "--bgr needs colours, but {fact} is grey");

        let source = decode(bytes, channels == 4)?;
        let own = [source.width(), source.height()];
        let [width, height] = self.size(own, [declared('w'), declared('h')])?;
        let how = self.resize.unwrap_or(Resize::Crop);
        let pixels = resized(source, [width, height], how);
        let (value, range) = self.values(dtype, channels)?;

        let level = |pixel: &Rgba<f32>, channel: usize| match channel {
            _ if channels == 1 => {
                LUMA.iter().zip(pixel.0).map(|(weight, level)| weight * f64::from(level)).sum()
            }
            0..3 if self.bgr => f64::from(pixel[2 - channel]),
            _ => f64::from(pixel[channel]),
        };
        let element = |pixel, channel| value(level(pixel, channel), channel);
        let elements: Vec<_> = match axes.ends_with('c') {
            true => pixels
                .pixels()
                .flat_map(|pixel| (0..channels).map(move |channel| element(pixel, channel)))
                .collect(),
            false => (0..channels)
                .flat_map(|channel| pixels.pixels().map(move |pixel| element(pixel, channel)))
                .collect(),
        };
        let lengths = axes.chars().map(|axis| match axis {
            'n' => 1,
            'c' => channels,
            'h' => height as usize,
            _ => width as usize,
        });
        let tensor = Tensor::from_f64s(dtype, &lengths.collect::<Vec<_>>(), &elements)?;
        let resizing =
            if own == [width, height] { String::new() } else { format!(", --resize {}", name(how)) };
        explain(format!("{}x{} as {tensor}{resizing}{range}", own[0], own[1]));
        Ok(tensor)
    }

    /// A letter for each axis of the input.
    fn axes(&self, fact: &Fact) -> Result<String> {
        if let Some(layout) = self.layout {
            return Ok(name(layout));
        }
        let dims = fact.dims().unwrap_or_default();
        let all = Layout::value_variants()
            .iter()
            .map(|&layout| name(layout))
            .filter(|axes| axes.len() == dims.len());
        let has_channels =
            |axes: &String| length(dims, axes, 'c').is_some_and(|count| [1, 3, 4].contains(&count));
        let mut likely: Vec<_> = all.clone().filter(has_channels).collect();
        if likely.is_empty() && (dims.len() == 3 || dims.iter().all(|dim| dim.as_usize().is_some())) {
            likely.extend(all.filter(|axes| !axes.contains('c')));
        }
        match &likely[..] {
            [axes] => Ok(axes.clone()),
            _ => bail!(
                "it is a picture, and {fact} does not show which axes are its channels, rows and columns; give --layout"
            ),
        }
    }

    /// The width and height. Where the model fixes only one, the other keeps the proportions.
    fn size(&self, own: [u32; 2], declared: [Option<usize>; 2]) -> Result<[u32; 2]> {
        let scale =
            (0..2).find_map(|side| Some(declared[side]? as f64 / f64::from(own[side]))).unwrap_or(1.0);
        let mut size = own;
        for (side, what) in ["width", "height"].into_iter().enumerate() {
            let asked = self.size.map(|size| size[side] as usize);
            if let (Some(asked), Some(fixed)) = (asked, declared[side]) {
                ensure!(asked == fixed, "--size gives the {what} {asked}, but the model takes {fixed}");
            }
            let length =
                asked.or(declared[side]).unwrap_or(((f64::from(own[side]) * scale).round() as usize).max(1));
            let length = u32::try_from(length)
                .ok()
                .filter(|length| (1..=LONGEST_SIDE.max(own[side])).contains(length));
            size[side] = length.with_context(|| format!("the {what} must be from 1 to {LONGEST_SIDE}"))?;
        }
        Ok(size)
    }

    /// What a channel's level from 0 to 1 becomes, and the flags that say so.
    fn values(&self, dtype: DType, channels: usize) -> Result<(impl Fn(f64, usize) -> f64, String)> {
        let is_given = self.normalize.is_some() || !self.mean.is_empty() || !self.std.is_empty();
        let range = self.normalize.unwrap_or(Range::Unit);
        let is_whole = !dtype.is_float();
        let (scale, mut mean, mut std) = match range {
            _ if is_whole => {
                ensure!(!is_given, "the model takes {dtype}, so the pixels cannot be normalized");
                let holds_bytes = dtype.integer_range().is_some_and(|(_, most)| most >= 255);
                ensure!(holds_bytes, "it is a picture, which {dtype} cannot hold");
                (if dtype == DType::U16 { 65535.0 } else { 255.0 }, vec![0.0], vec![1.0])
            }
            Range::Unit => (1.0, vec![0.0], vec![1.0]),
            Range::Signed => (1.0, vec![0.5], vec![0.5]),
            Range::Imagenet => (1.0, vec![0.485, 0.456, 0.406], vec![0.229, 0.224, 0.225]),
            Range::Bytes => (255.0, vec![0.0], vec![1.0]),
        };
        let mut flags = if is_whole { String::new() } else { format!(", --normalize {}", name(range)) };
        for (flag, numbers, given) in [("--mean", &mut mean, &self.mean), ("--std", &mut std, &self.std)] {
            if !given.is_empty() {
                numbers.clone_from(given);
                flags += &format!(", {flag} {given:?}");
            } else if self.bgr {
                numbers.reverse();
            }
            let count = numbers.len();
            ensure!(
                count == 1 || count == channels,
                "{flag} is {numbers:?}, but the input has {channels} channels"
            );
            ensure!(
                numbers.iter().all(|number| number.is_finite()),
                "{flag} is {numbers:?}, which is not finite"
            );
        }
        ensure!(!std.contains(&0.0), "--std cannot be zero");
        ensure!(
            scale > 1.0 || mean.iter().all(|&mean| mean <= 1.0),
            "--mean is {mean:?}, but the pixels are from 0 to 1; add --normalize bytes"
        );
        let value = move |level: f64, channel: usize| {
            let value = (level * scale - mean[channel % mean.len()]) / std[channel % std.len()];
            if is_whole { value.round() } else { value }
        };
        Ok((value, flags))
    }
}

fn length(dims: &[Dim], axes: &str, axis: char) -> Option<usize> {
    (dims.len() == axes.len()).then(|| dims[axes.find(axis)?].as_usize()).flatten()
}

/// Whether a file is a JPEG that lacks its end, which the decoder would fill with grey.
fn is_cut_short(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let Some(mut rest) = bytes.strip_prefix(b"\xff\xd8") else { return false };
    // The segments before the first scan may hold a thumbnail, with an end of its own.
    while let [0xff, marker @ ..=0xfe, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|marker| marker == b"\xff\xd9")
}

/// The picture, upright. Unless it keeps its alpha, it lies on white.
fn decode(bytes: &[u8], keeps_alpha: bool) -> Result<Rgba32FImage> {
    ensure!(!is_cut_short(bytes), "it is a JPEG file that is cut short");
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let count = u64::from(width) * u64::from(height);
    ensure!(
        (1..=1 << 27).contains(&count),
        "it has {width}x{height} pixels, and at most 134 million are read"
    );
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let has_alpha = picture.color().has_alpha();
    let mut pixels = picture.into_rgba32f();
    if has_alpha && !keeps_alpha {
        for Rgba([colours @ .., alpha]) in pixels.pixels_mut() {
            colours.iter_mut().for_each(|level| *level = *level * *alpha + (1.0 - *alpha));
        }
    }
    Ok(pixels)
}

fn resized(mut source: Rgba32FImage, [width, height]: [u32; 2], how: Resize) -> Rgba32FImage {
    let (own_width, own_height) = source.dimensions();
    let scales = [f64::from(width) / f64::from(own_width), f64::from(height) / f64::from(own_height)];
    let side =
        |length: u32, scale: f64, most: u32| ((f64::from(length) * scale).round() as u32).clamp(1, most);
    let to = |picture: &Rgba32FImage, width, height| {
        imageops::resize(picture, width, height, FilterType::Triangle)
    };
    match how {
        _ if (own_width, own_height) == (width, height) => source,
        Resize::Stretch => to(&source, width, height),
        Resize::Crop => {
            let scale = scales[0].max(scales[1]).recip();
            let (w, h) = (side(width, scale, own_width), side(height, scale, own_height));
            to(
                &imageops::crop(&mut source, (own_width - w) / 2, (own_height - h) / 2, w, h).to_image(),
                width,
                height,
            )
        }
        Resize::Pad => {
            let scale = scales[0].min(scales[1]);
            let (w, h) = (side(own_width, scale, width), side(own_height, scale, height));
            let mut canvas = Rgba32FImage::from_pixel(width, height, Rgba([0.0, 0.0, 0.0, 1.0]));
            imageops::replace(
                &mut canvas,
                &to(&source, w, h),
                ((width - w) / 2).into(),
                ((height - h) / 2).into(),
            );
            canvas
        }
    }
}
