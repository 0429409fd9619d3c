//! Ensembles of decision trees.

use super::{
    PostTransform, classifier_types, float_result, ints_or_strings, labels_and_scores, matrix, samples,
};
use crate::ops::prelude::*;

keywords! {
    /// How the trees' votes for one target are combined.
    Aggregate { Average = "AVERAGE", Sum = "SUM", Min = "MIN", Max = "MAX" }
}

attributes! {
    /// Branches and leaves in one list, each known by its tree and an id. A tree's root is its first node.
    TreeNodes {
        base_values: Vec<f32> = Vec::new(),
        base_values_as_tensor: Option<Tensor> = None,
        nodes_falsenodeids: Vec<i64>,
        nodes_featureids: Vec<i64>,
        nodes_hitrates: Vec<f32> = Vec::new(),
        nodes_hitrates_as_tensor: Option<Tensor> = None,
        nodes_missing_value_tracks_true: Vec<i64> = Vec::new(),
        nodes_modes: Vec<String>,
        nodes_nodeids: Vec<i64>,
        nodes_treeids: Vec<i64>,
        nodes_truenodeids: Vec<i64>,
        nodes_values: Vec<f32> = Vec::new(),
        nodes_values_as_tensor: Option<Tensor> = None,
        post_transform: PostTransform = PostTransform::None,
    }
}

operator! {
    /// Sums the trees' votes for each class, and picks the best. Two classes may share one score.
    TreeEnsembleClassifier(ML, since 1, inputs 1..=1) {
        nodes: TreeNodes,
        class_ids: Vec<i64>,
        class_nodeids: Vec<i64>,
        class_treeids: Vec<i64>,
        class_weights: Vec<f32> = Vec::new(),
        class_weights_as_tensor: Option<Tensor> = None,
        classlabels_int64s: Vec<i64> = Vec::new(),
        classlabels_strings: Vec<String> = Vec::new(),
    }
}

impl TreeEnsembleClassifier {
    /// The labels.
    pub fn labels(&self) -> Result<Tensor> {
        ints_or_strings("the labels", &self.classlabels_int64s, &self.classlabels_strings)
    }
}

impl Operator for TreeEnsembleClassifier {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        classifier_types(operands, &self.labels()?)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let classes = self.classlabels_int64s.len() + self.classlabels_strings.len();
        Ok(labels_and_scores(samples(operands, None)?, classes))
    }
}

operator! {
    /// Combines the trees' votes for each target.
    TreeEnsembleRegressor(ML, since 1, inputs 1..=1) {
        nodes: TreeNodes,
        aggregate_function: Aggregate = Aggregate::Sum,
        n_targets: Option<usize> = None,
        target_ids: Vec<i64>,
        target_nodeids: Vec<i64>,
        target_treeids: Vec<i64>,
        target_weights: Vec<f32> = Vec::new(),
        target_weights_as_tensor: Option<Tensor> = None,
    }
}

impl Operator for TreeEnsembleRegressor {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        float_result(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(matrix(samples(operands, None)?, self.n_targets.unwrap_or(1)).into())
    }
}

operator! {
    /// Combines the trees' votes for each target. Branches and leaves are listed apart, and known by position.
    TreeEnsemble(ML, since 5, inputs 1..=1) {
        aggregate_function: usize = 1,
        leaf_targetids: Vec<i64>,
        leaf_weights: Tensor,
        /// The set of each branch that tests membership, each followed by NaN.
        membership_values: Option<Tensor> = None,
        n_targets: Option<usize> = None,
        nodes_falseleafs: Vec<i64>,
        nodes_falsenodeids: Vec<i64>,
        nodes_featureids: Vec<i64>,
        nodes_hitrates: Option<Tensor> = None,
        nodes_missing_value_tracks_true: Vec<i64> = Vec::new(),
        nodes_modes: Tensor,
        nodes_splits: Tensor,
        nodes_trueleafs: Vec<i64>,
        nodes_truenodeids: Vec<i64>,
        post_transform: usize = 0,
        tree_roots: Vec<i64>,
    }
}

impl TreeEnsemble {
    /// What `aggregate_function` and `post_transform` stand for.
    pub fn functions(&self) -> Result<(Aggregate, PostTransform)> {
        fn numbered<T: Copy>(name: &str, number: usize, choices: &[T]) -> Result<T> {
            let unknown =
                || error!(Model, "attribute `{name}` is {number}, but must be below {}", choices.len());
            choices.get(number).copied().ok_or_else(unknown)
        }
        use {Aggregate as A, PostTransform as P};
        let transforms = [P::None, P::Softmax, P::Logistic, P::SoftmaxZero, P::Probit];
        Ok((
            numbered("aggregate_function", self.aggregate_function, &[A::Average, A::Sum, A::Min, A::Max])?,
            numbered("post_transform", self.post_transform, &transforms)?,
        ))
    }
}

impl Operator for TreeEnsemble {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        self.functions()?;
        Ok(smallvec![operands.float_dtype([0])?.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(matrix(samples(operands, None)?, self.n_targets.unwrap_or(1)).into())
    }
}
