//! The one simulated part: a node that runs nothing and reports what it is told to.

use crate::api::{items, text};
use crate::{Api, ApiError, HttpServer, Tls, wait_for};
use anyhow::Result;
use axum::{Router, extract::Path, routing::get};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// On a Pod: `hold` keeps it running but neither ready nor finished, and `fail` makes it crash.
/// An image whose name or tag is one of those words does the same. Any other Pod succeeds at once.
pub const POD_ANNOTATION: &str = "testbed.swell.cd/pod";

const NODE: &str = "simulated";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Succeed,
    Hold,
    Fail,
}

/// Simulates a node: it writes the status of Pods, and runs nothing.
pub struct Kubelet {
    node: Arc<Node>,
    _logs: HttpServer,
}

struct Node {
    api: Api,
    /// Whether a real scheduler binds Pods to the node.
    has_scheduler: bool,
    /// How long a Pod stays Pending.
    pod_start: Duration,
    /// The uids of the Pods whose `pod_start` has not passed yet.
    starting: Mutex<HashSet<String>>,
    /// What became of held Pods, by [`family`].
    decided: Mutex<HashMap<String, Fate>>,
}

impl Kubelet {
    pub(crate) fn start(api: Api, has_scheduler: bool, pod_start: Duration) -> Result<Self> {
        let capacity = json!({ "cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "100000" });
        let labels = json!({ "kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux" });
        let logs =
            HttpServer::start(Router::new().route("/containerLogs/{namespace}/{pod}/{container}", get(log)), Tls::On)?;
        let status = json!({
            "capacity": capacity,
            "conditions": [{ "type": "Ready", "status": "True" }],
            "addresses": [{ "type": "InternalIP", "address": logs.address().ip() }],
            "daemonEndpoints": { "kubeletEndpoint": { "Port": logs.address().port() } },
        });
        let metadata = json!({ "name": NODE, "labels": labels });
        api.create("", &json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status }))?;

        let node = Arc::new(Node {
            api: api.clone(),
            has_scheduler,
            pod_start,
            starting: Mutex::default(),
            decided: Mutex::default(),
        });
        let watched = Arc::downgrade(&node);
        std::thread::spawn(move || {
            while watched.strong_count() > 0 {
                // A new watch starts with every Pod, so after any error nothing is left undone.
                let _ = follow_pods(&api, &watched);
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        Ok(Self { node, _logs: logs })
    }

    /// Waits until a Pod whose name starts with `prefix` is being held, and returns all such Pods.
    pub fn held(&self, namespace: &str, prefix: &str) -> Result<Vec<Value>> {
        wait_for(&format!("a held Pod {namespace}/{prefix}*"), || {
            let mut pods = self.node.api.list("Pod", namespace)?;
            pods.retain(|pod| {
                let is_running = pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
                is_running && text(&pod["metadata"]["name"]).starts_with(prefix) && self.node.fate(pod) == Fate::Hold
            });
            Ok((!pods.is_empty()).then_some(pods))
        })
    }

    /// Waits for such Pods, then lets them become ready or finish, and later replicas of the same revision too.
    pub fn release(&self, namespace: &str, prefix: &str) -> Result<()> {
        self.decide(namespace, prefix, Fate::Succeed)
    }

    /// Like [`release`](Self::release), but they fail.
    pub fn fail(&self, namespace: &str, prefix: &str) -> Result<()> {
        self.decide(namespace, prefix, Fate::Fail)
    }

    fn decide(&self, namespace: &str, prefix: &str, fate: Fate) -> Result<()> {
        let held = self.held(namespace, prefix)?;
        self.node.decided.lock().extend(held.iter().map(|pod| (family(pod), fate)));
        self.node.api.list("Pod", namespace)?.iter().try_for_each(|pod| self.node.tend(pod))
    }
}

async fn log(Path((namespace, pod, container)): Path<(String, String, String)>) -> String {
    let now = Timestamp::now();
    format!("{now} Starting {container} in {namespace}/{pod}\n{now} This Pod is simulated, so it has no more to say\n")
}

fn follow_pods(api: &Api, node: &Weak<Node>) -> Result<()> {
    for event in api.watch("Pod", "")? {
        let Some(node) = node.upgrade() else { break };
        if event["type"] == "ADDED" && event["object"]["status"]["phase"] == "Pending" {
            node.start_slowly(&event["object"]["metadata"]);
        }
        if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
            node.tend(&event["object"])?;
        }
    }
    Ok(())
}

impl Node {
    fn start_slowly(self: &Arc<Self>, metadata: &Value) {
        if self.pod_start.is_zero() {
            return;
        }
        self.starting.lock().insert(text(&metadata["uid"]).into());
        let (node, metadata) = (self.clone(), metadata.clone());
        std::thread::spawn(move || {
            std::thread::sleep(node.pod_start);
            node.starting.lock().remove(text(&metadata["uid"]));
            // If the API server is away, the watch that follows its return tends the Pod.
            if let Ok(Some(pod)) = node.api.get("Pod", text(&metadata["namespace"]), text(&metadata["name"])) {
                let _ = node.tend(&pod);
            }
        });
    }

    fn fate(&self, pod: &Value) -> Fate {
        match asked_fate(pod) {
            _ if self.starting.lock().contains(text(&pod["metadata"]["uid"])) => Fate::Hold,
            Fate::Hold => self.decided.lock().get(&family(pod)).copied().unwrap_or(Fate::Hold),
            asked => asked,
        }
    }

    /// Takes the Pod one step on. The watch reports the result, which leads to the next step.
    fn tend(&self, pod: &Value) -> Result<()> {
        let metadata = &pod["metadata"];
        let path = self.api.path("Pod", text(&metadata["namespace"]), text(&metadata["name"]))?;
        let send = |method, suffix: &str, content_type, body: Value| {
            match self.api.request(method, &format!("{path}{suffix}"), Some((content_type, &body))) {
                // The Pod has changed since, and the watch will say how.
                Err(error) if matches!(ApiError::code_of(&error), Some(404 | 409)) => Ok(()),
                other => other.map(drop),
            }
        };
        let is_deleted = metadata["deletionTimestamp"].is_string();
        if pod["spec"]["nodeName"].is_null() {
            if !self.has_scheduler && !is_deleted && pod["spec"]["schedulingGates"].is_null() {
                let binding = json!({ "metadata": { "name": metadata["name"] }, "target": { "name": NODE } });
                send("POST", "/binding", "application/json", binding)?;
            }
        } else if let Some(status) = next_status(pod, self.fate(pod), Timestamp::now()) {
            let patch = json!({ "metadata": { "resourceVersion": metadata["resourceVersion"] }, "status": status });
            send("PATCH", "/status", "application/merge-patch+json", patch)?;
        } else if is_deleted && metadata["deletionGracePeriodSeconds"] != 0 {
            let options = json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": metadata["uid"] } });
            send("DELETE", "", "application/json", options)?;
        }
        Ok(())
    }
}

/// The same for the Pods that one controller makes from one template.
fn family(pod: &Value) -> String {
    let metadata = &pod["metadata"];
    let owner = metadata["ownerReferences"][0]["uid"].as_str().unwrap_or(text(&metadata["uid"]));
    format!("{owner}/{}", text(&metadata["labels"]["controller-revision-hash"]))
}

fn asked_fate(pod: &Value) -> Fate {
    let fate_of = |word| match word {
        "hold" => Some(Fate::Hold),
        "fail" => Some(Fate::Fail),
        _ => None,
    };
    if let Some(word) = pod["metadata"]["annotations"][POD_ANNOTATION].as_str() {
        return fate_of(word).unwrap_or(Fate::Succeed);
    }
    let images = items(&pod["spec"]["containers"]).iter().map(|container| text(&container["image"]));
    images.flat_map(|image| image.split(['/', ':'])).find_map(fate_of).unwrap_or(Fate::Succeed)
}

/// The status to report, unless the Pod has it already.
fn next_status(pod: &Value, fate: Fate, now: Timestamp) -> Option<Value> {
    let (spec, current) = (&pod["spec"], &pod["status"]);
    if current["phase"] == "Succeeded" || current["phase"] == "Failed" {
        return None;
    }
    let now = format!("{now:.0}");
    let running = json!({ "running": { "startedAt": now } });
    let ended =
        |code: u8, reason: &str| json!({ "terminated": { "exitCode": code, "reason": reason, "finishedAt": now } });
    let crashing = json!({ "waiting": { "reason": "CrashLoopBackOff", "message": "the simulated container fails" } });
    let runs_for_ever = spec["restartPolicy"] == "Always";
    let (phase, ready, state) = match fate {
        _ if pod["metadata"]["deletionTimestamp"].is_string() => ("Failed", false, ended(143, "Error")),
        Fate::Hold => ("Running", false, running),
        Fate::Succeed if runs_for_ever => ("Running", true, running),
        Fate::Succeed => ("Succeeded", false, ended(0, "Completed")),
        Fate::Fail if runs_for_ever => ("Running", false, crashing),
        Fate::Fail => ("Failed", false, ended(1, "Error")),
    };
    let reported = &current["containerStatuses"][0];
    let same_state = reported["state"]["waiting"].is_null() == state["waiting"].is_null();
    if current["phase"] == phase && reported["ready"] == ready && same_state {
        return None;
    }

    let statuses = |containers: &Value, ready: bool, state: &Value| -> Vec<Value> {
        let status = |container: &Value| {
            let (name, image) = (&container["name"], &container["image"]);
            json!({ "name": name, "image": image, "imageID": "", "ready": ready, "restartCount": 0, "state": state })
        };
        items(containers).iter().map(status).collect()
    };
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)];
    let conditions = conditions.map(|(name, holds)| {
        json!({ "type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now })
    });
    // No Pod gets an address, so nothing can be sent to one.
    Some(json!({
        "phase": phase,
        "startTime": current["startTime"].as_str().unwrap_or(&now),
        "conditions": conditions,
        "initContainerStatuses": statuses(&spec["initContainers"], true, &ended(0, "Completed")),
        "containerStatuses": statuses(&spec["containers"], ready, &state),
    }))
}
