//! Clients that list and stream without pause.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::task::JoinSet;

use super::*;

const APPLICATIONS: usize = 40;
/// Together they are more than the gateway keeps of a list for gRPC.
const BYTES_EACH: usize = 120_000;
const LIST_BYTES: usize = APPLICATIONS * BYTES_EACH;
const CLIENTS: usize = 50;
const PADDING: &str = "the-padding-begins";

/// Reads as much as a list holds, again and again, and counts the bytes.
async fn read_without_pause(request: RequestBuilder, served: Arc<AtomicUsize>) {
    loop {
        let mut response = request.try_clone().unwrap().send().await.unwrap().error_for_status().unwrap();
        let mut read = 0;
        while read < LIST_BYTES {
            let chunk = response.chunk().await.unwrap().unwrap();
            read += chunk.len();
            served.fetch_add(chunk.len(), Relaxed);
        }
    }
}

#[test]
fn fifty_clients_that_list_and_stream_without_pause_hold_up_nobody_else() {
    let rights = policy("g, busy, role:readonly");
    let case = Private::up().settings(json!({ "accounts.busy": "apiKey" })).object(rights).start();
    let admin = User::admin(&case);
    let busy = admin.account("busy");
    case.deploy([config_map("settings", "one")]);
    for number in 0..APPLICATIONS {
        let info = json!([{ "name": PADDING, "value": "x".repeat(BYTES_EACH) }]);
        let patch =
            json!({ "metadata": { "name": format!("large-{number}") }, "spec": { "project": "absent", "info": info } });
        case.create_app(patch);
    }

    // A list that is sent in pages arrives whole, over both transports.
    let names = || busy.get("/applications?fields=items.metadata.name").list_at("/items").len();
    case.eventually("every Application", names, |count| *count == APPLICATIONS + 1);
    assert_eq!(busy.get("/applications").list_at("/items").len(), APPLICATIONS + 1);
    let grpc = busy.request("POST", "/application.ApplicationService/List");
    let grpc = send(grpc.header("content-type", "application/grpc-web+proto").body(vec![0; 5]));
    let frames = block_on(grpc.bytes()).unwrap();
    let (message, trailers) = frames[5..].split_at(u32::from_be_bytes(frames[1..5].try_into().unwrap()) as usize);
    assert_eq!(String::from_utf8_lossy(message).matches(PADDING).count(), APPLICATIONS);
    assert_eq!(&trailers[5..], b"grpc-status: 0\r\n");

    let served = Arc::new(AtomicUsize::new(0));
    let paths = ["/api/v1/applications", "/api/v1/stream/applications"].into_iter().cycle().take(CLIENTS);
    let readers: Vec<_> = paths.map(|path| read_without_pause(busy.request("GET", path), served.clone())).collect();
    let mut readers = block_on(async move { JoinSet::from_iter(readers) });
    case.until("the clients to be served", || served.load(Relaxed) > LIST_BYTES);

    // Waits are measured in lists that were served meanwhile, so the machine's speed does not matter.
    let lists_served_during = |work: &dyn Fn()| {
        let measure = |_| {
            let before = served.load(Relaxed);
            work();
            (served.load(Relaxed) - before) / LIST_BYTES
        };
        (0..3).map(measure).min().unwrap()
    };
    // This takes several steps on the runtime that all services share, as each stage of a sync does.
    let waited =
        lists_served_during(&|| assert_eq!(admin.status(&format!("/applications/{}/manifests", case.name)), 200));
    assert!(waited < CLIENTS / 10, "another client waited for {waited} lists");
    case.push_objects([config_map("settings", "two")]);
    case.synced();
    assert_eq!(case.value("settings"), "two");
    assert!(readers.try_join_next().is_none(), "a client has failed");
}
