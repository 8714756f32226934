//! Carries recipes out.

mod compiled;
mod files;
mod memory;
mod overlay;
mod redact;
mod scratch;
mod sidecars;
mod unstable;
mod usage;

use std::{
    collections::{BTreeMap, HashMap},
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use files::{Files, PassedOver};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use sidecars::{Delegate, SidecarInput};
use swell_api::source::Jsonnet;
use tokio::process::Command;
pub use unstable::UnstableFields;

use self::{memory::MemoryBudget, scratch::Scratch};
use crate::{
    Error, Facts, Id, MAX_INPUT_BYTES, OutputBudget, Recipe, Result, Step, jsonnet, manifests,
    process::{self, Limits},
    recipe::{Candidate, File, Tool, is_jsonnet, shown},
};

/// These flags choose the tools, and set their limits.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "render-tools")]
pub struct Options {
    /// The Helm program [default: from PATH, else the one that the demo installed]
    #[arg(long, env = "SWELL_HELM", default_value_os_t = installed(swell_tools::Tool::HELM), hide_default_value = true, value_name = "PROGRAM")]
    pub helm: PathBuf,

    /// The Kustomize program [default: from PATH, else the one that the demo installed]
    #[arg(long, env = "SWELL_KUSTOMIZE", default_value_os_t = installed(swell_tools::Tool::KUSTOMIZE), hide_default_value = true, value_name = "PROGRAM")]
    pub kustomize: PathBuf,

    /// How long Helm, Kustomize, Jsonnet or a plugin may run
    #[arg(long, env = "SWELL_RENDER_TIMEOUT", default_value_t = 90, value_name = "SECONDS")]
    pub render_timeout: u64,

    /// The most manifests that one Application may have
    #[arg(long, env = "SWELL_RENDER_OUTPUT_LIMIT", default_value_t = 100, value_name = "MIB")]
    pub render_output_limit: usize,

    /// The most objects that one Application may have
    #[arg(long, env = "SWELL_RENDER_OBJECT_LIMIT", default_value_t = 20_000, value_name = "COUNT")]
    pub render_object_limit: usize,

    /// The most memory that one run of a tool may take
    #[arg(long, env = "SWELL_RENDER_MEMORY_LIMIT", default_value_t = 2048, value_name = "MIB")]
    pub render_memory_limit: usize,

    /// The most memory that all tools may take together; one may take four fifths [default: the limit of one, and 256
    /// for each CPU, within two thirds of the container's or the machine's memory]
    #[arg(long, env = "SWELL_RENDER_MEMORY_BUDGET", value_name = "MIB")]
    pub render_memory_budget: Option<usize>,
}

fn installed(tool: swell_tools::Tool) -> PathBuf {
    tool.find().unwrap_or_else(|| tool.program.into())
}

/// The files that a recipe names.
#[derive(Default)]
pub struct Contents {
    files: HashMap<Id, Vec<u8>>,
    bytes: usize,
}

impl Contents {
    /// For a step that runs where it was planned. Blocks.
    pub fn read(step: &Step) -> Result<Self> {
        let mut contents = Self::default();
        for blob in step.recipe.content_ids().iter().filter_map(|id| step.contents.get(id)) {
            contents.append(blob.id.clone(), &blob.read()?)?;
        }
        Ok(contents)
    }

    /// Adds a file, or the next part of one.
    pub fn append(&mut self, id: Id, content: &[u8]) -> Result<()> {
        self.bytes += content.len();
        if self.bytes > MAX_INPUT_BYTES {
            return Err(too_much_input());
        }
        self.files.entry(id).or_default().extend_from_slice(content);
        Ok(())
    }

    /// The size of the files so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn get(&self, id: &Id) -> Result<&Vec<u8>> {
        self.files.get(id).ok_or_else(|| Error::transient("a file of the source did not arrive"))
    }

    /// One content can lie at many paths.
    fn check_size(&self, files: &BTreeMap<String, File>) -> Result<()> {
        let size = |file: &File| match file {
            File::Plain(id) | File::Executable(id) => self.files.get(id).map_or(0, Vec::len),
            File::Link(_) | File::Folder => 0,
        };
        if files.values().map(size).sum::<usize>() > MAX_INPUT_BYTES { Err(too_much_input()) } else { Ok(()) }
    }
}

fn too_much_input() -> Error {
    Error::input(format!("the source's files are larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20))
}

/// This is what one source has rendered to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rendered {
    /// As in `status.sourceType`.
    pub source_type: String,
    pub manifests: Vec<Value>,
    pub warnings: Vec<String>,
    pub unstable: Vec<UnstableFields>,
    pub files: Files,
}

/// A runner carries recipes out. Its clones share one memory budget for their tools.
#[derive(Clone)]
pub struct Runner {
    options: Options,
    scratch_parent: PathBuf,
    memory: Arc<MemoryBudget>,
    project: String,
    delegate: Option<Delegate>,
}

/// A run of Helm or Kustomize that is ready to start.
struct Prepared {
    source_type: &'static str,
    name: &'static str,
    scratch: Scratch,
    command: Command,
}

impl Runner {
    pub fn new(mut options: Options, scratch_parent: PathBuf) -> Self {
        // Tools run in another folder.
        for program in [&mut options.helm, &mut options.kustomize] {
            if program.components().count() > 1 {
                *program = std::path::absolute(&program).unwrap_or_else(|_| program.clone());
            }
        }
        let total = options.render_memory_budget.map(|mebibytes| mebibytes << 20);
        let memory = Arc::new(MemoryBudget::new(total, options.render_memory_limit << 20));
        Self { options, scratch_parent, memory, project: swell_pool::NO_PROJECT.to_owned(), delegate: None }
    }

    /// Returns a runner whose work counts as that project's, where projects take turns.
    pub fn for_project(&self, project: &str) -> Self {
        Self { project: project.to_owned(), ..self.clone() }
    }

    /// Each source keeps to the limits by itself. The caller adds up an Application's sources with this.
    pub fn output_budget(&self) -> OutputBudget {
        OutputBudget::new(self.options.render_object_limit, self.options.render_output_limit)
    }

    /// Changes when a program that the recipe runs is replaced.
    pub fn tool_versions(&self, recipe: &Recipe) -> String {
        let Options { helm, kustomize, .. } = &self.options;
        let mut programs = match recipe.first_tool() {
            Tool::Directory { .. } => Vec::new(),
            Tool::Helm { .. } => vec![helm.as_path()],
            Tool::Kustomize { program, .. } => vec![program.as_ref().map_or(kustomize.as_path(), Path::new), helm],
            Tool::Plugin { .. } | Tool::Compiled { .. } => vec![kustomize.as_path(), helm],
        };
        programs.extend(recipe.is_compiled().then_some(kustomize.as_path()));
        let stamp = |program: &Path| {
            let folders = env::var_os("PATH").unwrap_or_default();
            let metadata = env::split_paths(&folders).find_map(|folder| folder.join(program).metadata().ok())?;
            Some((metadata.len(), metadata.modified().ok()))
        };
        format!("{} {:?}", env!("CARGO_PKG_VERSION"), programs.into_iter().map(stamp).collect::<Vec<_>>())
    }

    pub async fn run(&self, recipe: &Recipe, contents: &Arc<Contents>) -> Result<Rendered> {
        let error = match self.run_tool(recipe, contents).await {
            // Swell's own reader quotes nothing.
            Err(error) if !recipe.is_quick() => error,
            result => return result,
        };
        let (recipe, contents) = (recipe.clone(), contents.clone());
        self.on_pool(move || Err(Error { message: redact::of_recipe(&error.message, &recipe, &contents), ..error }))
            .await
    }

    async fn run_tool(&self, recipe: &Recipe, contents: &Arc<Contents>) -> Result<Rendered> {
        contents.check_size(&recipe.files)?;
        match &recipe.tool {
            Tool::Compiled { source, steps } => {
                contents.check_size(&source.files)?;
                return self.compiled(source, steps, recipe.may_vary, contents).await;
            }
            Tool::Directory { manifests, jsonnet } => {
                return self.directory(recipe, manifests, jsonnet, contents).await;
            }
            Tool::Plugin { folder, environment, candidates, otherwise } => {
                let mut claimed = None;
                if matches!(candidates.first(), Some(Candidate::Commands(_))) {
                    claimed = self.plugin(&self.lay(recipe, contents).await?, folder, environment, candidates).await?;
                }
                if claimed.is_none() {
                    claimed = self.sidecar(recipe, contents, candidates).await?;
                }
                return match (claimed, otherwise) {
                    (Some(manifests), _) => {
                        Ok(Rendered { source_type: "Plugin".into(), manifests, ..Rendered::default() })
                    }
                    (None, Ok(recipe)) => Box::pin(self.run_tool(recipe, contents)).await,
                    (None, Err(message)) => Err(Error::input(message)),
                };
            }
            Tool::Helm { .. } | Tool::Kustomize { .. } => {}
        }
        let Prepared { source_type, name, scratch, mut command } = self.prepare(recipe, contents).await?;
        let output = self.call(name, &mut command, &[], &scratch).await?;
        let budget = self.output_budget();
        let read = move || Ok((manifests::from_output(name, &output, budget)?, Files::of_output(&output)));
        let (manifests, files) = self.on_pool(read).await?;
        let mut render = async || self.read_output(name, self.call(name, &mut command, &[], &scratch).await?).await;
        let unstable =
            if recipe.may_vary { self.unstable_fields(&manifests, render().await?).await? } else { Vec::new() };
        Ok(Rendered { source_type: source_type.into(), manifests, warnings: Vec::new(), unstable, files })
    }

    async fn prepare(&self, recipe: &Recipe, contents: &Arc<Contents>) -> Result<Prepared> {
        match &recipe.tool {
            Tool::Helm { chart, arguments, facts } => {
                let scratch = self.lay(recipe, contents).await?;
                let mut command = sealed(&self.options.helm, &scratch);
                command.arg("template").arg(format!("./{chart}")).args(arguments).args(fact_flags("--", facts));
                Ok(Prepared { source_type: "Helm", name: "helm template", scratch, command })
            }
            Tool::Kustomize { program, folder, edits, arguments, facts, function_environment } => {
                self.refuse_alias_bombs(recipe, contents).await?;
                let scratch = self.lay(recipe, contents).await?;
                let program = program.as_ref().map_or(self.options.kustomize.as_path(), Path::new);
                let folder = scratch.locate(folder)?;
                for edit in edits {
                    let mut command = sealed(program, &scratch);
                    self.call("kustomize edit", command.current_dir(&folder).arg("edit").args(edit), &[], &scratch)
                        .await?;
                }
                let mut command = sealed(program, &scratch);
                command.arg("build").arg(folder);
                if let Some(environment) = function_environment {
                    command.envs(inherited()).envs(environment);
                }
                if arguments.iter().any(|argument| argument.starts_with("--enable-helm")) {
                    command.arg("--helm-command").arg(&self.options.helm).args(fact_flags("--helm-", facts));
                }
                command.args(arguments);
                Ok(Prepared { source_type: "Kustomize", name: "kustomize build", scratch, command })
            }
            _ => Err(Error::input("the recipe runs neither Helm nor Kustomize")),
        }
    }

    async fn directory(
        &self,
        recipe: &Recipe,
        paths: &[String],
        options: &Jsonnet,
        contents: &Arc<Contents>,
    ) -> Result<Rendered> {
        let scratch = if recipe.is_quick() { None } else { Some(self.lay(recipe, contents).await?) };
        let mut files = Vec::new();
        let (mut bytes, mut budget) = (0, self.output_budget());
        for path in paths {
            let (Some(File::Plain(id)) | Some(File::Executable(id))) = recipe.files.get(path) else { continue };
            let mut content = contents.get(id)?.clone();
            if manifests::is_skipped(&content) {
                continue;
            }
            if is_jsonnet(path)
                && let Some(scratch) = &scratch
            {
                let input = serde_json::json!([path, options, self.options.render_object_limit]).to_string();
                let mut command = sealed(own_program()?, scratch);
                content = self.call("jsonnet", command.arg(jsonnet::SUBCOMMAND), input.as_bytes(), scratch).await?;
            }
            bytes += content.len();
            budget.check_bytes(bytes).map_err(|error| passed_with(shown(path), error))?;
            files.push((shown(path).to_owned(), content));
        }
        self.on_pool(move || {
            let mut rendered = Rendered { source_type: "Directory".into(), ..Rendered::default() };
            for (path, content) in files {
                let documents = budget.read(&content).map_err(|error| passed_with(&path, error))?;
                let objects = if is_jsonnet(&path) {
                    manifests::from_json(&path, documents)?
                } else {
                    let shape = documents.as_deref().ok().map(files::Shape::of);
                    let objects = manifests::from_file(&path, &content, documents, &mut rendered.warnings)?;
                    rendered.warnings.extend(rendered.files.note(&path, &content, shape, !objects.is_empty()));
                    objects
                };
                budget.add(&objects).map_err(|error| passed_with(&path, error))?;
                rendered.manifests.extend(objects);
            }
            Ok(rendered)
        })
        .await
    }

    /// `None` if no plugin of argocd-cm claims the source.
    async fn plugin(
        &self,
        scratch: &Scratch,
        folder: &str,
        environment: &BTreeMap<String, String>,
        candidates: &[Candidate],
    ) -> Result<Option<Vec<Value>>> {
        let folder = scratch.locate(folder)?;
        for candidate in candidates {
            let Candidate::Commands(plugin) = candidate else { continue };
            let name = format!("plugin {}", plugin.name);
            let call = async |words: &[String]| {
                let Some((program, arguments)) = words.split_first() else { return Ok(Vec::new()) };
                let mut command = Command::new(program);
                command.args(arguments).current_dir(&folder).env_clear().envs(inherited()).envs(environment);
                // A plugin may depend on a network or a vault, so any failure may pass.
                self.call(&name, &mut command, &[], scratch).await.map_err(|error| Error::transient(error.message))
            };
            // As in Argo CD, a search that fails has found nothing: `grep` ends that way.
            if plugin.find.is_empty() || call(&plugin.find).await.is_ok_and(|found| !found.trim_ascii().is_empty()) {
                call(&plugin.init).await?;
                return self.read_output(&name, call(&plugin.generate).await?).await.map(Some);
            }
        }
        Ok(None)
    }

    async fn lay(&self, recipe: &Recipe, contents: &Arc<Contents>) -> Result<Scratch> {
        let (parent, files, contents) = (self.scratch_parent.clone(), recipe.files.clone(), contents.clone());
        let is_helm = matches!(recipe.tool, Tool::Helm { .. });
        self.on_pool(move || Scratch::lay(&parent, &files, &contents, is_helm)).await
    }

    async fn call(&self, name: &str, command: &mut Command, input: &[u8], scratch: &Scratch) -> Result<Vec<u8>> {
        let output = self.memory.run(&self.project, name, command, input, self.limits()).await?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let is_advice =
            |line: &&str| line.is_empty() || line.starts_with("# Warning:") || line.starts_with("Use --debug");
        let complaint = output.stderr.lines().filter(|line| !is_advice(line)).collect::<Vec<_>>().join("\n");
        let complaint = if complaint.is_empty() { output.status.to_string() } else { scratch.tidy(&complaint) };
        let complaint = self.on_pool(move || Ok(redact::of_output(&complaint, &output.stdout))).await?;
        Err(Error::input(format!("{name}: {}", complaint.trim_start_matches("Error: "))))
    }

    /// Kustomize expands aliases without limit, and would be stopped only once it had filled the memory.
    async fn refuse_alias_bombs(&self, recipe: &Recipe, contents: &Arc<Contents>) -> Result<()> {
        let (files, contents) = (recipe.files.clone(), contents.clone());
        self.on_pool(move || {
            files.iter().try_for_each(|(path, file)| match file {
                File::Plain(id) | File::Executable(id) => manifests::refuse_alias_bomb(shown(path), contents.get(id)?),
                File::Link(_) | File::Folder => Ok(()),
            })
        })
        .await
    }

    async fn read_output(&self, tool: &str, output: Vec<u8>) -> Result<Vec<Value>> {
        let (tool, budget) = (tool.to_owned(), self.output_budget());
        self.on_pool(move || manifests::from_output(&tool, &output, budget)).await
    }

    async fn on_pool<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        swell_pool::try_run(&self.project, work).await?
    }

    fn limits(&self) -> Limits {
        Limits {
            time: Duration::from_secs(self.options.render_timeout),
            output_bytes: self.options.render_output_limit << 20,
            output_advice: OutputBudget::SIZE_ADVICE,
        }
    }
}

/// A command that inherits no credentials, no kubeconfig and no Helm plugins, and cannot clone.
fn sealed(program: impl AsRef<OsStr>, scratch: &Scratch) -> Command {
    let mut command = Command::new(process::locate(program));
    command.current_dir(&scratch.path).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", &scratch.path).env("TMPDIR", &scratch.path).env("GIT_ALLOW_PROTOCOL", "none");
    command
}

/// What plugins get of the renderer's environment, where their keys and tokens are configured.
fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SWELL_") && name != "KUBECONFIG")
}

fn own_program() -> Result<PathBuf> {
    // This name outlives the replacement of the file by an upgrade.
    let running = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
    Ok(if running.exists() { running } else { env::current_exe()? })
}

fn fact_flags(prefix: &str, facts: &Facts) -> Vec<String> {
    let version = (!facts.kube_version.is_empty()).then(|| format!("{prefix}kube-version={}", facts.kube_version));
    version.into_iter().chain(facts.api_versions.iter().map(|api| format!("{prefix}api-versions={api}"))).collect()
}

/// Names the file with which a limit was passed.
fn passed_with(path: &str, error: Error) -> Error {
    Error { message: format!("with {path}, {}", error.message), ..error }
}
