//! `RegexFullMatch`.

use regex::Regex;

use crate::prelude::*;

struct FullMatch(Regex);

pub(super) fn compile(op: &ops::RegexFullMatch, _: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    let pattern = from_re2(&op.pattern);
    // Checked on its own first, since the anchoring group would balance a pattern such as `a)(b`.
    let anchored = Regex::new(&pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
    let invalid = |cause| error!(Model, "the pattern {:?} is not valid: {cause}", op.pattern);
    Ok(Box::new(FullMatch(anchored.map_err(invalid)?)))
}

/// Rewrites what RE2 and the `regex` crate read differently: RE2's `\d`, `\s`, `\w` and `\b` know only ASCII, it quotes
/// with `\Q…\E`, its classes neither nest nor have operators, and a brace that starts no count is literal.
fn from_re2(pattern: &str) -> String {
    let (mut rewritten, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(next) = rest.chars().next() {
        let mut chars = rest[next.len_utf8()..].chars();
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let verbatim = |length: usize| (length, rest[..length].to_owned());
        let (length, text) = match (next, chars.next(), chars.next()) {
            ('\\', Some('Q'), _) => {
                let quoted = &rest[2..through(r"\E")];
                (2 + quoted.len(), regex::escape(quoted.strip_suffix(r"\E").unwrap_or(quoted)))
            }
            ('\\', Some('p' | 'P' | 'x'), Some('{')) => verbatim(through("}")),
            ('\\', Some(letter), _) => ascii_escape(letter)
                .map_or_else(|| verbatim(1 + letter.len_utf8()), |text| (2, text.to_owned())),
            ('[', Some(':'), _) if in_class && rest.contains(":]") => verbatim(through(":]")),
            ('[' | '&' | '~', ..) if in_class => (1, format!(r"\{next}")),
            ('-', Some('-'), _) if in_class => (2, r"-\-".to_owned()),
            ('[', second, third) => {
                in_class = true;
                let negated = second == Some('^');
                verbatim(
                    1 + usize::from(negated) + usize::from(if negated { third } else { second } == Some(']')),
                )
            }
            ('{', ..) if !in_class && !is_count(&rest[..through("}")]) => (1, r"\{".to_owned()),
            _ => {
                in_class &= next != ']';
                verbatim(next.len_utf8())
            }
        };
        rewritten += &text;
        rest = &rest[length..];
    }
    rewritten
}

fn ascii_escape(letter: char) -> Option<&'static str> {
    Some(match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        '<' => "<",
        '>' => ">",
        _ => return None,
    })
}

/// Whether `braces` is `{n}`, `{n,}` or `{n,m}`.
fn is_count(braces: &str) -> bool {
    let Some(inside) = braces[1..].strip_suffix('}') else { return false };
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    !least.is_empty() && least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit())
}

impl Compute for FullMatch {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let texts = inputs.slice::<String>(0)?;
        cpu.pool.for_each_rows(outputs.slice(0)?, 1, 100, |first, share| {
            share
                .iter_mut()
                .zip(&texts[first..])
                .for_each(|(matches, text)| *matches = self.0.is_match(text));
        });
        Ok(())
    }
}
