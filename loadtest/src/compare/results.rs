//! The figures, their targets, and the table.

use std::{collections::BTreeMap, fmt};

use super::contenders::Who;

/// Names a row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Cold,
    ColdHelm,
    CommitP50,
    CommitP99,
    CommitToAll,
    Drift,
    Restart,
    RestartRenders,
    RestartWrites,
    PeakMemory,
    SettledMemory,
    IdleCpu,
    IdleCalls,
    ScaleTime,
    ScaleMemory,
    TwoRenderers,
}

/// Says how a figure is printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Seconds,
    Megabytes,
    Count,
    Times,
}

/// What Swell's median must be.
#[derive(Clone, Copy)]
enum Target {
    /// At most so many times the floor's.
    Near(f64),
    /// This peer's is at least so many times Swell's.
    Ahead(Who, f64),
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    fn about(self) -> (&'static str, Unit, &'static [Target]) {
        use {Target::*, Unit::*, Who::*};
        let commit = &[Near(2.0), Ahead(ArgoCd, 10.0), Ahead(Flux, 10.0)];
        let memory = &[Ahead(ArgoCd, 5.0), Ahead(Flux, 1.0)];
        match self {
            Self::Cold => ("Cold, plain and Kustomize", Seconds, &[Near(2.0), Ahead(ArgoCd, 5.0), Ahead(Flux, 2.0)]),
            Self::ColdHelm => ("Cold, Helm on 3 clusters", Seconds, &[Near(1.5)]),
            Self::CommitP50 => ("Commit to one, p50", Seconds, commit),
            Self::CommitP99 => ("Commit to one, p99", Seconds, commit),
            Self::CommitToAll => ("Commit to all", Seconds, &[Near(2.0)]),
            Self::Drift => ("Drift to repaired", Seconds, &[Near(5.0), Ahead(ArgoCd, 5.0)]),
            Self::Restart => ("Restart to all Synced", Seconds, &[Ahead(ArgoCd, 5.0)]),
            Self::RestartRenders => ("Restart: renders", Count, &[AtMost(0.0)]),
            Self::RestartWrites => ("Restart: writes to targets", Count, &[AtMost(0.0)]),
            Self::PeakMemory => ("Memory, peak", Megabytes, memory),
            Self::SettledMemory => ("Memory, settled", Megabytes, memory),
            Self::IdleCpu => ("Idle: CPU", Seconds, &[Ahead(ArgoCd, 20.0)]),
            Self::IdleCalls => ("Idle: calls but leases and sweeps", Count, &[AtMost(0.0)]),
            Self::ScaleTime => ("Ten times the fleet: time per object", Times, &[AtMost(1.3)]),
            Self::ScaleMemory => ("Ten times the fleet: memory per object", Times, &[AtMost(1.3)]),
            Self::TwoRenderers => ("Two renderers against one", Times, &[AtLeast(1.7)]),
        }
    }

    pub fn name(self) -> &'static str {
        self.about().0
    }

    pub fn unit(self) -> Unit {
        self.about().1
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 1.0 => format!("{} ms", rounded(value * 1e3)),
            Self::Seconds => format!("{} s", rounded(value)),
            Self::Megabytes => format!("{value:.0} MB"),
            Self::Count => format!("{value:.0}"),
            Self::Times => format!("{value:.2}x"),
        }
    }
}

fn rounded(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 10.0))
}

/// By nearest rank, so that it is a value that was measured.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
}

/// Holds every run's value, by figure and contender.
#[derive(Default)]
pub struct Results(BTreeMap<Figure, BTreeMap<Who, Vec<f64>>>);

impl Results {
    pub fn add(&mut self, figure: Figure, who: Who, sample: f64) {
        self.extend(figure, who, vec![sample]);
    }

    /// Prints them too, since a whole run takes an hour.
    pub fn extend(&mut self, figure: Figure, who: Who, samples: Vec<f64>) {
        println!("{}, {}: {}", who.name(), figure.name(), summary(figure.unit(), &samples));
        self.0.entry(figure).or_default().entry(who).or_default().extend(samples);
    }

    pub fn figures(&self) -> impl Iterator<Item = Figure> {
        self.0.keys().copied()
    }

    pub fn median(&self, figure: Figure, who: Who) -> Option<f64> {
        Some(percentile(self.0.get(&figure)?.get(&who)?, 50))
    }

    /// For each target whose contenders were measured: how Swell stands, and whether that meets it.
    fn verdicts(&self, figure: Figure) -> impl Iterator<Item = (String, bool)> {
        figure.about().2.iter().filter_map(move |target| {
            let swell = self.median(figure, Who::Swell)?;
            Some(match *target {
                Target::Near(most) => {
                    let ratio = swell / self.median(figure, Who::Floor)?;
                    (format!("{ratio:.2}x the floor (≤ {most})"), ratio <= most)
                }
                Target::Ahead(peer, least) => {
                    let ratio = self.median(figure, peer)? / swell;
                    (format!("{} {}x (≥ {least})", peer.name(), rounded(ratio)), ratio >= least)
                }
                Target::AtMost(most) => (format!("≤ {most}"), swell <= most),
                Target::AtLeast(least) => (format!("≥ {least}"), swell >= least),
            })
        })
    }

    pub fn meets_targets(&self) -> bool {
        self.figures().all(|figure| self.verdicts(figure).all(|(_, is_met)| is_met))
    }
}

/// The median, and the spread if there is one.
fn summary(unit: Unit, samples: &[f64]) -> String {
    let [least, median, most] = [0, 50, 100].map(|percent| unit.show(percentile(samples, percent)));
    if samples.len() == 1 { median } else { format!("{median} ({least} to {most}, n={})", samples.len()) }
}

/// As Markdown.
impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Work | {} | Ratio (target) |\n|---|--:|--:|--:|--:|---|", Who::ALL.map(Who::name).join(" | "))?;
        for (figure, samples) in &self.0 {
            let cell = |who| samples.get(&who).map(|samples| summary(figure.unit(), samples)).unwrap_or_default();
            let verdict = |(text, is_met)| if is_met { text } else { format!("**missed: {text}**") };
            let verdicts: Vec<_> = self.verdicts(*figure).map(verdict).collect();
            writeln!(f, "| {} | {} | {} |", figure.name(), Who::ALL.map(cell).join(" | "), verdicts.join("; "))?;
        }
        Ok(())
    }
}

#[test]
fn a_miss_is_told_from_a_target_that_is_met_or_was_not_measured() {
    let mut results = Results::default();
    results.extend(Figure::Cold, Who::Swell, vec![90.0, 20.0, 10.0]);
    results.add(Figure::Cold, Who::Floor, 10.0);
    assert!(results.meets_targets());
    results.add(Figure::Cold, Who::ArgoCd, 98.0);
    assert!(!results.meets_targets());
    let row = "| Cold, plain and Kustomize | 10 s | 20 s (10 s to 90 s, n=3) | 98 s |  | \
               2.00x the floor (≤ 2); **missed: Argo CD 4.9x (≥ 5)** |";
    assert_eq!(results.to_string().lines().last(), Some(row));
    assert_eq!(percentile(&(1..=100).map(f64::from).collect::<Vec<_>>(), 99), 99.0);
}
