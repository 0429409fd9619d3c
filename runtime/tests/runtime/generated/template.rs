//! The fragments of `fragments.txt`, whose head explains their notation.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::dice::Dice;

/// How much likelier an ordinary option is than one marked with `!`.
const ORDINARY_WEIGHT: usize = 8;

/// Each fragment's title and text.
pub(super) static FRAGMENTS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/runtime/generated/fragments.txt");
    let text = std::fs::read_to_string(path).unwrap();
    let fragments = text.split("\n== ").skip(1).map(|fragment| fragment.split_once('\n').unwrap());
    fragments.map(|(title, text)| (title.to_owned(), text.to_owned())).collect()
});

/// What a fragment has named so far.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) names: HashMap<String, String>,
    /// The dimensions of the first parameter.
    pub(super) dims: Vec<String>,
}

impl Scope {
    /// The text with its choices made, its names replaced and its constants filled.
    pub(super) fn expand(&self, text: &str, dice: &mut Dice) -> String {
        fill(&self.substitute(&choose(text, dice), dice), dice)
    }

    fn substitute(&self, text: &str, dice: &mut Dice) -> String {
        let mut parts = text.split('$');
        let mut result = parts.next().unwrap().to_owned();
        for part in parts {
            let (name, rest) = part.split_at(part.find(|c: char| !c.is_alphanumeric()).unwrap_or(part.len()));
            result += &self.names.get(name).cloned().unwrap_or_else(|| self.built_in(name, dice));
            result += rest;
        }
        result
    }

    fn built_in(&self, name: &str, dice: &mut Dice) -> String {
        let rank = self.dims.len();
        match name {
            "rank" => rank.to_string(),
            "axis" => (dice.below(2 * rank.max(1)) as i64 - rank as i64).to_string(),
            "perm" => {
                let mut axes: Vec<_> = (0..rank).map(|axis| axis.to_string()).collect();
                (1..rank).for_each(|last| axes.swap(last, dice.below(last + 1)));
                axes.join(",")
            }
            "same" => self.dims.join(","),
            "narrower" | "fixed" => {
                let skipped = if dice.one_in(2) { 0 } else { dice.below(rank + 1) };
                let may_stay = |dim: &str| name == "narrower" || dim.parse::<usize>().is_ok();
                let dims = self.dims[skipped..].iter().map(String::as_str);
                dims.map(|dim| if may_stay(dim) && !dice.one_in(3) { dim } else { "1" })
                    .collect::<Vec<_>>()
                    .join(",")
            }
            _ => panic!("a fragment uses ${name}, which has no value"),
        }
    }
}

/// Replaces each `<a|b|!c>` by one of its options, the innermost first.
fn choose(text: &str, dice: &mut Dice) -> String {
    let mut text = text.to_owned();
    while let Some(end) = text.find('>') {
        let start = text[..end].rfind('<').unwrap();
        let weighted = text[start + 1..end].split('|').flat_map(|option| match option.strip_prefix('!') {
            Some(rare) => std::iter::repeat_n(rare, 1),
            None => std::iter::repeat_n(option, ORDINARY_WEIGHT),
        });
        let chosen = dice.pick(&weighted.collect::<Vec<_>>()).to_owned();
        text.replace_range(start..=end, &chosen);
    }
    text
}

/// Fills each `[shape]{~}` with numbers around zero, and each `[shape]{+}` with positive ones.
fn fill(text: &str, dice: &mut Dice) -> String {
    let mut text = text.to_owned();
    for (mark, low, high) in [("]{~}", -1.0, 1.0), ("]{+}", 0.5, 1.5)] {
        while let Some(end) = text.find(mark) {
            let shape = text[..end].rsplit('[').next().unwrap().split_terminator(',');
            let count: usize = shape.map(|length| length.trim().parse::<usize>().unwrap_or(0)).product();
            let numbers: Vec<_> = (0..count).map(|_| dice.between(low, high).to_string()).collect();
            text.replace_range(end + 2..end + 3, &numbers.join(","));
        }
    }
    text
}
