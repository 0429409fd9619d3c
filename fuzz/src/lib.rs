//! The fuzz targets, which `cargo xtask fuzz` builds and runs. Any error is a fine answer to an input; a panic, a hang
//! or a signal is a finding.
//!
//! A target works in the folder that `SARDONYX_FUZZ_FOLDER` names: it reads `seeds` and writes to `findings`. With
//! `SARDONYX_FUZZ_SOURCES` set, it makes its seeds from the files there and exits.

#![cfg(unix)]

mod allocator;
mod dice;
mod exercise;
mod findings;
mod mutate;
mod seeds;
pub mod targets;
mod watchdog;

use std::path::PathBuf;
use std::sync::LazyLock;

use sardonyx::Limits;

use crate::dice::Dice;
use crate::seeds::{Seed, Sources};

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os("SARDONYX_FUZZ_FOLDER").expect("a target is started by `cargo xtask fuzz`").into()
});

/// Low enough that whatever they allow is computed well before it counts as a hang.
static LIMITS: LazyLock<Limits> =
    LazyLock::new(|| "tensor_bytes=64KiB,run_bytes=4MiB,fold_bytes=1MiB,nodes=2000".parse().unwrap());

/// One kind of input.
pub struct Target {
    seeds: fn(&Sources) -> Vec<Seed>,
    /// Gives `None` to leave the input to libFuzzer's mutations of bytes.
    mutate: fn(&[u8], &mut Dice) -> Option<Vec<u8>>,
    exercise: fn(&[u8]) -> sardonyx::Result<()>,
}

impl Target {
    /// Prepares the process.
    pub fn start(&self) {
        if let Some(sources) = std::env::var_os("SARDONYX_FUZZ_SOURCES") {
            seeds::write((self.seeds)(&Sources(sources.into())));
            std::process::exit(0);
        }
        findings::record_panics();
        watchdog::record_signals();
    }

    /// Whether the input got an answer, of any kind.
    pub fn survives(&self, input: &[u8]) -> bool {
        findings::set_input(input);
        let exercise = || LIMITS.apply(|| (self.exercise)(input)).map_err(|error| error.to_string());
        watchdog::timed(|| std::panic::catch_unwind(exercise)).is_ok()
    }

    /// A variation of the input that respects its structure, if there is one that fits.
    pub fn mutated(&self, input: &[u8], most_bytes: usize, seed: u32) -> Option<Vec<u8>> {
        (self.mutate)(input, &mut Dice::new(seed)).filter(|output| output.len() <= most_bytes)
    }
}

/// Defines the functions that libFuzzer calls, for a [`Target`].
#[macro_export]
macro_rules! entry_points {
    ($target:path) => {
        use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};

        fuzz_target!(init: $target.start(), |input: &[u8]| -> Corpus {
            if $target.survives(input) { Corpus::Keep } else { Corpus::Reject }
        });

        fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            let Some(output) = $target.mutated(&data[..size], max_size, seed) else {
                return fuzzer_mutate(data, size, max_size);
            };
            data[..output.len()].copy_from_slice(&output);
            output.len()
        });
    };
}
