//! `swell demo`, followed as a newcomer would follow it.

use std::{fs, process::Command};

use swell_testbed::{Daemon, Scratch, Signal, wait_for};
use swell_tools::output;

use crate::{running::processes_mentioning, world::BINARY};

/// The process ids below this one.
fn descendants(root: u32) -> Vec<u32> {
    let table = output(Command::new("ps").args(["-A", "-o", "pid=,ppid="])).unwrap();
    let numbers: Vec<u32> = table.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let mut found = vec![root];
    for index in 0.. {
        let Some(&parent) = found.get(index) else { break };
        found.extend(numbers.chunks(2).filter(|pair| pair[1] == parent).map(|pair| pair[0]));
    }
    found.split_off(1)
}

/// The commands of those that still run. A process that only waits for init to collect it has ended.
fn still_running(ids: &[u32]) -> Vec<String> {
    let table = output(Command::new("ps").args(["-A", "-o", "pid=,stat=,comm="])).unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let running = rows.filter(|row| ids.contains(&row[0].parse().unwrap()) && !row[1].starts_with('Z'));
    running.map(|row| row[2..].join(" ")).collect()
}

struct Demo {
    daemon: Daemon,
    temporary: Scratch,
    _log: Scratch,
}

impl Demo {
    fn start() -> Self {
        let (temporary, log) = (Scratch::new("demo-test").unwrap(), Scratch::new("demo-log").unwrap());
        let mut command = Command::new(BINARY);
        command.arg("demo").env("TMPDIR", temporary.path()).env_remove("SWELL_TESTBED_KEEP");
        let daemon = Daemon::new("demo", log.path(), command).unwrap();
        daemon.start().unwrap();
        Self { daemon, temporary, _log: log }
    }

    fn wait_for_text(&self, text: &str) -> String {
        self.daemon.wait_until(|| self.daemon.log().contains(text)).unwrap();
        self.daemon.log()
    }

    /// Returns all that it has printed.
    fn wait_until_ready(&self) -> String {
        self.wait_for_text("Adding a fleet");
        // The fleet takes many steps, which together may outlast one wait on a slow machine. The demo ends if one fails.
        let _ = self.daemon.wait_until(|| self.daemon.log().contains("Ctrl-C"));
        self.wait_for_text("Ctrl-C")
    }

    fn leftovers(&self, children: &[u32]) -> Vec<String> {
        let files = fs::read_dir(self.temporary.path()).unwrap().map(|file| format!("{:?}", file.unwrap()));
        let strays = processes_mentioning(&format!("{}/", self.temporary.path().display()));
        still_running(children).into_iter().chain(strays).chain(files).collect()
    }
}

#[test]
fn it_shows_the_waves_takes_a_commit_and_leaves_nothing_behind() {
    let demo = Demo::start();
    let shown = demo.wait_until_ready();
    assert!(shown.contains("Pods are simulated"), "{shown}");
    let position = |words: &str| {
        let found =
            shown.lines().position(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").ends_with(words));
        found.unwrap_or_else(|| panic!("no {words:?} in:\n{shown}"))
    };
    let steps = [
        "wave 0 StatefulSet database Progressing",
        "wave 0 StatefulSet database Healthy",
        "wave 1 Deployment api Progressing",
        "wave 1 Deployment api Healthy",
        "wave 2 Deployment web Progressing",
        "wave 2 Deployment web Healthy",
        "is Synced and Healthy",
    ];
    assert!(steps.map(position).is_sorted(), "{shown}");

    // The very commands that it printed.
    let commands: Vec<_> = shown.lines().filter_map(|line| line.strip_prefix("    ")).collect();
    let run = |last: &str| {
        output(Command::new("sh").arg("-ec").arg(last).env("HOME", demo.daemon.log_path().parent().unwrap())).unwrap()
    };
    let printed = run(&format!("{}\ngit rev-parse --short=7 HEAD", commands.join("\n")));
    for part in [
        "Synced",
        "database-0",
        "edge-cache, edge-proxy",
        "Wave 0 waits for StatefulSet database",
        "routes → gateways → certificates",
        "1 Waiting",
    ] {
        assert!(printed.contains(part), "no {part:?} in:\n{printed}");
    }
    demo.wait_for_text(&format!("{} is Synced and Healthy", printed.lines().last().unwrap()));
    let image = "kubectl get deployment web -n shop -o jsonpath={.spec.template.spec.containers[0].image}";
    assert_eq!(run(&format!("{}\n{image}", commands[0])), "shop/web:2.0");

    let children = descendants(demo.daemon.id().unwrap());
    assert!(still_running(&children).iter().any(|name| name.contains("nats-server")));
    demo.daemon.signal(Signal::Interrupt).unwrap();
    assert!(demo.daemon.wait().unwrap().success());
    assert_eq!(demo.leftovers(&children), [""; 0]);
}

/// The specs are in `services/gateway/ui/tests`.
#[test]
fn the_web_ui_works_in_a_browser() {
    let demo = Demo::start();
    let shown = demo.wait_until_ready();
    let word_after = |start: &str| shown.split(start).nth(1).unwrap().split([' ', ')', '\n']).next().unwrap();
    let mut npm = swell_tools::ui::npm_with_browser(word_after("The web UI is at ")).unwrap();
    npm.env("SWELL_TEST_PASSWORD", word_after(" password ")).env("SWELL_TEST_ENV", word_after("\n    . "));
    let ran = npm.arg("test").output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()));
}

#[test]
fn even_sigkill_while_it_starts_leaves_nothing_behind() {
    let demo = Demo::start();
    let has_api_server =
        |children: &Vec<u32>| still_running(children).iter().any(|name| name.contains("kube-apiserver"));
    let children =
        wait_for("the API server", || Ok(Some(descendants(demo.daemon.id().unwrap())).filter(has_api_server)));
    let children = children.unwrap();
    demo.daemon.signal(Signal::Kill).unwrap();
    let is_clean = wait_for("the clean-up", || Ok(demo.leftovers(&children).is_empty().then_some(())));
    assert!(is_clean.is_ok(), "left behind: {:?}", demo.leftovers(&children));
}
