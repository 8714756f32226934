//! Walks a template's tree.

use std::{rc::Rc, time::Instant};

use serde_json::Value as Json;

use crate::{
    Engine, Fault, MissingKey,
    functions::{self, Changed},
    memory::Held,
    parse::{Branch, Node, Operand, Pipeline, Term, Tree},
    value::{Value, within_limit},
};

/// Of blocks, parentheses and calls of templates together. It keeps the recursion within a thread's stack.
const MAX_DEPTH: usize = 200;

pub fn render(engine: &Engine, tree: &Tree, data: &Json) -> Result<String, Fault> {
    let root = Value::from_json(data, engine.string_maps);
    let variables = vec![("$", root.clone())];
    let mut run = Run {
        engine,
        tree,
        variables,
        output: String::new(),
        place: Place::Outside,
        started: Instant::now(),
        depth: 0,
        changed: Changed::default(),
        held: Held::default(),
    };
    run.list(&tree.body, &root)?;
    Ok(run.output)
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

/// Where the output ends, if it is read as JSON.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    InString,
    InEscape,
}

impl Place {
    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (Self::Outside, b'"') | (Self::InEscape, _) => Self::InString,
            (Self::InString, b'"') => Self::Outside,
            (Self::InString, b'\\') => Self::InEscape,
            _ => self,
        }
    }
}

struct Run<'a> {
    engine: &'a Engine,
    tree: &'a Tree,
    variables: Vec<(&'a str, Value)>,
    output: String,
    place: Place,
    started: Instant,
    depth: usize,
    changed: Changed,
    held: Held,
}

impl<'a> Run<'a> {
    fn check_time(&self, at: usize) -> Result<(), Fault> {
        match self.started.elapsed() > self.engine.timeout {
            true => Err(Fault(at, format!("the template ran for more than {:?}", self.engine.timeout))),
            false => Ok(()),
        }
    }

    fn nested<T>(&mut self, at: usize, work: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        self.check_time(at)?;
        if self.depth == MAX_DEPTH {
            return Err(Fault(at, format!("blocks and templates are nested more than {MAX_DEPTH} levels deep")));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn write(&mut self, at: usize, text: &str) -> Result<Flow, Fault> {
        within_limit(self.output.len() + text.len()).map_err(|message| Fault(at, message))?;
        self.output.push_str(text);
        if self.engine.writes_json {
            self.place = text.bytes().fold(self.place, Place::after);
        }
        Ok(Flow::Next)
    }

    fn list(&mut self, nodes: &'a [Node], dot: &Value) -> Result<Flow, Fault> {
        for node in nodes {
            let flow = match node {
                Node::Text(at, text) => self.write(*at, text),
                Node::Action(pipeline) => self.action(pipeline, dot),
                Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
                    let scope = self.variables.len();
                    let flow = self.nested(branch.pipeline.at, |run| match node {
                        Node::Range(_) => run.range(branch, dot),
                        _ => run.choose(branch, dot, matches!(node, Node::With(_))),
                    });
                    self.variables.truncate(scope);
                    flow
                }
                Node::Template(at, name, argument) => {
                    self.nested(*at, |run| run.template(*at, name, argument.as_ref(), dot))
                }
                Node::Break => Ok(Flow::Break),
                Node::Continue => Ok(Flow::Continue),
            }?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn action(&mut self, pipeline: &'a Pipeline, dot: &Value) -> Result<Flow, Fault> {
        match self.pipeline(pipeline, dot)? {
            _ if !pipeline.variables.is_empty() => Ok(Flow::Next),
            Value::Nil => self.write(pipeline.at, "<no value>"),
            value => {
                value.check_size().map_err(|message| Fault(pipeline.at, message))?;
                let text = value.to_string();
                if self.place == Place::InString && serde_json::from_str::<String>(&format!("\"{text}\"")).is_err() {
                    let quoted = Json::from(text).to_string();
                    return self.write(pipeline.at, &quoted[1..quoted.len() - 1]);
                }
                self.write(pipeline.at, &text)
            }
        }
    }

    fn choose(&mut self, branch: &'a Branch, dot: &Value, moves_dot: bool) -> Result<Flow, Fault> {
        match self.pipeline(&branch.pipeline, dot)? {
            value if value.is_true() => self.list(&branch.body, if moves_dot { &value } else { dot }),
            _ => self.list(&branch.otherwise, dot),
        }
    }

    fn range(&mut self, Branch { pipeline, body, otherwise }: &'a Branch, dot: &Value) -> Result<Flow, Fault> {
        let value = self.pipeline(pipeline, dot)?;
        let entries: Box<dyn Iterator<Item = (Value, Value)>> = match &value {
            Value::Nil => Box::new(std::iter::empty()),
            Value::List(items) => Box::new((0..).map(Value::Int).zip(items.iter().cloned())),
            Value::Map(map) => Box::new(map.snapshot().into_iter().map(|(key, value)| (key.into(), value))),
            Value::Int(count) if pipeline.variables.len() < 2 => Box::new((0..*count).map(|n| (Value::Nil, n.into()))),
            other => return Err(Fault(pipeline.at, format!("range can't iterate over a {}", other.type_name()))),
        };
        let (scope, mut is_empty) = (self.variables.len(), true);
        for (key, item) in entries {
            is_empty = false;
            self.check_time(pipeline.at)?;
            for (name, value) in pipeline.variables.iter().rev().zip([item.clone(), key]) {
                *self.variable(pipeline.at, name)? = value;
            }
            let flow = self.list(body, &item)?;
            self.variables.truncate(scope);
            if flow == Flow::Break {
                break;
            }
        }
        if is_empty { self.list(otherwise, dot) } else { Ok(Flow::Next) }
    }

    fn template(&mut self, at: usize, name: &str, argument: Option<&'a Pipeline>, dot: &Value) -> Result<Flow, Fault> {
        let body = self.tree.defined.get(name).ok_or_else(|| Fault(at, format!("template {name:?} not defined")))?;
        let dot = argument.map(|argument| self.pipeline(argument, dot)).transpose()?.unwrap_or_default();
        let outer = std::mem::replace(&mut self.variables, vec![("$", dot.clone())]);
        let flow = self.list(body, &dot);
        self.variables = outer;
        flow
    }

    fn variable(&mut self, at: usize, name: &str) -> Result<&mut Value, Fault> {
        let found = self.variables.iter_mut().rev().find(|(known, _)| *known == name);
        found.map(|(_, value)| value).ok_or_else(|| Fault(at, format!("undefined variable {name}")))
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline, dot: &Value) -> Result<Value, Fault> {
        let mut piped = None;
        for command in &pipeline.commands {
            piped = Some(self.command(&command[0], &command[1..], piped, dot)?);
        }
        let value = piped.unwrap_or_default();
        for name in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(pipeline.at, name)? = value.clone();
            } else {
                self.variables.push((name, value.clone()));
            }
        }
        Ok(value)
    }

    fn command(
        &mut self,
        head: &'a Operand,
        operands: &'a [Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, Fault> {
        let fault = |message| Fault(head.at, message);
        let has_arguments = !operands.is_empty() || piped.is_some();
        let value = match &head.term {
            Term::StopAt(truth) => return self.stop_at(*truth, head.at, operands, piped, dot),
            Term::Builtin(..) | Term::Added(..) if head.fields.is_empty() => {
                let arguments = self.arguments(operands, piped, dot)?;
                return self.call(head, &arguments);
            }
            Term::Builtin(..) | Term::Added(..) => self.call(head, &[])?,
            Term::Dot => dot.clone(),
            Term::Nil => Value::Nil,
            Term::Bool(truth) => Value::Bool(*truth),
            Term::Int(number) => Value::Int(*number),
            Term::Float(number) => Value::Float(*number),
            Term::Text(text) => text.as_str().into(),
            Term::Variable(name) => self.variable(head.at, name)?.clone(),
            Term::Group(pipeline) => self.nested(head.at, |run| run.pipeline(pipeline, dot))?,
        };
        if !has_arguments {
            return self.fields(value, &head.fields).map_err(fault);
        }
        let not_a_function = || fault("can't give an argument to what is not a function".into());
        let (name, path) = head.fields.split_last().ok_or_else(not_a_function)?;
        let Value::Time(moment) = self.fields(value, path).map_err(fault)? else { return Err(not_a_function()) };
        functions::time::method(&moment, name, &self.arguments(operands, piped, dot)?).map_err(fault)
    }

    fn stop_at(
        &mut self,
        truth: bool,
        at: usize,
        operands: &'a [Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, Fault> {
        let mut last = None;
        for operand in operands {
            let value = self.command(operand, &[], None, dot)?;
            if value.is_true() == truth {
                return Ok(value);
            }
            last = Some(value);
        }
        piped.or(last).ok_or_else(|| Fault(at, "and and or need at least one argument".into()))
    }

    fn arguments(&mut self, operands: &'a [Operand], piped: Option<Value>, dot: &Value) -> Result<Vec<Value>, Fault> {
        operands.iter().map(|operand| self.command(operand, &[], None, dot)).chain(piped.map(Ok)).collect()
    }

    fn call(&mut self, head: &Operand, arguments: &[Value]) -> Result<Value, Fault> {
        self.check_time(head.at)?;
        let (name, result) = match &head.term {
            Term::Builtin(name, builtin) => (name.as_str(), functions::call(name, builtin, arguments, &self.changed)),
            Term::Added(name, function) => {
                let copies =
                    Value::List(Rc::from(arguments)).check_size().map(|()| arguments.iter().map(Value::to_json));
                let result = copies.and_then(|copies| function(&copies.collect::<Vec<_>>()).map_err(|error| error.0));
                (name.as_str(), result.map(|json| Value::from_json(&json, self.engine.string_maps)))
            }
            _ => ("a value", Err("it is not a function".into())),
        };
        let value = result.map_err(|message| Fault(head.at, format!("error calling {name}: {message}")))?;
        self.held.add(&value, self.changed.added_bytes.get()).map_err(|message| Fault(head.at, message))?;
        Ok(value)
    }

    fn fields(&self, mut value: Value, names: &[String]) -> Result<Value, String> {
        let mode = self.engine.missing_key;
        for (index, name) in names.iter().enumerate() {
            value = match &value {
                Value::Map(map) => match (map.get(name), mode) {
                    (Some(found), _) => found,
                    (None, MissingKey::Invalid) => return Ok(Value::Nil),
                    (None, MissingKey::Zero) => map.zero(),
                    (None, MissingKey::Error) => {
                        let entries = map.entries.borrow();
                        let hint = swell_api::closest(name, entries.keys().map(String::as_str));
                        let hint = hint.map(|key| format!(": did you mean {key}?")).unwrap_or_default();
                        return Err(format!("map has no entry for key {name:?}{hint}"));
                    }
                },
                Value::Time(moment) => functions::time::method(moment, name, &[])?,
                Value::Nil if index == 0 && mode != MissingKey::Error => return Ok(Value::Nil),
                Value::Nil => return Err(format!("can't evaluate field {name} of nil")),
                other => return Err(format!("can't evaluate field {name} in type {}", other.type_name())),
            };
        }
        Ok(value)
    }
}
