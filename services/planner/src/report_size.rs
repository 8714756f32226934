//! Makes a report fit into a NATS message.

use swell_api::{Condition, Reason, SyncCode, SyncStatus};
use swell_proto as proto;
use swell_shard::to_json;

/// A report that NATS refuses would leave the last one standing for ever.
pub fn fit(report: &mut proto::Report, fits: impl Fn(&proto::Report) -> bool) {
    if fits(report) {
        return;
    }
    // The later operations follow, one by one, as the record catches up.
    report.operations_json.truncate(1);
    if fits(report) {
        return;
    }
    if let Some(comparison) = &mut report.comparison {
        let sync = SyncStatus { status: SyncCode::Unknown, ..SyncStatus::default() };
        let message = "its status is too large for NATS: raise max_payload there, or split the Application";
        let condition = Condition::new(Condition::COMPARISON_ERROR, message).because(Reason::TooLarge);
        comparison.conditions = vec![condition.into()];
        comparison.sync_json = to_json(&sync);
        comparison.resources_json.clear();
    }
    if !fits(report) {
        report.operations_json.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_is_too_large_sheds_later_operations_and_then_says_so() {
        let fitted = |limit: usize| {
            let comparison = Some(proto::Comparison { resources_json: "r".repeat(10), ..Default::default() });
            let operations_json = vec!["1".repeat(10), "2".repeat(10)];
            let mut report = proto::Report { comparison, operations_json, ..Default::default() };
            fit(&mut report, |report| {
                report.operations_json.concat().len() + report.comparison.as_ref().unwrap().resources_json.len()
                    <= limit
            });
            (report.operations_json.concat(), report.comparison.unwrap().conditions.len())
        };
        assert_eq!(fitted(30).0.len(), 20);
        assert_eq!([20, 10, 5].map(fitted), [("1".repeat(10), 0), ("1".repeat(10), 1), (String::new(), 1)]);
    }
}
