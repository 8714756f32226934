//! The first line is a range and the others are versions. The highest match is a match, and no match is higher.
#![no_main]

use swell_version::{Constraint, Version};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((range, candidates)) = text.split_once('\n') else { return };
    let Ok(range) = Constraint::parse(range) else { return };
    let matches = candidates.lines().filter_map(Version::parse).filter(|version| range.matches(version));
    let highest = range.highest(candidates.lines()).and_then(Version::parse);
    assert!(highest.cmp(&matches.max()).is_eq());
});
