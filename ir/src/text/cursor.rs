//! The words and punctuation of the text form.

use crate::{Error, Result, error};

/// The most that brackets may nest, since each level takes stack space.
const DEPTH_LIMIT: usize = 100;

/// A position in a text. Every method first skips blanks and comments.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, rest: text, depth: 0 }
    }

    pub(super) fn rest(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
        self.rest
    }

    /// Adds this position to an error.
    pub(super) fn locate(mut self, error: Error) -> Error {
        let before = &self.text[..self.text.len() - self.rest().len()];
        let (line, start) = (before.matches('\n').count() + 1, before.rfind('\n').map_or(0, |at| at + 1));
        error.note(format!("at line {line}, column {}", before[start..].chars().count() + 1))
    }

    pub(super) fn expected(mut self, what: &str) -> Error {
        let found = self.rest().split_whitespace().next();
        let found = found.map_or("the end".into(), |word| format!("`{word:.24}`"));
        self.locate(error!(Model, "expected {what}, but found {found}"))
    }

    pub(super) fn sees(&mut self, mark: &str) -> bool {
        self.rest().starts_with(mark)
    }

    pub(super) fn eat(&mut self, mark: &str) -> bool {
        self.rest().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn expect(&mut self, mark: &str) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken;
        (taken, self.rest) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        taken
    }

    /// Letters, digits, `_` and `.`; possibly none.
    pub(super) fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    }

    pub(super) fn peek_word(mut self) -> &'a str {
        self.word()
    }

    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    /// Anything that [`FromStr`](std::str::FromStr) reads from a run of letters, digits, signs and points.
    pub(super) fn number<T: std::str::FromStr>(&mut self, what: &str) -> Result<T> {
        let start = *self;
        let digits = self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        digits.parse().map_err(|_| start.expected(what))
    }

    /// A word or a quoted string.
    pub(super) fn name(&mut self) -> Result<String> {
        match self.peek_word() {
            "" if self.sees("\"") => self.string(),
            "" => Err(self.expected("a name")),
            _ => Ok(self.word().to_owned()),
        }
    }

    /// A string in quotes, with Rust's escapes.
    pub(super) fn string(&mut self) -> Result<String> {
        let start = *self;
        self.expect("\"")?;
        let (mut chars, mut string) = (self.rest.chars(), String::new());
        loop {
            let next = match chars.next() {
                Some('"') => break,
                Some('\\') => unescape(&mut chars),
                other => other,
            };
            string.push(next.ok_or_else(|| start.expected("a closed string with valid escapes"))?);
        }
        self.rest = chars.as_str();
        Ok(string)
    }

    /// What `inside` reads, between two marks.
    pub(super) fn between<T>(
        &mut self,
        [open, close]: [&str; 2],
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth == DEPTH_LIMIT {
            return Err(self.locate(error!(Model, "brackets are nested more than {DEPTH_LIMIT} deep")));
        }
        self.expect(open)?;
        self.depth += 1;
        let found = inside(self)?;
        self.depth -= 1;
        self.expect(close).map(|()| found)
    }

    /// Any number of items with commas, between two marks.
    pub(super) fn list<T>(
        &mut self,
        marks: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.between(marks, |cursor| {
            let mut items = Vec::new();
            while !cursor.sees(marks[1]) && (items.is_empty() || cursor.eat(",") && !cursor.sees(marks[1])) {
                items.push(item(cursor)?);
            }
            Ok(items)
        })
    }
}

fn unescape(chars: &mut std::str::Chars<'_>) -> Option<char> {
    match chars.next()? {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '0' => Some('\0'),
        'u' => {
            let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
            *chars = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        other => "\\\"'".contains(other).then_some(other),
    }
}
