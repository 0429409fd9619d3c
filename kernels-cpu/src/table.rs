//! Which kernel computes each operator.

use std::borrow::Cow;
use std::sync::LazyLock;

use sardonyx_ir::OpKind;
use sardonyx_ir::ops::Variant;

use crate::prelude::*;
use crate::widen::Widened;

/// A kernel. For an operator that needs no preparation, the operator's own struct is one.
///
/// The methods are those of [`sardonyx_ir::backend::Kernel`].
pub(crate) trait Compute: Send + Sync + 'static {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()>;

    fn name(&self) -> Cow<'static, str> {
        let path = std::any::type_name::<Self>();
        path.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(path).into()
    }

    fn absorbs(&self, _input: usize) -> bool {
        false
    }

    fn view_of(&self) -> Option<usize> {
        None
    }

    fn weight_bytes(&self) -> usize {
        0
    }
}

type Compile = Box<dyn Fn(NodeRef<'_>, &Cpu) -> Result<Box<dyn Compute>> + Send + Sync>;

/// How an operator gets its kernel.
pub(crate) struct Entry {
    compile: Compile,
    supports: fn(NodeRef<'_>) -> bool,
    takes_halves: bool,
}

impl Entry {
    /// Passes `f16` and `bf16` tensors as they are. By default the kernel reads and writes them as `f32`.
    pub(crate) fn takes_halves(&mut self) -> &mut Self {
        self.takes_halves = true;
        self
    }

    /// Limits the kernel to some nodes. The others are decomposed.
    pub(crate) fn only_if(&mut self, supports: fn(NodeRef<'_>) -> bool) -> &mut Self {
        self.supports = supports;
        self
    }

    pub(crate) fn compile(&self, node: NodeRef<'_>, cpu: &Cpu) -> Result<Box<dyn Compute>> {
        let kernel = (self.compile)(node, cpu)?;
        let read = (0..node.inputs.len()).filter(|&index| !kernel.absorbs(index));
        let mut values = read.filter_map(|index| node.input(index)).chain(node.outputs.iter().copied());
        let has_halves = values.any(|value| node.graph().fact(value).dtype().is_some_and(DType::is_half));
        Ok(if has_halves && !self.takes_halves { Box::new(Widened(kernel)) } else { kernel })
    }
}

/// The entries, by operator.
pub(crate) struct Table(Vec<Option<Entry>>);

impl Table {
    /// Enters an operator that is its own kernel.
    pub(crate) fn direct<O: Variant + Compute>(&mut self) -> &mut Entry {
        self.compiled(|op: &O, _, _| Ok(Box::new(op.clone())))
    }

    /// Enters an operator whose kernel is prepared from the node, for instance by packing its constant operands.
    pub(crate) fn compiled<O: Variant>(
        &mut self,
        compile: fn(&O, NodeRef<'_>, &Cpu) -> Result<Box<dyn Compute>>,
    ) -> &mut Entry {
        let mismatch = || error!(Internal, "a kernel is entered under the wrong operator");
        self.enter(
            O::KIND,
            Box::new(move |node, cpu| compile(O::of(&node.get().op).ok_or_else(mismatch)?, node, cpu)),
        )
    }

    /// Enters an operator by kind, for kernels that serve a whole family.
    pub(crate) fn enter(&mut self, kind: OpKind, compile: Compile) -> &mut Entry {
        self.0[kind as usize].insert(Entry { compile, supports: |_| true, takes_halves: false })
    }

    pub(crate) fn of_kind(kind: OpKind) -> Option<&'static Entry> {
        static TABLE: LazyLock<Table> = LazyLock::new(|| {
            let mut table = Table(OpKind::ALL.iter().map(|_| None).collect());
            crate::register(&mut table);
            table
        });
        TABLE.0[kind as usize].as_ref()
    }

    pub(crate) fn find(node: NodeRef<'_>) -> Option<&'static Entry> {
        Self::of_kind(node.op.kind()).filter(|entry| (entry.supports)(node))
    }
}
