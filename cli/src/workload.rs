//! A model with its inputs: the flags that `run`, `bench`, `profile` and `verify` share.

use anyhow::Result;
use sardonyx::{Outputs, RunOptions, Session};

use crate::engine::{Engine, Timeout};
use crate::files::Named;
use crate::inputs::Inputs;

#[derive(clap::Args)]
pub(crate) struct Workload {
    #[command(flatten, next_help_heading = "Engine")]
    pub(crate) engine: Engine,
    #[command(flatten)]
    pub(crate) timeout: Timeout,
    #[command(flatten, next_help_heading = "Inputs")]
    pub(crate) inputs: Inputs,
}

/// A run that can be made again and again.
pub(crate) struct Call {
    pub(crate) session: Session,
    pub(crate) inputs: Named,
    pub(crate) options: RunOptions,
}

impl Workload {
    pub(crate) fn call(&self, session: Session) -> Result<Call> {
        Ok(Call { inputs: self.inputs.load(session.inputs())?, session, options: self.timeout.run_options() })
    }
}

impl Call {
    pub(crate) fn run(&self) -> Result<Outputs> {
        Ok(self.session.run_with(self.inputs.iter().map(|(name, value)| (name, value)), &self.options)?)
    }
}
