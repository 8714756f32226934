//! Which faults a seed stands for. The same seed gives the same faults in the same order, but not the same races.

use std::time::Duration;

use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};

/// Names a kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    Terminate,
    Pause,
    WipeState,
    CorruptState,
    FillDisk,
    CutFromHub,
    CutFromNats,
    CutFromPeers,
    CutCluster,
    HangGit,
    RestartNats,
    PauseNats,
    WipeNats,
    RestoreNats,
    RestartApiServer,
}

/// Those that stop everything for long are rare, or nothing would be under way when the others strike.
const WEIGHTS: [(Kind, u32); 16] = [
    (Kind::Kill, 16),
    (Kind::Terminate, 8),
    (Kind::Pause, 20),
    (Kind::WipeState, 3),
    (Kind::CorruptState, 5),
    (Kind::FillDisk, 5),
    (Kind::CutFromHub, 8),
    (Kind::CutFromNats, 8),
    (Kind::CutFromPeers, 6),
    (Kind::CutCluster, 5),
    (Kind::HangGit, 3),
    (Kind::RestartNats, 4),
    (Kind::PauseNats, 3),
    (Kind::WipeNats, 2),
    (Kind::RestoreNats, 2),
    (Kind::RestartApiServer, 2),
];

/// Describes one scheduled fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    /// Chooses the victim, and the damage.
    pub dice: u64,
    pub lasts: Duration,
}

/// It starts with one of each kind, so that a short run has them all.
pub fn draw(count: usize, random: &mut StdRng) -> Vec<Fault> {
    let mut kinds: Vec<_> = WEIGHTS.iter().map(|(kind, _)| *kind).collect();
    kinds.shuffle(random);
    let deck: Vec<_> = WEIGHTS.iter().flat_map(|(kind, weight)| (0..*weight).map(|_| *kind)).collect();
    kinds.extend((kinds.len()..count).filter_map(|_| deck.choose(random)));
    let fault = |kind| {
        // A long one outlasts a Lease.
        let millis = if random.random_ratio(1, 14) { 11_000..17_000 } else { 100..1500 };
        Fault { kind, dice: random.random(), lasts: Duration::from_millis(random.random_range(millis)) }
    };
    kinds.into_iter().take(count).map(fault).collect()
}
