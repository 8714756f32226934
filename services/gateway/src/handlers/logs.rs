//! The logs of an Application's Pods.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use swell_proto::{LogLine, LogOptions, ObjectKey, ObjectQuestion, Query, object_question::Verb, query::Question};

use super::shard;
use crate::{
    call::{Call, Stream},
    error::{Error, Result},
};

pub async fn follow(call: Call) -> Result<Stream> {
    let key = match call.text("podName") {
        "" => shard::key(&call, "resourceName"),
        _ => ObjectKey { group: String::new(), kind: "Pod".into(), ..shard::key(&call, "podName") },
    };
    let until = match call.text("untilTime") {
        "" => Timestamp::MAX,
        text => {
            text.parse().map_err(|_| Error::invalid("untilTime must be in RFC 3339, such as 2026-01-02T15:04:05Z"))?
        }
    };
    let since = &call.request["sinceTime"];
    let since_seconds = || Some(Timestamp::from_second(since["seconds"].as_str()?.parse().ok()?).ok()?.to_string());
    let options = LogOptions {
        container: call.text("container").into(),
        follow: call.flag("follow"),
        previous: call.flag("previous"),
        tail_lines: call.number("tailLines"),
        since_seconds: call.number("sinceSeconds"),
        since_time: since.as_str().map(String::from).or_else(since_seconds).unwrap_or_default(),
    };
    let query =
        Query { question: Some(Question::Object(ObjectQuestion { key: Some(key), verb: Some(Verb::Logs(options)) })) };
    let mut answers =
        call.api.context.bus.ask_streaming(&shard::address(&call)?, &query).await.map_err(shard::refusal)?;
    // A refusal that comes at once is an ordinary error, which every client shows. A followed log may stay silent.
    let first =
        if call.flag("follow") { Some(Default::default()) } else { answers.next().await.map_err(shard::refusal)? };
    let rest = stream::try_unfold(answers, |mut answers| async {
        Ok(answers.next().await.map_err(shard::refusal)?.map(|answer| (answer, answers)))
    });
    let answers = match first {
        Some(first) => stream::iter([Ok(first)]).chain(rest).boxed(),
        None => stream::empty::<Result<_>>().boxed(),
    };

    let match_case = call.flag("matchCase");
    let fold = move |text: &str| if match_case { text.to_owned() } else { text.to_lowercase() };
    let (negated, wanted) = (call.text("filter").starts_with('!'), fold(call.text("filter").trim_start_matches('!')));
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
