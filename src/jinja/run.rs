//! One render: its names, its call stack, its budget, and how it ends early.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, ErrorKind, State, UndefinedBehavior, machinery};

use super::budget::{Budget, too_much_work};
use super::program::Program;
use super::{Args, Error, Outcome, Value, fault, filters, output};
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::limits;
use crate::source::Span;
use crate::sync::locked;

/// The names that a template can use beside its own variables.
pub trait Globals: Send + Sync {
    fn get(self: Arc<Self>, name: &str) -> Option<Value>;

    /// What a call to an undefined name yields, where that is not an error.
    fn stand_in(&self, _name: &str, _args: &Args) -> Option<Value> {
        None
    }

    /// A better message than "undefined" for a name that a template called.
    fn explain_missing(&self, _name: &str) -> Option<Diagnostic> {
        None
    }
}

/// How a render treats an undefined value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Undefined {
    /// dbt's first pass: an undefined value absorbs any attribute, index or call.
    Absorbs,
    /// It prints as nothing, and using it further is an error.
    Prints,
}

/// Why a template is ending early. minijinja can only be left by an error, so the reason is kept beside it.
enum Exit {
    /// A macro called `return`.
    Returned(Value),
    Failed(Diagnostic),
}

/// One render of a template, with all the macros that it calls.
pub struct Run {
    pub(super) globals: Arc<dyn Globals>,
    pub(super) undefined: Undefined,
    /// The calls in progress, outermost first.
    calls: Mutex<Vec<Span>>,
    exit: Mutex<Option<Exit>>,
    pub(super) budget: Budget,
}

/// The variables that a macro's body starts with.
#[derive(Default)]
pub(super) struct Locals {
    /// Of two with one name, the first counts.
    pub variables: Vec<(&'static str, Value)>,
    /// The parameters for which the caller passed nothing.
    pub omitted: Vec<&'static str>,
}

/// The variable through which a [`Frame`] is found. No template can spell it.
const FRAME: &str = "\0";

impl Run {
    pub fn new(globals: Arc<dyn Globals>, undefined: Undefined) -> Arc<Self> {
        Self::with_budget(globals, undefined, 1)
    }

    /// A render that may take `factor` times the usual number of steps, and do that much more work.
    pub fn with_budget(globals: Arc<dyn Globals>, undefined: Undefined, factor: u64) -> Arc<Self> {
        Arc::new(Self {
            globals,
            undefined,
            calls: Mutex::default(),
            exit: Mutex::default(),
            budget: Budget::new(factor),
        })
    }

    pub fn undefined(&self) -> Undefined {
        self.undefined
    }

    /// Renders a whole template.
    pub fn render(self: &Arc<Self>, program: &Program) -> Result<String> {
        self.finish(self.nested(program))
    }

    /// Runs a template for the value that it returns.
    pub fn evaluate(self: &Arc<Self>, program: &Program) -> Result<Value> {
        self.finish(self.value_of(program))
    }

    /// Calls a macro or function from outside any template.
    pub fn call(self: &Arc<Self>, callee: &Value, args: Args) -> Result<Value> {
        self.finish(super::invoke(self, callee, args))
    }

    /// Turns the error that ended the render into the diagnostic that was recorded for it.
    fn finish<T>(&self, result: std::result::Result<T, Error>) -> Result<T> {
        result.map_err(|error| match locked(&self.exit).take() {
            Some(Exit::Failed(diagnostic)) => diagnostic,
            _ => Diagnostic::error(Rule::TEMPLATE_ERROR, describe(&error)),
        })
    }

    /// Renders a template in the middle of another, such as the value of a var.
    pub fn nested(self: &Arc<Self>, program: &Program) -> std::result::Result<String, Error> {
        Ok(self.value_of(program)?.to_string())
    }

    /// Runs a whole template. What it returns is weighed, so the caller may walk it.
    pub fn value_of(self: &Arc<Self>, program: &Program) -> Outcome {
        let value = self.execute(program, Locals::default())?;
        if value.as_object().is_some() {
            self.weigh(&value).map_err(|error| self.blame_program(error, program))?;
        }
        Ok(value)
    }

    /// Runs a body to its end, for its text, or to a `return`, for its value.
    pub(super) fn execute(self: &Arc<Self>, program: &Program, locals: Locals) -> Outcome {
        // minijinja panics on a few things that Python refuses too, such as `loop.cycle()`.
        let ended = limits::contained(|| self.print(program, locals)).unwrap_or_else(|reason| {
            let message = format!("the template engine cannot evaluate this: {reason}");
            Err(self.fail(Diagnostic::error(Rule::TEMPLATE_ERROR, message)))
        });

        match ended {
            Ok(text) => Ok(text.into()),
            Err(error) => match self.take_returned() {
                Some(value) => Ok(value),
                None => Err(self.blame_program(error, program)),
            },
        }
    }

    /// Has minijinja run a body, and returns what it printed.
    fn print(self: &Arc<Self>, program: &Program, locals: Locals) -> std::result::Result<String, Error> {
        static NO_BLOCKS: BTreeMap<&str, machinery::Instructions<'static>> = BTreeMap::new();

        let frame = Arc::new(Frame {
            run: self.clone(),
            locals,
            fuel_counted: 0.into(),
        });
        let mut text = String::new();
        let (_, state) = machinery::eval(
            environment(self.undefined),
            &program.instructions,
            Value::from_dyn_object(frame.clone()),
            &NO_BLOCKS,
            &mut machinery::make_string_output(&mut text),
            AutoEscape::None,
        )?;

        frame.count_fuel(&state)?;
        self.check_length(text.len())?;
        self.count_bytes(text.len() as u64)?;
        Ok(text)
    }

    /// The value of the `return` that is ending the running macro, if one is.
    fn take_returned(&self) -> Option<Value> {
        match locked(&self.exit).take_if(|exit| matches!(exit, Exit::Returned(_))) {
            Some(Exit::Returned(value)) => Some(value),
            _ => None,
        }
    }

    fn blame_program(&self, error: Error, program: &Program) -> Error {
        let span = program.origin.span_of_error(&error);
        self.place_failure(&span);
        self.blame(error, &span)
    }

    /// Ends the macro that is running, with a value.
    pub fn leave_with(&self, value: Value) -> Error {
        *locked(&self.exit) = Some(Exit::Returned(value));
        Error::from(ErrorKind::InvalidOperation)
    }

    /// Ends the render. A diagnostic with no place of its own is put at the call that is running.
    pub fn fail(&self, diagnostic: Diagnostic) -> Error {
        let error = fault(diagnostic.message.clone());
        locked(&self.exit).get_or_insert(Exit::Failed(self.locate(diagnostic)));
        error
    }

    /// Adds the running calls to a diagnostic, innermost first.
    pub fn locate(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        let calls = locked(&self.calls);
        for call in calls.iter().rev() {
            let Some(span) = &diagnostic.span else {
                diagnostic.span = Some(call.clone());
                continue;
            };

            // A call around the diagnostic's own place tells nothing new, and nor does a recursive one.
            let encloses = call.file.path == span.file.path && call.range().contains(&span.range().start);
            let is_listed = diagnostic.related.iter().any(|(listed, _)| listed == call);
            if !encloses && !is_listed {
                diagnostic = diagnostic.related(call, "called from here");
            }
        }
        diagnostic
    }

    /// Gives an error its place, unless the render is already ending.
    pub(super) fn blame(&self, error: Error, span: &Span) -> Error {
        if locked(&self.exit).is_some() {
            return error;
        }

        let message = match error.kind() {
            ErrorKind::UndefinedError => format!("`{}` uses a value that is undefined", span.text().trim()),
            _ => describe(&error),
        };
        self.fail(Diagnostic::error(super::rule_of(&error), message).at(span))
    }

    pub(super) fn call_depth(&self) -> usize {
        locked(&self.calls).len()
    }

    /// The innermost call that is running.
    pub fn current_call(&self) -> Option<Span> {
        locked(&self.calls).last().cloned()
    }

    /// The call, in the template being rendered, that led to whatever is running.
    pub fn outermost_call(&self) -> Option<Span> {
        locked(&self.calls).first().cloned()
    }

    /// Makes the call that is written at `span`, with it on the stack of calls.
    pub(super) fn within(&self, span: &Span, call: impl FnOnce() -> Outcome) -> Outcome {
        let depth = {
            let mut calls = locked(&self.calls);
            calls.push(span.clone());
            calls.len()
        };

        let result = if depth > limits::CALL_DEPTH {
            Err(self.over_limit(format!("macros call each other more than {} deep", limits::CALL_DEPTH)))
        } else {
            self.step()
                .and_then(|()| call())
                .map_err(|error| self.blame(error, span))
        };

        locked(&self.calls).pop();
        result
    }

    /// Ends the render because it has passed a limit.
    pub(super) fn over_limit(&self, message: String) -> Error {
        let diagnostic = self.locate(Diagnostic::error(Rule::LIMIT_EXCEEDED, message));
        *locked(&self.exit) = Some(Exit::Failed(diagnostic));
        Error::from(ErrorKind::InvalidOperation)
    }

    /// Gives the render's failure a place if it has none, as when a limit is passed outside any call.
    pub(super) fn place_failure(&self, span: &Span) {
        if let Some(Exit::Failed(diagnostic)) = &mut *locked(&self.exit) {
            diagnostic.span.get_or_insert_with(|| span.clone());
        }
    }
}

/// The message for one of minijinja's errors.
fn describe(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::InvalidOperation | ErrorKind::OutOfFuel, Some(detail)) => detail.to_owned(),
        (ErrorKind::OutOfFuel, _) => too_much_work(limits::TEMPLATE_WORK),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}

/// One running body, in which minijinja looks up names: first its locals, and then the run's globals.
pub(super) struct Frame {
    pub run: Arc<Run>,
    pub locals: Locals,
    /// The part of the body's fuel that has been added to the render's work.
    fuel_counted: AtomicU64,
}

impl Frame {
    /// The frame of the body that is running.
    pub fn of(state: &State) -> std::result::Result<Arc<Self>, Error> {
        state
            .lookup(FRAME)
            .and_then(|frame| frame.downcast_object())
            .ok_or_else(|| fault("no template is running"))
    }

    /// minijinja gives each body a full tank. This adds what the body has used to the whole render's work.
    pub fn count_fuel(&self, state: &State) -> std::result::Result<(), Error> {
        let used = state.fuel_levels().map_or(0, |(used, _)| used);
        let counted = self.fuel_counted.swap(used, Ordering::Relaxed);
        self.run.work(used.saturating_sub(counted))
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<context>")
    }
}

impl Object for Frame {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if name == FRAME {
            return Some(Value::from_dyn_object(self.clone()));
        }
        match self.locals.variables.iter().find(|(local, _)| *local == name) {
            Some((_, value)) => Some(value.clone()),
            None => self.run.globals.clone().get(name),
        }
    }
}

fn environment(undefined: Undefined) -> &'static Environment<'static> {
    fn build(behavior: UndefinedBehavior) -> Environment<'static> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(behavior);
        environment.set_debug(false);
        environment.set_fuel(Some(limits::TEMPLATE_WORK));
        environment.set_formatter(output::print);
        filters::register(&mut environment);
        environment
    }

    static ABSORBING: LazyLock<Environment<'static>> = LazyLock::new(|| build(UndefinedBehavior::Chainable));
    static PRINTING: LazyLock<Environment<'static>> = LazyLock::new(|| build(UndefinedBehavior::Lenient));
    match undefined {
        Undefined::Absorbs => &ABSORBING,
        Undefined::Prints => &PRINTING,
    }
}
