//! The list of operators, which makes [`Op`] and [`OpKind`].

use super::declare::operators;
use super::kind::Entry;
use super::*;

operators! {
    // Elementwise maths and casts.

    // Reductions.

    // Quantization.

    // Shapes and data movement.

    // Indexing.

    // Containers, strings and random numbers.

    // Products, convolution, pooling and normalization.

    // Lowered forms.

    // Attention and recurrence.

    // Images and signals.

    // Classical machine learning.

    // Control flow.
    If Loop Scan SequenceMap
}
