//! The language of `when` and `oncePer`: what triggers use of Go's expr.

mod eval;
mod parse;

pub use eval::print;
use serde_json::Value;

/// Holds a parsed `when` or `oncePer`.
pub struct Expression {
    root: Node,
    /// Its value may change though the Application does not.
    pub reads_clock: bool,
}

/// Says why an expression gives no value.
#[derive(Debug, thiserror::Error)]
pub enum ExpressionError {
    #[error("{0}")]
    Syntax(String),
    /// The same expression may succeed on a later version of the Application.
    #[error("{0}")]
    Evaluation(String),
}

enum Node {
    Literal(Value),
    Variable(String),
    /// `#`, the item that a predicate is asked about.
    Item,
    List(Vec<Node>),
    Chain(Box<Node>, Vec<Link>),
    Not(Box<Node>),
    Binary(&'static str, Box<[Node; 2]>),
    Choice(Box<[Node; 3]>),
    Builtin(&'static str, Vec<Node>),
}

/// `.name`, `[key]` or `.name(arguments)`.
struct Link {
    key: Node,
    arguments: Option<Vec<Node>>,
    /// After `?.`, a nil ends the whole chain.
    is_optional: bool,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self, ExpressionError> {
        parse::expression(text).map_err(ExpressionError::Syntax)
    }

    pub fn evaluate(&self, variables: &Value) -> Result<Value, ExpressionError> {
        let value = eval::Scope { variables, item: &Value::Null }.evaluate(&self.root);
        Ok(value.map_err(ExpressionError::Evaluation)?.into_owned())
    }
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
        let value = Expression::parse(text).and_then(|expression| expression.evaluate(&variables));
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
        let mistakes = [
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
