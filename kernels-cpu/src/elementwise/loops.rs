//! Threaded loops over elements of any type, with broadcasting.

use sardonyx_simd::elementwise::{Input, Program};
use smallvec::SmallVec;

use crate::prelude::*;

/// The elements that are spread out at a time, few enough to stay in the first-level cache.
pub(super) const BLOCK: usize = 1024;

/// An operand read as if it had the output's shape.
#[derive(Clone)]
pub(super) struct Spread<'a, T> {
    values: &'a [T],
    /// The output's axes as lengths and steps through `values`, innermost first and merged wherever possible.
    axes: SmallVec<[(usize, usize); 4]>,
    buffer: Vec<T>,
}

impl<'a, T: Clone> Spread<'a, T> {
    /// `own` must broadcast to `shape`.
    pub(super) fn new(values: &'a [T], own: &[usize], shape: &[usize]) -> Self {
        Self { values, axes: merged_axes(own, shape), buffer: Vec::new() }
    }

    /// The elements that go with `count` of the output's, from `start` on.
    pub(super) fn read(&mut self, start: usize, count: usize) -> &[T] {
        match self.axes[..] {
            [] | [(_, 1)] => return &self.values[start..][..count],
            [(_, 0)] => self.buffer.resize(count, self.values[0].clone()),
            _ => self.gather(start, count),
        }
        &self.buffer
    }

    fn gather(&mut self, mut start: usize, count: usize) {
        let mut index: SmallVec<[usize; 4]> = SmallVec::new();
        for &(length, _) in &self.axes {
            index.push(start % length);
            start /= length;
        }
        self.buffer.clear();
        while self.buffer.len() < count {
            let offset: usize = index.iter().zip(&self.axes).map(|(at, (_, step))| at * step).sum();
            let ((length, step), filled) = (self.axes[0], self.buffer.len());
            let run = (length - index[0]).min(count - filled);
            if step == 0 {
                self.buffer.resize(filled + run, self.values[offset].clone());
            } else {
                self.buffer.extend_from_slice(&self.values[offset..][..run]);
            }
            index[0] = 0;
            for (at, &(length, _)) in index.iter_mut().zip(&self.axes).skip(1) {
                *at = if *at + 1 < length { *at + 1 } else { 0 };
                if *at > 0 {
                    break;
                }
            }
        }
    }
}

fn merged_axes(own: &[usize], shape: &[usize]) -> SmallVec<[(usize, usize); 4]> {
    let (mut axes, mut stride) = (SmallVec::<[(usize, usize); 4]>::new(), 1);
    let own = own.iter().rev().chain(std::iter::repeat(&1));
    for (&length, &own) in shape.iter().rev().zip(own).filter(|&(&length, _)| length > 1) {
        let step = if own == 1 { 0 } else { stride };
        match axes.last_mut() {
            Some((inner, inner_step)) if *inner * *inner_step == step => *inner *= length,
            _ => axes.push((length, step)),
        }
        stride *= own;
    }
    axes
}

/// Writes the function of each input to the output.
pub(crate) fn map<A: Copy + Sync, O: Send>(
    cpu: &Cpu,
    input: &[A],
    output: &mut [O],
    function: impl Fn(A) -> O + Sync,
) {
    cpu.pool.for_each_rows(output, 1, 1, |first, output| {
        output.iter_mut().zip(&input[first..]).for_each(|(y, &x)| *y = function(x));
    });
}

/// Two operands that broadcast to an output.
pub(super) struct Pair<'a, A, B = A> {
    cpu: &'a Cpu,
    left: Spread<'a, A>,
    right: Spread<'a, B>,
    cost: usize,
}

impl<'a, A: Element, B: Element> Pair<'a, A, B> {
    pub(super) fn new(cpu: &'a Cpu, left: &'a Tensor, right: &'a Tensor, shape: &[usize]) -> Result<Self> {
        let left = Spread::new(left.as_slice()?, left.shape(), shape);
        Ok(Self { cpu, left, right: Spread::new(right.as_slice()?, right.shape(), shape), cost: 1 })
    }

    /// Says that the function is as slow as this many additions.
    pub(super) fn costing(self, cost: usize) -> Self {
        Self { cost, ..self }
    }

    /// Writes the function of each pair of elements to the output.
    pub(super) fn zip<O: Send>(&self, output: &mut [O], function: impl Fn(&A, &B) -> O + Sync) -> Result<()> {
        self.blocks(output, &|left, right, output| {
            output.iter_mut().zip(left.iter().zip(right)).for_each(|(y, (a, b))| *y = function(a, b));
        });
        Ok(())
    }

    fn blocks<O: Send>(&self, output: &mut [O], body: &Block<'_, A, B, O>) {
        self.cpu.pool.for_each_rows(output, 1, self.cost, |first, output| {
            let (mut left, mut right) = (self.left.clone(), self.right.clone());
            for (start, block) in (first..).step_by(BLOCK).zip(output.chunks_mut(BLOCK)) {
                body(left.read(start, block.len()), right.read(start, block.len()), block);
            }
        });
    }
}

type Block<'a, A, B, O> = dyn Fn(&[A], &[B], &mut [O]) + Sync + 'a;

impl<'a> Pair<'a, u8> {
    /// Operands of a type that takes a byte, such as Booleans.
    pub(super) fn of_bytes(
        cpu: &'a Cpu,
        left: &'a Tensor,
        right: &'a Tensor,
        shape: &[usize],
    ) -> Result<Self> {
        let spread =
            |tensor: &'a Tensor| tensor.as_bytes().map(|bytes| Spread::new(bytes, tensor.shape(), shape));
        Ok(Self { cpu, left: spread(left)?, right: spread(right)?, cost: 1 })
    }
}

/// A vector program over the first operands of a node, which are `f32`.
pub(super) struct Vectorized(pub(super) Program);

impl Compute for Vectorized {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input = |index| {
            inputs.tensor(index).and_then(|x| Ok(Input::Tensor { values: x.as_slice()?, shape: x.shape() }))
        };
        let inputs: SmallVec<[_; 4]> = (0..inputs.count()).map(input).collect::<Result<_>>()?;
        let shape = outputs.shape(0)?;
        self.0.run(cpu, &inputs, outputs.slice(0)?, &shape);
        Ok(())
    }
}

/// Whether a node's kernel sees its first operand as `f32`.
pub(super) fn is_single(node: NodeRef<'_>) -> bool {
    node.dtype(0).is_some_and(|dtype| dtype == DType::F32 || dtype.is_half())
}
