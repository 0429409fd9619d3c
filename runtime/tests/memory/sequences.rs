//! Building a sequence does not copy it.

use sardonyx::{Options, Tensor};

use crate::compile;
use crate::heap::Heap;

#[test]
fn a_loop_builds_a_sequence_in_linear_space() {
    let heap = Heap::watch();
    let text = "graph(%n: i64[]) {
        %none = SequenceEmpty(dtype=7)
        %y = Loop(%n, _, %none) body(%i: i64[], %go: bool[], %v: sequence<i64>) {
            %w = SequenceInsert(%v, %i)
            return %go, %w
        }
        return %y
    }";
    let session = compile(text, &Options::new());
    let allocated = |trips: i64| {
        let before = heap.total();
        let outputs = session.run([("n", Tensor::scalar(trips))]).unwrap();
        let items = outputs.value("y").unwrap().as_sequence().unwrap();
        assert!(items.iter().map(|item| item.as_tensor().unwrap().to_i64().unwrap()).eq(0..trips));
        heap.total() - before
    };
    assert!(allocated(2048) < 10 * allocated(256));
}
