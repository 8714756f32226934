//! The variables and functions of `when` and `oncePer`.

pub use swell_template::expr::{Budget, Expression, ExpressionError, print};
use swell_template::{CallError, expr::Environment};

use crate::helpers;

static TRIGGERS: Environment = Environment {
    variables: &["app", "appProject", "context", "secrets", "time", "strings", "repo", "sync"],
    has_function: helpers::exists,
    call: |function, arguments| helpers::call(function, arguments).map_err(CallError::new),
};

pub fn parse(text: &str) -> Result<Expression, ExpressionError> {
    Expression::parse(text, &TRIGGERS)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(text: &str) -> Result<String, String> {
        let mut variables = crate::helpers::all(&json!({"c1": {"Author": "Release bot"}}));
        variables["app"] = json!({
            "metadata": {"name": "web", "annotations": {"a/b": "7"}},
            "status": {"at": "2020-01-01T00:00:00Z", "list": [{"type": "A", "n": 1}, {"type": "B", "n": 2.5}]},
        });
        let value = parse(text).and_then(|expression| expression.evaluate_within(&variables, &Budget::new(100_000)));
        value.map(|value| print(&value)).map_err(|error| error.to_string())
    }

    #[test]
    fn expressions_have_the_values_that_go_gives_them() {
        let truths = [
            "app.status.absent == nil && app.metadata.name in ['api', \"web\",]",
            "app.metadata.name not in ['api'] and 'name' in app.metadata",
            "false and app.absent.field or true",
            "app.absent?.one.two == nil",
            "!time.Parse(app.status.at).Add(1 * time.Minute).Before(time.Parse('2020-01-01T00:00:59Z'))",
            "time.Now().Sub(time.Parse(app.status?.at)).Minutes() >= 5",
            "now() - date(app.status.at) > duration('1h') and date(app.status.at) < now()",
            "any(app.status.list, {.type == 'B' && #.n > 2}) and none(app.status.list, .type startsWith 'C')",
            "app.metadata.name matches '^w.b$' && app.metadata.name not contains 'x' // a remark",
            "1 + 2 * 3 == 7.0 and -7 % 4 == -3 and 1 / 2 == 0.5 and 'a' + 'b' < 'b'",
            "int(app.metadata.annotations['a/b']) == 7 ? app.status.list[-1].type == 'B' : false",
            "repo.GetCommitMetadata('c1').Author endsWith 'bot' and strings.ToUpper('é\\n') == 'É\\n'",
            "repo.FullNameByRepoURL('git@host.test:team/web.git') == 'team/web'",
        ];
        for text in truths {
            assert_eq!(run(text).as_deref(), Ok("true"), "{text}");
        }
        assert_eq!(run("[app.absent, app.absent ?? 'x', len(app.status.list)]").unwrap(), "[<nil> x 2]");
        assert_eq!(run("filter(app.status.list, .n < 2)").unwrap(), "[map[n:1 type:A]]");
    }

    #[test]
    fn a_mistake_is_named() {
        let deep = "(".repeat(10_000);
        let long = "1 + ".repeat(10_000) + "1";
        let costly = (0..7).fold("1".to_owned(), |inner, _| format!("map([1, 2, 3, 4, 5, 6, 7, 8, 9], {inner})"));
        let mistakes = [
            (costly.as_str(), "too much work"),
            ("app.absent.field", "field of nil"),
            ("ap.status", "did you mean app?"),
            ("repo.GetAppDetails().Type", "GetAppDetails"),
            ("toBase64('x')", "toBase64"),
            ("app.metadata.name = 'web'", "column 19"),
            ("'open", "column 1"),
            ("any(app.status.list)", "any takes 2"),
            ("1 and true", "true or false"),
            ("1 % 0", "%"),
            (&deep, "too long"),
            (&long, "too long"),
        ];
        for (text, complaint) in mistakes {
            let error = run(text).unwrap_err();
            assert!(error.contains(complaint), "{text:.40}: {error}");
        }
    }
}
