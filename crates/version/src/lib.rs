//! Versions and ranges as Helm and Argo CD read them, which is not as Cargo does: `1.2.3` is that version
//! alone, `1.2` is any `1.2.x`, and `||`, `!=` and `A - B` exist.

use std::cmp::Ordering;

use semver::Prerelease;

/// Holds a text that is neither a version nor a range.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a version or a range such as 1.2.x or >=1.2.0 <2.0.0")]
pub struct InvalidRange(String);

/// A semantic version, which is ordered by precedence. Build metadata is dropped, since it never counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    numbers: [u64; 3],
    prerelease: Prerelease,
}

impl Version {
    /// Also takes a leading `v`, leading zeros, and a missing minor or patch.
    pub fn parse(text: &str) -> Option<Self> {
        let pattern = Pattern::parse(text)?;
        (!pattern.has_wildcard).then_some(pattern.lowest)
    }

    /// Major, minor and patch.
    pub fn numbers(&self) -> [u64; 3] {
        self.numbers
    }

    pub fn prerelease(&self) -> &str {
        &self.prerelease
    }
}

/// A version whose last numbers may be missing or `x`.
#[derive(Clone, Debug)]
struct Pattern {
    /// With zeros for the open numbers.
    lowest: Version,
    /// How many numbers are fixed.
    given: usize,
    has_wildcard: bool,
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let text = match text.split_once('+') {
            Some((text, build)) => {
                semver::BuildMetadata::new(build).is_ok_and(|build| !build.is_empty()).then_some(text)?
            }
            None => text,
        };
        let (text, prerelease) = match text.split_once('-') {
            Some((text, label)) => (text, Prerelease::new(label).ok().filter(|label| !label.is_empty())?),
            None => (text, Prerelease::EMPTY),
        };
        let mut pattern = Self { lowest: Version { numbers: [0; 3], prerelease }, given: 0, has_wildcard: false };
        for (index, part) in text.split('.').enumerate() {
            let number = pattern.lowest.numbers.get_mut(index)?;
            if ["x", "X", "*"].contains(&part) {
                pattern.has_wildcard = true;
            } else if let value = part.parse().ok()?
                && !pattern.has_wildcard
            {
                *number = value;
                pattern.given = index + 1;
            }
        }
        Some(pattern)
    }

    fn compare_first(&self, count: usize, version: &Version) -> Ordering {
        version.numbers[..count].cmp(&self.lowest.numbers[..count])
    }

    /// Compares by the fixed numbers alone, so that `1.2.9` is not above `1.2`.
    fn compare(&self, version: &Version) -> Ordering {
        match self.given {
            1 | 2 => self.compare_first(self.given, version),
            _ => version.cmp(&self.lowest),
        }
    }

    /// From this version up, for as long as the first numbers stay.
    fn keeps_first(&self, count: usize, version: &Version) -> bool {
        *version >= self.lowest && self.compare_first(count, version).is_eq()
    }
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// A spelling comes before any that is its prefix.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Equal),
];

fn holds(operator: Operator, pattern: &Pattern, version: &Version) -> bool {
    let Pattern { lowest, given, .. } = pattern;
    match operator {
        Operator::Equal if *given == 3 => version == lowest,
        Operator::Tilde if *given == 3 && lowest.numbers == [0; 3] => version >= lowest,
        Operator::Equal | Operator::Tilde => pattern.keeps_first(*given.min(&2), version),
        // Everything up to the first number that is not zero stays.
        Operator::Caret => {
            let first = lowest.numbers.iter().position(|number| *number > 0).unwrap_or(2);
            pattern.keeps_first((first + 1).min(*given), version)
        }
        Operator::NotEqual if *given == 2 => {
            pattern.compare(version).is_ne() || version.prerelease != lowest.prerelease
        }
        Operator::NotEqual => pattern.compare(version).is_ne(),
        Operator::Above => pattern.compare(version).is_gt(),
        Operator::AtMost => pattern.compare(version).is_le(),
        Operator::Below => version < lowest,
        Operator::AtLeast => version >= lowest,
    }
}

/// Alternatives, each of comparisons that must all hold.
#[derive(Clone, Debug)]
pub struct Constraint(Vec<Vec<(Operator, Pattern)>>);

impl Constraint {
    pub fn parse(text: &str) -> Result<Self, InvalidRange> {
        let alternatives = text.split("||").map(comparisons).collect::<Option<_>>();
        alternatives.map(Self).ok_or_else(|| InvalidRange(text.to_owned()))
    }

    /// The constraint, if a `targetRevision` is one. A plain version is not: it names a tag or a branch.
    pub fn range(revision: &str) -> Option<Self> {
        if Version::parse(revision).is_some() { None } else { Self::parse(revision).ok() }
    }

    /// Every release.
    pub fn any() -> Self {
        Self(vec![Vec::new()])
    }

    /// A prerelease is matched only by an alternative that names one.
    pub fn matches(&self, version: &Version) -> bool {
        self.0.iter().any(|all| {
            let names_prerelease = || all.iter().any(|(_, pattern)| !pattern.lowest.prerelease.is_empty());
            (version.prerelease.is_empty() || names_prerelease())
                && all.iter().all(|(operator, pattern)| holds(*operator, pattern, version))
        })
    }

    /// The first of the highest candidates that match. Those that are no versions are passed over.
    pub fn highest<'a>(&self, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let versions = candidates.into_iter().filter_map(|text| Some((Version::parse(text)?, text)));
        versions.filter(|(version, _)| self.matches(version)).min_by(|a, b| b.0.cmp(&a.0)).map(|(_, text)| text)
    }
}

fn comparisons(text: &str) -> Option<Vec<(Operator, Pattern)>> {
    let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty()).peekable();
    let mut all = Vec::new();
    while let Some(word) = words.next() {
        let spelt = OPERATORS.iter().find_map(|(spelling, operator)| Some((*operator, word.strip_prefix(spelling)?)));
        match spelt {
            Some((operator, "")) => all.push((operator, Pattern::parse(words.next()?)?)),
            Some((operator, version)) => all.push((operator, Pattern::parse(version)?)),
            None if words.next_if_eq(&"-").is_some() => {
                all.push((Operator::AtLeast, Pattern::parse(word)?));
                all.push((Operator::AtMost, Pattern::parse(words.next()?)?));
            }
            None => all.push((Operator::Equal, Pattern::parse(word)?)),
        }
    }
    (!all.is_empty()).then_some(all)
}
