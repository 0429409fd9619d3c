//! Reading types, dimensions, tensors and attributes.

use num_complex::Complex;

use super::cursor::Cursor;
use crate::limits::admit_repetition;
use crate::ops::Attribute;
use crate::{DType, Dim, Element, Fact, Result, Tensor, Type, error};

pub(super) const ROUND: [&str; 2] = ["(", ")"];
pub(super) const CURLY: [&str; 2] = ["{", "}"];
const SQUARE: [&str; 2] = ["[", "]"];
const ANGLED: [&str; 2] = ["<", ">"];

impl Cursor<'_> {
    fn dtype(&mut self) -> Result<DType> {
        let start = *self;
        DType::from_name(self.word()).ok_or_else(|| start.expected("a type"))
    }

    fn pair<T>(&mut self, marks: [&str; 2], item: fn(&mut Self) -> Result<T>) -> Result<(T, T)> {
        self.between(marks, |cursor| Ok((item(cursor)?, cursor.expect(",").and_then(|()| item(cursor))?)))
    }

    fn ty(&mut self) -> Result<Type> {
        Ok(if self.eat_word("sequence") {
            Type::Sequence(self.between(ANGLED, Self::ty)?.into())
        } else if self.eat_word("optional") {
            Type::Optional(self.between(ANGLED, Self::ty)?.into())
        } else if self.eat_word("map") {
            self.pair(ANGLED, Self::dtype).map(|(key, item)| Type::Map(key, item))?
        } else {
            self.dtype()?.into()
        })
    }

    pub(super) fn fact(&mut self) -> Result<Fact> {
        let ty = self.ty()?;
        if !self.sees("[") {
            return Ok(Fact::of_type(ty));
        }
        let dim = |cursor: &mut Self| {
            let dim = cursor.sum()?;
            Ok(if matches!(dim.as_symbol(), Some(crate::Symbol::Anonymous(_))) { Dim::UNKNOWN } else { dim })
        };
        Ok(Fact::new(ty, self.list(SQUARE, dim)?))
    }

    fn sum(&mut self) -> Result<Dim> {
        let mut sum = if self.sees("-") { Dim::ZERO } else { self.product()? };
        loop {
            let Some(sign) = [("+", 1), ("-", -1)].into_iter().find(|(mark, _)| self.eat(mark)) else {
                return Ok(sum);
            };
            sum = sum + self.product()? * sign.1;
        }
    }

    fn product(&mut self) -> Result<Dim> {
        let mut product = self.factor()?;
        while self.eat("*") {
            product = product * self.factor()?;
        }
        Ok(product)
    }

    fn factor(&mut self) -> Result<Dim> {
        let start = *self;
        if self.eat("?") {
            return Ok(Dim::fresh());
        }
        if self.rest().starts_with(|c: char| c.is_ascii_digit()) {
            return self.word().parse::<i64>().map(Dim::from).map_err(|_| start.expected("a dimension"));
        }
        let name = self.name().map_err(|_| start.expected("a dimension"))?;
        if !self.sees("(") {
            return Ok(Dim::named(&name));
        }
        let (a, b) = self.pair(ROUND, Self::sum)?;
        match name.as_str() {
            "div" => Ok(a.div_floor(b)),
            "min" => Ok(a.minimum(b)),
            "max" => Ok(a.maximum(b)),
            "broadcast" => a.broadcast(&b).ok_or_else(|| start.expected("dimensions that broadcast")),
            _ => Err(start.expected("`div`, `min`, `max` or `broadcast`")),
        }
    }

    /// Whether a tensor comes next.
    pub(super) fn sees_tensor(mut self) -> bool {
        DType::from_name(self.word()).is_some() && self.sees("[")
    }

    /// `f32[2]{0.5, 1.0}`. A single element fills the shape.
    pub(super) fn tensor(&mut self) -> Result<Tensor> {
        let start = *self;
        let dtype = self.dtype()?;
        let shape: Vec<usize> = self.list(SQUARE, |cursor| cursor.number("a fixed dimension"))?;
        let integer = |cursor: &mut Self| {
            let (at, what) = (*cursor, format!("an integer that fits {dtype}"));
            let fits = |&value: &i128| {
                dtype.integer_range().is_some_and(|(least, most)| (least..=most).contains(&value))
            };
            Some(cursor.number(&what)?)
                .filter(fits)
                .map(|value| value as i64)
                .ok_or_else(|| at.expected(&what))
        };
        let elements = match dtype {
            DType::String => self.vector(Self::string),
            DType::Bool => self.vector(|cursor| cursor.number::<bool>("`true` or `false`")),
            DType::F64 => self.vector(Self::real::<f64>),
            DType::Complex64 => self.vector(Self::complex::<f32>),
            DType::Complex128 => self.vector(Self::complex::<f64>),
            _ if dtype.is_integer() => self
                .list(CURLY, integer)
                .and_then(|values| Tensor::from_i64s(dtype, &[values.len()], &values)),
            _ => (self.list(CURLY, |cursor| cursor.real::<f32>().map(f64::from)))
                .and_then(|values| Tensor::from_f64s(dtype, &[values.len()], &values)),
        }?;
        shaped(&elements, &shape).map_err(|error| start.locate(error))
    }

    fn vector<T: Element>(&mut self, element: fn(&mut Self) -> Result<T>) -> Result<Tensor> {
        self.list(CURLY, element).map(Tensor::vector)
    }

    fn real<T: std::str::FromStr>(&mut self) -> Result<T> {
        self.number("a number")
    }

    fn complex<T: std::str::FromStr>(&mut self) -> Result<Complex<T>> {
        self.pair(ROUND, Self::real).map(|(re, im)| Complex::new(re, im))
    }

    pub(super) fn attribute(&mut self) -> Result<Attribute> {
        let start = *self;
        if self.sees_tensor() {
            return self.tensor().map(Attribute::Tensor);
        } else if self.eat_word("type") {
            return self.fact().map(Attribute::Type);
        } else if !self.sees("[") {
            return self.scalar();
        }
        let (mut ints, mut floats, mut strings) = (Vec::new(), Vec::new(), Vec::new());
        for item in self.list(SQUARE, Self::scalar)? {
            match item {
                Attribute::Int(value) => {
                    ints.push(value);
                    floats.push(value as f32);
                }
                Attribute::Float(value) => floats.push(value),
                Attribute::String(value) => strings.push(value),
                _ => {}
            }
        }
        match (floats.is_empty(), strings.is_empty()) {
            (_, true) if ints.len() == floats.len() => Ok(Attribute::Ints(ints)),
            (_, true) => Ok(Attribute::Floats(floats)),
            (true, false) => Ok(Attribute::Strings(strings)),
            (false, false) => Err(start.expected("a list of numbers or of strings, not both")),
        }
    }

    /// A number, a truth value, or a string, whose quotes are optional if it is a word.
    fn scalar(&mut self) -> Result<Attribute> {
        let start = *self;
        if self.sees("\"") {
            return self.string().map(Attribute::String);
        }
        let word: String = self.number("a value")?;
        Ok(match (word.parse::<i64>(), word.parse::<f32>(), word.parse::<bool>()) {
            (Ok(value), ..) => Attribute::Int(value),
            (_, Ok(value), _) => Attribute::Float(value),
            (.., Ok(value)) => Attribute::Int(value.into()),
            _ if word.starts_with(char::is_alphabetic) => {
                *self = start;
                Attribute::String(self.word().to_owned())
            }
            _ => return Err(start.expected("a value")),
        })
    }
}

fn shaped(elements: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let dtype = elements.dtype();
    if elements.len() != 1 {
        let mismatch = |_| error!(Model, "{dtype}{shape:?} cannot have {} elements", elements.len());
        return elements.reshaped(shape).map_err(mismatch);
    }
    let mut filled = Tensor::zeros(dtype, shape)?;
    admit_repetition(filled.len().saturating_mul(dtype.size()))?;
    if dtype == DType::String {
        filled.as_mut_slice::<String>()?.fill(elements.as_slice::<String>()?[0].clone());
    } else {
        let element = elements.as_bytes()?;
        filled.as_bytes_mut()?.chunks_mut(element.len()).for_each(|each| each.copy_from_slice(element));
    }
    Ok(filled)
}
