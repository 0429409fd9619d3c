//! `sardonyx quantize`.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sardonyx::ir::SaveOptions;
use sardonyx::optimizer::cpu_evaluator;
use sardonyx::optimizer::quantize::{Method, Mode, Options, Progress, Quantizer, Report, Sample, Samples};
use sardonyx::{Error, ErrorKind, Port};
use serde::Serialize;

use crate::engine::positive;
use crate::files::sizes::{FileBytes, stored_bytes};
use crate::inputs::Inputs;
use crate::table::{Table, scaled};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sardonyx quantize model.onnx -o int8.onnx --mode dynamic
  sardonyx quantize model.onnx -o int8.onnx --mode static --calibration samples/")]
pub(crate) struct Quantize {
    /// An ONNX file, or a TensorFlow frozen graph
    model: PathBuf,
    #[command(flatten)]
    reading: crate::reading::Reading,
    /// The ONNX file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// weights, dynamic, static, int4, fp16, bf16, fp8 or fp8-fnuz
    #[arg(long, value_name = "MODE")]
    mode: Mode,
    /// A folder of samples, each an .npz file or a folder of input_K.pb; static and fp8 need it
    #[arg(long, value_name = "DIR")]
    calibration: Option<PathBuf>,
    /// How to choose the ranges of activations: min-max, percentile or mse [default: mse; min-max for fp8]
    #[arg(long, value_name = "METHOD")]
    method: Option<Method>,
    /// The percentage of values that the method percentile keeps [default: 99.999]
    #[arg(long, value_name = "P")]
    percentile: Option<f64>,
    /// Quantize only the layers of this operator type or node name, in which * is any text
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    include: Vec<String>,
    /// Leave the nodes of this operator type or name in float
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Leave the most sensitive layers in float until no sample's relative error is above this
    #[arg(long, value_name = "E")]
    max_error: Option<f64>,
    /// Leave biases as they are [default: they make up for the mean error of the weights]
    #[arg(long)]
    no_bias_correction: bool,
    /// How much of an activation's outliers moves into the weights, from 0 (off) to 1 [default: 0.5]
    #[arg(long, value_name = "A")]
    smoothing: Option<f64>,
    /// The weights that share an int4 scale [default: 32]
    #[arg(long, value_name = "N")]
    block_size: Option<usize>,
    /// Threads for running the samples [default: one for each core]
    #[arg(long, value_name = "N", value_parser = positive(), requires = "calibration")]
    threads: Option<usize>,
    /// Put large weights in a file beside the model [default: only past 2 GiB]
    #[arg(long)]
    external_data: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    report: Report,
    file_bytes: FileBytes,
}

impl Quantize {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        ensure!(
            self.calibration.is_some() || !self.mode.needs_samples(),
            "--mode {} needs samples: give --calibration DIR, or use --mode dynamic or weights, which need none",
            self.mode
        );
        crate::library::refuse_library(&self.output)?;
        let mut program = self.reading.parse_options().open(&self.model)?;
        let entry_points = program.entry_points();
        ensure!(entry_points.len() == 1, "an ONNX file holds one entry point, not {entry_points:?}");
        let paths = self.calibration.as_deref().map(samples_in).transpose()?.unwrap_or_default();
        let samples = Files { paths, ports: program.main().parameters() };
        let (model, before) = (program.main_mut().model_mut(), stored_bytes(&self.model)?);

        let evaluator = cpu_evaluator()?;
        let runner = self.threads.into_iter().fold(sardonyx::Options::new(), sardonyx::Options::threads);
        let bar = RefCell::new(terminal::Progress::new());
        let show = |Progress { stage, done, total, .. }| {
            bar.borrow_mut().show(done as f64 / total as f64, format_args!("{stage}, {done} of {total}"));
        };
        let quantizer = Quantizer::new(&evaluator).runner(&runner).samples(&samples).progress(&show);
        let report = quantizer.quantize(model, &self.options())?;
        bar.borrow_mut().erase();
        let mut layout = SaveOptions::default();
        layout.external_data = self.external_data;
        model.save(&self.output, layout)?;
        self.print(
            out,
            &Summary { report, file_bytes: FileBytes { before, after: stored_bytes(&self.output)? } },
        )
    }

    fn options(&self) -> Options {
        let mut options = Options::from(self.mode);
        (options.method, options.percentile) = (self.method, self.percentile);
        (options.include, options.exclude) = (self.include.clone(), self.exclude.clone());
        (options.max_error, options.bias_correction) = (self.max_error, !self.no_bias_correction);
        (options.smoothing, options.block_size) = (self.smoothing, self.block_size);
        options
    }

    fn print(&self, out: &mut dyn Write, summary: &Summary) -> Result<()> {
        if self.json {
            return terminal::print_json(out, summary);
        }
        let Summary { report, file_bytes } = summary;
        let with = |mode| report.layers.iter().filter(move |layer| layer.mode == mode);
        if with(None).next().is_some() {
            let mut table = Table::new("<<>", &["left in float", "operator", "error alone"]);
            for layer in with(None) {
                let sensitivity = layer.sensitivity.map_or("-".to_owned(), |error| format!("{error:.2e}"));
                table.row([layer.name.clone(), layer.operator.to_owned(), sensitivity]);
            }
            writeln!(out, "{table}")?;
        }
        let (count, in_mode) = (report.tensors_quantized, with(Some(report.mode)).count());
        write!(
            out,
            "Quantized {count} of {} weight tensors: {in_mode} as {}",
            report.layers.len(),
            report.mode
        )?;
        if count > in_mode {
            write!(out, ", {} as int8 weights only", count - in_mode)?;
        }
        writeln!(out, ".")?;
        if let Some(share) = report.arithmetic_share {
            writeln!(out, "{:.1}% of the multiply-adds with weights are {}.", share * 100.0, report.mode)?;
        }
        if report.activations_smoothed > 0 {
            writeln!(out, "Smoothed the outliers of {} activations.", report.activations_smoothed)?;
        }
        match report.error.map(|error| (report.samples, error.mean, error.worst)) {
            Some((count, mean, worst)) => {
                writeln!(
                    out,
                    "The outputs' relative error on {count} samples is {mean:.2e}, at worst {worst:.2e}."
                )?;
            }
            None => writeln!(out, "The error was not measured; give --calibration DIR for that.")?,
        }
        let (path, before, after) =
            (self.output.display(), scaled(file_bytes.before, "B"), scaled(file_bytes.after, "B"));
        Ok(writeln!(out, "Wrote {path} at opset {}: {after}, from {before}.", report.opset)?)
    }
}

/// Samples that are read when they are needed.
struct Files {
    paths: Vec<PathBuf>,
    ports: Vec<Port>,
}

impl Samples for Files {
    fn count(&self) -> usize {
        self.paths.len()
    }

    fn sample(&self, index: usize) -> sardonyx::Result<Sample> {
        let sample = Inputs::new(Some(self.paths[index].clone()), 1).load(&self.ports);
        sample.map_err(|error| Error::new(ErrorKind::Input, format!("{error:#}")))
    }

    fn name(&self, index: usize) -> String {
        self.paths[index].display().to_string()
    }
}

fn samples_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.sort();
    let (paths, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npz"))
            || path.join("input_0.pb").exists()
    });
    ensure!(
        !paths.is_empty(),
        "{} has no samples: no .npz file, and no folder of input_K.pb",
        folder.display()
    );
    if let Some(first) = others.first() {
        let (count, all, first) = (others.len(), others.len() + paths.len(), first.display());
        terminal::note(format_args!(
            "left out {count} of the {all} entries, such as {first}: a sample is an .npz file or a folder of input_K.pb"
        ));
    }
    Ok(paths)
}
