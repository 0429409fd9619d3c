//! Finding every tensor of a model.

use crate::{AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto};

/// The tensors of a model, wherever they are nested.
#[derive(Default)]
pub(crate) struct Tensors<'a> {
    pub(crate) dense: Vec<&'a mut TensorProto>,
    /// The values and indices of sparse tensors.
    sparse_parts: Vec<&'a mut TensorProto>,
}

impl<'a> Tensors<'a> {
    pub(crate) fn of(model: &'a mut ModelProto) -> Self {
        let mut found = Self::default();
        let training = model.training_info.iter_mut();
        let training = training.flat_map(|info| info.initialization.iter_mut().chain(&mut info.algorithm));
        model.graph.iter_mut().chain(training).for_each(|graph| found.graph(graph));
        for function in &mut model.functions {
            let of_nodes = function.node.iter_mut().flat_map(|node| &mut node.attribute);
            function
                .attribute_proto
                .iter_mut()
                .chain(of_nodes)
                .for_each(|attribute| found.attribute(attribute));
        }
        found
    }

    pub(crate) fn all(self) -> impl Iterator<Item = &'a mut TensorProto> {
        self.dense.into_iter().chain(self.sparse_parts)
    }

    fn graph(&mut self, graph: &'a mut GraphProto) {
        self.dense.extend(&mut graph.initializer);
        graph.sparse_initializer.iter_mut().for_each(|sparse| self.sparse(sparse));
        graph
            .node
            .iter_mut()
            .flat_map(|node| &mut node.attribute)
            .for_each(|attribute| self.attribute(attribute));
    }

    fn attribute(&mut self, attribute: &'a mut AttributeProto) {
        let AttributeProto { t, tensors, sparse_tensor, sparse_tensors, g, graphs, .. } = attribute;
        self.dense.extend(t.iter_mut().chain(tensors));
        sparse_tensor.iter_mut().chain(sparse_tensors).for_each(|sparse| self.sparse(sparse));
        g.iter_mut().chain(graphs).for_each(|graph| self.graph(graph));
    }

    fn sparse(&mut self, sparse: &'a mut SparseTensorProto) {
        self.sparse_parts.extend(sparse.values.iter_mut().chain(&mut sparse.indices));
    }
}
