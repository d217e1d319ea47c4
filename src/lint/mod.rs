//! Finds what would make a rerun differ, or increments and batches differ from one full build.

mod affected;
mod analyzed_model;
pub mod baseline;
mod callers;
mod column_names;
mod declared;
mod edits;
mod first_build;
mod grain;
mod insight;
mod keys;
mod levels;
mod lineage;
mod margin;
mod per_value;
mod query;
mod ref_scan;
mod repeats;
mod rule_context;
mod rules;
mod slice;
mod through_views;
mod time;
mod validation;
mod violation;
mod volatile;
mod waivers;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

pub use affected::affected;
pub use declared::keys as declared_keys;
pub use insight::Insight;
pub use levels::Levels;
pub use rules::Definition;

use crate::compile::{self, Compiler, Purpose};
use crate::diagnostic::{Diagnostic, Findings, Result, Rule, Severity};
use crate::humanize::count;
use crate::model::{Materialization, Rivals};
use crate::project::NodeId;
use crate::sync::ITEMS_IN_A_ROW;
use analyzed_model::AnalyzedModel;
use declared::ColumnNames;
use repeats::Repeats;
use rule_context::RuleContext;
use violation::Violation;
use waivers::Waivers;

/// A `not-checked` hint names this many of the models that it is about.
const SHOWN_MODELS: usize = 3;

/// Every rule, those of `compile` included.
pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    rules::ALL.iter().chain(validation::ALL)
}

pub fn definition(name: &str) -> Result<&'static Definition> {
    definitions().find(|known| known.rule.0 == name).ok_or_else(|| {
        Diagnostic::usage(format!("there is no rule named `{name}`"))
            .help("`mbc explain` lists the rules")
            .suggest(name, definitions().map(|known| known.rule.0))
    })
}

/// Whether a function may give the time, or a new value on each call.
pub fn is_volatile(name: &str) -> bool {
    time::is_clock_name(name) || ["age", "unix_timestamp"].contains(&name) || rules::RANDOM_FUNCTIONS.contains(&name)
}

/// How much of a project is linted. That decides whether a waiver in a view can be known to be unused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LintScope {
    /// Every model that reads one of the linted views is linted too.
    Project,
    /// A model that is not linted may read one of the views, and need its waivers.
    Models,
}

/// Runs the rules on a project's models, and keeps what several models share.
pub struct Linter {
    compiler: Arc<Compiler>,
    levels: Levels,
    /// Each view's SELECT, by node. Every model that reads the view looks at it.
    views: Vec<OnceLock<Arc<AnalyzedModel>>>,
    /// Each node's unique keys.
    keys: Vec<OnceLock<Vec<ColumnNames>>>,
}

/// What was found in some models, and why the rules could not see all of them.
#[derive(Default)]
struct Checked {
    violations: Vec<Violation>,
    /// What `compile` would report.
    faults: Vec<Diagnostic>,
    /// What kept SQL from the rules, such as a missing package.
    obstacles: Vec<Diagnostic>,
    /// The models and views whose SQL every rule has seen.
    seen: HashSet<NodeId>,
}

/// What the rules found in one model, before waivers and levels apply.
pub struct Review(Vec<Violation>);

impl Checked {
    fn absorb(&mut self, other: Self) {
        self.violations.extend(other.violations);
        self.faults.extend(other.faults);
        self.obstacles.extend(other.obstacles);
        self.seen.extend(other.seen);
    }

    fn attribute_to(&mut self, model: &str) {
        let violations = self.violations.iter_mut().map(|violation| &mut violation.diagnostic);
        for diagnostic in violations.chain(&mut self.faults).chain(&mut self.obstacles) {
            diagnostic.model = Some(model.to_owned());
        }
    }
}

impl Linter {
    pub fn new(compiler: &Arc<Compiler>) -> Result<Self> {
        let project = compiler.project();
        Ok(Self {
            compiler: compiler.clone(),
            levels: Levels::of(project)?,
            views: project.ids().map(|_| OnceLock::new()).collect(),
            keys: project.ids().map(|_| OnceLock::new()).collect(),
        })
    }

    /// Everything about these models: what `compile` would report, what the rules find, and faulty waivers.
    pub fn lint(&self, models: &[NodeId], lint_scope: LintScope) -> Vec<Diagnostic> {
        let project = self.compiler.project();
        let mut all = Checked::default();
        for problem in &project.problems {
            if !validation::is_obstacle(problem) {
                all.faults.push(validation::softened(problem.clone()));
            }
        }

        let order = self.compiler.order(models, Rivals::Likely);
        let check = |id: &NodeId| self.validate_and_check(*id, order.conflicts.get(id));
        let nodes = order.nodes.par_iter().with_max_len(ITEMS_IN_A_ROW);
        for checked in nodes.map(check).collect::<Vec<_>>() {
            all.absorb(checked);
        }

        let mut found = distinct_violations(all.violations);
        found.extend(compile::distinct(all.faults).into_iter().map(Violation::from));
        let mut waivers = Waivers::default();
        waivers.apply(&mut found);
        let mut found = one_for_each_missing_node(found);

        // One file may hold several snapshots.
        let mut files = HashSet::new();
        for id in models {
            let Ok(code) = project.node(*id).code() else {
                continue;
            };
            if !files.insert(&code.file.path) {
                continue;
            }
            found.extend(waivers.unknown(&code.file));

            // A view's waiver may serve a model that is not being linted.
            let has_all_readers = lint_scope == LintScope::Project || self.is_incremental(*id);
            if has_all_readers && all.seen.contains(id) {
                found.extend(waivers.unused(&code.file));
            }
        }

        found.extend(not_checked(all.obstacles));
        self.levels.apply(found)
    }

    /// Runs the rules on a model. Just after it is compiled, its thread still has its parsed SQL, so this costs least.
    pub fn review(&self, id: NodeId) -> Review {
        let mut checked = self.check(id);
        checked.attribute_to(&self.compiler.project().node(id).name);
        Review(checked.violations)
    }

    /// What `compile` shows of the rules' findings: no hints, and no errors but those that mbc.yml asks for.
    pub fn warnings(&self, reviews: impl Iterator<Item = Review>) -> Vec<Diagnostic> {
        let mut found: Vec<Violation> = reviews.flat_map(|review| review.0).collect();
        Waivers::default().apply(&mut found);
        for violation in &mut found {
            violation.diagnostic.severity = violation.diagnostic.severity.min(Severity::Warning);
        }

        let mut shown = self.levels.apply(found);
        shown.retain(|found| found.severity > Severity::Hint);
        shown
    }

    pub fn levels(&self) -> &Levels {
        &self.levels
    }

    /// Whether the node is one that a project's own materialization or strategy may be meant to build.
    fn may_be_custom(&self, id: NodeId) -> bool {
        let materialization = self.compiler.node(id).materialization();
        materialization.is_none_or(|known| known == Materialization::Snapshot)
    }

    /// Whether a model's file is empty or holds only comments, as one does that is yet to be written.
    fn is_placeholder(&self, id: NodeId) -> bool {
        let project = self.compiler.project();
        let syntax = project.dialect().traits().syntax;
        let code = project.node(id).code();
        code.is_ok_and(|code| syntax.code(code.text()).next().is_none())
    }

    fn is_incremental(&self, id: NodeId) -> bool {
        self.compiler.node(id).is(Materialization::Incremental)
    }

    /// Compiles a model and runs the rules on it. `conflict` is its error from ordering the models, such as a cycle.
    fn validate_and_check(&self, id: NodeId, conflict: Option<&Diagnostic>) -> Checked {
        let mut findings = Findings(Vec::from_iter(conflict.cloned()));
        self.compiler.assumed_script(id, Purpose::Print, &mut findings);

        let mut checked = self.check(id);
        let is_seen = checked.seen.contains(&id);
        for mut finding in findings.0 {
            if finding.rule == Rule::MICROBATCH_UNIQUE_KEY {
                finding.fix = edits::key_for_dbt_only(self.compiler.node(id), &finding);
            }

            // mbc cannot build a model with a materialization of the project's own, but dbt can.
            if finding.rule == Rule::UNSUPPORTED_STRATEGY && self.may_be_custom(id) {
                finding.severity = Severity::Hint;
            }

            if finding.rule == Rule::INVALID_QUERY && self.is_placeholder(id) {
                finding.severity = Severity::Hint;
            }

            // The rules can read a model that `compile` cannot, if all that it lacks is the answer of a query.
            let is_overcome = is_seen && finding.rule == Rule::NEEDS_WAREHOUSE;
            if !validation::is_obstacle(&finding) {
                checked.faults.push(validation::softened(finding));
            } else if self.is_incremental(id) && !is_overcome {
                checked.obstacles.push(finding);
            }
        }
        checked.attribute_to(&self.compiler.project().node(id).name);
        checked
    }

    /// Runs every rule on a model. They apply only to incremental ones, and some to snapshots.
    fn check(&self, id: NodeId) -> Checked {
        let mut checked = Checked::default();
        let Some(context) = RuleContext::new(self, id) else {
            return checked;
        };
        let is_snapshot = context.node.is(Materialization::Snapshot);
        for definition in if is_snapshot { rules::FOR_SNAPSHOTS } else { rules::ALL } {
            (definition.check)(&context, &mut checked.violations);
        }

        checked.obstacles = context
            .renders_and_views()
            .filter_map(|analyzed| analyzed.obstacle.clone())
            .collect();
        if checked.obstacles.is_empty() {
            checked.seen = context.renders_and_views().map(|analyzed| analyzed.node).collect();
        }
        checked
    }
}

/// A rule sees a model's first build and its increment, so it may say the same of one place twice.
fn distinct_violations(mut violations: Vec<Violation>) -> Vec<Violation> {
    let mut seen = HashSet::new();
    violations.retain(|violation| {
        let found = &violation.diagnostic;
        let place = found.span.as_ref().map(|span| (span.file.path.clone(), span.range()));
        seen.insert((found.rule, found.message.clone(), place, found.model.clone()))
    });
    violations
}

/// A node that is missing or disabled is one cause, however many models refer to it.
fn one_for_each_missing_node(violations: Vec<Violation>) -> Vec<Violation> {
    let mut kept = Vec::new();
    let mut missing = Repeats::default();
    for violation in violations {
        if violation.diagnostic.rule == Rule::UNKNOWN_REF {
            missing.add(violation.diagnostic.message.clone(), violation, "this too");
        } else {
            kept.push(violation);
        }
    }
    kept.extend(missing.into_violations());
    kept
}

/// One hint for each kind of obstacle, however many models it is in.
fn not_checked(obstacles: Vec<Diagnostic>) -> Vec<Violation> {
    let mut by_rule: IndexMap<Rule, Vec<Diagnostic>> = IndexMap::new();
    for obstacle in obstacles {
        by_rule.entry(obstacle.rule).or_default().push(obstacle);
    }

    let mut hints = Vec::new();
    for alike in by_rule.values() {
        let models: IndexSet<&str> = alike.iter().filter_map(|obstacle| obstacle.model.as_deref()).collect();
        let mut names: Vec<&str> = models.iter().take(SHOWN_MODELS).copied().collect();
        if models.len() > SHOWN_MODELS {
            names.push("...");
        }

        // The first obstacle stands for the rest, with its place and its help.
        let mut hint = alike[0].clone().with_severity(Severity::Hint);
        let how_many = count(models.len(), "model was", "models were");
        hint.rule = Rule::NOT_CHECKED;
        hint.message = format!(
            "{how_many} only partly checked ({}): {}",
            names.join(", "),
            hint.message
        );
        hints.push(hint.into());
    }
    hints
}
