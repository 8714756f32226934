//! Parameters that are spelled out: in the set, or by a plugin.

use serde_json::{Value, json};
use swell_api::generators::{List, Plugin};
use swell_manifest::Object;

use super::{Elements, Evaluation, misanswered};
use crate::{
    Answer, Question,
    budget::{read_parameters, size_of_map},
    params,
};

impl Evaluation<'_> {
    pub(super) fn list(&mut self, place: &str, body: &Value) -> Elements {
        let list: List = self.read(place, body)?;
        if body["elements"].is_null() && body["elementsYaml"].is_null() {
            return Err(format!("{place} has no elements: write `elements: []` to generate nothing").into());
        }
        let more = match read_parameters(list.elements_yaml.as_bytes(), &self.syntax.budget) {
            Ok(Value::Array(more)) => more,
            Ok(Value::Null) => Vec::new(),
            Ok(_) => return Err(format!("{place}.elementsYaml must hold a list").into()),
            Err(error) => return Err(format!("{place}.elementsYaml: {error}").into()),
        };
        let element = |(index, element): (usize, &Value)| match element {
            Value::Object(fields) => Ok(self.shaped(fields.clone())),
            _ => Err(format!("{place}: element {} must be a map, such as `name: web`", index + 1)),
        };
        let results = body.list_at("/elements").iter().chain(&more).enumerate().map(element).collect();
        Ok(self.sound(results))
    }

    pub(super) fn plugin(&mut self, place: &str, body: &Value) -> Elements {
        let plugin: Plugin = self.read(place, body)?;
        if plugin.config_map_ref.name.is_empty() {
            return Err(format!("{place}.configMapRef.name is missing").into());
        }
        let input = params::of(json!({"generator": {"input": {"parameters": plugin.input.parameters}}}));
        let Answer::Parameters(found) = &*self.ask(place, &Question::Plugin(plugin))? else {
            return misanswered(place);
        };
        self.spend(found.len().saturating_mul(size_of_map(&input)))?;
        Ok(found
            .iter()
            .map(|element| self.shaped(element.clone().into_iter().chain(input.clone()).collect()))
            .collect())
    }
}
