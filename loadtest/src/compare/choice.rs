//! Which contender does which work.

use std::str::FromStr;

use clap::ValueEnum;

use super::contenders::Who;

/// Holds the flags that select contenders and trials.
#[derive(clap::Args)]
pub struct Choice {
    /// Only this work
    #[arg(long, env = "SWELL_LOADTEST_ONLY", value_delimiter = ',', value_name = "WORK")]
    only: Vec<Work>,

    /// Leave these contenders out, altogether (`floor`) or of some work (`flux:restart`)
    #[arg(long, env = "SWELL_LOADTEST_WITHOUT", value_delimiter = ',', value_name = "WHO[:WORK]")]
    without: Vec<Omission>,
}

impl Choice {
    pub fn includes(&self, who: Who, work: Work) -> bool {
        let omits = |omission: &Omission| omission.who == who && omission.work.is_none_or(|omitted| omitted == work);
        who.can_do(work) && (self.only.is_empty() || self.only.contains(&work)) && !self.without.iter().any(omits)
    }
}

/// Names a trial.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Work {
    /// With the memory. Drift, commits, restart and idle begin with it anyway
    Cold,
    Drift,
    Restart,
    CommitToAll,
    CommitToOne,
    Idle,
    Helm,
    Renderers,
    Scale,
}

/// A contender that is left out of some work, or of all.
#[derive(Clone, Copy)]
struct Omission {
    who: Who,
    work: Option<Work>,
}

impl Who {
    fn can_do(self, work: Work) -> bool {
        match work {
            // Flux looks for drift only at its interval.
            Work::Drift => self != Self::Flux,
            Work::Restart | Work::Idle => self != Self::Floor,
            Work::Renderers | Work::Scale => self == Self::Swell,
            Work::Cold | Work::CommitToAll | Work::CommitToOne | Work::Helm => true,
        }
    }
}

impl FromStr for Omission {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (who, work) = text.split_once(':').map_or((text, None), |(who, work)| (who, Some(work)));
        Ok(Self { who: named(who)?, work: work.map(named).transpose()? })
    }
}

fn named<T: ValueEnum>(name: &str) -> Result<T, String> {
    T::from_str(name, false).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        format!("`{name}` is none of {}", names.join(", "))
    })
}

#[test]
fn a_contender_is_left_out_of_some_work_or_of_all() {
    let without = ["floor", "flux:restart"].map(|text| text.parse().unwrap()).into();
    let choice = Choice { only: vec![Work::Cold, Work::Restart], without };
    let doing = |work| Who::ALL.into_iter().filter(|who| choice.includes(*who, work)).collect::<Vec<_>>();
    assert_eq!(doing(Work::Cold), [Who::Swell, Who::ArgoCd, Who::Flux]);
    assert_eq!(doing(Work::Restart), [Who::Swell, Who::ArgoCd]);
    assert!(doing(Work::Helm).is_empty());
    assert_eq!("argo".parse::<Omission>().err().unwrap(), "`argo` is none of floor, swell, argo-cd, flux");
}
