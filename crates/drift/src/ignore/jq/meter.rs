//! Limits the time, memory and stack of a jq expression.
//!
//! Tenants write these expressions and jaq has no limits of its own. So every part of an
//! expression, and of the library that it calls, is rewritten to count its steps as it runs.

use std::{cell::Cell, collections::HashSet, time::Instant};

use jaq_core::{
    DataT, Exn, Lut, Native, ValXs,
    box_iter::box_once,
    data::HasLut,
    load::{
        lex::StrPart,
        parse::{BinaryOp, Pattern, Term},
    },
    native::Fun,
    ops::Math,
    path::Part,
};
use jaq_json::Val;

/// What a step buys of new text, which bounds the memory.
const BYTES_PER_STEP: usize = 8;
/// A quarter of the stack of a tokio thread.
const STACK: usize = 512 << 10;
/// Dropping a value recurses, so none may be built much deeper than a real object.
const MAX_VALUE_DEPTH: usize = 200;

// No expression can spell these names, so none can redefine them.
const STEP: &str = "#step";
const WEIGH: &str = "#weigh";

pub(super) struct Metered;

impl DataT for Metered {
    type V<'a> = Val;
    type Data<'a> = Run<'a>;
}

#[derive(Clone)]
pub(super) struct Run<'a> {
    pub lut: &'a Lut<Metered>,
    pub meter: &'a Meter,
}

impl<'a> HasLut<'a, Metered> for Run<'a> {
    fn lut(&self) -> &'a Lut<Metered> {
        self.lut
    }
}

pub(super) struct Meter {
    /// `None` once any limit has been passed.
    steps_left: Cell<Option<usize>>,
    deadline: Instant,
    stack_start: usize,
}

impl Meter {
    pub fn new(steps: usize, deadline: Instant) -> Self {
        Self { steps_left: Cell::new(Some(steps)), deadline, stack_start: stack_position() }
    }

    pub fn steps_left(&self) -> usize {
        self.steps_left.get().unwrap_or_default()
    }

    /// Whether the expression may go on.
    pub fn spend(&self, steps: usize) -> bool {
        let in_bounds = |left: &usize| {
            stack_position().abs_diff(self.stack_start) < STACK
                && (!left.is_multiple_of(31) || Instant::now() < self.deadline)
        };
        self.steps_left.set(self.steps_left.get().and_then(|left| left.checked_sub(steps)).filter(in_bounds));
        self.steps_left.get().is_some()
    }

    /// Pays for a value as if it shared nothing with others.
    fn weigh(&self, value: &Val, depth: usize) -> bool {
        match value {
            _ if depth > MAX_VALUE_DEPTH => self.spend(usize::MAX),
            Val::TStr(text) | Val::BStr(text) => self.spend(1 + text.len() / BYTES_PER_STEP),
            Val::Arr(items) => self.spend(1) && items.iter().all(|item| self.weigh(item, depth + 1)),
            Val::Obj(fields) => {
                self.spend(1)
                    && fields.iter().all(|(key, field)| self.weigh(key, depth + 1) && self.weigh(field, depth + 1))
            }
            _ => self.spend(1),
        }
    }
}

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// Unlike an error, a halt cannot be caught by `try`.
fn pass<'a, T: 'a>(allowed: bool, value: T) -> ValXs<'a, T, Val> {
    box_once(if allowed { Ok(value) } else { Err(Exn::halt(1)) })
}

/// Two functions that give back their input, after paying for a step or for the input's size.
pub(super) fn functions() -> [Fun<Metered>; 2] {
    let step = Native::<Metered>::new(|(context, value)| pass(context.data().meter.spend(1), value))
        .with_paths(|(context, place)| pass(context.data().meter.spend(1), place))
        .with_update(
            |(context, value), update| if context.data().meter.spend(1) { update(value) } else { pass(false, value) },
        );
    let weigh = Native::<Metered>::new(|(context, value)| pass(context.data().meter.weigh(&value, 0), value))
        .with_paths(|(_, place)| pass(true, place))
        .with_update(|(_, value), update| update(value));
    [(STEP, [].into(), step), (WEIGH, [].into(), weigh)]
}

pub(super) struct Instrumenter<'s> {
    /// The functions written in Rust, which may return something large.
    pub natives: HashSet<&'s str>,
    /// The functions that the instrumented terms call.
    pub called: HashSet<&'s str>,
}

impl<'s> Instrumenter<'s> {
    /// Rewrites each part `T` of a term to `#step | T | #step`, ending in `#weigh` if `T` builds a value.
    pub(super) fn instrument(&mut self, term: &mut Term<&'s str>) -> Result<(), String> {
        let builds = match term {
            Term::Id | Term::Num(_) | Term::Var(_) | Term::Break(_) => return Ok(()),
            Term::Str(None, parts) if !parts.iter().any(|part| matches!(part, StrPart::Term(_))) => return Ok(()),
            // One step of `"x" * 1e12` would exhaust the memory.
            Term::BinOp(_, BinaryOp::Math(Math::Mul) | BinaryOp::UpdateMath(Math::Mul), _) => {
                return Err("uses multiplication, which is not available".to_owned());
            }
            Term::Call(name, _) | Term::Str(Some(name), _) => {
                self.called.insert(*name);
                self.natives.contains(name) || name.starts_with('@')
            }
            Term::BinOp(_, operator, _) => !matches!(
                operator,
                BinaryOp::Pipe(_) | BinaryOp::Comma | BinaryOp::Alt | BinaryOp::Or | BinaryOp::And | BinaryOp::Cmp(_)
            ),
            _ => matches!(term, Term::Str(..) | Term::Arr(_) | Term::Obj(_)),
        };
        parts(term).into_iter().try_for_each(|part| self.instrument(part))?;
        let call = |name| Term::Call(name, Vec::new());
        let pipe = |left, right| Term::BinOp(Box::new(left), BinaryOp::Pipe(None), Box::new(right));
        *term = pipe(call(STEP), pipe(std::mem::take(term), call(if builds { WEIGH } else { STEP })));
        Ok(())
    }
}

fn parts<'t, 's>(term: &'t mut Term<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Var(_) | Term::Break(_) => Vec::new(),
        Term::Str(_, pieces) => pieces
            .iter_mut()
            .filter_map(|piece| if let StrPart::Term(inner) = piece { Some(inner) } else { None })
            .collect(),
        Term::Arr(items) => items.as_deref_mut().into_iter().collect(),
        Term::Obj(fields) => fields.iter_mut().flat_map(|(key, value)| [Some(key), value.as_mut()]).flatten().collect(),
        Term::Neg(inner) | Term::Label(_, inner) => vec![inner],
        Term::BinOp(left, BinaryOp::Pipe(Some(pattern)), right) => {
            pattern_keys(pattern).into_iter().chain([&mut **left, right]).collect()
        }
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Fold(_, source, pattern, arguments) => {
            pattern_keys(pattern).into_iter().chain(arguments).chain([&mut **source]).collect()
        }
        Term::TryCatch(body, handler) => handler.as_deref_mut().into_iter().chain([&mut **body]).collect(),
        Term::IfThenElse(branches, otherwise) => {
            branches.iter_mut().flat_map(|(test, then)| [test, then]).chain(otherwise.as_deref_mut()).collect()
        }
        Term::Def(definitions, rest) => {
            definitions.iter_mut().map(|definition| &mut definition.body).chain([&mut **rest]).collect()
        }
        Term::Call(_, arguments) => arguments.iter_mut().collect(),
        Term::Path(start, path) => {
            let indexes = path.0.iter_mut().flat_map(|(part, _)| match part {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_mut(), to.as_mut()],
            });
            indexes.flatten().chain([&mut **start]).collect()
        }
    }
}

fn pattern_keys<'t, 's>(pattern: &'t mut Pattern<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match pattern {
        Pattern::Var(_) => Vec::new(),
        Pattern::Arr(items) => items.iter_mut().flat_map(pattern_keys).collect(),
        Pattern::Obj(fields) => {
            fields.iter_mut().flat_map(|(key, inner)| pattern_keys(inner).into_iter().chain([key])).collect()
        }
    }
}
