//! The HTML pages of the command line, in headless Chromium.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use xshell::Shell;

use crate::emulate::debian;
use crate::models::{Models, drive};
use crate::python::Environment;

const CHROMIUM: &str = "/usr/bin/chromium";

#[derive(Args)]
pub(crate) struct Browser {
    /// Leave out the models of the zoo
    #[arg(long)]
    quick: bool,
    /// Keep a screenshot of each page in this folder
    #[arg(long, value_name = "DIR")]
    screenshots: Option<PathBuf>,
}

impl Browser {
    pub(crate) fn run(&self, sh: &Shell) -> Result<()> {
        let zoo = if self.quick { &[][..] } else { &["silero-vad", "smollm2"] };
        if !zoo.is_empty() {
            Models::named(zoo).build(sh)?;
        }
        let chromium = match sh.var_os("SARDONYX_CHROMIUM") {
            Some(path) => path,
            None => debian::install(sh, &[("chromium", CHROMIUM)]).map(|()| CHROMIUM.into())?,
        };
        let script = Environment::Browser.script(sh, "browser")?.arg(chromium).args(zoo);
        drive(
            sh,
            self.screenshots.iter().fold(script, |script, folder| script.arg("--screenshots").arg(folder)),
        )
    }
}
