//! Which shard should serve which cluster. No I/O.
//!
//! Every shard works out the whole assignment from the same heartbeats and takes its own part. While
//! their views differ, two may claim one cluster, and its Lease settles that.

use std::collections::{BTreeMap, BTreeSet};

use swell_proto::Heartbeat;

/// `Loads` gives each cluster's number of Applications.
pub type Loads = BTreeMap<String, usize>;
/// `Shards` gives each shard's last heartbeat, by its id.
pub type Shards = BTreeMap<String, Heartbeat>;

/// The clusters that `me`, which must be one of `shards`, should claim.
pub fn share(me: &str, shards: &Shards, loads: &Loads) -> BTreeSet<String> {
    // If no shard can work, somebody still has to say why.
    let is_any_able = shards.values().any(|shard| shard.able);
    let candidates: Vec<_> = shards.iter().filter(|(_, shard)| shard.able || !is_any_able).collect();
    let Some(me) = candidates.iter().position(|(id, _)| *id == me) else { return BTreeSet::new() };
    let claimed: Vec<BTreeSet<_>> = candidates.iter().map(|(_, shard)| shard.claimed.iter().collect()).collect();
    let attended: Vec<BTreeSet<_>> = candidates.iter().map(|(_, shard)| shard.attended.iter().collect()).collect();

    let mut hands = vec![Hand::default(); candidates.len()];
    let mut free = Vec::new();
    for (cluster, &load) in loads {
        let first_with = |sets: &[BTreeSet<&String>]| sets.iter().position(|set| set.contains(cluster));
        match first_with(&attended).or_else(|| first_with(&claimed)) {
            Some(owner) => hands[owner].add((load, cluster)),
            None => free.push((load, cluster)),
        }
    }
    free.sort();
    for item in free.into_iter().rev() {
        let lightest = lightest(&hands);
        hands[lightest].add(item);
    }
    while even_out(&mut hands) {}

    let mut mine = BTreeSet::new();
    for (owner, hand) in hands.iter().enumerate() {
        // A cluster is given up only when its next shard is waiting for it.
        let is_mine = |cluster| owner == me || (attended[me].contains(cluster) && !claimed[owner].contains(cluster));
        mine.extend(hand.clusters.iter().map(|(_, cluster)| *cluster).filter(|cluster| is_mine(*cluster)).cloned());
    }
    mine
}

#[derive(Clone, Default)]
struct Hand<'a> {
    load: usize,
    clusters: BTreeSet<(usize, &'a String)>,
}

impl<'a> Hand<'a> {
    fn add(&mut self, item: (usize, &'a String)) {
        self.load += item.0;
        self.clusters.insert(item);
    }
}

fn lightest(hands: &[Hand]) -> usize {
    (0..hands.len()).min_by_key(|index| hands[*index].load).unwrap_or_default()
}

/// Moves one cluster to the lightest shard, if that is worth listing and comparing the cluster anew: the
/// giver carries a quarter more, and the move does not merely turn the difference around.
fn even_out(hands: &mut [Hand]) -> bool {
    let taker = lightest(hands);
    let least = hands[taker].load;
    let offers = hands.iter().enumerate().filter(|(_, hand)| 4 * hand.load > 5 * least).filter_map(|(giver, hand)| {
        let gap = hand.load - least;
        let helpful = hand.clusters.iter().filter(|(load, _)| *load > 0 && 4 * load <= 3 * gap);
        Some((gap, giver, *helpful.min_by_key(|(load, _)| (2 * load).abs_diff(gap))?))
    });
    let Some((_, giver, item)) = offers.max() else { return false };
    hands[giver].clusters.remove(&item);
    hands[giver].load -= item.0;
    hands[taker].add(item);
    true
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

    use super::*;

    fn loads(counts: &[usize]) -> Loads {
        counts.iter().enumerate().map(|(index, count)| (format!("c{index}"), *count)).collect()
    }

    fn holding(clusters: &[&str]) -> Heartbeat {
        let clusters: Vec<_> = clusters.iter().map(ToString::to_string).collect();
        Heartbeat { claimed: clusters.clone(), attended: clusters, able: true, ..Heartbeat::default() }
    }

    fn shards<const N: usize>(heartbeats: [Heartbeat; N]) -> Shards {
        ["a", "b", "c"].into_iter().map(String::from).zip(heartbeats).collect()
    }

    fn share_of(me: &str, shards: &Shards, counts: &[usize]) -> Vec<String> {
        share(me, shards, &loads(counts)).into_iter().collect()
    }

    #[test]
    fn clusters_are_spread_by_load_and_not_by_number() {
        let shards = shards([holding(&[]), holding(&[])]);
        assert_eq!(share_of("a", &shards, &[30, 10, 10, 10]), ["c0"]);
        assert_eq!(share_of("b", &shards, &[30, 10, 10, 10]), ["c1", "c2", "c3"]);
    }

    #[test]
    fn a_cluster_is_kept_until_the_newcomer_claims_it() {
        let mut shards = shards([holding(&["c0", "c1"]), holding(&[])]);
        assert_eq!(share_of("a", &shards, &[5, 5]), ["c0", "c1"]);
        assert_eq!(share_of("b", &shards, &[5, 5]), ["c0"]);
        shards.get_mut("b").unwrap().claimed = vec!["c0".into()];
        assert_eq!(share_of("a", &shards, &[5, 5]), ["c1"]);
    }

    #[test]
    fn nothing_moves_for_a_small_gain() {
        let shards = shards([holding(&["c0", "c1"]), holding(&["c2"])]);
        assert_eq!(share_of("b", &shards, &[100, 100, 99]), ["c2"]);
        assert_eq!(share_of("b", &shards, &[100, 5, 90]), ["c2"]);
    }

    #[test]
    fn a_broken_shard_gives_way_only_to_a_whole_one() {
        let broken = |clusters| Heartbeat { able: false, ..holding(clusters) };
        assert_eq!(share_of("a", &shards([broken(&["c0"]), holding(&[])]), &[1]), [""; 0]);
        assert_eq!(share_of("b", &shards([broken(&["c0"]), holding(&[])]), &[1]), ["c0"]);
        assert_eq!(share_of("a", &shards([broken(&["c0"]), broken(&[])]), &[1]), ["c0"]);
    }

    /// Shards act in any order, each on heartbeats that may be a round old. Returns how many Leases were taken.
    fn settle(shards: &mut Shards, loads: &Loads, random: &mut StdRng) -> usize {
        let mut taken = 0;
        for _ in 0..30 {
            let before = shards.clone();
            let mut order: Vec<_> = shards.keys().cloned().collect();
            order.shuffle(random);
            for me in order {
                let claimed = share(&me, if random.random() { &before } else { shards }, loads);
                let is_free =
                    |cluster: &&String| shards.iter().all(|(id, shard)| *id == me || !shard.attended.contains(cluster));
                let attended: Vec<_> = claimed.iter().filter(is_free).cloned().collect();
                taken += attended.iter().filter(|cluster| !shards[&me].attended.contains(cluster)).count();
                shards.insert(me, Heartbeat { claimed: claimed.into_iter().collect(), attended, ..holding(&[]) });
            }
            if *shards == before {
                return taken;
            }
        }
        panic!("the shards never agree: {shards:?}");
    }

    #[test]
    fn shards_that_come_and_go_agree_on_an_even_spread() {
        for seed in 0..60 {
            let random = &mut StdRng::seed_from_u64(seed);
            let counts: Vec<_> = (0..random.random_range(1..40)).map(|_| random.random_range(1..50)).collect();
            let (loads, mut shards) = (loads(&counts), Shards::new());
            for _ in 0..8 {
                if shards.len() > 1 && random.random_ratio(1, 3) {
                    shards.pop_first();
                } else {
                    shards.insert(format!("{:08x}", random.random::<u32>()), holding(&[]));
                }
                assert!(settle(&mut shards, &loads, random) <= 2 * loads.len(), "seed {seed}");

                let mut claimed: Vec<_> = shards.values().flat_map(|shard| &shard.claimed).collect();
                claimed.sort();
                assert_eq!(claimed, loads.keys().collect::<Vec<_>>(), "seed {seed}");
                let totals = shards.values().map(|shard| shard.attended.iter().map(|id| loads[id]).sum::<usize>());
                let (most, least) = (totals.clone().max().unwrap(), totals.min().unwrap());
                let is_even = 4 * most <= 5 * least || 3 * (most - least) < 4 * counts.iter().max().unwrap();
                assert!(is_even, "seed {seed}: {most} against {least}");
            }
        }
    }
}
