//! A node as one opset writes it: the inverse of [`Operator::upgrade`](crate::ops::Operator::upgrade).
//!
//! The operator's schema finds attributes, operands and types that an opset lacks. Listed here is what a schema cannot
//! tell: what moved, what may be left out, and what changed its meaning.

use super::{OLDEST_OPSET, Target};
use crate::onnx::schema::{self, Schema};
use crate::ops::{Attribute, Attributes, Dft, Field, MeanVarianceNormalization, domain, resolve_axis};
use crate::{DType, NodeRef, OpKind, Result, ValueId, bail, ensure, error};

pub(super) struct Form<'a> {
    node: NodeRef<'a>,
    /// `None` for an operator outside the standard.
    schema: Option<&'static Schema>,
    pub(super) attributes: Attributes,
    pub(super) inputs: Vec<Option<ValueId>>,
}

impl<'a> Form<'a> {
    /// The node at an opset of its domain, or the reason why that cannot hold it.
    pub(super) fn at(node: NodeRef<'a>, target: &Target<'_>, opset: i64) -> Result<Self> {
        let kind = node.op.kind();
        ensure!(kind != OpKind::Custom, "custom operators are saved only in .sdx files");
        ensure!(
            kind.signature().domain != domain::LOWERED,
            "it is made for a back end, and has no form in ONNX"
        );
        let schema = schema::of(kind, opset);
        let known = schema.is_some() || schema::history(kind).is_empty();
        ensure!(known && kind.exists_at(opset), "that opset does not have it");
        let mut form =
            Self { node, schema, attributes: node.op.attributes(), inputs: node.operands().to_vec() };
        for name in node.op.rules().region_names() {
            form.attributes.remove(*name);
        }
        if let Some(schema) = schema {
            form.downgrade(opset, target.source.get(kind.signature().domain).copied())?;
            form.check(schema)?;
        }
        Ok(form)
    }

    /// The first opset from `start` on that can hold the node.
    pub(super) fn first_opset(node: NodeRef<'a>, target: &Target<'_>, start: i64) -> Option<i64> {
        let domain = node.op.kind().signature().domain;
        let start = if domain == domain::ONNX { start.max(OLDEST_OPSET) } else { start };
        (start..=schema::newest_opset(domain)?).find(|&opset| Self::at(node, target, opset).is_ok())
    }

    /// Whether an output needs a name. One that the source left out stays so, since a runtime may refuse to compute it.
    pub(super) fn has_output(&self, position: usize) -> bool {
        self.node.is_used(position)
            || self.node.graph().value_name(self.node.outputs[position]).is_some()
            || self.schema.map_or(position == 0, |schema| schema.requires_output(position))
    }

    fn check(&mut self, schema: &Schema) -> Result<()> {
        if let Some(name) = self.attributes.keys().find(|name| !schema.has_attribute(name)) {
            bail!("{schema} has no attribute `{name}`");
        }
        let regions = self.node.op.rules().region_names();
        let absent = |name: &&str| !self.attributes.contains_key(*name) && !regions.contains(name);
        if let Some(name) = schema.required_attributes().find(absent) {
            bail!("{schema} needs attribute `{name}`");
        }
        let given = self.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        self.inputs.resize(given.max(schema.least_inputs()), None);
        let ty = |value: ValueId| &self.node.graph().fact(value).ty;
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.map(ty)).collect();
        let outputs =
            self.node.outputs.iter().enumerate().map(|(k, &value)| self.has_output(k).then(|| ty(value)));
        schema.check_types(&inputs, &outputs.collect::<Vec<_>>())
    }

    fn downgrade(&mut self, opset: i64, source: Option<i64>) -> Result<()> {
        let node = self.node;
        let result = node.graph().fact(node.output()).dtype();
        match node.op.kind() {
            kind if is_reduction(kind) && kind != OpKind::ReduceSum && opset < 18 => {
                let axes = self.take_ints(1)?.unwrap_or_default();
                if !axes.is_empty() {
                    self.set("axes", axes);
                    self.drop_if(true, &["noop_with_empty_axes"]);
                }
            }
            OpKind::Reshape if opset < 14 => {
                let shape = node.fact(1).and_then(|shape| shape.contents());
                let has_no_zero =
                    shape.is_some_and(|shape| shape.iter().all(|dim| dim.differs_from(&0.into())));
                self.drop_if(has_no_zero, &["allowzero"]);
            }
            OpKind::Split if node.input(1).is_some() => self.drop_if(true, &["num_outputs"]),
            OpKind::Split if opset >= 18 => self.set("num_outputs", node.outputs.len()),
            OpKind::Split => {
                let even = source.is_some_and(|source| source < 18) || self.splits_evenly();
                ensure!(even, "before opset 18 the parts must be of equal length");
                self.drop_if(true, &["num_outputs"]);
            }
            OpKind::Cast => self.drop_if(!result.is_some_and(is_small_float), &["saturate", "round_mode"]),
            OpKind::Pad if opset < 19 => self.refuse("mode", &["wrap"])?,
            OpKind::AveragePool | OpKind::LpPool => {
                let dense = matches!(self.attributes.get("dilations"), Some(Attribute::Ints(all)) if all.iter().all(|&d| d == 1));
                self.drop_if(dense, &["dilations"]);
            }
            // The statistics as outputs were what asked for training.
            OpKind::BatchNormalization if opset < 14 => {
                self.drop_if(node.outputs.len() == 5, &["training_mode"])
            }
            OpKind::Resize if opset < 19 => {
                self.refuse("coordinate_transformation_mode", &["half_pixel_symmetric"])?
            }
            OpKind::RoiAlign if opset < 16 => {
                let name = "coordinate_transformation_mode";
                ensure!(
                    self.is(name, "output_half_pixel"),
                    "before opset 16 regions are not shifted by half a pixel"
                );
                self.drop_if(true, &[name]);
            }
            OpKind::GridSample if opset < 20 => {
                self.needs_rank(4, 20)?;
                if self.is("mode", "cubic") {
                    self.set("mode", "bicubic".to_owned());
                }
            }
            OpKind::Dft if opset < 20 => {
                let axis = self.take_ints(2)?.and_then(|axis| axis.first().copied());
                self.set("axis", axis.unwrap_or(Dft::DEFAULT_AXIS));
            }
            OpKind::HammingWindow if opset < 29 => {
                let has =
                    |name, value: f32| self.attributes.get(name) == Some(&Attribute::Float(value / 46.0));
                ensure!(
                    has("alpha", 25.0) && has("beta", 21.0),
                    "before opset 29 its coefficients are 25/46 and 21/46"
                );
                self.drop_if(true, &["alpha", "beta"]);
            }
            OpKind::Mod if opset < 28 => {
                let floors_floats =
                    result.is_some_and(DType::is_float) && !self.attributes.contains_key("fmod");
                ensure!(!floors_floats, "before opset 28 floats need `fmod`");
            }
            OpKind::Gemm if opset < 29 => self.needs_rank(2, 29)?,
            OpKind::ScatterElements | OpKind::ScatterND if opset < 29 => {
                self.refuse("reduction", if opset < 18 { &["mean", "max", "min"] } else { &["mean"] })?;
            }
            OpKind::QuantizeLinear => {
                self.drop_if(!result.is_some_and(is_small_float), &["saturate"]);
                self.drop_if(node.input(2).is_some() || result == Some(DType::U8), &["output_dtype"]);
            }
            OpKind::DequantizeLinear => self.drop_if(result == node.dtype(1), &["output_dtype"]),
            // ONNX's checker cannot expand this operator's function without the attribute.
            OpKind::MeanVarianceNormalization if !self.attributes.contains_key("axes") => {
                self.set("axes", MeanVarianceNormalization::default().axes);
            }
            _ => {}
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: impl Field) {
        value.put(name, &mut self.attributes);
    }

    /// Leaves out attributes, if they make no difference to this node.
    fn drop_if(&mut self, irrelevant: bool, names: &[&str]) {
        self.attributes.retain(|name, _| !(irrelevant && names.contains(&name.as_str())));
    }

    fn is(&self, name: &str, word: &str) -> bool {
        matches!(self.attributes.get(name), Some(Attribute::String(found)) if found == word)
    }

    fn needs_rank(&self, needed: usize, until: i64) -> Result<()> {
        let rank = self.node.fact(0).and_then(|fact| fact.rank()).unwrap_or(needed);
        ensure!(rank == needed, "before opset {until} input 0 must have rank {needed}, not {rank}");
        Ok(())
    }

    /// Fails for keywords that a later opset added.
    fn refuse(&self, name: &str, words: &[&str]) -> Result<()> {
        let found = words.iter().find(|word| self.is(name, word));
        found.map_or(Ok(()), |word| Err(error!("attribute `{name}` cannot be {word:?} there")))
    }

    /// Removes an operand that was an attribute, and returns its elements.
    fn take_ints(&mut self, index: usize) -> Result<Option<Vec<i64>>> {
        let Some(value) = self.inputs.get_mut(index).and_then(Option::take) else { return Ok(None) };
        let ints = fixed_ints(self.node, value);
        ints.map(Some).ok_or_else(|| error!("input {index} is an attribute there, so it must be a constant"))
    }

    fn splits_evenly(&self) -> bool {
        let axis = if let Some(&Attribute::Int(axis)) = self.attributes.get("axis") { axis } else { 0 };
        let dims = self.node.fact(0).and_then(|fact| fact.dims()).unwrap_or_default();
        let parts = self.node.outputs.len().into();
        resolve_axis(axis, dims.len()).is_ok_and(|axis| dims[axis].div_exact(&parts).is_some())
    }
}

/// The elements of a small integer tensor, if they are the same in every run.
pub(super) fn fixed_ints(node: NodeRef<'_>, value: ValueId) -> Option<Vec<i64>> {
    let fact = node.graph().fact(value);
    if fact.element_count() == 0 {
        Some(Vec::new())
    } else {
        fact.contents()?.iter().map(crate::Dim::as_i64).collect()
    }
}

fn is_reduction(kind: OpKind) -> bool {
    kind.name().starts_with("Reduce")
}

fn is_small_float(dtype: DType) -> bool {
    dtype.is_float() && dtype.bits() <= 8
}
