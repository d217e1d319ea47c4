//! dbt's context for templates, and the two passes over a model.
//!
//! The first pass, with `execute` false, runs once for each node that the command needs. The second renders the SQL
//! for one [`Request`], and records what the template read. A later request gets the same render, unless it differs
//! in something that was read.

mod adapter;
mod builtins;
mod cache;
mod column;
mod config_object;
mod constant_macros;
mod context;
mod custom_strategy;
mod date_macros;
mod dispatch;
mod filter_marks;
mod first_pass;
mod foreign_keys;
mod generic_test;
mod graph;
mod literal_arguments;
mod live;
mod manifest_entry;
mod materialization;
mod metric_view;
mod naming;
mod node_config;
mod node_properties;
mod node_view;
mod python_model;
mod query_result;
mod reads;
mod references;
mod relation;
mod rendered;
mod request;
mod resource_view;
mod run_summary;
mod runtime_config;
mod stand_in;
mod table_macros;
mod unprovided;
mod uses;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

pub use cache::Render;
pub use column::KnownColumn;
pub use custom_strategy::CustomLoad;
pub use first_pass::Parsed;
pub use materialization::Materialization;
pub use naming::cte;
pub use reads::{ClockCall, Fact, Facts, Reads};
pub use references::Reference;
pub use rendered::{Input, Rendered, RenderedText};
pub use request::{Answers, Candidate, Clock, Mention, MissingMacros, OwnTable, Request, Situation, Upstream};
pub use run_summary::NodeResult;
pub use stand_in::StandIn;
pub use uses::{Uses, UsesIndex};

use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::jinja::{Program, Run, Undefined, Value, has_jinja};
use crate::limits;
use crate::project::{NodeId, PackageId, Project};
use crate::sync::locked;
use cache::RenderCache;
use context::{Context, Inputs};

/// A piece of Jinja in a config or a var, and where it is written.
#[derive(PartialEq, Eq, Hash)]
struct SnippetKey {
    text: String,
    path: String,
    offset: usize,
}

/// A project, with what its templates have been found to say so far.
pub struct Templates {
    pub project: Project,
    parsed: Vec<OnceLock<Box<Parsed>>>,
    renders: Vec<RenderCache>,
    graph: graph::GraphIndex,
    /// The `graph` of every render that has a connection, in which packages keep notes from one hook to the next.
    shared_graph: OnceLock<Value>,
    /// The nodes that the command has selected.
    selected: OnceLock<Vec<NodeId>>,
    constant_macros: constant_macros::ConstantMacros,
    /// The names, less their prefix, of the macros that `adapter.dispatch` may find.
    implemented: OnceLock<foldhash::HashSet<String>>,
    /// The entries of `target`, as no template has changed them.
    target_entries: OnceLock<Vec<(Value, Value)>>,
    /// Hooks and vars, compiled once.
    snippets: Mutex<HashMap<SnippetKey, Result<Arc<Program>>>>,
}

impl Templates {
    pub fn new(project: Project) -> Arc<Self> {
        Arc::new(Self {
            parsed: project.ids().map(|_| OnceLock::new()).collect(),
            renders: project.ids().map(|_| RenderCache::default()).collect(),
            graph: graph::GraphIndex::default(),
            shared_graph: OnceLock::new(),
            selected: OnceLock::new(),
            constant_macros: Default::default(),
            implemented: OnceLock::new(),
            target_entries: OnceLock::new(),
            snippets: Mutex::default(),
            project,
        })
    }

    pub fn parsed(self: &Arc<Self>, id: NodeId) -> &Parsed {
        self.parsed[id.0].get_or_init(|| Box::new(first_pass::parse(self, id)))
    }

    /// Tells templates what the command has selected, for `selected_resources`.
    pub fn select(&self, nodes: &[NodeId]) {
        self.selected.get_or_init(|| nodes.to_vec());
    }

    /// A model's SELECT. The template runs only if no earlier render serves the request.
    pub fn render(self: &Arc<Self>, id: NodeId, request: &Request) -> Render {
        let cache = &self.renders[id.0];
        if let Some(earlier) = cache.find(request) {
            return earlier;
        }
        // Two threads may both do this work, since waiting for each other could deadlock on a cycle of refs.
        cache.keep(request, self.run_template(id, request))
    }

    fn run_template(self: &Arc<Self>, id: NodeId, request: &Request) -> Render {
        let parsed = self.parsed(id);
        let Some(program) = &parsed.program else {
            let not_sql = || Diagnostic::error(Rule::TEMPLATE_ERROR, "this is not a SQL model");
            return Render {
                outcome: Err(parsed.error.clone().unwrap_or_else(not_sql)),
                reads: Arc::default(),
            };
        };

        let package = self.project.node(id).package;
        let context = Context::second_pass(self, Some(id), package, request, Inputs::Filtered);
        let output = Run::new(context.clone(), Undefined::Prints).render(program);

        let reads = Arc::new(context.take_reads());
        let outcome = output.map_err(filter_marks::remove_from_error).and_then(|output| {
            let sql = program.unmark(&output);
            Ok(Arc::new(Rendered::new(
                self.project.dialect(),
                sql,
                context.finish()?,
                reads.clone(),
            )))
        });
        Render { outcome, reads }
    }

    /// Renders a model's hook or header, or with no model one of a package's `on-run` hooks.
    pub fn render_text(
        self: &Arc<Self>,
        text: &Data,
        model: Option<NodeId>,
        package: PackageId,
        request: &Request,
    ) -> Result<RenderedText> {
        if !text.as_str().is_some_and(has_jinja) {
            return Ok(RenderedText {
                text: text.to_text().unwrap_or_default(),
                facts: Facts::default(),
            });
        }

        let context = Context::second_pass(self, model, package, request, Inputs::Whole);
        let program = self.snippet(text)?;
        if model.is_none() {
            context.stand_for_hook(text);
        }
        let output = Run::with_budget(context.clone(), Undefined::Prints, limits::HOOK_FACTOR).render(&program);

        let facts = context.take_reads().facts;
        // Any other fault may only follow from an answer that was lacking.
        context.finish()?;
        let text = output.map_err(|error| context.excuse(error))?;
        Ok(RenderedText { text, facts })
    }

    fn snippet(&self, written: &Data) -> Result<Arc<Program>> {
        let key = SnippetKey {
            text: written.to_text().unwrap_or_default(),
            path: written.span.file.path.clone(),
            offset: written.span.range().start,
        };
        let compile = |key: &SnippetKey| Program::compile(&key.text, &written.span).map(Arc::new);
        locked(&self.snippets).entry(key).or_insert_with_key(compile).clone()
    }
}
