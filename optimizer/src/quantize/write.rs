//! Putting quantized layers into a graph, in the patterns that runtimes turn into integer kernels.

use rustc_hash::FxHashMap;
use sardonyx_ir::Minifloat;

use super::layers::{Layer, Path};
use super::observe::Observations;
use super::ranges::LEAST_SCALE;
use super::weights::{self, Encoded};
use super::{Mode, Options, half, qdq};
use crate::prelude::*;

/// Everything that it takes to quantize any choice of a graph's layers.
pub(super) struct Plan<'a> {
    pub(super) graph: Graph,
    pub(super) layers: Vec<Layer>,
    pub(super) seen: Observations,
    encoded: Vec<Option<Encoded>>,
    options: &'a Options,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        graph: Graph,
        mut layers: Vec<Layer>,
        seen: Observations,
        options: &'a Options,
        progress: &dyn Fn(usize),
    ) -> Result<Self> {
        let (mut encoded, unseen) = (Vec::new(), Observations::default());
        for (index, layer) in layers.iter_mut().enumerate() {
            let owner = layer.path.iter().fold(&graph, |graph, &(id, at)| &graph.node(id).get().regions[at]);
            let known = if layer.path.is_empty() { &seen } else { &unseen };
            layer.mode =
                layer.mode.filter(|&mode| mode != Mode::Fp16 || half::fits(owner.node(layer.node), known));
            let channels = Some(&seen.channels[index]).filter(|channels| channels.are_known());
            let encode =
                |mode| weights::encode(layer, mode, channels, known.ranges.get(&layer.input), options);
            encoded.push(layer.mode.map(encode).transpose().map_err(|error| layer.origin.blame(error))?);
            progress(index + 1);
        }
        Ok(Self { graph, layers, seen, encoded, options })
    }

    /// The positions of the layers that can be quantized.
    pub(super) fn candidates(&self) -> Vec<usize> {
        (0..self.layers.len()).filter(|&index| self.encoded[index].is_some()).collect()
    }

    /// The graph with the layers at these positions quantized.
    pub(super) fn build(&self, positions: &[usize]) -> Result<Graph> {
        let chosen =
            self.layers.iter().zip(&self.encoded).enumerate().filter(|(at, _)| positions.contains(at));
        let chosen: Vec<_> =
            chosen.filter_map(|(_, (layer, encoded))| Some((layer, encoded.as_ref()?))).collect();
        let mut graph = self.graph.clone();
        self.write(&mut graph, &Path::new(), &chosen, &self.seen)?;
        Ok(graph)
    }

    fn write(
        &self,
        graph: &mut Graph,
        path: &Path,
        all: &[(&Layer, &Encoded)],
        seen: &Observations,
    ) -> Result<()> {
        for id in graph.order() {
            for (index, region) in graph.regions_mut(id).iter_mut().enumerate() {
                self.write(region, &[&path[..], &[(id, index)]].concat(), all, &Observations::default())?;
            }
        }
        let chosen: Vec<_> = all.iter().copied().filter(|(layer, _)| layer.path == *path).collect();
        if self.options.mode == Mode::Fp16 {
            half::convert(graph, &chosen, seen, self.options)?;
        } else {
            let layers: Vec<_> = chosen.iter().map(|&(layer, _)| layer).collect();
            let known = if path.is_empty() { &self.layers[..] } else { &[] };
            let carried = qdq::carried(graph, &layers, known, seen, self.options);
            let mut writer = Writer { graph, seen, options: self.options, quantizers: FxHashMap::default() };
            carried.into_iter().try_for_each(|value| writer.carry(value))?;
            // Backwards, so that each layer's input is still what it was when the layer was found.
            for (layer, encoded) in chosen.into_iter().rev() {
                writer.layer(layer, encoded).map_err(|error| layer.origin.blame(error))?;
            }
        }
        graph.remove_dead();
        Ok(())
    }
}

struct Writer<'a> {
    graph: &'a mut Graph,
    seen: &'a Observations,
    options: &'a Options,
    /// For each activation, the last of the nodes that quantize it.
    quantizers: FxHashMap<ValueId, NodeId>,
}

impl Writer<'_> {
    /// Makes every node read an activation through bytes, whose saturation does the work of a rectifier before it.
    fn carry(&mut self, value: ValueId) -> Result<()> {
        let (readers, peak) = (self.graph.uses(value).to_vec(), f64::from(self.seen.ranges[&value].peak()));
        let is_redundant =
            |node: &NodeRef<'_>| qdq::rectifier_limit(*node).is_some_and(|limit| peak > 0.0 && peak <= limit);
        let source = self.graph.producer(value).filter(is_redundant).and_then(|node| node.input(0));
        let rounded = self.rounded(value, source.unwrap_or(value))?;
        for at in readers.into_iter().filter(|at| matches!(at, Use::Node(..))) {
            self.graph.redirect(at, rounded);
        }
        Ok(())
    }

    /// `source` quantized over the range of `value`, and dequantized.
    fn rounded(&mut self, value: ValueId, source: ValueId) -> Result<ValueId> {
        if !self.quantizers.contains_key(&value) {
            let (range, dtype) = (self.seen.ranges[&value], self.options.mode.dtype());
            let (scale, zero, output_dtype) = match Minifloat::of(dtype) {
                // Given a zero point, ONNX Runtime takes the type for unsigned and drops a rectifier before it.
                Some(float) => ((range.peak() / float.max() as f32).max(LEAST_SCALE), None, Some(dtype)),
                None => (range.byte_parameters().0, Some(range.byte_parameters().1), None),
            };
            let scale = Some(self.graph.constant(Tensor::scalar(scale)));
            let zero = zero.map(|zero| self.graph.constant(Tensor::scalar(zero)));
            let op =
                ops::QuantizeLinear { output_dtype: ops::OptionalType(output_dtype), ..Default::default() };
            let codes = self.graph.apply(op, [Some(source), scale, zero])?;
            let id = self.graph.add(ops::DequantizeLinear::default(), [Some(codes), scale, zero], 1)?;
            self.quantizers.insert(value, id);
        }
        Ok(self.graph.node(self.quantizers[&value]).output())
    }

    fn layer(&mut self, layer: &Layer, encoded: &Encoded) -> Result<()> {
        let Some(mode) = layer.mode else { return Ok(()) };
        if let (Some((at, _)), Some(bias)) = (&layer.bias, &encoded.bias) {
            let bias = match (mode, layer.kind) {
                (Mode::Static, OpKind::Conv) => self.integer_bias(layer, bias, &encoded.scales)?,
                _ => self.graph.constant(bias.clone()),
            };
            self.graph.redirect(*at, bias);
        }
        let weights = match mode {
            _ if layer.kind == OpKind::Gather => return self.table(layer, encoded),
            Mode::Dynamic => return self.dynamic_product(layer, encoded),
            Mode::Bf16 => {
                let codes = self.graph.constant(encoded.codes.clone());
                self.graph.cast(codes, DType::F32)?
            }
            Mode::Int4 => {
                let columns = layer.weights.shape()[1];
                let scales = Tensor::new(&[encoded.scales.len() / columns, columns], encoded.scales.clone())?;
                let operands = [encoded.codes.clone(), scales].map(|tensor| self.graph.constant(tensor));
                let block_size = self.options.block_size();
                self.graph
                    .apply(ops::DequantizeLinear { axis: 0, block_size, ..Default::default() }, operands)?
            }
            _ => self.by_channel(&encoded.codes, &encoded.scales, layer.axis())?,
        };
        self.graph.redirect(Use::Node(layer.node, 1), weights);
        if mode.needs_samples() {
            let input = self.rounded(layer.input, layer.input)?;
            self.graph.redirect(Use::Node(layer.node, 0), input);
        }
        Ok(())
    }

    /// Codes with their scales and zero points, as constants.
    fn constants(&mut self, codes: &Tensor, scales: &[f32]) -> Result<[ValueId; 3]> {
        let zeros = Tensor::zeros(codes.dtype(), &[scales.len()])?;
        Ok([codes.clone(), Tensor::vector(scales), zeros].map(|tensor| self.graph.constant(tensor)))
    }

    fn by_channel(&mut self, codes: &Tensor, scales: &[f32], axis: usize) -> Result<ValueId> {
        let operands = self.constants(codes, scales)?;
        self.graph.apply(ops::DequantizeLinear { axis: axis as i64, ..Default::default() }, operands)
    }

    /// A bias in the units of a convolution's integer sums.
    fn integer_bias(&mut self, layer: &Layer, bias: &Tensor, weight_scales: &[f32]) -> Result<ValueId> {
        let input_scale = self.seen.ranges[&layer.input].byte_parameters().0;
        let scales: Vec<_> = weight_scales.iter().map(|scale| scale * input_scale).collect();
        let steps = bias
            .to_f64s()?
            .into_iter()
            .zip(&scales)
            .map(|(bias, &scale)| (bias / f64::from(scale)).round() as i32);
        self.by_channel(&Tensor::vector(steps.collect::<Vec<_>>()), &scales, 0)
    }

    /// Widens only the rows that are looked up.
    fn table(&mut self, layer: &Layer, encoded: &Encoded) -> Result<()> {
        let codes = self.graph.constant(encoded.codes.clone());
        let rows = self.stand_in(layer, ops::Gather::default().into(), &[codes, layer.input])?;
        let mut rows = self.graph.cast(rows, DType::F32)?;
        if !encoded.scales.is_empty() {
            let scales =
                self.graph.constant(Tensor::new(&[encoded.scales.len(), 1], encoded.scales.clone())?);
            let scales = self.graph.apply(ops::Gather::default(), [scales, layer.input])?;
            rows = self.graph.apply(ops::Mul, [rows, scales])?;
        }
        self.graph.replace_uses(layer.output, rows);
        Ok(())
    }

    fn dynamic_product(&mut self, layer: &Layer, encoded: &Encoded) -> Result<()> {
        if !self.quantizers.contains_key(&layer.input) {
            let id = self.graph.add(ops::DynamicQuantizeLinear, [layer.input], 3)?;
            self.quantizers.insert(layer.input, id);
        }
        let input = self.graph.node(self.quantizers[&layer.input]).outputs.clone();
        let [codes, scales, zeros] = self.constants(&encoded.codes, &encoded.scales)?;
        let sums = self.stand_in(layer, ops::MatMulInteger.into(), &[input[0], codes, input[2], zeros])?;
        let factors = [self.graph.cast(sums, DType::F32)?, self.graph.apply(ops::Mul, [input[1], scales])?];
        let result = self.graph.apply(ops::Mul, factors)?;
        self.graph.replace_uses(layer.output, result);
        Ok(())
    }

    /// Adds a node that has the layer's name.
    fn stand_in(&mut self, layer: &Layer, op: Op, operands: &[ValueId]) -> Result<ValueId> {
        self.graph.set_origin(Some(layer.origin.clone()));
        let result = self.graph.apply(op, operands.iter().copied());
        self.graph.set_origin(None);
        result
    }
}
