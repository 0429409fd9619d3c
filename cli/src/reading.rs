//! The flags that say how a model's file is read.

use sardonyx::ParseOptions;

use crate::tensorflow::TensorFlow;

#[derive(clap::Args)]
pub(crate) struct Reading {
    /// Copy the model into memory, so that its files may change while it is in use
    #[arg(long)]
    no_memory_map: bool,
    #[command(flatten)]
    tensorflow: TensorFlow,
}

impl Reading {
    pub(crate) fn parse_options(&self) -> ParseOptions {
        self.tensorflow.parse_options().memory_map(!self.no_memory_map)
    }
}
