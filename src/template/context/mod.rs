//! The names that a model's template sees, and the record of what it did with them.

mod members;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use super::constant_macros::CONSTANT_NAMES;
use super::references::Reference;
use super::relation::Relation;
use super::{Fact, Input, Mention, Reads, Request, Situation, Templates, builtins, filter_marks, naming};
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::dialects::Engine;
use crate::jinja::{self, Args, Error, Globals, Outcome, Run, Value, fault, none, python};
use crate::project::{self, Config, NodeId, PackageId, Project};
use crate::sql::TableName;
use crate::sync::locked;
use crate::warehouse::Warehouse;
use crate::window::Window;

/// What `invocation_id` gives while the clock is frozen.
const FROZEN_INVOCATION_ID: &str = "00000000-0000-4000-8000-000000000000";

type ReadReference = fn(&Run, &Args) -> std::result::Result<Reference, Error>;

/// What a template has done so far.
#[derive(Default)]
pub(super) struct Record {
    /// In the first pass, the config so far.
    pub config: Config,
    /// In a naming macro, the parts of the node's table that are decided so far.
    pub table_so_far: Option<TableName>,
    pub references: Vec<Reference>,
    pub inputs: Vec<Input>,
    pub reads: Reads,
    pub header: Option<String>,
    pub configured_header: Option<String>,
    /// What `statement` has stored for `load_result`.
    pub results: HashMap<String, Value>,
    pub stand_ins: Vec<super::StandIn>,
    pub warnings: Vec<Diagnostic>,
    /// A question that only the warehouse can answer, asked where no error could be raised.
    pub unanswered: Option<Diagnostic>,
}

/// How `ref` and `source` print in a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inputs {
    /// As the batch's window of each input that has an event time. So it is in a model's SELECT.
    Filtered,
    /// As plain names. So it is in hooks.
    Whole,
}

pub(super) struct Context {
    pub templates: Arc<Templates>,
    pub node: Option<NodeId>,
    pub package: PackageId,
    /// `None` in the first pass. Its connection is kept apart.
    pub request: Option<Request>,
    /// A relation that a template leaves in `graph` outlives its render, and must not keep a connection from the pool.
    warehouse: Option<Weak<dyn Warehouse>>,
    pub inputs: Inputs,
    record: Mutex<Record>,
    target: OnceLock<Value>,
    model: OnceLock<Option<Value>>,
    graph: OnceLock<Value>,
    /// How often the template has looked up a name that is not among the [`CONSTANT_NAMES`].
    pub varying_lookups: AtomicUsize,
}

impl Context {
    fn new(templates: &Arc<Templates>, node: Option<NodeId>, package: PackageId) -> Self {
        Self {
            templates: templates.clone(),
            node,
            package,
            request: None,
            warehouse: None,
            inputs: Inputs::Whole,
            record: Mutex::default(),
            target: OnceLock::new(),
            model: OnceLock::new(),
            graph: OnceLock::new(),
            varying_lookups: AtomicUsize::new(0),
        }
    }

    pub fn first_pass(templates: &Arc<Templates>, id: NodeId, config: Config) -> Arc<Self> {
        let context = Self::new(templates, Some(id), templates.project.node(id).package);
        context.record().config = config;
        Arc::new(context)
    }

    /// For Jinja that belongs to no node, such as what an exposure depends on.
    pub fn first_pass_in(templates: &Arc<Templates>, package: PackageId) -> Arc<Self> {
        Arc::new(Self::new(templates, None, package))
    }

    pub fn second_pass(
        templates: &Arc<Templates>,
        node: Option<NodeId>,
        package: PackageId,
        request: &Request,
        inputs: Inputs,
    ) -> Arc<Self> {
        Arc::new(Self {
            request: Some(request.clone().with_warehouse(None)),
            warehouse: request.warehouse.as_ref().map(Arc::downgrade),
            inputs,
            ..Self::new(templates, node, package)
        })
    }

    /// The request's connection. `None` offline.
    pub fn warehouse(&self) -> Option<Arc<dyn Warehouse>> {
        self.warehouse.as_ref()?.upgrade()
    }

    pub fn project(&self) -> &Project {
        &self.templates.project
    }

    pub fn dialect(&self) -> Engine {
        self.project().dialect()
    }

    pub fn is_first_pass(&self) -> bool {
        self.request.is_none()
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        locked(&self.record)
    }

    /// Records that the template depends on a fact.
    pub fn note(&self, fact: Fact) {
        self.record().reads.facts.insert(fact);
    }

    /// The situation, for reading one fact from it. `None` in the first pass.
    ///
    /// Whatever a template learns of its situation must come through here, or a render would be reused wrongly.
    pub fn read(&self, fact: Fact) -> Option<&Situation> {
        self.note(fact);
        Some(&self.request.as_ref()?.situation)
    }

    /// Passes on a part of the context that may differ between two renders, and counts it.
    pub fn varying(&self, found: Option<Value>) -> Option<Value> {
        if found.is_some() {
            self.varying_lookups.fetch_add(1, Ordering::Relaxed);
        }
        found
    }

    /// `target` is a dict, which a template can change for the rest of its render.
    pub fn has_changed_target(&self) -> bool {
        let Some(seen) = self.target.get() else {
            return false;
        };
        let unchanged = || python::entries(&jinja::to_value(&self.project().target.values));
        python::entries(seen) != *self.templates.target_entries.get_or_init(unchanged)
    }

    pub fn take_references(&self) -> Vec<Reference> {
        std::mem::take(&mut self.record().references)
    }

    pub fn take_reads(&self) -> Reads {
        std::mem::take(&mut self.record().reads)
    }

    pub fn finish(&self) -> Result<Record> {
        let record = std::mem::take(&mut *self.record());
        match record.unanswered {
            Some(error) => Err(error),
            None => Ok(record),
        }
    }

    /// The config so far in the first pass, and the whole of it in the second.
    pub fn config(&self) -> Config {
        match self.node {
            Some(id) if !self.is_first_pass() => self.templates.parsed(id).config.clone(),
            _ => self.record().config.clone(),
        }
    }

    /// Whether the template is rendered for one batch of a microbatch model.
    pub fn has_batch(&self) -> bool {
        self.request
            .as_ref()
            .is_some_and(|request| request.situation.window.is_some())
    }

    /// The batch's window.
    pub fn window(&self) -> Option<Window> {
        if !self.has_batch() {
            return None;
        }
        self.read(Fact::Batch)?.window
    }

    /// The model's own relation, under its real name.
    pub fn own_relation(self: &Arc<Self>) -> Option<Relation> {
        let id = self.node?;
        if self.is_first_pass() {
            let table = naming::default_table(self.project(), self.project().node(id));
            return Some(Relation::named(self, table));
        }
        Some(Relation::of_node(self, id))
    }

    /// `this`, which prints as the shadow while one is being built.
    pub fn this(self: &Arc<Self>) -> Option<Relation> {
        let relation = self.own_relation()?;
        let Some(situation) = self.read(Fact::This) else {
            return Some(relation);
        };

        let printed = situation.building.as_ref().map(|table| self.dialect().table(table));
        Some(Relation {
            printed,
            is_this: true,
            ..relation
        })
    }

    /// SQL that the template hands out, as a query or a header, with the batch's filter on each input.
    pub fn outgoing_sql(&self, run: &Run, marked: &str) -> std::result::Result<String, Error> {
        let inputs = self.record().inputs.clone();
        let (bare, slots) = filter_marks::split(self.dialect(), marked, &inputs);
        let (Some(model), Some(request)) = (self.node, &self.request) else {
            return Ok(bare);
        };

        let mut sql = String::new();
        let mut copied = 0;
        for slot in slots {
            self.note(Fact::Batch);
            let mention = Mention {
                input: &inputs[slot.input],
                relation: &bare[slot.range.clone()],
                needs_alias: slot.needs_alias,
            };
            let connected = request.clone().with_warehouse(self.warehouse());
            let filtered = request.upstream.clone().rows_in_batch(model, mention, &connected);

            sql.push_str(&bare[copied..slot.range.start]);
            sql.push_str(&filtered.map_err(|error| run.fail(error))?);
            copied = slot.range.end;
        }
        Ok(sql + &bare[copied..])
    }

    /// Ends the second pass. The first gets `none`, as it does in dbt.
    pub fn needs_warehouse(&self, run: &Run, what: &str) -> Outcome {
        if self.is_first_pass() {
            return Ok(none());
        }
        self.note(Fact::Warehouse);

        if self.warehouse.is_some() {
            return Err(fault(format!("this needs {what}, which mbc cannot ask for")));
        }
        Err(run.fail(unanswerable(run, what)))
    }
}

/// The error for something that only a live warehouse could tell, put at the model's own call.
pub(super) fn unanswerable(run: &Run, what: &str) -> Diagnostic {
    let error = Diagnostic::error(
        Rule::NEEDS_WAREHOUSE,
        format!("this needs {what}, which only the warehouse can give"),
    )
    .help("mbc compiles offline and invents no data; add --connect to let it ask, or pass the answer in as a var");

    match (run.outermost_call(), run.current_call()) {
        (Some(outer), Some(inner)) if outer.file.path != inner.file.path => {
            error.at(&outer).related(&inner, "it is asked for here")
        }
        _ => error,
    }
}

impl Globals for Context {
    fn get(self: Arc<Self>, name: &str) -> Option<Value> {
        let builtin = || match self.builtin(name) {
            found if CONSTANT_NAMES.contains(&name) => found,
            found => self.varying(found),
        };
        self.visible_macro(name)
            .or_else(builtin)
            .or_else(|| self.namespace(name))
            .or_else(|| builtins::dispatching(&self, name))
    }

    fn stand_in(&self, name: &str, args: &Args) -> Option<Value> {
        self.stand_in_for(name, args)
    }

    fn explain_missing(&self, name: &str) -> Option<Diagnostic> {
        project::missing_database(name).or_else(|| self.explain_missing_macro(name))
    }
}
