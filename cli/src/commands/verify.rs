//! `sardonyx verify`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sardonyx::Program;

use crate::compare::Tolerances;
use crate::engine::{Engine, Limits};
use crate::inputs::Inputs;
use crate::table::Table;

#[derive(clap::Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    engine: Engine,
    /// The model that gives the expected outputs. It runs on the CPU, unoptimized
    #[arg(long, value_name = "OTHER_MODEL")]
    against: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    tolerances: Tolerances,
}

impl Verify {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let (session, options) = (self.engine.open()?, self.limits.run_options());
        let inputs = self.inputs.load(session.inputs())?;
        let actual = session.run_with(inputs.clone(), &options)?;
        let reference =
            || Ok(self.engine.reference(Program::open(&self.against)?)?.run_with(inputs, &options)?);
        let expected: Result<_> = reference();
        let expected = expected.with_context(|| format!("cannot run {}", self.against.display()))?;
        let mut table = Table::new("<>", &["output", "largest error"]);
        for output in self.tolerances.check(&actual, &expected)? {
            table.row([output.name, format!("{:.2e}", output.error)]);
        }
        Ok(writeln!(out, "{table}\nThe outputs match.")?)
    }
}
