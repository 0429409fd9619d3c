//! One module of a program, which `sardonyx.Module` and `sardonyx.Operation` wrap.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sardonyx::{DType, Instruction, InstructionKind, Operation, Shape};

use crate::custom::Operator;
use crate::error::OrRaise;
use crate::input::Input;
use crate::output::read_only;
use crate::program::Program;
use crate::types::{self, Dimension, attributes_to_python, fact_to_python, ports_to_python, with_attribute};

#[pyclass(frozen, eq, hash, from_py_object, module = "sardonyx._native")]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Handle(Instruction);

fn handles(instructions: Vec<Instruction>) -> Vec<Handle> {
    instructions.into_iter().map(Handle).collect()
}

#[derive(FromPyObject)]
enum Callee {
    Named(String),
    Custom(Operator),
}

/// A program's modules are never removed, so a position stays good.
#[pyclass(frozen, module = "sardonyx._native")]
pub(crate) struct Module {
    program: Py<Program>,
    index: usize,
}

impl Module {
    pub(crate) fn new(program: Py<Program>, index: usize) -> Self {
        Self { program, index }
    }

    pub(crate) fn cloned(&self, py: Python<'_>) -> PyResult<sardonyx::Module> {
        self.read(py, |module| Ok(module.clone()))
    }

    fn read<T>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&sardonyx::Module) -> sardonyx::Result<T>,
    ) -> PyResult<T> {
        read(&self.program.try_borrow(py)?.0.modules()[self.index]).or_raise()
    }

    fn edit<T>(
        &self,
        py: Python<'_>,
        edit: impl FnOnce(&mut sardonyx::Module) -> sardonyx::Result<T>,
    ) -> PyResult<T> {
        let name = self.name(py)?;
        self.program.try_borrow_mut(py)?.0.module_mut(&name).and_then(edit).or_raise()
    }
}

fn shape(dtype: DType, dimensions: Vec<Dimension>) -> Shape {
    Shape::new(dtype, dimensions.into_iter().map(|dimension| dimension.0))
}

#[pymethods]
impl Module {
    fn name(&self, py: Python<'_>) -> PyResult<String> {
        self.read(py, |module| Ok(module.name().to_owned()))
    }

    fn text(&self, py: Python<'_>) -> PyResult<String> {
        self.read(py, |module| Ok(module.to_string()))
    }

    /// A program whose main module is a copy of this one.
    fn to_program(&self, py: Python<'_>) -> PyResult<Program> {
        Ok(Program(self.cloned(py)?.into()))
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        ports_to_python(py, &self.read(py, |module| Ok(module.parameters()))?)
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        ports_to_python(py, &self.read(py, |module| Ok(module.outputs()))?)
    }

    fn returns(&self, py: Python<'_>) -> PyResult<Vec<Handle>> {
        self.read(py, |module| Ok(handles(module.returns())))
    }

    fn operations(&self, py: Python<'_>) -> PyResult<Vec<Handle>> {
        self.read(py, |module| Ok(handles(module.instructions())))
    }

    fn sort(&self, py: Python<'_>) -> PyResult<()> {
        self.edit(py, |module| {
            module.sort();
            Ok(())
        })
    }

    fn contains(&self, py: Python<'_>, handle: Handle) -> PyResult<bool> {
        self.read(py, |module| Ok(module.contains(handle.0)))
    }

    /// The operator, or `Parameter` or `Literal`, and the name.
    fn identity(&self, py: Python<'_>, handle: Handle) -> PyResult<(String, Option<String>)> {
        self.read(py, |module| {
            let name = module.source_name(handle.0)?.map(str::to_owned);
            Ok(match module.kind(handle.0)? {
                InstructionKind::Operation(operation) => (operation.name().to_owned(), name),
                InstructionKind::Parameter(name) => ("Parameter".to_owned(), Some(name)),
                _ => ("Literal".to_owned(), name),
            })
        })
    }

    fn attributes<'py>(&self, py: Python<'py>, handle: Handle) -> PyResult<Bound<'py, PyDict>> {
        match self.read(py, |module| module.kind(handle.0))? {
            InstructionKind::Operation(operation) => attributes_to_python(py, operation.attributes()),
            _ => Ok(PyDict::new(py)),
        }
    }

    fn literal<'py>(&self, py: Python<'py>, handle: Handle) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.read(py, |module| module.kind(handle.0))? {
            InstructionKind::Literal(tensor) => read_only(py, &tensor).map(Some),
            _ => Ok(None),
        }
    }

    fn type_of<'py>(&self, py: Python<'py>, handle: Handle) -> PyResult<Bound<'py, PyAny>> {
        fact_to_python(py, &self.read(py, |module| module.fact(handle.0).cloned())?)
    }

    fn arguments(&self, py: Python<'_>, handle: Handle) -> PyResult<Vec<Option<Handle>>> {
        Ok(self
            .read(py, |module| module.arguments(handle.0))?
            .into_iter()
            .map(|given| given.map(Handle))
            .collect())
    }

    fn captures(&self, py: Python<'_>, handle: Handle) -> PyResult<Vec<Handle>> {
        self.read(py, |module| module.captures(handle.0)).map(handles)
    }

    fn results(&self, py: Python<'_>, handle: Handle) -> PyResult<Vec<Handle>> {
        self.read(py, |module| module.results(handle.0)).map(handles)
    }

    fn users(&self, py: Python<'_>, handle: Handle) -> PyResult<Vec<Handle>> {
        self.read(py, |module| module.users(handle.0)).map(handles)
    }

    /// A program for a copy of each module that an operation runs.
    fn modules(&self, py: Python<'_>, handle: Handle) -> PyResult<Vec<Program>> {
        Ok(self
            .read(py, |module| module.modules(handle.0))?
            .into_iter()
            .map(|module| Program(module.into()))
            .collect())
    }

    fn add_parameter(
        &self,
        py: Python<'_>,
        name: &str,
        #[pyo3(from_py_with = types::dtype)] dtype: DType,
        dimensions: Vec<Dimension>,
    ) -> PyResult<Handle> {
        self.edit(py, |module| module.add_parameter(name, &shape(dtype, dimensions))).map(Handle)
    }

    fn add_allocation(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = types::dtype)] dtype: DType,
        dimensions: Vec<Dimension>,
    ) -> PyResult<Handle> {
        self.edit(py, |module| module.add_allocation(&shape(dtype, dimensions))).map(Handle)
    }

    fn add_literal(&self, value: &Bound<'_, PyAny>) -> PyResult<Handle> {
        let tensor = Input::new(value, None)?.into_tensor()?;
        self.edit(value.py(), |module| Ok(Handle(module.add_literal(tensor))))
    }

    fn add(
        &self,
        operator: Callee,
        arguments: Vec<Option<Handle>>,
        attributes: &Bound<'_, PyDict>,
        results: Option<usize>,
        modules: Vec<Bound<'_, Self>>,
        captures: Vec<Handle>,
    ) -> PyResult<Handle> {
        let py = attributes.py();
        let mut operation = match operator {
            Callee::Named(name) => Operation::new(&name),
            Callee::Custom(operator) => Operation::custom(operator.shared()),
        };
        for (name, value) in attributes {
            operation = with_attribute(operation, name.extract()?, &value)?;
        }
        let operation = results.into_iter().fold(operation, Operation::results);
        let arguments = arguments.into_iter().map(|given| given.map(|handle| handle.0));
        let modules: Vec<_> =
            modules.iter().map(|module| module.get().cloned(py)).collect::<PyResult<_>>()?;
        let (modules, captures): (Vec<_>, Vec<_>) =
            (modules.iter().collect(), captures.iter().map(|handle| handle.0).collect());
        self.edit(py, |module| module.add_instruction_with_modules(operation, arguments, &modules, &captures))
            .map(Handle)
    }

    fn add_return(&self, py: Python<'_>, name: &str, handle: Handle) -> PyResult<()> {
        self.edit(py, |module| module.add_return(name, handle.0))
    }

    fn replace(&self, py: Python<'_>, old: Handle, new: Handle) -> PyResult<()> {
        self.edit(py, |module| module.replace(old.0, new.0))
    }

    fn erase(&self, py: Python<'_>, handle: Handle) -> PyResult<()> {
        self.edit(py, |module| module.erase(handle.0))
    }
}
