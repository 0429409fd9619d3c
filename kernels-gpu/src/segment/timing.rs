//! Running a schedule with an event after each node.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use sardonyx_ir::{Lengths, Origin, Result};

use super::Segment;
use super::specialize::Specialized;
use crate::Address;
use crate::call::Given;
use crate::resources::Stream;

/// One node's part of a schedule.
pub(super) struct Span {
    pub(super) step: usize,
    pub(super) kernel: Cow<'static, str>,
    pub(super) commands: Range<usize>,
    pub(super) inputs: Vec<Option<Given>>,
    pub(super) outputs: Vec<Option<Given>>,
}

/// The time of one node on the device.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The model's node that it stands for.
    pub origin: Origin,
    /// The operator, after optimization.
    pub operator: &'static str,
    /// The candidate that ran.
    pub kernel: String,
    /// The types and shapes of the operands and the results.
    pub shapes: String,
    /// When it began, from the start of the segment's first node.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// The multiply-adds of a product, convolution or attention.
    pub multiply_adds: u64,
    /// The bytes of its operands and results.
    pub bytes: u64,
}

impl Segment {
    pub(super) fn enqueue_timed(
        &self,
        shaped: &Specialized,
        stream: &Stream,
        buffers: &[Address],
    ) -> Result<Vec<Timing>> {
        shaped.schedule.clear_faults(stream, buffers)?;
        let mut events = vec![stream.mark()?];
        for span in &shaped.spans {
            shaped.schedule.commands[span.commands.clone()]
                .iter()
                .try_for_each(|command| command.enqueue(stream, buffers))?;
            events.push(stream.mark()?);
        }
        let timing = |(span, ends): (&Span, &[crate::resources::Event])| {
            Ok(self.describe(span, ends[0].since(&events[0])?, ends[1].since(&ends[0])?))
        };
        shaped.spans.iter().zip(events.windows(2)).map(timing).collect()
    }

    fn describe(&self, span: &Span, start: Duration, duration: Duration) -> Timing {
        let step = &self.steps[span.step];
        let list = |values: &[Option<Given>]| {
            Vec::from_iter(values.iter().flatten().map(|given| format!("{}{:?}", given.dtype, given.shape)))
                .join(", ")
        };
        let shape =
            |given: &Option<Given>| given.as_ref().map(|given| given.shape.clone()).unwrap_or_default();
        let lengths: Vec<Lengths> = span.inputs.iter().map(shape).collect();
        let bytes = |given: &Given| (given.shape.iter().product::<usize>() * given.dtype.size()) as u64;
        Timing {
            origin: step.origin.clone(),
            operator: step.op.kind().name(),
            kernel: span.kernel.to_string(),
            shapes: format!("{} -> {}", list(&span.inputs), list(&span.outputs)),
            start,
            duration,
            multiply_adds: step.op.multiply_adds(&lengths, &shape(&span.outputs[0])),
            bytes: span.inputs.iter().chain(&span.outputs).flatten().map(bytes).sum(),
        }
    }
}
