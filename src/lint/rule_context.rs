//! What a rule is given: one incremental model, as a first build and as an increment, with the views that it reads.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Linter;
use super::analyzed_model::{AnalyzedModel, Rendering};
use super::declared;
use super::first_build::{Conditions, FirstBuild};
use super::query::Query;
use super::slice::Flow;
use crate::analysis::{TableId, ValueId};
use crate::compile::Compiler;
use crate::model::{Materialization, Model, Outputs, ResolvedNode, Strategy, StrategyName, TableSpec};
use crate::project::{NodeId, ROOT};
use crate::sql::{Column, Expression, Key};

pub struct RuleContext<'a> {
    pub linter: &'a Linter,
    pub compiler: &'a Arc<Compiler>,
    pub node: &'a ResolvedNode,
    pub model: &'a Model,
    /// The model's strategy and layout, with its columns resolved.
    pub spec: TableSpec,
    pub first: FirstBuild,
    /// Its SQL where `is_incremental()` is true.
    pub incremental: AnalyzedModel,
    /// The views and ephemeral models that run as part of it, each after those that it reads.
    pub views: IndexMap<NodeId, Arc<AnalyzedModel>>,
    pub deciding: Vec<DecidingColumn>,
    conditions: OnceCell<Conditions>,
    /// What [`Self::slice`] has worked out.
    pub(super) flow: OnceCell<Flow>,
}

/// An output column that decides which stored rows a new row replaces.
pub struct DecidingColumn {
    pub column: Column,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    UniqueKey,
    EventTime,
    Partition,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UniqueKey => "unique key",
            Self::EventTime => "event time",
            Self::Partition => "partition column",
        })
    }
}

impl Linter {
    /// A node's SELECT as a first build runs it.
    pub(super) fn first_build(&self, id: NodeId) -> Arc<AnalyzedModel> {
        if let Some(known) = self.views[id.0].get() {
            return known.clone();
        }
        let analyzed = self.analyse_first_build(id, Rendering::first_build(&self.compiler, id));

        // Only a view is looked at again and again. Keeping every model would take much memory.
        if self.is_view(id) {
            self.views[id.0].get_or_init(|| analyzed).clone()
        } else {
            analyzed
        }
    }

    fn analyse_first_build(&self, id: NodeId, rendering: Rendering) -> Arc<AnalyzedModel> {
        let deciding = deciding_columns(self.compiler.node(id), None);
        let wanted: Vec<Column> = deciding.into_iter().map(|deciding| deciding.column).collect();
        Arc::new(AnalyzedModel::new(&self.compiler, id, rendering, &wanted))
    }

    fn compare_first_build(&self, increment: &AnalyzedModel) -> FirstBuild {
        if let Some(added) = &increment.added_conditions {
            return FirstBuild::Lacks(added.clone());
        }
        let first_build = Rendering::first_build(&self.compiler, increment.node);
        if let (Some(first), Some(other)) = (&first_build.rendered, &increment.rendered) {
            // Two branches may write the same SQL, and only one of them take it from the clock.
            let is_written_alike = first.sql.text == other.sql.text && first.reads.clock_calls.is_empty();
            if Arc::ptr_eq(first, other) || is_written_alike {
                return FirstBuild::Same;
            }
        }
        FirstBuild::Differs(self.analyse_first_build(increment.node, first_build))
    }

    pub(super) fn is_view(&self, id: NodeId) -> bool {
        self.compiler
            .node(id)
            .materialization()
            .is_some_and(Materialization::is_inlined)
    }

    /// Adds the views that some SQL reads, directly or through other views.
    fn gather_views(
        &self,
        reader: &AnalyzedModel,
        views: &mut IndexMap<NodeId, Arc<AnalyzedModel>>,
        visited: &mut HashSet<NodeId>,
    ) {
        let Some(rendered) = &reader.rendered else {
            return;
        };
        for id in rendered.inputs.iter().filter_map(|input| input.node) {
            // What is wrong in another package's view is not for this project to mend.
            let package = |id| self.compiler.project().node(id).package;
            let is_editable = [ROOT, package(reader.node)].contains(&package(id));
            if self.is_view(id) && is_editable && visited.insert(id) {
                let view = self.first_build(id);
                self.gather_views(&view, views, visited);
                views.insert(id, view);
            }
        }
    }
}

fn deciding_columns(node: &ResolvedNode, outputs: Option<&Outputs>) -> Vec<DecidingColumn> {
    let mut deciding = Vec::new();
    let mut add = |value: &Expression, role| {
        for column in value.columns() {
            deciding.push(DecidingColumn {
                column: column.clone(),
                role,
            });
        }
    };

    let ignores_key = matches!(
        node.strategy(),
        Some(StrategyName::Append | StrategyName::InsertOverwrite)
    );
    if !ignores_key {
        for part in node.unique_key(outputs) {
            add(&part, Role::UniqueKey);
        }
    }
    if let Ok(Some(time)) = node.event_time(outputs) {
        add(&time.value, Role::EventTime);
    }
    for partition in node.partitions(outputs) {
        add(&partition.value, Role::Partition);
    }
    deciding
}

impl<'a> RuleContext<'a> {
    /// `None` for a node that is neither an incremental model nor a snapshot.
    pub(super) fn new(linter: &'a Linter, id: NodeId) -> Option<Self> {
        let compiler = &linter.compiler;
        let node = compiler.node(id);
        let has_strategy = |model: &&Model| model.is_incremental() || node.is(Materialization::Snapshot);
        let model = node.model().filter(has_strategy)?;
        let (spec, _) = node.table_spec(compiler.outputs(id));
        let deciding = deciding_columns(node, compiler.outputs(id));

        // The rules also look for the columns of `incremental_predicates`, but only in an increment.
        let predicates = key_of(&spec).into_iter().flat_map(|key| &key.predicates);
        let predicate_columns: Vec<Column> = predicates.flat_map(Expression::columns).cloned().collect();

        let mut wanted: Vec<Column> = deciding.iter().map(|deciding| deciding.column.clone()).collect();
        wanted.extend(predicate_columns);
        let incremental = AnalyzedModel::new(compiler, id, Rendering::increment(compiler, id), &wanted);
        let first = linter.compare_first_build(&incremental);

        let mut views = IndexMap::new();
        let mut visited = HashSet::from([id]);
        if let FirstBuild::Differs(first) = &first {
            linter.gather_views(first, &mut views, &mut visited);
        }
        linter.gather_views(&incremental, &mut views, &mut visited);

        Some(Self {
            linter,
            compiler,
            node,
            model,
            spec,
            first,
            incremental,
            views,
            deciding,
            conditions: OnceCell::new(),
            flow: OnceCell::new(),
        })
    }

    /// The model's own SQL: that of an increment, and that of a first build if it has anything else.
    pub fn renders(&self) -> impl Iterator<Item = &AnalyzedModel> {
        let mut renders = vec![&self.incremental];
        if let FirstBuild::Differs(first) = &self.first {
            renders.push(first);
        }
        renders.into_iter()
    }

    /// All the SQL that runs when the model is loaded.
    pub fn renders_and_views(&self) -> impl Iterator<Item = &AnalyzedModel> {
        self.renders().chain(self.views.values().map(Arc::as_ref))
    }

    /// Those of the model's own renders that could be parsed.
    pub fn queries(&self) -> impl Iterator<Item = (&AnalyzedModel, &Query)> {
        self.renders()
            .filter_map(|analyzed| Some((analyzed, analyzed.query.as_ref()?)))
    }

    pub fn incremental_query(&self) -> Option<(&AnalyzedModel, &Query)> {
        Some((&self.incremental, self.incremental.query.as_ref()?))
    }

    /// `query` is the increment's.
    pub fn conditions(&self, query: &Query) -> &Conditions {
        self.conditions
            .get_or_init(|| Conditions::of(&self.incremental, query, &self.first))
    }

    pub fn is_microbatch(&self) -> bool {
        self.model.schedule.is_some()
    }

    pub fn appends(&self) -> bool {
        matches!(self.spec.strategy, Some(Strategy::Append))
    }

    /// The key on which the model's strategy matches rows.
    pub fn key(&self) -> Option<&Key> {
        key_of(&self.spec)
    }

    /// The lower-case names of the key's columns.
    pub fn key_columns(&self) -> Vec<String> {
        let parts = self.key().into_iter().flat_map(|key| &key.parts);
        let columns = parts.flat_map(Expression::columns);
        columns.map(|column| column.lower_case()).collect()
    }

    /// The key as a message names it: `id`, or `(day, user_id)`.
    pub fn key_label(&self) -> String {
        match &self.key_columns()[..] {
            [only] => format!("`{only}`"),
            columns => format!("`({})`", columns.join(", ")),
        }
    }

    /// Whether a test or a constraint of the model says that its key, or a part of it, is unique.
    pub fn is_key_tested(&self) -> bool {
        let key = self.key_columns();
        let is_in_key = |name: &String| key.contains(name);
        declared::keys(self.node)
            .iter()
            .any(|tested| tested.iter().all(is_in_key))
    }

    /// A microbatch model's own time column.
    pub fn event_time(&self) -> Option<&Column> {
        let Some(Strategy::Microbatch(event_time)) = &self.spec.strategy else {
            return None;
        };
        event_time.value.as_column()
    }

    /// Whether the model seems to remove rows by itself: a hook says so, also in the name of a macro, or the template
    /// holds a DELETE or a TRUNCATE.
    pub fn deletes_rows(&self) -> bool {
        const IN_HOOKS: [&str; 7] = ["delete", "truncate", "dedup", "duplicate", "remove", "purge", "clear"];
        const IN_TEMPLATES: [&str; 2] = ["delete from", "truncate table"];
        let mentions = |text: &str, words: &[&str]| {
            let text = text.to_lowercase();
            words.iter().any(|word| text.contains(word))
        };

        let hooks = self.model.pre_hooks.iter().chain(&self.model.post_hooks);
        let mut hook_texts = hooks.filter_map(|hook| hook.text.to_text());
        let template = self.node.declaration().code();
        hook_texts.any(|text| mentions(&text, &IN_HOOKS))
            || template.is_ok_and(|code| mentions(code.text(), &IN_TEMPLATES))
    }

    /// The node that a table in a query is.
    pub fn upstream(&self, analyzed: &AnalyzedModel, query: &Query, table: TableId) -> Option<&'a ResolvedNode> {
        Some(self.compiler.node(analyzed.node_of(query, table)?))
    }

    /// Whether a value is the very column on which a batch filters its input.
    pub fn is_filtered_time(&self, analyzed: &AnalyzedModel, query: &Query, id: ValueId) -> bool {
        if let Some(stored) = query.stored_column(id)
            && analyzed.is_filtered(query, stored.table)
            && let Some(input) = self.upstream(analyzed, query, stored.table)
            && let Ok(Some(time)) = input.event_time(None)
        {
            time.value.columns().any(|column| column.is(&stored.column.0))
        } else {
            false
        }
    }
}

fn key_of(spec: &TableSpec) -> Option<&Key> {
    spec.strategy.as_ref()?.key()
}
