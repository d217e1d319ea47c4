//! Python's Jinja, as dbt runs it, on minijinja. This layer knows nothing of projects or SQL.
//!
//! minijinja parses and executes; `rewrite` changes the tree in between, so that calls, lists and
//! arithmetic go through this module and behave as in Python.

mod adapt;
mod arguments;
mod blocks;
mod budget;
mod convert;
mod filters;
mod function;
mod macros;
mod marks;
mod output;
mod program;
pub mod python;
mod rewrite;
mod run;
mod site;
mod tags;

pub use arguments::Args;
pub use blocks::{Block, BlockKind, blocks};
pub use budget::Cost;
pub use convert::{from_json, from_value, to_json, to_value};
pub use function::{function, invoke, macro_function, module};
pub use macros::Macro;
pub use marks::Marked;
pub use minijinja::{Error, Value};
pub use program::Program;
pub use run::{Globals, Run, Undefined};
pub use tags::{argument_span, blank_tags, has_jinja, sole_expression, tag_texts};

use minijinja::ErrorKind;

use crate::diagnostic::Rule;

/// What an expression or a call in a template yields.
pub type Outcome = Result<Value, Error>;

/// An error in what a template does, reported at the call or expression that is running.
pub fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

/// Where a template's expressions and statements are, each with its delimiters.
pub fn tag_ranges(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    tags::code_tags(text).map(|tag| tag.range)
}

/// The rule under which one of minijinja's errors is reported.
fn rule_of(error: &Error) -> Rule {
    // minijinja has no kind of error for its limits on depth. Its version is pinned, and tests hold it to these words.
    const TOO_DEEP: [&str; 2] = ["template exceeds maximum recursion limits", "recursion limit exceeded"];

    if error.kind() == ErrorKind::OutOfFuel || error.detail().is_some_and(|detail| TOO_DEEP.contains(&detail)) {
        Rule::LIMIT_EXCEEDED
    } else {
        Rule::TEMPLATE_ERROR
    }
}

/// Python's `None`.
pub fn none() -> Value {
    Value::from(())
}
