//! The clones on disk. Each holds only the commits that were asked for.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use swell_manifest::Digest;
use swell_render::{Cache, Cause, Error, Listing, Result};
use swell_util::WeakMap;
use tokio::{runtime::Handle, time::Instant};

use super::{
    Refs,
    command::{self, Connection},
    is_commit,
    metrics::measure,
    objects::Objects,
};
use crate::access::{AppTokens, LISTING_TIMEOUT, Remote};

const LISTINGS_BUDGET: usize = 32 << 20;
/// A commit gets a ref here once Git has checked that all its objects have arrived.
const FETCHED: &str = "refs/fetched";
/// Unlike `--unshallow`, Git accepts this for a clone that is whole already.
const WHOLE_HISTORY: &str = "--depth=2147483647";
/// With more commits than this, those that nobody uses are dropped.
const MAX_COMMITS: usize = if cfg!(test) { 2 } else { 200 };
const UNUSED_CLONE_TTL: Duration = Duration::from_secs(7 * 24 * 3600);

/// Keeps a clone for each repository and identity.
pub struct Clones {
    folder: PathBuf,
    timeout: Duration,
    tokens: Arc<AppTokens>,
    open: WeakMap<String, BareClone>,
    listings: Arc<Cache<Arc<Listing>>>,
    runtime: Handle,
}

/// Refers to a fetched commit, and keeps it in its clone.
pub struct Commit {
    pub id: String,
    pub(super) tree: String,
    pub(super) remote: Remote,
    pub(super) clone: Arc<BareClone>,
}

/// Fetches one repository's commits, and reads their objects.
pub struct BareClone {
    git_dir: PathBuf,
    timeout: Duration,
    tokens: Arc<AppTokens>,
    objects: Objects,
    pub(super) listings: Arc<Cache<Arc<Listing>>>,
    writer: tokio::sync::Mutex<Writer>,
    damaged_at: Mutex<Option<Instant>>,
    runtime: Handle,
}

#[derive(Default)]
struct Writer {
    /// By the name under which each was fetched.
    in_use: Vec<(String, Weak<Commit>)>,
    /// The damage that the clone was last made anew for.
    repaired: Option<Instant>,
}

impl Clones {
    pub fn new(folder: PathBuf, timeout: Duration, tokens: AppTokens) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let listings = Arc::new(Cache::new(LISTINGS_BUDGET));
        Ok(Self {
            folder: folder.canonicalize()?,
            timeout,
            tokens: Arc::new(tokens),
            open: WeakMap::default(),
            listings,
            runtime: Handle::current(),
        })
    }

    /// Each identity has its own clone, so a project without credentials finds nothing in it.
    pub fn of(&self, remote: &Remote) -> Arc<BareClone> {
        let name = Digest::of_parts([&remote.url, &remote.access.identity]).to_string();
        let git_dir = self.folder.join(&name);
        self.open.get_or_insert_with(&name, || BareClone {
            objects: Objects::new(git_dir.clone(), self.runtime.clone()),
            git_dir,
            timeout: self.timeout,
            tokens: self.tokens.clone(),
            listings: self.listings.clone(),
            writer: Default::default(),
            damaged_at: Mutex::default(),
            runtime: self.runtime.clone(),
        })
    }

    /// Returns what lets another program's `git` into a repository.
    pub async fn lend_credentials(&self, remote: &Remote) -> Result<command::Loan> {
        Connection::lend(remote, self.tokens.of(remote).await?.as_deref())
    }

    /// Removes clones that no Application uses and nothing was fetched into for a week. Blocks.
    pub fn collect(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let is_old = entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > UNUSED_CLONE_TTL);
            if is_old && self.open.get(&*entry.file_name().to_string_lossy()).is_none() {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }
}

impl BareClone {
    pub async fn list_refs(&self, remote: &Remote, only: Option<&str>) -> Result<Refs> {
        let list = async {
            // It needs no clone, and a damaged one must not stop it.
            let mut git = self.connect_from(&self.git_dir.join("none"), remote).await?;
            git.command.args(["ls-remote", "--symref", "origin"]);
            git.command.args(only.map_or(vec!["HEAD", "refs/heads/*", "refs/tags/*"], |name| vec![name]));
            measure(remote, "ls-remote", git.run(self.timeout.min(LISTING_TIMEOUT), &[])).await
        };
        let listing =
            list.await.inspect_err(|_| self.tokens.forget(remote)).map_err(|error| remote.failure("reach", error))?;
        Ok(Refs::parse(&String::from_utf8_lossy(&listing)))
    }

    /// `commit` is hexadecimal, and may be abbreviated. `name` is a ref that leads to it.
    pub async fn fetch(self: &Arc<Self>, remote: &Remote, commit: &str, name: Option<&str>) -> Result<Arc<Commit>> {
        let mut writer = self.writer.lock().await;
        let fetch = async {
            let is_new = !self.git_dir.exists();
            self.prepare(&mut writer)?;
            if let Some(found) = self.find(remote, commit).await? {
                return Ok(found);
            }
            self.tidy(&mut writer).await;
            let started = Instant::now();
            if let Err(error) = self.download(remote, commit, name).await {
                let has_hung = started.elapsed() >= self.timeout.min(LISTING_TIMEOUT);
                if is_new || has_hung || !self.is_fetchable_afresh(remote, commit).await {
                    return Err(error);
                }
                tracing::warn!(repository = %remote, "dropping a clone that cannot be fetched into: {error}");
                self.damaged();
                self.prepare(&mut writer)?;
                self.download(remote, commit, name).await?;
            }
            tracing::info!(repository = %remote, commit, "fetched");
            self.find(remote, commit).await?.ok_or_else(|| Error::transient("it is not a commit"))
        };
        let found = fetch.await.map_err(|error| remote.failure(&format!("fetch {commit} from"), error))?;
        writer.in_use.retain(|(_, commit)| commit.strong_count() > 0);
        writer.in_use.push((commit.to_owned(), Arc::downgrade(&found)));
        Ok(found)
    }

    /// Reads a fetched commit or tag.
    pub async fn read(self: &Arc<Self>, id: &str) -> Result<Vec<u8>> {
        let (clone, id) = (self.clone(), id.to_owned());
        tokio::task::spawn_blocking(move || clone.object(&id)).await.map_err(io::Error::other)?
    }

    /// Fetches a commit's whole history, and returns the commits in it whose messages hold `text`, in any case.
    pub async fn history_mentioning(&self, remote: &Remote, commit: &str, text: &str) -> Result<Vec<String>> {
        let search = format!("--grep={text}");
        let arguments = ["--fixed-strings", "--regexp-ignore-case", &search, commit];
        if let Ok(found) = self.list_commits(&arguments, "").await {
            return Ok(found);
        }
        let _writer = self.writer.lock().await;
        let deepen = async {
            let _ = fs::remove_file(self.git_dir.join("shallow.lock"));
            let mut git = self.connect(remote).await?;
            git.command.args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", WHOLE_HISTORY, "origin"]);
            git.command.arg(format!("+{commit}:{FETCHED}/{commit}"));
            measure(remote, "fetch", git.run(self.timeout, &[])).await?;
            self.list_commits(&arguments, "").await
        };
        deepen.await.map_err(|error| remote.failure(&format!("fetch the history of {commit} from"), error))
    }

    /// Returns up to `limit` of a commit and its ancestors, newest first, without `ends` and their ancestors.
    pub async fn history_since(&self, commit: &str, ends: &[String], limit: usize) -> Result<Vec<String>> {
        let input: String = ends.iter().map(|end| format!("^{end}\n")).collect();
        self.list_commits(&[&format!("--max-count={limit}"), "--topo-order", "--stdin", commit], &input).await
    }

    /// It fails where a parent has not been fetched. Git would otherwise take that for the start of the history.
    async fn list_commits(&self, arguments: &[&str], input: &str) -> Result<Vec<String>> {
        let mut git = command::local(&self.git_dir);
        git.env("GIT_SHALLOW_FILE", "/dev/null").arg("rev-list").args(arguments).arg("--");
        let listing = command::run(git, input.as_bytes(), self.timeout).await?;
        Ok(String::from_utf8_lossy(&listing).lines().map(String::from).collect())
    }

    /// When an object was last found missing. Commits fetched before then must be fetched again.
    pub fn damaged_at(&self) -> Option<Instant> {
        *self.damaged_at.lock()
    }

    /// Blocks.
    pub(super) fn object(&self, id: &str) -> Result<Vec<u8>> {
        match self.objects.read(id) {
            Ok(Some(object)) => Ok(object.content),
            Err(error) if error.cause == Cause::Input => Err(error),
            _ => Err(self.damaged()),
        }
    }

    /// What a Git LFS pointer stands for. Blocks; only the first read downloads.
    pub(super) fn large_file(&self, remote: &Remote, pointer: &[u8]) -> Result<Vec<u8>> {
        let smudge = async {
            let mut git = self.connect(remote).await?;
            git.set("lfs.transfer.maxretries", "1");
            git.command.args(["lfs", "smudge"]);
            git.run(self.timeout, pointer).await
        };
        self.runtime.block_on(smudge).map_err(|error| remote.failure("fetch a Git LFS object from", error))
    }

    /// Runs Git with a folder as its work tree, and with none of the machine's settings. Blocks.
    pub(super) fn in_work_tree(&self, folder: &Path, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut git = command::local(&self.git_dir);
        git.current_dir(folder).env("GIT_WORK_TREE", folder).args(arguments);
        git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ATTR_NOSYSTEM", "1");
        self.runtime.block_on(command::run(git, input, self.timeout))
    }

    fn damaged(&self) -> Error {
        *self.damaged_at.lock() = Some(Instant::now());
        Error::transient("cannot read the local clone; it will be fetched again")
    }

    async fn connect(&self, remote: &Remote) -> Result<Connection> {
        self.connect_from(&self.git_dir, remote).await
    }

    async fn connect_from(&self, git_dir: &Path, remote: &Remote) -> Result<Connection> {
        Connection::new(git_dir, remote, self.tokens.of(remote).await?.as_deref())
    }

    /// Git's words do not tell a damaged clone from a failing server. A fetch into an empty clone does.
    async fn is_fetchable_afresh(&self, remote: &Remote, commit: &str) -> bool {
        let trial = self.git_dir.join("trial");
        let fetch = async {
            self.discard(&trial);
            initialise(&trial)?;
            let mut git = self.connect_from(&trial, remote).await?;
            git.command.args([
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-recurse-submodules",
                "--depth=1",
                "origin",
                commit,
            ]);
            git.run(self.timeout, &[]).await
        };
        let is_fetched = is_commit(commit) && fetch.await.is_ok();
        self.discard(&trial);
        is_fetched
    }

    /// Moves a folder out of the way at once, and removes it off the runtime's threads, since a clone may be large.
    /// If the process ends first, [`Clones::collect`] removes the rest.
    fn discard(&self, folder: &Path) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let discarded = self.git_dir.with_extension(format!("discarded-{}", now.as_nanos()));
        if fs::rename(folder, &discarded).is_ok() {
            self.runtime.spawn_blocking(move || fs::remove_dir_all(discarded));
        }
    }

    fn prepare(&self, writer: &mut Writer) -> io::Result<()> {
        if writer.repaired < self.damaged_at() {
            writer.repaired = self.damaged_at();
            self.objects.close();
            self.discard(&self.git_dir);
        }
        if self.git_dir.join("HEAD").exists() { Ok(()) } else { initialise(&self.git_dir) }
    }

    async fn find(self: &Arc<Self>, remote: &Remote, commit: &str) -> Result<Option<Arc<Commit>>> {
        if !self.git_dir.join(FETCHED).join(commit).exists() {
            return Ok(None);
        }
        let (clone, name) = (self.clone(), format!("{FETCHED}/{commit}^{{commit}}"));
        let read = tokio::task::spawn_blocking(move || clone.objects.read(&name)).await.map_err(io::Error::other)?;
        let object = read.ok().flatten().ok_or_else(|| self.damaged())?;
        let tree = object.content.strip_prefix(b"tree ").and_then(|rest| rest.get(..object.id.len()));
        let tree = String::from_utf8_lossy(tree.ok_or_else(|| self.damaged())?).into_owned();
        Ok(Some(Arc::new(Commit { id: object.id, tree, remote: remote.clone(), clone: self.clone() })))
    }

    async fn download(&self, remote: &Remote, commit: &str, name: Option<&str>) -> Result<()> {
        // Left by a fetch that was killed.
        for lock in ["shallow.lock".to_owned(), format!("{FETCHED}/{commit}.lock")] {
            let _ = fs::remove_file(self.git_dir.join(lock));
        }
        let fetch = async |arguments: Vec<String>| {
            let mut git = self.connect(remote).await?;
            git.command.args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]).args(arguments);
            measure(remote, "fetch", git.run(self.timeout, &[])).await
        };
        if is_commit(commit) {
            let started = Instant::now();
            match fetch(vec!["--depth=1".into(), "origin".into(), format!("+{commit}:{FETCHED}/{commit}")]).await {
                Ok(_) => return Ok(()),
                Err(error) if started.elapsed() >= self.timeout.min(LISTING_TIMEOUT) => return Err(error),
                Err(_) => {}
            }
        }

        // An abbreviation, or a server that cannot give a commit by itself, needs the history.
        let mut arguments: Vec<_> =
            self.git_dir.join("shallow").exists().then(|| "--unshallow".to_owned()).into_iter().collect();
        arguments
            .extend(["--prune", "origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"].map(Into::into));
        arguments.extend(
            name.filter(|name| Refs::is_other(name) || *name == "HEAD").map(|name| format!("+{name}:refs/other")),
        );
        fetch(arguments).await?;
        let peeled = format!("{commit}^{{commit}}");
        let is_whole = self.git(&["rev-list", "--quiet", "--objects", &peeled, "--not", "--all"]).await;
        is_whole.map_err(|_| Error::transient("the repository has no such commit"))?;
        self.git(&["update-ref", &format!("{FETCHED}/{commit}"), &peeled]).await
    }

    async fn tidy(&self, writer: &mut Writer) {
        let is_in_use =
            |name: &str| writer.in_use.iter().any(|(used, commit)| used == name && commit.strong_count() > 0);
        let fetched = fs::read_dir(self.git_dir.join(FETCHED)).into_iter().flatten().flatten();
        let unused: Vec<_> = fetched.filter(|entry| !is_in_use(&entry.file_name().to_string_lossy())).collect();
        if unused.len() > MAX_COMMITS {
            unused.iter().for_each(|entry| drop(fs::remove_file(entry.path())));
            if let Err(error) = self.git(&["gc", "--quiet", "--prune=now"]).await {
                tracing::warn!("cannot tidy a clone: {error}");
            }
        }
    }

    async fn git(&self, arguments: &[&str]) -> Result<()> {
        let mut git = command::local(&self.git_dir);
        git.args(arguments);
        command::run(git, &[], self.timeout).await.map(drop)
    }
}

/// What `git init --bare` makes, without the cost of a process.
fn initialise(git_dir: &Path) -> io::Result<()> {
    fs::create_dir_all(git_dir.join("objects"))?;
    fs::create_dir_all(git_dir.join("refs"))?;
    let config = "[core]\nbare = true\n[gc]\nauto = 0\npackRefs = false\n[maintenance]\nauto = false\n";
    fs::write(git_dir.join("config"), config)?;
    fs::write(git_dir.join("HEAD"), "ref: refs/unborn\n")
}

#[cfg(test)]
mod tests {
    use swell_render::Snapshot;

    use super::*;
    use crate::access::Clients;

    /// A repository of so many unrelated commits, each with its number in `file`, and an empty clone of it.
    async fn repository(folder: &Path, commits: usize) -> (Remote, Arc<BareClone>, Vec<String>) {
        let origin = folder.join("origin");
        let git = async |arguments: &[&str], input: &str| {
            let mut git = command::local(&origin);
            git.args(["-c", "user.name=Test", "-c", "user.email=test@swell.test"]).args(arguments);
            String::from_utf8(command::run(git, input.as_bytes(), Duration::from_secs(300)).await.unwrap())
                .unwrap()
                .trim()
                .to_owned()
        };
        git(&["init", "--bare"], "").await;
        let remote = Remote {
            named: "https://git.test/a".into(),
            url: format!("file://{}", origin.display()),
            access: Arc::default(),
        };
        let timeout = Duration::from_secs(300);
        let clone =
            Clones::new(folder.join("clones"), timeout, AppTokens::new(Clients::new(timeout))).unwrap().of(&remote);

        let mut ids = Vec::new();
        for number in 0..commits {
            let blob = git(&["hash-object", "-w", "--stdin"], &number.to_string()).await;
            let tree = git(&["mktree"], &format!("100644 blob {blob}\tfile\n")).await;
            ids.push(git(&["commit-tree", "-m", "next", &tree], "").await);
        }
        (remote, clone, ids)
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_clone_whose_own_files_are_damaged_is_made_anew() {
        let folder = tempfile::tempdir().unwrap();
        let (remote, clone, ids) = repository(folder.path(), 4).await;
        clone.fetch(&remote, &ids[0], None).await.unwrap();
        for (id, file) in ids[1..].iter().zip(["config", "HEAD", "shallow"]) {
            fs::write(clone.git_dir.join(file), b"\xFF[ not what Git wrote").unwrap();
            clone.list_refs(&remote, None).await.unwrap();
            assert_eq!(clone.fetch(&remote, id, None).await.unwrap().id, *id, "{file}");
        }
        // A commit that the server lacks is no damage.
        let repaired = clone.damaged_at();
        assert!(clone.fetch(&remote, &"1".repeat(40), None).await.is_err());
        assert_eq!(clone.damaged_at(), repaired);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn tidying_drops_old_commits_and_keeps_those_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let (remote, clone, ids) = repository(folder.path(), MAX_COMMITS + 3).await;
        let mut kept = None;
        for id in &ids {
            kept.get_or_insert(clone.fetch(&remote, id, None).await.unwrap());
        }
        clone.objects.close();
        assert!(clone.objects.read(&ids[1]).unwrap().is_none());
        let kept = kept.unwrap();
        assert_eq!(kept.read(&kept.list(&kept.root()).unwrap()["file"].id).unwrap(), "0");
        assert_eq!(clone.fetch(&remote, &ids[1], None).await.unwrap().id, ids[1]);
    }
}
