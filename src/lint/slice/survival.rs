//! Whether the rows that agree on some values are all in the slice, once one of them is.

use foldhash::HashMap;

use super::{Cut, Limit, Precision, Slice};
use crate::analysis::{Op, Origin, ValueId};
use crate::lint::column_names::names_a_session;
use crate::lint::keys::Keys;
use crate::lint::query::{Identity, Query};
use crate::model::{ResolvedNode, StrategyName};
use crate::sql::{Column, Expression};
use crate::window::Unit;

/// What the slice does to a group of rows, such as those of one user or one day.
#[derive(Clone, Copy)]
pub enum Survival<'a> {
    /// Each group is read whole, or not at all.
    Whole,
    /// The groups are periods, and the cut falls inside one.
    SplitsPeriod(&'a Cut, Unit),
    /// The cut has nothing to do with the groups, so it leaves out their older rows.
    Splits(&'a Cut),
    /// The groups are whole only if the data keeps the rows of each together.
    Unproven(&'a Cut),
}

/// The columns that the query's joins and filters make equal, as sets that each have one leader.
#[derive(Default)]
pub(super) struct EqualColumns(HashMap<Identity, Identity>);

impl EqualColumns {
    pub fn of(query: &Query) -> Self {
        let mut equal = Self::default();
        for [left, right] in query.equalities(query.conditions()) {
            let starts = [left, right].map(|side| query.chain(side).start);
            if starts.iter().all(|start| query.varies(*start)) {
                let [one, other] = starts.map(|start| equal.leader(query.identity(start)));
                if one != other {
                    equal.0.insert(one, other);
                }
            }
        }
        equal
    }

    fn leader(&self, mut identity: Identity) -> Identity {
        while let Some(next) = self.0.get(&identity) {
            identity = *next;
        }
        identity
    }
}

/// Something that a value is a copy of.
pub(super) struct ColumnOrigin {
    /// The leader of its set of equal columns.
    leader: Identity,
    name: Option<String>,
}

impl ColumnOrigin {
    fn is_same(&self, other: &Self) -> bool {
        self.leader == other.leader || (self.name.is_some() && self.name == other.name)
    }
}

impl<'a> Slice<'a> {
    /// Whether two values are copies of one column, or of columns that the query equates or that have one name.
    pub fn is_same_column(&self, one: ValueId, other: ValueId) -> bool {
        let others = self.origins(other);
        self.origins(one)
            .iter()
            .any(|own| others.iter().any(|other| own.is_same(other)))
    }

    fn origins(&self, value: ValueId) -> &'a [ColumnOrigin] {
        let query = self.query;
        let origin = |id: ValueId| ColumnOrigin {
            leader: self.flow.equal_columns.leader(query.identity(id)),
            name: match &query.graph[id].op {
                Op::Stored(_, column, _) => Some(column.lower_case()),
                Op::Name(name) => Some(name.clone()),
                _ => None,
            },
        };
        self.flow.origins.get(&query.graph, value, || {
            let starts = query.chains(value).into_iter().map(|chain| chain.start);
            let copies = starts.chain(query.copies(value)).filter(|id| query.varies(*id));
            copies.map(origin).collect()
        })
    }

    /// What some cuts do to the groups of rows that agree on `together`.
    pub fn survival(&self, cuts: &[&'a Cut], together: &[ValueId]) -> Survival<'a> {
        let query = self.query;
        let Some(&any_cut) = cuts.first() else {
            return Survival::Whole;
        };
        let together = query.with_parts(together);

        // Where a query has several cuts, the others most often repeat one for the sake of pruning.
        let mut split_period = None;
        for cut in cuts {
            match self.survival_on_tested(cut, &together) {
                Some(Survival::Whole) => return Survival::Whole,
                Some(found) if cut.drops_old_rows() => split_period = split_period.or(Some(found)),
                _ => {}
            }
        }
        if cuts.iter().any(|cut| self.covers_key_of_input(cut, &together)) {
            return Survival::Whole;
        }
        if let Some(cut) = cuts.iter().find(|cut| self.is_written_together(cut, &together)) {
            return Survival::Unproven(cut);
        }

        let Some(&cut) = cuts.iter().find(|cut| cut.drops_old_rows()) else {
            return Survival::Unproven(any_cut);
        };
        let is_short_lived = together.iter().any(|value| query.has_name(*value, names_a_session));
        let spares_sessions = cut
            .edge()
            .is_some_and(|edge| edge.looks_back || query.period(edge.operand).is_some());
        if query.identifies_an_occurrence(&together) || (is_short_lived && spares_sessions) {
            return Survival::Unproven(cut);
        }
        split_period.unwrap_or_else(|| self.survival_on_other_columns(cut, &together))
    }

    /// `None` if no column of the group is the one that the cut tests.
    fn survival_on_tested(&self, cut: &'a Cut, together: &[ValueId]) -> Option<Survival<'a>> {
        let query = self.query;
        let is_in_group = |name: ValueId| together.iter().any(|value| self.is_same_column(*value, name));
        let is_made_from_group = |tested: &ValueId| query.varies(*tested) && query.names_in([*tested]).all(is_in_group);
        // As in `join changed on changed.user_key = md5(events.user_id)`.
        if matches!(cut.limit, Limit::Related) && cut.tested.iter().any(is_made_from_group) {
            return Some(Survival::Whole);
        }

        let is_tested = |value: &&ValueId| cut.tested.iter().any(|tested| self.is_same_column(**value, *tested));
        let periods = together.iter().filter(is_tested).map(|value| query.period(*value));

        let precision = match &cut.limit {
            Limit::Past(edge) => edge.precision,
            Limit::Window => Precision::Period(self.context.model.schedule.as_ref()?.size.unit()),
            Limit::Related | Limit::Unseen => Precision::Unknown,
        };
        Some(match periods.min()? {
            Some(unit) if precision.splits(unit) => Survival::SplitsPeriod(cut, unit),
            _ => Survival::Whole,
        })
    }

    /// A key of the input that is cut names one row of it, which is in the slice or not.
    fn covers_key_of_input(&self, cut: &Cut, together: &[ValueId]) -> bool {
        let query = self.query;
        let Some(position) = cut.source else { return false };
        let keys = Keys::new(self.context.linter, self.analyzed, query);
        let shared = keys.determined(cut.select, together.iter().copied());

        let origin = query.graph[cut.select].sources[position].origin;
        let tested = cut.tested.iter().flat_map(|value| query.copied_columns(*value));
        let mut origins = tested.map(|stored| Origin::Table(stored.table)).chain([origin]);
        origins.any(|origin| keys.of_source(origin).iter().any(|key| key.is_subset(&shared)))
    }

    /// Whether a cut is on the stamp of a model that replaces whole groups, such as days, and each group lies within one
    /// of those. Its rows then all have one stamp.
    fn is_written_together(&self, cut: &Cut, together: &[ValueId]) -> bool {
        let query = self.query;
        let is_in_group = |column: &Column| {
            let mut values = together.iter();
            values.any(|value| query.has_name(*value, |name| column.is(name)))
        };
        let replaces_such_groups = |input: &ResolvedNode| {
            let key = input.unique_key(None);
            let is_by_key = input.strategy() == Some(StrategyName::DeleteInsert) && !key.is_empty();
            is_by_key && key.iter().flat_map(Expression::columns).all(is_in_group)
        };

        let tested = cut.tested.iter().flat_map(|value| query.copied_columns(*value));
        let mut inputs = tested.filter_map(|stored| self.context.upstream(self.analyzed, query, stored.table));
        cut.role.is_stamp() && inputs.any(replaces_such_groups)
    }

    /// A group that lacks the tested column may still follow it, as a row's date follows its time.
    fn survival_on_other_columns(&self, cut: &'a Cut, together: &[ValueId]) -> Survival<'a> {
        let query = self.query;
        let Some(edge) = cut.edge() else {
            return Survival::Unproven(cut);
        };
        let tested_names = query.names_behind(edge.operand);
        let is_made_from_tested = |value: &ValueId| !query.names_behind(*value).is_disjoint(&tested_names);
        if together
            .iter()
            .any(|id| query.is_instant(*id) || is_made_from_tested(id))
        {
            return Survival::Unproven(cut);
        }

        let Some(unit) = together.iter().filter_map(|value| query.period(*value)).min() else {
            return Survival::Splits(cut);
        };
        let follows_cut = |value: &ValueId| query.period(*value).is_some() && query.time_role(*value).is_stamp();
        if query.time_role(edge.operand).is_stamp() && !together.iter().any(follows_cut) {
            Survival::Splits(cut)
        } else if edge.precision.splits(unit) && query.is_time(edge.operand) {
            Survival::SplitsPeriod(cut, unit)
        } else {
            Survival::Unproven(cut)
        }
    }
}
