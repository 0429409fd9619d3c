//! The most that a model may ask for.

mod scope;
mod vectors;

use std::str::FromStr;

pub use scope::Account;
pub(crate) use scope::{Charge, admit_expansion, admit_repetition};
pub use vectors::{collected, filled, reserve};

use crate::{DType, Error, Result, bail, ensure, error};

/// Each level of calls or subgraphs takes stack space, of which a thread may have only 2 MiB.
const GREATEST_DEPTH: usize = 128;
const UNITS: [(&str, u32); 4] = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];

/// The most that a model may ask for. Past a limit, the error names it.
///
/// The defaults are above any real use. For a stranger's model, set the sizes to what you can spare.
///
/// ```
/// let mut limits: sardonyx_ir::Limits = "tensor_bytes=256MiB,rank=8".parse()?;
/// limits.run_bytes = 1 << 30;
/// # Ok::<(), sardonyx_ir::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one computed tensor: 64 GiB.
    pub tensor_bytes: u64,
    /// The size of all the tensors that one run holds on the host at once, apart from inputs and weights: 256 GiB.
    pub run_bytes: u64,
    /// How much a model's constants may grow by being computed ahead: 4 GiB. Past it, a node is left to each run, and
    /// a sparse or repeated constant is refused.
    pub fold_bytes: u64,
    /// The axes of a weight or a result: 64.
    pub rank: usize,
    /// The levels of subgraphs within subgraphs: 32. It can be raised to 128.
    pub subgraph_depth: usize,
    /// The levels of functions that call functions: 64. It can be raised to 128, and recursion is always refused.
    pub call_depth: usize,
    /// The nodes of an ONNX model once its functions are inlined: 16,777,216.
    pub nodes: u64,
}

impl Limits {
    const DEFAULT: Self = Self {
        tensor_bytes: 64 << 30,
        run_bytes: 256 << 30,
        fold_bytes: 4 << 30,
        rank: 64,
        subgraph_depth: 32,
        call_depth: 64,
        nodes: 1 << 24,
    };

    /// The limits in force on this thread: those of the innermost [`apply`](Self::apply), or else the defaults.
    pub fn current() -> Self {
        scope::limits()
    }

    /// Calls `body` with these limits on all that it reads, builds and optimizes on this thread.
    ///
    /// A session that is made within keeps them, unless its options have their own.
    pub fn apply<T, E: From<Error>>(self, body: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.check()?;
        scope::within(self, None, body)
    }

    fn check(&self) -> Result<()> {
        for (name, depth) in [("subgraph_depth", self.subgraph_depth), ("call_depth", self.call_depth)] {
            ensure!(
                depth <= GREATEST_DEPTH,
                Options,
                "the limit {name} is {depth}, but the stack has room for {GREATEST_DEPTH} at most"
            );
        }
        Ok(())
    }

    pub(crate) fn admit_rank(&self, rank: usize) -> Result<()> {
        ensure!(rank <= self.rank, "a tensor would have {rank} axes, over the limit rank={}", self.rank);
        Ok(())
    }

    pub(crate) fn admit_tensor(&self, dtype: DType, shape: &[usize], bytes: u64) -> Result<()> {
        ensure!(
            bytes <= self.tensor_bytes,
            OutOfMemory,
            "{dtype}{shape:?} is too large: it needs {bytes} bytes, over the limit tensor_bytes={}",
            size(self.tensor_bytes)
        );
        Ok(())
    }

    /// An empty tensor takes no memory, but a kernel may loop over its other axes, which `span` multiplies.
    pub(crate) fn admit_empty(&self, dtype: DType, shape: &[usize], span: u64) -> Result<()> {
        ensure!(
            span <= self.tensor_bytes,
            OutOfMemory,
            "{dtype}{shape:?} is too large: it is empty, but its other axes span {span} bytes, over the limit tensor_bytes={}",
            size(self.tensor_bytes)
        );
        Ok(())
    }

    pub(crate) fn admit_depth(&self, Depth { subgraphs, calls }: Depth) -> Result<()> {
        for (what, depth, name, most) in [
            ("subgraphs", subgraphs, "subgraph_depth", self.subgraph_depth),
            ("calls of functions", calls, "call_depth", self.call_depth),
        ] {
            ensure!(depth <= most, Model, "{what} are nested too deeply for the limit {name}={most}");
        }
        Ok(())
    }

    pub(crate) fn admit_nodes(&self, nodes: u64) -> Result<()> {
        ensure!(
            nodes <= self.nodes,
            Model,
            "the model is too large: with its functions inlined it has at least {nodes} nodes, over the limit nodes={}",
            self.nodes
        );
        Ok(())
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Reads changes to the defaults, as in `run_bytes=2GiB,rank=8`.
impl FromStr for Limits {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut limits = Self::DEFAULT;
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let (name, value) = (name.trim(), value.trim());
            match name {
                "tensor_bytes" => limits.tensor_bytes = parse_size(name, value)?,
                "run_bytes" => limits.run_bytes = parse_size(name, value)?,
                "fold_bytes" => limits.fold_bytes = parse_size(name, value)?,
                "rank" => limits.rank = parse_count(name, value)?,
                "subgraph_depth" => limits.subgraph_depth = parse_count(name, value)?,
                "call_depth" => limits.call_depth = parse_count(name, value)?,
                "nodes" => limits.nodes = parse_count(name, value)?,
                _ => bail!(
                    Options,
                    "there is no limit {name:?}; the limits are tensor_bytes, run_bytes, fold_bytes, rank, \
                     subgraph_depth, call_depth and nodes"
                ),
            }
        }
        limits.check().map(|()| limits)
    }
}

fn parse_count<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| error!(Options, "the limit {name} must be a whole number, not {text:?}"))
}

fn parse_size(name: &str, text: &str) -> Result<u64> {
    let unit = UNITS.iter().find_map(|&(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (number, shift) = unit.unwrap_or((text, 0));
    number.trim_end().parse::<u64>().ok().and_then(|number| number.checked_mul(1 << shift)).ok_or_else(|| {
        error!(
            Options,
            "the limit {name} must be a whole number of bytes, KiB, MiB, GiB or TiB, not {text:?}"
        )
    })
}

/// A size as [`parse_size`] reads it.
fn size(bytes: u64) -> String {
    match UNITS.iter().find(|(_, shift)| bytes > 0 && bytes.trailing_zeros() >= *shift) {
        Some((unit, shift)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}

/// How many subgraphs and calls of functions lie around a node.
#[derive(Clone, Copy, Default)]
pub(crate) struct Depth {
    pub(crate) subgraphs: usize,
    pub(crate) calls: usize,
}

impl Depth {
    pub(crate) fn in_subgraph(self) -> Result<Self> {
        Self { subgraphs: self.subgraphs + 1, ..self }.admitted()
    }

    pub(crate) fn in_call(self) -> Result<Self> {
        Self { calls: self.calls + 1, ..self }.admitted()
    }

    fn admitted(self) -> Result<Self> {
        Limits::current().admit_depth(self).map(|()| self)
    }
}
