//! The source of random numbers.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use rand_mt::Mt;

/// A node's stream of random numbers, which goes on from run to run.
///
/// It is NumPy's `RandomState`, which ONNX's reference implementation uses: a seed gives the same uniform numbers.
pub(super) struct Generator(Mutex<Box<Mt>>);

impl Generator {
    /// The stream of a seed, or an unpredictable one.
    pub(super) fn new(seed: Option<i64>) -> Self {
        let seed = seed.map_or_else(|| RandomState::new().hash_one(()), |seed| seed as u64);
        let halves = [seed as u32, (seed >> 32) as u32];
        Self(Mutex::new(Box::new(if halves[1] == 0 { Mt::new(halves[0]) } else { Mt::new_with_key(halves) })))
    }

    /// Numbers that are uniform in `[0, 1)`, for one run. Other runs wait until the iterator is dropped.
    pub(super) fn uniforms(&self) -> impl Iterator<Item = f64> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        std::iter::repeat_with(move || {
            let (high, low) = (u64::from(state.next_u32() >> 5), u64::from(state.next_u32() >> 6));
            (high << 26 | low) as f64 / (1u64 << 53) as f64
        })
    }
}
