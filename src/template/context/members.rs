//! The value of each name that dbt's context supplies.

use std::sync::Arc;

use super::{Context, FROZEN_INVOCATION_ID, ReadReference};
use crate::data::{Data, Datum};
use crate::diagnostic::{Diagnostic, Rule};
use crate::dialects::Call;
use crate::jinja::{self, Args, Outcome, Program, Run, Value, fault, function, has_jinja, module, none, python};
use crate::project;
use crate::sync::thread_label;
use crate::template::dispatch::AllNames;
use crate::template::node_config::Form;
use crate::template::reads::ClockCall;
use crate::template::references::Reference;
use crate::template::relation::Relation;
use crate::template::{
    Clock, Fact, adapter, config_object, filter_marks, generic_test, graph, live, naming, node_view, resource_view,
    run_summary, runtime_config, unprovided,
};
use crate::window::UtcTime;

impl Context {
    /// The names that dbt itself supplies. A project's macro can hide one, but not from `builtins`.
    pub(super) fn builtin(self: &Arc<Self>, name: &str) -> Option<Value> {
        let this = self.clone();
        let value = match name {
            "ref" => module(move |member| this.resolver_member(member, Reference::to_model)),
            "source" => module(move |member| this.resolver_member(member, Reference::to_source)),
            "var" => module(move |member| this.var_member(member)),
            "config" => module(move |member| config_object::member(&this, member)),
            "this" => self.this().or_else(|| self.relation_of_hook())?.into(),
            "target" => self
                .target
                .get_or_init(|| jinja::to_value(&self.project().target.values))
                .clone(),
            "execute" => (!self.is_first_pass()).into(),
            "model" | "env" => self.model()?,
            "graph" => self.graph(),
            "sql" | "compiled_code" => self.compiled_code().into(),
            "defer_relation" => none(),
            "sql_now" => self.dialect().call(&Call::of("current_timestamp", []))?.into(),
            "schema" => match self.own_relation() {
                Some(relation) => relation.name.schema.into(),
                None => self.project().target.schema.clone().into(),
            },
            "database" => match self.own_relation() {
                Some(relation) => relation.name.database.into(),
                None => self.project().target.database.clone().into(),
            },
            "project_name" => self.project().packages[project::ROOT].name.as_str().into(),
            "selected_resources" => self.selected_resources(),
            "pre_hooks" => config_object::setting(self, "pre_hook")?,
            "post_hooks" => config_object::setting(self, "post_hook")?,
            "column" => adapter::api(self, "Column")?,
            "validation" | "context_macro_stack" | "_sql_results" => unprovided::attribute(self, name.to_owned()),
            "log" => function(move |_, args| this.log(&args, args.flag(1, "info"))),
            "print" => function(move |_, args| this.log(&args, true)),
            "thread_id" => self.thread_id().into(),
            "adapter" => module(move |member| match member {
                "dispatch" => adapter::member(&this, member),
                _ => this.varying(adapter::member(&this, member)),
            }),
            "api" => module(move |member| adapter::api(&this, member)),
            "exceptions" => module(move |member| Some(this.exception(member))),
            "builtins" => module(move |member| this.builtin(member)),
            "context" => python::lazy_dict(AllNames(this)),
            generic_test::ENTRY_POINT => function(move |run, _| generic_test::call(&this, run)),
            "render" => function(|run, args| render_string(run, &args)),
            "modules" => project::modules(move |run| this.wall_time(run)),
            "run_started_at" => python::utc_datetime(self.start_time()),
            "invocation_id" => self.invocation_id().into(),
            "dbt_invocation_start_time" => function(move |_, _| Ok(this.dialect().timestamp(this.start_time()).into())),
            "store_result" | "store_raw_result" => function(move |_, args| live::store_result(&this, &args)),
            "load_result" => function(move |_, args| {
                let name = args.text(0, "name")?;
                Ok(this.record().results.get(&name).cloned().unwrap_or_else(none))
            }),
            "results" | "schemas" | "database_schemas" if self.node.is_none() => self.run_summary(name),
            _ => return self.project().invocation.library(name),
        };
        Some(value)
    }

    fn clock(&self, fact: Fact) -> Clock {
        self.read(fact).map_or(Clock::Command, |situation| situation.clock)
    }

    pub fn wall_time(&self, run: &Run) -> UtcTime {
        if let (Some(call), Some(in_model)) = (run.current_call(), run.outermost_call()) {
            self.record().reads.clock_calls.push(ClockCall { call, in_model });
        }
        self.clock(Fact::WallClock)
            .wall_time()
            .unwrap_or(self.project().invocation.now)
    }

    fn start_time(&self) -> UtcTime {
        self.clock(Fact::Invocation)
            .start_time()
            .unwrap_or(self.project().invocation.now)
    }

    fn invocation_id(&self) -> &str {
        match self.clock(Fact::Invocation) {
            Clock::FrozenAt(_) => FROZEN_INVOCATION_ID,
            Clock::Command | Clock::WallClockAt(_) => &self.project().invocation.id,
        }
    }

    /// `ref` and `source` are objects in dbt, through which packages reach the project's settings.
    fn resolver_member(self: &Arc<Self>, member: &str, read: ReadReference) -> Option<Value> {
        let this = self.clone();
        match member {
            "__call__" => Some(function(move |run, args| this.refer(run, read(run, &args)?))),
            "config" => Some(runtime_config::of_project(self)),
            "model" => self.model(),
            _ => None,
        }
    }

    pub fn model(self: &Arc<Self>) -> Option<Value> {
        // In the first pass the config is still changing.
        if self.is_first_pass() {
            return node_view::current(self, Form::SparseDict);
        }
        self.model
            .get_or_init(|| node_view::current(self, Form::SparseDict))
            .clone()
    }

    /// Makes `model` the node that dbt has for one of the project's own hooks.
    pub fn stand_for_hook(&self, text: &Data) {
        let operations = resource_view::operations(self.project());
        let own = operations.iter().find(|operation| operation.text.span == text.span);
        self.model.get_or_init(|| own.map(resource_view::Operation::view));
    }

    /// dbt gives a project's hook a `this` too, which names no table.
    fn relation_of_hook(self: &Arc<Self>) -> Option<Relation> {
        let name = self.model()?.get_attr("alias").ok()?.to_string();
        Some(Relation::named(self, naming::plain(self.project(), None, &name)))
    }

    pub fn compiled_code(&self) -> Option<Arc<str>> {
        self.request.as_ref()?.query.clone()
    }

    /// As in dbt, it is empty in the first pass. Offline, what a template changes in it lasts for one render.
    fn graph(&self) -> Value {
        if self.is_first_pass() {
            return self.graph.get_or_init(|| python::record([])).clone();
        }
        self.note(Fact::Warehouse);
        let graph = match self.warehouse {
            Some(_) => &self.templates.shared_graph,
            None => &self.graph,
        };
        graph.get_or_init(|| graph::new(&self.templates)).clone()
    }

    /// A hook that a run checks offline lacks what earlier hooks have put in `graph`, so its fault proves nothing.
    pub fn excuse(&self, error: Diagnostic) -> Diagnostic {
        let lacks_notes = self.graph.get().is_some() && self.templates.shared_graph.get().is_some();
        if !lacks_notes {
            return error;
        }
        Diagnostic::error(
            Rule::NEEDS_WAREHOUSE,
            "this needs what earlier hooks have put in `graph`",
        )
    }

    fn selected_resources(&self) -> Value {
        let is_shown = self
            .read(Fact::Selection)
            .is_some_and(|situation| situation.sees_selection);
        let selected = self.templates.selected.get().filter(|_| is_shown);
        let ids = selected.into_iter().flatten();
        python::list(ids.map(|id| self.project().unique_id(*id).into()))
    }

    /// Only a render that is loaded or run shows its lines, so a run renders the template again for them.
    fn log(&self, args: &Args, is_shown: bool) -> Outcome {
        if is_shown {
            self.show(&args.text(0, "msg")?);
        }
        Ok("".into())
    }

    pub fn show(&self, message: &str) {
        self.note(Fact::Warehouse);
        if let Some(warehouse) = self.warehouse() {
            warehouse.show(&filter_marks::remove(message));
        }
    }

    /// Packages keep a note in `graph` for each thread.
    fn thread_id(&self) -> String {
        self.note(Fact::Warehouse);
        match self.warehouse {
            Some(_) => thread_label(),
            None => "MainThread".to_owned(),
        }
    }

    /// What a finished run tells `on-run-end` hooks.
    fn run_summary(self: &Arc<Self>, name: &str) -> Value {
        if let (Some(request), Some(_)) = (&self.request, &self.warehouse) {
            let summarise = match name {
                "results" => run_summary::results,
                "schemas" => run_summary::schemas,
                _ => run_summary::database_schemas,
            };
            return summarise(&self.templates, &request.results);
        }
        let error = Diagnostic::error(
            Rule::NEEDS_WAREHOUSE,
            format!("`{name}` is known only when a run has ended"),
        );
        self.record().unanswered.get_or_insert(error);
        python::list([])
    }

    fn var_member(self: &Arc<Self>, member: &str) -> Option<Value> {
        let this = self.clone();
        let scopes = self.project().var_scopes(self.package);
        match member {
            "__call__" => Some(function(move |run, args| this.var(run, &scopes, args))),
            "has_var" => Some(function(move |_, args| {
                let name = args.text(0, "var_name")?;
                let is_set = scopes
                    .iter()
                    .filter_map(Data::as_map)
                    .any(|scope| scope.contains_key(&name));
                this.record().reads.note_var(name);
                Ok(is_set.into())
            })),
            _ => None,
        }
    }

    fn var(&self, run: &Arc<Run>, scopes: &[Data], mut args: Args) -> Outcome {
        let name = args.text(0, "var_name")?;
        self.record().reads.note_var(name);

        // As in dbt, a var that is not set is no error until the second pass.
        if self.is_first_pass() && args.passed(1, "default").is_none() {
            args.named.insert("default".to_owned(), none());
        }
        project::variable(run, scopes, &args, |declared| match &declared.value {
            Datum::Text(text) if has_jinja(text) => {
                let program = self.templates.snippet(declared).map_err(|error| run.fail(error))?;
                Ok(run.nested(&program)?.into())
            }
            _ => Ok(jinja::to_value(declared)),
        })
    }

    /// `exceptions.warn` records a warning. Every other member of `exceptions` raises an error.
    fn exception(self: &Arc<Self>, name: &str) -> Value {
        let this = self.clone();
        let name = name.to_owned();
        function(move |run, args| {
            let message = match args.passed(0, "msg") {
                Some(message) => filter_marks::remove(message.to_string().trim()),
                None => name.replace('_', " "),
            };
            if name != "warn" {
                return Err(fault(message));
            }

            let warning = run.locate(Diagnostic::warning(Rule::TEMPLATE_WARNING, message));
            let warnings = &mut this.record().warnings;
            if warnings.iter().all(|known| known.span != warning.span) {
                warnings.push(warning);
            }
            Ok("".into())
        })
    }
}

/// dbt's `render`, which runs a string as a template.
fn render_string(run: &Arc<Run>, args: &Args) -> Outcome {
    let call = run.current_call().ok_or_else(|| fault("`render` needs a template"))?;
    let text = args.text(0, "string")?;
    run.work(text.len() as u64)?;

    let program = Program::compile(&text, &call).map_err(|error| run.fail(error))?;
    Ok(run.nested(&program)?.into())
}
