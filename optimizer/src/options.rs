//! What a user can choose.

use std::fmt;
use std::str::FromStr;

use sardonyx_ir::{Error, error};

/// How much to optimize. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// Changes nothing.
    None,
    /// Removes nodes that do nothing, and what no output depends on.
    Basic,
    /// Folds constants and shapes, shares what is computed twice, and simplifies.
    Extended,
    /// Fuses operators and propagates layouts.
    #[default]
    All,
}

const NAMES: [(Level, &str); 4] =
    [(Level::None, "none"), (Level::Basic, "basic"), (Level::Extended, "extended"), (Level::All, "all")];

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

impl FromStr for Level {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let found = NAMES.iter().find(|(_, name)| *name == text).map(|(level, _)| *level);
        let names = || NAMES.map(|(_, name)| name).join(", ");
        found.ok_or_else(|| {
            error!(Options, "there is no optimization level {text:?}; the levels are {}", names())
        })
    }
}

/// How to optimize.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How much to optimize.
    pub level: Level,
    /// Passes to leave out, from [`pass_names`](crate::pass_names), or single rules as a report names them.
    pub skip: Vec<String>,
    /// The opset at which the result will be exported, so that no newer operator is brought in. By default, the
    /// newest. Only for [`optimize`](crate::optimize).
    pub opset: Option<i64>,
    /// Whether to report why near matches were declined.
    pub explain: bool,
    /// Stop after this many [steps](crate::Report::steps), to find the one that changes a result.
    pub step_limit: Option<usize>,
}

impl Options {
    pub(crate) fn skips(&self, name: &str) -> bool {
        self.skip.iter().any(|skipped| skipped == name)
    }
}

impl From<Level> for Options {
    fn from(level: Level) -> Self {
        Self { level, ..Self::default() }
    }
}
