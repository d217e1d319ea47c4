//! Where a value comes from: the names that it has had, the columns that it copies, and the joins on its way.

use std::collections::BTreeSet;

use super::column_names::{TimeRole, names_an_instant, names_an_occurrence};
use super::query::{Query, StoredColumn};
use super::time::{Effect, names_a_day};
use crate::analysis::{Join, Op, SelectId, ValueId};
use crate::sql::ValueType;
use crate::window::Unit;

/// Functions whose result is one of their arguments, or a tidied copy of it.
const COPYING_CALLS: [&str; 12] = [
    "coalesce",
    "ifnull",
    "nvl",
    "min",
    "max",
    "any_value",
    "greatest",
    "least",
    "lower",
    "upper",
    "tuple",
    "distinct",
];

/// Functions that join their arguments into one value, as a surrogate key does.
const COMBINING_CALLS: [&str; 12] = [
    "md5",
    "sha1",
    "sha2",
    "sha256",
    "hash",
    "farm_fingerprint",
    "to_hex",
    "to_utf8",
    "md5_binary",
    "concat",
    "concat_ws",
    "||",
];

/// A column that has one of these names in its table identifies a row of it.
const ROW_IDENTIFIERS: [&str; 6] = ["id", "_id", "key", "pk", "unique_key", "surrogate_key"];

impl Query {
    /// A value, and all that it is a copy of, the outermost first. A cast or a truncation still counts as a copy.
    pub fn copies(&self, id: ValueId) -> Vec<ValueId> {
        let found = self.behind_while([id], |id| self.is_copy(id));
        found.into_iter().rev().collect()
    }

    fn is_copy(&self, id: ValueId) -> bool {
        match self.step(id) {
            Some((_, effect)) => !matches!(effect, Effect::Adds(_)),
            None if self.is_window(id) => false,
            None => self.graph[id].op == Op::Union || COPYING_CALLS.contains(&self.graph.name(id)),
        }
    }

    /// Some values, with each hash or concatenation among them also taken apart.
    pub fn with_parts(&self, values: &[ValueId]) -> Vec<ValueId> {
        let combines = |id: ValueId| COMBINING_CALLS.contains(&self.graph.name(id));
        let behind = self.behind_while(values.iter().copied(), |id| {
            combines(id) || (self.is_copy(id) && !self.spans_rows(id))
        });

        let mut parts: BTreeSet<ValueId> = values.iter().copied().collect();
        for id in behind.into_iter().filter(|id| combines(*id)) {
            parts.extend(self.graph[id].args.iter().filter(|arg| self.varies(**arg)));
        }
        parts.into_iter().collect()
    }

    /// The lower-case names under which a value has been known, the latest first.
    pub fn names_of(&self, id: ValueId) -> &[String] {
        self.names.get(&self.graph, id, || self.find_names(id))
    }

    fn find_names(&self, id: ValueId) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for copy in self.copies(id) {
            names.extend(self.alias(copy).map(str::to_owned));
            match &self.graph[copy].op {
                Op::Stored(_, column, _) => names.push(column.lower_case()),
                Op::Name(name) => names.push(name.clone()),
                Op::Operator(name) if name.starts_with("field ") || name.starts_with("element ") => {
                    names.extend(name.rsplit([' ', '.', ':']).next().map(str::to_lowercase));
                }
                _ => {}
            }
        }
        names.dedup();
        names
    }

    /// What a message calls a value.
    pub fn label(&self, id: ValueId) -> String {
        let own = self.names_of(id).first().cloned();
        own.or_else(|| self.names_behind(id).pop_first())
            .unwrap_or_else(|| self.graph.name(self.graph.definition(id)).to_owned())
    }

    pub fn has_name(&self, id: ValueId, test: impl Fn(&str) -> bool) -> bool {
        self.names_of(id).iter().any(|name| test(name))
    }

    /// The tables' columns that a value is a copy of.
    pub fn copied_columns(&self, id: ValueId) -> Vec<StoredColumn<'_>> {
        let copies = self.copies(id).into_iter();
        copies.filter_map(|copy| self.stored_column(copy)).collect()
    }

    /// What a time records, going by its names. A copy of the clock records the load.
    pub fn time_role(&self, id: ValueId) -> TimeRole {
        if self.copies(id).into_iter().any(|copy| self.is_clock(copy)) {
            return TimeRole::Load;
        }
        let mut names = self.names_of(id).to_vec();
        if names.is_empty() {
            names.extend(self.names_behind(id));
        }
        let roles = names.iter().map(|name| TimeRole::of(name));
        roles.max().unwrap_or(TimeRole::Event)
    }

    /// The period that a value stands for: by the SQL, by a declared type, or else by its name.
    pub fn period(&self, id: ValueId) -> Option<Unit> {
        *self.periods.get(&self.graph, id, || self.find_period(id))
    }

    fn find_period(&self, id: ValueId) -> Option<Unit> {
        let mut chains = self.chains(id);
        chains.retain(|chain| self.graph.literal(chain.start).is_none());
        let grains = chains.iter().map(|chain| {
            let start = self.grain(chain.start).or_else(|| self.named_period(chain.start));
            chain.grain_from(start)
        });
        grains.min().flatten()
    }

    fn named_period(&self, id: ValueId) -> Option<Unit> {
        let name = self.names_of(id).first()?;
        let last_word = name.rsplit('_').next().unwrap_or_default();
        if ["minute", "hour", "week", "month"].contains(&last_word) {
            return Unit::parse(last_word);
        }

        let is_typed_finer = matches!(
            self.graph.value_type(id),
            Some(ValueType::Timestamp | ValueType::Datetime)
        );
        if (names_a_day(name) || last_word == "on") && !is_typed_finer {
            Some(Unit::Day)
        } else {
            None
        }
    }

    /// Whether a value is known to hold a time of day.
    pub fn is_instant(&self, id: ValueId) -> bool {
        let is_typed = |copy: ValueId| {
            matches!(
                self.graph.value_type(copy),
                Some(ValueType::Timestamp | ValueType::Datetime)
            )
        };
        let has_time_of_day = || self.has_name(id, names_an_instant) || self.copies(id).into_iter().any(is_typed);
        *self
            .instants
            .get(&self.graph, id, || has_time_of_day() && self.period(id).is_none())
    }

    /// Whether a column of a set operation holds a constant, bare or inside a hash, that differs between the branches.
    pub fn tells_branches_apart(&self, column: ValueId) -> bool {
        let constants = |value: ValueId| -> BTreeSet<&str> {
            let parts = self.behind_while([value], |part| !self.spans_rows(part));
            parts.into_iter().filter_map(|part| self.graph.literal(part)).collect()
        };
        *self
            .branch_labels
            .get(&self.graph, column, || match self.graph[column].args[..] {
                [left, right] => constants(left) != constants(right),
                _ => true,
            })
    }

    pub fn is_time(&self, id: ValueId) -> bool {
        self.period(id).is_some() || self.is_instant(id)
    }

    /// Whether rows that agree on these values probably belong to one occurrence, such as one transaction.
    pub fn identifies_an_occurrence(&self, values: &[ValueId]) -> bool {
        self.with_parts(values).into_iter().any(|value| {
            let names = self.names_of(value);
            names.iter().any(|name| names_an_occurrence(name))
                || names
                    .last()
                    .is_some_and(|name| ROW_IDENTIFIERS.contains(&name.as_str()))
        })
    }

    /// The position of the one source of a SELECT from which a value is worked out.
    pub fn source_of(&self, select: SelectId, id: ValueId) -> Option<usize> {
        if self.graph[select].sources.len() == 1 {
            return Some(0);
        }
        let sources = self.sources_behind(select, id);
        if sources.len() == 1 {
            sources.first().copied()
        } else {
            None
        }
    }

    /// The positions of the sources of a SELECT whose columns a value mentions.
    pub fn sources_behind(&self, select: SelectId, id: ValueId) -> BTreeSet<usize> {
        let position = |id: ValueId| match self.graph[id].op {
            Op::Mention(position) if self.graph[id].select == select => position,
            _ => None,
        };
        let behind = self.behind_while([id], |id| position(id).is_none());
        behind.into_iter().filter_map(position).collect()
    }

    /// The mention at which a value is taken from the optional side of a LEFT JOIN, if nothing then replaces its NULL.
    pub fn optional_mention(&self, mut id: ValueId) -> Option<ValueId> {
        loop {
            let value = &self.graph[id];
            let select = &self.graph[value.select];
            let conditions = select.filter.into_iter().flat_map(|all| self.graph.conjuncts(all));
            let mut rejecting_null = conditions.filter(|part| !["or", "is null"].contains(&self.graph.name(*part)));

            if let Op::Mention(Some(position)) = value.op {
                if rejecting_null.any(|part| self.sources_behind(value.select, part).contains(&position)) {
                    return None;
                }
                if select.sources[position].join == Join::Left {
                    return Some(id);
                }
            }
            (id, _) = self.step(id)?;
        }
    }
}
