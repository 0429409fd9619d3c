//! `sardonyx inspect`.

mod dot;
mod drawing;
mod flops;
mod foreign;
mod summary;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use sardonyx::RunOptions;
use serde_json::json;

use self::drawing::Drawing;
use self::summary::Summary;
use crate::engine::{Compiler, Engine};
use crate::flags::Typed;
use crate::inputs::Sizes;
use crate::table::scaled;
use crate::terminal::{self, printable_lines};
use crate::{files, graphs, pages};

/// The longest that the run which sizes a plan's buffers may take.
const SIZING_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sardonyx inspect model.onnx --dim batch=8
  sardonyx inspect model.onnx --html model.html
  sardonyx inspect model.onnx --graph --optimized
  sardonyx inspect model.onnx --dot - | dot -Tsvg > model.svg
  sardonyx inspect model.onnx --plan")]
pub(crate) struct Inspect {
    /// Print the graph as text
    #[arg(long, group = "view", conflicts_with_all = ["dim", "shape"])]
    graph: bool,
    /// Write the graph as a page that can be searched, and needs no network
    #[arg(long, value_name = "FILE", group = "view", conflicts_with = "json")]
    #[arg(value_parser = files::report_path())]
    html: Option<PathBuf>,
    /// Write the graph for Graphviz; `-` is standard output
    #[arg(long, value_name = "FILE", group = "view", conflicts_with_all = ["json", "dim", "shape"])]
    #[arg(value_parser = files::report_path())]
    dot: Option<PathBuf>,
    /// Show the model after optimization, and not as it was loaded
    #[arg(long)]
    optimized: bool,
    /// Print the compiled steps, with their kernels and memory. --device and the like imply it
    #[arg(long, group = "view", conflicts_with = "optimized")]
    plan: bool,
    /// Print the summary, the graph or the plan as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten, next_help_heading = "Engine")]
    engine: Typed<Engine>,
}

impl Inspect {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let is_compiled = self.engine.has_any::<Compiler>();
        let is_drawn = self.graph || self.html.is_some() || self.dot.is_some();
        if self.plan || (is_compiled && !is_drawn && !self.optimized) {
            return self.print_plan(out);
        }
        let is_optimized = self.optimized || is_compiled;
        let mut module = match self.engine.module() {
            Ok(module) => module,
            Err(error) if is_optimized || (self.graph && !self.json) => return Err(error),
            Err(error) => {
                let (summary, drawing) = foreign::describe(&self.engine).ok_or(error)?;
                ensure!(
                    self.sizes.is_empty(),
                    "--dim and --shape need a model whose operators are all supported"
                );
                return self.show(out, || summary, || drawing);
            }
        };
        self.sizes.check(&module.parameters())?;
        if is_optimized {
            graphs::freeze_defaults(&mut module.model_mut().graph, &Vec::new())?;
            module.optimize(&self.engine.options(), None)?;
        }
        if self.graph && !self.json {
            return Ok(writeln!(out, "{}", printable_lines(format_args!("{:#.8}", module.model().graph)))?);
        }
        self.show(out, || Summary::of(&module, &self.sizes), || Drawing::of(&module.model().graph))
    }

    fn show(
        &self,
        out: &mut dyn Write,
        summary: impl FnOnce() -> Summary,
        drawing: impl FnOnce() -> Drawing,
    ) -> Result<()> {
        match (&self.html, &self.dot) {
            (Some(path), _) => {
                let summary = summary();
                let data =
                    json!({ "facts": summary.facts(), "operators": summary.operators, "graphs": drawing() });
                pages::GRAPH.write(path, &self.engine.model, &data)
            }
            (_, Some(path)) if path == Path::new("-") => Ok(out.write_all(dot::of(&drawing())?.as_bytes())?),
            (_, Some(path)) => files::write_bytes(path, dot::of(&drawing())?),
            _ if self.graph => terminal::print_json(out, &drawing()),
            _ if self.json => terminal::print_json(out, &summary()),
            _ => Ok(summary().print(out)?),
        }
    }

    /// Buffers grow to fit a run, so one is made to see their size.
    fn print_plan(&self, out: &mut dyn Write) -> Result<()> {
        let session = self.engine.open()?;
        self.sizes.check(session.inputs())?;
        let run = |inputs| Ok(session.run_with(inputs, &RunOptions::new().timeout(SIZING_TIME)).map(drop)?);
        let sized = self.sizes.generate(session.inputs(), 0).and_then(run);
        if let Err(error) = &sized {
            terminal::note(format_args!(
                "the size of the buffers is not known, since a run on generated inputs failed: {error:#}"
            ));
        }
        let (plan, memory) = (session.plan().to_string(), session.memory());
        let buffers = sized.is_ok().then_some(memory.buffers);
        if self.json {
            let (device, lines) = (session.target().to_string(), plan.lines().collect::<Vec<_>>());
            let report = json!({ "device": device, "plan": lines, "packed_weight_bytes": memory.packed_weights, "buffer_bytes": buffers });
            return terminal::print_json(out, &report);
        }
        write!(
            out,
            "{}\n{} of packed weights",
            printable_lines(plan),
            scaled(memory.packed_weights as u64, "B")
        )?;
        if let Some(bytes) = buffers {
            write!(
                out,
                ", and {} of buffers{}",
                scaled(bytes as u64, "B"),
                summary::at_sizes(session.inputs(), &self.sizes)
            )?;
        }
        Ok(writeln!(out)?)
    }
}
