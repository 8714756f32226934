//! Sync windows.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};
use swell_api::{Destination, InvalidDuration, SyncWindow, parse_duration};

use crate::{Target, glob_matches};

/// A project's windows that are about this Application.
///
/// Argo CD knows a cluster only as the Application wrote it. A window that names it the other way counts too, unless it
/// would allow a time that Argo CD's windows do not.
pub fn windows_for(
    windows: &[SyncWindow],
    application: &str,
    cluster: &Target,
    destination: &Destination,
) -> Vec<SyncWindow> {
    let written = Target { server: destination.server.clone(), name: destination.name.clone() };
    let applies = |window: &SyncWindow, cluster| window_applies(window, application, cluster, &destination.namespace);
    let is_limited = windows.iter().any(|window| window.kind == "allow" && applies(window, &written));
    let counts = |window: &&SyncWindow| {
        applies(window, &written) || (applies(window, cluster) && !(is_limited && window.kind == "allow"))
    };
    windows.iter().filter(counts).cloned().collect()
}

fn window_applies(window: &SyncWindow, application: &str, cluster: &Target, namespace: &str) -> bool {
    let selectors = [
        (&window.applications, [application, application]),
        (&window.namespaces, [namespace, namespace]),
        (&window.clusters, [cluster.server.as_str(), cluster.name.as_str()]),
    ];
    let verdicts: Vec<bool> = (selectors.iter().filter(|(patterns, _)| !patterns.is_empty()))
        .map(|(patterns, texts)| patterns.iter().any(|pattern| texts.iter().any(|text| glob_matches(pattern, text))))
        .collect();
    verdicts.contains(&true) && !(window.and_operator && verdicts.contains(&false))
}

/// Names the field of a sync window that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WindowError {
    #[error("a sync window of the project: kind {0:?} is neither allow nor deny")]
    Kind(String),
    #[error("a sync window of the project: schedule {schedule:?}: {problem}")]
    Schedule { schedule: String, problem: String },
    #[error("a sync window of the project: timeZone {0:?} is not a name such as Europe/Paris")]
    TimeZone(String),
    #[error("a sync window of the project: {0}")]
    Duration(InvalidDuration),
}

/// Decides when a sync may run, from the windows that apply to one Application.
#[derive(Default)]
pub struct Windows(Vec<Window>);

struct Window {
    allows: bool,
    schedule: Cron,
    duration: Duration,
    zone: TimeZone,
    spec: SyncWindow,
}

impl Windows {
    /// One unreadable window is an error for all: it may have been meant to deny.
    pub fn compile(windows: &[SyncWindow]) -> Result<Self, WindowError> {
        windows.iter().map(Window::compile).collect::<Result<_, _>>().map(Self)
    }

    /// Why a sync may not proceed now. `started` is when a running one began.
    pub fn refusal(&self, now: Timestamp, manual: bool, started: Option<Timestamp>) -> Option<String> {
        let blocking = self.blocking(now, manual);
        let first = blocking.first()?;
        if let Some(started) = started.filter(|started| self.blocking(*started, manual).is_empty()) {
            let mut deciding = blocking.iter().filter(|window| !window.allows || window.is_open(started));
            if deciding.all(|window| window.spec.sync_overrun) {
                return None;
            }
        }
        let SyncWindow { schedule, duration, .. } = &first.spec;
        let state = if first.allows { "the allow window is closed" } else { "a deny window is open" };
        Some(format!("blocked by sync window: {state} (schedule {schedule:?}, duration {duration})"))
    }

    /// The windows that are open, of either kind.
    pub fn open(&self, now: Timestamp) -> impl Iterator<Item = &SyncWindow> {
        self.0.iter().filter(move |window| window.is_open(now)).map(|window| &window.spec)
    }

    /// The next moment at which a window may open or close.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let edges = |window: &Window| {
            let closes = window.opened(now).and_then(|opened| opened.checked_add(window.duration).ok());
            [closes, window.opens_after(now)]
        };
        self.0.iter().flat_map(edges).flatten().min()
    }

    fn blocking(&self, now: Timestamp, manual: bool) -> Vec<&Window> {
        let mut blocking: Vec<_> = self.0.iter().filter(|window| !window.allows && window.is_open(now)).collect();
        if blocking.is_empty() && !self.0.iter().any(|window| window.allows && window.is_open(now)) {
            blocking = self.0.iter().filter(|window| window.allows).collect();
        }
        if manual && blocking.iter().all(|window| window.spec.manual_sync) {
            blocking.clear();
        }
        blocking
    }
}

impl Window {
    fn compile(spec: &SyncWindow) -> Result<Self, WindowError> {
        let allows = match spec.kind.as_str() {
            "allow" => true,
            "deny" => false,
            kind => return Err(WindowError::Kind(kind.into())),
        };
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
        let schedule = parser
            .parse(&spec.schedule)
            .map_err(|error| WindowError::Schedule { schedule: spec.schedule.clone(), problem: error.to_string() })?;
        let zone = match spec.time_zone.as_str() {
            "" | "UTC" => TimeZone::UTC,
            name => TimeZone::get(name).map_err(|_| WindowError::TimeZone(name.into()))?,
        };
        let duration = parse_duration(&spec.duration).map_err(WindowError::Duration)?;
        Ok(Self { allows, schedule, duration, zone, spec: spec.clone() })
    }

    fn opens_after(&self, moment: Timestamp) -> Option<Timestamp> {
        let moment = Timestamp::from_second(moment.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        Some(self.schedule.find_next_occurrence(&moment, false).ok()?.timestamp())
    }

    /// The earliest opening that still lasts.
    fn opened(&self, now: Timestamp) -> Option<Timestamp> {
        self.opens_after(now.checked_sub(self.duration).unwrap_or(Timestamp::UNIX_EPOCH))
            .filter(|opened| *opened <= now)
    }

    fn is_open(&self, now: Timestamp) -> bool {
        self.opened(now).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(kind: &str, hour: u8) -> SyncWindow {
        SyncWindow {
            kind: kind.into(),
            schedule: format!("0 {hour} * * *"),
            duration: "2h".into(),
            ..SyncWindow::default()
        }
    }

    fn at(time: &str) -> Timestamp {
        format!("2026-07-01T{time}:00Z").parse().unwrap()
    }

    fn blocked(windows: &[SyncWindow], time: &str, manual: bool) -> bool {
        Windows::compile(windows).unwrap().refusal(at(time), manual, None).is_some()
    }

    #[test]
    fn an_open_deny_wins_and_a_closed_allow_blocks() {
        let windows = [window("allow", 10), window("deny", 11)];
        for (time, expected) in [("09:59", true), ("10:00", false), ("10:59", false), ("11:00", true), ("13:00", true)]
        {
            assert_eq!(blocked(&windows, time, false), expected, "{time}");
        }
        assert!(!blocked(&[window("deny", 11)], "13:00", false));
    }

    #[test]
    fn a_manual_sync_passes_only_if_every_blocking_window_lets_it() {
        let lenient = SyncWindow { manual_sync: true, ..window("deny", 10) };
        assert!(!blocked(std::slice::from_ref(&lenient), "11:30", true));
        assert!(blocked(std::slice::from_ref(&lenient), "11:30", false));
        assert!(blocked(&[lenient, window("deny", 11)], "11:30", true));
    }

    #[test]
    fn a_running_sync_stalls_unless_it_may_overrun() {
        for sync_overrun in [false, true] {
            let windows = Windows::compile(&[SyncWindow { sync_overrun, ..window("allow", 10) }]).unwrap();
            assert_eq!(windows.refusal(at("12:30"), false, Some(at("11:00"))).is_none(), sync_overrun);
            assert!(windows.refusal(at("12:30"), false, Some(at("12:10"))).is_some());
        }
    }

    #[test]
    fn edges_follow_the_time_zone() {
        let windows =
            Windows::compile(&[SyncWindow { time_zone: "Europe/Paris".into(), ..window("deny", 10) }]).unwrap();
        assert_eq!(windows.next_change(at("07:00")), Some(at("08:00")));
        assert_eq!(windows.next_change(at("08:00")), Some(at("10:00")));
    }

    #[test]
    fn another_name_of_the_cluster_never_allows_more() {
        let cluster = Target { server: "https://prod.example".into(), name: "prod".into() };
        let destination = Destination { server: cluster.server.clone(), ..Destination::default() };
        let by_name = |kind| SyncWindow { clusters: vec!["prod".into()], ..window(kind, 10) };
        let nightly = SyncWindow { applications: vec!["*".into()], ..window("allow", 2) };
        let assigned = |windows: &[SyncWindow]| windows_for(windows, "web", &cluster, &destination);
        assert_eq!(assigned(&[by_name("allow")]), [by_name("allow")]);
        assert_eq!(assigned(&[by_name("allow"), by_name("deny"), nightly.clone()]), [by_name("deny"), nightly]);
    }

    #[test]
    fn selectors_are_alternatives_unless_joined() {
        let mut window =
            SyncWindow { applications: vec!["web-*".into()], namespaces: vec!["prod".into()], ..window("deny", 0) };
        assert!(window_applies(&window, "web-1", &Target::default(), "dev"));
        window.and_operator = true;
        assert!(!window_applies(&window, "web-1", &Target::default(), "dev"));
        assert!(window_applies(&window, "web-1", &Target::default(), "prod"));
    }
}
