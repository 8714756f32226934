//! Finds the sidecars' sockets, and makes the calls.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::Stream;
use tonic::{
    Code, Request, Status,
    transport::{Channel, Endpoint},
};

use crate::{
    Archive,
    protocol::{
        Chunk, Configuration, Empty, Header, Upload, Variable,
        config_management_plugin_service_client::ConfigManagementPluginServiceClient as Client, upload::Part,
    },
};

/// A sidecar runs no command for this call, so one that takes longer is stuck.
const CONFIGURATION_TIMEOUT: Duration = Duration::from_secs(5);
const CHUNK_BYTES: usize = 256 << 10;

/// Says why a sidecar gave no answer. Any of these may pass.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its sidecar does not answer on {}: see whether that container runs", .0.display())]
    Unreachable(PathBuf),
    #[error("it was stopped at the limit of {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("it printed more than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    /// One of the plugin's commands has failed, or the sidecar refuses the archive.
    #[error("{0}")]
    Failed(String),
}

/// Names a sidecar's socket, on which it may or may not listen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sidecar {
    /// With `-<version>` if the plugin has one, as Applications name it.
    pub name: String,
    socket: PathBuf,
}

/// Holds what a sidecar is given to work on.
pub struct Source<'a> {
    pub archive: &'a Archive,
    /// The source's folder in the archive. It is empty for the root.
    pub path: &'a str,
    pub environment: &'a BTreeMap<String, String>,
    /// After this time the sidecar ends the plugin's commands.
    pub timeout: Duration,
}

/// Returns the folder of the sockets. The variable and its default are those of `argocd-cmp-server`.
pub fn socket_folder() -> PathBuf {
    let set = std::env::var_os("ARGOCD_PLUGINSOCKFILEPATH").filter(|folder| !folder.is_empty());
    set.map_or_else(|| "/home/argocd/cmp-server/plugins".into(), PathBuf::from)
}

/// Lists the sockets in a folder, by name. A folder that does not exist has none.
pub fn sidecars_in(folder: &Path) -> io::Result<Vec<Sidecar>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut sidecars = Vec::new();
    for entry in entries {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".sock"))
            && entry.file_type().is_ok_and(|kind| kind.is_socket())
        {
            sidecars.push(Sidecar { name: name.to_owned(), socket: std::path::absolute(entry.path())? });
        }
    }
    sidecars.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(sidecars)
}

impl Sidecar {
    pub async fn configuration(&self) -> Result<Configuration, Error> {
        let call = async { self.connect().await?.check_plugin_configuration(Empty {}).await };
        Ok(call.await.map_err(|_| Error::Unreachable(self.socket.clone()))?.into_inner())
    }

    /// Returns whether the plugin's discovery rules match the source.
    pub async fn claims(&self, source: &Source<'_>) -> Result<bool, Error> {
        let call = async { self.connect_for(source.timeout).await?.match_repository(upload(source)).await };
        Ok(call.await.map_err(|status| self.failure(&status, source))?.into_inner().is_claimed)
    }

    /// Returns the documents that the plugin prints, unless they are larger than `max_bytes`.
    pub async fn generate(&self, source: &Source<'_>, max_bytes: usize) -> Result<Vec<String>, Error> {
        let call = async {
            let mut client = self.connect_for(source.timeout).await?.max_decoding_message_size(max_bytes);
            client.generate_manifest(upload(source)).await
        };
        match call.await {
            Ok(answer) => Ok(answer.into_inner().documents),
            Err(status) if status.code() == Code::OutOfRange => Err(Error::TooLarge(max_bytes)),
            Err(status) => Err(self.failure(&status, source)),
        }
    }

    async fn connect(&self) -> Result<Client<Channel>, Status> {
        self.connect_for(CONFIGURATION_TIMEOUT).await
    }

    async fn connect_for(&self, timeout: Duration) -> Result<Client<Channel>, Status> {
        let connect = async {
            let endpoint = Endpoint::from_shared(format!("unix://{}", self.socket.display()))?;
            endpoint.connect_timeout(CONFIGURATION_TIMEOUT).timeout(timeout).connect().await
        };
        connect.await.map(Client::new).map_err(|error| Status::unavailable(error.to_string()))
    }

    fn failure(&self, status: &Status, source: &Source) -> Error {
        match status.code() {
            Code::Cancelled | Code::DeadlineExceeded => Error::Timeout(source.timeout),
            // Only a status that the sidecar has sent has no source.
            code if code == Code::Unavailable || std::error::Error::source(status).is_some() => {
                Error::Unreachable(self.socket.clone())
            }
            _ => Error::Failed(status.message().to_owned()),
        }
    }
}

fn upload(source: &Source) -> Request<impl Stream<Item = Upload> + Send + use<>> {
    let Archive { data, checksum } = source.archive.clone();
    let variable = |(name, value): (&String, &String)| Variable { name: name.clone(), value: value.clone() };
    let header = Header {
        name: source.path.rsplit('/').next().unwrap_or_default().to_owned(),
        path: if source.path.is_empty() { "." } else { source.path }.to_owned(),
        checksum,
        size: data.len() as i64,
        variables: source.environment.iter().map(variable).collect(),
    };
    let chunks = data.chunks(CHUNK_BYTES).map(|chunk| Part::Chunk(Chunk { data: data.slice_ref(chunk) }));
    let parts = [Part::Header(header)].into_iter().chain(chunks);
    let messages: Vec<_> = parts.map(|part| Upload { part: Some(part) }).collect();
    let mut request = Request::new(futures::stream::iter(messages));
    request.set_timeout(source.timeout);
    request
}
