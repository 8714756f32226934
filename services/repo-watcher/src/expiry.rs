//! When a plugin's render is made again. A plugin may read anything, such as a vault, and Git tells nothing of that.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use swell_manifest::Digest;

/// A span of time in which one render serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// It is part of the render's key.
    pub number: u64,
    pub ends: SystemTime,
}

impl Period {
    /// Periods follow the clock, so a restart neither prolongs nor ends one. Each Application's start at a moment of
    /// their own, so that a fleet does not render all at once.
    pub fn at(now: SystemTime, lifetime: Duration, uid: &str) -> Self {
        let length = lifetime.as_secs().clamp(1, u32::MAX.into());
        let shift = Digest::of_bytes(uid.as_bytes()).short() % length;
        let number = (now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() + shift) / length;
        Self { number, ends: UNIX_EPOCH + Duration::from_secs((number + 1) * length - shift) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_lasts_one_lifetime_and_differs_between_applications() {
        let (now, day) = (UNIX_EPOCH + Duration::from_secs(1_800_000_000), Duration::from_secs(86_400));
        let first = Period::at(now, day, "a");
        assert!(now < first.ends && first.ends <= now + day);
        assert_eq!(Period::at(first.ends - Duration::from_millis(1), day, "a"), first);
        assert_eq!(Period::at(first.ends, day, "a"), Period { number: first.number + 1, ends: first.ends + day });
        assert_ne!(Period::at(now, day, "b").ends, first.ends);
    }
}
