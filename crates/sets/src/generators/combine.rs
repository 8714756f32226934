//! Matrix and merge.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use swell_api::generators::{Matrix, Merge};
use swell_manifest::Object;

use super::{Elements, Evaluation, MAX_ELEMENTS};
use crate::{
    Unknown,
    budget::size_of_map,
    params::{self, Params},
};

impl Evaluation<'_> {
    pub(super) fn matrix(&mut self, place: &str, body: &Value, outer: Option<&Value>) -> Elements {
        let Matrix { generators } = self.read(place, body)?;
        let [first, second] = body.list_at("/generators") else {
            return Err(format!(
                "{place} needs exactly two generators, not {}: nest another matrix for more",
                generators.len()
            )
            .into());
        };
        let (mut product, mut is_waiting, second_place) = (Vec::new(), false, format!("{place}.generators[1]"));
        for left in self.evaluate(&format!("{place}.generators[0]"), first, outer)? {
            let mut known = left.clone();
            params::overlay(&mut known, outer.and_then(Value::as_object).unwrap_or(&Params::new()));
            // Going on asks all the questions at once, and lets one bad element spare the others.
            match self.evaluate(&second_place, second, Some(&known.into())) {
                Ok(rights) => {
                    self.spend(rights.len().saturating_mul(size_of_map(&left)))?;
                    let pairs = rights.into_iter().map(|right| self.pair(place, &left, right)).collect();
                    product.extend(self.sound(pairs));
                }
                Err(Unknown::Waiting) => is_waiting = true,
                Err(Unknown::Failed(why)) => self.gaps.push(why),
            }
            self.spend(0)?;
            if product.len() > MAX_ELEMENTS {
                return Err(format!("{place} gives more than {MAX_ELEMENTS} elements: narrow it").into());
            }
        }
        if is_waiting { Err(Unknown::Waiting) } else { Ok(product) }
    }

    fn pair(&self, place: &str, left: &Params, mut right: Params) -> Result<Params, String> {
        let mut clashes = left.iter().filter(|(key, value)| right.get(*key).is_some_and(|other| other != *value));
        if !self.syntax.is_go()
            && let Some((key, _)) = clashes.next()
        {
            return Err(format!(
                "{place}: both generators give {key}, with different values: rename one, or set pathParamPrefix"
            ));
        }
        params::overlay(&mut right, left);
        Ok(right)
    }

    pub(super) fn merge(&mut self, place: &str, body: &Value, outer: Option<&Value>) -> Elements {
        let Merge { generators, merge_keys } = self.read(place, body)?;
        if generators.len() < 2 || merge_keys.is_empty() {
            return Err(format!("{place} needs two or more generators, and mergeKeys").into());
        }
        let mut layers = Vec::new();
        for (index, generator) in body.list_at("/generators").iter().enumerate() {
            let (place, gaps) = (format!("{place}.generators[{index}]"), self.gaps.len());
            layers.push(match self.evaluate(&place, generator, outer) {
                // Without an override that is only missing for now, an Application would get the base's values.
                Ok(_) if index > 0 && self.gaps.len() > gaps => Err(self.gaps.swap_remove(gaps).into()),
                layer => layer.and_then(|elements| keyed(&place, elements, &merge_keys)),
            });
        }
        let mut layers = layers.into_iter();
        let mut base = layers.next().transpose()?.unwrap_or_default();
        for layer in layers {
            let overrides: HashMap<_, _> = layer?.into_iter().collect();
            for (key, element) in &mut base {
                overrides.get(key).into_iter().for_each(|top| params::overlay(element, top));
            }
        }
        Ok(base.into_iter().map(|(_, element)| element).collect())
    }
}

fn keyed(place: &str, elements: Vec<Params>, keys: &[String]) -> Result<Vec<(String, Params)>, Unknown> {
    let mut seen = HashSet::new();
    let with_key = |element: Params| {
        let flat = params::flatten(&element);
        let value = |key| flat.get(key).or(element.get(key)).cloned().unwrap_or_default();
        let key = Value::from_iter(keys.iter().map(|key| (key.clone(), value(key)))).to_string();
        match seen.insert(key.clone()) {
            true => Ok((key, element)),
            false => Err(format!("{place} gives two elements with the merge keys {key}").into()),
        }
    };
    elements.into_iter().map(with_key).collect()
}
