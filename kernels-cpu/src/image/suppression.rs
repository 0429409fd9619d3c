//! `NonMaxSuppression`. Candidates leave a heap, so those that are never reached are never sorted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::prelude::*;

#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
    area: f32,
}

impl Rectangle {
    fn new(&[a, b, c, d]: &[f32; 4], is_centred: bool) -> Self {
        let (low, high) = match is_centred {
            true => ([a - c / 2.0, b - d / 2.0], [a + c / 2.0, b + d / 2.0]),
            false => ([a.min(c), b.min(d)], [a.max(c), b.max(d)]),
        };
        Self { low, high, area: (high[0] - low[0]) * (high[1] - low[1]) }
    }

    /// Whether intersection over union exceeds the threshold. It has no branches, so that it vectorizes.
    fn overlaps(&self, other: &Self, threshold: f32) -> bool {
        let side = |k: usize| self.high[k].min(other.high[k]) - self.low[k].max(other.low[k]);
        let shared = side(0) * side(1);
        (side(0) > 0.0) & (side(1) > 0.0) & (shared / (self.area + other.area - shared) > threshold)
    }
}

/// An integer that orders as the score does, with both zeros alike.
fn rank(score: f32) -> i32 {
    let bits = (score + 0.0).to_bits() as i32;
    bits ^ ((bits >> 31) & i32::MAX)
}

impl Compute for ops::NonMaxSuppression {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let option =
            |index| inputs.optional(index).filter(|given| !given.is_empty()).map(Tensor::to_f64).transpose();
        let (most, overlap) = (option(2)?.unwrap_or(0.0) as usize, option(3)?.unwrap_or(0.0) as f32);
        ensure!((0.0..=1.0).contains(&overlap), "`iou_threshold` is {overlap}, but must be from 0 to 1");
        let least_score = option(4)?.map(|score| score as f32);
        let (boxes, scores) = (inputs.slice::<f32>(0)?.as_chunks().0, inputs.slice::<f32>(1)?);
        let (classes, count) = (inputs.tensor(1)?.shape()[1], inputs.tensor(1)?.shape()[2]);

        let mut selections = filled(Vec::new(), scores.len().checked_div(count).unwrap_or(0));
        cpu.pool.for_each_rows(&mut selections, 1, count * 4, |first, selections| {
            let (mut candidates, mut kept) =
                (BinaryHeap::from(with_room(count)), with_room::<Rectangle>(count.min(most)));
            for (row, selection) in (first..).zip(selections) {
                let scores = scores[row * count..][..count].iter().enumerate();
                let passing = scores.filter(|&(_, &score)| least_score.is_none_or(|least| score > least));
                candidates.clear();
                candidates.extend(passing.map(|(index, &score)| (rank(score), Reverse(index))));
                kept.clear();
                while kept.len() < most
                    && let Some((_, Reverse(index))) = candidates.pop()
                {
                    let candidate =
                        Rectangle::new(&boxes[row / classes * count + index], self.center_point_box);
                    let hides = |group: &[Rectangle]| {
                        group.iter().fold(false, |any, kept| any | kept.overlaps(&candidate, overlap))
                    };
                    if !kept.chunks(16).any(hides) {
                        kept.push(candidate);
                        reserve(selection, 3);
                        selection.extend([row / classes, row % classes, index].map(|n| n as i64));
                    }
                }
            }
        });
        let selected = selections.into_iter().flatten().into_vec();
        outputs.set(0, Tensor::new(&[selected.len() / 3, 3], selected)?);
        Ok(())
    }
}
