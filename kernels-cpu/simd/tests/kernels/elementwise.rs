use proptest::collection::vec;
use proptest::prelude::*;
use sardonyx_simd::elementwise::{Input, Program, Step, Value};
use sardonyx_simd::epilogue::{Activation, Epilogue, Operand, Stage};
use sardonyx_simd::math::{Binary, Unary};

use crate::harness::{all_cpus, check, indices, noise, offset};
use crate::math::{BINARIES, binary, unary};

const INPUTS: usize = 3;

fn shape() -> impl Strategy<Value = Vec<usize>> {
    let size = prop_oneof![6 => 1..5usize, 3 => 28..70usize, 1 => 2000..4500usize];
    vec(size, 0..5).prop_filter("too large", |shape| shape.iter().product::<usize>() < 50_000)
}

/// Steps that round once, so that the reference is exact.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    vec((0..10usize, any::<[u8; 2]>()), 1..7).prop_map(|choices| {
        let step = |(index, (function, operands)): (usize, (usize, [u8; 2]))| {
            let [a, b] = operands.map(|choice| match usize::from(choice) % (1 + INPUTS + index) {
                0 => Value::Constant(0.75),
                choice if choice <= INPUTS => Value::Input(choice - 1),
                choice => Value::Step(choice - 1 - INPUTS),
            });
            match function {
                0..3 => Step::Unary([Unary::Neg, Unary::Square, Unary::Abs][function], a),
                _ => Step::Binary(BINARIES[function - 3], a, b),
            }
        };
        choices.into_iter().enumerate().map(step).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn programs_broadcast(shape in shape(), steps in steps(), kept: [u8; INPUTS], in_place: bool, seed: u64) {
        let mut shapes = kept.map(|kept| {
            let sizes = shape.iter().enumerate().map(|(axis, &size)| if kept >> axis & 1 == 1 { size } else { 1 });
            sizes.skip_while(|&size| size == 1).collect::<Vec<_>>()
        });
        if in_place {
            shapes[0] = shape.clone();
        }
        let tensors = [0, 1, 2].map(|i| noise(seed ^ i as u64, shapes[i].iter().product()));
        let evaluate = |index: Vec<usize>| {
            let mut results: Vec<f64> = Vec::new();
            for &step in &steps {
                let value = |value| match value {
                    Value::Input(i) => tensors[i][offset(&shapes[i], &index)].into(),
                    Value::Step(i) => results[i],
                    Value::Constant(constant) => constant.into(),
                };
                let result = match step {
                    Step::Unary(function, x) => unary(function, value(x)),
                    Step::Binary(function, a, b) => binary(function, value(a), value(b)),
                };
                results.push((result as f32).into());
            }
            results[steps.len() - 1]
        };
        let expected: Vec<f64> = indices(&shape).map(evaluate).collect();
        let program = Program::new(steps.clone());
        check(&expected, 0.0, |cpu, output| {
            let mut inputs = [0, 1, 2].map(|i| Input::Tensor { values: &tensors[i], shape: &shapes[i] });
            if in_place {
                output.copy_from_slice(&tensors[0]);
                inputs[0] = Input::Output;
            }
            program.run(cpu, &inputs, output, &shape);
        });
    }

    #[test]
    fn epilogues_apply_their_stages_in_order(rows in 0..9usize, columns in 1..70usize, seed: u64) {
        let (x, full, per_column) = (noise(seed, rows * columns), noise(!seed, rows * columns), noise(1, columns));
        let stages = [
            Stage::Binary(Binary::Add, Operand::Full(&full)),
            Stage::Unary(Unary::Relu),
            Stage::Reversed(Binary::Sub, Operand::PerColumn(&per_column)),
            Stage::Binary(Binary::Div, Operand::Scalar(4.0)),
        ];
        let value = |i: usize| f64::from((per_column[i % columns] - (x[i] + full[i]).max(0.0)) / 4.0);
        check(&(0..x.len()).map(value).collect::<Vec<_>>(), 0.0, |cpu, output| {
            output.copy_from_slice(&x);
            Epilogue::new(&stages).apply(cpu.isa, output, columns);
        });
        let split = Epilogue::new(&stages).split();
        prop_assert_eq!(split.residual, Some(&full[..]));
        prop_assert_ne!(split.activation, Activation::NONE);
        prop_assert_eq!(split.rest.cost(), 2);
    }
}

#[test]
#[should_panic(expected = "cannot broadcast [2] to [0, 3]")]
fn shapes_are_checked_even_for_an_empty_output() {
    let input = Input::Tensor { values: &[1.0, 2.0], shape: &[2] };
    Program::unary(Unary::Neg).run(all_cpus().next().unwrap(), &[input], &mut [], &[0, 3]);
}
