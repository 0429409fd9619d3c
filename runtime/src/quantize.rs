//! Sessions as what the quantizer calibrates with.

use sardonyx_ir::Graph;
use sardonyx_optimizer::quantize::{Executable, Runner, Sample};

use crate::{Model, Options, Result, Session, Value};

impl Runner for Options {
    fn load(&self, graph: Graph) -> Result<Box<dyn Executable + '_>> {
        Ok(Box::new(Session::new(Model::new(graph), self)?))
    }
}

impl Executable for Session {
    fn execute(&self, sample: &Sample) -> Result<Vec<Value>> {
        Ok(self.run(sample.iter().map(|(name, value)| (name, value)))?.into_values())
    }
}
