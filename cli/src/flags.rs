//! Flags that remember how they were typed.

use std::ops::Deref;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

/// The flags `T`, which can also say whether the user gave them, and be varied.
pub(crate) struct Typed<T> {
    flags: T,
    matches: ArgMatches,
}

impl<T: Args> Typed<T> {
    /// Whether any flag of the group `G` is on the command line.
    pub(crate) fn has_any<G: Args>(&self) -> bool {
        G::augment_args(Command::new("")).get_arguments().any(|flag| self.has(flag.get_id().as_str()))
    }

    fn has(&self, id: &str) -> bool {
        self.matches.value_source(id) == Some(ValueSource::CommandLine)
    }

    /// The same flags, with those in `words` in place of theirs.
    pub(crate) fn varied(&self, words: Vec<std::ffi::OsString>) -> Result<T, Error> {
        let command = Command::new("--vs").no_binary_name(true).disable_help_flag(true);
        let mut changes = T::augment_args_for_update(command).try_get_matches_from(words)?;
        let defaults =
            changes.ids().filter(|id| changes.value_source(id.as_str()) == Some(ValueSource::DefaultValue));
        for id in defaults.cloned().collect::<Vec<_>>() {
            changes.try_clear_id(id.as_str()).expect("the id is one of these matches");
        }
        let mut flags = T::from_arg_matches(&self.matches)?;
        flags.update_from_arg_matches(&changes)?;
        Ok(flags)
    }
}

impl<T> Deref for Typed<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.flags
    }
}

impl<T: FromArgMatches> FromArgMatches for Typed<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        Ok(Self { flags: T::from_arg_matches(matches)?, matches: matches.clone() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.flags.update_from_arg_matches(matches)
    }
}

impl<T: Args> Args for Typed<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        T::augment_args_for_update(command)
    }
}
