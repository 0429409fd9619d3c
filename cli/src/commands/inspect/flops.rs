//! The arithmetic of a model, from its shapes alone.

use std::fmt;

use sardonyx::ir::{Graph, Lengths, NodeRef, OpKind};
use sardonyx::{Fact, Module};

use crate::graphs;
use crate::inputs::Sizes;
use crate::table::{counted, scaled};

/// The multiplications and additions of products, convolutions and attention.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(super) struct Flops {
    count: u64,
    /// The nodes that are left out, because their shapes or their loops' trips depend on the data.
    uncounted_nodes: usize,
}

impl Flops {
    /// `None` if the model is not valid at these sizes.
    pub(super) fn of(module: &Module, sizes: &Sizes) -> Option<Self> {
        let mut graph = module.model().graph.clone();
        for (index, port) in module.parameters().iter().enumerate() {
            if let Some(shape) = sizes.of(port) {
                graph.set_input_fact(index, &Fact::new(port.fact().ty.clone(), shape));
            }
        }
        graphs::freeze_defaults(&mut graph, &Vec::new()).ok()?;
        graph.infer_all().ok()?;
        Some(Self::of_graph(&graph, false))
    }

    fn of_graph(graph: &Graph, is_repeated: bool) -> Self {
        graph.nodes().map(|node| Self::of_node(node, is_repeated)).fold(Self::default(), |sum, more| Self {
            count: sum.count.saturating_add(more.count),
            uncounted_nodes: sum.uncounted_nodes + more.uncounted_nodes,
        })
    }

    fn of_node(node: NodeRef<'_>, is_repeated: bool) -> Self {
        let regions = node
            .regions
            .iter()
            .map(|region| Self::of_graph(region, is_repeated || node.op.kind() != OpKind::If));
        if let Some(dearest) = regions.max() {
            return dearest;
        }
        // An operator that counts nothing even for these is not a product.
        let ones = Lengths::from_slice(&[1; 4]);
        if node.op.multiply_adds(&vec![ones.clone(); node.operands().len()], &ones) == 0 {
            return Self::default();
        }
        let shape = |operand: &Option<_>| {
            operand.map_or(Some(Lengths::new()), |value| node.graph().fact(value).fixed_shape())
        };
        let operands: Option<Vec<_>> = node.operands().iter().map(shape).collect();
        match operands.zip(shape(&Some(node.output()))).filter(|_| !is_repeated) {
            Some((operands, result)) => Self {
                count: node.op.multiply_adds(&operands, &result).saturating_mul(2),
                uncounted_nodes: 0,
            },
            None => Self { count: 0, uncounted_nodes: 1 },
        }
    }
}

impl fmt::Display for Flops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flops = scaled(self.count, "FLOP");
        match self.uncounted_nodes {
            0 => f.write_str(&flops),
            count => write!(f, "{flops} and {} of unknown size,", counted(count, "product")),
        }
    }
}
