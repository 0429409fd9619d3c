//! What a user can choose, and which choices go together.

use std::fmt;
use std::str::FromStr;

use sardonyx_ir::{Error, NodeRef, Result, ensure, error};

macro_rules! choices {
    ($(#[$doc:meta])* $name:ident $what:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)+ })
            }
        }

        impl FromStr for $name {
            type Err = Error;
            fn from_str(text: &str) -> Result<Self> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(error!(Options, "there is no {} {text:?}; choose from {}", $what, [$($word),+].join(", "))),
                }
            }
        }
    };
}

choices! {
    /// How a model, or one of its layers, stores and computes.
    Mode "mode" {
        /// Weights in int8 with a scale for each channel; arithmetic in `f32`.
        Weights = "weights",
        /// Matrix products in int8, with the ranges of activations found at run time.
        Dynamic = "dynamic",
        /// Products and convolutions in int8, with the ranges of activations found from samples.
        Static = "static",
        /// The weights of matrix products in int4 with a scale for each block.
        Int4 = "int4",
        /// Weights and arithmetic in `f16`, where that is safe.
        Fp16 = "fp16",
        /// Weights in `bf16`; arithmetic in `f32`.
        Bf16 = "bf16",
        /// The operands of products and convolutions in E4M3, with scales found from samples.
        Fp8 = "fp8",
        /// As [`Fp8`](Self::Fp8), in the variant that AMD's GPUs have.
        Fp8Fnuz = "fp8-fnuz",
    }
}

choices! {
    /// How the range of an activation follows from its values.
    Method "calibration method" {
        /// From the least value to the greatest.
        MinMax = "min-max",
        /// Without the rarest values at either end.
        Percentile = "percentile",
        /// With the least squared error of clipping and rounding together.
        Mse = "mse",
    }
}

impl Mode {
    pub(super) fn is_fp8(self) -> bool {
        matches!(self, Self::Fp8 | Self::Fp8Fnuz)
    }

    pub(super) fn is_half(self) -> bool {
        matches!(self, Self::Fp16 | Self::Bf16)
    }

    /// Whether the mode fixes the ranges of activations, and so cannot do without samples.
    pub fn needs_samples(self) -> bool {
        self == Self::Static || self.is_fp8()
    }

    /// The first opset that has what the mode writes.
    pub(super) fn opset(self) -> i64 {
        match self {
            Self::Int4 | Self::Fp8 | Self::Fp8Fnuz => 21,
            _ => 13,
        }
    }
}

/// How to quantize. An option that is set but would have no effect is an error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// What to make of the layers.
    pub mode: Mode,
    /// How to choose the ranges of activations. By default `Mse`, but `MinMax` for fp8.
    pub method: Option<Method>,
    /// The share of values, in percent, that [`Method::Percentile`] keeps. By default 99.999.
    pub percentile: Option<f64>,
    /// If not empty, the only layers to quantize: operator types or node names, in which `*` is any text.
    pub include: Vec<String>,
    /// Nodes to leave in float, in the same form.
    pub exclude: Vec<String>,
    /// The relative error that no sample may exceed. The most sensitive layers stay in float until none does.
    pub max_error: Option<f64>,
    /// Whether biases make up for the mean error of the rounded weights, as they do if there are samples.
    pub bias_correction: bool,
    /// How much, from 0 to 1, of an activation's outliers moves into the weights. By default 0.5 if there are samples.
    pub smoothing: Option<f64>,
    /// The weights that share an int4 scale. By default 32.
    pub block_size: Option<usize>,
}

impl From<Mode> for Options {
    fn from(mode: Mode) -> Self {
        Self {
            mode,
            method: None,
            percentile: None,
            include: Vec::new(),
            exclude: Vec::new(),
            max_error: None,
            bias_correction: true,
            smoothing: None,
            block_size: None,
        }
    }
}

impl Options {
    pub(super) fn check(&self, has_samples: bool) -> Result<()> {
        let mode = self.mode;
        ensure!(
            has_samples || !mode.needs_samples(),
            Options,
            "the mode {mode} needs calibration samples: give some, or use the mode dynamic or weights, which need none"
        );
        // Each option, whether it is set, whether the mode has a use for it, and whether it needs samples.
        for (option, is_set, applies, needs_samples) in [
            ("a calibration method", self.method.is_some(), mode.needs_samples(), true),
            ("the method mse", self.method == Some(Method::Mse), mode == Mode::Static, true),
            ("an error limit", self.max_error.is_some(), true, true),
            ("turning off bias correction", !self.bias_correction, !mode.is_half(), true),
            ("smoothing", self.smoothing.is_some(), self.can_smooth(), true),
            ("a block size", self.block_size.is_some(), mode == Mode::Int4, false),
        ] {
            ensure!(!is_set || applies, Options, "{option} does not apply to the mode {mode}");
            ensure!(!is_set || !needs_samples || has_samples, Options, "{option} needs calibration samples");
        }
        if let Some(share) = self.percentile {
            ensure!(self.method() == Method::Percentile, Options, "a percentile needs the method percentile");
            ensure!(share > 50.0 && share <= 100.0, Options, "the percentile {share} is not from 50 to 100");
        }
        if let Some(limit) = self.max_error {
            ensure!(
                limit > 0.0 && limit.is_finite(),
                Options,
                "the error limit {limit} is not a positive number"
            );
        }
        if let Some(strength) = self.smoothing {
            ensure!((0.0..=1.0).contains(&strength), Options, "the smoothing {strength} is not from 0 to 1");
        }
        let size = self.block_size();
        let is_valid = size.is_power_of_two() && (16..=256).contains(&size);
        ensure!(is_valid, Options, "the block size {size} is not a power of two from 16 to 256");
        Ok(())
    }

    fn can_smooth(&self) -> bool {
        matches!(self.mode, Mode::Static | Mode::Dynamic)
    }

    pub(super) fn smoothing(&self) -> Option<f64> {
        Some(self.smoothing.unwrap_or(0.5)).filter(|&strength| strength > 0.0 && self.can_smooth())
    }

    pub(super) fn method(&self) -> Method {
        self.method.unwrap_or(if self.mode == Mode::Static { Method::Mse } else { Method::MinMax })
    }

    pub(super) fn block_size(&self) -> usize {
        self.block_size.unwrap_or(32)
    }

    pub(super) fn excludes(&self, node: NodeRef<'_>) -> bool {
        self.exclude.iter().any(|pattern| names(pattern, node))
    }

    pub(super) fn selects(&self, node: NodeRef<'_>) -> bool {
        let is_included = self.include.is_empty() || self.include.iter().any(|pattern| names(pattern, node));
        is_included && !self.excludes(node)
    }
}

/// Whether a pattern is the operator or the name that a node had in the source.
pub(super) fn names(pattern: &str, node: NodeRef<'_>) -> bool {
    pattern == node.origin.operator || matches(pattern, &node.origin.name)
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, last)) = pattern.rsplit_once('*') else { return pattern == name };
    let mut parts = head.split('*');
    let rest = parts.next().and_then(|first| name.strip_prefix(first));
    let rest = rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| rest.ends_with(last))
}
