//! Exchanges heartbeats with the other shards, and links to the clusters that fall to this one.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use swell_bus::Heard;
use swell_proto::{Heartbeat, PingRequest, probe_client::ProbeClient};
use swell_service::rpc;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    assignment::{Shards, share},
    cluster::Cluster,
    link::Claim,
    shard::Shard,
};

const BEAT: Duration = Duration::from_secs(1);
/// A shard, or a service of this one, that is silent for this long is gone. A successor then waits
/// out the Lease, and the two together must stay well under 20 s.
const SILENCE: Duration = Duration::from_secs(4);

/// The clusters with Applications that this kind of shard may serve; `None` until the bus has been read.
pub type Candidates = Option<BTreeMap<String, Arc<Cluster>>>;

struct Sharing {
    shard: Arc<Shard>,
    peers: Shards,
    last_heard: HashMap<String, Instant>,
    claims: BTreeMap<String, Claim>,
}

pub async fn run(
    shard: Arc<Shard>,
    mut candidates: watch::Receiver<Candidates>,
    mut whole: watch::Receiver<bool>,
) -> anyhow::Result<Infallible> {
    let bus = shard.bus.clone();
    let (mut heartbeats, mut connection) = (pin!(bus.peers_heartbeats().await?), bus.connection_changes());
    let mut sharing = Sharing { shard, peers: Shards::new(), last_heard: HashMap::new(), claims: BTreeMap::new() };
    let (mut sent, mut next_beat) = (Heartbeat::default(), Instant::now());
    loop {
        let mut must_beat = false;
        tokio::select! {
            Some(heard) = heartbeats.next() => match sharing.hear(heard) {
                News::None => continue,
                News::Change => {}
                News::Newcomer => must_beat = true,
            },
            Ok(()) = connection.changed() => must_beat = true,
            Ok(()) = candidates.changed() => {}
            Ok(()) = whole.changed() => {}
            () = sleep_until(sharing.last_heard.values().map(|heard| *heard + SILENCE).fold(next_beat, Instant::min)) => {}
        }
        while let Some(Some(heard)) = heartbeats.next().now_or_never() {
            must_beat |= matches!(sharing.hear(heard), News::Newcomer);
        }
        // Silence means nothing to a shard that was not listening, because it was cut off or paused.
        let was_deaf = !bus.is_connected() || next_beat.elapsed() > BEAT;
        sharing.forget_the_silent(was_deaf);

        let clusters = candidates.borrow_and_update().clone();
        let able = clusters.is_some() && *whole.borrow_and_update();
        if let Some(clusters) = clusters
            && (!was_deaf || sharing.peers.is_empty())
        {
            sharing.claim_share(&clusters, able).await;
        }
        let heartbeat = sharing.heartbeat(able);
        if must_beat || heartbeat != sent || next_beat <= Instant::now() {
            bus.beat(&sharing.shard.id, &heartbeat).await;
            sent = heartbeat;
            next_beat = Instant::now() + BEAT;
        }
    }
}

enum News {
    None,
    Change,
    /// It is answered at once, so that it does not think itself alone.
    Newcomer,
}

impl Sharing {
    fn hear(&mut self, Heard { shard, heartbeat }: Heard) -> News {
        if shard == self.shard.id {
            return News::None;
        }
        if heartbeat.leaving {
            self.last_heard.remove(&shard);
            self.peers.remove(&shard);
            return News::Change;
        }
        self.last_heard.insert(shard.clone(), Instant::now());
        match self.peers.insert(shard, heartbeat.clone()) {
            None => News::Newcomer,
            Some(previous) if previous == heartbeat => News::None,
            Some(_) => News::Change,
        }
    }

    fn forget_the_silent(&mut self, was_deaf: bool) {
        if was_deaf {
            self.last_heard.values_mut().for_each(|heard| *heard = Instant::now());
        }
        self.last_heard.retain(|_, heard| heard.elapsed() < SILENCE);
        self.peers.retain(|id, _| self.last_heard.contains_key(id));
    }

    fn heartbeat(&self, able: bool) -> Heartbeat {
        let attended = self.claims.iter().filter(|(_, claim)| claim.is_attended());
        Heartbeat {
            claimed: self.claims.keys().cloned().collect(),
            attended: attended.map(|(id, _)| id.clone()).collect(),
            able,
            host: std::env::var("HOSTNAME").unwrap_or_default(),
            ..Heartbeat::default()
        }
    }

    async fn claim_share(&mut self, clusters: &BTreeMap<String, Arc<Cluster>>, able: bool) {
        let mut shards = self.peers.clone();
        shards.insert(self.shard.id.clone(), self.heartbeat(able));
        let loads = clusters.iter().map(|(id, cluster)| (id.clone(), cluster.load())).collect();
        let mine = share(&self.shard.id, &shards, &loads);

        for (cluster, claim) in self.claims.extract_if(.., |id, _| !mine.contains(id)).collect::<Vec<_>>() {
            tracing::info!(cluster, "giving the cluster up");
            claim.give_up().await;
        }
        for id in mine {
            let cluster = &clusters[&id];
            self.claims.entry(id).or_insert_with(|| Claim::stake(self.shard.clone(), cluster.clone()));
        }
    }
}

/// Keeps `whole` at whether the shard's other services answer. One that is merely restarting still counts.
pub async fn probe(services: [rpc::Channel; 2], whole: watch::Sender<bool>) -> Infallible {
    let [applier, assessor] = services.map(ProbeClient::new);
    let mut failures = 0;
    loop {
        let (mut applier, mut assessor) = (applier.clone(), assessor.clone());
        let ping = async { tokio::try_join!(applier.ping(PingRequest {}), assessor.ping(PingRequest {})) };
        let pause = sleep(BEAT);
        let answers = matches!(timeout(BEAT, ping).await, Ok(Ok(_)));
        // Counted, not timed, so that a pause of this process is not held against the others.
        failures = if answers { 0 } else { failures + 1 };
        if answers || failures >= SILENCE.as_secs() / BEAT.as_secs() {
            whole.send_if_modified(|whole| std::mem::replace(whole, answers) != answers);
        }
        pause.await;
    }
}
