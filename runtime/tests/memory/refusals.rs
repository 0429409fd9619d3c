//! Whichever large allocation of a run fails, the run gives an error and the session goes on.

use sardonyx::{ErrorKind, Options, Tensor};

use crate::heap::Heap;
use crate::{compile, floats};

/// Each makes `%y` from `%x`, which is `f32[1, 4, 96, 96]`.
const PROGRAMS: &[&str] = &[
    "%y = MatMul(%x, %x)",
    "%d = Cast(%x, to=11)  %y = MatMul(%d, f64[96, 2]{1})",
    "%h = Cast(%x, to=10)  %y = Softmax(%h)",
    "%y = Attention(%x, %x, %x)",
    "%y = Conv(%x, f32[8, 4, 3, 3]{0.5}, pads=[1, 1, 1, 1])",
    "%y = ConvTranspose(%x, f32[4, 2, 2, 2]{0.5}, strides=[2, 2])",
    "%q = QuantizeLinear(%x, f32[]{0.01}, u8[]{128})  %y = MatMulInteger(%q, %q)",
    "%l = Reshape(%x, i64[3]{1, 1, -1})  %y = LpPool(%l, kernel_shape=[2])",
    "%l = Reshape(%x, i64[1]{-1})  %y = Resize(%l, _, f32[1]{2})",
    r#"%l = Reshape(%x, i64[1]{-1})  %y = Resize(%l, _, f32[1]{2}, mode="linear")"#,
    "%g = Reshape(%x, i64[4]{1, 2, -1, 2})  %y = GridSample(%x, %g)",
    "%l = Reshape(%x, i64[4]{2, 64, -1, 1})  %y = DFT(%l, _, i64[]{1})",
    "%l = Reshape(%x, i64[1]{-1})  %v, %y = TopK(%l, i64[1]{9000})",
    "%l = Reshape(%x, i64[2]{2, -1})  %y = ArgMax(%l)",
    "%l = Reshape(%x, i64[2]{2, -1})  %y = CumSum(%l, i64[]{0})",
    "%l = Reshape(%x, i64[2]{2, -1})  %y = ReduceLogSumExp(%l, i64[1]{0})",
    "%l = Reshape(%x, i64[2]{-1, 2})  %o, %y = LayerNormalization(%l, f32[2]{1})",
    "%l = Reshape(%x, i64[3]{-1, 2, 2})  %y = Det(%l)",
    "%y = NonZero(%x)",
    "%v, %f, %y = Unique(%x)",
    "%i = Cast(%x, to=6)  %y = GatherElements(%x, %i, axis=2)",
    r#"%i = Cast(%x, to=6)  %y = ScatterElements(%x, %i, %x, axis=2, reduction="add")"#,
    "%y = OneHot(%x, i64[]{2}, f32[2]{0, 1})",
    "%r = RandomUniformLike(%x)  %y = Less(%r, f32[]{2})",
    "%y = Cast(%x, to=8)",
    "%l = Reshape(%x, i64[3]{4, -1, 4})  %y = GRU(%l, f32[1, 12, 4]{0.1}, f32[1, 12, 4]{0.1})",
    "%l = Reshape(%x, i64[2]{-1, 24})  %s = SplitToSequence(%l)  %y = ConcatFromSequence(%s, axis=1)",
    "%y = Loop(i64[]{600}, _) body(%i: i64[], %go: bool[]) { return %go, %i }",
];

#[test]
fn a_failed_allocation_is_an_error() {
    let (heap, mut scratch_refusals) = (Heap::watch(), 0);
    let x = floats(&[1, 4, 96, 96], 1);
    for program in PROGRAMS {
        let text = format!("graph(%x: f32[1, 4, h, w]) {{ {program} return %y }}");
        let new = || compile(&text, &Options::new().threads(2));
        let expected = new().run([("x", &x)]).unwrap().into_values();
        // A failure that is not handled aborts the process, and this says where.
        eprintln!("{program}");
        for grants in 0.. {
            let session = new();
            session.release_buffers();
            // A new thread has no scratch memory yet.
            let run = |x: &Tensor| std::thread::scope(|scope| scope.spawn(|| session.run([("x", x)])).join());
            match heap.rationed(grants, || run(&x)).unwrap() {
                Ok(outputs) => {
                    assert!(grants > 0 && outputs.into_values() == expected, "{program}");
                    break;
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{program}: {error}");
                    assert!(error.message().contains("cannot allocate"), "{program}: {error}");
                    scratch_refusals += usize::from(error.message().contains("scratch"));
                }
            }
            assert!(session.run([("x", &x)]).unwrap().into_values() == expected, "{program}");
        }
    }
    assert!(scratch_refusals > 0);
}
