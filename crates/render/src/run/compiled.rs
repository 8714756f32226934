//! Renders a compiled Application: its first source's tool, and then the steps of its inputs.

use std::sync::Arc;

use serde_json::Value;
use swell_manifest::{Object, ObjectKey, yaml};
use swell_release::{Chart, as_release};

use super::{Contents, Prepared, Rendered, Runner, redact};
use crate::{
    Error, Recipe, Result,
    finish::{Budget, directives, substitution, templating},
    manifests,
    recipe::{Decryption, File, NamedRelease, Steps, shown},
    sops::Opener,
};

impl Runner {
    pub(super) async fn compiled(
        &self,
        source: &Recipe,
        steps: &Arc<Steps>,
        may_vary: bool,
        contents: &Arc<Contents>,
    ) -> Result<Rendered> {
        let render = async || {
            let mut plaintexts = Vec::new();
            let rendered = self.compiled_once(source, steps, contents, &mut plaintexts).await;
            rendered.map_err(|error| Error { message: redact::of_plaintexts(&error.message, plaintexts), ..error })
        };
        let mut rendered = render().await?;
        if may_vary {
            rendered.unstable = self.unstable_fields(&rendered.manifests, render().await?.manifests).await?;
        }
        Ok(rendered)
    }

    async fn compiled_once(
        &self,
        source: &Recipe,
        steps: &Arc<Steps>,
        contents: &Arc<Contents>,
        plaintexts: &mut Vec<String>,
    ) -> Result<Rendered> {
        let (mut rendered, crd_count) = match (&steps.decryption, &steps.release) {
            (Some(decryption), _) => (self.build(source, decryption, contents, plaintexts).await?, 0),
            (None, Some(_)) => self.chart(source, contents).await?,
            (None, None) => (Box::pin(self.run_tool(source, contents)).await?, 0),
        };
        // As in Helm, what is in `crds/` is installed as it is written.
        let mut objects = rendered.manifests.split_off(crd_count);
        let crds = std::mem::take(&mut rendered.manifests);

        let (limits, output, early) = (self.limits(), self.output_budget(), steps.clone());
        objects = self.on_pool(move || before_overlays(objects, &early, &mut Budget::new(limits, output))).await?;
        for (index, overlay) in steps.overlays.iter().enumerate() {
            let place = format!("overlay {} of {}", index + 1, steps.overlays.len());
            objects = self.overlay(objects, overlay).await.map_err(|error| error.within(place))?;
        }
        let (source, late, contents) = (source.clone(), steps.clone(), contents.clone());
        let finish = move || {
            let crd_keys: Vec<_> = crds.iter().map(ObjectKey::of).collect();
            let objects = after_overlays(crds, objects, &late, &mut Budget::new(limits, output))?;
            let Some(release) = &late.release else { return Ok(objects) };
            stamp(objects, &crd_keys, release, &source, &contents)
        };
        Ok(Rendered { manifests: self.on_pool(finish).await?, ..rendered })
    }

    async fn build(
        &self,
        source: &Recipe,
        decryption: &Decryption,
        contents: &Arc<Contents>,
        plaintexts: &mut Vec<String>,
    ) -> Result<Rendered> {
        let Prepared { source_type, name, mut scratch, mut command } = self.prepare(source, contents).await?;
        let mut opener = Opener::new(&decryption.age_keys)?;
        let (files, contents) = (decryption.files.clone(), contents.clone());
        let ids: Vec<_> = files.keys().map(|path| source.files.get(path).and_then(File::id).cloned()).collect();
        let (scratch, mut opener) = self
            .on_pool(move || {
                for ((path, name), id) in files.iter().zip(ids).filter_map(|(file, id)| Some((file, id?))) {
                    let plain =
                        opener.open_file(name, contents.get(&id)?).map_err(|error| error.within(shown(path)))?;
                    plain.into_iter().try_for_each(|plain| scratch.hold_in_memory(path, &plain))?;
                }
                Ok((scratch, opener))
            })
            .await?;
        plaintexts.append(&mut opener.plaintexts);

        let mut manifests = self.read_output(name, self.call(name, &mut command, &[], &scratch).await?).await?;
        let (manifests, mut opened) = self
            .on_pool(move || {
                manifests.iter_mut().try_for_each(|object| opener.open_object(object))?;
                Ok((manifests, opener.plaintexts))
            })
            .await?;
        plaintexts.append(&mut opened);
        Ok(Rendered { source_type: source_type.into(), manifests, ..Rendered::default() })
    }

    /// Also says how many of the manifests, which Helm prints first, are from `crds/` folders.
    async fn chart(&self, source: &Recipe, contents: &Arc<Contents>) -> Result<(Rendered, usize)> {
        let Prepared { source_type, name, scratch, mut command } = self.prepare(source, contents).await?;
        let mut output = self.call(name, &mut command, &[], &scratch).await?;
        let templates = output.split_off(manifests::end_of_crds(&output));
        let mut manifests = self.read_output(name, output).await?;
        let mut crd_count = manifests.len();
        manifests.extend(self.read_output(name, templates).await?);
        // A file in `crds/` that `helm template` once wrote has comments just like those of the templates.
        if crd_count > 0 && manifests.get(crd_count).is_some_and(|next| next.kind() == "CustomResourceDefinition") {
            let templates = self.call(name, command.arg("--include-crds=false"), &[], &scratch).await?;
            crd_count = manifests.len().saturating_sub(self.read_output(name, templates).await?.len());
        }
        Ok((Rendered { source_type: source_type.into(), manifests, ..Rendered::default() }, crd_count))
    }
}

fn before_overlays(mut objects: Vec<Value>, steps: &Steps, budget: &mut Budget) -> Result<Vec<Value>> {
    if steps.is_build() {
        objects.iter_mut().for_each(directives::drop_helms);
    }
    if steps.is_build() || steps.release.is_some() {
        objects.iter_mut().for_each(directives::drop_argos);
    }
    if steps.template_values.is_empty() {
        Ok(objects)
    } else {
        templating::apply(objects, &steps.template_values, budget)
    }
}

fn after_overlays(
    mut crds: Vec<Value>,
    mut objects: Vec<Value>,
    steps: &Steps,
    budget: &mut Budget,
) -> Result<Vec<Value>> {
    if !steps.variables.is_empty() {
        substitution::apply(&mut objects, &steps.variables, budget)?;
        let invalid = |fault| Error::input(format!("with the variables replaced, {fault}"));
        objects.iter().try_for_each(manifests::check).map_err(invalid)?;
    }
    crds.iter_mut().for_each(directives::drop_argos);
    objects.splice(..0, crds);
    for object in &mut objects {
        steps.labels.iter().for_each(|(key, value)| object.set_label(key, value));
        steps.annotations.iter().for_each(|(key, value)| object.set_annotation(key, value));
        if steps.is_build() {
            directives::translate_fluxs(object, steps.force);
        }
    }
    Ok(objects)
}

fn stamp(
    objects: Vec<Value>,
    crds: &[ObjectKey],
    NamedRelease { name, namespace, chart, release }: &NamedRelease,
    source: &Recipe,
    contents: &Contents,
) -> Result<Vec<Value>> {
    let read = |file: &str| {
        let content = contents.get(source.files.get(&format!("{chart}/{file}"))?.id()?).ok()?;
        Some(yaml::read_documents(content).ok()?.into_iter().next()?.value)
    };
    let [metadata, values] = ["Chart.yaml", "values.yaml"].map(|file| read(file).unwrap_or_default());
    as_release(objects, Chart { metadata: &metadata, values: &values, crds }, name, namespace, release)
        .map_err(|error| Error::input(error.to_string()))
}
