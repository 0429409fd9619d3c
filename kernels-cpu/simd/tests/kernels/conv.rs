//! Convolution and transposed convolution.

use proptest::collection::vec;
use proptest::prelude::*;
use sardonyx_simd::Window;
use sardonyx_simd::conv::{Convolution, Filters, Operands, TransposedConvolution};
use sardonyx_simd::epilogue::Epilogue;
use sardonyx_simd::gemm::Format;

use crate::harness::{Finish, check, indices, misaligned, noise, offset, sum_tolerance, window};

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) batch: usize,
    pub(crate) groups: usize,
    /// The input and output channels of one group.
    pub(crate) channels: [usize; 2],
    pub(crate) windows: Vec<Window>,
    pub(crate) transposed: bool,
    pub(crate) seed: u64,
}

impl Case {
    pub(crate) fn along(&self, size: fn(&Window) -> usize) -> Vec<usize> {
        self.windows.iter().map(size).collect()
    }

    /// The batch size and the spatial sizes.
    fn pixels(&self, size: fn(&Window) -> usize) -> Vec<usize> {
        [vec![self.batch], self.along(size)].concat()
    }

    pub(crate) fn input_len(&self) -> usize {
        self.pixels(|w| w.input).iter().product::<usize>() * self.groups * self.channels[0]
    }

    pub(crate) fn filter_shape(&self) -> Vec<usize> {
        let [first, second] = if self.transposed { [0, 1] } else { [1, 0] }.map(|side| self.channels[side]);
        [vec![self.groups * first, second], self.along(|w| w.kernel)].concat()
    }

    /// The sums, by the definition.
    pub(crate) fn reference(&self, input: &[f32], weights: &[f32]) -> Vec<f64> {
        let Self { groups, channels: [inputs, outputs], transposed, .. } = *self;
        let (mut dense, mut strided) = (self.pixels(|w| w.input), self.pixels(|w| w.output));
        let mut sums = vec![0.0; strided.iter().product::<usize>() * groups * outputs];
        if transposed {
            (dense, strided) = (strided, dense);
        }
        let taps: Vec<Vec<usize>> = indices(&self.along(|w| w.kernel)).collect();
        for at in indices(&strided) {
            for (flat_tap, tap) in taps.iter().enumerate() {
                let reached = self.windows.iter().enumerate().try_fold(at[0], |flat, (axis, w)| {
                    let position =
                        (at[1 + axis] * w.stride + tap[axis] * w.dilation).checked_sub(w.pad_before)?;
                    (position < dense[1 + axis]).then_some(flat * dense[1 + axis] + position)
                });
                let Some(reached) = reached else { continue };
                let (from, to) = if transposed {
                    (offset(&strided, &at), reached)
                } else {
                    (reached, offset(&strided, &at))
                };
                for output in 0..groups * outputs {
                    for i in 0..inputs {
                        let channel = output / outputs * inputs + i;
                        let filter = if transposed {
                            channel * outputs + output % outputs
                        } else {
                            output * inputs + i
                        };
                        let x = f64::from(input[from * groups * inputs + channel]);
                        sums[to * groups * outputs + output] +=
                            x * f64::from(weights[filter * taps.len() + flat_tap]);
                    }
                }
            }
        }
        sums
    }

    /// `slack` is how many times the rounding error of a plain sum to allow.
    fn check(&self, expected_output: Option<&[usize]>, slack: f64, inspect: impl Fn(&Convolution)) {
        let shape = self.filter_shape();
        let (input, weights) =
            (noise(self.seed, self.input_len()), noise(!self.seed, shape.iter().product()));
        let (sums, columns) = (self.reference(&input, &weights), self.groups * self.channels[1]);
        let finish = Finish::new(self.seed, sums.len(), columns);
        let expected: Vec<f64> =
            sums.iter().enumerate().map(|(at, &x)| finish.apply(x, at, at % columns)).collect();
        let (bytes, stages) = (misaligned(&weights), finish.stages());
        let (strides, dilations) = (&self.along(|w| w.stride), &self.along(|w| w.dilation));
        let filters = Filters {
            bytes: &bytes[1..],
            format: Format::F32,
            shape: &shape,
            groups: self.groups,
            strides,
            dilations,
        };
        check(&expected, slack * sum_tolerance(weights.len() / columns.max(1)), |cpu, output| {
            let (bias, epilogue) = (finish.bias(), Epilogue::new(&stages));
            let operands =
                Operands { batch: self.batch, windows: &self.windows, input: &input, bias, epilogue, output };
            if self.transposed {
                TransposedConvolution::new(cpu, filters).unwrap().run(cpu, operands);
            } else {
                let convolution = Convolution::new(cpu, filters, expected_output).unwrap();
                inspect(&convolution);
                convolution.run(cpu, operands);
            }
        });
    }
}

pub(crate) fn case() -> impl Strategy<Value = Case> {
    let pointwise = (1..40usize).prop_map(|input| vec![Window { input, output: input, ..Window::UNIT }]);
    // With whole cache lines of channels, AMX copies a line of a window once for the pixels above one another.
    let shared = (window(20, 3), window(20, 3)).prop_map(|(height, width)| {
        vec![Window { stride: 1, output: height.output * height.stride, ..height }, width]
    });
    let sizes = prop_oneof![
        4 => (vec(window(60, 9), 1), [0..60usize, 0..40usize]),
        4 => (vec(window(12, 4), 2), [1..20usize, 1..20usize]),
        2 => (vec(window(5, 3), 3), [1..6usize, 1..10usize]),
        1 => (vec(window(5, 3), 2), [48..100usize, 60..80usize]),
        1 => (vec(window(20, 30), 1), [30..48usize, 60..80usize]),
        2 => (vec(window(12, 4), 1..3), [8..70usize, 1..5usize]),
        1 => (pointwise, [1..300usize, 1..80usize]),
        2 => (shared, [64..65usize, 1..10usize]),
    ];
    (sizes, 1..3usize, prop_oneof![3 => Just(1usize), 1 => 2..4usize], any::<u64>()).prop_map(
        |((windows, channels), batch, groups, seed)| Case {
            batch,
            groups,
            channels,
            windows,
            transposed: false,
            seed,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn direct(case in case()) {
        case.check(Some(&vec![1; 1 + case.windows.len()]), 1.0, |convolution| assert!(!convolution.is_winograd()));
    }

    #[test]
    fn winograd(
        (kernel, inputs, planned, channels) in prop_oneof![
            ([1..24usize, 1..24usize], [48..60usize, 48..70usize]).prop_map(|(size, c)| (3, size.to_vec(), 96, c)),
            ([1..12usize, 1..12usize], [128..140usize, 96..100usize]).prop_map(|(size, c)| (3, size.to_vec(), 2, c)),
            (1..60usize, [128..140usize, 96..100usize]).prop_map(|(len, c)| (3, vec![len], 2, c)),
            (1..4usize, 1..300usize, [96..100usize, 96..110usize]).prop_map(|(half, len, c)| (2 * half + 1, vec![len], 960, c)),
        ],
        steps in vec((prop_oneof![3 => Just(1usize), 1 => 2..5usize], 0..5usize, 0..3usize), 2),
        batch in 1..3usize,
        seed: u64,
    ) {
        let window = |(&input, &(dilation, pad_before, pad_after)): (&usize, &(usize, usize, usize))| {
            let output = (pad_before + input + pad_after).saturating_sub((kernel - 1) * dilation).max(1);
            Window { input, output, kernel, stride: 1, dilation, pad_before, pad_after }
        };
        let windows: Vec<Window> = inputs.iter().zip(&steps).map(window).collect();
        let case = Case { batch, groups: 1, channels, windows, transposed: false, seed };
        let planned = [vec![1000], case.windows.iter().map(|w| planned * w.dilation).collect()].concat();
        case.check(Some(&planned), 3.0, |convolution| assert!(convolution.is_winograd()));
    }

    #[test]
    fn a_sequence_of_unknown_length_may_be_short_or_long(input in 1..30usize, batch in 1..3usize, seed: u64) {
        let windows = vec![Window { input, output: input, kernel: 3, pad_before: 1, pad_after: 1, ..Window::UNIT }];
        let case = Case { batch, groups: 1, channels: [129, 128], windows, transposed: false, seed };
        case.check(None, 3.0, |convolution| assert!(convolution.is_winograd()));
    }

    #[test]
    fn transposed_in_bands(
        windows in prop_oneof![vec(window(3000, 4), 1), vec(window(70, 3), 2), vec(window(16, 2), 3)],
        channels in [1..12usize, 1..12usize],
        batch in 1..3usize,
        seed: u64,
    ) {
        let windows = windows.iter().map(|w| Window { input: w.output, output: w.input, ..*w }).collect();
        Case { batch, groups: 1, channels, windows, transposed: true, seed }.check(None, 1.0, |_| ());
    }

    #[test]
    fn transposed(mut case in case(), extra in 0..3usize) {
        for window in &mut case.windows {
            (window.input, window.output) = (window.output, window.input + extra);
        }
        Case { transposed: true, ..case }.check(None, 1.0, |_| ());
    }
}
