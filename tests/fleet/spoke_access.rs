//! What NATS lets a spoke's credentials do, on a server of the user's own.

use std::{net::SocketAddr, sync::Mutex};

use async_nats::{Client, ConnectErrorKind, Event, connection::State};
use swell_credentials::SpokeCredentials;
use swell_testbed::{Daemon, Layout, Port, Scratch, Tool, block_on};

use super::*;

const SECRET: &str = "the secret of this test's hub";

/// NATS, as `swell spoke nats-config` sets it up.
struct OwnServer {
    daemon: Daemon,
    address: SocketAddr,
    folder: Scratch,
}

impl OwnServer {
    fn configure(address: SocketAddr, flags: &[&str]) -> Self {
        let (mut configure, folder) = (Command::new(BINARY), Scratch::new("nats").unwrap());
        configure.args(["spoke", "nats-config", "--spoke-listen", &address.to_string()]).args(flags).arg(folder.path());
        succeed(configure.env_clear().env("SWELL_SECRET", SECRET).output().unwrap());
        let mut server = Command::new(Tool::NATS.ensure().unwrap());
        server.args(["--config", "nats.conf"]).current_dir(folder.path());
        Self { daemon: Daemon::new("nats-server", folder.path(), server).unwrap(), address, folder }
    }

    fn start(&self) {
        self.daemon.start().unwrap();
        self.daemon.wait_until(|| std::net::TcpStream::connect(self.address).is_ok()).unwrap();
    }
}

/// A plain NATS client with a spoke's credentials.
struct Guest {
    client: Client,
    complaints: Arc<Mutex<String>>,
}

impl Guest {
    fn connect(install: &Install, address: SocketAddr) -> Result<Self, ConnectErrorKind> {
        let complaints = Arc::<Mutex<String>>::default();
        let record = complaints.clone();
        let login = SpokeCredentials::decode(install.credentials()).unwrap().login().unwrap();
        let login = login.connection_timeout(swell_testbed::TIMEOUT).event_callback(move |event: Event| {
            *record.lock().unwrap() += &format!("{event}\n").to_lowercase();
            async {}
        });
        let client = block_on(login.connect(format!("tls://{address}"))).map_err(|error| error.kind())?;
        Ok(Self { client, complaints })
    }

    fn request(&self, subject: String, body: String) -> async_nats::Message {
        let client = self.client.clone();
        block_on(async move { client.request(subject, body.into()).await.unwrap() })
    }

    fn wait_refused(&self, hub: &Case, what: &str, subject: &str) {
        let refusal = format!("permissions violation for {what} to \"{subject}\"").to_lowercase();
        hub.eventually(&refusal, || self.complaints.lock().unwrap().replace('\\', ""), |all| all.contains(&refusal));
    }
}

#[test]
fn a_spokes_credentials_reach_only_its_own_cluster_and_only_until_they_are_revoked() {
    let port = Port::reserve().unwrap();
    let address = port.address();
    let nats = OwnServer::configure(address, &[]);
    nats.start();
    let hub = Private::with_layout(Layout::Up).env("SWELL_NATS", format!("tls://{address}"));
    let hub = hub.env("SWELL_SECRET", SECRET).env("SWELL_SPOKES", true).start();
    let admitted = |install: &Install| {
        swell_testbed::wait_for("a spoke to be admitted", || Ok(Guest::connect(install, address).ok())).unwrap()
    };
    let refusal = |install: &Install| Guest::connect(install, address).err();
    const REFUSED: Option<ConnectErrorKind> = Some(ConnectErrorKind::AuthorizationViolation);

    // One is new, and the other was a pushed cluster.
    let one = Install::issue(&hub, "one", address, &[]);
    let remote = Remote::new("two");
    remote.register(&hub, json!({ "bearerToken": "the hub's token" }), json!({}));
    let unasked = swell_spoke(&hub, &["add", "two", "--hub-address", &address.to_string()]);
    assert!(!unasked.status.success() && String::from_utf8_lossy(&unasked.stderr).contains("--replace"));
    let two = Install::issue(&hub, "two", address, &["--replace"]);
    assert_eq!(hub.get_in_hub("Secret", "two")["data"]["config"], BASE64_STANDARD.encode("{}"));

    let guest = admitted(&one);
    let [own, other] = ["spoke://one", &remote.server()].map(swell_cluster::Clusters::id_of);
    is_confined(&hub, &guest, &own, &other);

    succeed(swell_spoke(&hub, &["revoke", "one"]));
    hub.until("NATS to hang up", || guest.client.connection_state() != State::Connected);
    assert_eq!(refusal(&one), REFUSED);
    admitted(&two);

    // NATS alone, with no memory of anything, admits no spoke; the hub then admits the one that is left.
    hub.swell().stop(ALL).unwrap();
    nats.daemon.kill();
    std::fs::remove_dir_all(nats.folder.join("data")).unwrap();
    nats.start();
    assert_eq!([refusal(&one), refusal(&two)], [REFUSED; 2]);
    hub.restart(ALL);
    admitted(&two);
    assert_eq!(refusal(&one), REFUSED);

    // New credentials do not revive the old, and deleting the Secret revokes too.
    admitted(&Install::issue(&hub, "one", address, &["--replace"]));
    assert_eq!(refusal(&one), REFUSED);
    hub.world.hub.api.delete("Secret", hub.hub_namespace(), "two").unwrap();
    hub.until("the refusal", || refusal(&two) == REFUSED);
}

fn is_confined(hub: &Case, guest: &Guest, own: &str, other: &str) {
    let consumer = |cluster: &str| format!("$JS.API.CONSUMER.CREATE.SWELL_LEVELS.mine.swell.v1.{cluster}.intent.*");
    let bundle = |cluster: &str| format!("$JS.API.DIRECT.GET.SWELL_BUNDLES.swell.v1.{cluster}.bundle.00.0");
    let create = |cluster: &str| {
        let config = json!({ "name": "mine", "filter_subject": format!("swell.v1.{cluster}.intent.*"), "ack_policy": "explicit" });
        let reply =
            guest.request(consumer(own), json!({ "stream_name": "SWELL_LEVELS", "config": config }).to_string());
        serde_json::from_slice::<Value>(&reply.payload).unwrap()
    };
    assert!(create(other).str_at("/error/description").contains("did not match"), "{}", create(other));
    assert_eq!(create(own)["name"], "mine");
    assert_eq!(guest.request(bundle(own), String::new()).status, Some(async_nats::StatusCode::NOT_FOUND));
    assert!(guest.request(format!("swell.v1.{own}.report.app"), String::new()).payload.starts_with(br#"{"stream""#));

    let of_hub = ["intent", "desired", "pinned", "settings", "sources", "pushed", "render", "read", "query", "bundle"];
    let mut subjects = of_hub.map(|stage| format!("swell.v1.{own}.{stage}.app")).to_vec();
    subjects.extend(["report", "facts", "presence", "answer"].map(|stage| format!("swell.v1.{other}.{stage}.app")));
    subjects.extend([consumer(other), consumer("*"), bundle(other), "swell.v1._hub.presence.shard".into()]);
    let api = ["CONSUMER.CREATE", "STREAM.INFO", "STREAM.MSG.GET", "STREAM.PURGE", "STREAM.DELETE"];
    subjects.extend(api.map(|call| format!("$JS.API.{call}.SWELL_LEVELS")));
    for subject in subjects {
        let (client, target) = (guest.client.clone(), subject.clone());
        block_on(async move { client.publish(target, "".into()).await.unwrap() });
        guest.wait_refused(hub, "publish", &subject);
    }

    let inbox = format!("_INBOX_{other}.>");
    for subject in [&format!("swell.v1.{other}.intent.*"), "swell.v1.*.query.*", "swell.v1.>", "_INBOX.>", &inbox] {
        let (client, target) = (guest.client.clone(), subject.to_owned());
        block_on(async move { drop(client.subscribe(target).await.unwrap()) });
        guest.wait_refused(hub, "subscription", subject);
    }
}

/// Were it left to the first logins, two at once would make the server lose track of the account's streams.
#[test]
fn nats_loads_the_account_before_anyone_logs_in() {
    let (clients, monitor) = (Port::reserve().unwrap(), Port::reserve().unwrap());
    let nats = OwnServer::configure(clients.address(), &["--monitor-listen", &monitor.address().to_string()]);
    nats.start();
    let report = swell_testbed::get(&format!("http://{}/jsz", monitor.address())).unwrap();
    assert_eq!(yaml(&report.body)["accounts"], 1);
}
