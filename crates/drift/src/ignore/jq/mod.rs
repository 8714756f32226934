//! `jqPathExpressions`. An expression is asked for its paths; jaq's own `del` differs from jq's.

mod budget;
mod meter;

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use jaq_core::{
    Compiler, Ctx, Filter, Vars,
    load::{
        self, Arena, File, Loader,
        parse::{Def, Term},
    },
};
use jaq_json::{Num, Val};
use serde_json::Value;

use super::selection::Selection;
pub use budget::{Budget, OverBudget};
use meter::{Meter, Metered, Run};

/// Real expressions are a line or two.
const MAX_LENGTH: usize = 8192;
/// The parser and the compiler recurse once for each level of an expression, and one byte can open a level.
const COMPILER_STACK_PER_BYTE: usize = 32 << 10;
/// For the definitions of jq's library.
const COMPILER_BASE_STACK: usize = 8 << 20;
/// A compiled expression takes about as much memory as this many bytes of text add to it.
const MIN_WEIGHT: usize = 128;
/// The most weight of one Application's expressions: a thousand short ones.
pub(super) const MAX_WEIGHT: usize = 1000 * MIN_WEIGHT;
/// These read the environment or the clock, write to the log, or stop the program.
const FORBIDDEN: [&str; 7] = ["env", "now", "localtime", "strflocaltime", "debug_empty", "stderr_empty", "halt"];
/// What jq has and jaq lacks.
const MORE_DEFINITIONS: &str = "def IN(s): any(s == .; .); def IN(source; s): any(source == s; .);";

/// What each text has compiled to, and the weight of all. Compiling takes a thread and a pass over jq's library.
static COMPILED: Mutex<(BTreeMap<String, Compiled>, usize)> = Mutex::new((BTreeMap::new(), 0));

type Compiled = Result<Arc<Expression>, String>;

pub(super) struct Expression {
    text: String,
    filter: Filter<Metered>,
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Expression {
    /// Compiles each text once in a process.
    pub(super) fn compile(text: &str) -> Compiled {
        if text.len() > MAX_LENGTH {
            return Err(format!("a jq expression is longer than {MAX_LENGTH} bytes"));
        }
        let cache = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().0.get(text) {
            return known.clone();
        }
        let compiled = match compile_on_large_stack(text) {
            Ok(Ok(filter)) => Ok(Arc::new(Self { text: text.to_owned(), filter })),
            Ok(Err(problem)) => Err(format!("the jq expression `{text}` {problem}")),
            // The machine may have a thread to spare next time.
            Err(error) => return Err(format!("the jq expression `{text}` cannot be compiled: {error}")),
        };
        let (known, total_weight) = &mut *cache();
        if *total_weight > 4 * MAX_WEIGHT {
            known.clear();
            *total_weight = 0;
        }
        *total_weight += weight(text);
        known.insert(text.to_owned(), compiled.clone());
        compiled
    }

    /// An error, such as iterating over a list that one container lacks, selects nothing at that
    /// place and spoils no other. It is not reported: it is common, and it quotes values.
    fn select(&self, object: &Value, input: Val, meter: &Meter, selection: &mut Selection) -> Result<(), OverBudget> {
        let context = Ctx::<Metered>::new(Run { lut: &self.filter.lut, meter }, Vars::new([]));
        for output in self.filter.id.run((context, input)) {
            if !meter.spend(1) {
                break;
            }
            if let Ok(Val::Arr(path)) = output {
                add_path(selection, object, &path);
            }
        }
        if meter.spend(0) { Ok(()) } else { Err(OverBudget { expression: self.text.clone() }) }
    }
}

/// Returns the places in each of the two objects that the expressions point at.
pub(super) fn select(
    expressions: &[&Expression],
    objects: [&Value; 2],
    budget: &Budget,
) -> Result<[Selection; 2], OverBudget> {
    let mut selections = [Selection::default(), Selection::default()];
    if expressions.is_empty() {
        return Ok(selections);
    }
    budget.run(objects, |meter| {
        for (object, selection) in objects.into_iter().zip(&mut selections) {
            let input = to_jq(object);
            for expression in expressions {
                expression.select(object, input.clone(), meter, selection)?;
            }
        }
        Ok(selections)
    })
}

/// What an expression counts for in [`MAX_WEIGHT`].
pub(super) fn weight(text: &str) -> usize {
    text.len().clamp(MIN_WEIGHT, MAX_LENGTH)
}

fn compile_on_large_stack(text: &str) -> std::io::Result<Result<Filter<Metered>, String>> {
    // `swell_pool::panics` knows this name, and leaves the thread's panic to be reported here.
    let thread = std::thread::Builder::new().name("jq-compiler".into());
    let thread = thread.stack_size(COMPILER_BASE_STACK + text.len() * COMPILER_STACK_PER_BYTE);
    std::thread::scope(|scope| {
        let compiled = thread.spawn_scoped(scope, || compile(text))?.join();
        Ok(compiled.unwrap_or_else(|_| Err("cannot be compiled".to_owned())))
    })
}

fn compile(text: &str) -> Result<Filter<Metered>, String> {
    let term = load::parse(text, |parser| parser.term()).ok_or("is not valid jq")?;
    let natives: Vec<_> = (jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs()))
        .filter(|(name, ..)| !FORBIDDEN.contains(name))
        .collect();
    let mut meter =
        meter::Instrumenter { natives: natives.iter().map(|(name, ..)| *name).collect(), called: HashSet::new() };

    // A definition sees only earlier ones, so one pass backwards finds all that are needed.
    let mut definitions = vec![Def { name: "selected", args: Vec::new(), body: term }];
    meter.instrument(&mut definitions[0].body)?;
    let more = load::parse(MORE_DEFINITIONS, |parser| parser.defs()).unwrap_or_default();
    let library: Vec<Def<&str, Term<&str>>> =
        jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).chain(more).collect();
    for mut definition in library.into_iter().rev() {
        if meter.called.contains(definition.name) {
            meter.instrument(&mut definition.body)?;
            definitions.push(definition);
        }
    }

    let arena = Arena::default();
    let main = File { code: "path(selected)", path: () };
    let modules = Loader::new(definitions.into_iter().rev()).load(&arena, main).map_err(|_| "is not valid jq")?;
    Compiler::default().with_funs(natives.into_iter().chain(meter::functions())).compile(modules).map_err(|errors| {
        let unknown = errors.iter().flat_map(|(_, undefined)| undefined).next();
        format!(
            "uses {}, which is not available",
            unknown.map_or("a name", |(name, _)| name.trim_end_matches("_empty"))
        )
    })
}

fn to_jq(value: &Value) -> Val {
    match value {
        Value::Null => Val::Null,
        Value::Bool(truth) => Val::Bool(*truth),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Val::Num(Num::from_integral(whole)),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.clone().into(),
        Value::Array(items) => items.iter().map(to_jq).collect(),
        Value::Object(fields) => {
            Val::obj(fields.iter().map(|(key, field)| (key.clone().into(), to_jq(field))).collect())
        }
    }
}

/// Selects a path if it exists. An index may count from the end, or within an earlier slice.
fn add_path(selection: &mut Selection, object: &Value, path: &[Val]) -> Option<()> {
    let index = |step: &Val| if let Val::Num(number) = step { number.as_isize() } else { None };
    let from_start = |index: isize, length: usize| if index < 0 { index + length as isize } else { index };
    let (mut steps, mut value, mut slice) = (Vec::new(), object, None);
    for step in path {
        if let Val::TStr(key) = step {
            let key = String::from_utf8_lossy(key).into_owned();
            value = value.get(&key)?;
            steps.push(key);
            continue;
        }
        let items = value.as_array()?;
        let mut window = slice.take().unwrap_or(0..items.len());
        let length = window.len();
        if let Val::Obj(bounds) = step {
            let bound = |name: &str| {
                let bound = from_start(index(bounds.get(&Val::from(name.to_owned()))?)?, length);
                Some(window.start + bound.clamp(0, length as isize).unsigned_abs())
            };
            slice = Some(bound("start").unwrap_or(window.start)..bound("end").unwrap_or(window.end));
        } else {
            let position = window.nth(from_start(index(step)?, length).try_into().ok()?)?;
            value = &items[position];
            steps.push(position.to_string());
        }
    }
    match slice {
        Some(slice) => slice.for_each(|position| selection.add(&[&steps[..], &[position.to_string()]].concat())),
        None => selection.add(&steps),
    }
    Some(())
}
