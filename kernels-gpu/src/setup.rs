//! What a kernel's Rust side sees when a node is compiled, before any shape is known.

use std::collections::HashMap;
use std::sync::Arc;

use sardonyx_ir::ValueId;

use crate::cache::hash;
use crate::command::Place;
use crate::memory::lock;
use crate::prelude::*;
use crate::resources::Allocation;
use crate::{DeviceInfo, Gpu, Settings};

/// The weights of one segment.
#[derive(Default)]
pub(crate) struct Weights {
    pub(crate) allocations: Vec<Arc<Allocation>>,
    /// The constants that are on the device as they are.
    plain: HashMap<ValueId, Operand>,
}

impl Weights {
    /// Equal bytes are held once, whichever nodes, segments or plans use them.
    fn upload(&mut self, gpu: &Gpu, tensor: &Tensor) -> Result<Operand> {
        let bytes = tensor.as_bytes()?;
        let key = (hash(bytes), bytes.len());
        let known = lock(&gpu.0.weights).get(&key).and_then(std::sync::Weak::upgrade);
        let allocation = match known {
            Some(allocation) => allocation,
            None => {
                let allocation = Arc::new(gpu.0.pool.allocate(bytes.len())?);
                gpu.0.pool.transfers.upload(allocation.address(), bytes)?;
                let mut weights = lock(&gpu.0.weights);
                // Plans come and go, so the table is cleared of their weights before it grows.
                if weights.len() == weights.capacity() {
                    weights.retain(|_, weight| weight.strong_count() > 0);
                }
                weights.insert(key, Arc::downgrade(&allocation));
                allocation
            }
        };
        let place = Place::Fixed(allocation.address());
        self.allocations.push(allocation);
        Ok(Operand { dtype: tensor.dtype(), shape: tensor.shape().into(), place })
    }

    pub(crate) fn plain(&mut self, gpu: &Gpu, value: ValueId, tensor: &Tensor) -> Result<Place> {
        if !self.plain.contains_key(&value) {
            let operand = self.upload(gpu, tensor)?;
            self.plain.insert(value, operand);
        }
        Ok(self.plain[&value].place)
    }
}

/// One node that is being compiled.
pub(crate) struct Setup<'a> {
    pub(crate) node: NodeRef<'a>,
    pub(crate) gpu: &'a Gpu,
    pub(crate) weights: &'a mut Weights,
    pub(crate) absorbed: Vec<usize>,
    pub(crate) offers: Vec<Box<dyn Emit>>,
    /// Of the code of all its kernels, so that a change to one is tuned again.
    pub(crate) code_hash: u128,
}

impl<'a> Setup<'a> {
    pub(crate) fn info(&self) -> &'a DeviceInfo {
        self.gpu.info()
    }

    pub(crate) fn settings(&self) -> Settings {
        self.gpu.0.settings
    }

    /// The names of the vendor's libraries for products or for convolutions.
    pub(crate) fn libraries(&self, is_convolution: bool) -> Vec<&'static str> {
        self.gpu.0.pool.driver.libraries(is_convolution)
    }

    pub(crate) fn input_type(&self, index: usize) -> Result<DType> {
        self.node.graph().dtype(self.node.required(index)?)
    }

    pub(crate) fn output_type(&self, index: usize) -> Result<DType> {
        self.node.graph().dtype(self.node.outputs[index])
    }

    /// Declares a kernel. All are compiled together, each distinct text once.
    pub(crate) fn function(&mut self, source: Source) -> Function {
        let function = self.gpu.0.functions.declare(source);
        self.code_hash = self.code_hash.rotate_left(1) ^ function.hash();
        function
    }

    /// Puts a tensor on the device for as long as the node lives.
    pub(crate) fn upload(&mut self, tensor: &Tensor) -> Result<Operand> {
        self.weights.upload(self.gpu, tensor)
    }

    /// Takes an input if it is a constant, which then is not uploaded as it is, nor available from [`Call::input`].
    pub(crate) fn absorb(&mut self, index: usize) -> Option<&'a Tensor> {
        self.node.constant(index).inspect(|_| self.absorbed.push(index))
    }

    /// Adds a candidate beside the portable way. The tuner checks it against that on the device, and times both.
    pub(crate) fn offer(&mut self, candidate: impl Emit) {
        self.offers.push(Box::new(candidate));
    }
}
