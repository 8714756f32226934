//! The logs of an Application's Pods.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use swell_proto::{LogLine, LogOptions, ObjectQuestion, Query, object_question::Verb, query::Question};

use super::shard;
use crate::{
    access::{NamesApplication, Need},
    call::Call,
    error::{Error, Result},
    reply::Stream,
    requests::application::LogsQuery,
};

pub fn need(_: &Call, request: &LogsQuery) -> Result<Need> {
    Ok(Need::Application("logs", "get".into(), request.application_name()))
}

pub async fn follow(call: Call, request: LogsQuery) -> Result<Stream> {
    let key = match request.pod_name.as_str() {
        "" => shard::key(&request.group, &request.kind, &request.namespace, &request.resource_name),
        pod => shard::key("", "Pod", &request.namespace, pod),
    };
    let until = match request.until_time.as_str() {
        "" => Timestamp::MAX,
        text => {
            text.parse().map_err(|_| Error::invalid("untilTime must be in RFC 3339, such as 2026-01-02T15:04:05Z"))?
        }
    };
    let since = &request.since_time;
    let since_seconds = || Some(Timestamp::from_second(since["seconds"].as_str()?.parse().ok()?).ok()?.to_string());
    let options = LogOptions {
        container: request.container,
        follow: request.follow,
        previous: request.previous,
        tail_lines: request.tail_lines,
        since_seconds: request.since_seconds,
        since_time: since.as_str().map(String::from).or_else(since_seconds).unwrap_or_default(),
    };
    let query =
        Query { question: Some(Question::Object(ObjectQuestion { key: Some(key), verb: Some(Verb::Logs(options)) })) };
    let mut answers =
        call.api.context.bus.ask_streaming(&shard::address(&call)?, &query).await.map_err(shard::refusal)?;
    // A refusal that comes at once is an ordinary error, which every client shows. A followed log may stay silent.
    let first = if request.follow { Some(Default::default()) } else { answers.next().await.map_err(shard::refusal)? };
    let rest = stream::try_unfold(answers, |mut answers| async {
        Ok(answers.next().await.map_err(shard::refusal)?.map(|answer| (answer, answers)))
    });
    let answers = match first {
        Some(first) => stream::iter([Ok(first)]).chain(rest).boxed(),
        None => stream::empty::<Result<_>>().boxed(),
    };

    let match_case = request.match_case;
    let fold = move |text: &str| if match_case { text.to_owned() } else { text.to_lowercase() };
    let (negated, wanted) = (request.filter.starts_with('!'), fold(request.filter.trim_start_matches('!')));
    let entry = |line: LogLine, last: bool| json!({"content": line.text, "podName": line.pod, "timeStamp": line.time, "timeStampStr": line.time, "last": last});
    let lines = answers.map_ok(|answer| stream::iter(answer.log_lines).map(Ok)).try_flatten().try_filter(move |line| {
        // The filter must not tell what is behind a mask.
        std::future::ready(
            fold(&swell_mask::text(&line.text)).contains(&wanted) != negated
                && line.time.parse().map_or(true, |time: Timestamp| time <= until),
        )
    });
    let end =
        stream::once(
            async move { Ok(entry(LogLine { time: Timestamp::now().to_string(), ..LogLine::default() }, true)) },
        );
    Ok(lines.map_ok(move |line| entry(line, false)).chain(end).boxed())
}
