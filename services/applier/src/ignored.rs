//! Runs an Application's `ignoreDifferences`, whose jq expressions are a tenant's code.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use swell_cluster::ApiError;
use swell_drift::ignore::{Budget, OverBudget, Rule, Rules};
use swell_manifest::ObjectKey;
use swell_sync::Writing;
use tokio::sync::OnceCell;

/// This map keeps each Application's jq budget from one call to the next.
#[derive(Default)]
pub struct JqShares(Mutex<HashMap<String, Arc<JqShare>>>);

#[derive(Default)]
struct JqShare {
    budget: Arc<Budget>,
    /// An Application's expressions occupy one thread at a time, so its project's other work goes on.
    turn: tokio::sync::Mutex<()>,
}

impl JqShares {
    fn of(&self, application: &str) -> Arc<JqShare> {
        let mut shares = self.0.lock();
        shares.retain(|_, share| Arc::strong_count(share) > 1 || !share.budget.is_full());
        shares.entry(application.to_owned()).or_default().clone()
    }
}

/// These are the ignore rules of one plan. Rules with jq are compiled and run on the pool.
pub struct Ignored {
    project: String,
    source: Vec<Rule>,
    compiled: OnceCell<Rules>,
    /// `None` if there is no expression.
    share: Option<Arc<JqShare>>,
}

impl Ignored {
    pub fn new(writing: &Writing, shares: &JqShares) -> Self {
        let has_jq = writing.respected.iter().any(|rule| !rule.jq_path_expressions.is_empty());
        Self {
            project: writing.project.clone(),
            source: writing.respected.clone(),
            compiled: OnceCell::new(),
            share: has_jq.then(|| shares.of(&writing.app)),
        }
    }

    pub async fn applies_to(&self, key: &ObjectKey) -> bool {
        self.rules().await.applies_to(key)
    }

    /// Calls `work` with the rules, on the pool if they have expressions for this object.
    pub async fn run<T: Send + 'static>(
        &self,
        key: &ObjectKey,
        work: impl FnOnce(&Rules) -> Result<T, OverBudget> + Send + 'static,
    ) -> Result<T, ApiError> {
        let rules = self.rules().await.clone();
        let outcome = match &self.share {
            Some(share) if rules.runs_jq(key) => {
                let _turn = share.turn.lock().await;
                swell_pool::try_run(&self.project, move || work(&rules)).await
            }
            _ => swell_pool::panics::catch(|| work(&rules)),
        };
        outcome.map_err(|panicked| ApiError::local(400, panicked))?.map_err(|over| ApiError::local(400, over))
    }

    async fn rules(&self) -> &Rules {
        let compile = || async {
            let source = self.source.clone();
            let Some(share) = &self.share else { return Rules::compile(source).0 };
            let _turn = share.turn.lock().await;
            swell_pool::run(&self.project, || Rules::compile(source).0).await.with_budget(share.budget.clone())
        };
        self.compiled.get_or_init(compile).await
    }
}
