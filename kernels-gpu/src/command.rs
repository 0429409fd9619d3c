//! Work for a stream, on buffers that have no addresses yet.

use sardonyx_ir::Result;

use crate::arguments::Arguments;
use crate::functions::Function;
use crate::resources::Stream;
use crate::{Address, Direction, Routine};

/// Where elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Among the weights.
    Fixed(Address),
    /// In the schedule's buffer of this number, so many bytes in.
    Buffer(usize, usize),
}

impl Place {
    pub(crate) fn address(self, buffers: &[Address]) -> Address {
        match self {
            Self::Fixed(address) => address,
            Self::Buffer(buffer, offset) => buffers[buffer] + offset as Address,
        }
    }

    pub(crate) fn buffer(self) -> Option<usize> {
        if let Self::Buffer(buffer, _) = self { Some(buffer) } else { None }
    }

    pub(crate) fn advanced(self, bytes: usize) -> Self {
        match self {
            Self::Fixed(address) => Self::Fixed(address + bytes as Address),
            Self::Buffer(buffer, offset) => Self::Buffer(buffer, offset + bytes),
        }
    }
}

pub(crate) enum Command {
    Launch { function: Function, grid: [u32; 3], arguments: Arguments },
    Copy { to: Place, from: Place, bytes: usize },
    Clear { to: Place, bytes: usize },
    Routine { routine: Box<dyn Routine>, operands: Vec<Place> },
}

impl Command {
    /// The buffers that it reads or writes.
    pub(crate) fn buffers(&self) -> impl Iterator<Item = usize> {
        let places = match self {
            Self::Launch { arguments, .. } => arguments.places().collect(),
            Self::Copy { to, from, .. } => vec![*to, *from],
            Self::Clear { to, .. } => vec![*to],
            Self::Routine { operands, .. } => operands.clone(),
        };
        places.into_iter().filter_map(Place::buffer)
    }

    pub(crate) fn is_capturable(&self) -> bool {
        !matches!(self, Self::Routine { routine, .. } if !routine.is_capturable())
    }

    pub(crate) fn enqueue(&self, stream: &Stream, buffers: &[Address]) -> Result<()> {
        match self {
            Self::Launch { function, grid, arguments } => stream.launch(
                function.module()?,
                *grid,
                function.threads() as u32,
                &arguments.resolve(buffers),
            ),
            Self::Copy { to, from, bytes } => {
                stream.copy(to.address(buffers), from.address(buffers), *bytes, Direction::Within)
            }
            Self::Clear { to, bytes } => stream.fill(to.address(buffers), 0, *bytes),
            Self::Routine { routine, operands } => {
                stream.call(&**routine, &Vec::from_iter(operands.iter().map(|place| place.address(buffers))))
            }
        }
    }
}
