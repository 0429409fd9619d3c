//! `RNN`, `GRU` and `LSTM`.

mod activation;

pub use activation::GateFunction;

use crate::ops::prelude::*;

keywords! {
    /// Which way a sequence is read.
    Reading { Forward = "forward", Reverse = "reverse", Bidirectional = "bidirectional" }
}

attributes! {
    /// What the recurrent operators have in common.
    Recurrence {
        hidden_size: Option<usize> = None,
        direction: Reading = Reading::Forward,
        /// Whether the batch is the first axis of the input, the outputs and the states.
        layout: bool = false,
        clip: Option<f32> = None,
        activations: Vec<String> = Vec::new(),
        activation_alpha: Vec<f32> = Vec::new(),
        activation_beta: Vec<f32> = Vec::new(),
    }
}

impl Recurrence {
    /// The number of directions.
    pub fn directions(&self) -> usize {
        if self.direction == Reading::Bidirectional { 2 } else { 1 }
    }

    /// `floats` are the operands that have the type of the input.
    fn types(&self, operands: &Operands<'_>, floats: &[usize], gates: usize) -> Result<Types> {
        let dtype = operands.common_dtype(floats.iter().copied())?;
        ensure!(dtype.is_float(), "the input is {}, but must hold floats", operands.fact(0)?);
        ensure!(self.clip.is_none_or(|clip| clip >= 0.0), Model, "`clip` must not be negative");
        self.functions(gates)?;
        Ok(smallvec![dtype.into(); if gates == 4 { 3 } else { 2 }])
    }

    /// `weights` are the shapes of `W` and `R`, as `[directions, gates * hidden, depth]`.
    fn shapes(&self, operands: &Operands<'_>, gates: usize, weights: [[Dim; 3]; 2]) -> Inferred {
        let [outer, inner, features] = operands.dims(0)?;
        let (steps, batch) = if self.layout { (inner, outer) } else { (outer, inner) };
        let hidden = self.hidden_size.map_or(weights[1][2].clone(), Dim::from);
        let (directions, rows) = (Dim::from(self.directions()), &hidden * gates);
        let shape = |dims: &[&Dim]| dims.iter().map(|&dim| dim.clone()).collect::<Shape>();
        let state =
            shape(&if self.layout { [&batch, &directions, &hidden] } else { [&directions, &batch, &hidden] });
        let expected = [
            ("W", shape(&[&directions, &rows, &features])),
            ("R", shape(&[&directions, &rows, &hidden])),
            ("B", shape(&[&directions, &(&rows * 2)])),
            ("sequence_lens", shape(&[&batch])),
            ("initial_h", state.clone()),
            ("initial_c", state.clone()),
            ("P", shape(&[&directions, &(&hidden * 3)])),
        ];
        for (index, (name, wanted)) in expected.iter().enumerate() {
            let given =
                weights.get(index).map(|dims| &dims[..]).or_else(|| operands.fact(index + 1).ok()?.dims());
            let Some(given) = given else { continue };
            let fits =
                given.len() == wanted.len() && !given.iter().zip(wanted).any(|(a, b)| a.differs_from(b));
            ensure!(fits, "`{name}` has shape {given:?}, but must have {wanted:?}");
        }
        let history = if self.layout {
            [&batch, &steps, &directions, &hidden]
        } else {
            [&steps, &directions, &batch, &hidden]
        };
        Ok([shape(&history), state.clone(), state].into_iter().collect())
    }
}

macro_rules! recurrent {
    ($($name:ident has $gates:literal;)*) => {$(
        impl Operator for $name {
            fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
                // It says only whether the first output may be left out.
                if draft.opset < 7 {
                    draft.take::<bool>("output_sequence")?;
                }
                Ok(())
            }

            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                self.recurrence.types(operands, &[0, 1, 2, 3, 5, 6, 7], $gates)
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                self.recurrence.shapes(operands, $gates, [operands.dims(1)?, operands.dims(2)?])
            }
        }
    )*};
}

recurrent! {
    RNN has 1;
    GRU has 3;
    LSTM has 4;
}

operator! {
    /// A layer whose state is a function of the input and the previous state.
    RNN(since 1, inputs 3..=6) { recurrence: Recurrence = Recurrence::default() }
}

operator! {
    /// A layer of gated recurrent units.
    GRU(since 1, inputs 3..=6) { recurrence: Recurrence = Recurrence::default(), linear_before_reset: bool = false }
}

operator! {
    /// A layer of long short-term memory.
    LSTM(since 1, inputs 3..=8) { recurrence: Recurrence = Recurrence::default(), input_forget: bool = false }
}

operator! {
    /// [`LSTM`] with transposed 8-bit weights, whose input and state are rounded to 8 bits before each product.
    DynamicQuantizeLSTM(MICROSOFT, since 1, inputs 3..=12) {
        recurrence: Recurrence = Recurrence::default(),
        input_forget: bool = false,
    }
}

impl Operator for DynamicQuantizeLSTM {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(operands.dtype(0)? == DType::F32, "the input is {}, but must be f32", operands.fact(0)?);
        for (codes, scale, zero) in [(1, 8, 9), (2, 10, 11)] {
            operands.fact(scale).and(operands.fact(zero))?;
            let dtype = operands.common_dtype([codes, zero])?;
            ensure!(matches!(dtype, DType::I8 | DType::U8), "the weights are {dtype}, but must be i8 or u8");
        }
        self.recurrence.types(operands, &[0, 3, 5, 6, 7, 8, 10], 4)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let weights =
            [operands.dims(1)?, operands.dims(2)?].map(|[directions, depth, rows]| [directions, rows, depth]);
        for index in 8..12 {
            let (dims, allowed) = (operands.shape(index)?, &weights[0][..2]);
            let fits =
                matches!(dims.len(), 1 | 2) && !dims.iter().zip(allowed).any(|(a, b)| a.differs_from(b));
            ensure!(
                fits,
                "input {index} has shape {dims:?}, but must have {:?} or {allowed:?}",
                &allowed[..1]
            );
        }
        self.recurrence.shapes(operands, 4, weights)
    }
}
