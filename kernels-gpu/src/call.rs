//! What a kernel's Rust side sees when it turns actual shapes into launches.

use sardonyx_ir::backend::Destination;
use sardonyx_ir::{DType, Error, Lengths, Origin, Result, Tensor, ensure, error};

use crate::arguments::{Argument, Arguments};
use crate::command::{Command, Place};
use crate::functions::Function;
use crate::resources::Driver;
use crate::schedule::Draft;
use crate::{DeviceInfo, Problem, Routine};

/// The most blocks along the first axis of a grid, for any size of block, and along the others.
const MOST_BLOCKS: [usize; 3] = [u32::MAX as usize / 1024, 65535, 65535];

/// A dense row-major tensor on the device. Unless it is a [part](Self::part), it is aligned to 256 bytes.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub(crate) dtype: DType,
    pub(crate) shape: Lengths,
    pub(crate) place: Place,
}

impl Operand {
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len() * self.dtype.size()
    }

    /// The elements from `start` on, under another shape.
    pub(crate) fn part(&self, start: usize, shape: &[usize]) -> Self {
        Self { dtype: self.dtype, shape: shape.into(), place: self.place.advanced(start * self.dtype.size()) }
    }
}

/// An input of a node, wherever it is.
#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub(crate) dtype: DType,
    pub(crate) shape: Lengths,
    pub(crate) device: Option<Place>,
    pub(crate) host: Option<Tensor>,
}

/// One node at one set of shapes, which its operator's rule has accepted. Some output has elements.
pub(crate) struct Call<'a> {
    pub(crate) driver: &'a Driver,
    pub(crate) draft: &'a mut Draft,
    pub(crate) origin: &'a Origin,
    pub(crate) inputs: &'a [Option<Given>],
    pub(crate) destinations: &'a [Destination],
    pub(crate) results: Vec<Option<Operand>>,
}

impl<'a> Call<'a> {
    pub(crate) fn info(&self) -> &'a DeviceInfo {
        self.driver.info()
    }

    pub(crate) fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub(crate) fn output_count(&self) -> usize {
        self.destinations.len()
    }

    /// Whether an optional input is given.
    pub(crate) fn has(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some(_)))
    }

    fn given(&self, index: usize) -> Result<&'a Given> {
        self.inputs
            .get(index)
            .and_then(Option::as_ref)
            .ok_or_else(|| error!(Model, "input {index} is missing"))
    }

    /// The shape of any input, even one that is absorbed.
    pub(crate) fn shape(&self, index: usize) -> Result<&'a [usize]> {
        Ok(&self.given(index)?.shape)
    }

    pub(crate) fn input(&mut self, index: usize) -> Result<Operand> {
        match self.given(index)? {
            Given { dtype, shape, device: Some(place), .. } => {
                Ok(Operand { dtype: *dtype, shape: shape.clone(), place: *place })
            }
            _ => self.table(self.host(index)?),
        }
    }

    pub(crate) fn optional(&mut self, index: usize) -> Result<Option<Operand>> {
        self.has(index).then(|| self.input(index)).transpose()
    }

    /// The elements of an input that the table's entry [reads on the host](crate::table::Entry::reads_on_host).
    pub(crate) fn host(&self, index: usize) -> Result<&'a Tensor> {
        self.given(index)?.host.as_ref().ok_or_else(|| error!(Internal, "input {index} is not on the host"))
    }

    pub(crate) fn optional_host(&self, index: usize) -> Result<Option<&'a Tensor>> {
        self.has(index).then(|| self.host(index)).transpose()
    }

    /// Whether the node has this output and something reads it.
    pub(crate) fn wants(&self, index: usize) -> bool {
        self.destinations.get(index).is_some_and(|destination| destination.wanted)
    }

    /// The type and shape that the operator's rule gave an output.
    pub(crate) fn inferred(&self, index: usize) -> Result<(DType, &'a [usize])> {
        match self.destinations.get(index) {
            Some(Destination { dtype: Some(dtype), shape: Some(shape), .. }) => Ok((*dtype, shape)),
            _ => Err(error!(OutOfMemory, "the result is too large: its size overflows")),
        }
    }

    /// An output, all of whose elements must be written. It shares memory with no input.
    pub(crate) fn output(&mut self, index: usize) -> Result<Operand> {
        let (dtype, shape) = self.inferred(index)?;
        let operand = self.results[index].take().map_or_else(|| self.draft.buffer(dtype, shape), Ok)?;
        Ok(self.results[index].insert(operand).clone())
    }

    /// An output, if it is [wanted](Self::wants).
    pub(crate) fn optional_output(&mut self, index: usize) -> Result<Option<Operand>> {
        self.wants(index).then(|| self.output(index)).transpose()
    }

    /// Makes an output the first bytes of an aligned operand, with no work.
    pub(crate) fn view(&mut self, index: usize, of: &Operand) -> Result<()> {
        let (dtype, shape) = self.inferred(index)?;
        self.results[index] = Some(Operand { dtype, shape: shape.into(), place: of.place });
        Ok(())
    }

    /// A buffer for this node's commands alone, with unspecified contents.
    pub(crate) fn scratch(&mut self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        self.draft.buffer(dtype, shape)
    }

    /// A small tensor that follows from the shapes, uploaded once for them.
    pub(crate) fn table(&mut self, tensor: &Tensor) -> Result<Operand> {
        self.draft.table(tensor)
    }

    /// A `Fault*` to which a kernel can `report` a bad value, which fails the run with this error.
    pub(crate) fn fault(&mut self, complaint: impl Fn(i64) -> Error + Send + Sync + 'static) -> Operand {
        self.draft.fault(self.origin.clone(), Box::new(complaint))
    }

    /// Runs so many blocks of a kernel. The fields are those of its `Arguments`, in order.
    pub(crate) fn launch(
        &mut self,
        function: &Function,
        grid: [usize; 3],
        fields: &[&dyn Argument],
    ) -> Result<()> {
        if grid.contains(&0) {
            return Ok(());
        }
        let fits = grid.iter().zip(MOST_BLOCKS).all(|(&blocks, most)| blocks <= most);
        ensure!(
            fits,
            Unsupported,
            "the kernel {} cannot run on {grid:?} blocks, past {MOST_BLOCKS:?}",
            function.name()
        );
        let mut arguments = Arguments::default();
        fields.iter().for_each(|field| field.append_to(&mut arguments));
        arguments.align(8);
        self.draft.commands.push(Command::Launch {
            function: function.clone(),
            grid: grid.map(|blocks| blocks as u32),
            arguments,
        });
        Ok(())
    }

    /// Runs a kernel that visits so many items with `FOR_EACH`.
    pub(crate) fn launch_over(
        &mut self,
        function: &Function,
        items: usize,
        fields: &[&dyn Argument],
    ) -> Result<()> {
        self.launch(function, [items.div_ceil(function.threads()).min(MOST_BLOCKS[0]), 1, 1], fields)
    }

    /// Copies all of `from` to the start of `to`.
    pub(crate) fn copy(&mut self, to: &Operand, from: &Operand) {
        self.draft.commands.push(Command::Copy { to: to.place, from: from.place, bytes: from.bytes() });
    }

    /// Sets every byte to zero.
    pub(crate) fn clear(&mut self, to: &Operand) {
        self.draft.commands.push(Command::Clear { to: to.place, bytes: to.bytes() });
    }

    /// How one of the device's [libraries](crate::Device::libraries) solves a problem, if it can.
    pub(crate) fn find_routine(&self, library: &str, problem: &Problem) -> Result<Option<Box<dyn Routine>>> {
        self.driver.routine(library, problem)
    }

    pub(crate) fn routine(&mut self, routine: Box<dyn Routine>, operands: &[Operand]) -> Result<()> {
        let workspace = self.scratch(DType::U8, &[routine.workspace_bytes()])?;
        let operands = operands.iter().chain([&workspace]).map(|operand| operand.place).collect();
        self.draft.commands.push(Command::Routine { routine, operands });
        Ok(())
    }
}
