//! Turns a generator into sets of parameters.

mod clusters;
mod combine;
mod git;
mod hosts;
mod list;

use serde::de::DeserializeOwned;
use serde_json::Value;
use swell_api::set::LabelSelector;

use crate::{
    Inputs, Selector, Set, Unknown,
    budget::size_of_map,
    params::{self, Params},
    set::unknown_field,
    syntax::Syntax,
};

const KINDS: [&str; 9] =
    ["list", "clusters", "git", "matrix", "merge", "pullRequest", "scmProvider", "clusterDecisionResource", "plugin"];

/// Ten times the largest fleets known. A matrix of two careless lists would fill the memory.
pub const MAX_ELEMENTS: usize = 100_000;

type Elements = Result<Vec<Params>, Unknown>;

/// An evaluation runs the generators of one set, and collects what went wrong.
pub struct Evaluation<'a> {
    pub set: &'a Set,
    pub syntax: &'a Syntax,
    pub inputs: &'a dyn Inputs,
    /// Why elements are missing from a result. While there are any, nothing is deleted.
    pub gaps: Vec<String>,
    pub warnings: Vec<String>,
}

/// The generator's own `template`, which beats the set's.
pub fn template_of(generator: &Value) -> &Value {
    KINDS.iter().find_map(|kind| generator.get(kind)?.get("template")).unwrap_or(&Value::Null)
}

impl Evaluation<'_> {
    /// `outer` holds the parameters of the generators before this one in a matrix.
    pub fn evaluate(&mut self, place: &str, generator: &Value, outer: Option<&Value>) -> Elements {
        let budget = &self.syntax.budget;
        let before = budget.spent();
        let elements = self.select(place, generator, outer);
        // Of all that was paid for on the way, only the result is still held.
        budget.refund(budget.spent().saturating_sub(before));
        self.spend(elements.iter().flatten().map(size_of_map).sum())?;
        elements
    }

    fn spend(&self, bytes: usize) -> Result<(), Unknown> {
        self.syntax.budget.spend(bytes).map_err(|exceeded| exceeded.to_string().into())
    }

    /// Returns the generator's elements that its selector matches.
    fn select(&mut self, place: &str, generator: &Value, outer: Option<&Value>) -> Elements {
        let present =
            generator.as_object().into_iter().flatten().filter(|(key, body)| *key != "selector" && !body.is_null());
        let (kind, body) = match present.collect::<Vec<_>>()[..] {
            [(kind, body)] if KINDS.contains(&kind.as_str()) => (kind.as_str(), body),
            [(kind, _)] => {
                return Err(format!("{place}: {kind} is not a generator: {}", swell_api::suggest(kind, KINDS)).into());
            }
            [] => return Err(format!("{place} is empty: name a generator, as in `clusters: {{}}`").into()),
            [(first, _), (second, _), ..] => {
                return Err(format!(
                    "{place} has both {first} and {second}: an entry holds one generator and a selector"
                )
                .into());
            }
        };
        let selector = self.interpolate(&format!("{place}.selector"), &generator["selector"], outer)?;
        let selector: LabelSelector = self.read(&format!("{place}.selector"), &selector)?;
        let selector = Selector::new(&selector).map_err(|problem| format!("{place}.selector.{problem}"))?;

        let mut elements = self.of_kind(&format!("{place}.{kind}"), kind, body, outer)?;
        if elements.len() > MAX_ELEMENTS {
            return Err(format!("{place} gives more than {MAX_ELEMENTS} elements: narrow it").into());
        }
        if !selector.is_empty() {
            elements.retain(|element| {
                let flat = params::flatten(element);
                selector.matches(|key| flat.get(key)?.as_str())
            });
        }
        Ok(elements)
    }

    fn of_kind(&mut self, place: &str, kind: &str, body: &Value, outer: Option<&Value>) -> Elements {
        let mut body = body.as_object().cloned().ok_or_else(|| format!("{place} must be a map"))?;
        let is_nested = place.matches("generators[").count() > 1;
        if body.remove("template").is_some_and(|template| is_nested && !crate::application::is_blank(&template)) {
            self.warnings.push(format!("{place}.template has no effect inside a matrix or a merge"));
        }
        match kind {
            "matrix" => return self.matrix(place, &body.into(), outer),
            "merge" => return self.merge(place, &body.into(), outer),
            _ => {}
        }
        let values = if kind == "list" { None } else { body.remove("values") };
        let values = Values { place, templates: values.unwrap_or_default(), outer };
        let body = self.interpolate(place, &body.into(), outer)?;
        let elements = match kind {
            "list" => return self.list(place, &body),
            "clusters" => return self.clusters(place, &body, &values),
            "git" => self.git(place, &body),
            "pullRequest" => self.pull_requests(place, &body),
            "scmProvider" => self.repositories(place, &body),
            "plugin" => self.plugin(place, &body),
            _ => self.decisions(place, &body),
        };
        self.with_values(elements?, &values)
    }

    fn interpolate(&self, place: &str, value: &Value, outer: Option<&Value>) -> Result<Value, String> {
        outer.map_or_else(
            || Ok(value.clone()),
            |outer| self.syntax.value(value, outer).map_err(|error| format!("{place}{error}")),
        )
    }

    fn read<T: DeserializeOwned>(&mut self, place: &str, value: &Value) -> Result<T, String> {
        let (read, unknown) = swell_api::read(place, value).map_err(|error| error.to_string())?;
        self.warnings.extend(unknown.iter().map(|field| unknown_field(field)));
        Ok(read)
    }

    fn ask(&self, place: &str, question: &crate::Question) -> Result<std::sync::Arc<crate::Answer>, Unknown> {
        self.inputs.answer(question).map_err(|unknown| unknown.within(place))
    }

    /// Nested parameters, as the set's syntax wants them.
    fn shaped(&self, nested: Params) -> Params {
        if self.syntax.is_go() { nested } else { params::flatten(&nested) }
    }

    /// Adds the generator's `values` to each element, rendered with that element.
    fn with_values(&mut self, elements: Vec<Params>, Values { place, templates, outer }: &Values) -> Elements {
        match templates {
            Value::Null => return Ok(elements),
            Value::Object(_) => {}
            _ => return Err(format!("{place}.values must be a map").into()),
        }
        self.spend(elements.len().saturating_mul(crate::budget::size(templates)))?;
        let with_values = |(index, mut element): (usize, Params)| {
            let mut known = element.clone();
            params::overlay(&mut known, outer.and_then(Value::as_object).unwrap_or(&Params::new()));
            let mut values = self.syntax.value(templates, &known.into());
            // Argo CD renders twice within a matrix, so users escape what the second pass is to see.
            if outer.is_some() {
                values = values.and_then(|values| self.syntax.value(&values, &element.clone().into()));
            }
            let values = values.map_err(|error| format!("element {}: {place}.values{error}", index + 1))?;
            params::overlay(&mut element, &self.shaped(Params::from_iter([("values".to_owned(), values)])));
            Ok(element)
        };
        let results: Vec<_> = elements.into_iter().enumerate().map(with_values).collect();
        Ok(self.sound(results))
    }

    /// Keeps the good elements, and notes the others as gaps.
    fn sound(&mut self, results: Vec<Result<Params, String>>) -> Vec<Params> {
        results.into_iter().filter_map(|result| result.map_err(|gap| self.gaps.push(gap)).ok()).collect()
    }
}

struct Values<'a> {
    place: &'a str,
    templates: Value,
    outer: Option<&'a Value>,
}

fn misanswered(place: &str) -> Elements {
    Err(format!("{place}: the answer is to another kind of question").into())
}
