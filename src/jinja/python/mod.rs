//! The Python values that dbt's templates lean on.

mod collection_methods;
mod collections;
mod comparisons;
mod datetime_module;
mod decimal;
mod durations;
mod format;
mod frozen;
mod itertools;
mod json;
mod lazy_dict;
mod moment;
mod operators;
mod regex;
mod regex_match;
mod regex_syntax;
mod sets;
mod text;
mod zones;

use std::sync::Arc;

use minijinja::{ErrorKind, State};

pub use collection_methods::dict_arguments;
pub use collections::{
    dict, entries, is_data, is_list, is_mutable, items, keyword_dict, list, loop_items, own, record,
};
pub use comparisons::{Comparison, is_number, sortable};
pub use datetime_module::datetime_module;
pub use decimal::Decimal;
pub use frozen::Frozen;
pub use itertools::itertools_module;
pub use json::json;
pub use lazy_dict::{Entries, lazy_dict, search};
pub use moment::{iso_moment, utc_datetime, yaml_timestamp};
pub use operators::{Operator, integer, negate, operate};
pub use regex::re_module;
pub use sets::set;
pub use text::{join, text_method};
pub use zones::pytz_module;

use super::{Args, Error, Run, Value};

/// What a method returns, or `None` if the value has no method of that name.
type MethodOutcome = Result<Option<Value>, Error>;

/// Calls a method of a string, list or dict.
pub(super) fn method(
    run: &Arc<Run>,
    state: &mut State,
    subject: &Value,
    name: &str,
    values: &[Value],
) -> MethodOutcome {
    let args = Args::unpack(values);
    let Some(text) = subject.as_str() else {
        return collection_methods::method(run, subject, name, &args);
    };

    if name == "format" {
        return format::braces(run, text, args).map(Some);
    }
    if let Some(result) = text_method(run, text, name, &args)? {
        return Ok(Some(result));
    }
    match minijinja_contrib::pycompat::unknown_method_callback(state, subject, name, &args.pack()) {
        Ok(result) => Ok(Some(own(&result))),
        Err(error) if error.kind() == ErrorKind::UnknownMethod => Ok(None),
        Err(error) => Err(error),
    }
}
