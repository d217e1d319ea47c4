//! What happens at the places where a rewritten template calls back into mbc.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ValueKind};
use minijinja::{ErrorKind, State};

use super::budget::is_small;
use super::function::call_from_template;
use super::macros::Definition;
use super::python::{self, Comparison, Operator};
use super::run::{Frame, Run, Undefined};
use super::{Args, Error, Outcome, Value};
use crate::diagnostic::{Diagnostic, Rule};
use crate::source::Span;

/// What a [`Site`] does with the values that it is called with.
pub(super) enum Action {
    /// Calls the first value with the others.
    Call,
    /// Calls a method of the first value with the others.
    Method(&'static str),
    /// Calls `values` on the first value. It may leave out those whose attributes are not the other values.
    Search(Vec<String>),
    Operate(Operator),
    Negate,
    /// Compares each value with the next, as in `a < b <= c`.
    Compare(Vec<Comparison>),
    /// Readies a sequence for a filter that compares its items.
    Sortable,
    /// Makes a list from a tuple of its items.
    List,
    /// Makes a dict from a tuple in which keys and values alternate.
    Dict,
    /// Counts a tuple that the template has made.
    Tuple,
    /// Makes a value mutable before it is given a name.
    Own,
    /// Yields the items that a loop runs over.
    Iterate,
    /// Weighs a value that is about to be walked, or to outlive a loop's turn.
    Weigh,
    /// Counts a loop's turn.
    Turn,
    /// Drops the value of a `do` statement.
    Discard,
    /// Tells whether the macro's caller left this parameter out.
    IsOmitted(&'static str),
    /// Makes a nested macro callable, with the values of the variables that it reads.
    Close(Arc<Definition>),
}

/// One place in a template, and what the rewritten template does there.
pub(super) struct Site {
    pub action: Action,
    pub span: Span,
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.span)
    }
}

impl Object for Site {
    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, values: &[Value]) -> Outcome {
        if let Some(value) = self.act_freely(values) {
            return Ok(value);
        }
        let frame = Frame::of(state)?;
        let result = frame.count_fuel(state).and_then(|()| self.act(&frame, state, values));
        result.map_err(|error| {
            frame.run.place_failure(&self.span);
            frame.run.blame(error, &self.span)
        })
    }
}

/// Methods that do not look inside the items of their list or dict, so that it need not be weighed.
const SHALLOW_METHODS: [&str; 11] = [
    "append",
    "extend",
    "get",
    "update",
    "setdefault",
    "pop",
    "insert",
    "__setitem__",
    "items",
    "keys",
    "values",
];

impl Site {
    /// Does what cannot fail and costs next to nothing. Finding the running frame would take longer than that.
    fn act_freely(&self, values: &[Value]) -> Option<Value> {
        match (&self.action, values) {
            (Action::Compare(comparisons), [left, right]) if is_small(left) && is_small(right) => match comparisons[..]
            {
                [Comparison::Equal] => Some((left == right).into()),
                [Comparison::NotEqual] => Some((left != right).into()),
                _ => None,
            },
            // Text, or a mutable list or dict, was paid for when it was made. Another name for it costs nothing.
            (Action::Own, [value]) if value.as_object().is_none() || python::is_mutable(value) => Some(value.clone()),
            (Action::Discard, _) => Some(Value::UNDEFINED),
            _ => None,
        }
    }

    fn act(&self, frame: &Frame, state: &mut State, values: &[Value]) -> Outcome {
        let run = &frame.run;
        match (&self.action, values) {
            (Action::Call, [callee, arguments @ ..]) => {
                run.within(&self.span, || self.call_value(run, state, callee, arguments))
            }
            (Action::Method(name), [subject, arguments @ ..]) => {
                run.within(&self.span, || self.call_method(run, state, subject, name, arguments))
            }
            (Action::Search(attributes), [dict, wanted @ ..]) => run.within(&self.span, || {
                let Some(found) = python::search(dict, attributes, wanted) else {
                    return self.call_method(run, state, dict, "values", &[]);
                };
                run.count_copy(found.len())?;
                Ok(python::list(found))
            }),
            (Action::Operate(operator), [left, right]) => python::operate(run, *operator, left, right),
            (Action::Negate, [value]) => python::negate(run, value),
            (Action::Compare(comparisons), operands) => {
                for (comparison, pair) in comparisons.iter().zip(operands.windows(2)) {
                    // A comparison walks no further than its smaller side. A search in text prints what it seeks.
                    let is_search = matches!(comparison, Comparison::In | Comparison::NotIn);
                    if is_search || !is_small(&pair[1]) {
                        run.weigh(&pair[0])?;
                    }
                    if !comparison.holds(run, state, &pair[0], &pair[1])? {
                        return Ok(false.into());
                    }
                }
                Ok(true.into())
            }
            (Action::Sortable, [sequence]) => python::sortable(&run.weighed(sequence.clone())?),
            (Action::List, [items]) => Ok(python::list(literal_items(run, items)?)),
            (Action::Dict, [items]) => {
                let mut entries = Vec::new();
                for pair in literal_items(run, items)?.chunks_exact(2) {
                    // Hashing a key walks it.
                    run.weigh(&pair[0])?;
                    entries.push((pair[0].clone(), pair[1].clone()));
                }
                Ok(python::dict(entries))
            }
            (Action::Tuple, [tuple]) => {
                run.step()?;
                Ok(tuple.clone())
            }
            (Action::Own, [value]) => run.weighed(python::own(value)),
            (Action::Weigh, [value]) => run.weighed(value.clone()),
            (Action::Iterate, [value]) => python::loop_items(value),
            (Action::Turn, _) => {
                run.step()?;
                Ok(Value::UNDEFINED)
            }
            (Action::IsOmitted(name), _) => Ok(Value::from(frame.locals.omitted.contains(name))),
            (Action::Close(definition), captured) => Ok(definition.close(captured)),
            _ => Ok(Value::UNDEFINED),
        }
    }

    fn call_value(&self, run: &Arc<Run>, state: &mut State, callee: &Value, arguments: &[Value]) -> Outcome {
        if callee.is_undefined() {
            return self.call_undefined(run, arguments);
        }
        if let Some(result) = call_from_template(run, callee, arguments) {
            return result;
        }

        // The callee is one of minijinja's own, such as `range`.
        run.weigh_each(arguments)?;
        run.weighed(callee.call(state, arguments)?)
    }

    fn call_method(
        &self,
        run: &Arc<Run>,
        state: &mut State,
        subject: &Value,
        name: &str,
        arguments: &[Value],
    ) -> Outcome {
        if subject.is_undefined() {
            return self.call_undefined(run, arguments);
        }

        // A plain object, such as a package, has none of Python's methods.
        if subject.kind() != ValueKind::Plain {
            let is_shallow = SHALLOW_METHODS.contains(&name);
            if !is_shallow {
                run.weigh(subject)?;
            }
            run.weigh_each(arguments)?;
            if let Some(result) = python::method(run, state, subject, name, arguments)? {
                return if is_shallow { Ok(result) } else { run.weighed(result) };
            }
        }

        if let Ok(member) = subject.get_attr(name)
            && !member.is_undefined()
        {
            return self.call_value(run, state, &member, arguments);
        }

        // What is left are the methods of minijinja's own objects, such as `loop.cycle`.
        match Value::call_method(subject, state, name, arguments) {
            Err(error) if error.kind() == ErrorKind::UnknownMethod => self.call_undefined(run, arguments),
            result => run.weighed(result?),
        }
    }

    fn call_undefined(&self, run: &Run, arguments: &[Value]) -> Outcome {
        if run.undefined == Undefined::Absorbs {
            return Ok(Value::UNDEFINED);
        }

        let name = self.callee_name();
        run.weigh_each(arguments)?;
        if let Some(value) = run.globals.stand_in(&name, &Args::unpack(arguments)) {
            return Ok(value);
        }

        let diagnostic = run.globals.explain_missing(&name).unwrap_or_else(|| {
            let message = format!("`{name}` is undefined, so it cannot be called");
            Diagnostic::error(Rule::TEMPLATE_ERROR, message)
        });
        Err(run.fail(diagnostic))
    }

    /// The callee as written, such as `dbt_utils.star`, or `ref(...).include` for the method of a call's result.
    fn callee_name(&self) -> String {
        // In a quoted YAML value, the span may be the whole value, with its quote and its braces.
        let before_arguments = self.span.text().split('(').next().unwrap_or_default();
        let callee = before_arguments.rsplit("{{").next().unwrap_or_default().trim();
        match self.action {
            Action::Method(method) if !callee.ends_with(method) => format!("{callee}(...).{method}"),
            _ => callee.to_owned(),
        }
    }
}

/// The items of a list or dict that is written out in the template, each made mutable.
fn literal_items(run: &Run, tuple: &Value) -> Result<Vec<Value>, Error> {
    run.step()?;
    Ok(python::items(tuple)?.iter().map(python::own).collect())
}
