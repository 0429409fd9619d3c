//! Keeps the shortest input for each place that fails, so that one run finds many faults.

use std::backtrace::Backtrace;
use std::fs;
use std::sync::Mutex;

use crate::{FOLDER, watchdog};

static INPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub(crate) fn set_input(input: &[u8]) {
    input.clone_into(&mut INPUT.lock().unwrap());
}

/// Replaces libFuzzer's hook, which ends the process.
pub(crate) fn record_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let line = panic.location().map_or(0, |location| location.line());
        record(&format!("panic-{line}"), &panic.to_string().replace('\n', " "));
    }));
}

/// Writes `KIND-FUNCTION.input`, and `KIND-FUNCTION.txt` with the message and the stack.
pub(crate) fn record(kind: &str, message: &str) {
    watchdog::set_alarm(0);
    let (stack, input) = (Backtrace::force_capture().to_string(), INPUT.lock().unwrap());
    let function = stack.lines().find_map(culprit).unwrap_or_default();
    let path = |ending| FOLDER.join(format!("findings/{kind}-{function}.{ending}"));
    if !fs::metadata(path("input")).is_ok_and(|known| known.len() <= input.len() as u64) {
        fs::write(path("input"), &*input).unwrap();
        fs::write(path("txt"), format!("{message}\n{stack}")).unwrap();
    }
}

/// The function in a line of a backtrace, as part of a file's name, if it is the product's. A microkernel that
/// refuses its operands is not to blame.
fn culprit(line: &str) -> Option<String> {
    let function = line.split_once(": ")?.1.trim_start_matches('<').strip_prefix("sardonyx")?;
    let words = function.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let is_product = !function.starts_with("_fuzz") && !function.starts_with("_simd");
    is_product.then(|| words.collect::<Vec<_>>().join("_").chars().take(200).collect())
}
