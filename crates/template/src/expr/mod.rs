//! What notifications' triggers and deep links' conditions use of Go's expr.

mod budget;
mod eval;
mod parse;

pub use budget::Budget;
pub use eval::print;
use serde_json::Value;

use crate::CallError;

/// An environment holds the names that an expression may use, beside the built-in ones.
pub struct Environment {
    pub variables: &'static [&'static str],
    /// Whether a variable may have a function of this name as a field.
    pub has_function: fn(&str) -> bool,
    /// Calls such a field with its arguments.
    pub call: fn(&Value, &[Value]) -> Result<Value, CallError>,
}

impl Environment {
    /// For variables that hold only data.
    pub const fn plain(variables: &'static [&'static str]) -> Self {
        Self { variables, has_function: |_| false, call: |_, _| Err(CallError::new("that is not a function")) }
    }
}

/// An expression is parsed once, and can be evaluated with any values.
pub struct Expression {
    root: Node,
    environment: &'static Environment,
    /// Its value may change though its variables do not.
    pub reads_clock: bool,
}

/// Says why an expression gives no value.
#[derive(Debug, thiserror::Error)]
pub enum ExpressionError {
    #[error("{0}")]
    Syntax(String),
    /// The same expression may succeed with other values.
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
    pub fn parse(text: &str, environment: &'static Environment) -> Result<Self, ExpressionError> {
        parse::expression(text, environment).map_err(ExpressionError::Syntax)
    }

    pub fn evaluate(&self, variables: &Value) -> Result<Value, ExpressionError> {
        self.evaluate_within(variables, &Budget::new(usize::MAX))
    }

    /// For an expression that someone other than the administrator has written.
    pub fn evaluate_within(&self, variables: &Value, budget: &Budget) -> Result<Value, ExpressionError> {
        let scope = eval::Scope { environment: self.environment, variables, item: &Value::Null, budget };
        scope.owned(&self.root).map_err(ExpressionError::Evaluation)
    }
}
