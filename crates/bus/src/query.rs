//! Questions to the shard that holds a cluster, to the generator and to the repo-watcher.
//!
//! An answer may be many megabytes, or an endless log, so it comes back in pieces. Each piece is itself
//! a request, which paces the sender and tells it when the asker has gone. A question may
//! have an attachment, which the answerer pulls in the same way.

use std::{collections::VecDeque, time::Duration};

use anyhow::Context;
use async_nats::{Client, HeaderMap, Subject, Subscriber};
use futures::{Stream, StreamExt};
use prost::Message;
use swell_proto::{Answer, PreviewQuestion, Query, preview_question, query};
use swell_telemetry::TraceParent;
use tonic::Status;

use crate::{
    Address, Bus, Stage,
    credentials::APPLIER,
    envelope::{gunzip, gzip},
    hydrator::HYDRATOR,
};

pub(crate) const QUERY: Stage<Query> = Stage::new("query");
pub(crate) const ANSWER: Stage<Answer> = Stage::new("answer");
/// Stands for the cluster in questions to the generator.
const GENERATOR: &str = "_generator";
const REPO_WATCHER: &str = "_repo-watcher";
/// "more" within an answer, "answer" at its end, "end" after the last; "taken" when work begins; "pull" for the
/// attachment's next piece.
const PIECE: &str = "Swell-Piece";
const PIECE_BYTES: usize = 512 << 10;
const MAX_ANSWER_BYTES: u64 = 1 << 30;
/// Shards that do not hold the cluster say nothing.
const TAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The shard repeats "taken" this often while it works, and so learns that the asker has gone.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// A shard that says nothing for this long has died.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// This stream yields the answers to one question. Dropping it tells the shard to stop.
pub struct Answers {
    client: Client,
    pieces: Subscriber,
    timeout: Duration,
    on_silence: &'static str,
    /// The sealed pieces that have not been pulled yet.
    attachment: VecDeque<Vec<u8>>,
}

impl Answers {
    /// `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Answer>, Status> {
        let mut content = Vec::new();
        loop {
            let piece = tokio::time::timeout(self.timeout, self.pieces.next()).await.ok().flatten();
            let piece = piece.filter(|piece| piece.status.is_none());
            let piece = piece.ok_or_else(|| Status::unavailable(self.on_silence))?;
            self.timeout = IDLE_TIMEOUT;
            let kind = piece.headers.as_ref().and_then(|headers| headers.get(PIECE)).map(|kind| kind.as_str());
            let pulled = if kind == Some("pull") { self.attachment.pop_front() } else { None };
            // A spoke must not get the hub to publish where the spoke itself may not.
            if let Some(reply) = piece.reply.filter(|reply| reply.starts_with("_INBOX")) {
                let _ = self.client.publish(reply, pulled.unwrap_or_default().into()).await;
            }
            content.extend_from_slice(&piece.payload);
            match kind {
                Some("answer") => break,
                Some("end") => return Ok(None),
                _ if content.len() as u64 > MAX_ANSWER_BYTES => break,
                _ => {}
            }
        }
        let answer = gunzip(&content, MAX_ANSWER_BYTES).ok().and_then(|plain| Answer::decode(plain.as_slice()).ok());
        match answer.ok_or_else(|| Status::internal("the shard's answer cannot be read"))? {
            answer if answer.code == 0 => Ok(Some(answer)),
            answer => Err(Status::new(answer.code.into(), answer.error)),
        }
    }
}

/// A question has arrived over the bus, and is answered through its [`Asker`].
pub struct Question {
    pub address: Address,
    pub query: Query,
    pub trace: TraceParent,
    pub asker: Asker,
}

/// An asker receives the answers to its question. Each method fails once the asker has gone.
pub struct Asker {
    client: Client,
    inbox: Subject,
}

impl Asker {
    /// Says that the question is being worked on, for as long as the asker listens.
    pub async fn keep_waiting(&self) {
        while self.send("taken", &[]).await.is_ok() {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }

    pub async fn answer(&self, answer: &Answer) -> anyhow::Result<()> {
        for piece in gzip(&answer.encode_to_vec()).chunks(PIECE_BYTES) {
            self.send("more", piece).await?;
        }
        self.send("answer", &[]).await
    }

    pub async fn finish(&self, outcome: Result<(), Status>) -> anyhow::Result<()> {
        match outcome {
            Ok(()) => self.send("end", &[]).await,
            Err(status) => {
                self.answer(&Answer { code: status.code().into(), error: status.message().into(), ..Answer::default() })
                    .await
            }
        }
    }

    async fn send(&self, kind: &str, payload: &[u8]) -> anyhow::Result<()> {
        self.request(kind, payload).await.map(drop)
    }

    async fn request(&self, kind: &str, payload: &[u8]) -> anyhow::Result<async_nats::Message> {
        let mut headers = HeaderMap::new();
        headers.insert(PIECE, kind);
        Ok(self.client.request_with_headers(self.inbox.clone(), headers, payload.to_vec().into()).await?)
    }
}

impl Bus {
    /// For a question with one answer.
    pub async fn ask(&self, address: &Address, query: &Query) -> Result<Answer, Status> {
        Ok(self.ask_streaming(address, query).await?.next().await?.unwrap_or_default())
    }

    /// The question is sealed, since a patch may hold a Secret's value and only the gateway may ask.
    pub async fn ask_streaming(&self, address: &Address, query: &Query) -> Result<Answers, Status> {
        let client = self.client().clone();
        let inbox = ANSWER.subject(&Address::new(&address.cluster, format!("{:032x}", rand::random::<u128>())));
        let ask = async {
            let pieces = client.subscribe(inbox.clone()).await?;
            let mut headers = HeaderMap::new();
            headers.insert(TraceParent::HEADER, TraceParent::current().as_str());
            let payload = self.cluster_key(&address.cluster).derive(&address.name).seal(gzip(&query.encode_to_vec()));
            client.publish_with_reply_and_headers(QUERY.subject(address), inbox, headers, payload.into()).await?;
            anyhow::Ok(pieces)
        };
        let pieces =
            ask.await.map_err(|error| Status::unavailable(format!("cannot ask the cluster's shard: {error}")))?;
        let on_silence = match address.cluster.as_str() {
            GENERATOR => "no generator answers: check that one runs",
            REPO_WATCHER => "no repo-watcher answers: check that one runs",
            HYDRATOR => "no hydrator answers: check that one runs",
            APPLIER => "no applier answers: check that one of the hub's shards runs",
            _ => "no shard answers for the Application's cluster",
        };
        Ok(Answers { client, pieces, timeout: TAKE_TIMEOUT, on_silence, attachment: VecDeque::new() })
    }

    pub async fn questions(&self) -> anyhow::Result<impl Stream<Item = Question> + use<>> {
        let requests = self.client().subscribe(self.filter(QUERY)).await.context("cannot listen for questions")?;
        let bus = self.clone();
        Ok(requests.filter_map(move |request| std::future::ready(bus.read_question(request))))
    }

    pub async fn ask_generator(&self, set_uid: &str, query: &Query) -> Result<Answer, Status> {
        self.ask(&Address::new(GENERATOR, set_uid), query).await
    }

    /// Each goes to one generator.
    pub async fn generators_questions(&self) -> anyhow::Result<impl Stream<Item = Question> + use<>> {
        self.questions_to(GENERATOR).await
    }

    /// Asks the repo-watcher about another revision of the Application at this address.
    pub async fn preview(&self, application: &Address, subject: preview_question::Subject) -> Result<Answer, Status> {
        self.preview_with(application, subject, &[]).await
    }

    /// The same, with an attachment that may be larger than a message of NATS.
    pub async fn preview_with(
        &self,
        application: &Address,
        subject: preview_question::Subject,
        attachment: &[u8],
    ) -> Result<Answer, Status> {
        let question = PreviewQuestion { cluster: application.cluster.clone(), subject: Some(subject) };
        let query = Query { question: Some(query::Question::Preview(question)) };
        let mut answers = self.ask_streaming(&Address::new(REPO_WATCHER, &application.name), &query).await?;
        if !attachment.is_empty() {
            let sealed = self.cluster_key(REPO_WATCHER).derive(&application.name).seal(attachment.to_vec());
            answers.attachment = sealed.chunks(PIECE_BYTES).map(<[u8]>::to_vec).collect();
        }
        Ok(answers.next().await?.unwrap_or_default())
    }

    /// Fetches the attachment of a question.
    pub async fn attachment(&self, question: &Question) -> Result<Vec<u8>, Status> {
        let mut sealed = Vec::new();
        while sealed.len() as u64 <= MAX_ANSWER_BYTES {
            let piece =
                question.asker.request("pull", &[]).await.map_err(|_| Status::cancelled("the asker has gone"))?;
            if piece.payload.is_empty() {
                break;
            }
            sealed.extend_from_slice(&piece.payload);
        }
        let Address { cluster, name } = &question.address;
        let opened = self.cluster_key(cluster).derive(name).open(sealed);
        opened.ok_or_else(|| Status::data_loss("the question's attachment cannot be read"))
    }

    /// Each goes to one repo-watcher.
    pub async fn preview_questions(&self) -> anyhow::Result<impl Stream<Item = Question> + use<>> {
        self.questions_to(REPO_WATCHER).await
    }

    pub(crate) async fn questions_to(
        &self,
        service: &'static str,
    ) -> anyhow::Result<impl Stream<Item = Question> + use<>> {
        let requests = self.client().queue_subscribe(QUERY.filter_in(service), service.into()).await;
        let (requests, bus) = (requests.context("cannot listen for questions")?, self.clone());
        Ok(requests.filter_map(move |request| std::future::ready(bus.read_question(request))))
    }

    fn read_question(&self, request: async_nats::Message) -> Option<Question> {
        let address = Address::from_subject(&request.subject)?;
        let content = self.cluster_key(&address.cluster).derive(&address.name).open(request.payload.to_vec())?;
        let query = Query::decode(gunzip(&content, MAX_ANSWER_BYTES).ok()?.as_slice()).ok()?;
        let trace = request.headers.as_ref().and_then(|headers| headers.get(TraceParent::HEADER));
        let trace = TraceParent::new(trace.map_or("", |trace| trace.as_str()));
        Some(Question { address, query, trace, asker: Asker { client: self.client().clone(), inbox: request.reply? } })
    }
}
