//! Builds a template's tree, and checks that its functions and variables exist.

use std::{collections::HashMap, iter::Peekable, sync::Arc, vec};

use crate::{Engine, Fault, Function, functions, lex::Token};

/// Of blocks, `else if` chains and parentheses together. It keeps the recursion within a thread's stack.
const MAX_DEPTH: usize = 150;

/// A tree holds a parsed template, and the templates that it defines.
pub struct Tree {
    pub body: Vec<Node>,
    pub defined: HashMap<String, Vec<Node>>,
}

/// A node is a piece of text, an action or a block.
pub enum Node {
    Text(usize, String),
    Action(Pipeline),
    If(Branch),
    With(Branch),
    Range(Branch),
    Template(usize, String, Option<Pipeline>),
    Break,
    Continue,
}

/// A branch holds the condition and the two bodies of an `if`, a `with` or a `range`.
pub struct Branch {
    pub pipeline: Pipeline,
    pub body: Vec<Node>,
    pub otherwise: Vec<Node>,
}

/// A pipeline passes each command's result to the next, and may store the last in variables.
pub struct Pipeline {
    pub at: usize,
    pub variables: Vec<String>,
    /// `=`, not `:=`.
    pub assigns: bool,
    pub commands: Vec<Vec<Operand>>,
}

/// An operand is a term, with the fields that are read from it.
pub struct Operand {
    pub at: usize,
    pub term: Term,
    pub fields: Vec<String>,
}

/// A term is a constant, a variable, a function or a pipeline in parentheses.
pub enum Term {
    Dot,
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Variable(String),
    Group(Pipeline),
    /// `and` stops at the first false operand, `or` at the first true one.
    StopAt(bool),
    Builtin(String, &'static functions::Builtin),
    Added(String, Arc<Function>),
}

pub fn tree(tokens: Vec<(usize, Token)>, engine: &Engine) -> Result<Tree, Fault> {
    let tokens = tokens.into_iter().peekable();
    let mut parser =
        Parser { tokens, engine, at: 0, variables: vec!["$".into()], defined: HashMap::new(), depth: 0, loops: 0 };
    match parser.list()? {
        (body, Ending::Input) => Ok(Tree { body, defined: parser.defined }),
        (_, Ending::Else) => parser.fail("unexpected {{else}}"),
        (_, Ending::End) => parser.fail("unexpected {{end}}"),
    }
}

enum Ending {
    Input,
    Else,
    End,
}

struct Parser<'a> {
    tokens: Peekable<vec::IntoIter<(usize, Token)>>,
    engine: &'a Engine,
    /// Of the last token taken.
    at: usize,
    variables: Vec<String>,
    defined: HashMap<String, Vec<Node>>,
    depth: usize,
    loops: usize,
}

impl Parser<'_> {
    fn fail<T>(&self, message: impl Into<String>) -> Result<T, Fault> {
        Err(Fault(self.at, message.into()))
    }

    fn next(&mut self) -> Token {
        let (at, token) = self.tokens.next().unwrap_or((self.at, Token::End));
        self.at = at;
        token
    }

    fn peek(&mut self) -> &Token {
        self.tokens.peek().map_or(&Token::End, |(_, token)| token)
    }

    fn take(&mut self, token: &Token) -> bool {
        (self.peek() == token).then(|| self.next()).is_some()
    }

    fn keyword(&mut self, among: &[&'static str]) -> Option<&'static str> {
        let found = among.iter().find(|keyword| matches!(self.peek(), Token::Word(word) if word == *keyword))?;
        self.next();
        Some(found)
    }

    fn close(&mut self) -> Result<(), Fault> {
        if self.next() == Token::Close { Ok(()) } else { self.fail("expected }}") }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        self.depth += 1;
        let parsed = if self.depth > MAX_DEPTH {
            self.fail(format!("nested more than {MAX_DEPTH} levels deep"))
        } else {
            parse(self)
        };
        self.depth -= 1;
        parsed
    }

    fn list(&mut self) -> Result<(Vec<Node>, Ending), Fault> {
        const KEYWORDS: [&str; 10] =
            ["end", "else", "if", "with", "range", "break", "continue", "define", "block", "template"];
        let mut nodes = Vec::new();
        loop {
            match self.next() {
                Token::Text(text) => nodes.push(Node::Text(self.at, text)),
                Token::End => return Ok((nodes, Ending::Input)),
                _ => match self.keyword(&KEYWORDS) {
                    None => nodes.push(Node::Action(self.pipeline(&Token::Close, 1)?)),
                    Some("end") => return self.close().map(|()| (nodes, Ending::End)),
                    Some("else") => return Ok((nodes, Ending::Else)),
                    Some(word @ ("break" | "continue")) if self.loops == 0 => {
                        return self.fail(format!("{word} outside a range"));
                    }
                    Some("break") => nodes.push(self.close().map(|()| Node::Break)?),
                    Some("continue") => nodes.push(self.close().map(|()| Node::Continue)?),
                    Some(word @ ("if" | "with" | "range")) => nodes.push(self.nested(|parser| parser.branch(word))?),
                    Some(word) => nodes.extend(self.nested(|parser| parser.named(word))?),
                },
            }
        }
    }

    /// The rest of a block that has no `else`, or no further one.
    fn until_end(&mut self, start: usize, keyword: &str) -> Result<Vec<Node>, Fault> {
        match self.list()? {
            (nodes, Ending::End) => Ok(nodes),
            (_, Ending::Else) => self.fail("expected {{end}}, found {{else}}"),
            (_, Ending::Input) => Err(unended(start, keyword)),
        }
    }

    fn branch(&mut self, keyword: &'static str) -> Result<Node, Fault> {
        let (start, scope, is_range) = (self.at, self.variables.len(), usize::from(keyword == "range"));
        let pipeline = self.pipeline(&Token::Close, 1 + is_range)?;
        self.loops += is_range;
        let (body, ending) = self.list()?;
        self.loops -= is_range;
        let otherwise = match ending {
            Ending::Input => return Err(unended(start, keyword)),
            Ending::End => Vec::new(),
            Ending::Else if is_range == 0 && self.keyword(&[keyword]).is_some() => {
                vec![self.nested(|parser| parser.branch(keyword))?]
            }
            Ending::Else => self.close().and_then(|()| self.until_end(start, keyword))?,
        };
        self.variables.truncate(scope);
        let branch = Branch { pipeline, body, otherwise };
        Ok(match keyword {
            "if" => Node::If(branch),
            "with" => Node::With(branch),
            _ => Node::Range(branch),
        })
    }

    /// `define`, `template`, or `block`, which is both.
    fn named(&mut self, keyword: &str) -> Result<Option<Node>, Fault> {
        let start = self.at;
        let Token::String(name) = self.next() else { return self.fail(format!("{keyword} needs a name in quotes")) };
        let argument = match keyword {
            "define" => self.close().map(|()| None)?,
            _ if self.take(&Token::Close) => None,
            _ => Some(self.pipeline(&Token::Close, 1)?),
        };
        if keyword != "template" {
            let outer = (std::mem::replace(&mut self.variables, vec!["$".into()]), std::mem::take(&mut self.loops));
            let body = self.until_end(start, keyword)?;
            (self.variables, self.loops) = outer;
            self.defined.insert(name.clone(), body);
        }
        Ok((keyword != "define").then_some(Node::Template(start, name, argument)))
    }

    fn pipeline(&mut self, end: &Token, most_variables: usize) -> Result<Pipeline, Fault> {
        let at = self.tokens.peek().map_or(self.at, |(at, _)| *at);
        let mut pipeline = Pipeline { at, variables: Vec::new(), assigns: false, commands: Vec::new() };
        let mut command = Vec::new();
        while let Token::Variable(name) = self.peek().clone() {
            self.next();
            pipeline.assigns = self.take(&Token::Sign('='));
            if pipeline.assigns || self.take(&Token::Declare) {
                pipeline.variables.push(name);
                break;
            }
            if pipeline.variables.len() + 1 < most_variables && self.take(&Token::Sign(',')) {
                pipeline.variables.push(name);
                continue;
            }
            if !pipeline.variables.is_empty() {
                return self.fail("expected := after the variables");
            }
            command.push(self.operand(Token::Variable(name))?);
            break;
        }
        loop {
            let token = self.next();
            if token != *end && token != Token::Sign('|') {
                command.push(self.operand(token)?);
                continue;
            }
            match command.first() {
                Some(Operand { at, term: Term::Nil, .. }) => return Err(Fault(*at, "nil is not a command".into())),
                Some(_) => pipeline.commands.push(std::mem::take(&mut command)),
                None if token == *end && !pipeline.commands.is_empty() => {}
                None => return self.fail("a value is missing"),
            }
            if token == *end {
                self.variables.extend(pipeline.variables.iter().cloned());
                return Ok(pipeline);
            }
        }
    }

    fn operand(&mut self, token: Token) -> Result<Operand, Fault> {
        let (at, mut fields) = (self.at, Vec::new());
        let term = match token {
            Token::Fields(names) => {
                fields = names;
                Term::Dot
            }
            Token::Variable(name) if self.variables.contains(&name) => Term::Variable(name),
            Token::Variable(name) => return self.fail(format!("undefined variable {name}")),
            Token::String(text) => Term::Text(text),
            Token::Int(number) => Term::Int(number),
            Token::Float(number) => Term::Float(number),
            Token::Sign('(') => Term::Group(self.nested(|parser| parser.pipeline(&Token::Sign(')'), 1))?),
            Token::Word(word) => self.word(word)?,
            Token::Sign(sign) => return self.fail(format!("unexpected {sign:?}")),
            Token::Close => return self.fail("unclosed left parenthesis"),
            _ => return self.fail("expected a value"),
        };
        if let Token::Chain(names) = self.peek() {
            fields = names.clone();
            self.next();
        }
        Ok(Operand { at, term, fields })
    }

    fn word(&self, word: String) -> Result<Term, Fault> {
        Ok(match word.as_str() {
            "nil" => Term::Nil,
            "true" | "false" => Term::Bool(word == "true"),
            "and" | "or" => Term::StopAt(word == "or"),
            name => match self.engine.functions.get(name) {
                Some(function) => Term::Added(word, function.clone()),
                None => Term::Builtin(word.clone(), functions::find(name).map_err(|message| Fault(self.at, message))?),
            },
        })
    }
}

fn unended(start: usize, keyword: &str) -> Fault {
    Fault(start, format!("this {keyword} has no {{{{end}}}}"))
}
