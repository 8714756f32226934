//! Evaluates Jsonnet. A program can loop or fill memory, so renders call [`main`] in a child process.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use rsjsonnet_lang::{
    arena::Arena,
    interner::InternedStr,
    lexer::LexError,
    parser::ParseError,
    program::{
        AnalyzeError, Callbacks, EvalError, EvalErrorKind, EvalStackTraceItem, ImportError, LoadError, NativeError,
        Program, Thunk, Value,
    },
    span::{SpanContextId, SpanId},
};
use swell_api::source::{Jsonnet, JsonnetVariable};

use crate::{output::too_many_objects, path, recipe::shown};

/// The subcommand of the running program that calls [`main`].
pub const SUBCOMMAND: &str = "jsonnet";

/// Reads a file's path, its options and the most objects that it may give from standard input, and prints its JSON.
pub fn main() -> ExitCode {
    let evaluate_input = || {
        let (file, options, max_objects): (String, Jsonnet, usize) =
            serde_json::from_reader(io::stdin()).map_err(|error| error.to_string())?;
        let json = evaluate(Path::new("."), &file, &options, max_objects)?;
        io::stdout().write_all(json.as_bytes()).map_err(|error| error.to_string())
    };
    match evaluate_input() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}

/// Where `import` looks, in order: beside the importing file, then the libraries, last first.
pub(crate) fn import_candidates(importer: &str, import: &str, libraries: &[String]) -> Vec<String> {
    if import.starts_with('/') {
        return Vec::new();
    }
    let folders = [path::parent(importer)].into_iter().chain(libraries.iter().rev().map(String::as_str));
    folders.filter_map(|folder| path::join(folder, import).ok()).collect()
}

pub(crate) fn evaluate(root: &Path, file: &str, options: &Jsonnet, max_objects: usize) -> Result<String, String> {
    let arena = Arena::new();
    let mut program = Program::new(&arena);
    let mut files =
        Files { root, libraries: &options.libs, sources: Vec::new(), loaded: HashMap::new(), failure: None };

    for (name, thunk) in files.variables(&mut program, file, &options.ext_vars)? {
        program.add_ext_var(name, &thunk);
    }
    let (names, mut thunks): (Vec<_>, Vec<_>) = files.variables(&mut program, file, &options.tlas)?.into_iter().unzip();
    thunks.insert(0, files.load_file(&mut program, file)?);
    let names: Vec<_> = names.iter().map(|name| name.value()).collect();
    let entry = entry_point(&mut program, &names, max_objects).ok_or("the entry point does not compile")?;
    let value = program.eval_call(&entry, &thunks, &[], &mut files);
    let json = value.and_then(|value| program.manifest_json(&value, false));
    json.map_err(|error| files.describe(&program, file, &error))
}

/// Returns a function of the file's value and the top-level arguments. It counts the objects before any is evaluated,
/// which the evaluator's own interface cannot do.
fn entry_point<'p>(program: &mut Program<'p>, names: &[&str], max_objects: usize) -> Option<Thunk<'p>> {
    let parameters: String = (0..names.len()).map(|index| format!(", v{index}")).collect();
    let arguments: String = names.iter().enumerate().map(|(index, name)| format!("{name} = v{index}, ")).collect();
    let too_many = serde_json::json!(too_many_objects(max_objects).message);
    // The second call stands in if a name is no identifier. That is a fault only if the file is a function.
    let calls = [format!("main({arguments})"), "error 'a name in jsonnet.tlas is no parameter'".to_owned()];
    calls.iter().find_map(|call| {
        let text = format!(
            "function(main{parameters})
               local value = if std.isFunction(main) then {call} else main;
               local items = if std.isObject(value) && std.objectHas(value, 'items') then value.items else value;
               if std.isArray(items) && std.length(items) > {max_objects} then error {too_many} else value"
        );
        let (context, _) = program.span_manager_mut().insert_source_context(text.len());
        program.load_source(context, text.as_bytes(), true, "<entry point>").ok()
    })
}

struct Files<'a, 'p> {
    root: &'a Path,
    libraries: &'a [String],
    sources: Vec<Source>,
    loaded: HashMap<String, Thunk<'p>>,
    /// The evaluator's own error for a failed import has no room for the reason.
    failure: Option<String>,
}

struct Source {
    context: SpanContextId,
    path: String,
    text: Vec<u8>,
}

impl<'p> Files<'_, 'p> {
    fn variables(
        &mut self,
        program: &mut Program<'p>,
        file: &str,
        variables: &[JsonnetVariable],
    ) -> Result<Vec<(InternedStr<'p>, Thunk<'p>)>, String> {
        let last_wins: BTreeMap<_, _> = variables.iter().map(|variable| (&variable.name, variable)).collect();
        let thunks = last_wins.into_iter().map(|(name, variable)| {
            let thunk = if variable.code {
                let place = path::child(path::parent(file), &format!("<variable {}>", name.replace('/', "_")));
                self.load(program, &place, variable.value.clone().into_bytes())?
            } else {
                program.value_to_thunk(&Value::string(&variable.value))
            };
            Ok((program.intern_str(name), thunk))
        });
        thunks.collect()
    }

    fn load_file(&mut self, program: &mut Program<'p>, path: &str) -> Result<Thunk<'p>, String> {
        if let Some(thunk) = self.loaded.get(path) {
            return Ok(thunk.clone());
        }
        let text = swell_manifest::yaml::decode(&self.read(path)?).into_owned();
        let thunk = self.load(program, path, text.into_bytes())?;
        self.loaded.insert(path.to_owned(), thunk.clone());
        Ok(thunk)
    }

    fn load(&mut self, program: &mut Program<'p>, path: &str, text: Vec<u8>) -> Result<Thunk<'p>, String> {
        let (context, _) = program.span_manager_mut().insert_source_context(text.len());
        let thunk = program.load_source(context, &text, true, shown(path));
        self.sources.push(Source { context, path: path.to_owned(), text });
        thunk.map_err(|error| {
            let (span, message) = describe_load_error(&error);
            let place = span.and_then(|span| self.place(program, span));
            format!("{}: {message}", place.as_deref().unwrap_or(shown(path)))
        })
    }

    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        fs::read(self.root.join(path)).map_err(|error| format!("cannot read {}: {error}", shown(path)))
    }

    fn find(&self, program: &Program<'p>, from: SpanId, import: &str) -> Result<String, String> {
        let importer = self.source(program, from).map_or("", |(source, _)| &source.path);
        let mut candidates = import_candidates(importer, import, self.libraries).into_iter();
        candidates.find(|path| self.root.join(path).is_file()).ok_or_else(|| {
            let place = self.place(program, from).unwrap_or_default();
            format!(
                "{place}: cannot import {import}: the repository has no such file, beside this one or in jsonnet.libs"
            )
        })
    }

    fn source(&self, program: &Program<'p>, span: SpanId) -> Option<(&Source, usize)> {
        let (context, start, _) = program.span_manager().get_span(span);
        Some((self.sources.iter().find(|source| source.context == context)?, start))
    }

    fn place(&self, program: &Program<'p>, span: SpanId) -> Option<String> {
        let (source, offset) = self.source(program, span)?;
        let line = source.text.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1;
        Some(format!("{}: line {line}", shown(&source.path)))
    }

    fn describe(&mut self, program: &Program<'p>, file: &str, error: &EvalError) -> String {
        if let Some(failure) = self.failure.take() {
            return failure;
        }
        let (span, message) = match &error.kind {
            EvalErrorKind::ExplicitError { span, message } => (Some(*span), message.clone()),
            EvalErrorKind::AssertFailed { span, message } => {
                (Some(*span), message.clone().unwrap_or_else(|| "assertion failed".into()))
            }
            EvalErrorKind::UnknownObjectField { span, field_name } => (Some(*span), format!("no field {field_name}")),
            EvalErrorKind::UnknownExtVar { name } => (None, format!("jsonnet.extVars has no {name}")),
            EvalErrorKind::CallParamNotBound { span, param_name } => (*span, format!("no argument for {param_name}")),
            EvalErrorKind::UnknownCallParam { span, param_name } => (*span, format!("no parameter {param_name}")),
            EvalErrorKind::Other { span, message } => (*span, message.clone()),
            kind => (None, variant_in_words(kind)),
        };
        let callers = error.stack_trace.iter().rev().filter_map(|item| match item {
            EvalStackTraceItem::Expr { span } | EvalStackTraceItem::Variable { span, .. } => Some(*span),
            EvalStackTraceItem::Call { span, .. } | EvalStackTraceItem::ObjectField { span, .. } => *span,
            _ => None,
        });
        let place = span.into_iter().chain(callers).find_map(|span| self.place(program, span));
        format!("{}: {message}", place.as_deref().unwrap_or(shown(file)))
    }

    fn remember_failure<T>(&mut self, result: Result<T, String>) -> Result<T, ImportError> {
        result.map_err(|failure| {
            self.failure = Some(failure);
            ImportError
        })
    }
}

impl<'p> Callbacks<'p> for Files<'_, 'p> {
    fn import(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Thunk<'p>, ImportError> {
        let thunk = self.find(program, from, path).and_then(|path| self.load_file(program, &path));
        self.remember_failure(thunk)
    }

    fn import_str(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<String, ImportError> {
        Ok(String::from_utf8_lossy(&self.import_bin(program, from, path)?).into_owned())
    }

    fn import_bin(&mut self, program: &mut Program<'p>, from: SpanId, path: &str) -> Result<Vec<u8>, ImportError> {
        let content = self.find(program, from, path).and_then(|path| self.read(&path));
        self.remember_failure(content)
    }

    fn trace(&mut self, _: &mut Program<'p>, _: &str, _: &[EvalStackTraceItem]) {}

    fn native_call(
        &mut self,
        _: &mut Program<'p>,
        _: InternedStr<'p>,
        _: &[Value<'p>],
    ) -> Result<Value<'p>, NativeError> {
        Err(NativeError)
    }
}

fn describe_load_error(error: &LoadError) -> (Option<SpanId>, String) {
    match error {
        LoadError::Parse(ParseError::Expected { span, .. }) => (Some(*span), "syntax error".into()),
        LoadError::Analyze(AnalyzeError::UnknownVariable { span, name }) => {
            (Some(*span), format!("unknown variable {name}"))
        }
        LoadError::Analyze(AnalyzeError::RepeatedFieldName { repeated_span, name, .. }) => {
            (Some(*repeated_span), format!("repeated field {name}"))
        }
        LoadError::Analyze(error) => (None, variant_in_words(error)),
        LoadError::Lex(
            error @ (LexError::InvalidChar { span, .. }
            | LexError::UnfinishedString { span }
            | LexError::UnfinishedMultilineComment { span }
            | LexError::LeadingZeroInNumber { span }
            | LexError::InvalidEscapeInString { span, .. }
            | LexError::InvalidTextBlockTermination { span }),
        ) => (Some(*span), variant_in_words(error)),
        LoadError::Lex(error) => (None, variant_in_words(error)),
    }
}

/// The evaluator's errors have no text. `DivByZero { .. }` becomes "div by zero".
fn variant_in_words(error: &impl std::fmt::Debug) -> String {
    let mut words = String::new();
    for letter in format!("{error:?}").chars().take_while(char::is_ascii_alphanumeric) {
        if letter.is_ascii_uppercase() && !words.is_empty() {
            words.push(' ');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}
