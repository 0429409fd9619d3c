//! `sardonyx run`.

mod summary;
mod top;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sardonyx::{Outputs, Session};
use serde::Serialize;

use crate::engine::positive;
use crate::files::Format;
use crate::files::json::{Json, Object};
use crate::files::labels::Labels;
use crate::inputs::Samples;
use crate::table::counted;
use crate::terminal::{self, ACCENT, Progress, paint, printable};
use crate::workload::Workload;

/// How many classes `--labels` alone shows.
const USUAL_TOP: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sardonyx run resnet50.onnx -i cat.jpg --normalize imagenet --top 5 --labels imagenet.txt
  sardonyx run model.onnx -i ids=101,2023,102 -i mask=mask.npy --json
  sardonyx run model.onnx --inputs in.npz --outputs out.safetensors
  sardonyx run model.onnx -i photos/ --outputs results/ --format json")]
pub(crate) struct Run {
    /// Write an .npz, .npy, .safetensors, .json or .pb file, or a folder/ [default: print a summary]
    #[arg(short, long, value_name = "PATH")]
    outputs: Option<PathBuf>,
    /// The format to write [default: from the path; npz for a folder of samples]
    #[arg(long, requires = "outputs")]
    format: Option<Format>,
    /// Print the N highest scores of each float output, with their classes
    #[arg(long, value_name = "N", value_parser = positive())]
    top: Option<usize>,
    /// The names of the classes: one on each line, CSV or JSON. It implies --top 5
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Print the outputs or the top classes as JSON, on one line for each sample
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    workload: Workload,
}

/// What is printed of one run.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Shown<'a> {
    Outputs(Object<'a, Json<'a>>),
    Top(Object<'a, top::Ranking<'a>>),
    Error(String),
}

#[derive(Serialize)]
struct Line<'a> {
    sample: &'a str,
    #[serde(flatten)]
    shown: Shown<'a>,
}

impl Run {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let labels = self.labels.as_deref().map(Labels::read).transpose()?;
        let session = self.workload.engine.open()?;
        let samples = self.workload.inputs.samples(session.inputs())?;
        if samples.is_batch() {
            return self.run_batch(out, &session, &samples, labels.as_ref());
        }
        let with_format = |path| anyhow::Ok((path, Format::of(path, self.format)?));
        let file = self.outputs.as_deref().map(with_format).transpose()?;
        let outputs = session.run_with(samples.load(0)?, &self.workload.timeout.run_options())?;
        // The text comes first so that bad labels leave no file, and is printed last so that a closed pipe leaves one.
        let text = self.describe(&outputs, labels.as_ref(), None)?;
        file.map_or(Ok(()), |(path, format)| format.write(path, session.outputs(), &outputs))?;
        Ok(out.write_all(text.as_bytes())?)
    }

    fn run_batch(
        &self,
        out: &mut dyn Write,
        session: &Session,
        samples: &Samples<'_>,
        labels: Option<&Labels>,
    ) -> Result<()> {
        self.outputs.as_deref().map_or(Ok(()), Format::make_folder_for_samples)?;
        let (count, mut failures, mut progress) = (samples.count(), 0, Progress::new());
        for index in 0..count {
            progress.show(index as f64 / count as f64, format_args!("{index} of {count}"));
            let path = samples.path(index).context("a sample has no path")?;
            let name = path.to_string_lossy();
            let run = |inputs| {
                let outputs = session.run_with(inputs, &self.workload.timeout.run_options())?;
                let text = self.describe(&outputs, labels, Some(&name))?;
                self.save_sample(path, session, &outputs).map(|()| text)
            };
            // An error in reading names its file already.
            let loaded = samples.load(index).map_err(|error| {
                if error.to_string().contains(&*name) { error } else { error.context(name.to_string()) }
            });
            let text = match loaded.and_then(|inputs| run(inputs).with_context(|| name.to_string())) {
                Ok(text) if text.is_empty() => continue,
                Ok(text) => text,
                Err(error) => {
                    failures += 1;
                    progress.erase();
                    terminal::error(&error);
                    if !self.json {
                        continue;
                    }
                    terminal::json(&Line { sample: &name, shown: Shown::Error(format!("{error:#}")) })? + "\n"
                }
            };
            progress.erase();
            match out.write_all(text.as_bytes()) {
                Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
                // The reader has all that it wants, but any files are still wanted.
                Err(_) if self.outputs.is_none() => break,
                _ => {}
            }
        }
        progress.erase();
        if let Some(folder) = &self.outputs {
            terminal::note(format_args!(
                "wrote the outputs of {} to {}",
                counted(count - failures, "sample"),
                folder.display()
            ));
        }
        ensure!(failures == 0, "{failures} of {} failed", counted(count, "sample"));
        Ok(())
    }

    /// The file keeps the sample's whole name, so that `a.png` and `a.jpg` do not share one.
    fn save_sample(&self, sample: &Path, session: &Session, outputs: &Outputs) -> Result<()> {
        let Some(folder) = &self.outputs else { return Ok(()) };
        let (mut name, format) =
            (sample.file_name().unwrap_or_default().to_owned(), self.format.unwrap_or(Format::Npz));
        name.push(format.ending());
        format.write(&folder.join(name), session.outputs(), outputs)
    }

    /// The text for a run, which in a batch job has the name of its `sample`.
    fn describe(&self, outputs: &Outputs, labels: Option<&Labels>, sample: Option<&str>) -> Result<String> {
        let count = self.top.or(labels.map(|_| USUAL_TOP));
        let rankings = count.map(|count| top::rank(outputs, count, labels)).transpose()?;
        if self.json {
            let text = match (sample, rankings) {
                (None, None) => terminal::json(&Object::of(outputs)),
                (None, Some(rankings)) => terminal::json(&rankings),
                (Some(sample), rankings) => {
                    let shown = rankings.map_or_else(|| Shown::Outputs(Object::of(outputs)), Shown::Top);
                    terminal::json(&Line { sample, shown })
                }
            };
            return Ok(text? + "\n");
        }
        let text = match rankings {
            Some(rankings) => top::tables(&rankings),
            None if self.outputs.is_some() => return Ok(String::new()),
            None => summary::of(outputs)?,
        };
        Ok(sample.map_or(text.clone(), |sample| format!("{}\n{text}\n", paint(ACCENT, printable(sample)))))
    }
}
