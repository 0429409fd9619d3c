//! The geometry of a window that slides along one axis.

use std::ops::Range;

/// One spatial axis of a pooling or a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The positions of the input, without padding.
    pub input: usize,
    /// The positions of the output. Windows may reach beyond the padding, as in ONNX's ceiling mode.
    pub output: usize,
    /// The taps of the window.
    pub kernel: usize,
    /// The distance between consecutive windows.
    pub stride: usize,
    /// The distance between consecutive taps.
    pub dilation: usize,
    /// The padding before the input.
    pub pad_before: usize,
    /// The padding after the input.
    pub pad_after: usize,
}

impl Window {
    /// An axis of one position, which changes nothing.
    pub const UNIT: Self =
        Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pad_before: 0, pad_after: 0 };

    /// `windows` preceded by unit axes, after checking them and the lengths of the channels-last tensors.
    pub(crate) fn checked<const RANK: usize>(
        windows: &[Self],
        batch: usize,
        channels: usize,
        input: &[f32],
        output: &[f32],
    ) -> [Self; RANK] {
        Self::checked_between(windows, batch, [channels; 2], [input.len(), output.len()])
    }

    /// Like [`checked`](Self::checked), with the channels and the lengths of the input and of the output.
    pub(crate) fn checked_between<const RANK: usize>(
        windows: &[Self],
        batch: usize,
        channels: [usize; 2],
        [input, output]: [usize; 2],
    ) -> [Self; RANK] {
        assert!(windows.len() <= RANK, "at most {RANK} spatial axes are possible, got {}", windows.len());
        let mut all = [Self::UNIT; RANK];
        all[RANK - windows.len()..].copy_from_slice(windows);
        for window in windows {
            assert!(window.kernel.min(window.stride).min(window.dilation) > 0, "{window:?} has a step of 0");
            assert!(
                window.reach().is_some_and(|reach| reach <= isize::MAX as usize),
                "{window:?} is too large"
            );
        }
        let len = |channels, size: fn(Self) -> usize| {
            crate::element_count(&[batch, channels, crate::element_count(&all.map(size))?])
        };
        let (expected, found) =
            ((len(channels[0], |w| w.input), len(channels[1], |w| w.output)), (Some(input), Some(output)));
        assert_eq!(found, expected, "the tensors are not {batch} of {channels:?} channels along {windows:?}");
        all
    }

    /// Whether each output is the input at the same position.
    pub(crate) fn is_identity(&self) -> bool {
        self.kernel == 1 && self.stride == 1 && self.pad_before == 0 && self.input == self.output
    }

    /// A bound on every position that the methods compute.
    fn reach(self) -> Option<usize> {
        let span =
            self.output.checked_mul(self.stride)?.checked_add(self.kernel.checked_mul(self.dilation)?)?;
        [self.input, self.pad_before, self.pad_after].into_iter().try_fold(span, usize::checked_add)
    }

    /// The input position of a tap of window `at`. It wraps in the padding before the input.
    #[inline(always)]
    pub fn position(&self, at: usize, tap: usize) -> usize {
        (at * self.stride + tap * self.dilation).wrapping_sub(self.pad_before)
    }

    /// The taps of window `at` that fall on the input.
    #[inline(always)]
    pub fn taps(&self, at: usize) -> Range<usize> {
        self.taps_before(at, self.pad_before)..self.taps_before(at, self.pad_before + self.input)
    }

    /// How many taps of window `at` fall on the input or its padding.
    #[inline(always)]
    pub fn padded_taps(&self, at: usize) -> usize {
        self.taps_before(at, self.pad_before + self.input + self.pad_after)
    }

    /// How many taps of window `at` come before a position of the padded input.
    #[inline(always)]
    fn taps_before(&self, at: usize, position: usize) -> usize {
        let distance = position.saturating_sub(at * self.stride);
        self.kernel.min(if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) })
    }
}
