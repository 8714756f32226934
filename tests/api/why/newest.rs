//! "Nothing is wrong" and an exit code of 0 are about the newest commit that Swell has heard of.

use super::*;

const NOTHING: &str = "Nothing is wrong";

/// `announce` tells Swell of a commit, which it cannot fetch until the repository answers again.
fn waits_for_what_was_announced(announce: impl Fn(&Case)) {
    let case = Case::new();
    let (admin, name) = (case.admin(), &case.name);
    let why = || admin.swell(0, &format!("why {name}"));
    case.deploy([config_map("settings", "one")]);
    case.eventually("all to be well", why, |said| said.contains(NOTHING));

    case.commit_objects([config_map("settings", "two")]);
    case.repo.hang();
    announce(&case);
    assert_line(&admin.swell(20, &format!("app wait {name} --timeout 2")), &["timed out"]);
    assert!(!why().contains(NOTHING));

    case.repo.resume();
    admin.swell(0, &format!("app wait {name} --timeout 100"));
    assert_eq!(case.value("settings"), "two");
    case.eventually("all to be well", why, |said| said.contains(NOTHING));
}

#[test]
fn wait_and_why_wait_for_the_answer_to_a_refresh() {
    waits_for_what_was_announced(|case| drop(case.patch_app(json!({}).annotated(REFRESH, "normal"))));
}

#[test]
fn wait_and_why_wait_for_a_push_that_a_webhook_announced() {
    waits_for_what_was_announced(|case| {
        assert_eq!(crate::webhooks::announce(case, "github", "").status, 200);
        // The gateway has only passed it on so far.
        let diagnosis = || case.admin().get(&format!("/applications/{}/diagnosis", case.name));
        case.eventually("the repo-watcher to hear of it", diagnosis, |diagnosis| diagnosis["current"] != true);
    });
}
