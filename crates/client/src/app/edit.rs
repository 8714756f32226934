//! `create`, `set` and `delete`.

use anyhow::Result;
use clap::ArgAction;
use serde_json::{Value, json};
use swell_manifest::Object;

use super::{APPS, Name, Names, progress, qualify};
use crate::{
    connection::Connection,
    output::{confirm, pair, read_objects, read_text},
    usage,
};

/// Each flag that is given changes one field of the spec.
#[derive(clap::Args)]
struct SpecFlags {
    #[arg(long)]
    project: Option<String>,
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    #[arg(long)]
    path: Option<String>,
    /// The branch, tag, commit or chart version to follow
    #[arg(long)]
    revision: Option<String>,
    #[arg(long)]
    helm_chart: Option<String>,
    /// Which of several sources to change, counted from 1
    #[arg(long)]
    source_position: Option<usize>,
    #[arg(long, conflicts_with = "dest_name")]
    dest_server: Option<String>,
    #[arg(long)]
    dest_name: Option<String>,
    #[arg(long)]
    dest_namespace: Option<String>,
    #[arg(long, value_parser = ["manual", "none", "automated", "auto", "automatic"])]
    sync_policy: Option<String>,
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_prune: Option<bool>,
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    self_heal: Option<bool>,
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_empty: Option<bool>,
    /// Such as CreateNamespace=true; a leading ! removes it
    #[arg(long)]
    sync_option: Vec<String>,
    #[arg(long)]
    sync_retry_limit: Option<i64>,
    #[arg(long)]
    revision_history_limit: Option<i64>,
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    directory_recurse: Option<bool>,
    /// Helm's value files
    #[arg(long, value_name = "FILE")]
    values: Vec<String>,
    /// A local file, whose content becomes Helm's inline values
    #[arg(long, value_name = "FILE")]
    values_literal_file: Option<String>,
    #[arg(long)]
    release_name: Option<String>,
    #[arg(long, short = 'p', alias = "parameter", value_parser = pair, value_name = "KEY=VALUE")]
    helm_set: Vec<(String, String)>,
    #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
    helm_set_string: Vec<(String, String)>,
    /// Such as nginx:1.27, or old=new:tag
    #[arg(long)]
    kustomize_image: Vec<String>,
    #[arg(long)]
    nameprefix: Option<String>,
    #[arg(long)]
    namesuffix: Option<String>,
    /// With false, do not check the spec against its project and its repositories now
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = ArgAction::Set)]
    validate: bool,
}

/// Does nothing with a null.
fn set(object: &mut Value, path: &str, value: Value) {
    if !value.is_null() {
        let slot = path.split('.').fold(object, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[key]
        });
        *slot = value;
    }
}

/// Replaces the entries of a list that `is_old` chooses with `entry`.
fn replace_entry(object: &mut Value, path: &str, is_old: impl Fn(&Value) -> bool, entry: Option<Value>) {
    let others = object.list_at(&format!("/{}", path.replace('.', "/"))).iter().filter(|other| !is_old(other));
    let entries = others.cloned().chain(entry).collect();
    set(object, path, entries);
}

/// The name that a Kustomize image override replaces.
fn image_name(image: &str) -> &str {
    let image = image.split(['=', '@']).next().unwrap_or(image);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name)
}

impl SpecFlags {
    fn apply(&self, spec: &mut Value) -> Result<()> {
        set(spec, "project", json!(self.project));
        set(spec, "revisionHistoryLimit", json!(self.revision_history_limit));
        if self.dest_server.is_some() || self.dest_name.is_some() {
            let namespace = spec.pointer("/destination/namespace").cloned().unwrap_or_default();
            set(spec, "destination", json!({}));
            set(spec, "destination.namespace", namespace);
        }
        set(spec, "destination.server", json!(self.dest_server));
        set(spec, "destination.name", json!(self.dest_name));
        set(spec, "destination.namespace", json!(self.dest_namespace));
        self.apply_policy(spec)?;

        let count = spec.list_at("/sources").len();
        let pointer = match self.source_position {
            None | Some(1) if count == 0 => "/source".into(),
            Some(position) if (1..=count).contains(&position) => format!("/sources/{}", position - 1),
            position => {
                let mut probe = Value::Null;
                self.apply_source(&mut probe)?;
                let wrong = || usage(format!("give --source-position, from 1 to {}", count.max(1)));
                return (probe.is_null() && position.is_none()).then_some(()).ok_or_else(wrong);
            }
        };
        if count == 0 && !spec["source"].is_object() {
            set(spec, "source", json!({}));
        }
        spec.pointer_mut(&pointer).map_or(Ok(()), |source| self.apply_source(source))
    }

    fn apply_policy(&self, spec: &mut Value) -> Result<()> {
        let is_automated = |spec: &Value| spec["syncPolicy"]["automated"].is_object();
        match self.sync_policy.as_deref() {
            Some("manual" | "none") => {
                drop(spec.get_mut("syncPolicy").and_then(Value::as_object_mut).map(|policy| policy.remove("automated")))
            }
            Some(_) if is_automated(spec) => set(spec, "syncPolicy.automated.enabled", json!(true)),
            Some(_) => set(spec, "syncPolicy.automated", json!({})),
            None => {}
        }
        for (field, flag) in
            [("prune", self.auto_prune), ("selfHeal", self.self_heal), ("allowEmpty", self.allow_empty)]
        {
            if flag.is_some() && !is_automated(spec) {
                return Err(usage("--auto-prune, --self-heal and --allow-empty need --sync-policy automated"));
            }
            set(spec, &format!("syncPolicy.automated.{field}"), json!(flag));
        }
        for option in &self.sync_option {
            let is_old = |other: &Value| {
                other.as_str().and_then(|other| other.split('=').next())
                    == option.trim_start_matches('!').split('=').next()
            };
            replace_entry(spec, "syncPolicy.syncOptions", is_old, (!option.starts_with('!')).then(|| json!(option)));
        }
        set(spec, "syncPolicy.retry.limit", json!(self.sync_retry_limit));
        Ok(())
    }

    fn apply_source(&self, source: &mut Value) -> Result<()> {
        let fields = [
            ("repoURL", json!(self.repo)),
            ("path", json!(self.path)),
            ("targetRevision", json!(self.revision)),
            ("chart", json!(self.helm_chart)),
            ("directory.recurse", json!(self.directory_recurse)),
            ("helm.valueFiles", json!(Some(&self.values).filter(|files| !files.is_empty()))),
            ("helm.values", json!(self.values_literal_file.as_deref().map(read_text).transpose()?)),
            ("helm.releaseName", json!(self.release_name)),
            ("kustomize.namePrefix", json!(self.nameprefix)),
            ("kustomize.nameSuffix", json!(self.namesuffix)),
        ];
        fields.into_iter().for_each(|(path, value)| set(source, path, value));
        if self.values_literal_file.is_some() {
            // It would win over the text.
            source["helm"].as_object_mut().map(|helm| helm.remove("valuesObject"));
        }
        for (pairs, force_string) in [(&self.helm_set, false), (&self.helm_set_string, true)] {
            for (name, value) in pairs {
                let parameter = json!({"name": name, "value": value, "forceString": force_string});
                replace_entry(source, "helm.parameters", |other| other["name"] == *name, Some(parameter));
            }
        }
        for image in &self.kustomize_image {
            replace_entry(
                source,
                "kustomize.images",
                |other| other.as_str().map(image_name) == Some(image_name(image)),
                Some(json!(image)),
            );
        }
        Ok(())
    }
}

/// These are the arguments of `swell app create`.
#[derive(clap::Args)]
pub struct Create {
    #[arg(value_name = "APP", required_unless_present = "file")]
    app: Option<String>,
    /// A file of Applications, or - for standard input
    #[arg(short, long)]
    file: Option<String>,
    #[arg(short = 'N', long)]
    app_namespace: Option<String>,
    #[arg(short, long, value_parser = pair, value_name = "KEY=VALUE")]
    label: Vec<(String, String)>,
    #[arg(long, value_parser = pair, value_name = "KEY=VALUE")]
    annotations: Vec<(String, String)>,
    /// Delete its objects with it, even if it is deleted with kubectl
    #[arg(long)]
    set_finalizer: bool,
    /// Change an Application that exists
    #[arg(long)]
    upsert: bool,
    #[command(flatten)]
    spec: SpecFlags,
}

impl Create {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let apps =
            self.file.as_deref().map_or_else(|| Ok(vec![json!({})]), |file| read_objects(file, "Application"))?;
        if apps.len() > 1 && self.app.is_some() {
            return Err(usage("the file holds several Applications, so give no name"));
        }
        for mut app in apps {
            let (namespace, name) = self.app.as_deref().and_then(|name| name.split_once('/')).unzip();
            set(&mut app, "metadata.name", json!(name.or(self.app.as_deref())));
            set(&mut app, "metadata.namespace", json!(namespace.or(self.app_namespace.as_deref())));
            set(
                &mut app,
                "metadata.finalizers",
                json!(self.set_finalizer.then_some([swell_api::names::RESOURCES_FINALIZER])),
            );
            self.label.iter().for_each(|(key, value)| app.set_label(key, value));
            self.annotations.iter().for_each(|(key, value)| app.set_annotation(key, value));
            self.spec.apply(&mut app["spec"])?;

            let name = qualify(app.name(), Some(app.namespace()).filter(|namespace| !namespace.is_empty()));
            let before = api.get(&[APPS, &name]).send().await.ok();
            let after =
                api.post(&[APPS], &app).with("upsert", self.upsert).with("validate", self.spec.validate).send().await?;
            let is_same = |before: &Value| {
                ["/spec", "/metadata/labels", "/metadata/annotations"]
                    .iter()
                    .all(|part| before.pointer(part) == after.pointer(part))
            };
            say!(
                "application '{}' {}",
                after.name(),
                before.map_or("created", |before| if is_same(&before) { "unchanged" } else { "updated" })
            );
        }
        Ok(())
    }
}

/// These are the arguments of `swell app set`.
#[derive(clap::Args)]
pub struct Set {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    spec: SpecFlags,
}

impl Set {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let name = self.name.full();
        let mut spec = api.get(&[APPS, &name]).send().await?["spec"].clone();
        self.spec.apply(&mut spec)?;
        api.put(&[APPS, &name, "spec"], &spec).with("validate", self.spec.validate).send().await.map(drop)
    }
}

/// These are the arguments of `swell app delete`.
#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    names: Names,
    /// With false, leave its objects in the cluster
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = ArgAction::Set)]
    cascade: bool,
    #[arg(short, long, value_parser = ["foreground", "background"])]
    propagation_policy: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Wait until it is gone
    #[arg(long)]
    wait: bool,
}

impl Delete {
    pub async fn run(self, api: &Connection) -> Result<()> {
        for name in self.names.resolve(api).await? {
            if !self.yes
                && !confirm(&format!("Delete '{name}'{}?", if self.cascade { " and all its objects" } else { "" }))?
            {
                continue;
            }
            api.delete(&[APPS, &name])
                .with("cascade", self.cascade)
                .with_all("propagationPolicy", &self.propagation_policy)
                .send()
                .await?;
            if self.wait {
                progress::until_gone(api, &name).await?;
            }
            say!("application '{name}' deleted");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: SpecFlags,
    }

    fn apply(line: &str, mut spec: Value) -> Result<Value> {
        Line::parse_from(line.split(' ')).flags.apply(&mut spec).map(|()| spec)
    }

    #[test]
    fn a_flag_changes_only_its_own_field() {
        let spec = json!({"destination": {"server": "s", "namespace": "n"}, "source": {"kustomize": {"images": ["host:5000/web:1", "db:1"]}}});
        assert_eq!(
            apply("set --kustomize-image host:5000/web:2 --dest-name prod --sync-policy auto --self-heal", spec)
                .unwrap(),
            json!({
                "destination": {"name": "prod", "namespace": "n"},
                "source": {"kustomize": {"images": ["db:1", "host:5000/web:2"]}},
                "syncPolicy": {"automated": {"selfHeal": true}},
            })
        );
        let several = json!({"sources": [{}, {}]});
        assert_eq!(
            apply("set --revision v2 --source-position 2", several.clone()).unwrap()["sources"],
            json!([{}, {"targetRevision": "v2"}])
        );
        assert!(apply("set --revision v2", several.clone()).is_err());
        assert!(apply("set --project a", several).is_ok());
    }
}
