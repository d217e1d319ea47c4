//! Whether a calculation that lacks rows is a fault for certain, or may be meant or made up for.

use super::calculation::{Calculation, Need};
use crate::analysis::{Field, Origin, ValueId};
use crate::lint::column_names::{WIDEST_ENTITY, names_a_beginning, names_a_session};
use crate::lint::query::StoredColumn;
use crate::lint::slice::{Cut, Slice};
use crate::model::Strategy;

/// Whether nothing in the model may make up for the rows that the calculation lacks.
pub(super) fn is_certain(slice: Slice, calculation: &Calculation, cut: &Cut) -> bool {
    let is_needed = match calculation.need {
        Need::Every => {
            calculation.together.len() <= WIDEST_ENTITY
                || is_by_period(slice, calculation)
                || !is_on_guessed_stamp(slice, cut)
        }
        Need::Earliest => {
            is_model_key(slice, calculation.together)
                && !is_on_guessed_stamp(slice, cut)
                && keeps_first_of_many(slice, calculation)
        }
        Need::Later => cut.edge().is_some_and(|edge| !edge.has_slack()),
        Need::Unclear => false,
    };
    is_needed
        && is_over_cut_rows(slice, calculation, cut)
        && !may_be_of_recent_rows(slice, calculation, cut)
        && !slice.reads_own_rows()
        && !is_given_history(slice, calculation, cut)
        && !is_served_by_lookback(slice, calculation, cut)
        && !is_looked_up_average(slice, calculation, cut)
        && !is_carried_forward(slice, calculation)
        && !is_kept_from_first_load(slice, calculation.value)
}

/// Whether a calculation reads further back than the model writes.
fn is_given_history(slice: Slice, calculation: &Calculation, cut: &Cut) -> bool {
    let trims = slice.trims_after(slice.query.graph[calculation.value].select);
    // The same bound drops no row that the first cut kept, except that it drops a period which that cut split.
    let drops_split_period = is_by_period(slice, calculation) && !cut.role.is_stamp();
    if trims.iter().any(|trim| drops_split_period || !trim.has_bound_of(cut)) {
        return true;
    }

    // The optional side of a join is trimmed by the filter on the other side.
    let written = slice.of_model();
    let looks_back = cut.edge().is_some_and(|edge| edge.looks_back);
    looks_back && !written.is_empty() && !written.iter().any(|other| other.has_bound_of(cut))
}

/// Whether a calculation needs only nearby rows, so that a lookback supplies them to all but a few. That holds for
/// the windows that make sessions, and for those that fill a gap with the last known value.
fn is_served_by_lookback(slice: Slice, calculation: &Calculation, cut: &Cut) -> bool {
    let query = slice.query;
    if !cut.edge().is_some_and(|edge| edge.looks_back) {
        return false;
    }

    let is_session = |field: &&Field| {
        field
            .name
            .as_ref()
            .is_some_and(|name| names_a_session(&name.lower_case()))
    };
    let sessions = query.graph.outputs().filter(is_session).map(|field| field.value);
    query.behind(sessions).contains(&calculation.value) || skips_nulls(slice, calculation.value)
}

/// Whether a window function is written with IGNORE NULLS.
fn skips_nulls(slice: Slice, id: ValueId) -> bool {
    if !slice.query.is_window(id) {
        return false;
    }
    let from_call = &slice.analyzed.text[slice.query.range(id).start..];
    let tokens = slice.context.node.dialect().traits().syntax.code(from_call);
    let mut before_window = tokens.take_while(|token| !token.is("over"));
    before_window.any(|token| token.is("ignore"))
}

/// Whether an average by period is only looked up by other rows, as an hourly price is. The average of part of one
/// period, at the edge of those rows or before it, is near enough.
fn is_looked_up_average(slice: Slice, calculation: &Calculation, cut: &Cut) -> bool {
    let query = slice.query;
    if !["avg", "median"].contains(&query.graph.name(calculation.value)) || !is_by_period(slice, calculation) {
        return false;
    }

    let is_period = |value: &&ValueId| query.period(**value).is_some();
    let is_output = |period: &ValueId| {
        let mut copies = query.output_values().flat_map(|output| query.copies(output));
        copies.any(|copy| query.identity(copy) == query.identity(*period))
    };
    !slice.chooses_written_rows(cut) || !calculation.together.iter().filter(is_period).any(is_output)
}

/// Whether a value of the table is added to the calculation, as in `(select max(n) from this) + row_number() over ()`.
fn is_carried_forward(slice: Slice, calculation: &Calculation) -> bool {
    let query = slice.query;
    let mut users = query.users_of(calculation.value).into_iter();
    users.any(|user| query.graph.name(user) == "+" && slice.analyzed.reads_this(query, user))
}

/// Whether the rows of which the earliest is kept are different rows, and not copies of one. A source's key shows
/// that, and so does a name such as `first_orders` on the model or one of its columns.
fn keeps_first_of_many(slice: Slice, calculation: &Calculation) -> bool {
    let query = slice.query;
    let columns = query.graph.outputs().filter_map(|field| field.name.as_ref());
    let mut names = columns
        .map(|name| name.lower_case())
        .chain([slice.context.node.name().to_lowercase()]);
    names.any(|name| names_a_beginning(&name)) || slice.reads_keyed_source(query.graph[calculation.value].select)
}

/// An aggregate of the last few days may be meant as one, or be of something that lasts less long than that. A source's
/// key that the group leaves out shows otherwise.
fn may_be_of_recent_rows(slice: Slice, calculation: &Calculation, cut: &Cut) -> bool {
    let query = slice.query;
    let is_from_watermark = cut.edge().is_some_and(|edge| edge.watermark(query).is_some());
    let select = query.graph[calculation.value].select;
    !is_from_watermark
        && !query.is_window(calculation.value)
        && !is_by_period(slice, calculation)
        && !slice.reads_keyed_source(select)
}

/// Whether the model has a row for each of these groups, which a later load then overwrites.
fn is_model_key(slice: Slice, together: &[ValueId]) -> bool {
    let key = slice.query.with_parts(&slice.key_values().unwrap_or_default());
    let is_in_key = |value: &ValueId| key.iter().any(|part| slice.is_same_column(*part, *value));
    !key.is_empty() && together.iter().all(is_in_key)
}

fn is_by_period(slice: Slice, calculation: &Calculation) -> bool {
    calculation
        .together
        .iter()
        .any(|value| slice.query.period(*value).is_some())
}

/// Whether a cut is on what looks like the stamp of an upstream model, which writes related rows in one go.
fn is_on_guessed_stamp(slice: Slice, cut: &Cut) -> bool {
    let query = slice.query;
    let is_declared = |stored: StoredColumn| {
        let input = slice.analyzed.node_of(query, stored.table);
        input.is_some_and(|input| slice.context.linter.load_time(input).is_some())
    };
    cut.tested.iter().any(|tested| {
        query.time_role(*tested).is_stamp() && !query.copied_columns(*tested).into_iter().any(is_declared)
    })
}

/// An aggregate of a joined table that is read whole, such as the lines of each changed order, lacks no rows.
fn is_over_cut_rows(slice: Slice, calculation: &Calculation, cut: &Cut) -> bool {
    let query = slice.query;
    let select = query.graph[calculation.value].select;
    let tables_of = |value: &ValueId| query.columns_behind(*value).into_iter().map(|stored| stored.table);
    let cut_tables: Vec<_> = cut.tested.iter().flat_map(tables_of).collect();

    let arguments = &query.graph[calculation.value].args;
    let mut inputs = query.tables_under(Origin::Select(select));
    inputs.retain(|table| !slice.analyzed.is_this(query, *table));
    // A group that leaves out the key of the filtered table has several of its rows.
    let has_several_cut_rows = inputs.len() == 1 || cut_tables.iter().any(|table| slice.has_declared_key(*table));

    let argument_tables: Vec<_> = arguments.iter().flat_map(tables_of).collect();
    let is_of_cut_table = argument_tables.iter().any(|table| cut_tables.contains(table));

    // The first value of a joined table's column is the same from whichever row the window starts.
    if query.graph.name(calculation.value) == "first_value" && !argument_tables.is_empty() && inputs.len() > 1 {
        return is_of_cut_table;
    }
    query.is_window(calculation.value) || has_several_cut_rows || is_by_period(slice, calculation) || is_of_cut_table
}

/// Whether a merge updates none of the columns that come from a value, as with a first-seen time that it excludes.
fn is_kept_from_first_load(slice: Slice, value: ValueId) -> bool {
    let query = slice.query;
    let Some(Strategy::Merge {
        updated: Some(updated), ..
    }) = &slice.context.spec.strategy
    else {
        return false;
    };
    let outputs = updated.iter().filter_map(|column| query.graph.output(column));
    !query.behind(outputs).contains(&value)
}
