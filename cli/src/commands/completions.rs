//! `sardonyx completions`.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sardonyx completions bash > ~/.local/share/bash-completion/completions/sardonyx
  sardonyx completions zsh > \"${fpath[1]}/_sardonyx\"
  sardonyx completions fish > ~/.config/fish/completions/sardonyx.fish")]
pub(crate) struct Completions {
    /// The shell to write for
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        // The generator panics if it cannot write, as to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Command::command(), "sardonyx", &mut script);
        Ok(out.write_all(&script)?)
    }
}
