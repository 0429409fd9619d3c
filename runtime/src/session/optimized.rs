//! The optimizer's work for a session, on its own.

use super::engine::Engine;
use crate::optimizer::Report;
use crate::{Module, Options, Result};

impl Module {
    /// Rewrites the graph as a session with these options does, stopping after `step_limit` [steps](Report::steps).
    ///
    /// The result runs at [`Level::None`](crate::Level::None) on the same target. It may hold that target's own
    /// operators, which ONNX cannot. After an error the graph may be rewritten in part.
    #[doc(hidden)]
    pub fn optimize(&mut self, options: &Options, step_limit: Option<usize>) -> Result<Report> {
        Engine::new(options)?.optimize_until(&mut self.model.graph, step_limit)
    }
}
