//! Catching what the GPU layer logs, such as a candidate that the tuner discarded.

use std::cell::RefCell;
use std::fmt;
use std::sync::Once;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

thread_local! {
    static CAUGHT: RefCell<Vec<(Level, String)>> = RefCell::default();
}

struct Catcher;

impl<S: Subscriber> Layer<S> for Catcher {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target().starts_with("sardonyx_kernels") {
            let mut text = String::new();
            event.record(&mut |field: &Field, value: &dyn fmt::Debug| text += &format!("{field}={value:?} "));
            CAUGHT.with_borrow_mut(|caught| caught.push((*event.metadata().level(), text)));
        }
    }
}

/// The result of `body`, and what it logged on this thread at this level.
pub(crate) fn logged<R>(level: Level, body: impl FnOnce() -> R) -> (R, Vec<String>) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Catcher)).unwrap()
    });
    CAUGHT.take();
    let result = body();
    (result, CAUGHT.take().into_iter().filter(|(at, _)| *at == level).map(|(_, text)| text).collect())
}
