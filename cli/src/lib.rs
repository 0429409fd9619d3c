//! The `sardonyx` command, as a function that another program can embed.

mod commands;
mod compare;
mod engine;
mod files;
mod flags;
mod graphs;
mod inputs;
mod library;
mod names;
mod pages;
mod reading;
mod table;
mod tensorflow;
mod terminal;
mod timing;
mod workload;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::Parser;
use sardonyx::{Port, Value};

use crate::commands::Command;
use crate::files::{Formats, Reader, Side};

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const BAD_USAGE: u8 = 2;

/// Runs a command line, whose first item is the program's name, on the process's standard streams.
///
/// Returns the exit status, and never ends the process: 0 on success, 1 for a bad model or input or a failed
/// verification, and 2 for bad usage.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    match Command::try_parse_from(args) {
        Ok(command) => execute(command),
        Err(message) => explain_usage(&message),
    }
}

/// Reads a file as `--inputs` does. It is public for the fuzz targets.
#[doc(hidden)]
pub fn read_inputs(path: &Path, ports: &[Port]) -> anyhow::Result<Vec<(String, Value)>> {
    Reader::new(&Formats::default(), Side::Input, false).all(path, ports)
}

/// Help and the version arrive as errors too.
fn explain_usage(message: &clap::Error) -> u8 {
    // If the stream is closed there is no one left to tell.
    let _ = message.print().and_then(|()| io::stdout().flush());
    if message.use_stderr() { BAD_USAGE } else { SUCCESS }
}

fn execute(command: Command) -> u8 {
    let mut stdout = io::stdout().lock();
    let Err(error) = command.run(&mut stdout).and_then(|()| Ok(stdout.flush()?)) else {
        return SUCCESS;
    };
    // A reader such as `head` has all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return SUCCESS;
    }
    if let Some(message) = error.downcast_ref() {
        return explain_usage(message);
    }
    terminal::error(&error);
    FAILURE
}
