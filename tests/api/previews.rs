//! Renders of other revisions, which the gateway asks the repo-watcher for.

use futures::StreamExt;

use super::*;

#[test]
fn a_preview_publishes_no_event_and_ends_with_its_asker() {
    let case = Private::separate(1, 1).start();
    let (admin, app) = (User::admin(&case), format!("/applications/{}", case.name));
    let uid = case.deploy([config_map("settings", "main")]).uid().to_owned();
    let next = swell_testbed::Change::File(config_map("settings", "next").to_string().into());
    case.repo.commit_to("next", [("manifests.yaml", next)]).unwrap();
    let url = case.swell().nats().unwrap().url();
    let (nats, mut events) = block_on(async move {
        let nats = async_nats::connect(url).await.unwrap();
        let mut subscriptions = Vec::new();
        for subject in ["swell.v1.*.sources.*", "swell.v1.*.desired.*", "end"] {
            subscriptions.push(nats.subscribe(subject).await.unwrap());
        }
        nats.flush().await.unwrap();
        (nats, futures::stream::select_all(subscriptions))
    });

    let manifests = admin.get(&format!("{app}/manifests?revision=next"));
    assert_line(manifests.str_at("/manifests/0"), &[r#""value":"next""#]);
    assert_eq!(admin.get(&format!("{app}/plan?revision=next"))["affected"], true);
    assert_eq!(admin.get(&format!("{app}/plan?revision={}", case.head()))["affected"], false);
    assert_eq!(admin.status(&format!("{app}/manifests?revision=absent")), 400);
    assert_eq!(admin.status(&format!("{app}/revisions/next/metadata")), 200);
    block_on(async move {
        nats.publish("end", "".into()).await.unwrap();
        while let Some(event) = events.next().await.filter(|event| event.subject.as_str() != "end") {
            assert!(event.subject.ends_with(&uid), "an event on {}", event.subject);
        }
    });
    assert_eq!(admin.status(&format!("{app}/revisions/absent/metadata")), 404);

    case.swell().stop("renderer").unwrap();
    let wait_for_renders = |count: usize| {
        let metrics = || swell_testbed::get(&case.swell().metrics_url("repo-watcher").unwrap()).unwrap().body;
        let depth = |line: &&str| line.starts_with("workqueue_depth") && line.contains("app_render");
        let read = || metrics().lines().find(depth).unwrap_or_default().to_owned();
        case.eventually("the renders that wait", read, |line| line.ends_with(&format!(" {count}")));
    };
    let request = admin.request("GET", &format!("/api/v1{app}/manifests?revision=next"));
    let asker = block_on(async move { tokio::spawn(request.send()).abort_handle() });
    wait_for_renders(1);
    asker.abort();
    wait_for_renders(0);
}
