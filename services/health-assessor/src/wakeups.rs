//! Spaces the wake-ups of large Applications. No I/O.
//!
//! A planner that is woken looks at all of an Application's objects. If each of thousands of changes woke it, its work
//! would grow with the square of their number.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

/// After a wake-up, the next waits this long for each object of the Application.
const SPACING_PER_OBJECT: Duration = Duration::from_millis(1);
const MAX_SPACING: Duration = Duration::from_secs(5);
/// An Application with fewer objects is woken for every change.
const MIN_OBJECTS: usize = 50;

/// `Wakeups` remembers the large Applications that were woken a moment ago.
#[derive(Default)]
pub struct Wakeups(HashMap<Arc<str>, Pause>);

struct Pause {
    length: Duration,
    until: Instant,
    has_changed: bool,
}

impl Wakeups {
    /// Takes the Applications that have changed, each with its number of objects, and returns those to wake now. The
    /// first change after a quiet time is never held back.
    pub fn admit(&mut self, changed: impl IntoIterator<Item = (Arc<str>, usize)>, now: Instant) -> Vec<String> {
        let mut woken = Vec::new();
        for (app, objects) in changed {
            if objects < MIN_OBJECTS && !self.0.contains_key(&app) {
                woken.push(app.to_string());
                continue;
            }
            let length = SPACING_PER_OBJECT.saturating_mul(objects.try_into().unwrap_or(u32::MAX)).min(MAX_SPACING);
            let until = self.0.get(&app).map_or(now, |pause| pause.until);
            self.0.insert(app, Pause { length, until, has_changed: true });
        }
        self.0.retain(|app, pause| {
            if pause.until <= now && std::mem::take(&mut pause.has_changed) {
                woken.push(app.to_string());
                pause.until = now + pause.length;
            }
            pause.until > now
        });
        woken
    }

    /// When [`Self::admit`] has to be called even if nothing more changes.
    pub fn next_due(&self) -> Option<Instant> {
        self.0.values().filter(|pause| pause.has_changed).map(|pause| pause.until).min()
    }
}

#[test]
fn a_burst_wakes_a_large_application_at_its_start_and_after_a_pause() {
    let (mut wakeups, start) = (Wakeups::default(), Instant::now());
    let both = || [("small".into(), 10), ("large".into(), 3000)];
    assert_eq!(wakeups.admit(both(), start), ["small", "large"]);
    assert_eq!(wakeups.next_due(), None);
    assert_eq!(wakeups.admit(both(), start + Duration::from_secs(1)), ["small"]);

    let due = wakeups.next_due().unwrap();
    assert_eq!((due - start, wakeups.admit([], due)), (Duration::from_secs(3), vec!["large".to_owned()]));
    assert_eq!(wakeups.admit(both(), due + Duration::from_secs(3)), ["small", "large"]);
}
