//! The file of gateways and tokens, which `argocd` reads and writes too.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use swell_manifest::{Object, yaml};

/// This holds the file of logins, which has the format of Argo CD's.
#[derive(Clone)]
pub struct Config {
    path: PathBuf,
    content: Value,
}

fn default_path() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = std::env::home_dir().unwrap_or_default();
    let legacy = Some(home.join(".argocd")).filter(|folder| folder.exists());
    let standard = || variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("argocd");
    variable("ARGOCD_CONFIG_DIR").or(legacy).unwrap_or_else(standard).join("config")
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let path = path.map_or_else(default_path, Path::to_owned);
        let content = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Value::Null,
            read => yaml::read_one(&read.with_context(|| format!("cannot read {}", path.display()))?)
                .unwrap_or(json!(false)),
        };
        ensure!(content.is_null() || content.is_object(), "{} is damaged: remove it, and log in again", path.display());
        Ok(Self { path, content })
    }

    fn entry(&self, list: &str, key: &str, name: &str) -> Value {
        self.content.list_at(list).iter().find(|entry| entry[key] == name).cloned().unwrap_or_default()
    }

    /// The server and the user of the named context, else of the one for `server`, else of the current one.
    pub fn context(&self, name: Option<&str>, server: Option<&str>) -> (Value, Value) {
        let current = self.entry("/contexts", "name", name.unwrap_or(self.content.str_at("/current-context")));
        // A token goes only to the server that it is for.
        let context = match server {
            Some(server) if current["server"] != server => self.entry("/contexts", "server", server),
            _ => current,
        };
        (self.entry("/servers", "server", context.str_at("/server")), self.user(context.str_at("/user")))
    }

    pub fn user(&self, name: &str) -> Value {
        self.entry("/users", "name", name)
    }

    pub fn put(&mut self, list: &str, key: &str, entry: Value) {
        let mut entries = self.content[list].as_array().cloned().unwrap_or_default();
        entries.retain(|other| other[key] != entry[key]);
        entries.push(entry);
        self.content[list] = entries.into();
    }

    pub fn choose(&mut self, context: &str) {
        self.content["current-context"] = context.into();
    }

    /// A temporary file is readable by its owner alone, and takes the old one's place at once.
    pub fn save(&self) -> Result<()> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let write = || {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(yaml::write(&self.content).as_bytes())?;
            anyhow::Ok(file.persist(&self.path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
