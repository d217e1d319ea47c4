//! An analysed query, with what each of its values is used for.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::analyzed_model::AnalyzedModel;
use super::per_value::PerValue;
use crate::analysis::{AGGREGATES, Analysis, Op, Origin, SelectId, SetOperator, Source, TableId, ValueId, ValueSet};
use crate::sql::{Column, ValueType, lowered};
use crate::window::Unit;

/// Equal for two values that are worked out in the same way from the same columns.
pub type Identity = u64;

/// An analysis, with the facts that many rules ask of it.
pub struct Query {
    pub graph: Arc<Analysis>,
    /// The identity of each value, by its index.
    identities: Vec<Identity>,
    /// The values that are stored, or that decide which rows there are.
    pub used: ValueSet,
    /// The SELECTs that the result depends on.
    pub selects: BTreeSet<SelectId>,
    /// The lower-case name that a SELECT's list gives to a value.
    aliases: OnceLock<HashMap<ValueId, String>>,
    /// Whether each value differs from row to row, by its index.
    pub(super) varying: OnceLock<Vec<bool>>,
    /// The values that each one is an input of, by its index.
    readers: OnceLock<Vec<Vec<ValueId>>>,
    /// The values that decide which rows the query returns.
    pub(super) row_choosers: OnceLock<HashSet<ValueId>>,
    /// The ranking windows that a condition holds to their first row.
    first_row_ranks: OnceLock<ValueSet>,
    /// Each SELECT that is an operand of a used value, with that value's operator.
    subqueries: HashSet<(SelectId, &'static str)>,
    /// What [`Self::names_of`] gives.
    pub(super) names: PerValue<Vec<String>>,
    /// What [`Self::period`] gives.
    pub(super) periods: PerValue<Option<Unit>>,
    /// What [`Self::is_instant`] gives.
    pub(super) instants: PerValue<bool>,
    /// What [`Self::tells_branches_apart`] gives.
    pub(super) branch_labels: PerValue<bool>,
}

/// A column of a table that the query reads.
#[derive(Clone, Copy)]
pub struct StoredColumn<'a> {
    pub table: TableId,
    pub column: &'a Column,
}

/// A table that the result depends on, and where the query names it.
#[derive(Clone, Copy)]
pub struct UsedTable {
    pub table: TableId,
    pub select: SelectId,
    /// Its index among that SELECT's sources.
    pub source: usize,
}

/// A `*` through which the result shows every column of a table.
pub struct Star {
    pub table: TableId,
    /// The star that stands next to the table, where there are several on the way.
    pub range: Range<usize>,
}

pub fn identity_of(parts: impl Hash) -> Identity {
    foldhash::quality::FixedState::default().hash_one(parts)
}

/// A value comes after its arguments in the graph, so one pass is enough.
fn identities(graph: &Analysis) -> Vec<Identity> {
    let mut identities: Vec<Identity> = Vec::with_capacity(graph.values().len());
    let mut args: Vec<Identity> = Vec::new();

    for id in graph.values() {
        args.clear();
        args.extend(graph[id].args.iter().map(|arg| identities[arg.index()]));
        identities.push(match &graph[id].op {
            Op::Stored(table, column, _) => identity_of((table, lowered(&column.0))),
            Op::Mention(_) => args[0],
            // A cast to a date makes many values one. Other casts seldom do.
            Op::Cast(name) if ValueType::parse(name) != Some(ValueType::Date) => args[0],
            Op::Name(text) | Op::Literal(text) | Op::Cast(text) | Op::Call(text, _) | Op::Operator(text) => {
                identity_of((text, &args))
            }
            Op::Interval => identity_of(&args),
            Op::Window(..) | Op::Subquery(..) | Op::Union => identity_of(id),
        });
    }
    identities
}

impl Query {
    pub fn new(graph: Arc<Analysis>) -> Self {
        let mut query = Self {
            identities: identities(&graph),
            graph,
            used: ValueSet::default(),
            selects: BTreeSet::new(),
            aliases: OnceLock::new(),
            varying: OnceLock::new(),
            readers: OnceLock::new(),
            row_choosers: OnceLock::new(),
            first_row_ranks: OnceLock::new(),
            subqueries: HashSet::default(),
            names: PerValue::default(),
            periods: PerValue::default(),
            instants: PerValue::default(),
            branch_labels: PerValue::default(),
        };
        query.find_used();
        query
    }

    /// Fills in `used` and `selects`. Each leads to more of the other: a SELECT has conditions, and those subqueries.
    fn find_used(&mut self) {
        let mut values: Vec<ValueId> = self.output_values().collect();
        let graph = &self.graph;
        let mut selects = vec![graph.root()];
        let mut is_used = vec![false; self.identities.len()];

        while !selects.is_empty() || !values.is_empty() {
            if let Some(id) = selects.pop()
                && self.selects.insert(id)
            {
                let select = &graph[id];
                for source in &select.sources {
                    if let Origin::Select(inner) = source.origin {
                        selects.push(inner);
                    }
                    values.extend(source.function);
                }
                selects.extend(&select.branches);

                values.extend(select.conditions());
                values.extend(select.group.iter().flatten());
                values.extend(&select.distinct_on);
                values.extend(&select.order);
            }

            if let Some(id) = values.pop()
                && !is_used[id.index()]
            {
                is_used[id.index()] = true;
                graph.inputs(id).for_each(|input| values.push(input));
                if let Op::Subquery(operator, inner) = graph[id].op {
                    selects.push(inner);
                    self.subqueries.insert((inner, operator));
                }
            }
        }
        self.used = graph.values().filter(|id| is_used[id.index()]).collect();
    }

    pub fn identity(&self, id: ValueId) -> Identity {
        self.identities[id.index()]
    }

    pub fn alias(&self, id: ValueId) -> Option<&str> {
        let aliases = self.aliases.get_or_init(|| {
            let fields = self.selects.iter().flat_map(|select| &self.graph[*select].fields);
            let named = fields.filter_map(|field| Some((field.value, field.name.as_ref()?.lower_case())));
            named.collect()
        });
        aliases.get(&id).map(String::as_str)
    }

    /// Where a value is written in the SQL.
    pub fn range(&self, id: ValueId) -> Range<usize> {
        self.graph[id].range.clone()
    }

    /// Whether a value is written as a bare name, such as `e.ts`.
    pub fn is_name(&self, id: ValueId) -> bool {
        matches!(self.graph[id].op, Op::Mention(_) | Op::Name(_))
    }

    pub fn is_window(&self, id: ValueId) -> bool {
        matches!(self.graph[id].op, Op::Window(..))
    }

    /// Whether a value is worked out from several rows: a window function or an aggregate.
    pub fn spans_rows(&self, id: ValueId) -> bool {
        self.is_window(id) || AGGREGATES.contains(&self.graph.name(id))
    }

    /// Whether a value is a member of an unnested array, or its position there.
    pub fn is_element(&self, id: ValueId) -> bool {
        self.graph.name(id).starts_with("element")
    }

    /// The table's column that a value is, if it is one.
    pub fn stored_column(&self, id: ValueId) -> Option<StoredColumn<'_>> {
        match &self.graph[id].op {
            Op::Stored(table, column, _) => Some(StoredColumn { table: *table, column }),
            _ => None,
        }
    }

    /// The value of each column of the result.
    pub fn output_values(&self) -> impl Iterator<Item = ValueId> {
        self.graph.outputs().map(|field| field.value)
    }

    /// The used values, each after those that it is worked out from.
    pub fn used_values(&self) -> impl Iterator<Item = ValueId> {
        self.used.iter().copied()
    }

    /// Every ON, WHERE, HAVING and QUALIFY that the result depends on.
    pub fn conditions(&self) -> impl Iterator<Item = ValueId> {
        self.selects.iter().flat_map(|id| self.graph[*id].conditions())
    }

    /// The parts that AND joins in any of [`Self::conditions`].
    pub fn conjuncts(&self) -> impl Iterator<Item = ValueId> {
        self.conditions().flat_map(|condition| self.graph.conjuncts(condition))
    }

    /// The conditions that OR joins to this one.
    pub fn alternatives(&self, condition: ValueId) -> impl Iterator<Item = ValueId> {
        let graph = &self.graph;
        let offers_it = move |id: &&ValueId| graph.name(**id) == "or" && graph[**id].args.contains(&condition);
        let operands = self.used.iter().filter(offers_it).flat_map(|id| &graph[*id].args);
        operands.copied().filter(move |other| *other != condition)
    }

    /// Whether a SELECT is the subquery of one of these operators, such as `not exists`.
    pub fn is_subquery_of(&self, select: SelectId, operators: &[&'static str]) -> bool {
        operators
            .iter()
            .any(|operator| self.subqueries.contains(&(select, operator)))
    }

    /// The values that are worked out directly from one.
    pub fn readers(&self, id: ValueId) -> &[ValueId] {
        let readers = self.readers.get_or_init(|| {
            let mut readers = vec![Vec::new(); self.identities.len()];
            for reader in self.graph.values() {
                for input in self.graph.inputs(reader) {
                    readers[input.index()].push(reader);
                }
            }
            readers
        });
        &readers[id.index()]
    }

    /// Some values, and all that they are worked out from.
    pub fn behind(&self, start: impl IntoIterator<Item = ValueId>) -> ValueSet {
        self.behind_while(start, |_| true)
    }

    /// Some values, and what they are worked out from. The search stops at, and includes, a value that fails `passes`.
    pub fn behind_while(&self, start: impl IntoIterator<Item = ValueId>, passes: impl Fn(ValueId) -> bool) -> ValueSet {
        ValueSet::behind(&self.graph, start, passes)
    }

    /// The stored columns that a value is worked out from, in order.
    pub fn columns_behind(&self, id: ValueId) -> Vec<StoredColumn<'_>> {
        let behind = self.behind([id]).into_iter();
        behind.filter_map(|id| self.stored_column(id)).collect()
    }

    /// The bare names in the SQL of some values: `a` and `b` in `coalesce(a, b + 1)`.
    pub fn names_in(&self, values: impl IntoIterator<Item = ValueId>) -> impl Iterator<Item = ValueId> {
        let behind = self.behind_while(values, |id| !self.is_name(id));
        behind.into_iter().filter(|id| self.is_name(*id))
    }

    /// The two sides of each equality that these conditions require.
    pub fn equalities(&self, conditions: impl IntoIterator<Item = ValueId>) -> Vec<[ValueId; 2]> {
        let graph = &self.graph;
        let conjuncts = conditions.into_iter().flat_map(|condition| graph.conjuncts(condition));
        conjuncts
            .filter(|condition| ["=", "<=>"].contains(&graph.name(*condition)))
            .filter_map(|condition| graph[condition].args.as_slice().try_into().ok())
            .collect()
    }

    /// The SELECTs that one names in its FROM clause, or combines in a set operation.
    fn selects_read_by(&self, id: SelectId) -> impl Iterator<Item = SelectId> {
        let select = &self.graph[id];
        let sources = select.sources.iter().filter_map(|source| match source.origin {
            Origin::Select(inner) => Some(inner),
            Origin::Table(_) | Origin::Other => None,
        });
        sources.chain(select.branches.iter().copied())
    }

    /// A SELECT, and all those whose rows make it up.
    pub fn selects_under(&self, id: SelectId) -> HashSet<SelectId> {
        let mut seen = HashSet::default();
        let mut pending = vec![id];
        while let Some(next) = pending.pop() {
            if seen.insert(next) {
                pending.extend(self.selects_read_by(next));
            }
        }
        seen
    }

    /// The SELECTs that the result depends on, each after those that it reads and after its subqueries.
    pub fn selects_inputs_first(&self) -> Vec<SelectId> {
        let mut selects: Vec<SelectId> = self.selects.iter().copied().collect();
        selects.sort_by_key(|id| self.graph[*id].finished);
        selects
    }

    /// The branches of a set operation whose rows it returns: both of a UNION, and the first of any other.
    pub fn returned_branches(&self, id: SelectId) -> &[SelectId] {
        let select = &self.graph[id];
        match select.set_operator {
            Some(SetOperator::Filtering) => &select.branches[..1],
            Some(SetOperator::Union) | None => &select.branches,
        }
    }

    /// Whether a SELECT returns one row for each of some values, itself or through the SELECTs that it passes on.
    pub fn summarises(&self, mut id: SelectId) -> bool {
        loop {
            let select = &self.graph[id];
            if select.group.is_some() || select.is_distinct {
                return true;
            }
            match select.sources[..] {
                [
                    Source {
                        origin: Origin::Select(inner),
                        ..
                    },
                ] => id = inner,
                _ => return false,
            }
        }
    }

    /// The tables whose rows make up a source, through any CTEs and subqueries.
    pub fn tables_under(&self, origin: Origin) -> BTreeSet<TableId> {
        let table = |origin: Origin| match origin {
            Origin::Table(table) => Some(table),
            Origin::Select(_) | Origin::Other => None,
        };
        let Origin::Select(id) = origin else {
            return BTreeSet::from_iter(table(origin));
        };
        let sources = self
            .selects_under(id)
            .into_iter()
            .flat_map(|id| &self.graph[id].sources);
        sources.filter_map(|source| table(source.origin)).collect()
    }

    /// The tables that the result shows whole.
    pub fn stars(&self) -> Vec<Star> {
        let mut stars = Vec::new();
        let mut seen = HashSet::default();
        let mut pending = vec![self.graph.root()];

        while let Some(id) = pending.pop() {
            let select = &self.graph[id];
            for &branch in &select.branches {
                if seen.insert(branch) {
                    pending.push(branch);
                }
            }
            for (range, source) in &select.stars {
                match select.sources[*source].origin {
                    Origin::Table(table) => stars.push(Star {
                        table,
                        range: range.clone(),
                    }),
                    Origin::Select(inner) if seen.insert(inner) => pending.push(inner),
                    Origin::Select(_) | Origin::Other => {}
                }
            }
        }
        stars
    }

    /// The column that a value is, or the first one that it is made from, as the SQL spells it.
    pub fn spelling(&self, analyzed: &AnalyzedModel, id: ValueId) -> String {
        let first_name = self.names_in([id]).min();
        analyzed.text[self.range(first_name.unwrap_or(id))].to_owned()
    }

    /// Whether a source shows every column of one table, through stars alone.
    pub fn passes_all(&self, mut origin: Origin) -> bool {
        while let Origin::Select(id) = origin {
            let select = &self.graph[id];
            let is_plain_star = select.sources.len() == 1 && select.open_sources.len() == 1 && select.group.is_none();
            if !is_plain_star {
                return false;
            }
            origin = select.sources[0].origin;
        }
        origin != Origin::Other
    }

    pub fn used_tables(&self) -> Vec<UsedTable> {
        let mut tables = Vec::new();
        for &select in &self.selects {
            for (index, source) in self.graph[select].sources.iter().enumerate() {
                if let Origin::Table(table) = source.origin {
                    tables.push(UsedTable {
                        table,
                        select,
                        source: index,
                    });
                }
            }
        }
        tables
    }

    /// The values that take this one as an argument, under its own name or any other.
    pub fn users_of(&self, id: ValueId) -> ValueSet {
        let mut users = Vec::new();
        let mut pending = vec![id];
        while let Some(taken) = pending.pop() {
            for &reader in self.readers(taken) {
                if self.is_name(reader) {
                    pending.push(reader);
                } else if self.used.contains(&reader) && self.graph[reader].args.contains(&taken) {
                    users.push(reader);
                }
            }
        }
        users.into_iter().collect()
    }

    /// A SELECT with `where 1 = 0` or `limit 0` only declares its columns.
    pub fn returns_no_rows(&self, id: SelectId) -> bool {
        let graph = &self.graph;
        let select = &graph[id];
        if select.limit.is_some_and(|limit| graph.literal(limit) == Some("0")) {
            return true;
        }
        let mut conditions = select.filter.into_iter().flat_map(|filter| graph.conjuncts(filter));
        conditions.any(|condition| self.is_always_false(condition))
    }

    fn is_always_false(&self, condition: ValueId) -> bool {
        let graph = &self.graph;
        if graph.name(condition) == "="
            && let &[left, right] = graph[condition].args.as_slice()
            && let Some(left) = graph.literal(left)
            && let Some(right) = graph.literal(right)
        {
            return left != right;
        }
        graph
            .literal(condition)
            .is_some_and(|text| text.eq_ignore_ascii_case("false"))
    }

    /// Whether a ranking window only serves to keep the first row of each partition.
    pub fn keeps_first(&self, window: ValueId) -> bool {
        let ranks = || self.conjuncts().filter_map(|part| self.first_row_of(part)).collect();
        self.first_row_ranks.get_or_init(ranks).contains(&window)
    }

    /// The window in a condition such as `row_number() over (...) = 1`.
    pub fn first_row_of(&self, condition: ValueId) -> Option<ValueId> {
        let graph = &self.graph;
        let &[left, right] = graph[condition].args.as_slice() else {
            return None;
        };
        let ranked = match (graph.name(condition), graph.literal(left), graph.literal(right)) {
            ("=" | "<=", _, Some("1")) | ("<", _, Some("2")) => left,
            ("=", Some("1"), _) => right,
            _ => return None,
        };

        let rank = graph.definition(ranked);
        if self.is_window(rank) { Some(rank) } else { None }
    }
}
