//! Optimizing, quantizing and exporting a module.

use std::path::Path;

use sardonyx::optimizer::quantize::{self, Mode, Quantizer, Sample};
use sardonyx::optimizer::{self, cpu_evaluator};
use sardonyx::{Model, Result, ir};

use crate::boundary::to_json;
use crate::module::Module;
use crate::options::{Options, read};
use crate::values::Values;

/// Changes the module only if the whole transformation succeeds, and gives its report.
fn transform(module: &Module, body: &dyn Fn(&mut Model) -> Result<String>) -> Result<String> {
    module.with(|module, _| {
        let mut model = module.model().clone();
        let report = body(&mut model)?;
        // The new graph may number its values afresh, so the handles to the old one must not reach it.
        module.set_model(model);
        Ok(report)
    })
}

api!(
    /// Simplifies the graph with standard operators, and reports what changed. Its options are "level", "opset",
    /// "skip" and "limits". The instructions from before are no longer valid. A session optimizes for its target anyway.
    #[gives(json)]
    fn sardonyx_module_optimize(module: &mut Module, options: Option<&Options>) -> Result<String> {
        let (options, limits) = read(options, |given| {
            let mut options = optimizer::Options::default();
            options.level = given.get("level")?.unwrap_or_default();
            options.opset = given.get("opset")?;
            options.skip = given.list("skip");
            Ok((options, given.limits()?))
        })?;
        transform(module, &|model| {
            // The model is later exported at the opset that it was optimized for.
            let mut options = options.clone();
            let opset = *options.opset.get_or_insert_with(|| model.opset());
            model.opsets.insert(String::new(), opset);
            limits
                .apply(|| to_json(&optimizer::optimize(&mut model.graph, &options, Some(&cpu_evaluator()?))?))
        })
    }

    /// Quantizes the graph, and reports on its layers and its error. The mode is "fp16", "bf16", "weights", "dynamic"
    /// or "int4" or, with calibration samples, "static" (int8), "fp8" or "fp8-fnuz". It takes the options for
    /// quantizing and, to run the samples, those for compiling. The instructions from before are no longer valid.
    #[gives(json)]
    fn sardonyx_module_quantize(
        module: &mut Module,
        mode: &str,
        #[count(sample_count)] samples: Vec<&Values>,
        options: Option<&Options>,
    ) -> Result<String> {
        let (options, runner, limits) = read(options, |given| {
            let mut options = quantize::Options::from(mode.parse::<Mode>()?);
            options.include = given.list("include");
            options.exclude = given.list("exclude");
            options.method = given.get("method")?;
            options.percentile = given.get("percentile")?;
            options.max_error = given.get("max_error")?;
            options.bias_correction = given.get("bias_correction")?.unwrap_or(options.bias_correction);
            options.smoothing = given.get("smoothing")?;
            options.block_size = given.get("block_size")?;
            let runner = if samples.is_empty() { sardonyx::Options::new() } else { given.compiling()? };
            Ok((options, runner, given.limits()?))
        })?;
        let samples: Vec<Sample> = samples.into_iter().map(Values::to_engine).collect::<Result<_>>()?;
        transform(module, &|model| {
            let evaluator = cpu_evaluator()?;
            let quantizer = Quantizer::new(&evaluator).runner(&runner).samples(&samples);
            to_json(&limits.apply(|| quantizer.quantize(model, &options))?)
        })
    }

    /// Writes the module as an ONNX file, atomically. Its options are "opset" and "external_weights".
    fn sardonyx_module_export(module: &Module, path: &Path, options: Option<&Options>) -> Result<()> {
        let options = read(options, |given| {
            let mut options = ir::SaveOptions::default();
            options.opset = given.get("opset")?;
            options.external_data = given.get("external_weights")?.unwrap_or(false);
            Ok(options)
        })?;
        module.snapshot().model().save(path, options)
    }
);
