//! Which sets of values are known to differ from row to row.

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Linter;
use super::analyzed_model::AnalyzedModel;
use super::declared::{self, ColumnNames};
use super::query::{Identity, Query, identity_of};
use crate::analysis::{Join, Op, Origin, SelectId, Source, TableId, ValueId};
use crate::model::{Materialization, ResolvedNode, StrategyName};
use crate::project::NodeId;

/// Values that no two rows agree on. The empty key says that there is at most one row.
pub type Key = BTreeSet<Identity>;

/// Joins multiply keys, and the first few are the useful ones.
const KEYS_KEPT: usize = 12;
/// A key is followed upstream through at most this many models.
const MAX_DEPTH: usize = 30;

/// A hash or a concatenation is taken to stand for its parts.
const LOSSLESS_CALLS: [&str; 7] = ["md5", "to_hex", "concat", "concat_ws", "||", "coalesce", "tuple"];

impl Linter {
    /// A node's keys: those declared, that of a merge, and those that its SELECT shows.
    /// `depth` is the number of models through which the search has come.
    pub(super) fn table_keys(&self, id: NodeId, depth: usize) -> Vec<ColumnNames> {
        if let Some(known) = self.keys[id.0].get() {
            return known.clone();
        }
        let node = self.compiler.node(id);
        let mut keys = declared::keys(node);

        if depth < MAX_DEPTH {
            match node.materialization() {
                // What holds of one run's rows need not hold of the table, so the SELECT shows nothing here.
                Some(Materialization::Incremental) => keys.extend(merge_key(node)),
                Some(Materialization::Seed | Materialization::Snapshot) | None => {}
                Some(_) => keys.extend(self.keys_of_select(id, depth)),
            }
        }
        self.keys[id.0].get_or_init(|| keys).clone()
    }

    pub(super) fn keys_of_select(&self, id: NodeId, depth: usize) -> Vec<ColumnNames> {
        let analyzed = self.first_build(id);
        let Some(query) = &analyzed.query else {
            return Vec::new();
        };
        let mut keys = Keys::new(self, &analyzed, query);
        keys.depth = depth + 1;
        keys.by_name()
    }
}

fn merge_key(node: &ResolvedNode) -> Option<ColumnNames> {
    if node.strategy() != Some(StrategyName::Merge) {
        return None;
    }
    let parts = node.unique_key(None);
    let columns = parts.iter().flat_map(|part| part.columns());
    let names: ColumnNames = columns.map(|column| column.lower_case()).collect();
    if names.is_empty() { None } else { Some(names) }
}

/// Works out the keys of the rows at each stage of one query.
pub struct Keys<'a> {
    linter: &'a Linter,
    analyzed: &'a AnalyzedModel,
    query: &'a Query,
    depth: usize,
    /// The answers of [`Self::of_result`] so far.
    known: RefCell<HashMap<SelectId, Vec<Key>>>,
}

impl<'a> Keys<'a> {
    pub fn new(linter: &'a Linter, analyzed: &'a AnalyzedModel, query: &'a Query) -> Self {
        Self {
            linter,
            analyzed,
            query,
            depth: 0,
            known: RefCell::default(),
        }
    }

    fn key<'v>(&self, values: impl IntoIterator<Item = &'v ValueId>) -> Key {
        values.into_iter().map(|value| self.query.identity(*value)).collect()
    }

    /// The keys of the whole query's result, where it has a named column for each part.
    fn by_name(&self) -> Vec<ColumnNames> {
        let keys = self.of_result(self.query.graph.root());
        let names = |key: &Key| key.iter().map(|part| self.output_name(*part)).collect();
        keys.iter().filter_map(names).collect()
    }

    fn output_name(&self, identity: Identity) -> Option<String> {
        let mut outputs = self.query.graph.outputs();
        if let Some(field) = outputs.find(|field| self.query.identity(field.value) == identity)
            && let Some(name) = &field.name
        {
            return Some(name.lower_case());
        }
        // A column under a star keeps the name that it has in its table.
        self.starred_name(identity, self.query.stars().iter().map(|star| star.table))
    }

    /// The name of a key column of one of these tables.
    pub fn starred_name(&self, identity: Identity, tables: impl IntoIterator<Item = TableId>) -> Option<String> {
        tables.into_iter().find_map(|table| {
            let mut names = self.of_table(table).into_iter().flatten();
            names.find(|name| identity_of((&table, name)) == identity)
        })
    }

    fn of_table(&self, table: TableId) -> Vec<ColumnNames> {
        match self.analyzed.node_of(self.query, table) {
            Some(node) => self.linter.table_keys(node, self.depth),
            None => Vec::new(),
        }
    }

    /// The keys of one item of a FROM clause.
    pub fn of_source(&self, origin: Origin) -> Vec<Key> {
        match origin {
            Origin::Table(table) => {
                let key = |names: &ColumnNames| names.iter().map(|name| identity_of((&table, name))).collect();
                self.of_table(table).iter().map(key).collect()
            }
            Origin::Select(inner) => self.of_result(inner),
            Origin::Other => Vec::new(),
        }
    }

    /// The keys of the rows that a SELECT's windows see: after its joins, filter and grouping.
    pub fn of_rows(&self, id: SelectId) -> Vec<Key> {
        match &self.query.graph[id].group {
            Some(group) => vec![self.key(group)],
            None => self.of_joined(id),
        }
    }

    /// The keys of the rows that a SELECT's aggregates see: after its joins and filter.
    pub fn of_joined(&self, id: SelectId) -> Vec<Key> {
        let select = &self.query.graph[id];

        // With no FROM clause there is one row.
        let mut joined = vec![Key::new()];
        for source in &select.sources {
            if source.join != Join::Filtering {
                joined = self.after_join(&joined, source, select.filter);
            }
        }

        let mut keys = self.deduplicated(select.filter);
        keys.extend(joined);
        keys
    }

    /// The keys of rows that had the keys `left`, once another source is joined to them.
    fn after_join(&self, left: &[Key], source: &Source, filter: Option<ValueId>) -> Vec<Key> {
        let mut right = self.of_source(source.origin);
        if let Some(function) = source.function {
            // An unnested row is told apart by its position.
            for name in ["element index", "element offset"] {
                right.push(Key::from([identity_of((name, vec![self.query.identity(function)]))]));
            }
        }

        let equated = self.key(
            self.query
                .equalities(source.on.into_iter().chain(filter))
                .iter()
                .flatten(),
        );
        let is_joined_on_one_of = |keys: &[Key]| keys.iter().any(|key| key.is_subset(&equated));

        // A join on a key of one side repeats no row of the other, so the other's keys still hold.
        let mut keys = Vec::new();
        if source.join != Join::Full && is_joined_on_one_of(&right) {
            keys.extend_from_slice(left);
        }
        if source.join == Join::Inner && is_joined_on_one_of(left) {
            keys.extend_from_slice(&right);
        }
        // A key of each side together make a key of any join.
        for left_key in left {
            keys.extend(right.iter().map(|right_key| left_key | right_key));
        }
        keys.truncate(KEYS_KEPT);
        keys
    }

    /// The keys that a condition makes: `row_number() over (partition by id ...) = 1` makes `id` one.
    fn deduplicated(&self, condition: Option<ValueId>) -> Vec<Key> {
        let graph = &self.query.graph;
        let mut keys = Vec::new();
        for part in condition.into_iter().flat_map(|condition| graph.conjuncts(condition)) {
            if let Some(window) = self.query.first_row_of(part)
                && let Op::Window(name, spec) = &graph[window].op
                && name == "row_number"
            {
                keys.push(self.key(&spec.partition));
            }
        }
        keys
    }

    /// The keys of the rows that a SELECT returns.
    pub fn of_result(&self, id: SelectId) -> Vec<Key> {
        if let Some(known) = self.known.borrow().get(&id) {
            return known.clone();
        }
        let graph = &self.query.graph;
        let select = &graph[id];

        let mut keys = self.deduplicated(select.qualify);
        if select.limit.is_some_and(|limit| graph.literal(limit) == Some("1")) {
            keys.push(Key::new());
        }
        if !select.distinct_on.is_empty() {
            keys.push(self.key(&select.distinct_on));
        }
        if select.branches.is_empty() {
            keys.extend(self.of_rows(id));
        }
        if select.is_distinct && !graph.is_open(id) {
            keys.push(self.key(select.fields.iter().map(|field| &field.value)));
        }
        for field in &select.fields {
            if let Op::Window(name, spec) = &graph[field.value].op
                && name == "row_number"
            {
                keys.push(self.key(spec.partition.iter().chain([&field.value])));
            }
        }

        // A part that a filter fixes, as in `where country = 'NL'`, tells no rows apart.
        let constants = self.determined(id, []);
        let keys: Vec<Key> = keys.iter().take(KEYS_KEPT).map(|key| key - &constants).collect();
        self.known.borrow_mut().insert(id, keys.clone());
        keys
    }

    /// All that is equal in two rows of a SELECT which agree on these values.
    pub fn determined(&self, id: SelectId, values: impl IntoIterator<Item = ValueId>) -> Key {
        let query = self.query;
        let mut known = self.key(&query.behind_while(values, |value| self.is_lossless(value)));

        // The second round follows a chain such as `b = c and a = b`, which is written in the other order.
        let equalities = self.query.equalities(query.graph[id].conditions());
        for _ in 0..2 {
            for &[left, right] in &equalities {
                for (from, to) in [(left, right), (right, left)] {
                    if known.contains(&query.identity(from)) || query.graph.literal(from).is_some() {
                        known.insert(query.identity(to));
                    }
                }
            }
        }
        known
    }

    /// Whether rows that agree on a value also agree on its arguments.
    fn is_lossless(&self, id: ValueId) -> bool {
        let graph = &self.query.graph;
        match &graph[id].op {
            Op::Mention(_) => true,
            Op::Cast(name) => name != "date",
            Op::Call(..) | Op::Operator(_) => LOSSLESS_CALLS.contains(&graph.name(id)),
            _ => false,
        }
    }
}
