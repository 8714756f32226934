//! JSON to Lua and back.
//!
//! Lua has one kind of table and one kind of number. So that an action changes only what it
//! means to, what comes back is read in the light of what went in.

use mlua::{Lua, Table};
use serde_json::{Map, Value};
use swell_manifest::yaml::MAX_DEPTH;

/// A small table can name one value many times. An API server stores no more than 3 MiB.
const MAX_RESULT_BYTES: usize = 16 << 20;
/// What each value counts for, beside its text.
const VALUE_OVERHEAD: usize = 16;

pub(super) struct Converter {
    /// The tables that stand for `{}`. Any other empty table is a list, as in Argo CD.
    ///
    /// They are kept as the keys of a Lua table, so that no new table can take their address.
    empty_maps: Table,
    result_size: usize,
}

impl Converter {
    pub fn new(lua: &Lua) -> mlua::Result<Self> {
        Ok(Self { empty_maps: lua.create_table()?, result_size: 0 })
    }

    pub fn to_lua(&self, lua: &Lua, value: &Value) -> mlua::Result<mlua::Value> {
        Ok(match value {
            Value::Null => mlua::Value::Nil,
            Value::Bool(truth) => mlua::Value::Boolean(*truth),
            Value::Number(number) => mlua::Value::Number(number.as_f64().unwrap_or_default()),
            Value::String(text) => mlua::Value::String(lua.create_string(text)?),
            Value::Array(items) => {
                let table = lua.create_table_with_capacity(items.len(), 0)?;
                for item in items {
                    table.raw_push(self.to_lua(lua, item)?)?;
                }
                mlua::Value::Table(table)
            }
            Value::Object(fields) => {
                let table = lua.create_table_with_capacity(0, fields.len())?;
                for (key, field) in fields {
                    table.raw_set(key.as_str(), self.to_lua(lua, field)?)?;
                }
                if fields.is_empty() {
                    self.empty_maps.raw_set(&table, true)?;
                }
                mlua::Value::Table(table)
            }
        })
    }

    /// Reads a script's result. `original` is the object that it was given.
    pub fn read(&mut self, value: &mlua::Value, original: &Value) -> mlua::Result<Value> {
        self.value(value, original, original, 0)
    }

    /// `was` is what the same place held in the original.
    fn value(&mut self, value: &mlua::Value, was: &Value, original: &Value, depth: usize) -> mlua::Result<Value> {
        self.result_size += VALUE_OVERHEAD + value.as_string().map_or(0, |text| text.as_bytes().len());
        if self.result_size > MAX_RESULT_BYTES || depth > MAX_DEPTH {
            return Err(mlua::Error::runtime("its result is too large, or contains itself"));
        }
        match value {
            mlua::Value::Nil => Ok(Value::Null),
            mlua::Value::Boolean(truth) => Ok((*truth).into()),
            mlua::Value::Integer(number) if was.as_f64() == Some(*number as f64) => Ok(was.clone()),
            mlua::Value::Number(number) if was.as_f64() == Some(*number) => Ok(was.clone()),
            mlua::Value::Integer(number) => Ok((*number).into()),
            mlua::Value::Number(number) if number.is_finite() => Ok((*number).into()),
            mlua::Value::String(text) => Ok(text.to_string_lossy().into()),
            mlua::Value::Table(table) => self.table(table, was, original, depth + 1),
            other => Err(mlua::Error::runtime(format!("its result holds a {} that JSON cannot", other.type_name()))),
        }
    }

    fn table(&mut self, table: &Table, was: &Value, original: &Value, depth: usize) -> mlua::Result<Value> {
        let entries = table.pairs::<mlua::Value, mlua::Value>().count();
        if entries == 0 {
            let is_map = (was.is_object() && depth > 1) || self.empty_maps.raw_get::<bool>(table)?;
            return Ok(if is_map { Value::Object(Map::new()) } else { Value::Array(Vec::new()) });
        }
        if table.raw_len() == entries {
            return (0..entries)
                .map(|index| self.value(&table.raw_get(index + 1)?, &was[index], original, depth))
                .collect();
        }
        let mut fields = Map::new();
        for entry in table.pairs::<mlua::Value, mlua::Value>() {
            let (key, field) = entry?;
            let Value::String(key) = self.value(&key, &Value::Null, original, depth)? else {
                return Err(mlua::Error::runtime("its result holds a table that is neither a list nor a map"));
            };
            // An action may return a list of {operation, resource}.
            let was = if depth == 2 && key == "resource" && was.is_null() { original } else { &was[&key] };
            fields.insert(key, self.value(&field, was, original, depth)?);
        }
        Ok(Value::Object(fields))
    }
}
