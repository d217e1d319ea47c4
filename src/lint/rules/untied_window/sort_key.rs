//! Signs that an order is unique, though nothing declares it. Each turns a warning into a hint.

use super::ordered::{Ordered, Purpose};
use crate::analysis::{Op, ValueId};
use crate::lint::analyzed_model::AnalyzedModel;
use crate::lint::column_names::{
    TimeRole, bare_name, looks_like_identifier, looks_like_numbering, names_an_occurrence,
};
use crate::lint::query::Query;
use crate::lint::time::names_a_day;
use crate::window::Unit;

const SERIES_FUNCTIONS: [&str; 4] = ["sequence", "range", "generate_series", "generate_array"];

/// The sort key that an order relies on to break ties.
pub struct LastKey<'a> {
    query: &'a Query,
    ordered: &'a Ordered,
    value: ValueId,
    /// The column that a message names.
    pub spelling: String,
}

impl<'a> LastKey<'a> {
    /// The last sort key that is no constant. `None` if there is no such key.
    pub fn of(analyzed: &AnalyzedModel, query: &'a Query, ordered: &'a Ordered) -> Option<Self> {
        let is_constant = |key: ValueId| {
            // A named constant is a priority, which differs between the branches of a union, or between two renders.
            !query.is_name(key) && !query.varies(key) && query.names_behind(key).is_empty() && !query.is_clock(key)
        };
        let value = ordered.order.iter().copied().rfind(|key| !is_constant(*key))?;
        let is_path = query.graph.name(query.chain(value).start).starts_with("field");
        let mut spelling = if is_path {
            query.label(value)
        } else {
            query.spelling(analyzed, value)
        };

        // A numbering counts wherever it stands in the order, since the keys after it only break more ties.
        if !looks_like_identifier(&spelling) {
            let names = query.names_in(ordered.order.iter().copied());
            let numberings = names.filter(|name| looks_like_numbering(&query.spelling(analyzed, *name)));
            if let Some(numbering) = numberings.max() {
                spelling = query.spelling(analyzed, numbering);
            }
        }
        Some(Self {
            query,
            ordered,
            value,
            spelling,
        })
    }

    /// Whether the key probably identifies a row.
    pub fn looks_unique(&self) -> bool {
        looks_like_identifier(&self.spelling) || self.is_position()
    }

    /// Whether the key is probably the step of a series that has one row for each step.
    pub fn looks_like_step(&self) -> bool {
        self.is_period() || self.follows_grouping()
    }

    /// Whether the construct guards against a row that was loaded twice: it sorts on a load stamp, or keeps one row of
    /// each occurrence, such as an event.
    pub fn drops_copies(&self) -> bool {
        let query = self.query;
        let is_load_stamp = |key: &ValueId| query.time_role(*key) == TimeRole::Load;
        let names_occurrence = |part: &ValueId| query.has_name(*part, names_an_occurrence);
        let is_of_occurrence = query.with_parts(&self.ordered.partition).iter().any(names_occurrence);
        let is_in_partition = self.ordered.partition.iter().any(|part| self.is_same_as(*part));
        self.ordered.order.iter().any(is_load_stamp)
            || (self.ordered.deduplicates && (is_of_occurrence || is_in_partition))
    }

    /// Whether the partition is one row or one occurrence, whose parts have no order that anyone relies on.
    pub fn is_within_one_occurrence(&self) -> bool {
        let query = self.query;
        let is_own_id = |part: &ValueId| self.ordered.deduplicates && query.label(*part) == "id";
        query.identifies_an_occurrence(&self.ordered.partition) || self.ordered.partition.iter().any(is_own_id)
    }

    /// The place of an unnested row in its array, or a member of a generated series.
    fn is_position(&self) -> bool {
        let graph = &self.query.graph;
        let definition = graph.definition(self.value);
        if ["element index", "element offset"].contains(&graph.name(definition)) {
            return true;
        }
        if !self.query.is_element(definition) {
            return false;
        }

        let is_unnesting = |id: ValueId| id == definition || graph.name(id) == "unnest";
        let unnested = self.query.behind_while([definition], is_unnesting);
        unnested.iter().any(|id| SERIES_FUNCTIONS.contains(&graph.name(*id)))
    }

    /// The period of a time series: a column that is named for its unit, a day that is the whole order, or a
    /// truncated time that a DISTINCT keeps.
    fn is_period(&self) -> bool {
        let graph = &self.query.graph;
        let stored_name = match &graph[graph.definition(self.value)].op {
            Op::Stored(_, column, _) => Some(column.0.as_str()),
            Op::Name(name) => Some(name.as_str()),
            _ => None,
        };
        // Whoever keeps the latest of some days expects a day to repeat.
        if self.ordered.deduplicates {
            return stored_name.and_then(unit_named).is_some_and(|unit| unit < Unit::Day);
        }

        let names_period = |name: &str| unit_named(name).is_some() || name.eq_ignore_ascii_case("date");
        if stored_name.is_some() || matches!(graph[self.value].op, Op::Mention(_)) {
            let name = bare_name(&self.spelling);
            let is_only_a_day = self.ordered.order.len() == 1 && names_a_day(&name);
            if names_period(&name) || is_only_a_day {
                return true;
            }
        }
        match stored_name {
            Some(name) => names_period(name),
            None => self.query.grain(self.value).is_some() && self.is_kept_by_distinct(),
        }
    }

    fn is_kept_by_distinct(&self) -> bool {
        let selects = self.query.selects.iter().map(|id| &self.query.graph[*id]);
        let mut fields = selects
            .filter(|select| select.is_distinct)
            .flat_map(|select| &select.fields);
        fields.any(|field| self.is_same_as(field.value))
    }

    /// A series along a column that a GROUP BY made. Its other columns nearly always just describe the partition.
    fn follows_grouping(&self) -> bool {
        if self.ordered.purpose == Purpose::Rank {
            return false;
        }
        let query = self.query;
        let is_part_of_key = self
            .ordered
            .keys
            .iter()
            .any(|key| key.contains(&query.identity(self.value)));
        let mut grouped = query
            .selects
            .iter()
            .flat_map(|id| query.graph[*id].group.iter().flatten());
        is_part_of_key && grouped.any(|column| self.is_same_as(*column))
    }

    fn is_same_as(&self, other: ValueId) -> bool {
        self.query.identity(other) == self.query.identity(self.value)
    }
}

/// The unit of a column named `hour` or `month`. One named `hours` holds a duration, and no period.
fn unit_named(column: &str) -> Option<Unit> {
    if column.ends_with(['s', 'S']) {
        None
    } else {
        Unit::parse(column)
    }
}
