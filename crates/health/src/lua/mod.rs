//! Runs users' scripts, each time in a fresh interpreter with no way out and with limits.
//!
//! Argo CD's interpreter is Lua 5.1 with `goto`. Lua 5.2 with a few older names is the closest.

mod convert;
mod pattern;
#[cfg(test)]
mod tests;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use mlua::{HookTriggers, Lua, LuaOptions, LuaString, StdLib, VmState, chunk::ChunkMode};
use serde_json::Value;
use swell_manifest::Object;

use crate::{Health, Status};

/// As in Argo CD. A real check takes well under a millisecond.
const TIME_LIMIT: Duration = Duration::from_secs(1);
/// The largest object that an API server stores takes about a quarter of this.
const MEMORY_LIMIT: usize = 64 << 20;
const INSTRUCTIONS_PER_CLOCK_CHECK: u32 = 100;

/// Says why a script gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {
    #[error("it used more than {} MiB", MEMORY_LIMIT >> 20)]
    OutOfMemory,
    /// The script does not compile, raised an error or ran out of time. The text is Lua's.
    #[error("{0}")]
    Failed(String),
}

impl ScriptError {
    /// Drops the library's prefixes and stack trace.
    fn of(error: &mlua::Error) -> Self {
        match error {
            mlua::Error::CallbackError { cause, .. } => Self::of(cause),
            mlua::Error::MemoryError(_) => Self::OutOfMemory,
            mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
                Self::Failed(message.split("\nstack traceback:").next().unwrap_or_default().to_owned())
            }
            other => Self::Failed(other.to_string()),
        }
    }
}

/// Runs a Sveltos script with the global `obj`, and gives the table that its `evaluate()` returns. It may block for a second.
pub fn evaluate(script: &str, object: &Value) -> Result<Value, ScriptError> {
    let call = |lua: &Lua, script: mlua::Function| {
        script.call::<()>(())?;
        let mlua::Value::Function(evaluate) = lua.globals().get("evaluate")? else {
            return Err(mlua::Error::runtime("the script must define a function evaluate()"));
        };
        match evaluate.call(())? {
            table @ mlua::Value::Table(_) => Ok(table),
            other => Err(mlua::Error::runtime(format!("evaluate() must return a table, not {}", other.type_name()))),
        }
    };
    Script::new("script", script).0.confined(object, &Value::Null, call).map_err(|error| ScriptError::of(&error))
}

#[derive(Clone, Debug)]
pub(crate) struct Script {
    /// The name that appears in the script's errors.
    name: String,
    source: Arc<str>,
}

impl Script {
    /// The script, and its syntax error if it has one.
    pub fn new(name: &str, source: &str) -> (Self, Option<String>) {
        let compile = |source: &str| {
            let script = Self { name: name.to_owned(), source: source.into() };
            let lua = Lua::new_with(StdLib::NONE, LuaOptions::default());
            let error =
                lua.and_then(|lua| script.load(&lua).map(drop)).err().map(|error| ScriptError::of(&error).to_string());
            (script, error)
        };
        match compile(source) {
            (_, Some(error)) if error.contains("invalid escape sequence") => compile(&without_unknown_escapes(source)),
            compiled => compiled,
        }
    }

    fn load(&self, lua: &Lua) -> mlua::Result<mlua::Function> {
        lua.load(&*self.source).set_name(format!("={}", self.name)).set_mode(ChunkMode::Text).into_function()
    }

    /// Runs the script as a health check.
    pub fn assess(&self, object: &Value) -> Health {
        let returned = match self.run(object, &Value::Object(Default::default())) {
            Ok(returned) => returned,
            Err(error) => return Status::Unknown.because(format!("The health check failed: {error}")),
        };
        // Scripts return nothing while there is no status to read. In Argo CD that holds a wave too.
        if returned.is_null() || returned.as_array().is_some_and(Vec::is_empty) {
            return Status::Progressing.because("The health check returned no status");
        }
        match returned.str_at("/status").parse::<Status>() {
            Ok(status) => match &returned["message"] {
                Value::Null | Value::String(_) => status.because(returned.str_at("/message")),
                other => status.because(other.to_string()),
            },
            Err(error) => {
                Status::Unknown.because(format!("The health check must return a table with a status: {error}"))
            }
        }
    }

    /// Runs the script with the globals `obj` and `actionParams`, and gives what it returned.
    pub fn run(&self, object: &Value, parameters: &Value) -> Result<Value, ScriptError> {
        // Argo CD reads the last of several results.
        let call =
            |_: &Lua, script: mlua::Function| Ok(script.call::<mlua::MultiValue>(())?.pop_back().unwrap_or_default());
        self.confined(object, parameters, call).map_err(|error| ScriptError::of(&error))
    }

    fn confined(
        &self,
        object: &Value,
        parameters: &Value,
        call: impl FnOnce(&Lua, mlua::Function) -> mlua::Result<mlua::Value>,
    ) -> mlua::Result<Value> {
        let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS, LuaOptions::default())?;
        lua.set_memory_limit(MEMORY_LIMIT)?;
        let mut converter = convert::Converter::new(&lua)?;
        lua.globals().set("obj", converter.to_lua(&lua, object)?)?;
        lua.globals().set("actionParams", converter.to_lua(&lua, parameters)?)?;
        let script = self.load(&lua)?;
        confine(&lua, Deadline(Instant::now() + TIME_LIMIT))?;
        converter.read(&call(&lua, script)?, object)
    }
}

#[derive(Clone, Copy)]
struct Deadline(Instant);

impl Deadline {
    fn check(self) -> mlua::Result<()> {
        if Instant::now() > self.0 {
            return Err(mlua::Error::runtime(format!("it ran for more than {TIME_LIMIT:?}")));
        }
        Ok(())
    }
}

fn confine(lua: &Lua, deadline: Deadline) -> mlua::Result<()> {
    let check_time = lua.create_function(move |_, ()| deadline.check())?;
    let rehearse =
        lua.create_function(move |_, (text, pattern, start, every): (LuaString, LuaString, usize, bool)| {
            pattern::rehearse(&text.as_bytes(), &pattern.as_bytes(), start, every, deadline)
        })?;
    // A table can make `getmetatable` lie.
    let real_metatable = lua.create_function(|_, table: mlua::Table| Ok(table.metatable()))?;
    lua.load(include_str!("sandbox.lua")).set_name("=sandbox").call::<()>((check_time, rehearse, real_metatable))?;
    let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CLOCK_CHECK);
    lua.set_hook(triggers, move |_, _| deadline.check().map(|()| VmState::Continue))
}

/// Lua 5.1 reads `"\."` as `"."`; 5.2 refuses it.
fn without_unknown_escapes(source: &str) -> String {
    let mut result = String::new();
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some(escaped) if "abfnrtv\\\"'\r\n0123456789".contains(escaped) => result.extend(['\\', escaped]),
            Some(escaped) => result.push(escaped),
            None => result.push(character),
        }
    }
    result
}
