//! Remembers what a macro returns for some arguments, if that is the same for every model.
//!
//! Projects keep their settings in such macros, and build them anew at each use. One public project does so some
//! two hundred times in each render of each model. Other macros write the same SQL for the same columns in many models.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

use super::Reads;
use super::context::Context;
use super::literal_arguments::LiteralArguments;
use crate::jinja::python::Frozen;
use crate::jinja::{Args, Cost, Macro, Outcome, Run, Undefined, Value};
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
/// The longest text that is remembered as the result of such a call.
const RESULT_BYTES: usize = 16 << 10;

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

struct Constant {
    value: Frozen,
    /// The macros and vars that it came from, which count for each model that uses it.
    reads: Arc<Reads>,
    /// What each use counts for against the limits. Settings, which take no arguments, are free once they are built.
    cost: Option<Cost>,
}

/// Each call of one macro that has been tried. It has `None` if its result belongs to one render.
type Calls = HashMap<LiteralArguments, Option<Arc<Constant>>>;

#[derive(Default)]
pub(super) struct ConstantMacros(RwLock<HashMap<Callee, Calls>>);

/// What earlier calls tell of one.
enum Known {
    Constant(Arc<Constant>),
    MustRun,
    Untried,
}

impl ConstantMacros {
    fn find(&self, callee: &Callee, arguments: &LiteralArguments) -> Known {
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

    fn keep(&self, callee: Callee, arguments: LiteralArguments, constant: Option<Arc<Constant>>) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.entry(callee).or_default().insert(arguments, constant);
    }
}

impl Context {
    /// Calls a macro, unless an earlier call has given its result.
    pub(super) fn call_macro(&self, run: &Arc<Run>, called: &Arc<Macro>, args: Args) -> Outcome {
        let Some(arguments) = LiteralArguments::of(&args) else {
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
            Known::Constant(constant) if constant.cost.is_some_and(|cost| !run.pay_again(cost)) => {
                called.call(run, args)
            }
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

    /// Runs a macro, and says whether its result can serve again. `before` is the key of the `args` before the call.
    fn try_as_constant(
        &self,
        run: &Arc<Run>,
        called: &Macro,
        args: &Args,
        before: &LiteralArguments,
    ) -> (Outcome, Option<Arc<Constant>>) {
        let earlier_reads = self.take_reads();
        let earlier_lookups = self.varying_lookups.load(Ordering::Relaxed);
        let (outcome, cost) = run.costed(|| called.call(run, args.clone()));

        let reads = Arc::new(std::mem::replace(&mut self.record().reads, earlier_reads));
        self.record().reads.include(&reads);

        // A macro may change a list that it is given, or return one that its caller holds too.
        let spares_arguments = |result| is_short_scalar(result) && LiteralArguments::of(args).as_ref() == Some(before);
        let is_constant = self.varying_lookups.load(Ordering::Relaxed) == earlier_lookups
            && reads.facts.is_empty()
            && !self.has_changed_target();
        let value = match &outcome {
            Ok(value) if is_constant && (before.is_empty() || spares_arguments(value)) => Frozen::of(run, value),
            _ => None,
        };
        let cost = if before.is_empty() { None } else { Some(cost) };
        (outcome, value.map(|value| Arc::new(Constant { value, reads, cost })))
    }
}

fn is_short_scalar(value: &Value) -> bool {
    value.as_object().is_none() && value.as_str().is_none_or(|text| text.len() <= RESULT_BYTES)
}
