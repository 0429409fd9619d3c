//! The flags that say how a TensorFlow graph is read.

use sardonyx::{ImageLayout, ParseOptions};

use crate::inputs;

#[derive(clap::Args)]
pub(crate) struct TensorFlow {
    /// The layout of the images that you give and get: nhwc or nchw
    #[arg(long, value_name = "LAYOUT", default_value = "nhwc", help_heading = HEADING)]
    image_layout: ImageLayout,
    /// The nodes whose results you want, as in logits,pool:0 [default: those that nothing reads]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = HEADING)]
    output_names: Vec<String>,
    /// Declare the shape of an input, as in image=1x224x224x3
    #[arg(long, value_name = "NAME=SHAPE", value_parser = inputs::shape, help_heading = HEADING)]
    input_shape: Vec<(String, Vec<usize>)>,
    /// Declare the length of every other unknown dimension [default: they stay open]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    default_dim: Option<usize>,
}

const HEADING: &str = "TensorFlow graphs";

impl TensorFlow {
    pub(crate) fn parse_options(&self) -> ParseOptions {
        let options = ParseOptions::new().image_layout(self.image_layout).output_names(&self.output_names);
        let options = self.default_dim.into_iter().fold(options, ParseOptions::default_dimension);
        self.input_shape
            .iter()
            .fold(options, |options, (name, shape)| options.input_shape(name, shape.clone()))
    }
}
