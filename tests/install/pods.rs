//! Runs the containers of real Pods as processes, with the arguments, variables and account that the Pods name.
//!
//! A process has no network or files of its own. So each Pod gets a loopback address, which stands for `0.0.0.0`,
//! `127.0.0.1` and the names of its Services, and each mount gets a folder.

use std::{collections::BTreeMap, process::Command, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use swell_testbed::{Daemon, Scratch, wait_for};

use crate::world::*;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Container {
    pub daemon: Daemon,
    /// The container's name.
    pub service: String,
    pub ip: String,
    readiness_url: String,
}

impl Container {
    pub fn wait_until_ready(&self) {
        let is_ready = || swell_testbed::get(&self.readiness_url).is_ok_and(|reply| reply.status == 200);
        self.daemon.wait_until(is_ready).unwrap();
    }
}

pub struct Pods {
    pub containers: Vec<Container>,
    cluster: Arc<Cluster>,
    namespace: String,
    /// The address for each name that DNS would know, and for each Pod.
    addresses: BTreeMap<String, String>,
    folder: Scratch,
}

impl Pods {
    /// Starts those of the components that `keep` likes, once there are `count` of them.
    pub fn start(cluster: &Arc<Cluster>, namespace: &str, count: usize, keep: impl Fn(&str) -> bool) -> Self {
        let pods = wait_for("the controllers to make the Pods", || {
            let mut pods = cluster.api.list("Pod", namespace)?;
            pods.retain(|pod| keep(pod.label("app.kubernetes.io/component").unwrap()));
            Ok((pods.len() == count).then_some(pods))
        });
        let pods = pods.unwrap_or_else(|error| panic!("{error}: {:#?}", cluster.api.list("Event", namespace)));

        let (network, mut addresses) = ((rand::random_range(128..255), rand::random::<u8>()), BTreeMap::new());
        let services = cluster.api.list("Service", namespace).unwrap();
        for (index, pod) in pods.iter().enumerate() {
            let ip = format!("127.{}.{}.{}", network.0, network.1, index + 1);
            addresses.insert(pod.name().to_owned(), ip.clone());
            for service in services.iter().filter(|service| selects(&service["spec"]["selector"], pod)) {
                addresses.entry(service.name().to_owned()).or_insert(ip.clone());
                if pod["spec"]["subdomain"] == service.name() {
                    addresses.insert(format!("{}.{}", pod.name(), service.name()), ip.clone());
                }
            }
        }

        let (cluster, namespace, folder) = (cluster.clone(), namespace.into(), Scratch::new("pods").unwrap());
        let mut all = Self { containers: Vec::new(), cluster, namespace, addresses, folder };
        // A kubelet retries a container until its Secret exists, and an init container may be what makes it.
        pods.iter().for_each(|pod| all.initialise(pod));
        pods.iter().for_each(|pod| all.run(pod));
        all.containers.iter().for_each(Container::wait_until_ready);
        all
    }

    pub fn of(&self, service: &str) -> Vec<&Container> {
        self.containers.iter().filter(|container| container.service == service).collect()
    }

    fn initialise(&self, pod: &Value) {
        for container in pod.list_at("/spec/initContainers") {
            swell_tools::output(&mut self.command(pod, container)).unwrap();
        }
    }

    fn run(&mut self, pod: &Value) {
        for container in pod.list_at("/spec/containers") {
            let name = format!("{}.{}", pod.name(), container.str_at("/name"));
            let daemon = Daemon::new(&name, self.folder.path(), self.command(pod, container)).unwrap();
            daemon.start().unwrap();
            let (ip, probe) = (self.addresses[pod.name()].clone(), &container["readinessProbe"]["httpGet"]);
            let readiness_url = format!("http://{ip}:{}{}", probe["port"], probe.str_at("/path"));
            self.containers.push(Container { daemon, service: container.str_at("/name").into(), ip, readiness_url });
        }
    }

    fn command(&self, pod: &Value, container: &Value) -> Command {
        let ip = &self.addresses[pod.name()];
        let mut mounts = BTreeMap::new();
        for mount in container.list_at("/volumeMounts") {
            let folder = self.folder.join(format!("{}.{}", pod.name(), mount.str_at("/name")));
            std::fs::create_dir_all(&folder).unwrap();
            mounts.insert(mount.str_at("/mountPath"), folder.display().to_string());
        }
        let localise = |text: &str, variables: &BTreeMap<String, String>| {
            let mut text = text.replace("127.0.0.1:", "0.0.0.0:").replace("0.0.0.0:", &format!("{ip}:"));
            for (name, address) in &self.addresses {
                for before in ["//", "="] {
                    text = text.replace(&format!("{before}{name}:"), &format!("{before}{address}:"));
                }
            }
            text = variables.iter().fold(text, |text, (name, value)| text.replace(&format!("$({name})"), value));
            mounts.get(text.as_str()).cloned().unwrap_or(text)
        };

        let mut variables = BTreeMap::from([("PATH".to_owned(), swell_tools::search_path().display().to_string())]);
        if pod["spec"]["enableServiceLinks"] == true {
            let link = |name: &str| format!("{}_SERVICE_HOST", name.to_uppercase().replace('-', "_"));
            variables.extend(self.addresses.iter().map(|(name, address)| (link(name), address.clone())));
        }
        if mounts.contains_key(ACCOUNT) {
            variables.insert("KUBECONFIG".into(), self.kubeconfig(pod));
        }
        for variable in container.list_at("/env") {
            let secret = &variable["valueFrom"]["secretKeyRef"];
            let value = match variable.str_at("/valueFrom/fieldRef/fieldPath") {
                "status.podIP" => ip.clone(),
                "metadata.name" => pod.name().into(),
                _ if secret.is_object() => self.secret(secret.str_at("/name"), secret.str_at("/key")),
                _ => localise(variable["value"].as_str().unwrap(), &variables),
            };
            variables.insert(variable.str_at("/name").into(), value);
        }

        let words = ["/command", "/args"].into_iter().flat_map(|list| container.list_at(list));
        let mut words = words.map(|word| localise(word.as_str().unwrap(), &variables));
        let mut command =
            Command::new(if container["command"].is_null() { BINARY.into() } else { words.next().unwrap() });
        command.args(words).env_clear().envs(&variables);
        command.current_dir(localise(container["workingDir"].as_str().unwrap_or("/"), &variables));
        command
    }

    pub fn secret(&self, name: &str, key: &str) -> String {
        let secret = wait_for(name, || self.cluster.api.get("Secret", &self.namespace, name)).unwrap();
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
    }

    fn kubeconfig(&self, pod: &Value) -> String {
        let account = pod.str_at("/spec/serviceAccountName");
        let path = format!("/api/v1/namespaces/{}/serviceaccounts/{account}/token", self.namespace);
        let request = json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest" });
        let issued = self.cluster.api.request("POST", &path, Some(("application/json", &request))).unwrap();
        let authority = BASE64_STANDARD.encode(self.cluster.authority().pem());
        let kubeconfig = json!({
            "current-context": "pod",
            "contexts": [{ "name": "pod", "context": { "cluster": "pod", "user": "pod" } }],
            "clusters": [{ "name": "pod", "cluster": { "server": self.cluster.url(), "certificate-authority-data": authority } }],
            "users": [{ "name": "pod", "user": { "token": issued["status"]["token"] } }],
        });
        let name = format!("{}.{}.kubeconfig", pod.name(), rand::random::<u32>());
        self.folder.write(name, kubeconfig.to_string()).unwrap().display().to_string()
    }
}

pub fn selects(labels: &Value, pod: &Value) -> bool {
    labels.as_object().unwrap().iter().all(|(key, value)| pod.label(key) == value.as_str())
}

impl Drop for Pods {
    fn drop(&mut self) {
        for Container { daemon, .. } in self.containers.iter().filter(|_| std::thread::panicking()) {
            eprintln!("The log of {}:\n{}\n", daemon.name(), daemon.log_tail(8));
        }
    }
}
