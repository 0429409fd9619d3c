//! Colour, notes, progress and JSON. Text from a model passes through here, so that it cannot steer a terminal.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const ACCENT: Style = AnsiColor::Cyan.on_default();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// Text for standard output, in a style if that is a terminal that wants colour.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => text.to_string(),
        _ => format!("{style}{text}{style:#}"),
    }
}

/// Whether a character moves the cursor, starts an escape sequence or reorders the line.
fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from a model, with the characters that would steer a terminal escaped.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}

/// As [`printable`], for text whose lines are its own.
pub(crate) fn printable_lines(text: impl Display) -> String {
    text.to_string().lines().map(printable).collect::<Vec<_>>().join("\n")
}

pub(crate) fn note(message: impl Display) {
    tell(ACCENT, "note", message);
}

pub(crate) fn error(error: &anyhow::Error) {
    tell(BAD, "error", format_args!("{error:#}"));
}

fn tell(style: Style, label: &str, message: impl Display) {
    // If standard error is closed there is no one left to tell.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", printable_lines(message));
}

/// One line of JSON that is also safe on a terminal and within a `<script>`.
pub(crate) fn json(value: &impl Serialize) -> Result<String> {
    let mut safe = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if steers(c) || c == '<' { write!(safe, "\\u{:04x}", u32::from(c))? } else { safe.push(c) }
    }
    Ok(safe)
}

pub(crate) fn print_json(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    Ok(writeln!(out, "{}", json(value)?)?)
}

/// A share from 0 to 1 as a bar of at most `width` characters.
pub(crate) fn bar(share: f64, width: usize) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share.clamp(0.0, 1.0) * 8.0 * width as f64).round() as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

/// A bar on standard error, if that is a terminal. It is erased when it is dropped.
pub(crate) struct Progress {
    is_wanted: bool,
    started: Instant,
    share: f64,
    drawn: Option<Instant>,
}

impl Progress {
    const WIDTH: usize = 24;
    const PERIOD: Duration = Duration::from_millis(80);

    pub(crate) fn new() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            is_wanted: io::stderr().is_terminal() && !is_dumb,
            started: Instant::now(),
            share: 0.0,
            drawn: None,
        }
    }

    pub(crate) fn show(&mut self, share: f64, label: impl Display) {
        if !self.is_wanted || self.drawn.is_some_and(|drawn| drawn.elapsed() < Self::PERIOD) {
            return;
        }
        // A share that falls is that of a new stage.
        if share < std::mem::replace(&mut self.share, share) {
            self.started = Instant::now();
        }
        let left = self.started.elapsed().as_secs_f64() * (1.0 - share) / share;
        let left =
            if left.is_finite() && left >= 1.0 { format!(", {left:.0} s left") } else { String::new() };
        let (filled, width) = (bar(share, Self::WIDTH), Self::WIDTH);
        let _ = write!(io::stderr(), "\r▕{filled:width$}▏ {label}{left}\x1b[K");
        self.drawn = Some(Instant::now());
    }

    /// Makes room for other text.
    pub(crate) fn erase(&mut self) {
        if self.drawn.take().is_some() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}
