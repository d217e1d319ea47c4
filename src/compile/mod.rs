//! The compiler proper: it renders a resolved model for the work that is due, checks the result, and makes a script.

mod analysed;
mod before_shadow;
mod builder;
mod custom_strategy;
mod data_tests;
mod dry_run;
mod event_time;
mod gates;
mod granting_hooks;
mod hook_objects;
mod hooks;
mod logic;
mod notices;
mod outputs;
mod query;
mod query_checks;
mod requests;
mod scans;
mod scratch;
mod script;
mod seed;
mod snapshot;
mod swap_hooks;
mod table_mentions;
mod tables_read;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use builder::Purpose;
pub use hooks::project_hook_statement;
pub use script::{Batch, BatchQuery, InputNote, Script};
pub use seed::SeedLoad;

use crate::diagnostic::{Diagnostic, Findings, Result, Rule};
use crate::graph::{Graph, Selection};
use crate::model::{self, Materialization, Nodes, Outputs, ResolvedNode, Rivals, RunHook};
use crate::plan::{self, Flags, Past, Presence, TableState, Work};
use crate::project::{Kind, NodeId, Project};
use crate::sql::Statement;
use crate::sync::ITEMS_IN_A_ROW;
use crate::template::Templates;
use crate::warehouse::{TemplateAccess, Warehouse};
use crate::window::Range;

/// The most batches that a run adds by itself, unless `max_gap_batches` says otherwise.
const GAP_BATCHES: u32 = 400;

/// What the command line asks of every model.
#[derive(Clone, Default)]
pub struct Options {
    /// Take every table to be absent.
    pub first_build: bool,
    pub shadow_swap: bool,
    pub allow_empty: bool,
    pub accept_gaps: bool,
    /// The command runs no test, but shows those that `mbc build` would use as gates.
    pub shows_gates: bool,
    /// `--event-time-start` and `--event-time-end`.
    pub bounds: Option<Range>,
    /// `compile --connect`: a connection that may only read.
    pub warehouse: Option<Arc<dyn Warehouse>>,
    /// The flags that end each command which is printed for the user to run, each after a space.
    pub target_flags: String,
}

pub struct Compiler {
    nodes: Nodes,
    pub options: Options,
    /// Each node's columns.
    outputs: Vec<OnceLock<Option<Outputs>>>,
    /// The hash of each model's own SQL and config.
    own_logic: Vec<OnceLock<String>>,
    gates: OnceLock<gates::Gates>,
}

/// Some nodes with their parents first.
pub struct Ordered {
    pub nodes: Vec<NodeId>,
    /// The error of each node that is part of a cycle, or that shares its relation with another.
    pub conflicts: HashMap<NodeId, Diagnostic>,
}

pub struct Compilation {
    /// The models that compiled, parents first.
    pub scripts: Vec<Script>,
    pub failed: usize,
    pub on_run_start: Vec<Statement>,
    pub on_run_end: Vec<Statement>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Compilation {
    pub fn scripts_of(&self, kind: Kind) -> impl Iterator<Item = &Script> {
        self.scripts
            .iter()
            .filter(move |script| script.node().declaration().kind == kind)
    }

    /// Adds the models of another project or lone file.
    pub fn absorb(&mut self, other: Self) {
        self.scripts.extend(other.scripts);
        self.failed += other.failed;
        self.on_run_start.extend(other.on_run_start);
        self.on_run_end.extend(other.on_run_end);
        self.diagnostics.extend(other.diagnostics);
    }
}

/// One model's part of a compilation.
struct Compiled {
    script: Option<Script>,
    findings: Vec<Diagnostic>,
}

impl Compiler {
    pub fn new(project: Project, options: Options) -> Arc<Self> {
        Arc::new(Self {
            outputs: project.ids().map(|_| OnceLock::new()).collect(),
            own_logic: project.ids().map(|_| OnceLock::new()).collect(),
            gates: OnceLock::new(),
            nodes: Nodes::new(project),
            options,
        })
    }

    pub fn project(&self) -> &Project {
        &self.nodes.templates.project
    }

    pub fn templates(&self) -> &Arc<Templates> {
        &self.nodes.templates
    }

    pub fn graph(&self) -> &Graph {
        &self.nodes.graph
    }

    pub fn node(&self, id: NodeId) -> &ResolvedNode {
        self.nodes.get(id)
    }

    /// Every node that a node reads, directly or through others.
    pub fn ancestors(&self, id: NodeId) -> BTreeSet<NodeId> {
        self.ancestors_through(id, |_| true)
    }

    /// The nodes that a node's query names, itself or in the ephemeral models that it reads.
    pub fn direct_inputs(&self, id: NodeId) -> BTreeSet<NodeId> {
        let ephemerals = self.ancestors_through(id, |node| node.is(Materialization::Ephemeral));
        let readers = ephemerals.into_iter().chain([id]);
        readers
            .flat_map(|reader| self.node(reader).parents.iter().copied())
            .collect()
    }

    /// The ancestors that pass a test, and that the node reads only through others which pass it.
    fn ancestors_through(&self, id: NodeId, passes: impl Fn(&ResolvedNode) -> bool) -> BTreeSet<NodeId> {
        let mut found = BTreeSet::new();
        let mut pending = vec![id];
        while let Some(reader) = pending.pop() {
            for &parent in &self.node(reader).parents {
                if passes(self.node(parent)) && found.insert(parent) {
                    pending.push(parent);
                }
            }
        }
        found
    }

    pub fn flags(&self) -> Flags {
        let project = self.project();
        Flags {
            now: project.invocation.now,
            full_refresh: project.invocation.full_refresh,
            bounds: self.options.bounds.or_else(|| dry_run::bounds(&project.invocation)),
            shadow_swap: self.options.shadow_swap,
            allow_empty: self.options.allow_empty,
            accept_gaps: self.options.accept_gaps,
            max_gap_batches: project.settings.max_gap_batches.unwrap_or(GAP_BATCHES),
        }
    }

    /// The command that runs a model, and those that read it, with some flags. Each flag starts with a space.
    pub fn command(&self, id: NodeId, flags: &str) -> String {
        let children = if self.graph().children(id).is_empty() { "" } else { "+" };
        format!(
            "mbc run {}{children}{flags}{}",
            self.selector(id),
            self.options.target_flags
        )
    }

    /// The commands that rebuild a model and then run its children, which a rebuild might rob of their history.
    pub fn full_refresh_commands(&self, id: NodeId) -> Vec<String> {
        let mut commands = vec![format!(
            "mbc run {} --full-refresh{}",
            self.selector(id),
            self.options.target_flags
        )];
        if !self.graph().children(id).is_empty() {
            commands.push(self.command(id, ""));
        }
        commands
    }

    fn selector(&self, id: NodeId) -> String {
        let node = self.project().node(id);
        let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        if self.project().is_lone_file {
            quoted(&node.location.display().to_string())
        } else {
            format!("-s {}", quoted(&node.versioned_name()))
        }
    }

    pub fn order(&self, selected: &[NodeId], rivals: Rivals) -> Ordered {
        let order = self.graph().order(selected);
        let mut conflicts = model::clashes(&self.nodes, selected, rivals);
        conflicts.extend(order.cycles);
        Ordered {
            nodes: order.nodes,
            conflicts,
        }
    }

    /// The script for some work, which `plan::work_due` has decided. `None` if `findings` gets an error.
    pub fn script_for(
        self: &Arc<Self>,
        id: NodeId,
        work: Work,
        purpose: Purpose,
        access: Option<TemplateAccess>,
        findings: &mut Findings,
    ) -> Option<Script> {
        builder::build(self, id, work, purpose, access, findings)
    }

    /// Whether a model's config could be read. If not, `findings` gets the reason.
    pub fn readable_model(self: &Arc<Self>, id: NodeId, findings: &mut Findings) -> Option<&model::Model> {
        let node = self.node(id);
        if let Some(error) = node.template_error() {
            findings.push(builder::root_cause(self, id, error));
            return None;
        }
        if node.model().is_none() {
            findings.0.extend(node.faults.iter().cloned());
        }
        node.model()
    }

    /// The script of a model whose table is not looked at. The table is taken to exist, unless the flags say otherwise.
    pub fn assumed_script(self: &Arc<Self>, id: NodeId, purpose: Purpose, findings: &mut Findings) -> Option<Script> {
        let model = self.readable_model(id, findings)?;
        let presence = if self.options.first_build {
            Presence::Absent
        } else {
            Presence::Present
        };
        let work = plan::work_due(model, &self.flags(), &TableState::new(presence), &Past::default());

        let read_only = self.options.warehouse.clone();
        let access = read_only.map(|warehouse| TemplateAccess {
            for_loads: warehouse.clone(),
            for_looks: warehouse,
        });
        self.script_for(id, work, purpose, access, findings)
    }

    /// What is wrong with `on-run-start` and `on-run-end`, as far as that shows with no run.
    pub fn check_project_hooks(self: &Arc<Self>, findings: &mut Findings) {
        for moment in [RunHook::Start, RunHook::End] {
            hooks::printed_project_hooks(self, moment, findings);
        }
    }

    /// Compiles the selected models for printing. `script_of` makes each one's script.
    pub fn compile(
        self: &Arc<Self>,
        selection: &Selection,
        script_of: impl Fn(NodeId, &mut Findings) -> Option<Script> + Sync,
    ) -> Result<Compilation> {
        let mut findings = Findings(self.project().problems.clone());
        let selected = self.graph().select(selection, &mut findings.0)?;
        self.templates().select(&selected);
        if self.options.shows_gates {
            self.choose_gates_of_build(selection)?;
        }
        let is_connected = self.options.warehouse.is_some();
        let order = self.order(&selected, if is_connected { Rivals::All } else { Rivals::Likely });

        let compile_model = |id: &NodeId| {
            let mut findings = Findings(Vec::from_iter(order.conflicts.get(id).cloned()));
            let script = script_of(*id, &mut findings);
            for finding in &mut findings.0 {
                finding.model = Some(self.project().node(*id).name.clone());
                if script.is_none() && self.node(*id).is(Materialization::Snapshot) {
                    snapshot::excuse(finding);
                }
            }
            Compiled {
                script,
                findings: findings.0,
            }
        };
        // There is one connection, and a question to it may take several statements.
        let mut models: Vec<Compiled> = if is_connected {
            order.nodes.iter().map(compile_model).collect()
        } else {
            order
                .nodes
                .par_iter()
                .with_max_len(ITEMS_IN_A_ROW)
                .map(compile_model)
                .collect()
        };

        let mut failed = 0;
        for model in &mut models {
            if model.script.is_none() && model.findings.iter().any(Diagnostic::is_error) {
                failed += 1;
            }
            findings.0.append(&mut model.findings);
        }
        let scripts = models.into_iter().filter_map(|model| model.script).collect();
        findings.0.extend(self.project().catalog_problem());

        Ok(Compilation {
            failed,
            scripts,
            on_run_start: hooks::printed_project_hooks(self, RunHook::Start, &mut findings),
            on_run_end: hooks::printed_project_hooks(self, RunHook::End, &mut findings),
            diagnostics: findings.0,
        })
    }
}

/// Says each thing once, however many models it concerns. A macro's fault is told apart by its caller.
pub fn distinct(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    // These are the same wherever they are found.
    const OF_THE_PROJECT: [Rule; 2] = [Rule::IGNORED_CONFIG, Rule::MISSING_PACKAGE];
    // These are the same for every model that leads to their place.
    const OF_A_PLACE: [Rule; 4] = [
        Rule::INVALID_YAML,
        Rule::UNREADABLE_FILE,
        Rule::DEPENDENCY_CYCLE,
        Rule::TEMPLATE_WARNING,
    ];

    let mut seen = HashSet::new();
    diagnostics.retain(|diagnostic| {
        let mut place = None;
        let mut model = None;
        if !OF_THE_PROJECT.contains(&diagnostic.rule) {
            place = diagnostic
                .span
                .as_ref()
                .map(|span| (span.file.path.clone(), span.range()));
            if !OF_A_PLACE.contains(&diagnostic.rule) {
                model = diagnostic.model.clone();
            }
        }
        seen.insert((diagnostic.rule, diagnostic.message.clone(), place, model))
    });
    diagnostics
}
