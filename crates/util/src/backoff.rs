use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

/// A backoff yields doubling delays with jitter, so that clients that failed together do not return together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    failures: u32,
    /// The state of the generator (SplitMix64) that the jitter comes from.
    random: u64,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(5))
    }
}

impl Backoff {
    /// Takes a random seed. Code that must be repeatable calls [`Backoff::seeded`] instead.
    pub fn new(first: Duration, max: Duration) -> Self {
        Self::seeded(first, max, RandomState::new().hash_one(()))
    }

    /// The same seed always gives the same delays.
    pub fn seeded(first: Duration, max: Duration, seed: u64) -> Self {
        Self { first, max, failures: 0, random: seed }
    }

    /// Counts a failure, and returns between 75% and 100% of the full delay.
    pub fn next_delay(&mut self) -> Duration {
        let full = self.first.saturating_mul(1 << self.failures.min(20)).min(self.max);
        self.failures = self.failures.saturating_add(1);
        full - full / 4096 * (self.next_random() % 1024) as u32
    }

    #[cfg(feature = "tokio")]
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(seed: u64) -> Vec<Duration> {
        let mut backoff = Backoff::seeded(Duration::from_secs(1), Duration::from_secs(5), seed);
        (0..5).map(|_| backoff.next_delay()).collect()
    }

    #[test]
    fn delays_double_up_to_the_limit_and_depend_only_on_the_seed() {
        for seed in 0..100 {
            for (delay, full) in delays(seed).into_iter().zip([1, 2, 4, 5, 5].map(Duration::from_secs)) {
                assert!(full * 3 / 4 <= delay && delay <= full, "{delay:?} of {full:?}");
            }
            assert_eq!(delays(seed), delays(seed));
            assert_ne!(delays(seed), delays(seed + 1));
        }
    }
}
