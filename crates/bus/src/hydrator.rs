//! The gateway's questions to the hydrator, about its Secrets.

use futures::Stream;
use swell_proto::{Query, WriteSecret, WriteSecretQuestion, query, write_secret_question::Verb};
use tonic::Status;

use crate::{Address, Bus, Question};

/// Stands for the cluster in questions to the hydrator.
pub(crate) const HYDRATOR: &str = "_hydrator";

impl Bus {
    pub async fn ask_hydrator(&self, verb: Verb) -> Result<Vec<WriteSecret>, Status> {
        let query = Query { question: Some(query::Question::WriteSecret(WriteSecretQuestion { verb: Some(verb) })) };
        Ok(self.ask(&Address::new(HYDRATOR, "secrets"), &query).await?.write_secrets)
    }

    /// Each goes to one hydrator.
    pub async fn hydrators_questions(&self) -> anyhow::Result<impl Stream<Item = Question> + use<>> {
        self.questions_to(HYDRATOR).await
    }
}
