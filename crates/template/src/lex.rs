//! Cuts a template into text and the words of its actions.

use crate::Fault;

/// A token is a piece of plain text, or one word or sign of an action.
#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Text(String),
    Open,
    Close,
    Word(String),
    /// `.a.b`; no names for the dot itself.
    Fields(Vec<String>),
    /// `.a.b` straight after a closing parenthesis, a variable or a function.
    Chain(Vec<String>),
    Variable(String),
    String(String),
    Int(i64),
    Float(f64),
    Declare,
    /// One of `=|(),`.
    Sign(char),
    End,
}

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

pub fn tokens(source: &str) -> Result<Vec<(usize, Token)>, Fault> {
    let mut lexer = Lexer { source, rest: source, tokens: Vec::new() };
    while !lexer.rest.is_empty() {
        let (text, rest) = lexer.rest.split_at(lexer.rest.find("{{").unwrap_or(lexer.rest.len()));
        let trimmed = rest.strip_prefix("{{-").and_then(|rest| rest.strip_prefix(SPACE));
        let text = if trimmed.is_some() { text.trim_end_matches(SPACE) } else { text };
        if !text.is_empty() {
            lexer.tokens.push((lexer.at(), Token::Text(text.to_owned())));
        }
        let Some(inside) = trimmed.or(rest.strip_prefix("{{")) else { break };
        lexer.rest = inside;
        lexer.action(source.len() - rest.len())?;
    }
    lexer.tokens.push((source.len(), Token::End));
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    source: &'a str,
    rest: &'a str,
    tokens: Vec<(usize, Token)>,
}

impl<'a> Lexer<'a> {
    fn at(&self) -> usize {
        self.source.len() - self.rest.len()
    }

    fn closes(&mut self) -> bool {
        let trimming = self.rest.strip_prefix(SPACE).and_then(|rest| rest.strip_prefix("-}}"));
        let after = trimming.map(|rest| rest.trim_start_matches(SPACE)).or(self.rest.strip_prefix("}}"));
        after.map(|after| self.rest = after).is_some()
    }

    fn action(&mut self, start: usize) -> Result<(), Fault> {
        if let Some(comment) = self.rest.strip_prefix("/*") {
            self.rest = comment.split_once("*/").ok_or_else(|| Fault(start, "unclosed comment".into()))?.1;
            return if self.closes() { Ok(()) } else { Err(Fault(self.at(), "a comment must end with */}}".into())) };
        }
        self.tokens.push((start, Token::Open));
        let mut follows_term = false;
        loop {
            let at = self.at();
            if self.closes() {
                self.tokens.push((at, Token::Close));
                return Ok(());
            }
            if let Some(rest) = self.rest.strip_prefix(SPACE) {
                self.rest = rest;
                follows_term = false;
                continue;
            }
            let first = self.rest.chars().next().ok_or_else(|| Fault(start, "unclosed action: add }}".into()))?;
            let token = self.token(first, follows_term).map_err(|message| Fault(at, message))?;
            follows_term = !matches!(token, Token::Declare | Token::Sign('=' | '|' | '(' | ','));
            self.tokens.push((at, token));
        }
    }

    fn token(&mut self, first: char, follows_term: bool) -> Result<Token, String> {
        if let Some(rest) = self.rest.strip_prefix(":=") {
            self.rest = rest;
            return Ok(Token::Declare);
        }
        let after = &self.rest[first.len_utf8()..];
        Ok(match first {
            '=' | '|' | '(' | ')' | ',' => {
                self.rest = after;
                Token::Sign(first)
            }
            '.' if !after.starts_with(|c: char| c.is_ascii_digit()) => {
                let mut names = Vec::new();
                while let Some(rest) = self.rest.strip_prefix('.') {
                    self.rest = rest;
                    names.push(self.word().to_owned());
                }
                match names.iter().any(String::is_empty) {
                    true if names.len() == 1 && !follows_term => Token::Fields(Vec::new()),
                    true => return Err("a field's name is missing after a dot".into()),
                    false if follows_term => Token::Chain(names),
                    false => Token::Fields(names),
                }
            }
            '-' if follows_term => {
                return Err("bad character '-': read such a key with index, as in index . \"a-b\"".into());
            }
            _ if follows_term => return Err(format!("bad character {first:?}")),
            '$' => {
                self.rest = after;
                Token::Variable(format!("${}", self.word()))
            }
            '`' => {
                let (text, rest) = after.split_once('`').ok_or("unterminated raw quoted string")?;
                self.rest = rest;
                Token::String(text.replace('\r', ""))
            }
            '"' => Token::String(self.quoted('"')?),
            '\'' => match self.quoted('\'')?.chars().collect::<Vec<_>>()[..] {
                [only] => Token::Int(u32::from(only).into()),
                _ => return Err("malformed character constant: strings take double quotes".into()),
            },
            '0'..='9' | '+' | '-' | '.' => self.number()?,
            _ if first == '_' || first.is_alphabetic() => Token::Word(self.word().to_owned()),
            _ => return Err(format!("unexpected {first:?} in an action")),
        })
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start_matches(|c: char| c == '_' || c.is_alphanumeric());
        let word = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        word
    }

    fn number(&mut self) -> Result<Token, String> {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c));
        let (text, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        let float = || if text.contains(['.', 'e', 'E']) { text.parse().ok().map(Token::Float) } else { None };
        integer(text).map(Token::Int).or_else(float).ok_or_else(|| format!("bad number syntax: {text:?}"))
    }

    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let mut chars = self.rest[1..].chars();
        let mut bytes = Vec::new();
        loop {
            let next = match chars.next().filter(|c| *c != '\n').ok_or("unterminated quoted string")? {
                c if c == quote => break,
                '\\' => {
                    let escape = chars.next().unwrap_or_default();
                    let mut code = |start: String, more: usize, radix| {
                        u32::from_str_radix(&(start + &chars.by_ref().take(more).collect::<String>()), radix).ok()
                    };
                    let invalid = || format!("invalid escape \\{escape}: double the backslash, or use `backquotes`");
                    match escape {
                        'x' | '0'..='3' => {
                            let code =
                                if escape == 'x' { code(String::new(), 2, 16) } else { code(escape.into(), 2, 8) };
                            bytes.push(code.ok_or_else(invalid)? as u8);
                            continue;
                        }
                        'u' | 'U' => code(String::new(), if escape == 'u' { 4 } else { 8 }, 16)
                            .and_then(char::from_u32)
                            .ok_or_else(invalid)?,
                        _ if escape == quote || escape == '\\' => escape,
                        _ => char::from(7 + "abtnvfr".find(escape).ok_or_else(invalid)? as u8),
                    }
                }
                c => c,
            };
            bytes.extend(next.encode_utf8(&mut [0; 4]).bytes());
        }
        self.rest = chars.as_str();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Go's syntax: `0x1f`, `0b1`, `0o17` or `017`, and `1_000`.
pub fn integer(text: &str) -> Option<i64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let prefixed = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, radix)));
    let (digits, radix) = prefixed.unwrap_or((digits, 10));
    if digits.starts_with(['+', '-']) {
        return None;
    }
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}
