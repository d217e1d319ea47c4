//! The constructs of a query whose result depends on the order of rows.

use std::ops::Range;

use foldhash::HashMap;

use crate::analysis::{Op, SelectId, ValueId};
use crate::lint::keys::{Key, Keys};
use crate::lint::query::Query;

/// Window functions that depend on a row's exact position.
const POSITIONAL: [&str; 4] = ["row_number", "ntile", "lag", "lead"];
/// Window functions that give the same value for any order of rows that agree on their argument.
const PICKING: [&str; 5] = ["first_value", "last_value", "nth_value", "first", "last"];
/// Aggregates that list their rows.
const COLLECTING: [&str; 8] = [
    "array_agg",
    "string_agg",
    "listagg",
    "list",
    "json_agg",
    "jsonb_agg",
    "collect_list",
    "group_concat",
];

/// What a construct uses the order for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// ROW_NUMBER, LIMIT and DISTINCT ON put rows in a rank, most often to choose some.
    Rank,
    /// An aggregate over a frame of rows, which is nearly always over one row for each period.
    RunningTotal,
    /// Any other function that reads along a series, such as LAG.
    Series,
}

/// A construct whose result depends on the order of rows.
pub struct Ordered {
    /// As a message shows it: `LAG`, `DISTINCT ON`.
    pub name: String,
    pub purpose: Purpose,
    pub range: Range<usize>,
    pub select: SelectId,
    /// The keys of the rows that it sorts.
    pub keys: Vec<Key>,
    pub partition: Vec<ValueId>,
    pub order: Vec<ValueId>,
    /// What it shows of each row, if that is known. Rows that agree on this can tie harmlessly.
    pub shown: Option<Vec<ValueId>>,
    /// It keeps one row of each partition, so its author expects repeats.
    pub deduplicates: bool,
}

impl Ordered {
    /// Whether it keeps some rows and drops the rest.
    pub fn chooses(&self) -> bool {
        self.deduplicates || self.name == "LIMIT"
    }

    /// A window function or an aggregate, if the order matters to it.
    pub fn of_value(query: &Query, keys: &Keys, plain: &mut PlainColumns, id: ValueId) -> Option<Self> {
        match query.graph[id].op {
            Op::Window(..) => Self::of_window(query, keys, plain, id),
            _ => Self::of_aggregate(query, keys, id),
        }
    }

    fn of_window(query: &Query, keys: &Keys, plain: &mut PlainColumns, id: ValueId) -> Option<Self> {
        let value = &query.graph[id];
        let Op::Window(_, spec) = &value.op else {
            return None;
        };
        let name = query.graph.name(id);

        let purpose = if name == "row_number" {
            Purpose::Rank
        } else if POSITIONAL.contains(&name) || PICKING.contains(&name) {
            Purpose::Series
        } else if spec.counts_rows && !name.contains("rank") {
            Purpose::RunningTotal
        } else {
            return None;
        };
        let shown = if PICKING.contains(&name) {
            Some(value.args.to_vec())
        } else {
            plain.shown_beside(query, id)
        };

        Some(Self {
            name: name.to_uppercase(),
            purpose,
            range: query.range(id),
            select: value.select,
            keys: keys.of_rows(value.select),
            partition: spec.partition.clone(),
            order: spec.order.clone(),
            shown,
            deduplicates: query.keeps_first(id),
        })
    }

    /// An aggregate such as `array_agg(x order by ts)`.
    fn of_aggregate(query: &Query, keys: &Keys, id: ValueId) -> Option<Self> {
        let value = &query.graph[id];
        let Op::Call(_, order) = &value.op else {
            return None;
        };
        let name = query.graph.name(id);
        if order.is_empty() || !COLLECTING.contains(&name) {
            return None;
        }

        Some(Self {
            name: name.to_uppercase(),
            purpose: Purpose::Series,
            range: query.range(id),
            select: value.select,
            keys: keys.of_joined(value.select),
            partition: query.graph[value.select].group.clone().unwrap_or_default(),
            order: order.clone(),
            // Any argument after the first is a separator.
            shown: Some(Vec::from_iter(value.args.first().copied())),
            deduplicates: false,
        })
    }

    /// A SELECT's DISTINCT ON, or else its LIMIT.
    pub fn of_select(query: &Query, keys: &Keys, id: SelectId) -> Option<Self> {
        let graph = &query.graph;
        let select = &graph[id];

        let (name, shown_at) = if let Some(&first) = select.distinct_on.first() {
            ("DISTINCT ON", first)
        } else {
            let limit = select.limit?;
            // No row of such a SELECT is ever read.
            if graph.literal(limit) == Some("0") || query.is_subquery_of(id, &["exists", "not exists"]) {
                return None;
            }
            ("LIMIT", limit)
        };

        let mut shown = None;
        if !graph.is_open(id) {
            shown = Some(select.fields.iter().map(|field| field.value).collect());
        }
        // Nothing is known of the keys of a set operation's rows.
        let keys = if select.branches.is_empty() {
            keys.of_rows(id)
        } else {
            Vec::new()
        };

        Some(Self {
            name: name.to_owned(),
            purpose: Purpose::Rank,
            range: query.range(shown_at),
            select: id,
            keys,
            partition: select.distinct_on.clone(),
            order: select.order.clone(),
            shown,
            deduplicates: !select.distinct_on.is_empty(),
        })
    }
}

/// The columns of each SELECT that no window there affects. A SELECT may have thousands of windows, which share them.
#[derive(Default)]
pub struct PlainColumns(HashMap<SelectId, Vec<ValueId>>);

impl PlainColumns {
    /// A window's arguments, and the plain columns beside it. Where rows agree on all of those, it does not matter
    /// which is which. `None` if the SELECT has columns that are not known.
    fn shown_beside(&mut self, query: &Query, window: ValueId) -> Option<Vec<ValueId>> {
        let select = query.graph[window].select;
        if query.graph.is_open(select) {
            return None;
        }
        let plain = self.0.entry(select).or_insert_with(|| plain_columns(query, select));
        Some([plain.as_slice(), &query.graph[window].args].concat())
    }
}

fn plain_columns(query: &Query, select: SelectId) -> Vec<ValueId> {
    let graph = &query.graph;
    let is_here = |id: ValueId| graph[id].select == select;
    let has_window = |field: ValueId| {
        let mut parts = query.behind_while([field], is_here).into_iter();
        parts.any(|id| query.is_window(id) && is_here(id))
    };
    let fields = graph[select].fields.iter().map(|field| field.value);
    fields.filter(|field| !has_window(*field)).collect()
}
