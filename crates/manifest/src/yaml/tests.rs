use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

#[track_caller]
fn values(input: impl AsRef<[u8]>) -> Vec<Value> {
    read_documents(input.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
}

#[track_caller]
fn refusal(input: &str) -> Error {
    read_documents(input.as_bytes()).unwrap_err()
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    for (text, expected) in [
        ("yes", json!(true)),
        ("N", json!(false)),
        ("Off", json!(false)),
        ("yEs", json!("yEs")),
        ("'yes'", json!("yes")),
        ("~", json!(null)),
        ("", json!(null)),
        ("0644", json!(420)),
        ("0o17", json!(15)),
        ("-0x1F", json!(-31)),
        ("0b101", json!(5)),
        ("089", json!(89)),
        ("1_000", json!(1000)),
        ("1.0", json!(1)),
        ("1e3", json!(1000)),
        ("1.10", json!(1.1)),
        (".5", json!(0.5)),
        ("1234e567", json!("1234e567")),
        ("9223372036854775807", json!(i64::MAX)),
        ("-9223372036854775808", json!(i64::MIN)),
        ("18446744073709551615", json!(1.8446744073709552e19)),
        ("12:30:45", json!("12:30:45")),
        ("2024-01-02", json!("2024-01-02")),
        ("+inf", json!("+inf")),
        ("<<", json!("<<")),
        ("!!str 12", json!("12")),
        ("!!str", json!("")),
        ("!!int '12'", json!(12)),
        ("!!binary aGk=", json!("hi")),
        ("!vault 12", json!("12")),
    ] {
        assert_eq!(values(format!("a: {text}")), [json!({"a": expected})], "{text}");
    }
}

#[test]
fn spellings_that_only_kubectl_allows_are_read() {
    for (text, expected) in [
        ("a: 'é'# note", json!("é")),
        ("a: |# note\n  é", json!("é\n")),
        (r#"a: "é\\ it\'s \'""#, json!("é\\ it's '")),
        ("a: [tar, -f, -]", json!(["tar", "-f", "-"])),
        ("a: [chown, it's:, b]", json!(["chown", "it's:", "b"])),
        ("a:\n|\n  text", json!("text\n")),
        ("a:\n  b: &name c\n  *name: d", json!({"b": "c", "c": "d"})),
        ("a:\n  b: {\n\t\"c\": [\n\t\t\"d\"\n\t]\n  }", json!({"b": {"c": ["d"]}})),
        ("a: ['':]", json!([{"": null}])),
        ("a: {?b: c}", json!({"b": "c"})),
    ] {
        let documents = read_documents(format!("é: 'first'#\n---\n{text}\n").as_bytes()).unwrap();
        assert_eq!(documents.len(), 2, "{text}");
        assert_eq!(documents[1], Document { line: 3, value: json!({"a": expected}) }, "{text}");
    }
    let many = format!("a: {}\nb: [{}]", "x".repeat(1 << 20), "-,".repeat(1000));
    assert!(refusal(&many).message.starts_with("too many spellings"));
}

#[test]
fn keys_become_text() {
    assert_eq!(
        values("on: a\n0x10: b\n1.50: c\n1e6: d\n'n': e\n3.14159265358979: f"),
        [json!({"true": "a", "16": "b", "1.5": "c", "1e+06": "d", "n": "e", "3.1415927": "f"})]
    );
}

#[test]
fn later_keys_and_merges_win_but_the_first_of_a_merged_list_does() {
    let text = "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 0, <<: [*a, *b], r: 3, r: 4, '<<': 5}";
    assert_eq!(values(text)[0]["c"], json!({"p": 1, "q": 1, "r": 4, "<<": 5}));
}

#[test]
fn empty_documents_are_dropped_and_the_rest_know_their_lines() {
    let documents = read_documents(b"---\n# nothing\n---\n\na: 1\n--- # next\nnull\n---\nb: 2\n...\n").unwrap();
    let lines: Vec<_> = documents.iter().map(|document| document.line).collect();
    assert_eq!(lines, [5, 9]);
    assert_eq!(read_one(b"# nothing\n"), Ok(Value::Null));
    assert_eq!(read_one(b"a: 1\n---\nb: 2").unwrap_err().line, 3);
}

#[test]
fn json_may_be_concatenated_or_followed_by_yaml() {
    let both = [json!({"a": 1}), json!({"b": 2})];
    assert_eq!(values("{\"a\": 1.0}{\n\t\"b\": 2}\n"), both);
    assert_eq!(values("{\"a\": 1}\n---\nb: 2"), both);
    assert_eq!(values("{a: 1}\n---\n{\"b\": 2}"), both);
    assert_eq!(read_documents(b"\n{\n}\n\n{}").unwrap()[1].line, 5);
    assert_eq!(refusal("{}\n{}\n{\n\"a\": oops}").line, 4);
    assert_eq!(refusal("{\n}\n---\na: b: c").line, 4);
}

#[test]
fn encodings_and_line_ends_do_not_matter() {
    let text = "a: |\n  é\n  😀\n---\nb: 2\n";
    let expected = [json!({"a": "é\n😀\n"}), json!({"b": 2})];
    for line_end in ["\n", "\r\n", "\r"] {
        let text = text.replace('\n', line_end);
        let marked = format!("\u{FEFF}{text}");
        assert_eq!(values(&text), expected);
        assert_eq!(values(&marked), expected);
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(values(marked.encode_utf16().flat_map(unit).collect::<Vec<_>>()), expected);
        }
    }
}

#[test]
fn malformed_bytes_are_refused_unless_they_are_in_a_comment() {
    let unmarked: Vec<_> = "a: 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, line) in [(&b"# caf\xE9\na: 1\n---\nb: 2\nc: caf\xE9"[..], 5), (b"caf\xE9: 1", 1), (&unmarked, 1)] {
        let error = read_documents(bytes).unwrap_err();
        assert_eq!(error.line, line, "{error}");
        assert!(error.message.contains("save the file as UTF-8"), "{error}");
    }
    assert_eq!(decode_strict(b"a\n# caf\xE9").unwrap_err().line, 2);
    assert_eq!(values("a: \u{FFFD}"), [json!({"a": "\u{FFFD}"})]);
    assert_eq!(values(b"# caf\xE9\na: 1"), [json!({"a": 1})]);
}

#[test]
fn only_manifests_gain_a_last_line_end() {
    assert_eq!(values("a: |\n  text"), [json!({"a": "text\n"})]);
    assert_eq!(read_one(b"a: |\n  text"), Ok(json!({"a": "text"})));
}

#[test]
fn errors_have_the_line_and_never_the_value() {
    for broken in [
        "b: hunter2: x",
        "b: *hunter2",
        "b: @hunter2",
        "b: !!int hunter2",
        "b: !!binary hunter2!",
        "b: \"hunter2\\q\"",
        "b: hunter2\u{1}",
        "b: {{ hunter2 }}",
        "b: &hunter2 [*hunter2]",
        "<<: hunter2",
        "~: hunter2",
        "hunter2: .inf",
    ] {
        let error = refusal(&format!("z: 0\n---\na: 1\n{broken}\n"));
        assert_eq!(error.line, 4, "{broken}: {error}");
        assert!(!error.message.contains("hunter") && !error.message.contains('@'), "{error}");
    }
}

#[test]
fn errors_point_at_what_came_with_pasted_text() {
    assert!(refusal("a:\u{A0}1\nb: 2").message.contains("line 1 has a no-break space"));
    assert!(refusal("```yaml\na: 1\n```").message.contains("line 1 is a Markdown fence"));
    assert!(refusal("// saved\n{\n  \"a\": 1\n}").message.contains("line 1 is a // comment"));
    assert_eq!(refusal("a:\n\tb: 1").to_string(), "line 2: indented with a tab; use spaces");
}

#[test]
fn alias_bombs_are_refused() {
    let mut laughs = "l0: &l0 [ha]\n".to_owned();
    for level in 1..30 {
        laughs += &format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9));
    }
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
    for bomb in [laughs, wide] {
        let error = refusal(&bomb);
        assert!(error.is_alias_bomb && error.message.starts_with("aliases expand to more than"));
    }
}

#[test]
fn nesting_is_limited_however_it_is_written() {
    let nest = |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let deepest = &values(nest(MAX_DEPTH, ""))[0];
    assert_eq!(&serde_json::from_str::<Value>(&deepest.to_string()).unwrap(), deepest);
    for text in [
        nest(MAX_DEPTH + 1, ""),
        nest(100_000, ""),
        "- ".repeat(100_000),
        format!("{{\"a\": {}}}", nest(100_000, "")),
        format!("[&a {}, {}]", nest(100, ""), nest(100, "*a")),
    ] {
        assert_eq!(refusal(&text), Error::too_deep(1));
    }
}

#[test]
fn size_is_limited() {
    assert!(refusal(&" ".repeat(MAX_BYTES + 1)).message.starts_with("larger than 128 MiB"));
    for text in ["a: [1, 2, 3]", "{\"a\": [1, 2, 3]}"] {
        let mut spent = tape::Spent::default();
        spent.nodes = MAX_NODES - 3;
        let result = json::read_leading(text, &mut spent, &mut Vec::new())
            .and_then(|rest| read::read(rest.text, rest.line, &mut spent, &mut Vec::new()));
        assert_eq!(result, Err(Error::too_many_nodes(1)));
    }
}

#[test]
fn output_looks_like_a_manifest() {
    let value = json!({
        "args": ["--port=80", {"cpu": "100m", "on": "0644"}, [1, null]],
        "data": {"empty": {}, "image": "nginx:1.27", "script": "set -e\n\nexit 0\n"},
    });
    let expected = "\
args:
- \"--port=80\"
- cpu: 100m
  \"on\": \"0644\"
- - 1
  - null
data:
  empty: {}
  image: nginx:1.27
  script: |
    set -e

    exit 0
";
    assert_eq!(write(&value), expected);
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            20 => "[ \t\na:#'\"\\\\|>%-]{0,8}",
            10 => "[0-9_.eExob+-]{1,5}",
            10 => "(?i)y|no|on|null|~|<<|---|\\.inf|true",
            10 => "(?s).{0,6}",
            1 => "k{995,1030}",
        ]
    };
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(|float| scalar::number(float).into()),
        6 => text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 30, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back(value in any_value()) {
        let text = write(&value);
        prop_assert_eq!(read_one(text.as_bytes()), Ok(value), "{}", text);
    }
}

#[test]
fn reading_stops_at_a_quota_before_it_reaches_the_rest() {
    let quota = Quota { objects: 5, values: 100 };
    let (maps, many) = (r#"{"a": 1}, "#.repeat(11), Err(OverQuota::Objects));
    for (text, expected) in [
        ("a: 1\n---\n".repeat(11) + "*broken", many),
        (format!("kind: List\nitems: [{maps} *broken]"), many),
        (format!(r#"{{"kind": "List", "items": [{maps} 1]}}"#), many),
        (r#"{"a": 1}"#.repeat(11), many),
        (format!("[{maps} *broken]"), many),
        (format!("a: [{} *broken]", "1, ".repeat(100)), Err(OverQuota::Values)),
        (format!("items: []\nrules: [{maps}]"), Ok(())),
        (format!(r#"{{"items": [], "rules": [{maps} 1]}}"#), Ok(())),
        ("items: [{a: 1}]\n---\n".repeat(5), Ok(())),
    ] {
        assert_eq!(read_within(text.as_bytes(), quota).map(|read| drop(read.unwrap())), expected, "{text}");
    }
}
