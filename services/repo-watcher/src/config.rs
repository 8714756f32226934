//! What the hub says about repositories: the settings, repository Secrets, known hosts, CAs and GnuPG keys.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use swell_cluster::{Data, Hub, Secret, loaded};
use swell_manifest::yaml;
use swell_policy::settings::{self, Stop, Work, parse_bytes};
use swell_render::Settings;
use tokio::sync::watch;

use crate::{access::Credentials, signatures::Keys};

const DEFAULT_POLL: Duration = Duration::from_secs(120);
const DEFAULT_RENDER_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MIRRORS: &str = "swell.mirrors";
pub const OUTSIDE_PROJECT: &str = "swell.remoteInputs.outsideProject";

/// Holds one snapshot of the hub's settings and credentials for repositories.
pub struct Config {
    /// Its `problems` include this module's.
    pub render: Settings,
    /// Zero turns polling off.
    poll: Duration,
    jitter: Duration,
    /// Pairs of prefix and replacement, the longest prefix first.
    mirrors: Vec<(String, String)>,
    /// Fetch what a project's `sourceRepos` does not list, without credentials, as Argo CD does.
    pub fetch_outside_project: bool,
    pub credentials: Credentials,
    /// What signatures are checked with.
    pub keys: Keys,
    /// How long a plugin's render serves.
    pub render_lifetime: Duration,
    /// A restriction on rendering that cannot be honoured.
    pub stop: Option<Stop>,
}

impl Config {
    pub fn new(settings: &Data, credentials: Credentials) -> Self {
        let mut render = Settings::from_config_map(settings);
        let mut problems = Vec::new();
        let mut report = |key: &str, problem: String| problems.push(format!("{key} in argocd-cm: {problem}"));

        let mut duration = |key: &str| {
            let parsed = swell_api::parse_duration(settings.get(key)?.trim());
            parsed.map_err(|problem| report(key, problem.to_string())).ok()
        };
        let poll = duration("timeout.reconciliation").unwrap_or(DEFAULT_POLL);
        let jitter = duration("timeout.reconciliation.jitter").unwrap_or(poll / 10);
        let mirrors =
            settings.get(MIRRORS).and_then(|text| mirrors(text).map_err(|problem| report(MIRRORS, problem)).ok());
        let outside = settings.get(OUTSIDE_PROJECT).map_or("refuse", |value| value.trim());
        if !matches!(outside, "refuse" | "anonymous") {
            report(OUTSIDE_PROJECT, "expected refuse or anonymous".into());
        }

        render.problems.extend(problems);
        let fetch_outside_project = outside == "anonymous";
        Self {
            render,
            poll,
            jitter,
            mirrors: mirrors.unwrap_or_default(),
            fetch_outside_project,
            credentials,
            keys: Keys::default(),
            render_lifetime: DEFAULT_RENDER_LIFETIME,
            stop: None,
        }
    }

    /// Also applies the parameters and flags of Argo CD's repo-server.
    fn of_hub(settings: &settings::Settings, credentials: Credentials) -> Self {
        let mut config = Self::new(&settings.config, credentials);
        let mut lifetime = |key: &str, text: &str| {
            let parsed = swell_api::parse_duration(if text.is_empty() { "0" } else { text });
            let parsed = parsed.map_err(|problem| config.render.problems.push(format!("{key}: {problem}")));
            parsed.ok().filter(|lifetime| !lifetime.is_zero())
        };
        let [cache, any_cache] = ["reposerver.repo.cache.expiration", "reposerver.default.cache.expiration"]
            .map(|key| lifetime(key, settings.parameter(key)));
        let hard = lifetime("timeout.hard.reconciliation", settings.value("timeout.hard.reconciliation"));
        let defers = !settings.parameter("reposerver.repo.cache.expiration").is_empty();
        let cache = cache.or(if defers { any_cache } else { None }).unwrap_or(DEFAULT_RENDER_LIFETIME);
        config.render_lifetime = hard.map_or(cache, |hard| hard.min(cache));
        limit(&mut config.render, settings);
        config.stop = settings.stop(Work::Renders).cloned();
        config
    }

    /// Returns the time until the next poll. `random` is a random number between 0 and 1, which chooses the jitter.
    pub fn poll_delay(&self, random: f64) -> Option<Duration> {
        (!self.poll.is_zero()).then(|| self.poll + self.jitter.mul_f64(random))
    }

    pub fn mirror_of(&self, url: &str) -> Option<String> {
        self.mirrors.iter().find_map(|(prefix, mirror)| {
            let (start, rest) = url.split_at_checked(prefix.len())?;
            // Else a prefix `https://a.test` would let `https://a.test.evil` extend the mirror's host.
            let at_boundary = prefix.ends_with(['/', ':']) || matches!(rest, "" | ".git") || rest.starts_with('/');
            (start.eq_ignore_ascii_case(prefix) && at_boundary).then(|| format!("{mirror}{rest}"))
        })
    }
}

fn limit(render: &mut Settings, settings: &settings::Settings) {
    let parameter = |key: &str| settings.parameter(&format!("reposerver.{key}"));
    let bytes = |key: &str| {
        parse_bytes(parameter(key)).filter(|bytes| *bytes > 0 && parameter(&format!("disable.{key}")) != "true")
    };
    let list = |key: &str, separator: char| -> Vec<String> {
        parameter(key).split(separator).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    };
    let limits = &mut render.limits;
    limits.skips_submodules = parameter("enable.git.submodule") == "false";
    limits.directory_bytes = bytes("max.combined.directory.manifests.size");
    limits.chart_bytes = bytes("helm.manifest.max.extracted.size");
    limits.artifact_bytes = bytes("oci.manifest.max.extracted.size");
    limits.media_types = list("oci.layer.media.types", ',');
    limits.plugin_exclusions = list("plugin.tar.exclusions", ';');
}

fn mirrors(text: &str) -> Result<Vec<(String, String)>, String> {
    let value = yaml::read_one(text.as_bytes()).map_err(|error| error.to_string())?;
    let map: Option<Data> = serde_json::from_value(value).map_err(|_| "expected lines of the form `PREFIX: MIRROR`")?;
    let mut mirrors: Vec<_> = map.into_iter().flatten().collect();
    mirrors.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
    Ok(mirrors)
}

/// Returns once everything has been read: an unknown Secret is not an absent one.
pub async fn follow(hub: &Hub, mut sidecars: watch::Receiver<BTreeMap<String, bool>>) -> watch::Receiver<Arc<Config>> {
    let mut settings = hub.settings();
    let mut known_hosts = hub.config_map("argocd-ssh-known-hosts-cm");
    let mut authorities = hub.config_map("argocd-tls-certs-cm");
    let mut gpg_keys = hub.config_map(swell_gpg::CONFIG_MAP);
    let mut secrets = hub.secrets("argocd.argoproj.io/secret-type in (repository, repo-creds)");

    let build = |settings: Arc<settings::Settings>,
                 secrets: Arc<Vec<Secret>>,
                 known_hosts: Arc<Data>,
                 authorities: Arc<Data>,
                 keys: &Keys,
                 sidecars: BTreeMap<String, bool>| {
        let credentials = Credentials::new(&secrets, &known_hosts, &authorities);
        let mut config = Config { keys: keys.clone(), ..Config::of_hub(&settings, credentials) };
        config.render.sidecars = sidecars;
        config.render.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
        Arc::new(config)
    };
    let mut keys = Keys::default().updated(loaded(&mut gpg_keys).await);
    let (sender, receiver) = watch::channel(build(
        loaded(&mut settings).await,
        loaded(&mut secrets).await,
        loaded(&mut known_hosts).await,
        loaded(&mut authorities).await,
        &keys,
        current(&mut sidecars),
    ));
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Ok(()) = settings.changed() => {}
                Ok(()) = secrets.changed() => {}
                Ok(()) = known_hosts.changed() => {}
                Ok(()) = authorities.changed() => {}
                Ok(()) = gpg_keys.changed() => {}
                Ok(()) = sidecars.changed() => {}
                () = sender.closed() => return,
            }
            keys = keys.updated(loaded(&mut gpg_keys).await);
            sender.send_replace(build(
                loaded(&mut settings).await,
                loaded(&mut secrets).await,
                loaded(&mut known_hosts).await,
                loaded(&mut authorities).await,
                &keys,
                current(&mut sidecars),
            ));
        }
    });
    receiver
}

fn current<T: Clone>(receiver: &mut watch::Receiver<T>) -> T {
    receiver.borrow_and_update().clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(key: &str, value: &str) -> Config {
        Config::new(&Data::from([(key.into(), value.into())]), Credentials::default())
    }

    #[test]
    fn the_longest_whole_prefix_picks_the_mirror() {
        let config = config(MIRRORS, "https://a.test: https://m.test/a\nhttps://a.test/org/: https://n.test/\n");
        assert_eq!(config.mirror_of("https://a.test/x.git").unwrap(), "https://m.test/a/x.git");
        assert_eq!(config.mirror_of("https://A.test/org/X").unwrap(), "https://n.test/X");
        assert_eq!(config.mirror_of("https://a.test.other/x"), None);
    }

    #[test]
    fn a_render_lasts_for_the_shorter_of_the_cache_and_the_hard_reconciliation() {
        for (hard, cache, minutes) in
            [("", "", 1440), ("0s", "48h", 2880), ("5m", "1h", 5), ("2h", "1h", 60), ("", "0", 10)]
        {
            let parameters =
                [("reposerver.repo.cache.expiration", cache), ("reposerver.default.cache.expiration", "10m")];
            let settings = settings::Settings::new(
                &Data::from([("timeout.hard.reconciliation".into(), hard.into())]),
                &parameters.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
                Default::default(),
            );
            let config = Config::of_hub(&settings, Credentials::default());
            assert_eq!(config.render_lifetime.as_secs(), minutes * 60, "{hard} {cache}");
        }
    }

    #[test]
    fn a_bad_setting_is_reported_and_the_default_stays() {
        let broken = config("timeout.reconciliation", "often");
        assert!(broken.render.problems[0].starts_with("timeout.reconciliation in argocd-cm"));
        assert_eq!(broken.poll_delay(0.0), Some(DEFAULT_POLL));
        assert_eq!(config("timeout.reconciliation", "0s").poll_delay(0.5), None);
    }
}
