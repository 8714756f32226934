//! `swell up` and `swell serve` as an operator meets them.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use swell_testbed::{Layout, Scratch, get};

use crate::world::*;

/// The ids and command lines of the processes whose command line mentions `text`.
pub fn processes_mentioning(text: &str) -> Vec<String> {
    let all = swell_tools::output(Command::new("ps").args(["-A", "-ww", "-o", "pid=,args="])).unwrap();
    all.lines().filter(|line| line.contains(text)).map(str::to_owned).collect()
}

fn complaint(arguments: &[&str]) -> String {
    let output = Command::new(BINARY).env_clear().args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn up_keeps_its_credentials_private_and_takes_its_nats_along() {
    let case = Private::with_layout(Layout::Up).start();
    let state = case.swell().state_dir("up");
    let mentioning_state = || processes_mentioning(state.to_str().unwrap());
    let read_private = |name| {
        assert_eq!(fs::metadata(state.join(name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
        fs::read_to_string(state.join(name)).unwrap()
    };
    let secret = read_private("secret");
    let config = yaml(&read_private("nats/server.conf"));
    let token = config.str_at("/authorization/token");
    assert_eq!((token.len(), config.str_at("/host")), (64, "127.0.0.1"));
    assert_eq!(processes_mentioning(token), [""; 0]);
    assert!(!case.log(ALL).contains(token) && !case.log(ALL).contains(&secret));
    assert_eq!(mentioning_state().len(), 1);

    case.swell().stop(ALL).unwrap();
    assert_eq!(mentioning_state(), [""; 0]);

    case.restart(ALL);
    assert_eq!(read_private("secret"), secret);
    case.swell().kill(ALL).unwrap();
    case.eventually("nats-server to end", mentioning_state, Vec::is_empty);
}

#[test]
fn a_service_is_alive_but_not_ready_while_nats_is_away() {
    let case = Private::separate(1, 1).start();
    let probe = |path| get(&format!("{}{path}", case.swell().url_of("renderer").unwrap())).unwrap();
    case.swell().nats().unwrap().down();
    let unready = case.eventually("the renderer to notice", || probe("/readyz"), |reply| reply.status == 503);
    assert!(unready.body.contains("NATS"), "{unready:?}");
    assert_eq!(probe("/healthz").status, 200);

    case.swell().nats().unwrap().up().unwrap();
    case.swell().wait_until_ready(ALL).unwrap();
    case.swell().stop(ALL).unwrap();
}

#[test]
fn swell_waits_for_a_hub_that_is_down_and_can_be_stopped_meanwhile() {
    let case = Private::up().own_cluster().start();
    case.cluster.down();
    case.swell().stop(ALL).unwrap();
    let readyz = || get(&format!("{}/readyz", case.swell().url().unwrap())).ok();
    let start_and_see_it_wait = || {
        case.swell().launch(ALL).unwrap();
        let reply = case.eventually("an answer", readyz, Option::is_some).unwrap();
        assert!(reply.status == 503 && reply.body.contains("controller"), "{reply:?}");
    };

    start_and_see_it_wait();
    case.swell().stop(ALL).unwrap();
    start_and_see_it_wait();
    case.cluster.up().unwrap();
    case.swell().wait_until_ready(ALL).unwrap();
    case.deploy([config_map("settings", "1")]);
}

#[test]
fn a_mistake_in_the_flags_is_named_with_the_way_out() {
    let case = Case::new();
    let folder = Scratch::new("flags").unwrap();
    let state = format!("--state-dir={}", folder.path().display());
    let nats = swell_testbed::Nats::start().unwrap();
    let serve = |flags: &[&str]| complaint(&[&["serve", "controller", &state], flags].concat());
    let (any_port, bus, secret) =
        ("--listen=127.0.0.1:0", format!("--nats={}", nats.url()), "--secret=0123456789abcdef");
    let taken_port = case.swell().url().unwrap().replace("http://", "--listen=");
    let taken_state = format!("--state-dir={}", case.swell().state_dir("up").display());

    for (complaint, expected) in [
        (serve(&[any_port]), "set --nats"),
        (serve(&[any_port, &bus]), "set SWELL_SECRET"),
        (serve(&[any_port, &bus, secret, "--kubeconfig=/nowhere"]), "cannot use the kubeconfig /nowhere"),
        (serve(&[&taken_port]), "choose another --listen"),
        (complaint(&["up", any_port, &taken_state]), "give each process its own --state-dir"),
    ] {
        assert!(complaint.contains(expected), "{complaint:?} lacks {expected:?}");
    }
}
