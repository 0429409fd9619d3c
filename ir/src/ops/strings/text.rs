//! Operators on tensors of strings.

use crate::ops::prelude::*;

/// The given types, for an operator whose operands must all be strings.
fn from_strings(operands: &Operands<'_>, results: &[DType]) -> Result<Types> {
    let dtype = operands.common_dtype(0..operands.count())?;
    ensure!(dtype == DType::String, "expected strings, but got {}", operands.fact(0)?);
    Ok(results.iter().copied().map(Type::from).collect())
}

operator! {
    /// Appends each string of the second operand to that of the first, with broadcasting.
    StringConcat(since 20, inputs 2..=2)
}

impl Operator for StringConcat {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        from_strings(operands, &[DType::String])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (a, b) = (operands.shape(0)?, operands.shape(1)?);
        Ok(broadcast(a, b).ok_or_else(|| error!("cannot broadcast {a:?} with {b:?}"))?.into())
    }
}

operator! {
    /// Splits each string at a delimiter, or else at runs of white space. The results are the parts, padded with
    /// empty strings, and their numbers.
    StringSplit(since 20, inputs 1..=1) { delimiter: String = String::new(), maxsplit: i64 = -1 }
}

impl Operator for StringSplit {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        from_strings(operands, &[DType::String, DType::I64])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        Ok([dims.iter().cloned().chain([Dim::UNKNOWN]).collect(), Shape::from(dims)].into_iter().collect())
    }
}

operator! {
    /// Whether each string as a whole matches a `pattern` in RE2's syntax.
    RegexFullMatch(since 20, inputs 1..=1) { pattern: String = String::new() }
}

impl Operator for RegexFullMatch {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        from_strings(operands, &[DType::Bool])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }
}

keywords! {
    /// The case that a [`StringNormalizer`] gives its words.
    CaseChange { None = "NONE", Lower = "LOWER", Upper = "UPPER" }
}

operator! {
    /// Drops the stop words from a row of words and changes the case of the rest. If none is left, one empty string is.
    StringNormalizer(since 10, inputs 1..=1) {
        case_change_action: CaseChange = CaseChange::None,
        is_case_sensitive: bool = false,
        locale: String = String::new(),
        stopwords: Vec<String> = Vec::new(),
    }
}

impl Operator for StringNormalizer {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        from_strings(operands, &[DType::String])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let count = |words: &Dim| if self.stopwords.is_empty() { words.maximum(1) } else { Dim::UNKNOWN };
        match operands.shape(0)? {
            [words] => Ok([count(words)][..].into()),
            [rows, words] if !rows.differs_from(&Dim::ONE) => Ok([Dim::ONE, count(words)][..].into()),
            dims => bail!("words must have shape [C] or [1, C], not {dims:?}"),
        }
    }
}
