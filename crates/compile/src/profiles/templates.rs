//! Go templates over a cluster and the objects that a profile names.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use swell_manifest::{Object, yaml};
use swell_template::{CallError, Engine};

use super::clusters::Cluster;
use crate::{
    Objects, Pass, Stop,
    json::{is_on, or, remove, set},
    pass::{Result, name_of},
};

/// Each would give other manifests on every pass, and so sync for ever.
const UNSTEADY: [&str; 14] = [
    "now",
    "uuidv4",
    "randAlpha",
    "randAlphaNum",
    "randAscii",
    "randNumeric",
    "randInt",
    "randBytes",
    "shuffle",
    "genPrivateKey",
    "genCA",
    "genSelfSignedCert",
    "htpasswd",
    "bcrypt",
];
const DEEPEST_PATH: usize = 50;
/// For all of one profile's templates on one cluster. What they write is stored in Secrets, of 1 MiB each when packed.
const MAX_OUTPUT_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Renders a profile's templates for one cluster, within a budget of time and output.
pub struct Templates {
    cluster: Value,
    engine: Engine,
    data: Value,
    /// A Profile's namespace, outside which it reads nothing; empty for a ClusterProfile.
    confined_to: String,
    written_bytes: Cell<usize>,
    time_taken: Cell<Duration>,
}

impl Templates {
    /// `more` has further top-level data.
    pub fn new(cluster: &Cluster, confined_to: &str, mut more: Value) -> Self {
        let cluster = cluster.data();
        (more["Cluster"], more["MgmtResources"]) = (cluster.clone(), json!({}));
        Self {
            cluster,
            engine: engine(Arc::new(json!({}))),
            data: more,
            confined_to: confined_to.into(),
            written_bytes: Cell::default(),
            time_taken: Cell::default(),
        }
    }

    /// Reads `templateResourceRefs`.
    pub fn add_resources(&mut self, pass: &Pass, references: &[Value]) -> Result {
        let mut resources = json!({});
        for reference in references {
            let (resource, identifier) = (&reference["resource"], reference.str_at("/identifier"));
            let about = |stop: Stop| stop.about(format!("templateResourceRefs {identifier}"));
            let (namespace, name) = self.address(pass, resource).map_err(about)?;
            if resource.kind().is_empty() {
                return Err(about(Stop::invalid("resource.kind is required")));
            }
            let objects = Objects::typed(or(resource.api_version(), "v1"), resource.kind()).named(&namespace, &name);
            match pass.find(objects).map_err(about)? {
                Some(found) if !self.confined_to.is_empty() && found.namespace() != self.confined_to => {
                    return Err(about(Stop::invalid(format!(
                        "a Profile cannot read {}: use a ClusterProfile",
                        name_of(&found)
                    ))));
                }
                Some(found) => resources[identifier] = Value::clone(&found),
                None if is_on(reference, "/optional") => {}
                None => {
                    return Err(about(Stop::failed(
                        "NotFound",
                        format!("{} {namespace}/{name} not found", resource.kind()),
                    )));
                }
            }
        }
        self.engine = engine(Arc::new(resources.clone()));
        self.data["MgmtResources"] = resources;
        Ok(())
    }

    /// The namespace and the name of a reference. Both are templates, and the namespace defaults to the cluster's.
    pub fn address(&self, pass: &Pass, reference: &Value) -> Result<(String, String)> {
        let namespace = self.render(pass, reference.str_at("/namespace"))?;
        let name = self.render(pass, reference.str_at("/name"))?;
        let namespace = or(&namespace, self.cluster.namespace());
        if !self.confined_to.is_empty() && namespace != self.confined_to {
            let why = format!(
                "a Profile of namespace {} cannot read {namespace}/{name}: use a ClusterProfile",
                self.confined_to
            );
            return Err(Stop::invalid(why));
        }
        Ok((namespace.into(), name))
    }

    pub fn render(&self, pass: &Pass, text: &str) -> Result<String> {
        if !text.contains("{{") {
            return Ok(text.into());
        }
        // Read only when mentioned, since each takes a watch.
        let mut data = std::borrow::Cow::Borrowed(&self.data);
        for (key, field) in
            [("InfrastructureProvider", "infrastructureRef"), ("KubeadmControlPlane", "controlPlaneRef")]
        {
            let reference = &self.cluster["spec"][field];
            if text.contains(key) && !reference.kind().is_empty() {
                let group = format!("{}/", reference.str_at("/apiGroup"));
                let objects = Objects::typed(or(reference.api_version(), &group), reference.kind());
                let found = pass.find(objects.named(self.cluster.namespace(), reference.str_at("/name")))?;
                // Whoever writes the Cluster chooses the reference, and must not get at more than a provider's object.
                if let Some(found) =
                    found.filter(|found| !found.namespace().is_empty() && found.group().contains("cluster."))
                {
                    data.to_mut()[key] = Value::clone(&found);
                }
            }
        }
        let started = Instant::now();
        let rendered = self.engine.parse(text).and_then(|template| template.render(&data));
        let rendered = rendered.map_err(|error| Stop::failed("TemplateError", error.to_string()))?;
        self.spend(rendered.len(), started.elapsed())?;
        Ok(rendered)
    }

    fn spend(&self, bytes: usize, time: Duration) -> Result {
        self.written_bytes.update(|written| written + bytes);
        self.time_taken.update(|taken| taken + time);
        let limit = if self.written_bytes.get() > MAX_OUTPUT_BYTES {
            format!("write more than the limit of {} MiB", MAX_OUTPUT_BYTES >> 20)
        } else if self.time_taken.get() > TIMEOUT {
            format!("take longer than the limit of {} s", TIMEOUT.as_secs())
        } else {
            return Ok(());
        };
        Err(Stop::failed("TemplateError", format!("the profile's templates together {limit}: split the profile")))
    }

    /// Every string in it is a template. An error names the field.
    pub fn render_fields(&self, pass: &Pass, path: &str, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) => self.render(pass, text).map_err(|stop| stop.about(path))?.into(),
            Value::Array(items) => {
                let item = |(index, item)| self.render_fields(pass, &format!("{path}[{index}]"), item);
                items.iter().enumerate().map(item).collect::<Result<_>>()?
            }
            Value::Object(fields) => {
                let field = |(name, field): (&String, _)| {
                    Ok((name.clone(), self.render_fields(pass, &format!("{path}.{name}"), field)?))
                };
                Value::Object(fields.iter().map(field).collect::<Result<_>>()?)
            }
            other => other.clone(),
        })
    }
}

fn engine(resources: Arc<Value>) -> Engine {
    type Edit = fn(Value, &[Value]) -> Result<Value, String>;
    let mut engine = Engine::default().with_converters().option("missingkey=error").expect("a known option");
    for name in UNSTEADY {
        engine = engine.function(name, |_| {
            Err(CallError::new("its result would change with every look: keep the value in a Secret"))
        });
    }
    // Each is given the resource that its first argument identifies. Those that edit it give YAML.
    let on_resource: [(&str, Edit); 5] = [
        ("getResource", |resource, _| Ok(resource)),
        ("getField", |resource, rest| Ok(steps(rest)?.iter().fold(&resource, |value, step| &value[step]).clone())),
        ("copy", |resource, _| Ok(yaml::write(&resource).into())),
        ("setField", |resource, rest| Ok(yaml::write(&set_field(resource, rest)?).into())),
        ("removeField", |resource, rest| Ok(yaml::write(&remove_field(resource, rest)?).into())),
    ];
    for (name, edit) in on_resource {
        let resources = resources.clone();
        engine = engine.function(name, move |arguments| {
            let (identifier, rest) = arguments.split_first().ok_or_else(|| CallError::new("it needs an identifier"))?;
            let mut resource = resources[identifier.as_str().unwrap_or_default()].clone();
            // The copy must be fit to apply elsewhere.
            if let Some(metadata) = resource.get_mut("metadata") {
                ["resourceVersion", "uid"].iter().for_each(|field| remove(metadata, field));
            }
            edit(resource, rest).map_err(CallError::new)
        });
    }
    for (name, edit) in [("chainSetField", set_field as Edit), ("chainRemoveField", remove_field)] {
        engine = engine.function(name, move |arguments| {
            let (object, rest) = arguments.split_first().ok_or_else(|| CallError::new("it needs an object"))?;
            edit(object.clone(), rest).map_err(CallError::new)
        });
    }
    engine
}

fn steps(arguments: &[Value]) -> Result<Vec<&str>, String> {
    let path = arguments.first().and_then(Value::as_str).ok_or("it needs a path, such as \"spec.replicas\"")?;
    let steps: Vec<_> = path.split('.').collect();
    if steps.len() > DEEPEST_PATH { Err(format!("a path has at most {DEEPEST_PATH} steps")) } else { Ok(steps) }
}

fn set_field(mut object: Value, arguments: &[Value]) -> Result<Value, String> {
    set(&mut object, steps(arguments)?, arguments.get(1).ok_or("it needs a value")?.clone());
    Ok(object)
}

fn remove_field(mut object: Value, arguments: &[Value]) -> Result<Value, String> {
    if let Some((last, parents)) = steps(arguments)?.split_last() {
        parents
            .iter()
            .try_fold(&mut object, |value, step| value.get_mut(step))
            .into_iter()
            .for_each(|parent| remove(parent, last));
    }
    Ok(object)
}
