//! The fields that differ between two renders of the same inputs.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_generated::{Field, Varying};
use swell_manifest::ObjectKey;

/// What varies in one object. A Secret's `stringData` is named under `/data`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnstableFields {
    pub object: ObjectKey,
    /// The fields whose live values can be kept.
    pub generated: Vec<Field>,
    /// The JSON pointers of the others.
    pub others: Vec<String>,
}

impl super::Runner {
    pub(super) async fn unstable_fields(
        &self,
        first: &[Value],
        second: Vec<Value>,
    ) -> crate::Result<Vec<UnstableFields>> {
        let first = first.to_vec();
        let convert = |Varying { object, generated, others }| UnstableFields { object, generated, others };
        self.on_pool(move || Ok(swell_generated::find(&first, &second).into_iter().map(convert).collect())).await
    }
}

impl UnstableFields {
    /// Names the fields, never their values.
    pub fn describe(all: &[Self]) -> String {
        const MAX_NAMED: usize = 20;
        let describe = |unstable: &Self| {
            let pointers = unstable.generated.iter().map(|field| &field.pointer).chain(&unstable.others);
            format!("{} ({})", unstable.object, Vec::from_iter(pointers.take(MAX_NAMED).cloned()).join(", "))
        };
        let mut named: Vec<_> = all.iter().take(MAX_NAMED).map(describe).collect();
        named.extend((all.len() > MAX_NAMED).then(|| format!("{} more objects", all.len() - MAX_NAMED)));
        format!("the output changes between identical renders: {}", named.join("; "))
    }
}
