use super::{Definition, Violation};
use crate::analysis::ValueId;
use crate::diagnostic::{Diagnostic, Rule};
use crate::lint::column_names::names_an_instant;
use crate::lint::query::StoredColumn;
use crate::lint::repeats::Repeats;
use crate::lint::rule_context::RuleContext;
use crate::lint::slice::{Cut, Edge, Slice};

const RULE: Rule = Rule("mismatched-watermark");

pub(super) const DEFINITION: Definition = Definition {
    rule: RULE,
    level: "warning or hint",
    summary: "A filter compares one column with the table's maximum of another.",
    explanation: "The maximum of a later time, such as an update time or the time of the run, lies ahead of the \
        filtered column. Rows between the two are never read. Under append, the maximum of an earlier time \
        lets rows in twice. Comparing one load or update stamp with another is accepted. It is a hint where \
        the filter has a lookback, or nothing shows which time is later.",
    examples: Some([BAD, GOOD]),
    check,
};

const BAD: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
select id, amount, ts, updated_at
from {{ source('app', 'events') }}
{% if is_incremental() %}
where ts > (select coalesce(max(updated_at), '1900-01-01') from {{ this }})
{% endif %}
";

const GOOD: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
select id, amount, ts, updated_at
from {{ source('app', 'events') }}
{% if is_incremental() %}
where updated_at > (select coalesce(max(updated_at), '1900-01-01') from {{ this }})
{% endif %}
";

fn check(context: &RuleContext, found: &mut Vec<Violation>) {
    let Some(slice) = context.slice() else { return };
    let mut repeats = Repeats::default();

    for (cut, edge) in slice.edges_of_written_rows() {
        if let Some(finding) = judge(slice, cut, edge) {
            repeats.add((), slice.analyzed.locate(finding, cut.range.clone()), "this too");
        }
    }
    found.extend(repeats.into_violations());
}

fn judge(slice: Slice, cut: &Cut, edge: &Edge) -> Option<Diagnostic> {
    let query = slice.query;
    let column = edge.watermark(query)?;
    let stored = query.graph.output(column)?;

    let is_made_from_tested = !query
        .names_behind(stored)
        .is_disjoint(&query.names_behind(edge.operand));
    if is_made_from_tested || slice.is_same_column(stored, edge.operand) {
        return None;
    }
    // A second filter on the same rows is there for pruning.
    let is_beside =
        |(other, _): (&Cut, _)| !std::ptr::eq(other, cut) && other.select == cut.select && other.source == cut.source;
    if slice.edges().any(is_beside) {
        return None;
    }

    let tested = query.label(edge.operand);
    let maximised = column.lower_case();
    let comparison = format!("`{tested}` is compared with the table's newest `{maximised}`");
    let help = "compare like with like: store the input's column that the filter tests, and take the maximum of that";

    let tested_role = query.time_role(edge.operand);
    let stored_role = query.time_role(stored);
    // A name such as `DateTStamp` does not say whether the column is a stamp.
    let is_event_time = query.is_time(edge.operand) && !may_be_stamp(slice, edge, stored);
    let finding = match (tested_role.is_stamp(), stored_role.is_stamp()) {
        (true, true) => return None,
        (true, false) if !slice.context.appends() || slice.reads_own_rows() => return None,
        (true, false) => Diagnostic::warning(
            RULE,
            format!("{comparison}, which is earlier, so rows are appended again"),
        ),
        (false, true) if !edge.has_slack() && is_event_time => Diagnostic::warning(
            RULE,
            format!("{comparison}, which is later, so a row that arrives with a time in between is never read"),
        ),
        (false, false) if edge.has_slack() => return None,
        (false, false) if is_of_same_table(slice, edge, stored) => Diagnostic::warning(
            RULE,
            format!("{comparison}, so rows are missed wherever that is the later of the two"),
        ),
        (false, _) => Diagnostic::hint(
            RULE,
            format!("{comparison}, so rows are missed if that is further ahead"),
        ),
    };
    Some(finding.help(help))
}

/// Whether a column that is compared with the time of the last run may record a load too, whatever its name. That is so
/// if the model writes the clock over it. Where no load time is declared, it is also so if another model made the column,
/// or if it is neither stored nor named as an instant.
fn may_be_stamp(slice: Slice, edge: &Edge, stored: ValueId) -> bool {
    let query = slice.query;
    if !query.chains(stored).iter().any(|chain| query.is_clock(chain.start)) {
        return false;
    }

    let is_overwritten = |tested: &StoredColumn| query.graph.output(tested.column) == Some(stored);
    let is_stored = query
        .output_values()
        .any(|output| slice.is_same_column(output, edge.operand));
    let is_obscure = !is_stored && !query.has_name(edge.operand, names_an_instant);
    let may_be_bookkeeping = |tested: &StoredColumn| {
        let input = slice.context.upstream(slice.analyzed, query, tested.table);
        input.is_some_and(|input| {
            slice.context.linter.load_time(input.id).is_none() && (input.model().is_some() || is_obscure)
        })
    };
    let tested = query.copied_columns(edge.operand);
    tested
        .iter()
        .any(|tested| is_overwritten(tested) || may_be_bookkeeping(tested))
}

/// Two times of one table are certain to be different things. Those of two tables may be the same moment.
fn is_of_same_table(slice: Slice, edge: &Edge, stored: ValueId) -> bool {
    let query = slice.query;
    match (
        &query.copied_columns(edge.operand)[..],
        &query.copied_columns(stored)[..],
    ) {
        ([tested], [maximised]) => {
            tested.table == maximised.table && query.is_instant(edge.operand) && query.is_instant(stored)
        }
        _ => false,
    }
}
