//! The weights of a convolution as a model holds them.

use super::MAX_AXES;
use crate::gemm::{Format, MatrixBytes};

/// Weights in ONNX's layout, and the attributes that decide how they are packed.
#[derive(Clone, Copy, Debug)]
pub struct Filters<'a> {
    /// Little-endian values in row-major order, at any alignment.
    pub bytes: &'a [u8],
    /// The format of the values.
    pub format: Format,
    /// Two axes of channels, the first spanning all groups, and then the kernel.
    pub shape: &'a [usize],
    /// The number of groups of channels that are convolved apart.
    pub groups: usize,
    /// One for each axis of the kernel.
    pub strides: &'a [usize],
    /// One for each axis of the kernel.
    pub dilations: &'a [usize],
}

/// All that is fixed about a convolution. Missing axes come first and have size one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub(super) axes: usize,
    pub(super) groups: usize,
    /// The input and the output channels of one group.
    pub(super) channels: [usize; 2],
    pub(super) kernel: [usize; MAX_AXES],
    pub(super) strides: [usize; MAX_AXES],
    pub(super) dilations: [usize; MAX_AXES],
}

impl Geometry {
    pub(super) fn taps(&self) -> usize {
        self.kernel.iter().product()
    }
}

impl<'a> Filters<'a> {
    /// The geometry, with the channels in the order of `shape`. Panics if the fields do not agree.
    pub(super) fn geometry(&self) -> Geometry {
        let Self { shape, groups, .. } = *self;
        let [first, second, ref kernel @ ..] = *shape else {
            panic!("filters of shape {shape:?} lack channels")
        };
        assert!(groups > 0 && first.is_multiple_of(groups), "{first} channels are not {groups} groups");
        let bytes = crate::element_count(shape).and_then(|count| count.checked_mul(self.format.size()));
        assert_eq!(Some(self.bytes.len()), bytes, "the filters' bytes are not of shape {shape:?}");
        let [kernel, strides, dilations] = [kernel, self.strides, self.dilations].map(|sizes| {
            let suits = sizes.len() == kernel.len() && sizes.len() <= MAX_AXES && !sizes.contains(&0);
            assert!(suits, "{sizes:?} is not a positive size for each of up to {MAX_AXES} axes of {shape:?}");
            let mut all = [1; MAX_AXES];
            all[MAX_AXES - sizes.len()..].copy_from_slice(sizes);
            all
        });
        Geometry {
            axes: shape.len() - 2,
            groups,
            channels: [first / groups, second],
            kernel,
            strides,
            dilations,
        }
    }

    /// The matrix that starts `offset` values in.
    pub(super) fn matrix(&self, offset: usize, shape: [usize; 2], strides: [usize; 2]) -> MatrixBytes<'a> {
        let bytes = self.bytes.get(offset * self.format.size()..).unwrap_or(&[]);
        MatrixBytes::strided(bytes, self.format, shape, strides)
    }
}

/// Every index of `shape`, in row-major order.
pub(super) fn indices(shape: [usize; MAX_AXES]) -> impl Iterator<Item = [usize; MAX_AXES]> {
    let [depth, height, width] = shape;
    (0..depth * height * width).map(move |at| [at / width / height, at / width % height, at % width])
}
