//! Leaders that hang, and calls between services.

use std::{io::Read, io::Write, net::TcpStream};

use swell_testbed::Port;

use crate::world::*;

#[test]
fn a_leader_whose_lease_is_taken_does_nothing_until_it_has_it_back() {
    let case = Private::separate(1, 1).start();
    case.deploy([config_map("settings", "one")]);
    let set_holder = |holder: &str| {
        for service in super::LED {
            let patch = json!({ "spec": { "holderIdentity": holder, "leaseDurationSeconds": 3600 } });
            case.cluster.api.patch("Lease", case.hub_namespace(), &format!("swell-{service}"), &patch).unwrap();
        }
    };
    set_holder("another replica");
    for service in super::LED {
        case.until("it to stand by", || case.log(service).contains("another replica holds the Lease"));
    }
    case.swell().wait_until_ready(ALL).unwrap();

    // The shard's healing shows that time has passed in which a controller would have acted.
    let since = jiff::Timestamp::now();
    case.commit_objects([config_map("settings", "two")]);
    case.patch_app(json!({ "metadata": { "annotations": { REFRESH: "normal" } } }));
    case.delete("ConfigMap", "settings");
    assert_eq!(case.wait_exists("ConfigMap", "settings")["data"]["value"], "one");
    let user = &case.swell().options.user;
    let writes = case.audit(|entry| entry.user == *user && entry.is_write() && entry.resource == "applications");
    assert_eq!(writes.since(since).summary(), [""; 0]);

    set_holder("");
    case.synced();
    assert_eq!(case.get("ConfigMap", "settings")["data"]["value"], "two");

    // A restart in the same folder is the same holder, and does not wait for itself.
    let transitions = || case.get_in_hub("Lease", "swell-controller")["spec"]["leaseTransitions"].clone();
    let terms = || case.log("controller").matches(r#""leading""#).count();
    let (before, terms_before) = (transitions(), terms());
    case.restart("controller");
    case.until("it to lead again", || terms() > terms_before);
    assert_eq!(transitions(), before);
}

#[test]
fn calls_between_services_need_tls_and_the_same_secret() {
    const SECRET: &str = "the secret of this test";
    let port = Port::reserve().unwrap();
    let case =
        Private::separate(1, 1).env("SWELL_SECRET", SECRET).env("SWELL_REPO_WATCHER_ADDR", port.address()).start();
    let ping = |secret: &str| {
        let nats = Some(case.swell().nats().unwrap().url());
        let (options, address) =
            (swell_bus::Options { nats, secret: Some(secret.into()), ..Default::default() }, port.address());
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let channel =
                swell_service::rpc::channel(&swell_bus::Bus::connect(&options).await.unwrap(), address).unwrap();
            swell_proto::probe_client::ProbeClient::new(channel).ping(swell_proto::PingRequest {}).await
        })
    };
    ping(SECRET).unwrap();
    let refusal = format!("{:?}", ping("the secret of another hub").unwrap_err());
    assert!(refusal.contains("InvalidCertificate"), "{refusal}");

    let (mut plain, mut answer) = (TcpStream::connect(port.address()).unwrap(), [0]);
    plain.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
    plain.read_exact(&mut answer).unwrap();
    assert_eq!(answer, [21], "a TLS alert");
}
