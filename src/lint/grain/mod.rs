//! Whether two rows of a query can agree on some values, and what in the query lets them.
//!
//! [`super::keys`] lists what is known to be unique. This goes the other way: it starts from a claimed key, and walks
//! down through groups, joins and unions until it has a proof or a reason to doubt.

mod known;

use std::cell::Cell;
use std::ops::Range;

use super::column_names::{
    looks_like_identifier, names_a_description, names_a_hash, names_a_history, names_a_surrogate, names_an_instant,
    names_an_occurrence,
};
use super::declared::{self, ColumnNames};
use super::query::{Query, identity_of};
use super::slice::Slice;
use super::time::names_a_day;
use crate::analysis::{FLATTEN_COLUMNS, Join, Op, Origin, SelectId, TableId, ValueId};
use crate::window::Unit;
use known::Known;

/// A CTE is visited once for each use, so the walk gives up after this many visits.
const MOST_VISITS: usize = 500;

/// A GROUP BY with more columns than this beyond the key lists a row's attributes, and does not set a finer grain.
const MOST_EXTRA_COLUMNS: usize = 3;

/// A reason why two rows may agree on a key.
pub struct Repeat {
    pub cause: Cause,
    /// The columns in which such rows differ, where those are known.
    pub columns: Vec<String>,
    pub range: Range<usize>,
    pub evidence: Evidence,
    /// The rows repeat in a source that is joined to the first.
    pub is_joined: bool,
}

pub enum Cause {
    Group,
    /// A ROW_NUMBER or DISTINCT ON that keeps one row for each of some columns.
    Deduplication,
    /// This input has another key.
    InputKey(String),
    /// This input has no known key.
    Undeclared(String),
    Union,
    Unnest,
    /// The SQL cannot be followed.
    Opaque,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Nothing rules the repeats out.
    Possible,
    /// The query or a declaration shows that the rows are finer than the key.
    Shown,
}

impl Evidence {
    fn shown_if(condition: bool) -> Self {
        if condition { Self::Shown } else { Self::Possible }
    }
}

impl Repeat {
    fn possible(cause: Cause, range: Range<usize>) -> Self {
        Self {
            cause,
            columns: Vec::new(),
            range,
            evidence: Evidence::Possible,
            is_joined: false,
        }
    }
}

/// One walk through a model's query.
pub struct Grain<'a> {
    slice: Slice<'a>,
    query: &'a Query,
    visits: Cell<usize>,
}

impl<'a> Grain<'a> {
    pub fn new(slice: Slice<'a>) -> Self {
        Self {
            slice,
            query: slice.query,
            visits: Cell::new(0),
        }
    }

    /// Why two rows of the model's result may agree on these values. `None` if they cannot.
    pub fn repeat_in_model(&self, key: &[ValueId]) -> Option<Repeat> {
        self.in_result(self.query.graph.root(), Known::new(self.query, key))
    }

    /// Why a value may differ within one of a SELECT's groups. `None` if it cannot.
    pub fn variation_in_group(&self, select: SelectId, value: ValueId) -> Option<Repeat> {
        let group = self.query.graph[select].group.as_deref().unwrap_or_default();
        let mut known = Known::new(self.query, group);
        let unsettled = self.settle_sources(select, &mut known);
        if known.determines(value) {
            return None;
        }
        self.in_sources(select, known, &unsettled)
    }

    fn in_result(&self, id: SelectId, mut known: Known<'a>) -> Option<Repeat> {
        let graph = &self.query.graph;
        let select = &graph[id];
        self.visits.set(self.visits.get() + 1);

        if select.limit.is_some_and(|limit| graph.literal(limit) == Some("1")) {
            return None;
        }
        let has_outer_join = select.sources.iter().any(|source| source.join == Join::Full);
        if self.visits.get() > MOST_VISITS || select.is_opaque && select.branches.is_empty() {
            return Some(Repeat::possible(Cause::Opaque, select.range.clone()));
        }
        if !select.branches.is_empty() {
            return self.in_branches(id, &known);
        }

        let unsettled = self.settle_sources(id, &mut known);
        let partitions = self.deduplications(id, &known);
        let is_determined = |values: &[ValueId]| values.iter().all(|value| known.determines(*value));
        let mut keys = partitions.iter().copied().chain(select.group.as_deref());
        if unsettled.is_empty() || keys.any(is_determined) {
            return None;
        }
        let fields: Vec<ValueId> = select.fields.iter().map(|field| field.value).collect();
        if select.is_distinct && !graph.is_open(id) && is_determined(&fields) {
            return None;
        }

        let below = if has_outer_join {
            Repeat::possible(Cause::Opaque, select.range.clone())
        } else {
            self.in_sources(id, known.clone(), &unsettled)?
        };
        let mut repeat = match (partitions.first(), &select.group) {
            (Some(partition), _) => self.finer_grain(Cause::Deduplication, partition, &known, &below),
            (None, Some(group)) => self.finer_grain(Cause::Group, group, &known, &below),
            (None, None) => below,
        };
        // DISTINCT may undo what a join did, but not if the elements of an unnested array are among its columns.
        let lists_elements = matches!(repeat.cause, Cause::Unnest)
            && self
                .query
                .behind(fields)
                .into_iter()
                .any(|value| self.query.is_element(value));
        if (select.is_distinct && repeat.is_joined && !lists_elements) || self.may_pick_one_row(id) {
            repeat.evidence = Evidence::Possible;
        }
        Some(repeat)
    }

    /// The column lists for which a SELECT has one row: that of DISTINCT ON, and each partition whose ROW_NUMBER is known.
    fn deduplications(&self, id: SelectId, known: &Known) -> Vec<&'a [ValueId]> {
        let graph = &self.query.graph;
        let mut windows: Vec<ValueId> = known.values().filter(|value| graph[*value].select == id).collect();
        windows.sort();

        let mut partitions = Vec::new();
        for window in windows {
            if let Op::Window(name, spec) = &graph[window].op
                && name == "row_number"
            {
                partitions.push(spec.partition.as_slice());
            }
        }
        if !graph[id].distinct_on.is_empty() {
            partitions.push(&graph[id].distinct_on);
        }
        partitions
    }

    /// Learns each source of which the known values fix the row. The result is the positions of the others.
    fn settle_sources(&self, id: SelectId, known: &mut Known<'a>) -> Vec<usize> {
        let sources = &self.query.graph[id].sources;
        let mut unsettled: Vec<usize> = (0..sources.len()).collect();
        unsettled.retain(|position| sources[*position].join != Join::Filtering);
        known.learn_conditions(id);

        // A lone source is walked by the caller, if nothing else settles the matter.
        let is_grouped = self.query.graph[id].group.is_some();
        if unsettled.len() == 1 && !is_grouped {
            return unsettled;
        }
        loop {
            let before = unsettled.len();
            unsettled.retain(|&position| {
                let is_settled = self.in_source(id, position, known).is_none();
                if is_settled {
                    known.learn_source(id, position);
                    known.learn_conditions(id);
                }
                !is_settled
            });
            if unsettled.len() == before {
                return unsettled;
            }
        }
    }

    /// The strongest reason among some sources. Each is judged as if those before it had no repeats.
    fn in_sources(&self, id: SelectId, mut known: Known<'a>, unsettled: &[usize]) -> Option<Repeat> {
        let mut repeats = Vec::new();
        for &position in unsettled {
            if let Some(mut repeat) = self.in_source(id, position, &known) {
                repeat.is_joined |= position > 0;
                if self.is_joined_loosely(id, position) || self.is_joined_on_time_alone(id, position) {
                    repeat.evidence = Evidence::Possible;
                }
                repeats.push(repeat);
            }
            known.learn_source(id, position);
            known.learn_conditions(id);
        }
        let strength = |repeat: &Repeat| (repeat.evidence, repeat.is_joined);
        repeats.into_iter().rev().max_by_key(strength)
    }

    fn in_source(&self, id: SelectId, position: usize, known: &Known<'a>) -> Option<Repeat> {
        let query = self.query;
        let source = &query.graph[id].sources[position];
        match source.origin {
            Origin::Select(inner) => self.in_result(inner, known.clone()),
            Origin::Table(table) => self.in_table(table, known),
            Origin::Other => {
                let Some(function) = source.function else {
                    return Some(Repeat::possible(Cause::Opaque, query.graph[id].range.clone()));
                };
                let is_its_element =
                    |value: ValueId| query.is_element(value) && query.graph[value].args[..] == [function];
                if query.behind(known.values()).into_iter().any(is_its_element) {
                    return None;
                }

                let mut conditions = query.graph[id].conditions();
                let is_filtered = conditions.any(|part| query.behind([part]).into_iter().any(is_its_element));
                // A bare name in the key may be a field of the element, unless the key is one of the unnested table's.
                let is_flatten_column = |value: ValueId| {
                    query
                        .stored_column(value)
                        .is_some_and(|stored| FLATTEN_COLUMNS.iter().any(|name| stored.column.is(name)))
                };
                let may_hold_element = query.behind(known.values()).into_iter().any(is_flatten_column);
                let is_key_of_table = position > 0 && !may_hold_element && self.in_source(id, 0, known).is_none();
                // A table function with an OVER clause most often returns one row for each that it is given.
                let is_windowed = query.behind([function]).into_iter().any(|part| query.is_window(part));
                Some(Repeat {
                    evidence: Evidence::shown_if(is_key_of_table && !is_filtered && !is_windowed),
                    ..Repeat::possible(Cause::Unnest, query.range(function))
                })
            }
        }
    }

    fn in_table(&self, table: TableId, known: &Known) -> Option<Repeat> {
        let query = self.query;
        let analyzed = self.slice.analyzed;
        let range = query.graph[table].range.clone();
        let Some(node) = analyzed.node_of(query, table) else {
            return Some(Repeat::possible(Cause::Opaque, range));
        };
        let Some(input) = analyzed.input(query, table) else {
            // The model's own table has its key for as long as each load keeps to it.
            return None;
        };

        let is_known = |name: &String| known.contains(identity_of((&table, name)));
        let keys = self.slice.context.linter.table_keys(node, 0);
        let missing =
            |key: &ColumnNames| -> ColumnNames { key.iter().filter(|name| !is_known(name)).cloned().collect() };
        let Some(nearest) = keys
            .iter()
            .min_by_key(|key| (missing(key).len(), std::cmp::Reverse(key.len())))
        else {
            return Some(Repeat {
                columns: self.known_columns(table, known),
                ..Repeat::possible(Cause::Undeclared(input.label.clone()), range)
            });
        };

        let columns = missing(nearest);
        if columns.is_empty() {
            return None;
        }
        // A table's key often repeats a time or a transaction for the sake of pruning, though the rest is unique by itself.
        let is_redundant = |name: &String| {
            let is_time = (names_a_day(name) || names_an_instant(name) || name == "time") && !names_a_history(name);
            is_time || names_an_occurrence(name) || names_a_description(name) || names_a_surrogate(name)
        };
        let tells_rows_apart =
            |name: &String| looks_like_identifier(name) || names_a_history(name) || name.ends_with("_no");
        let has_only_days = self.known_columns(table, known).iter().all(|name| names_a_day(name));
        let is_part_of_key = columns.len() < nearest.len()
            && !columns.iter().any(is_redundant)
            && (has_only_days || columns.iter().any(tells_rows_apart));

        // A key that is only worked out from a model's SQL often holds more columns than it needs.
        let context = self.slice.context;
        let is_of_source = context.linter.shows_keyed_source(node);
        let is_declared = is_of_source || declared::keys(context.compiler.node(node)).contains(nearest);
        let is_finer = (is_part_of_key && (is_of_source || has_only_days))
            || (is_declared && self.is_coarse(table, &input.label, known));
        let is_traced = known
            .values()
            .all(|value| !matches!(query.graph[value].op, Op::Name(_)));
        Some(Repeat {
            evidence: Evidence::shown_if(is_finer && is_traced && columns.len() <= MOST_EXTRA_COLUMNS),
            columns,
            ..Repeat::possible(Cause::InputKey(input.label.clone()), range)
        })
    }

    fn known_columns(&self, table: TableId, known: &Known) -> Vec<String> {
        let stored = known.values().filter_map(|value| self.query.stored_column(value));
        let own = stored.filter(|stored| stored.table == table);
        let mut names: Vec<String> = own.map(|stored| stored.column.lower_case()).collect();
        names.sort();
        names
    }

    /// Whether what is known of a table's row is plainly no second key of it: a reference to something else, such as
    /// `order_id` in a table of lines, or a truncated time.
    fn is_coarse(&self, table: TableId, label: &str, known: &Known) -> bool {
        let query = self.query;
        let is_of_table = |value: &ValueId| query.copied_columns(*value).iter().any(|stored| stored.table == table);
        let own: Vec<ValueId> = known.values().filter(is_of_table).collect();
        if query.identifies_an_occurrence(&own) {
            return false;
        }

        let is_truncated = |value: &ValueId| query.chain(*value).coarsest_truncation().is_some();
        match &self.known_columns(table, known)[..] {
            [] => own.iter().any(is_truncated),
            [only] => refers_to_another_table(only, label) || own.iter().any(is_truncated),
            _ => false,
        }
    }

    /// The repeat that a GROUP BY or a deduplication on `columns` allows. `below` is the one in the rows that it is given.
    fn finer_grain(&self, cause: Cause, columns: &[ValueId], known: &Known, below: &Repeat) -> Repeat {
        let query = self.query;
        let (keyed, extra): (Vec<ValueId>, Vec<ValueId>) = columns.iter().partition(|value| known.determines(**value));
        let keyed: Vec<ValueId> = keyed.into_iter().filter(|value| query.varies(*value)).collect();

        let tables_of = |value: &ValueId| query.columns_behind(*value).into_iter().map(|stored| stored.table);
        let entities: Vec<ValueId> = keyed.iter().copied().filter(|value| !query.is_time(*value)).collect();
        let entity_tables: Vec<TableId> = entities.iter().flat_map(tables_of).collect();
        let has_period = keyed.iter().any(|value| query.period(*value).is_some());
        let has_time_of_day = keyed
            .iter()
            .any(|value| query.period(*value).is_some_and(|unit| unit < Unit::Day));

        // That two branches of a union overlap says nothing of the columns in which their rows differ.
        let below = match below.cause {
            Cause::Union => Evidence::Possible,
            _ => below.evidence,
        };

        // A column that only describes what the key identifies, such as a customer's name, splits no group.
        let splits_groups = |value: &ValueId| {
            let is_looked_up = !entities.is_empty() && !tables_of(value).any(|table| entity_tables.contains(&table));
            let is_description = !entities.is_empty() && query.has_name(*value, names_a_description);
            let is_dimension = query.is_time(*value) || query.has_name(*value, looks_like_identifier);
            // Beside an hour, another time is most often that hour's date or its place in the day.
            let is_part_of_time = has_time_of_day && query.is_time(*value);
            !is_looked_up
                && !is_description
                && !is_part_of_time
                && (has_period || is_dimension || below == Evidence::Shown)
        };
        let first_splitting = extra.iter().copied().find(splits_groups);
        // One further column is most often forgotten from the key. Several are attributes that the GROUP BY carries along,
        // and a deduplication is as a rule on the parts of the key, unless the rows below are shown to be finer.
        let most_extra = match (below, &cause) {
            (Evidence::Shown, _) => MOST_EXTRA_COLUMNS,
            (Evidence::Possible, Cause::Group) => 1,
            (Evidence::Possible, _) => 0,
        };
        let is_near_key = !keyed.is_empty() && extra.len() <= most_extra;
        let is_shown = first_splitting.is_some() && is_near_key && !query.identifies_an_occurrence(&keyed);

        let shown_at = first_splitting.or(extra.first().copied());
        Repeat {
            cause,
            columns: extra.iter().map(|value| query.label(*value)).collect(),
            range: shown_at.map_or(0..0, |value| query.range(value)),
            evidence: Evidence::shown_if(is_shown),
            is_joined: false,
        }
    }

    /// Whether a SELECT has a condition of the kind that picks one row among several, such as `valid_to is null`,
    /// `is_primary` or `version = (select max(version) ...)`.
    fn may_pick_one_row(&self, id: SelectId) -> bool {
        let query = self.query;
        let graph = &query.graph;
        let is_flag = |value: &ValueId| matches!(graph.literal(*value), Some("true" | "false"));

        let mut parts = graph[id].conditions().flat_map(|all| graph.conjuncts(all));
        parts.any(|part| {
            let ranks = |value: &ValueId| query.spans_rows(graph.definition(*value));
            let is_picked = |value: &ValueId| is_flag(value) || ranks(value) || graph.name(*value) == "scalar";
            let is_row_number = query
                .first_row_of(part)
                .is_some_and(|rank| graph.name(rank) == "row_number");
            match graph.name(part) {
                "=" => !is_row_number && graph[part].args.iter().any(is_picked),
                "is null" | "not" | "not exists" => true,
                _ => query.is_name(part) || graph[id].qualify == Some(part),
            }
        })
    }

    /// A join that also compares by `<` or BETWEEN may well match one version of a row, and so may one on a column that
    /// could not be traced to its source.
    fn is_joined_loosely(&self, id: SelectId, position: usize) -> bool {
        let query = self.query;
        let graph = &query.graph;
        let mut parts = graph[id].conditions().flat_map(|all| graph.conjuncts(all));
        parts.any(|part| {
            let sources = query.sources_behind(id, part);
            if graph.name(part) == "=" {
                query.names_in([part]).any(|name| matches!(graph[name].op, Op::Name(_)))
            } else {
                sources.len() > 1 && sources.contains(&position)
            }
        })
    }

    /// A series that is joined on its time alone has most often been filtered down to one subject.
    fn is_joined_on_time_alone(&self, id: SelectId, position: usize) -> bool {
        let query = self.query;
        let sides = query.equalities(query.graph[id].sources[position].on);
        !sides.is_empty() && sides.iter().all(|pair| pair.iter().any(|side| query.is_time(*side)))
    }

    fn in_branches(&self, id: SelectId, known: &Known<'a>) -> Option<Repeat> {
        let query = self.query;
        let graph = &query.graph;
        let select = &graph[id];
        if select.is_distinct && select.fields.iter().all(|field| known.determines(field.value)) && !graph.is_open(id) {
            return None;
        }

        let is_own_column = |value: &ValueId| graph[*value].op == Op::Union && graph[*value].select == id;
        let mut key: Vec<ValueId> = known.values().filter(is_own_column).collect();
        key.sort();
        let key_in = |branch: usize| -> Vec<ValueId> {
            let values = key.iter().filter_map(|column| graph[*column].args.get(branch));
            values.copied().collect()
        };

        let mut repeats = Vec::new();
        for (index, &branch) in query.returned_branches(id).iter().enumerate() {
            // A column that the key holds only in part, such as the day of a time, cannot be followed into a branch.
            let mut repeat = self.in_result(branch, Known::new(query, &key_in(index)));
            let is_followed = known
                .values()
                .all(|value| query.step(value).is_none() || query.grain(value).is_none());
            if let Some(repeat) = &mut repeat
                && !is_followed
            {
                repeat.evidence = Evidence::Possible;
            }
            repeats.extend(repeat);
        }
        if query.returned_branches(id).len() > 1 {
            repeats.extend(self.between_branches(id, &key, repeats.is_empty()));
        }
        repeats.into_iter().rev().max_by_key(|repeat| repeat.evidence)
    }

    /// Whether one key can come from both branches of a union. `is_key_of_each` says that neither repeats it alone.
    fn between_branches(&self, id: SelectId, key: &[ValueId], is_key_of_each: bool) -> Option<Repeat> {
        let query = self.query;
        let graph = &query.graph;
        let select = &graph[id];

        let differs = |column: &ValueId| query.tells_branches_apart(*column);
        if key.iter().any(differs) {
            return None;
        }

        let inputs = |branch: &SelectId| -> Vec<Option<usize>> {
            let tables = query.tables_under(Origin::Select(*branch)).into_iter();
            tables.map(|table| graph[table].input).collect()
        };
        let reads_other_tables = inputs(&select.branches[0]) != inputs(&select.branches[1]);
        let is_label = |column: &ValueId| graph[*column].args.iter().all(|arg| !query.varies(*arg)) && differs(column);
        let label = select.fields.iter().map(|field| field.value).find(is_label);

        // Two tables that each count their own ids are certain to share some.
        let is_plain_id =
            |column: &ValueId| query.has_name(*column, |name| name == "id") || query.period(*column).is_some();
        let is_own_numbering = is_key_of_each && key.iter().all(is_plain_id);
        // An id that each input makes for itself, under a name of its own, is most often a hash that no other gives.
        let is_same_in_both = |column: &ValueId| {
            let mut origins = graph[*column].args.iter().map(|arg| query.names_of(*arg).last());
            origins.next() == origins.next()
        };
        let has_hash = key.iter().any(|column| query.has_name(*column, names_a_hash));
        let is_countable = key.iter().any(is_plain_id) || (is_key_of_each && key.iter().all(is_same_in_both));
        let is_labelled =
            label.is_some() && is_countable && !has_hash && (is_key_of_each || !query.identifies_an_occurrence(key));
        // A branch with a LIMIT most often brings in an old table once, and gives no rows after that.
        let has_limit = query
            .selects_under(id)
            .into_iter()
            .any(|inner| graph[inner].limit.is_some());
        let is_shown = reads_other_tables && !key.is_empty() && !has_limit && (is_own_numbering || is_labelled);

        Some(Repeat {
            columns: Vec::from_iter(label.map(|column| query.label(column))),
            evidence: Evidence::shown_if(is_shown && !self.slice.reads_own_rows()),
            ..Repeat::possible(Cause::Union, graph[select.branches[1]].range.clone())
        })
    }
}

/// Whether a column is the id of something other than its own table's rows: `order_id` in `order_lines`, not in `orders`.
fn refers_to_another_table(column: &str, table: &str) -> bool {
    let Some(thing) = column.strip_suffix("_id") else {
        return false;
    };
    last_noun(thing) != last_noun(table)
}

/// The stem of the word that says what a name is of. `address` and `stg_addresses_v2` have the same.
fn last_noun(name: &str) -> String {
    const QUALIFIERS: [&str; 7] = ["raw", "base", "source", "src", "stg", "data", "table"];

    let name = name.to_lowercase();
    let mut words = name.rsplit(['_', '.']);
    let noun = words
        .find(|word| word.len() > 2 && !QUALIFIERS.contains(word) && word.parse::<u64>().is_err())
        .unwrap_or_default();
    noun.trim_end_matches(['s', 'e', 'i', 'y']).to_owned()
}
