//! `Scan`.

use super::carried::{infer_carried, outer_shape};
use crate::ops::prelude::*;

operator! {
    /// Runs its region on each slice of the last `num_scan_inputs` operands, carrying the others along.
    Scan(since 8, inputs 0..) {
        num_scan_inputs: usize,
        scan_input_axes: Vec<i64> = Vec::new(),
        scan_input_directions: Vec<i64> = Vec::new(),
        scan_output_axes: Vec<i64> = Vec::new(),
        scan_output_directions: Vec<i64> = Vec::new(),
        /// Present for opset 8 alone, where operand 0 holds optional lengths and the others have a batch axis first.
        directions: Option<Vec<i64>> = None,
    }
}

/// How a scanned input is sliced, or a stacked output is built.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ScanAxis {
    /// The axis, which may count from the end.
    pub axis: i64,
    /// Whether the trips go from its last position to its first.
    pub reversed: bool,
}

impl ScanAxis {
    fn at(axes: &[i64], directions: &[i64], index: usize) -> Self {
        Self { axis: axes.get(index).copied().unwrap_or(0), reversed: directions.get(index) == Some(&1) }
    }
}

impl Scan {
    /// Whether this is the form of opset 8: a scan for each entry of a batch.
    pub fn is_batched(&self) -> bool {
        self.directions.is_some()
    }

    /// How the scanned input with this number is sliced.
    pub fn input_axis(&self, index: usize) -> ScanAxis {
        let directions = self.directions.as_ref().unwrap_or(&self.scan_input_directions);
        ScanAxis::at(&self.scan_input_axes, directions, index)
    }

    /// How the stacked output with this number is built.
    pub fn output_axis(&self, index: usize) -> ScanAxis {
        ScanAxis::at(&self.scan_output_axes, &self.scan_output_directions, index)
    }

    /// The facts of the body's inputs in the first trip, and the number of trips.
    fn first_trip(&self, operands: &Operands<'_>, batched: bool) -> Result<(Vec<Fact>, Dim)> {
        let (skipped, scanned) = (usize::from(batched), self.num_scan_inputs);
        let given = operands.count().saturating_sub(skipped);
        ensure!((1..=given).contains(&scanned), Model, "num_scan_inputs is {scanned}, with {given} inputs");
        let (mut facts, mut trips) = (Vec::new(), Dim::UNKNOWN);
        for index in 0..given {
            let mut fact = Fact::of_type(operands.dtype(skipped + index)?);
            if let Some(dims) = operands.fact(skipped + index)?.dims() {
                let mut dims = Shape::from(dims.get(skipped..).unwrap_or_default());
                if let Some(number) = (index + scanned).checked_sub(given) {
                    let length = dims.remove(resolve_axis(self.input_axis(number).axis, dims.len())?);
                    trips = unify("the lengths of the scanned inputs", &trips, &length)?;
                }
                fact.shape = Some(dims);
            }
            facts.push(fact);
        }
        Ok((facts, trips))
    }

    fn state_count(&self, operands: &Operands<'_>) -> usize {
        operands.count() - usize::from(self.is_batched()) - self.num_scan_inputs
    }
}

impl Operator for Scan {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 9 {
            draft.default_to("directions", Vec::<i64>::new());
        }
        Ok(())
    }

    fn region_names(&self) -> &'static [&'static str] {
        &["body"]
    }

    fn region_inputs(&self, operands: &Operands<'_>, declared: &[Option<Fact>]) -> Result<Vec<Fact>> {
        Ok(self.first_trip(operands, self.is_batched() || operands.count() == declared.len() + 1)?.0)
    }

    fn infer_regions(&self, operands: &Operands<'_>, regions: &mut [Graph]) -> Result<()> {
        let (body, (facts, _)) = (&mut regions[0], self.first_trip(operands, self.is_batched())?);
        let (inputs, outputs) = (body.inputs().len() - operands.captures().count(), body.outputs().len());
        let (given, states) = (facts.len(), self.state_count(operands));
        ensure!(
            inputs == given && outputs >= states,
            Model,
            "the scan has {given} inputs and {states} states, but its body has {inputs} inputs and {outputs} outputs"
        );
        facts.iter().enumerate().for_each(|(index, fact)| body.set_input_fact(index, fact));
        infer_carried(body, 0, 0, &facts[..states].iter().collect::<Vec<_>>())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (body, states) = (&operands.regions()[0], self.state_count(operands));
        for (input, output) in body.inputs().iter().zip(body.outputs()).take(states) {
            let (before, after) = (body.fact(input.value), body.fact(output.value));
            ensure!(before.ty == after.ty, "a state starts as {before} and becomes {after}");
        }
        body.outputs().iter().map(|output| Ok(body.dtype(output.value)?.into())).collect()
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (body, states) = (&operands.regions()[0], self.state_count(operands));
        let (_, trips) = self.first_trip(operands, self.is_batched())?;
        let batch = if self.is_batched() { operands.shape(1)?.first() } else { None };
        let mut shapes: Vec<_> = body.inputs()[..states]
            .iter()
            .map(|input| outer_shape(operands, body.fact(input.value)))
            .collect();
        for (index, output) in body.outputs()[states..].iter().enumerate() {
            let mut shape = super::carried::row_shape(body.fact(output.value));
            if let Some(dims) = &mut shape {
                dims.insert(resolve_axis(self.output_axis(index).axis, dims.len() + 1)?, trips.clone());
            }
            shapes.push(shape);
        }
        let with_batch = |dims: Shape| batch.cloned().into_iter().chain(dims).collect::<Shape>();
        Ok(shapes.into_iter().map(|shape| shape.map(with_batch)).collect())
    }
}
