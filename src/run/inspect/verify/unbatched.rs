//! The checks of an incremental model that has no batches, over all of its rows or those within the bounds.

use super::{Verifier, live_check, rerun_check};
use crate::compile::Script;
use crate::dialects::{Buckets, Slice};
use crate::model::Strategy;
use crate::plan::Presence;
use crate::run::Failure;
use crate::run::connections::EngineError;
use crate::run::inspect::compare::Terms;
use crate::run::inspect::{CheckKind, CheckStatus, Stretch};
use crate::sql::{Expression, Layout, Partition, Rows, TimeColumn, ValueType};
use crate::window::{BatchSize, Unit, Window, Zone};

impl Verifier<'_> {
    pub(super) fn check_unbatched(&mut self) -> Result<(), Failure> {
        let scratch = self.scratch;
        let script = scratch.script(Presence::Absent, None)?;
        let partition = script.plan.spec.layout.partitions.first();

        // The bounds apply only to a model that has a time to cut it by.
        let event_time = scratch.node.event_time(self.compiler().outputs(scratch.node.id))?;
        let time = event_time.or_else(|| partition_time(partition?));
        let mut within = None;
        if let Some(time) = &time
            && let Some(days) = self.days_within_bounds()
        {
            within = Some((time, days));
            self.result.range = Some(Stretch::new(days));
        }

        let query = script.first_query();
        let rows = match within {
            Some((time, days)) => Rows::Within(&query, time, days),
            None => Rows::Query(&query),
        };
        scratch.create(&script, &scratch.whole, rows)?;

        // Differences are counted by partition, or else by day.
        let by_day = time.as_ref().map(daily_partition);
        let buckets = partition.or(by_day.as_ref()).map_or(Buckets::One, Buckets::Partition);
        let mut terms = self.terms(&script, buckets);
        let no_layout = Layout::default();
        let slice = |table| Slice {
            table,
            layout: &no_layout,
            within,
        };
        let whole_build = slice(&scratch.whole);

        // An increment on top of a whole build should change nothing.
        self.current = CheckKind::Rerun;
        scratch.create(&script, &scratch.loaded, Rows::Table(&scratch.whole))?;
        let mut increment = scratch.script(Presence::Present, None)?;
        scratch.load(&mut increment)?;
        let rerun = scratch.compare(whole_build, slice(&scratch.loaded), &terms)?;
        let is_repeatable = rerun.is_none();
        self.record(rerun_check(rerun));

        if !self.begin_live_check()? {
            return self.check_keys_of_query(&script, whole_build);
        }
        let live = Slice {
            layout: &scratch.node.outline().layout,
            ..slice(&scratch.node.relation)
        };
        terms.ignored.extend(never_updated_columns(&increment));

        let mut check = live_check(scratch.compare(whole_build, live, &terms)?);
        if check.status == CheckStatus::Failed {
            if is_repeatable && within.is_none() && self.is_only_behind(live, whole_build, &terms) {
                check.help.get_or_insert("the table is only behind its inputs");
                check.repair.push(self.run_command(""));
            } else {
                self.want_full_refresh(Some(&check.difference), self.exact_repeats(live, &check.difference));
            }
        }
        self.record(check);

        self.check_duplicate_keys(&script, live, whole_build)
    }

    /// The whole days, in UTC, that the bounds touch.
    fn days_within_bounds(&self) -> Option<Window> {
        let day = BatchSize::one(Unit::Day, Zone::UTC);
        let range = day.around(self.compiler().options.bounds?)?;
        Some(Window::new(range, day))
    }

    /// Whether one plain run would make the live table equal a whole build. An error here only costs the advice.
    fn is_only_behind(&self, live: Slice, whole_build: Slice, terms: &Terms) -> bool {
        match self.catch_up_a_copy(live, whole_build, terms) {
            Ok(is_equal) => is_equal,
            Err(_) => {
                self.scratch.session.recover(&EngineError::default());
                false
            }
        }
    }

    /// Runs an increment on a copy of the live table, and says whether that then equals the whole build.
    fn catch_up_a_copy(&self, live: Slice, whole_build: Slice, terms: &Terms) -> Result<bool, Failure> {
        let scratch = self.scratch;
        let script = terms.script;
        scratch.create_from(script, &scratch.loaded, script.plan.dialect.select_slice(live))?;
        scratch.load(&mut scratch.script(Presence::Present, None)?)?;

        let copy = Slice {
            table: &scratch.loaded,
            ..whole_build
        };
        Ok(scratch.compare(whole_build, copy, terms)?.is_none())
    }
}

/// The time that a table is partitioned by, if it is a time.
fn partition_time(partition: &Partition) -> Option<TimeColumn> {
    let has_time_type = matches!(
        partition.value_type,
        Some(ValueType::Date | ValueType::Timestamp | ValueType::Datetime)
    );
    if partition.grain.is_none() && !has_time_type {
        return None;
    }
    Some(TimeColumn {
        value: partition.value.clone(),
        value_type: partition.value_type,
    })
}

fn daily_partition(time: &TimeColumn) -> Partition {
    Partition {
        value: time.value.clone(),
        value_type: time.value_type,
        grain: Some(Unit::Day),
        range: None,
    }
}

/// The columns that a merge leaves out of its update. They keep their first value on purpose, so they may differ.
pub(super) fn never_updated_columns(increment: &Script) -> Vec<String> {
    let Some(Strategy::Merge {
        key,
        updated: Some(updated),
    }) = &increment.plan.spec.strategy
    else {
        return Vec::new();
    };

    let mut names = Vec::new();
    for column in increment.plan.columns.iter().flatten() {
        let is_in_key = key
            .parts
            .iter()
            .flat_map(Expression::columns)
            .any(|part| part == column);
        if !is_in_key && !updated.contains(column) {
            names.push(column.0.to_string());
        }
    }
    names
}
