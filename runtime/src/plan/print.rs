//! A plan as text, for people.

use std::fmt;

use super::{Operand, Plan, Source, Work};

impl Plan {
    fn write(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let inputs =
            self.inputs.iter().map(|input| input.register().map_or("_".into(), |_| input.to_string()));
        writeln!(f, "{:indent$}plan({}) with {} buffers {{", "", list(inputs), self.slots)?;
        for step in &self.steps {
            let targets = step.outputs.iter().map(|target| match target.slot {
                Some(slot) => format!("%{} in ${slot}", target.register),
                None => format!("%{}", target.register),
            });
            let what =
                if let Work::Offloaded(..) = step.work { "gpu".into() } else { step.op.kind().to_string() };
            write!(f, "{:indent$}  {} = {what}({})", "", list(targets), list(&step.inputs))?;
            match &step.work {
                Work::Offloaded(segment, _) => {
                    writeln!(f, " {{\n{segment:inner$}{:indent$}  }}", "", inner = indent + 4)?
                }
                Work::Kernel(kernel) => writeln!(f, " by {}", kernel.name())?,
                Work::Control(regions) => {
                    writeln!(f)?;
                    regions.iter().try_for_each(|region| region.write(f, indent + 4))?;
                }
            }
        }
        writeln!(f, "{:indent$}  return {}\n{:indent$}}}", "", list(&self.outputs), "")
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.source, &self.fact) {
            (_, None) => f.write_str("_"),
            (Source::Nowhere, Some(fact)) => write!(f, "packed {fact}"),
            (Source::Constant(_), Some(fact)) => write!(f, "{fact}"),
            (Source::Register(register), Some(fact)) => write!(f, "%{register}: {fact}"),
        }
    }
}
