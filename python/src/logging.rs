//! Sends the engine's `tracing` events to the Python logger `sardonyx`.

use std::fmt::Debug;
use std::sync::Once;

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Each level with Python's number for it, the most detailed first.
const LEVELS: [(Level, i32); 5] =
    [(Level::TRACE, 5), (Level::DEBUG, 10), (Level::INFO, 20), (Level::WARN, 30), (Level::ERROR, 40)];

/// The filter that passes what a Python logger of this level does.
pub(crate) fn filter(least: i32) -> LevelFilter {
    LEVELS.iter().find(|(_, number)| *number >= least).map(|(level, _)| *level).into()
}

/// Not done on import, so that the `sardonyx` command is free to have a subscriber of its own.
pub(crate) fn forward_events() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| drop(tracing::subscriber::set_global_default(Forwarder)));
}

struct Forwarder;

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
    }

    fn event(&self, event: &Event<'_>) {
        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => parts.insert(0, format!("{value:?}")),
            name => parts.push(format!("{name}={value:?}")),
        });
        let level = LEVELS.iter().find(|(level, _)| level == event.metadata().level()).map(|found| found.1);
        Python::attach(|py| {
            let logger =
                py.import("logging").and_then(|logging| logging.call_method1("getLogger", ("sardonyx",)));
            if let Err(exception) =
                logger.and_then(|logger| logger.call_method1("log", (level, parts.join(" "))))
            {
                crate::signals::raise_after_call(py, exception);
            }
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
