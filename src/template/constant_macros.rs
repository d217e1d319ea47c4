//! Remembers what a macro returns for some arguments, if that is the same for every model.
//!
//! Projects keep their settings in such macros, and build them anew at each use. One public project does so some
//! two hundred times in each render of each model. Other macros write the same SQL for the same columns in many models.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use minijinja::value::ValueKind;

use super::Reads;
use super::context::Context;
use crate::jinja::python::{self, Frozen};
use crate::jinja::{Args, Macro, Outcome, Run, Undefined, Value};
use crate::project::PackageId;

/// The names of dbt's context that mean the same in every render of one pass over one package, and that do nothing
/// but give a value. A macro reaches the rest of the context only through its names, so this list decides all.
pub(super) const CONSTANT_NAMES: [&str; 22] = [
    // Of its members, only `dispatch` counts as constant.
    "adapter",
    "context",
    "dbt_version",
    "dict",
    "diff_of_two_dicts",
    "env_var",
    "execute",
    "flags",
    "fromjson",
    "fromyaml",
    "local_md5",
    "namespace",
    "project_name",
    "return",
    "set",
    "set_strict",
    "target",
    "tojson",
    "toyaml",
    "var",
    "zip",
    "zip_strict",
];

/// How many calls with arguments are remembered for one macro. A loop may make any number, all different.
const MOST_CALLS: usize = 256;
/// The most items in a list, and the most bytes in a text, that a remembered call takes or gives.
const MOST_ITEMS: usize = 256;
const MOST_BYTES: usize = 16 << 10;

/// All but its arguments that a constant macro's result depends on.
#[derive(PartialEq, Eq, Hash)]
struct Callee {
    macro_address: usize,
    /// The package of the node that is rendered, which decides what its vars and macros are.
    package: PackageId,
    /// Some names, such as `results`, are defined only where no node is rendered.
    has_node: bool,
    is_first_pass: bool,
    undefined: Undefined,
}

/// An argument that means the same in any render. Unlike template values, `1` and `true` are not equal here.
#[derive(PartialEq, Eq, Hash)]
enum Literal {
    None,
    Bool(bool),
    Integer(i64),
    Text(String),
    List(Vec<Literal>),
}

impl Literal {
    fn of(value: &Value) -> Option<Self> {
        if !python::is_list(value) {
            return Self::of_scalar(value);
        }
        if value.len()? > MOST_ITEMS {
            return None;
        }
        let items = python::items(value).ok()?;
        items.iter().map(Self::of_scalar).collect::<Option<_>>().map(Self::List)
    }

    fn of_scalar(value: &Value) -> Option<Self> {
        match value.kind() {
            _ if value.as_object().is_some() || value.is_safe() => None,
            ValueKind::None => Some(Self::None),
            ValueKind::Bool => Some(Self::Bool(value.is_true())),
            ValueKind::Number if value.is_integer() => value.as_i64().map(Self::Integer),
            ValueKind::String if is_short_scalar(value) => value.as_str().map(|text| Self::Text(text.to_owned())),
            _ => None,
        }
    }
}

fn is_short_scalar(value: &Value) -> bool {
    value.as_object().is_none() && value.as_str().is_none_or(|text| text.len() <= MOST_BYTES)
}

#[derive(PartialEq, Eq, Hash)]
struct Arguments {
    positional: Vec<Literal>,
    named: Vec<(String, Literal)>,
}

impl Arguments {
    /// `None` unless each is a literal.
    fn of(args: &Args) -> Option<Self> {
        let named = |(name, value): (&String, &Value)| Some((name.clone(), Literal::of(value)?));
        Some(Self {
            positional: args.positional.iter().map(Literal::of).collect::<Option<_>>()?,
            named: args.named.iter().map(named).collect::<Option<_>>()?,
        })
    }

    fn is_empty(&self) -> bool {
        self.positional.is_empty() && self.named.is_empty()
    }
}

struct Constant {
    value: Frozen,
    /// The macros and vars that it came from, which count for each model that uses it.
    reads: Arc<Reads>,
}

/// Each call of one macro that has been tried. It has `None` if its result belongs to one render.
type Calls = HashMap<Arguments, Option<Arc<Constant>>>;

#[derive(Default)]
pub(super) struct ConstantMacros(RwLock<HashMap<Callee, Calls>>);

/// What earlier calls tell of one.
enum Known {
    Constant(Arc<Constant>),
    MustRun,
    Untried,
}

impl ConstantMacros {
    fn find(&self, callee: &Callee, arguments: &Arguments) -> Known {
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let Some(calls) = all.get(callee) else {
            return Known::Untried;
        };
        match calls.get(arguments) {
            Some(Some(constant)) => Known::Constant(constant.clone()),
            None if calls.len() < MOST_CALLS || arguments.is_empty() => Known::Untried,
            _ => Known::MustRun,
        }
    }

    fn keep(&self, callee: Callee, arguments: Arguments, constant: Option<Arc<Constant>>) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.entry(callee).or_default().insert(arguments, constant);
    }
}

impl Context {
    /// Calls a macro, unless an earlier call has given its result.
    pub(super) fn call_macro(&self, run: &Arc<Run>, called: &Arc<Macro>, args: Args) -> Outcome {
        let Some(arguments) = Arguments::of(&args) else {
            return called.call(run, args);
        };
        let callee = Callee {
            macro_address: Arc::as_ptr(called).addr(),
            package: self.package,
            has_node: self.node.is_some(),
            is_first_pass: self.is_first_pass(),
            undefined: run.undefined(),
        };

        let remembered = &self.templates.constant_macros;
        match remembered.find(&callee, &arguments) {
            Known::MustRun => called.call(run, args),
            _ if self.has_changed_target() => called.call(run, args),
            Known::Constant(constant) => {
                self.record().reads.include(&constant.reads);
                constant.value.thaw(run)
            }
            Known::Untried => {
                let (outcome, constant) = self.try_as_constant(run, called, &args, &arguments);
                remembered.keep(callee, arguments, constant);
                outcome
            }
        }
    }

    /// `before` are the `args` as they are now.
    fn try_as_constant(
        &self,
        run: &Arc<Run>,
        called: &Macro,
        args: &Args,
        before: &Arguments,
    ) -> (Outcome, Option<Arc<Constant>>) {
        let earlier_reads = self.take_reads();
        let earlier_lookups = self.varying_lookups.load(Ordering::Relaxed);
        let outcome = called.call(run, args.clone());

        let reads = Arc::new(std::mem::replace(&mut self.record().reads, earlier_reads));
        self.record().reads.include(&reads);

        // A macro may change a list that it is given, or return one that its caller holds too.
        let spares_arguments = |result| is_short_scalar(result) && Arguments::of(args).as_ref() == Some(before);
        let is_constant = self.varying_lookups.load(Ordering::Relaxed) == earlier_lookups
            && reads.facts.is_empty()
            && !self.has_changed_target();
        let value = match &outcome {
            Ok(value) if is_constant && (before.is_empty() || spares_arguments(value)) => Frozen::of(run, value),
            _ => None,
        };
        (outcome, value.map(|value| Arc::new(Constant { value, reads })))
    }
}
