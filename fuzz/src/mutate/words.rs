//! Mutations of text, a word at a time.

use crate::Dice;

fn words(text: &[u8]) -> Vec<&[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    text.chunk_by(|a, b| in_word(a) && in_word(b)).collect()
}

/// `donor` is another text of the same language.
pub(crate) fn mutate(text: &[u8], donor: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let (ours, theirs) = (words(text), words(donor));
    let mut start = dice.below(ours.len());
    let mut end = ours.len().min(start + 1 + dice.below(6));
    let new = match dice.below(12) {
        0 => Vec::new(),
        1 => ours[start..end].concat().repeat(2),
        2 if dice.one_in(4) => ours[start..end].concat().repeat(2000),
        2 | 3 => {
            end = start + dice.below(2).min(end - start);
            theirs
                .iter()
                .skip(dice.below(theirs.len()))
                .take(1 + dice.below(8))
                .copied()
                .collect::<Vec<_>>()
                .concat()
        }
        4..=6 => {
            start = dice.pick((0..ours.len()).filter(|&at| ours[at][0].is_ascii_alphabetic()))?;
            end = start + 1;
            let is_alike = |word: &&&[u8]| {
                word[0].is_ascii_alphabetic()
                    && word[0].is_ascii_uppercase() == ours[start][0].is_ascii_uppercase()
            };
            dice.pick(ours.iter().chain(&theirs).filter(is_alike))?.to_vec()
        }
        choice => {
            start = dice.pick((0..ours.len()).filter(|&at| ours[at][0].is_ascii_digit()))?;
            end = start + 1;
            let old = str::from_utf8(ours[start]).ok()?.parse().unwrap_or(0);
            match choice {
                7 if dice.one_in(2) => format!("{:?}", dice.real()),
                7 => (dice.huge() as u128 * 2 + 1).to_string(),
                _ => dice.integer(old).to_string(),
            }
            .into_bytes()
        }
    };
    Some([ours[..start].concat(), new, ours[end..].concat()].concat())
}
