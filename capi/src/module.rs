//! Building, walking and changing a module.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use sardonyx::ir::{bail, error};
use sardonyx::{InstructionKind, Operation, Result};

use crate::boundary::{Buffer, item};
use crate::program::Program;
use crate::shape::Shape;
use crate::tensor::Tensor;

/// An instruction's number. 0 is an argument that is left out.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Instruction(u64);

#[repr(i32)]
pub(crate) enum Kind {
    Parameter = 0,
    Literal = 1,
    Operation = 2,
}

/// The instructions that C has been given. Each program has a range of its own, so another's numbers are refused.
pub(crate) struct Numbering {
    first: u64,
    instructions: Vec<sardonyx::Instruction>,
    numbers: HashMap<sardonyx::Instruction, Instruction>,
}

impl Numbering {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            first: NEXT.fetch_add(1 << 32, Ordering::Relaxed),
            instructions: Vec::new(),
            numbers: HashMap::new(),
        }
    }

    fn number(&mut self, instruction: sardonyx::Instruction) -> Instruction {
        *self.numbers.entry(instruction).or_insert_with(|| {
            self.instructions.push(instruction);
            Instruction(self.first + self.instructions.len() as u64 - 1)
        })
    }

    fn find(&self, Instruction(number): Instruction) -> Result<sardonyx::Instruction> {
        let position = usize::try_from(number.wrapping_sub(self.first)).ok();
        let found = position.and_then(|position| self.instructions.get(position).copied());
        found.ok_or_else(|| error!(Options, "{number} is not an instruction of this program"))
    }
}

pub(crate) struct Module {
    program: Program,
    /// Modules are only ever added, whereas a name may change.
    position: usize,
}

impl Module {
    pub(crate) fn find(program: &Program, name: Option<&str>) -> Result<Self> {
        let (all, _) = &*program.lock();
        let module = name.map_or(Ok(all.main()), |name| all.module(name))?;
        let position = all.modules().iter().take_while(|other| other.name() != module.name()).count();
        Ok(Self { program: program.clone(), position })
    }

    pub(crate) fn snapshot(&self) -> sardonyx::Module {
        self.program.lock().0.modules()[self.position].clone()
    }

    pub(crate) fn with<T>(
        &self,
        body: impl FnOnce(&mut sardonyx::Module, &Numbering) -> Result<T>,
    ) -> Result<T> {
        let (program, numbering) = &mut *self.program.lock();
        let name = program.modules()[self.position].name().to_owned();
        body(program.module_mut(&name)?, numbering)
    }

    fn add(
        &self,
        body: impl FnOnce(&mut sardonyx::Module, &Numbering) -> Result<sardonyx::Instruction>,
    ) -> Result<Instruction> {
        let instruction = self.with(body)?;
        Ok(self.program.lock().1.number(instruction))
    }

    fn list<T: Into<Option<sardonyx::Instruction>>>(
        &self,
        buffer: Buffer<Instruction>,
        body: impl FnOnce(&mut sardonyx::Module, &Numbering) -> Result<Vec<T>>,
    ) -> Result<usize> {
        let instructions = self.with(body)?;
        let (_, numbering) = &mut *self.program.lock();
        let number =
            |item: T| item.into().map_or(Instruction(0), |instruction| numbering.number(instruction));
        Ok(buffer.fill(instructions.into_iter().map(number).collect()))
    }

    fn kind(&self, instruction: Instruction) -> Result<InstructionKind> {
        self.with(|module, numbers| module.kind(numbers.find(instruction)?))
    }
}

api!(
    /// Adds a parameter after the others.
    #[gives(instruction)]
    fn sardonyx_module_add_parameter(module: &mut Module, name: &str, shape: &Shape) -> Result<Instruction> {
        module.add(|module, _| module.add_parameter(name, shape.ranked()?))
    }

    /// Adds a constant. Wrapped memory is copied.
    #[gives(instruction)]
    fn sardonyx_module_add_literal(module: &mut Module, tensor: &Tensor) -> Result<Instruction> {
        module.add(|module, _| Ok(module.add_literal(tensor.to_engine()?.to_host()?)))
    }

    /// Adds a tensor of zeros that takes no room in the program, for an operator to fill.
    #[gives(instruction)]
    fn sardonyx_module_add_allocation(module: &mut Module, shape: &Shape) -> Result<Instruction> {
        module.add(|module, _| module.add_allocation(shape.ranked()?))
    }

    /// Adds an operation, infers its shapes and gives its first result. An argument of 0 is left out.
    #[gives(instruction)]
    fn sardonyx_module_add_instruction(
        module: &mut Module,
        operation: &Operation,
        #[count(argument_count)] arguments: Vec<Instruction>,
    ) -> Result<Instruction> {
        add_operation(module, operation, &arguments, &[], &[])
    }

    /// Likewise for an operation that runs modules, such as If or Loop. They are copied as they are now, and their
    /// last parameters receive the captures.
    #[gives(instruction)]
    fn sardonyx_module_add_instruction_with_modules(
        module: &mut Module,
        operation: &Operation,
        #[count(argument_count)] arguments: Vec<Instruction>,
        #[count(module_count)] modules: Vec<&Module>,
        #[count(capture_count)] captures: Vec<Instruction>,
    ) -> Result<Instruction> {
        let modules: Vec<_> = modules.into_iter().map(Module::snapshot).collect();
        add_operation(module, operation, &arguments, &Vec::from_iter(&modules), &captures)
    }

    /// Returns an instruction's value under a name, after what is returned already.
    fn sardonyx_module_add_return(module: &mut Module, name: &str, instruction: Instruction) -> Result<()> {
        module.with(|module, numbers| module.add_return(name, numbers.find(instruction)?))
    }

    /// Makes what reads an instruction read its replacement, apart from what that is computed from.
    fn sardonyx_module_replace(
        module: &mut Module,
        instruction: Instruction,
        replacement: Instruction,
    ) -> Result<()> {
        module.with(|module, numbers| {
            module.replace(numbers.find(instruction)?, numbers.find(replacement)?)?;
            module.sort();
            Ok(())
        })
    }

    /// Removes an instruction that nothing reads.
    fn sardonyx_module_erase(module: &mut Module, instruction: Instruction) -> Result<()> {
        module.with(|module, numbers| module.erase(numbers.find(instruction)?))
    }

    /// Lists the parameters, literals and operations, each after its arguments.
    #[gives(count)]
    fn sardonyx_module_instructions(
        module: &Module,
        #[count(capacity)] list: Buffer<Instruction>,
    ) -> Result<usize> {
        module.list(list, |module, _| Ok(module.instructions()))
    }

    /// Lists what is returned.
    #[gives(count)]
    fn sardonyx_module_returns(
        module: &Module,
        #[count(capacity)] list: Buffer<Instruction>,
    ) -> Result<usize> {
        module.list(list, |module, _| Ok(module.returns()))
    }

    /// The name of what is returned at a position.
    #[gives(name)]
    fn sardonyx_module_return_name(module: &Module, index: usize) -> Result<String> {
        module.with(|module, _| Ok(item(&module.outputs(), index)?.name().to_owned()))
    }

    /// Lists what an instruction reads, with 0 for an argument that is left out.
    #[gives(count)]
    fn sardonyx_instruction_arguments(
        module: &Module,
        instruction: Instruction,
        #[count(capacity)] list: Buffer<Instruction>,
    ) -> Result<usize> {
        module.list(list, |module, numbers| module.arguments(numbers.find(instruction)?))
    }

    /// Lists the last of those arguments, which the last parameters of the instruction's modules receive.
    #[gives(count)]
    fn sardonyx_instruction_captures(
        module: &Module,
        instruction: Instruction,
        #[count(capacity)] list: Buffer<Instruction>,
    ) -> Result<usize> {
        module.list(list, |module, numbers| module.captures(numbers.find(instruction)?))
    }

    /// How many modules an instruction runs, such as the two branches of an If.
    #[gives(count)]
    fn sardonyx_instruction_module_count(module: &Module, instruction: Instruction) -> Result<usize> {
        module.with(|module, numbers| Ok(module.modules(numbers.find(instruction)?)?.len()))
    }

    /// A copy of one, in a program of its own.
    #[gives(copy)]
    fn sardonyx_instruction_module(
        module: &Module,
        instruction: Instruction,
        index: usize,
    ) -> Result<Module> {
        let modules = module.with(|module, numbers| module.modules(numbers.find(instruction)?))?;
        Module::find(&Program::new(item(&modules, index)?.clone().into()), None)
    }

    /// Lists all the results of the operation that an instruction is one of.
    #[gives(count)]
    fn sardonyx_instruction_results(
        module: &Module,
        instruction: Instruction,
        #[count(capacity)] list: Buffer<Instruction>,
    ) -> Result<usize> {
        module.list(list, |module, numbers| module.results(numbers.find(instruction)?))
    }

    /// Lists the operations that read an instruction, once for each use.
    #[gives(count)]
    fn sardonyx_instruction_users(
        module: &Module,
        instruction: Instruction,
        #[count(capacity)] list: Buffer<Instruction>,
    ) -> Result<usize> {
        module.list(list, |module, numbers| module.users(numbers.find(instruction)?))
    }

    /// The shape of an instruction that gives a tensor.
    #[gives(shape)]
    fn sardonyx_instruction_shape(module: &Module, instruction: Instruction) -> Result<Shape> {
        module.with(|module, numbers| {
            let instruction = numbers.find(instruction)?;
            Shape::of(module.fact(instruction)?, module.shape(instruction).ok())
        })
    }

    /// What an instruction is.
    #[gives(kind)]
    fn sardonyx_instruction_kind(module: &Module, instruction: Instruction) -> Result<Kind> {
        Ok(match module.kind(instruction)? {
            InstructionKind::Parameter(_) => Kind::Parameter,
            InstructionKind::Literal(_) => Kind::Literal,
            _ => Kind::Operation,
        })
    }

    /// The name that an instruction had in a model file, or "".
    #[gives(name)]
    fn sardonyx_instruction_source_name(module: &Module, instruction: Instruction) -> Result<String> {
        module.with(|module, numbers| {
            Ok(module.source_name(numbers.find(instruction)?)?.unwrap_or("").to_owned())
        })
    }

    /// The name of a parameter.
    #[gives(name)]
    fn sardonyx_instruction_parameter(module: &Module, instruction: Instruction) -> Result<String> {
        let InstructionKind::Parameter(name) = module.kind(instruction)? else {
            bail!(Options, "the instruction is not a parameter");
        };
        Ok(name)
    }

    /// The value of a literal.
    #[gives(tensor)]
    fn sardonyx_instruction_literal(module: &Module, instruction: Instruction) -> Result<Tensor> {
        let InstructionKind::Literal(tensor) = module.kind(instruction)? else {
            bail!(Options, "the instruction is not a literal");
        };
        Tensor::new(tensor)
    }

    /// The operation of any other instruction, with the attributes that differ from their defaults.
    #[gives(operation)]
    fn sardonyx_instruction_operation(module: &Module, instruction: Instruction) -> Result<Operation> {
        let InstructionKind::Operation(operation) = module.kind(instruction)? else {
            bail!(Options, "the instruction is not an operation");
        };
        Ok(operation)
    }
);

fn add_operation(
    module: &Module,
    operation: &Operation,
    arguments: &[Instruction],
    modules: &[&sardonyx::Module],
    captures: &[Instruction],
) -> Result<Instruction> {
    module.add(|module, numbers| {
        let optional =
            |&argument: &Instruction| (argument.0 != 0).then(|| numbers.find(argument)).transpose();
        let arguments: Vec<_> = arguments.iter().map(optional).collect::<Result<_>>()?;
        let captures: Vec<_> =
            captures.iter().map(|&capture| numbers.find(capture)).collect::<Result<_>>()?;
        module.add_instruction_with_modules(operation.clone(), arguments, modules, &captures)
    })
}
