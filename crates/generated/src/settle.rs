//! Decides which generated fields keep their live values.

use std::ops::Range;

use serde_json::Value;
use swell_api::names::{KEEP_UNSTABLE_FIELDS, ROLLED_FOR};
use swell_manifest::Object;

use crate::{
    Conflict, Expiry, Field, Outcome, Place, Regenerate, Request, Subject, counterpart, fit,
    hashes::{GivenPassword, is_hash_of},
    pem::Blocks,
    pods,
    ties::{self, Drawn},
};

/// Every two generated values are compared, to see whether they belong together.
pub const MAX_HOLES: usize = 2000;

/// Why nothing can be decided.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(
        "the manifests hold {0} generated values, and at most {MAX_HOLES} can be kept: split the Application, or \
         annotate it with {KEEP_UNSTABLE_FIELDS}=false"
    )]
    TooManyValues(usize),
    #[error(
        "cannot regenerate {0:?}: it names no generated field. Write KIND/NAME, or KIND/NAME/POINTER for one field"
    )]
    NothingSelected(String),
}

/// How a field's live value relates to the render.
enum State<'a> {
    Missing,
    /// It is the very value that this render drew.
    Current,
    /// It has the text on which the renders agree. `pieces` are what it has in each hole, if that can be told.
    Fits {
        value: &'a Value,
        pieces: Option<Vec<String>>,
    },
    Outdated,
}

/// A generated field, set against its live value.
struct Entry<'a> {
    /// The index of its subject.
    object: usize,
    subject: &'a Subject<'a>,
    field: &'a Field,
    rendered: &'a Value,
    text: String,
    holes: Vec<Range<usize>>,
    /// One for each hole.
    drawn: Vec<Drawn>,
    state: State<'a>,
}

/// Keeps each live value that fits, unless it was asked for anew or belongs with one that was.
pub fn settle(subjects: &[Subject], request: &Request) -> Result<Outcome, Error> {
    let count = subjects.iter().flat_map(|subject| subject.fields).map(|field| field.holes.len().max(1)).sum();
    if count > MAX_HOLES {
        return Err(Error::TooManyValues(count));
    }
    let entries: Vec<_> = (0..subjects.len()).flat_map(|index| Entry::all_of(index, subjects, request)).collect();
    if let Regenerate::Only(selectors) = request.regenerate
        && let Some(unknown) =
            selectors.iter().find(|selector| !entries.iter().any(|entry| entry.place().matches(selector)))
    {
        return Err(Error::NothingSelected(unknown.clone()));
    }

    // An annotation that repeats a password is no checksum, and a Job's template cannot change.
    let repeats_value = |entry: &Entry| {
        entries.iter().any(|other| !other.field.is_pod_annotation() && entry.any_pair(other, Drawn::equals))
    };
    let (checksums, values): (Vec<&Entry>, Vec<&Entry>) = entries
        .iter()
        .partition(|entry| entry.field.is_pod_annotation() && entry.subject.key.kind != "Job" && !repeats_value(entry));

    let mut outcome = Outcome::default();
    for group in ties::groups(values.len(), |one, other| values[one].is_tied_to(values[other])) {
        settle_group(&group.into_iter().map(|index| values[index]).collect::<Vec<_>>(), request, &mut outcome);
    }
    if !checksums.is_empty() {
        let marks = pods::mark_changes(subjects, request, &mut outcome);
        for entry in checksums {
            let has_rolled = entry.subject.live.and_then(|live| live.annotation(ROLLED_FOR)) == marks.as_deref();
            if let State::Fits { value, .. } = entry.state
                && has_rolled
                && !request.regenerate.selects(&entry.place())
            {
                outcome.values.push((entry.object, entry.field.pointer.clone(), value.clone()));
            }
            outcome.annotations.extend(marks.clone().map(|marks| (entry.object, ROLLED_FOR, marks)));
        }
    }
    Ok(outcome)
}

/// A value that fits is replaced only on request, and then with all of its group.
fn settle_group(group: &[&Entry], request: &Request, outcome: &mut Outcome) {
    let is_asked = group.iter().any(|entry| request.regenerate.selects(&entry.place()));
    let fitting = if is_asked { None } else { group.iter().find(|entry| matches!(entry.state, State::Fits { .. })) };

    let expiries = group.iter().filter_map(|entry| entry.expiry(fitting.is_some()));
    outcome.expiries.extend(expiries.min_by_key(|expiry| expiry.not_after));
    let Some(fitting) = fitting else { return };
    let mut changed = None;
    for entry in group {
        let value = match entry.state {
            State::Fits { value, .. } => {
                if !counterpart::crosses_list(entry.subject.manifest, &entry.field.pointer) {
                    outcome.kept.push(entry.place());
                }
                Some(value.clone())
            }
            State::Missing => entry.copy_from(group),
            State::Current => continue,
            State::Outdated => None,
        };
        match value {
            Some(value) => outcome.values.push((entry.object, entry.field.pointer.clone(), value)),
            None => changed = changed.or(Some(entry.place())),
        }
    }
    if let Some(changed) = changed {
        let tied = group.iter().map(|entry| entry.place()).filter(|place| *place != changed).collect();
        outcome.conflicts.push(Conflict { changed, tied });
    }
    let mut pairs =
        group.iter().enumerate().flat_map(|(index, one)| group[index + 1..].iter().map(move |other| (one, other)));
    // One value is this render's and another is not, as after a regeneration that was terminated halfway.
    let current = group.iter().find(|entry| matches!(entry.state, State::Current)).map(|current| (current, fitting));
    let disagreeing = current.or_else(|| pairs.find(|(one, other)| one.disagrees_with(other)));
    outcome.disagreements.extend(disagreeing.map(|(one, other)| [one.place(), other.place()]));
}

impl<'a> Entry<'a> {
    fn all_of(object: usize, subjects: &'a [Subject<'a>], request: &Request) -> Vec<Self> {
        let subject = &subjects[object];
        if subject.fields.is_empty() {
            return Vec::new();
        }
        let live = subject.live.unwrap_or(&Value::Null);
        let mut ignoring = subject.manifest.clone();
        if !live.is_null() {
            (request.keep_ignored)(subject.key, &mut ignoring, live);
        }
        let entry = |field: &'a Field| {
            let rendered = subject.manifest.pointer(&field.pointer)?;
            let text = field.text_of(rendered)?;
            let holes = field.holes_in(&text);
            let drawn = holes.iter().map(|hole| Drawn::new(&text[hole.clone()], object)).collect();
            let mut entry = Self { object, subject, field, rendered, text, holes, drawn, state: State::Missing };
            entry.state = entry.compare(subjects, live, ignoring.pointer(&field.pointer) != Some(rendered));
            Some(entry)
        };
        subject.fields.iter().filter_map(entry).collect()
    }

    /// An ignored field may hold anything.
    fn compare(&self, subjects: &[Subject], live: &'a Value, is_ignored: bool) -> State<'a> {
        let mut candidates = counterpart::candidates(self.subject.manifest, live, &self.field.pointer);
        candidates
            .retain(|value| !value.is_null() && self.field.text_of(value).is_none_or(|text| !text.trim().is_empty()));
        if candidates.contains(&self.rendered) {
            return State::Current;
        }
        let (takes_anything, blocks) = (fit::is_all_generated(&self.text, &self.holes), Blocks::of(&self.text));
        let fit = |value: &&'a Value| {
            let text = self.field.text_of(value);
            let pieces = text.as_deref().and_then(|live| fit::split(&self.text, &self.holes, live));
            let has_names =
                self.field.names_vary || blocks.are_named_in(&Blocks::of(text.as_deref().unwrap_or_default()));
            let has_hash = |(hole, place): &(usize, GivenPassword)| {
                let password = place.read(subjects.iter().map(|subject| subject.manifest));
                let hash = pieces.as_ref().and_then(|pieces| pieces.get(*hole));
                hash.zip(password).is_some_and(|(hash, password)| is_hash_of(hash, &password))
            };
            let fits = is_ignored
                || (has_names && (takes_anything || pieces.is_some()) && self.field.hashes.iter().all(has_hash));
            let pieces = pieces.map(|pieces| pieces.into_iter().map(str::to_owned).collect());
            fits.then_some(State::Fits { value, pieces })
        };
        candidates.iter().find_map(fit).unwrap_or(if candidates.is_empty() { State::Missing } else { State::Outdated })
    }

    fn place(&self) -> Place {
        Place { object: self.subject.key.clone(), pointer: self.field.pointer.clone() }
    }

    fn any_pair(&self, other: &Entry, holds: impl Fn(&Drawn, &Drawn) -> bool) -> bool {
        self.drawn.iter().any(|ours| other.drawn.iter().any(|theirs| holds(ours, theirs)))
    }

    fn shares_tie_with(&self, other: &Entry) -> bool {
        self.field.ties.iter().any(|tie| other.field.ties.contains(tie))
    }

    fn is_tied_to(&self, other: &Entry) -> bool {
        self.shares_tie_with(other) || self.any_pair(other, Drawn::is_tied_to)
    }

    /// What the live value has where the render has `drawn`.
    fn live_piece(&self, drawn: &Drawn) -> Option<&str> {
        let State::Fits { pieces: Some(pieces), .. } = &self.state else { return None };
        self.drawn.iter().zip(pieces).find(|(own, _)| own.equals(drawn)).map(|(_, piece)| piece.as_str())
    }

    fn disagrees_with(&self, other: &Entry) -> bool {
        // Whoever renews a bundle may add to it.
        let differ = |(ours, theirs): (&str, &str)| !ours.contains(theirs) && !theirs.contains(ours);
        self.drawn.iter().any(|drawn| self.live_piece(drawn).zip(other.live_piece(drawn)).is_some_and(differ))
    }

    /// The value for a new field, with the kept values in its holes. `None` if it needs one that is not at hand.
    fn copy_from(&self, group: &[&Entry]) -> Option<Value> {
        let others = || group.iter().filter(|other| other.place() != self.place() || other.object != self.object);
        if others().any(|other| self.shares_tie_with(other)) {
            return None;
        }
        let mut text = self.text.clone();
        for (hole, drawn) in self.holes.iter().zip(&self.drawn).rev() {
            if others().flat_map(|other| &other.drawn).any(|other| drawn.is_tied_to(other)) {
                let may_show = |source: &Entry| !source.subject.is_confidential || self.subject.key.kind == "Secret";
                let piece = others().filter(|source| may_show(source)).find_map(|source| source.live_piece(drawn))?;
                text.replace_range(hole.clone(), piece);
            }
        }
        self.field.value_of(text, self.rendered)
    }

    fn expiry(&self, is_kept: bool) -> Option<Expiry> {
        let value = match self.state {
            State::Fits { value, .. } if is_kept => value,
            State::Current => self.rendered,
            _ => return None,
        };
        let certificates = Blocks::of(&self.field.text_of(value)?).certificates;
        let not_after = certificates.iter().map(|certificate| certificate.not_after).min()?;
        Some(Expiry { place: self.place(), not_after })
    }
}
