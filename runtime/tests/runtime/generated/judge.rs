//! Comparing a graph with what the optimizer makes of it.

use sardonyx::ir::{Graph, Input, NodeId, NodeRef, Op, OpKind, Symbol, Use, ensure, ops};
use sardonyx::optimizer::{self, optimize};
use sardonyx::{DType, Dim, Level, Model, Options, Outputs, Result, Session, Tensor, Tolerance};
use sardonyx_kernels_cpu::CpuBackend;

use super::dice::Dice;

/// The lengths of the symbols `n` and `m`. A session meets one pair of each row in turn.
const LENGTHS: [&[(usize, usize)]; 3] =
    [&[(2, 3), (3, 2), (4, 2)], &[(1, 1), (1, 3), (3, 1), (2, 2)], &[(0, 2), (2, 0), (0, 0), (0, 1), (3, 3)]];
const OPSETS: [i64; 6] = [13, 17, 18, 20, 23, 24];

/// What a graph showed, unless it was a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    /// The source runs at none of the shapes that were tried.
    Invalid,
    /// There was a difference, but rounding differently changes the source's results about as much.
    IllConditioned,
    Equal,
}

/// Compares the source, unoptimized, with itself compiled and with its export. `tamper` changes the latter first.
pub(super) fn judge(source: &Graph, dice: &mut Dice, tamper: fn(&mut Graph)) -> Result<Verdict> {
    let Ok(reference) = session(Model::new(source.clone()), Level::None) else { return Ok(Verdict::Invalid) };
    let is_fixed = source.inputs().iter().all(|input| source.fact(input.value).fixed_shape().is_some());
    let mut trials = Vec::new();
    for lengths in &LENGTHS[..if is_fixed { 1 } else { LENGTHS.len() }] {
        let inputs = inputs(source, dice.pick(lengths), dice.0)?;
        trials.extend(reference.run(inputs.clone()).map(|expected| (inputs, expected)));
    }
    let mut literal = source.clone();
    if take_zeros_as_written(&mut literal)? {
        let literal = session(Model::new(literal), Level::None);
        trials.retain(|(inputs, expected)| {
            let outputs = literal.as_ref().ok().and_then(|literal| literal.run(inputs.clone()).ok());
            outputs.is_some_and(|outputs| outputs.iter().eq(expected.iter()))
        });
    }
    if trials.is_empty() || source.outputs().is_empty() {
        return Ok(Verdict::Invalid);
    }

    let (mut verdict, opset) = (Verdict::Equal, dice.pick(&OPSETS));
    let mut compare = |model: Model, level: Level| {
        let candidate = session(model, level)?;
        for (inputs, expected) in &trials {
            let shapes =
                || inputs.iter().map(|(name, tensor)| format!("{name}: {tensor}")).collect::<Vec<_>>();
            let noted =
                |error: sardonyx::Error| error.note(format!("on {:?}, by\n{}", shapes(), candidate.plan()));
            let actual = candidate.run(inputs.clone()).map_err(noted)?;
            for output in actual.compare(expected, Tolerance::default())? {
                let Some(mismatch) = output.mismatch else { continue };
                if !is_ill_conditioned(source, inputs, expected, &output.name, output.error)? {
                    return Err(noted(sardonyx::ir::error!(Internal, "{}: {mismatch}", output.name)));
                }
                verdict = Verdict::IllConditioned;
            }
        }
        Ok(())
    };
    compare(Model::new(source.clone()), Level::All).map_err(|error| error.note("at the level all"))?;
    let level = dice.pick(&[Level::None, Level::Basic, Level::Extended, Level::All, Level::All, Level::All]);
    (exported(source, level, opset, tamper).and_then(|model| compare(model, Level::None)))
        .map_err(|error| error.note(format!("exported at the level {level} and opset {opset}")))?;
    Ok(verdict)
}

/// Sets `allowzero` where a `Reshape` has symbolic lengths for a target, and tells whether there is such a node.
///
/// The optimizer may take such a length as written even if it is zero, so inputs for which that matters prove nothing.
fn take_zeros_as_written(graph: &mut Graph) -> Result<bool> {
    let is_computed = |node: NodeRef<'_>| {
        let target = node.fact(1).filter(|_| matches!(&node.op, Op::Reshape(reshape) if !reshape.allowzero));
        target.and_then(|target| target.contents()).is_some_and(|lengths| {
            lengths.iter().any(|length| length.as_i64().is_none())
                && lengths.iter().all(|length| *length != -1)
        })
    };
    let mut is_changed = false;
    for_each_node(graph, &mut |graph, id| {
        if is_computed(graph.node(id)) {
            let node = graph.node(id).get().clone();
            let literal = graph.apply(ops::Reshape { allowzero: true }, node.inputs.clone())?;
            graph.replace_uses(node.output(), literal);
            graph.remove(id);
            is_changed = true;
        }
        Ok(())
    })?;
    Ok(is_changed)
}

fn for_each_node(graph: &mut Graph, edit: &mut dyn FnMut(&mut Graph, NodeId) -> Result<()>) -> Result<()> {
    for id in graph.order() {
        graph.regions_mut(id).iter_mut().try_for_each(|region| for_each_node(region, edit))?;
        edit(graph, id)?;
    }
    Ok(())
}

/// The graph with `shift` added to each float that an operator rounds or compares, and with finite factors.
///
/// A formula such as that of `Gelu` multiplies an infinity by zero where the fused operator gives the limit.
fn perturbed(source: &Graph, shift: f64) -> Result<Graph> {
    let mut shifted = source.clone();
    for_each_node(&mut shifted, &mut |graph, id| {
        let node = graph.node(id);
        let is_step =
            matches!(node.op.kind(), OpKind::Floor | OpKind::Cast | OpKind::Less | OpKind::QuantizeLinear);
        if let Some(x) = node.input(0).filter(|_| is_step && node.dtype(0) == Some(DType::F32)) {
            let shift = graph.scalar(DType::F32, shift)?;
            let sum = graph.apply(ops::Add, [x, shift])?;
            graph.redirect(Use::Node(id, 0), sum);
        } else if node.op.kind() == OpKind::Mul && node.dtype(0) == Some(DType::F32) {
            for (slot, factor) in node.inputs.clone().into_iter().enumerate() {
                let (low, high) = (graph.scalar(DType::F32, -1e30)?, graph.scalar(DType::F32, 1e30)?);
                let finite = graph.apply(ops::Clip, [factor, Some(low), Some(high)])?;
                graph.redirect(Use::Node(id, slot), finite);
            }
        }
        Ok(())
    })?;
    Ok(shifted)
}

fn session(model: Model, level: Level) -> Result<Session> {
    Session::new(model, &Options::new().level(level).threads(1))
}

/// The graph after it is optimized, written and read again.
fn exported(source: &Graph, level: Level, opset: i64, tamper: fn(&mut Graph)) -> Result<Model> {
    let mut model = Model::new(source.clone());
    // An old opset cannot hold every source.
    let opset = if model.to_proto(opset).is_ok() { opset } else { opset.max(model.opset()) };
    let mut options = optimizer::Options::from(level);
    options.opset = Some(opset);
    tamper(&mut model.graph);
    optimize(&mut model.graph, &options, Some(&CpuBackend::new(Some(1))?))?;
    model.graph.verify()?;
    let read = Model::from_proto(&model.to_proto(opset)?)?;
    let ports = |graph: &Graph| -> Vec<_> {
        let inputs =
            graph.inputs().iter().map(|input| format!("{}: {}", input.name, graph.fact(input.value)));
        inputs.chain(graph.outputs().iter().map(|output| output.name.clone())).collect()
    };
    ensure!(ports(&read.graph) == ports(source), "the inputs and outputs became {:?}", ports(&read.graph));
    Ok(read)
}

type Inputs = Vec<(String, Tensor)>;

fn inputs(graph: &Graph, (n, m): (usize, usize), seed: u64) -> Result<Inputs> {
    let length = |symbol: &Symbol| Some(Dim::from(if symbol.to_string() == "n" { n } else { m }));
    let generate = |(input, k): (&Input, u64)| {
        let dims = graph.dims(input.value)?.iter();
        let shape: Vec<_> = dims.map(|dim| dim.substitute(&length).as_usize().unwrap()).collect();
        let tensor = Tensor::generate(graph.dtype(input.value)?, &shape, seed.wrapping_add(k))?;
        // Past 3, where the hard activations bend.
        Ok((input.name.clone(), scaled(&tensor, &mut || if k % 2 == 0 { 3.5 } else { 1.0 })?))
    };
    graph.inputs().iter().zip(0..).map(generate).collect()
}

fn scaled(tensor: &Tensor, factor: &mut dyn FnMut() -> f64) -> Result<Tensor> {
    if tensor.dtype() != DType::F32 {
        return Ok(tensor.clone());
    }
    let numbers: Vec<_> = tensor.to_f64s()?.into_iter().map(|number| number * factor()).collect();
    Tensor::from_f64s(DType::F32, tensor.shape(), &numbers)
}

/// Whether errors of a millionth, or large factors in place of infinite ones, move an output by a good part of `error`.
fn is_ill_conditioned(
    source: &Graph,
    inputs: &Inputs,
    expected: &Outputs,
    name: &str,
    error: f64,
) -> Result<bool> {
    let mut dice = Dice(0);
    for shift in [0.0, 1e-6, -1e-6] {
        let shifted = session(Model::new(perturbed(source, shift)?), Level::None)?;
        for _ in 0..6 {
            let nudge = |(name, tensor): &(String, Tensor)| {
                Ok((name.clone(), scaled(tensor, &mut || 1.0 + 1e-6 * f64::from(dice.between(-1.0, 1.0)))?))
            };
            let Ok(nudged) = shifted.run(inputs.iter().map(nudge).collect::<Result<Inputs>>()?) else {
                continue;
            };
            let changes = nudged.compare(expected, Tolerance::default())?;
            if changes.iter().any(|change| change.name == name && change.error >= error / 4.0) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
