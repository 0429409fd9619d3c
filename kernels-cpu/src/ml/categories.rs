//! Categories and maps.

use sardonyx_ir::Map;
use sardonyx_ir::ops::{MapForm, Mapping};

use super::lookup::{ABSENT, Index, pick};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    fn input_type(node: NodeRef<'_>) -> Result<DType> {
        node.graph().dtype(node.get().required(0)?)
    }
    table.compiled(|op: &ops::CategoryMapper, node, _| Lookup::compile(op.mapping(input_type(node)?)));
    table.compiled(|op: &ops::LabelEncoder, node, _| Lookup::compile(op.mapping(input_type(node)?)?));
    table.compiled(|op: &ops::OneHotEncoder, _, _| {
        Ok(Box::new(OneHot { index: Index::of(&op.categories()?)?, allows_unknown: op.zeros }))
    });
    table.compiled(|op: &ops::DictVectorizer, _, _| Ok(Box::new(Vocabulary(op.vocabulary()?))));
    table.compiled(|op: &ops::ZipMap, _, _| Ok(Box::new(Zip(op.labels()?))));
}

struct Lookup {
    index: Index,
    values: Tensor,
    default: Tensor,
}

impl Lookup {
    fn compile(Mapping { keys, values, default }: Mapping) -> Result<Box<dyn Compute>> {
        Ok(Box::new(Self { index: Index::of(&keys)?, values, default }))
    }
}

impl Compute for Lookup {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        pick(&self.values, &self.default, &self.index.find(cpu, inputs.tensor(0)?)?, outputs.tensor(0)?)
    }
}

struct OneHot {
    index: Index,
    allows_unknown: bool,
}

impl Compute for OneHot {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let positions = if matches!(self.index, Index::Text(_)) || x.dtype().is_integer() {
            self.index.find(cpu, x)?
        } else {
            let whole = |x: f64| if x.is_nan() { i64::MIN } else { x as i64 };
            self.index.find(cpu, &Tensor::vector(x.to_f64s()?.into_iter().map(whole).into_vec()))?
        };
        if !self.allows_unknown
            && let Some(at) = positions.iter().position(|&position| position == ABSENT)
        {
            let value = match x.as_slice::<String>() {
                Ok(strings) => format!("{:?}", strings[at]),
                Err(_) => x.to_f64s()?[at].to_string(),
            };
            bail!("element {at} is {value}, which is not one of the categories");
        }
        let y = outputs.slice::<f32>(0)?;
        let width = y.len() / positions.len();
        cpu.pool.for_each_rows(y, width, width, |first, rows| {
            rows.fill(0.0);
            for (row, &position) in rows.chunks_exact_mut(width).zip(&positions[first..]) {
                if let Some(hot) = row.get_mut(position) {
                    *hot = 1.0;
                }
            }
        });
        Ok(())
    }
}

struct Vocabulary(Tensor);

impl Compute for Vocabulary {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let map = inputs.value(0)?.as_map()?;
        let positions = Index::of(map.keys())?.find(cpu, &self.0)?;
        pick(map.values(), &Tensor::zeros(map.values().dtype(), &[])?, &positions, outputs.tensor(0)?)
    }
}

struct Zip(Tensor);

impl Compute for Zip {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        // The maps share one copy of the scores, since the operand's memory is used again.
        let (scores, width) = (inputs.tensor(0)?.copied()?, self.0.len());
        let map = |start| Ok(Map::new(self.0.clone(), scores.part(start, &[width])?)?.into());
        outputs.set(0, (0..scores.len()).step_by(width).map(map).try_into_vec()?);
        Ok(())
    }
}

impl Compute for ops::CastMap {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let map = inputs.value(0)?.as_map()?;
        let mut keys = map.keys().to_i64s()?;
        keys.sort_unstable();
        keys.dedup();
        if self.map_form == MapForm::Sparse {
            let least = keys.first().copied().unwrap_or(0);
            ensure!(least >= 0, "key {least} is negative, so it has no place in the result");
            keys = (0..outputs.tensor(0)?.len() as i64).into_vec();
        }
        let positions = Index::of(map.keys())?.find(cpu, &Tensor::vector(keys))?;
        let padding = match self.dtype() {
            DType::String => Tensor::scalar("0.f".to_owned()),
            dtype => Tensor::zeros(dtype, &[])?,
        };
        let mut row = Tensor::zeros(self.dtype(), &[1, positions.len()])?;
        pick(&cast_values(map.values(), self.dtype())?, &padding, &positions, &mut row)?;
        outputs.set(0, row);
        Ok(())
    }
}

fn cast_values(values: &Tensor, to: DType) -> Result<Tensor> {
    fn parsed<T: Element + std::str::FromStr>(texts: &[String]) -> Result<Tensor> {
        let parse =
            |text: &String| text.trim().parse::<T>().map_err(|_| error!("{text:?} is not an {}", T::DTYPE));
        Ok(Tensor::vector(texts.iter().map(parse).try_into_vec()?))
    }
    match (values.dtype(), to) {
        (from, to) if from == to => Ok(values.clone()),
        (DType::String, DType::F32) => parsed::<f32>(values.as_slice()?),
        (DType::String, _) => parsed::<i64>(values.as_slice()?),
        (_, DType::String) => {
            Ok(Tensor::vector(values.to_f64s()?.iter().map(|x| format!("{x:.6}")).into_vec()))
        }
        _ => Tensor::from_f64s(to, values.shape(), &values.to_f64s()?),
    }
}
