//! Questions about a cluster's credentials. Any of the hub's appliers answers them.

use futures::Stream;
use swell_proto::{CredentialsAnswer, CredentialsQuestion, Query, query};
use tonic::Status;

use crate::{Address, Bus, Question};

/// Stands for the cluster in questions to an applier.
pub(crate) const APPLIER: &str = "_applier";

impl Bus {
    /// The token in the answer is plain text.
    pub async fn ask_applier(&self, question: CredentialsQuestion) -> Result<CredentialsAnswer, Status> {
        let query = Query { question: Some(query::Question::Credentials(question)) };
        let mut answer = self.ask(&Address::of_cluster(APPLIER), &query).await?.credentials.unwrap_or_default();
        if !answer.token.is_empty() {
            let token = self.cluster_key(APPLIER).open(answer.token.to_vec());
            answer.token = token.ok_or_else(|| Status::internal("the applier's answer cannot be read"))?.into();
        }
        Ok(answer)
    }

    /// Each goes to one applier.
    pub async fn appliers_questions(&self) -> anyhow::Result<impl Stream<Item = Question> + use<>> {
        self.questions_to(APPLIER).await
    }

    /// Answers travel as they are, so a token in one is sealed first.
    pub fn seal_token(&self, token: &str) -> Vec<u8> {
        self.cluster_key(APPLIER).seal(token.into())
    }
}
