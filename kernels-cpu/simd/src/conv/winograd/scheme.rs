//! The sizes of Winograd tiles, and the choice between them and direct convolution.

use crate::Isa;
use crate::conv::filters::Geometry;
use crate::gemm::plan::MAX_DEPTH;

/// The size of a tile along the last two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::conv) struct Scheme {
    /// The inputs, and so the products.
    pub(super) points: [usize; 2],
    pub(super) outputs: [usize; 2],
}

/// Gives `$then` the schemes, each as its points and outputs down and then across. Larger ones lose too much
/// precision.
macro_rules! with_schemes {
    ($then:ident) => {
        $then!((4, 2, 4, 2), (6, 4, 6, 4), (1, 1, 4, 2), (1, 1, 8, 6), (1, 1, 8, 4), (1, 1, 8, 2))
    };
}
pub(super) use with_schemes;

// Costs are counted in vector multiply-adds.
/// Bringing one vector of one point to or from a tile.
const TRANSFORM_COST: f64 = 9.0;
/// Starting and storing one vector of sums.
const SUM_COST: f64 = 8.0;
/// The bytes of weights that main memory delivers in the time of one multiply-add.
const BYTES_PER_COST: f64 = 2.5;
/// The share of the direct cost that a scheme must stay under, to be worth its larger weights.
const WORTHWHILE: f64 = 0.85;

/// The tiles of `outputs` along an axis. A dilated axis is several interleaved ones, each with tiles of its own.
pub(super) fn tile_count(len: usize, outputs: usize, dilation: usize) -> usize {
    let span = outputs.saturating_mul(dilation);
    len / span * dilation + dilation.min(len % span)
}

impl Scheme {
    /// The cheapest scheme for `images` of `size`, unless direct convolution does about as well.
    ///
    /// It may add up to `room` bytes to the weights. The number of threads has no say, so that it cannot change a result.
    pub(in crate::conv) fn choose(
        isa: Isa,
        geometry: &Geometry,
        images: usize,
        size: [usize; 2],
        room: usize,
    ) -> Option<Self> {
        let Geometry { axes, groups, channels, kernel, strides, dilations } = *geometry;
        if axes > 2
            || groups > 1
            || strides != [1; 3]
            || channels[0] > MAX_DEPTH
            || channels.iter().any(|&c| c < isa.lanes())
        {
            return None;
        }
        let [inputs, outputs] = channels.map(|channels| channels.div_ceil(isa.lanes()) as f64);
        let products = |count: f64, rows: f64, depth: usize| {
            let arithmetic = count * rows * outputs * (depth as f64 + SUM_COST);
            let traffic = count * (depth * channels[1] * size_of::<f32>()) as f64 / BYTES_PER_COST;
            // They overlap, but not fully.
            arithmetic.hypot(traffic)
        };
        let tiles = |tile: [usize; 2]| {
            let along = |axis: usize| tile_count(size[axis], tile[axis], dilations[1 + axis]) as f64;
            images as f64 * along(0) * along(1)
        };
        let cost = |scheme: &Self| {
            let (points, tiles) = (scheme.point_count() as f64, tiles(scheme.outputs));
            products(points, tiles, channels[0]) + points * tiles * (inputs + outputs) * TRANSFORM_COST
        };
        macro_rules! list {
            ($(($nh:literal, $mh:literal, $nw:literal, $mw:literal)),*) => {
                [$(Self { points: [$nh, $nw], outputs: [$mh, $mw] }),*]
            };
        }
        let direct = products(1.0, tiles([1, 1]), geometry.taps() * channels[0]);
        let growth = |scheme: &Self| {
            (scheme.point_count() - geometry.taps()) * channels[0] * channels[1] * size_of::<f32>()
        };
        let fits = |scheme: &Self| [1, scheme.taps(0), scheme.taps(1)] == kernel && growth(scheme) <= room;
        let fitting = with_schemes!(list).into_iter().filter(fits);
        fitting.min_by(|a, b| cost(a).total_cmp(&cost(b))).filter(|best| cost(best) < WORTHWHILE * direct)
    }

    pub(super) fn taps(self, axis: usize) -> usize {
        self.points[axis] - self.outputs[axis] + 1
    }

    pub(super) fn point_count(self) -> usize {
        self.points[0] * self.points[1]
    }
}
