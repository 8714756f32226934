//! All the Applications that a set asks for, and what stands in the way of the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};
use swell_api::set::Generated;

use crate::{
    Inputs, Set, Unknown, application,
    budget::{Exceeded, MAX_APPLICATIONS, size_of_map},
    generators::{Evaluation, template_of},
    set::unknown_field,
    syntax::Syntax,
};

/// A generation holds what a set's generators and templates gave in one run.
#[derive(Debug, Default)]
pub struct Generation {
    /// In the generators' order.
    pub applications: Vec<Generated>,
    /// Names that are still wanted, though their Applications could not be made. They are left as they are.
    pub spared: BTreeSet<String>,
    /// Generators, or parts of them, that failed.
    pub generator_errors: Vec<String>,
    /// Elements that gave no Application.
    pub element_errors: Vec<String>,
    pub warnings: Vec<String>,
    /// Every name that the set wants is in `applications` or `spared`, so any other may be deleted.
    pub is_complete: bool,
}

impl Generation {
    /// Nothing is known, so nothing is created, changed or deleted.
    pub fn failed(reason: impl ToString) -> Self {
        Self { generator_errors: vec![reason.to_string()], ..Self::default() }
    }

    pub fn errors(&self) -> impl Iterator<Item = &String> {
        self.generator_errors.iter().chain(&self.element_errors)
    }

    /// As whole objects, without their owner.
    pub fn manifests(&self) -> impl Iterator<Item = Value> {
        self.applications.iter().map(manifest)
    }
}

pub fn manifest(Generated { metadata, spec }: &Generated) -> Value {
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec})
}

/// `None` while an answer is on its way. Every question that can be known by then has been asked.
pub fn generate(set: &Set, inputs: &dyn Inputs) -> Option<Generation> {
    let refusal = |exceeded: Exceeded| Some(Generation::failed(exceeded));
    generate_within_limits(set, inputs).unwrap_or_else(refusal)
}

fn generate_within_limits(set: &Set, inputs: &dyn Inputs) -> Result<Option<Generation>, Exceeded> {
    let mut result =
        Generation { generator_errors: set.errors.clone(), warnings: set.warnings.clone(), ..Generation::default() };
    let syntax = Syntax::of(&set.spec).map_err(|error| result.generator_errors.push(error));
    let syntax = match syntax {
        Ok(syntax) if set.errors.is_empty() => syntax,
        _ => return Ok(Some(result)),
    };

    let mut evaluation = Evaluation { set, syntax: &syntax, inputs, gaps: Vec::new(), warnings: Vec::new() };
    let (mut listings, mut is_waiting) = (Vec::new(), false);
    for (index, generator) in set.spec.generators.iter().enumerate() {
        let place = format!("spec.generators[{index}]");
        match evaluation.evaluate(&place, generator, None) {
            Ok(elements) => listings.push((place, template_of(generator), elements)),
            Err(Unknown::Failed(why)) => evaluation.gaps.push(why),
            Err(Unknown::Waiting) => is_waiting = true,
        }
    }
    syntax.budget.check()?;
    if listings.iter().map(|(_, _, elements)| elements.len()).sum::<usize>() > MAX_APPLICATIONS {
        return Err(Exceeded::Applications);
    }
    if is_waiting {
        return Ok(None);
    }
    result.is_complete = evaluation.gaps.is_empty();
    result.generator_errors = evaluation.gaps;
    result.warnings.extend(evaluation.warnings);
    for (place, own_template, elements) in listings {
        let template = application::layered(&set.spec.template, own_template);
        for (index, element) in elements.into_iter().enumerate() {
            syntax.budget.refund(size_of_map(&element));
            result.add(set, &syntax, &template, &element.into(), || format!("element {} of {place}", index + 1));
            syntax.budget.check()?;
        }
    }
    result.set_aside_invalid(inputs);
    if let Some(action) = syntax.go_action.take() {
        result
            .warnings
            .push(format!("{action} was left as written: set spec.goTemplate to true, or drop the leading dot"));
    }
    for messages in [&mut result.generator_errors, &mut result.warnings] {
        let mut seen = HashSet::new();
        messages.retain(|message| seen.insert(message.clone()));
    }
    Ok(Some(result))
}

impl Generation {
    fn add(&mut self, set: &Set, syntax: &Syntax, template: &Value, element: &Value, origin: impl Fn() -> String) {
        let error = match application::render(set, syntax, template, element) {
            Ok((mut application, unknown)) => {
                self.warnings.extend(unknown.iter().map(|field| unknown_field(field)));
                // The set starts its Applications' syncs itself. It still reads `prune` from the rest.
                if set.steps.is_some()
                    && let Some(automated) =
                        application.spec.sync_policy.as_mut().and_then(|policy| policy.automated.as_mut())
                {
                    automated.enabled = Some(false);
                }
                return self.applications.push(application);
            }
            Err(error) => error,
        };
        // A patch may rename, so then the template's name proves nothing.
        let may_rename = set.spec.template_patch.contains("metadata");
        let name = template["metadata"]["name"].as_str().and_then(|name| syntax.text(name, element).ok());
        let name = name.filter(|name| application::is_name(name));
        self.is_complete &= name.is_some() && !may_rename;
        let known_as = name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        self.element_errors.push(format!("{}{known_as}: {error}", origin()));
        self.spared.extend(name);
    }

    fn set_aside_invalid(&mut self, inputs: &dyn Inputs) {
        let mut copies = BTreeMap::<String, usize>::new();
        for name in self.applications.iter().map(|application| &application.metadata.name).chain(&self.spared) {
            *copies.entry(name.clone()).or_default() += 1;
        }
        self.applications.retain(|Generated { metadata, spec }| {
            let problem = match copies[&metadata.name] {
                1 => inputs.objection(&spec.project, &spec.destination),
                copies => Some(format!("{copies} elements give this name: make spec.template.metadata.name unique")),
            };
            if let Some(problem) = &problem
                && self.spared.insert(metadata.name.clone())
            {
                self.element_errors.push(format!("Application {}: {problem}", metadata.name));
            }
            problem.is_none()
        });
    }
}
