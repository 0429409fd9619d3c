//! `StringNormalizer`.

use rustc_hash::FxHashSet;
use sardonyx_ir::ops::CaseChange;

use crate::prelude::*;

struct Normalizer {
    change: CaseChange,
    is_case_sensitive: bool,
    /// Whether `I` pairs with `ı` and `İ` with `i`, as in Turkish and Azerbaijani.
    has_dotless_i: bool,
    /// In lower case, unless case matters.
    stopwords: FxHashSet<String>,
}

pub(super) fn compile(op: &ops::StringNormalizer, _: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    let mut normalizer = Normalizer {
        change: op.case_change_action,
        is_case_sensitive: op.is_case_sensitive,
        has_dotless_i: matches!(op.locale.split(['_', '-', '.']).next(), Some("tr" | "az")),
        stopwords: FxHashSet::default(),
    };
    normalizer.stopwords = op.stopwords.iter().map(|word| normalizer.comparable(word)).collect();
    Ok(Box::new(normalizer))
}

impl Normalizer {
    fn cased(&self, word: &str, change: CaseChange) -> String {
        match change {
            CaseChange::None => word.to_owned(),
            CaseChange::Lower if self.has_dotless_i => {
                word.replace('I', "ı").replace('İ', "i").to_lowercase()
            }
            CaseChange::Upper if self.has_dotless_i => word.replace('i', "İ").to_uppercase(),
            CaseChange::Lower => word.to_lowercase(),
            CaseChange::Upper => word.to_uppercase(),
        }
    }

    fn comparable(&self, word: &str) -> String {
        self.cased(word, if self.is_case_sensitive { CaseChange::None } else { CaseChange::Lower })
    }
}

impl Compute for Normalizer {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input = inputs.tensor(0)?;
        let is_kept =
            |word: &&String| self.stopwords.is_empty() || !self.stopwords.contains(&self.comparable(word));
        let mut words: Vec<_> =
            input.as_slice()?.iter().filter(is_kept).map(|word| self.cased(word, self.change)).into_vec();
        words.resize(words.len().max(1), String::new());
        outputs.set(0, Tensor::new(&[1, words.len()][2 - input.rank()..], words)?);
        Ok(())
    }
}
