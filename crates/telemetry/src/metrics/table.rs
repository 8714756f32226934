//! Metrics about things that come and go. A series lasts as long as its owner, and keeps its labels as they are
//! printed, so that 10,000 of them cost a scrape little more than copying.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Once,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use super::{Head, write_metric};

static TABLES: Mutex<Vec<&'static Table>> = Mutex::new(Vec::new());

/// A gauge, or a counter if its name ends in `_total`. Of rows with the same labels, the lowest is shown.
pub struct Table {
    head: Head,
    listed: Once,
    rows: Mutex<BTreeMap<u64, (Arc<str>, f64)>>,
}

/// One series, until it is dropped.
pub struct Row {
    table: &'static Table,
    number: u64,
}

impl Table {
    pub const fn new(name: &'static str, help: &'static str, labels: &'static [&'static str]) -> Self {
        Self { head: Head { name, help, labels }, listed: Once::new(), rows: Mutex::new(BTreeMap::new()) }
    }

    pub fn row(&'static self, labels: &[&str], value: f64) -> Row {
        static ROWS: AtomicU64 = AtomicU64::new(0);
        debug_assert_eq!(labels.len(), self.head.labels.len(), "the labels of {}", self.head.name);
        self.listed.call_once(|| TABLES.lock().push(self));
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let pairs = self.head.labels.iter().zip(labels).map(|(name, text)| format!("{name}=\"{}\"", escape(text)));
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", Vec::from_iter(pairs).join(",")) };
        let number = ROWS.fetch_add(1, Ordering::Relaxed);
        self.rows.lock().insert(number, (labels.into(), value));
        Row { table: self, number }
    }
}

impl Row {
    pub fn add(&self, amount: f64) {
        self.table.rows.lock().entry(self.number).and_modify(|(_, value)| *value += amount);
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        self.table.rows.lock().remove(&self.number);
    }
}

pub(super) fn write(page: &mut String) {
    let tables = TABLES.lock().clone();
    for table in tables {
        let mut rows: Vec<_> = table.rows.lock().values().cloned().collect();
        rows.sort_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
        rows.dedup_by(|later, earlier| later.0 == earlier.0);
        write_metric(page, (table.head.name, table.head.help), rows);
    }
}
