//! Which kernels compute each operator.

use std::borrow::Cow;
use std::sync::LazyLock;

use sardonyx_ir::OpKind;
use sardonyx_ir::ops::Variant;

use crate::DeviceInfo;
use crate::prelude::*;

/// One way to compute a node: the Rust side of one or more kernels.
pub(crate) trait Emit: Send + Sync + 'static {
    /// Adds the commands that compute every output that is wanted.
    fn emit(&self, call: &mut Call<'_>) -> Result<()>;

    /// The algorithm, for plans and profiles. The candidates for one node have different names.
    fn name(&self) -> Cow<'static, str> {
        let path = std::any::type_name::<Self>();
        path.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(path).into()
    }

    /// Whether a further candidate takes these shapes. The portable way takes all.
    fn accepts(&self, _call: &Call<'_>) -> bool {
        true
    }

    /// The value with which the tuner fills an input of wide integers.
    fn sample(&self, _call: &Call<'_>, _input: usize) -> Result<i64> {
        Ok(0)
    }
}

type Prepare = Box<dyn Fn(&mut Setup<'_>) -> Result<Box<dyn Emit>> + Send + Sync>;

/// How an operator gets its kernels.
pub(crate) struct Entry {
    pub(crate) prepare: Prepare,
    supports: fn(NodeRef<'_>, &DeviceInfo) -> bool,
    pub(crate) host_inputs: &'static [usize],
}

impl Entry {
    /// Limits the kernels to some nodes. The others are decomposed, or run on the CPU.
    pub(crate) fn only_if(&mut self, supports: fn(NodeRef<'_>, &DeviceInfo) -> bool) -> &mut Self {
        self.supports = supports;
        self
    }

    /// Names the inputs whose elements the shape rule or [`Call::host`] reads, such as axes and pads.
    pub(crate) fn reads_on_host(&mut self, inputs: &'static [usize]) -> &mut Self {
        self.host_inputs = inputs;
        self
    }
}

/// The entries, by operator.
pub(crate) struct Table(Vec<Option<Entry>>);

impl Table {
    /// Enters an operator. `prepare` returns the portable way, and may [offer](Setup::offer) others.
    pub(crate) fn add<O: Variant>(
        &mut self,
        prepare: fn(&O, &mut Setup<'_>) -> Result<Box<dyn Emit>>,
    ) -> &mut Entry {
        let mismatch = || error!(Internal, "a kernel is entered under the wrong operator");
        self.enter(O::KIND, move |setup| prepare(O::of(&setup.node.get().op).ok_or_else(mismatch)?, setup))
    }

    /// Enters an operator by kind, for kernels that serve a whole family.
    pub(crate) fn enter(
        &mut self,
        kind: OpKind,
        prepare: impl Fn(&mut Setup<'_>) -> Result<Box<dyn Emit>> + Send + Sync + 'static,
    ) -> &mut Entry {
        self.0[kind as usize].insert(Entry {
            prepare: Box::new(prepare),
            supports: |_, _| true,
            host_inputs: &[],
        })
    }

    pub(crate) fn of_kind(kind: OpKind) -> Option<&'static Entry> {
        static TABLE: LazyLock<Table> = LazyLock::new(|| {
            let mut table = Table(OpKind::ALL.iter().map(|_| None).collect());
            crate::custom::register(&mut table);
            crate::operators::register(&mut table);
            crate::products::register(&mut table);
            table
        });
        TABLE.0[kind as usize].as_ref()
    }

    /// The entry for a node, all of whose values must be tensors of fixed-size elements.
    pub(crate) fn find(node: NodeRef<'_>, info: &DeviceInfo) -> Option<&'static Entry> {
        let mut values = node.inputs.iter().flatten().chain(&node.outputs);
        let is_plain =
            values.all(|&value| node.graph().fact(value).dtype().is_some_and(|dtype| dtype != DType::String));
        Self::of_kind(node.op.kind()).filter(|entry| is_plain && (entry.supports)(node, info))
    }
}
