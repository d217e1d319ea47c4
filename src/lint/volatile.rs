//! Where a value that differs on each run ends up, followed through the views that a model reads.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::analyzed_model::AnalyzedModel;
use super::column_names::{names_a_history, names_a_stamp, names_an_instant};
use super::query::Query;
use super::rule_context::{Role, RuleContext};
use super::time::{Effect, names_a_day};
use crate::analysis::{Op, TableId, ValueId};
use crate::model::Strategy;
use crate::project::NodeId;
use crate::template::Fact;

/// What gives one of its arguments as it is. A condition on the value is a calculation already, so it needs no mention.
const CHOICES: [&str; 7] = ["case", "if", "iff", "greatest", "max", "min", "any_value"];

/// What becomes of a volatile value, from the least harmful to the most.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It decides which rows are read.
    Filters,
    /// It is stored as it is, in this column.
    Stamps(String),
    /// This column is worked out from it.
    Feeds(String),
    /// It reaches this column, which is the model's key, event time or partition.
    Decides(String, Role),
}

/// How a value depends on the volatile one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dependence {
    /// It is the same value, perhaps cast, truncated or in another time zone.
    Copied,
    Derived,
}

/// An output column that depends on the volatile value.
#[derive(Clone)]
struct TaintedColumn {
    /// In lower case.
    name: String,
    dependence: Dependence,
}

/// What a volatile value does to one query's result.
struct Taint {
    columns: Vec<TaintedColumn>,
    chooses_rows: bool,
}

impl RuleContext<'_> {
    /// The worst that becomes of a value in the model or one of its views. `None` if nothing uses it.
    pub fn fate(&self, analyzed: &AnalyzedModel, value: ValueId) -> Option<Fate> {
        let mut fates = self.fates(analyzed, value);
        // A row that stores the very time which it was worked out from says as of when it holds.
        if fates.iter().any(|fate| matches!(fate, Fate::Stamps(_))) {
            fates.retain(|fate| !matches!(fate, Fate::Feeds(_)));
        }
        fates.into_iter().max()
    }

    /// What becomes of it in each column that it reaches, and whether it chooses rows.
    pub fn fates(&self, analyzed: &AnalyzedModel, value: ValueId) -> Vec<Fate> {
        let Some(query) = &analyzed.query else {
            return Vec::new();
        };
        let mut taint = taint_from(query, HashMap::from_iter([(value, Dependence::Copied)]));
        if let Some(position) = self.views.get_index_of(&analyzed.node) {
            taint = self.carry_to_model(analyzed.node, position, taint);
        }

        let mut fates: Vec<Fate> = taint
            .columns
            .into_iter()
            .map(|column| self.fate_of_column(column))
            .collect();
        if taint.chooses_rows {
            fates.push(Fate::Filters);
        }
        fates
    }

    /// Whether the model keeps a record of each run or each day on purpose. It then stores the time of the run in a
    /// column, and either it reads all of its inputs into a key that holds that time, or the name of that column or of
    /// the model says why.
    pub fn records_each_run(&self) -> bool {
        let Some((analyzed, query)) = self.incremental_query() else {
            return false;
        };
        if self.is_microbatch() {
            return false;
        }
        let facts = analyzed.rendered.iter().map(|rendered| &rendered.reads.facts);
        let template_reads_time = facts
            .into_iter()
            .any(|facts| facts.contains(Fact::Invocation) || facts.contains(Fact::WallClock));
        let is_history = names_a_history(&self.node.name().to_lowercase());
        let reads_everything = self.slice().is_some_and(|slice| slice.of_model().is_empty());

        // A key that is nothing but the time can only be that of a log with a row for each run.
        let key = self.slice().and_then(|slice| slice.key_values());
        let in_key = query.behind(key.iter().flatten().copied());
        let has_no_edge = self.slice().is_some_and(|slice| slice.edges().next().is_none());
        let is_keyed_by_run = key.is_some_and(|key| key.iter().all(|part| !query.varies(*part)));
        let is_one_row = query.output_values().count() > 1 && !query.output_values().any(|value| query.varies(value));

        query.graph.outputs().any(|field| {
            let name = field.name.as_ref().map(|name| name.lower_case()).unwrap_or_default();
            let is_time_of_run = query.chains(field.value).iter().any(|chain| {
                query.is_clock(chain.start)
                    || (template_reads_time
                        && !analyzed.is_verbatim(query.range(chain.start))
                        && query.graph.literal(chain.start).is_some())
            });
            let is_snapshot_day = names_a_day(&name) && reads_everything;
            let is_log_key = is_keyed_by_run && (is_one_row || names_an_instant(&name));
            let is_in_key = query
                .chains(field.value)
                .iter()
                .any(|chain| in_key.contains(&chain.start));
            let is_sampled_at = has_no_edge && is_in_key && names_an_instant(&name) && !names_a_stamp(&name);
            is_time_of_run && (is_history || names_a_history(&name) || is_snapshot_day || is_log_key || is_sampled_at)
        })
    }

    /// Follows the taint of the view at this position through the views after it, to the model's own result.
    fn carry_to_model(&self, view: NodeId, position: usize, taint: Taint) -> Taint {
        let mut tainted_views = HashMap::from_iter([(view, taint.columns)]);
        let mut result = Taint {
            columns: Vec::new(),
            chooses_rows: taint.chooses_rows,
        };

        let later_views = self.views.values().skip(position + 1).map(AsRef::as_ref);
        for reader in later_views.chain(self.renders()) {
            let Some(taint) = taint_from_views(reader, &tainted_views) else {
                continue;
            };
            result.chooses_rows |= taint.chooses_rows;
            if reader.node == self.node.id {
                result.columns.extend(taint.columns);
            } else {
                tainted_views.insert(reader.node, taint.columns);
            }
        }
        result
    }

    /// A merge or an append may be partitioned on the time of its load, since it replaces nothing by partition.
    fn replaces_by(&self, role: Role) -> bool {
        let overwrites = matches!(self.spec.strategy, Some(Strategy::InsertOverwrite { .. }));
        match role {
            Role::UniqueKey => true,
            Role::EventTime => self.is_microbatch(),
            Role::Partition => self.is_microbatch() || overwrites,
        }
    }

    fn fate_of_column(&self, tainted: TaintedColumn) -> Fate {
        let name = tainted.name;
        let mut deciding = self.deciding.iter().filter(|deciding| self.replaces_by(deciding.role));
        if let Some(deciding) = deciding.find(|deciding| deciding.column.is(&name)) {
            return Fate::Decides(name, deciding.role);
        }

        let audit_columns = &self.node.project().settings.audit_columns;
        let is_audit = audit_columns.iter().any(|audit| audit.eq_ignore_ascii_case(&name));
        if is_audit || names_a_stamp(&name) || tainted.dependence == Dependence::Copied {
            Fate::Stamps(name)
        } else {
            Fate::Feeds(name)
        }
    }
}

/// What a query does with the tainted columns of the views that it reads. `None` if it reads no such view.
fn taint_from_views(reader: &AnalyzedModel, tainted_views: &HashMap<NodeId, Vec<TaintedColumn>>) -> Option<Taint> {
    let query = reader.query.as_ref()?;
    let tainted_columns = |table: TableId| -> &[TaintedColumn] {
        let view = reader.input(query, table).and_then(|input| input.node);
        view.and_then(|view| tainted_views.get(&view))
            .map_or(&[], Vec::as_slice)
    };
    if query.graph.tables().all(|table| tainted_columns(table).is_empty()) {
        return None;
    }

    let mut origins = HashMap::default();
    for id in query.graph.values() {
        if let Some(stored) = query.stored_column(id)
            && let Some(tainted) = tainted_columns(stored.table)
                .iter()
                .find(|tainted| stored.column.is(&tainted.name))
        {
            origins.insert(id, tainted.dependence);
        }
    }
    let mut taint = taint_from(query, origins);

    // A star passes on columns that the query never names.
    if query.graph.is_open(query.graph.root()) {
        let starred: HashSet<TableId> = query.stars().iter().map(|star| star.table).collect();
        for table in starred {
            taint.columns.extend_from_slice(tainted_columns(table));
        }
    }
    Some(taint)
}

/// What some volatile values of a query do to its result.
fn taint_from(query: &Query, origins: HashMap<ValueId, Dependence>) -> Taint {
    let reached = spread(query, origins);

    let mut columns = Vec::new();
    for field in query.graph.outputs() {
        if let Some(&dependence) = reached.get(&field.value) {
            let name = field.name.as_ref().map(|name| name.lower_case()).unwrap_or_default();
            columns.push(TaintedColumn { name, dependence });
        }
    }

    let choosers = query.row_choosers.get_or_init(|| row_choosers(query));
    let chooses_rows = reached.keys().any(|id| choosers.contains(id));
    Taint { columns, chooses_rows }
}

/// Adds every value that depends on those reached so far. A value comes after its inputs, so one pass is enough.
fn spread(query: &Query, mut reached: HashMap<ValueId, Dependence>) -> HashMap<ValueId, Dependence> {
    let graph = &query.graph;
    let mut pending: BTreeSet<ValueId> = reached.keys().flat_map(|id| query.readers(*id)).copied().collect();

    while let Some(id) = pending.pop_first() {
        if makes_rows(query, id) {
            continue;
        }
        pending.extend(query.readers(id));

        let passes_on = graph[id].op == Op::Union
            || CHOICES.contains(&graph.name(id))
            || matches!(
                query.step(id),
                Some((_, Effect::Keeps | Effect::ChangesZone | Effect::Truncates(_)))
            );
        let is_derived = |input| reached.get(&input) == Some(&Dependence::Derived);
        if passes_on && !graph.inputs(id).any(is_derived) {
            reached.insert(id, Dependence::Copied);
        } else {
            reached.insert(id, Dependence::Derived);
        }
    }
    reached
}

fn row_choosers(query: &Query) -> HashSet<ValueId> {
    let graph = &query.graph;
    let mut choosers = HashSet::default();

    for &id in &query.selects {
        let select = &graph[id];
        choosers.extend(select.conditions());
        choosers.extend(select.sources.iter().filter_map(|source| source.function));
        if select.limit.is_some() || !select.distinct_on.is_empty() {
            choosers.extend(&select.order);
        }
    }

    // The bounds of a generated series choose rows, as a filter does.
    for &id in &query.used {
        if makes_rows(query, id) {
            choosers.extend(graph.inputs(id));
        }
    }
    choosers
}

fn makes_rows(query: &Query, id: ValueId) -> bool {
    query.is_element(id) || ["explode", "explode_outer", "generate_series", "unnest"].contains(&query.graph.name(id))
}
