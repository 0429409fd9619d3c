//! Random choices, weighted towards the values at which code goes wrong.

/// Lengths around the sizes of vectors, tiles and blocks.
const LENGTHS: [i64; 24] = [0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 32, 33, 65];
/// None is between a thousand and a billion, where an honest run is merely slow.
const HUGE: [i64; 9] =
    [(1 << 31) - 1, 1 << 31, 1 << 32, (1 << 32) + 1, 1 << 40, 1 << 60, 1 << 62, i64::MAX - 1, i64::MAX];
const REALS: [f64; 16] = {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-3, 1e-40, 3e9, -3e9, 1e19, 3.4e38, -3.4e38, inf, -inf, nan]
};

pub(crate) struct Dice(fastrand::Rng);

impl Dice {
    pub(crate) fn new(seed: u32) -> Self {
        Self(fastrand::Rng::with_seed(seed.into()))
    }

    /// Zero if the limit is.
    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0.usize(..limit.max(1))
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(crate) fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items: Vec<_> = items.into_iter().collect();
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }

    pub(crate) fn length(&mut self) -> i64 {
        LENGTHS[self.below(LENGTHS.len())]
    }

    pub(crate) fn huge(&mut self) -> i64 {
        HUGE[self.below(HUGE.len())]
    }

    pub(crate) fn integer(&mut self, old: i64) -> i64 {
        match self.below(10) {
            0 => old.wrapping_add(1),
            1 => old.wrapping_sub(1),
            2 => -1 - self.length(),
            3 | 4 => self.huge(),
            5 => -1 - self.huge(),
            _ => self.length(),
        }
    }

    pub(crate) fn real(&mut self) -> f64 {
        REALS[self.below(REALS.len())]
    }

    /// Changes one item or all, or the number of items.
    pub(crate) fn vary<T: Clone + Default>(&mut self, list: &mut Vec<T>, new: impl Fn(&mut Self, &T) -> T) {
        let at = self.below(list.len());
        match self.below(10) {
            _ if list.is_empty() => list.push(new(self, &T::default())),
            0 => list.truncate(at),
            1 => drop(list.remove(at)),
            2 => list.insert(at, list[at].clone()),
            3 => list.push(new(self, &list[at])),
            4 => *list = vec![new(self, &list[at]); list.len()],
            5 => list.swap(0, at),
            _ => list[at] = new(self, &list[at]),
        }
    }
}
