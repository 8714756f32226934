//! Reads an expression by precedence climbing, and refuses names that evaluating it would not know.

use serde_json::Value;

use super::{Environment, Expression, Link, Node, eval};

type Result<T> = std::result::Result<T, String>;

/// It bounds the depth of the tree, and so of every recursion.
const MAX_OPERANDS: usize = 200;

/// With how tightly each binds. One comes before any that is its prefix.
const OPERATORS: [(&str, u16); 21] = [
    ("or", 10),
    ("||", 10),
    ("and", 15),
    ("&&", 15),
    ("==", COMPARISON),
    ("!=", COMPARISON),
    ("<=", COMPARISON),
    (">=", COMPARISON),
    ("<", COMPARISON),
    (">", COMPARISON),
    ("in", COMPARISON),
    ("matches", COMPARISON),
    ("contains", COMPARISON),
    ("startsWith", COMPARISON),
    ("endsWith", COMPARISON),
    ("+", 30),
    ("-", 30),
    ("*", 60),
    ("/", 60),
    ("%", 60),
    ("??", 500),
];
const COMPARISON: u16 = 20;
const NOT: u16 = 50;
const MINUS: u16 = 90;

pub fn expression(text: &str, environment: &'static Environment) -> Result<Expression> {
    let mut parser = Parser { environment, text, rest: text, operands: 0, reads_clock: false };
    let root = parser.choice()?;
    parser.skip_blanks();
    if parser.rest.is_empty() {
        Ok(Expression { root, environment, reads_clock: parser.reads_clock })
    } else {
        parser.fail("an operator")
    }
}

struct Parser<'a> {
    environment: &'static Environment,
    text: &'a str,
    rest: &'a str,
    operands: usize,
    reads_clock: bool,
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Parser<'a> {
    fn fail<T>(&self, expected: &str) -> Result<T> {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        Err(format!("expected {expected} at column {column}, before \"{:.20}\"", self.rest))
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with("//") {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
    }

    fn take(&mut self, token: &str) -> bool {
        self.skip_blanks();
        let is_whole = |rest: &&str| !(token.ends_with(is_in_name) && rest.starts_with(is_in_name));
        self.rest.strip_prefix(token).filter(is_whole).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { self.fail(token) }
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|next| !belongs(next)).unwrap_or(self.rest.len()));
        taken
    }

    fn name(&mut self, expected: &str) -> Result<&'a str> {
        self.skip_blanks();
        match self.take_while(is_in_name) {
            "" => self.fail(expected),
            name => Ok(name),
        }
    }

    fn choice(&mut self) -> Result<Node> {
        let condition = self.binary(0)?;
        if !self.take("?") {
            return Ok(condition);
        }
        let then = self.choice()?;
        self.expect(":")?;
        Ok(Node::Choice([condition, then, self.choice()?].into()))
    }

    fn binary(&mut self, loosest: u16) -> Result<Node> {
        let mut left = self.operand()?;
        loop {
            let before = self.rest;
            let is_negated = self.take("not");
            let found = OPERATORS.into_iter().find(|(operator, _)| self.take(operator));
            let fits = |(_, binding): &(&str, u16)| *binding >= loosest && (!is_negated || *binding == COMPARISON);
            let Some((operator, binding)) = found.filter(fits) else {
                self.rest = before;
                return Ok(left);
            };
            left = Node::Binary(operator, [left, self.binary(binding + 1)?].into());
            if is_negated {
                left = Node::Not(left.into());
            }
        }
    }

    fn operand(&mut self) -> Result<Node> {
        self.operands += 1;
        if self.operands > MAX_OPERANDS {
            return Err(format!("it is too long: an expression may have {MAX_OPERANDS} operands"));
        }
        if self.take("not") || self.take("!") {
            return Ok(Node::Not(self.binary(NOT)?.into()));
        }
        if self.take("-") {
            return Ok(Node::Binary("-", [Node::Literal(0.into()), self.binary(MINUS)?].into()));
        }
        let (head, mut links) = (self.head()?, Vec::new());
        loop {
            let is_optional = self.take("?.");
            links.push(if self.take("[") {
                let key = self.choice()?;
                self.expect("]")?;
                Link { key, arguments: None, is_optional }
            } else if is_optional || self.take(".") {
                let name = self.name("a field")?;
                let arguments = self.take("(").then(|| self.call(name)).transpose()?;
                Link { key: Node::Literal(name.into()), arguments, is_optional }
            } else {
                return Ok(Node::Chain(head.into(), links));
            });
        }
    }

    fn call(&mut self, name: &str) -> Result<Vec<Node>> {
        if !eval::METHODS.contains(&name) && !(self.environment.has_function)(name) {
            return Err(format!("the function {name} is not supported"));
        }
        self.reads_clock |= name == "Now";
        self.items(")")
    }

    fn items(&mut self, end: &str) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        while !self.take(end) {
            items.push(self.choice()?);
            if !self.take(",") {
                return self.expect(end).map(|()| items);
            }
        }
        Ok(items)
    }

    fn head(&mut self) -> Result<Node> {
        // Braces are those of a predicate, which needs none.
        for (start, end) in [("(", ")"), ("{", "}")] {
            if self.take(start) {
                let inner = self.choice()?;
                return self.expect(end).map(|()| inner);
            }
        }
        if self.take("[") {
            return self.items("]").map(Node::List);
        }
        if self.take("#") || self.rest.starts_with('.') {
            return Ok(Node::Item);
        }
        if let Some(quote) = self.rest.chars().next().filter(|first| "'\"`".contains(*first)) {
            return self.string(quote).map(|text| Node::Literal(text.into()));
        }
        if self.rest.starts_with(|first: char| first.is_ascii_digit()) {
            let digits = self.take_while(|next| next.is_ascii_digit() || "._".contains(next)).replace('_', "");
            return digits
                .parse()
                .map(|number| Node::Literal(Value::Number(number)))
                .or_else(|_| self.fail("a number"));
        }
        match self.name("a value")? {
            "nil" => Ok(Node::Literal(Value::Null)),
            name @ ("true" | "false") => Ok(Node::Literal((name == "true").into())),
            name if self.take("(") => {
                let known = eval::BUILTINS.into_iter().find(|(known, _)| *known == name);
                let (name, count) = known.ok_or_else(|| format!("the function {name} is not supported"))?;
                self.reads_clock |= name == "now";
                let arguments = Some(self.items(")")?).filter(|arguments| arguments.len() == count);
                Ok(Node::Builtin(name, arguments.ok_or_else(|| format!("{name} takes {count} arguments"))?))
            }
            name if self.environment.variables.contains(&name) => Ok(Node::Variable(name.into())),
            name => {
                let advice = swell_api::suggest(name, self.environment.variables.iter().copied());
                Err(format!("{name} is not a variable: {advice}"))
            }
        }
    }

    fn string(&mut self, quote: char) -> Result<String> {
        let (mut characters, mut text) = (self.rest[1..].chars(), String::new());
        while let Some(character) = characters.next() {
            if character == quote {
                self.rest = characters.as_str();
                return Ok(text);
            }
            text.push(match (character == '\\' && quote != '`').then(|| characters.next()) {
                None => character,
                Some(Some('n')) => '\n',
                Some(Some('r')) => '\r',
                Some(Some('t')) => '\t',
                Some(Some(plain @ ('\\' | '\'' | '"'))) => plain,
                Some(_) => return self.fail(r#"a string with no escapes but \n, \r, \t, \\, \' and \""#),
            });
        }
        self.fail("a string that ends")
    }
}
