//! `TopK`, in time linear in the length of the axis.

use super::Lanes;
use crate::elementwise::Number;
use crate::prelude::*;

/// A sort key and a position. The least comes first in the result.
type Candidate = (u64, usize);

/// Keeps the best `k` candidates, and returns the key that a later element must beat.
fn prune(candidates: &mut Vec<Candidate>, k: usize) -> u64 {
    let worst = candidates.select_nth_unstable(k - 1).1.0;
    candidates.truncate(k);
    worst
}

/// Writes the positions of the best `k` elements of each lane, in order, lane after lane.
fn rank<T: Number>(cpu: &Cpu, input: &[T], lanes: Lanes, largest: bool, k: usize, ranked: &mut [usize]) {
    let (flip, room) = (if largest { u64::MAX } else { 0 }, lanes.length.min(2 * k + 32));
    cpu.pool.for_each_rows(ranked, k, 4 * lanes.length, |first, ranked| {
        let mut candidates = with_room(room);
        for (lane, ranked) in (first..).zip(ranked.chunks_exact_mut(k)) {
            let elements = input[lanes.start(lane)..].iter().step_by(lanes.inner).take(lanes.length);
            let mut keys = elements.map(|x| x.sort_key() ^ flip).zip(0..);
            candidates.clear();
            candidates.extend(keys.by_ref().take(room));
            let mut bar = prune(&mut candidates, k);
            for candidate in keys {
                if candidate.0 < bar {
                    candidates.push(candidate);
                    if candidates.len() == room {
                        bar = prune(&mut candidates, k);
                    }
                }
            }
            prune(&mut candidates, k);
            candidates.sort_unstable();
            ranked.iter_mut().zip(&candidates).for_each(|(position, candidate)| *position = candidate.1);
        }
    });
}

/// The result is always sorted, which is one of the orders that `sorted = 0` allows.
impl Compute for ops::TopK {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let (from, to) = (Lanes::along(self.axis, x.shape())?, Lanes::along(self.axis, &outputs.shape(0)?)?);
        let mut ranked = filled(0, x.len() / from.length * to.length);
        // Calls `visit` with where each result goes, where its lane starts in the input, and its position there.
        let each = |ranked: &[usize], visit: &mut dyn FnMut(usize, usize, usize)| {
            for (lane, ranked) in ranked.chunks_exact(to.length).enumerate() {
                let (targets, start) = ((to.start(lane)..).step_by(to.inner), from.start(lane));
                targets.zip(ranked).for_each(|(target, &position)| visit(target, start, position));
            }
        };
        dispatch!(x.dtype(), T in numbers => {
            let (input, values) = (x.as_slice::<T>()?, outputs.slice::<T>(0)?);
            rank(cpu, input, from, self.largest, to.length, &mut ranked);
            each(&ranked, &mut |target, start, position| values[target] = input[start + position * from.inner]);
            Ok(())
        })?;
        if outputs.count() > 1 {
            let positions = outputs.slice::<i64>(1)?;
            each(&ranked, &mut |target, _, position| positions[target] = position as i64);
        }
        Ok(())
    }
}
