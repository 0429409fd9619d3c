//! The `sardonyx` command.

mod commands;
mod compare;
mod engine;
mod files;
mod inputs;
mod precision;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

fn main() -> ExitCode {
    let mut stdout = io::stdout().lock();
    let Err(error) = Command::parse().run(&mut stdout).and_then(|()| Ok(stdout.flush()?)) else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
