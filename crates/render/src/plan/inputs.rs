//! The inputs source of a compiled Application: where it may stand, and its files.

use std::sync::Arc;

use swell_api::inputs::{Inputs, URL};

use super::Application;
use crate::{Checkout, Error, Memory, Origin, Origins, Result};

/// `None` for an Application that has no inputs source.
pub fn read(application: &Application, origins: &dyn Origins) -> Result<Option<Arc<Inputs>>> {
    let sources = &application.sources;
    let Some(position) = sources.iter().position(|source| Origin::of(source) == Origin::Inputs) else {
        return Ok(None);
    };
    let own = &sources[position];
    let is_in_place = match &sources[..] {
        [_] => !own.path.is_empty() && own.chart.is_empty(),
        [first, _] => position == 1 && own.is_bare_reference() && !first.is_bare_reference(),
        _ => false,
    };
    if !is_in_place {
        return Err(Error::input(format!(
            "{URL} must be the only source, with a path, or follow one ordinary source, with a ref"
        )));
    }
    origins.inputs(own.target_revision.trim()).map(Some)
}

pub fn checkout(inputs: &Inputs, revision: &str) -> Result<Checkout> {
    let files = Memory::of_files(inputs.files.iter().map(|(path, content)| (path.as_str(), content.clone())))?;
    Ok(Checkout { revision: revision.to_owned(), files: Arc::new(files) })
}
