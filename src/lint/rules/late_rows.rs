use super::{Definition, Violation};
use crate::analysis::TableId;
use crate::diagnostic::Severity;
use crate::diagnostic::{Diagnostic, Rule};
use crate::lint::column_names::TimeRole;
use crate::lint::repeats::Repeats;
use crate::lint::rule_context::RuleContext;
use crate::lint::slice::{Edge, Slice};
use crate::lint::time::Chain;

const RULE: Rule = Rule("late-rows");

pub(super) const DEFINITION: Definition = Definition {
    rule: RULE,
    level: "warning or hint",
    summary: "The watermark is on when a thing happened, and not on when its row arrived or changed.",
    explanation: "A row that arrives late, or changes later, has a time below the watermark, so no increment reads it. \
        An input's load time is the `loaded_at_field` of its source, followed through views. It is a warning \
        where that column is an update time, or the model stores it, and where the filter is on a creation \
        time though the model stores an update time. It is a hint where the filter has a lookback, or the \
        model has no load time to compare with.",
    examples: Some([BAD, GOOD]),
    check,
};

const BAD: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
select id, status, created_at, updated_at
from {{ source('app', 'orders') }}
{% if is_incremental() %}
where created_at > (select coalesce(max(created_at), '1900-01-01') from {{ this }})
{% endif %}
";

const GOOD: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}
select id, status, created_at, updated_at
from {{ source('app', 'orders') }}
{% if is_incremental() %}
where updated_at > (select coalesce(max(updated_at), '1900-01-01') from {{ this }})
{% endif %}
";

fn check(context: &RuleContext, found: &mut Vec<Violation>) {
    let Some(slice) = context.slice() else { return };
    let mut repeats = Repeats::default();

    for (cut, edge) in slice.edges_of_written_rows() {
        if let Some(finding) = judge(slice, edge) {
            repeats.add((), slice.analyzed.locate(finding, cut.range.clone()), "this too");
        }
    }
    found.extend(repeats.into_violations());
}

fn judge(slice: Slice, edge: &Edge) -> Option<Diagnostic> {
    let query = slice.query;
    let watermark = edge.watermark(query)?;
    let role = query.time_role(edge.operand);
    // An append takes each row once, when it is created.
    if role.is_stamp() || (role == TimeRole::Creation && slice.context.appends() && !has_load_stamp(slice, edge)) {
        return None;
    }
    // `mismatched-watermark` reports a time that is compared with a stamp.
    if query
        .graph
        .output(watermark)
        .is_some_and(|stored| query.time_role(stored).is_stamp())
    {
        return None;
    }

    let [tested] = query.copied_columns(edge.operand)[..] else {
        return None;
    };
    let stored = stored_columns(slice, tested.table);
    let declared = slice
        .context
        .linter
        .load_time(slice.analyzed.node_of(query, tested.table)?);
    let is_update_time = |name: &&String| TimeRole::of(name) == TimeRole::Update;
    let stamp = match declared {
        Some(declared) => declared,
        None if role == TimeRole::Creation => stored.iter().find(is_update_time)?.clone(),
        None => return None,
    };

    let is_filtered_on_stamp = |(_, other): (_, &Edge)| query.names_behind(other.operand).contains(&stamp);
    if slice.edges().any(is_filtered_on_stamp) {
        return None;
    }

    let time = query.label(edge.operand);
    let has_updates = is_update_time(&&stamp) && !slice.context.appends();
    // An id that grows as rows arrive misses none but the changed ones.
    if !has_updates && !query.is_time(edge.operand) {
        return None;
    }
    let is_stored = stored.contains(&stamp)
        || query
            .stars()
            .iter()
            .any(|star| star.table == tested.table && query.graph.is_open(query.graph.root()));
    let rows = if has_updates { "changes" } else { "arrives" };
    let message =
        format!("the watermark is on `{time}`, so a row that {rows} after a newer one is loaded is never read");
    let stored_as = stored_name(slice, tested.table, &stamp).unwrap_or_else(|| stamp.clone());
    let mut help = format!("filter on `{stamp} > (select max({stored_as}) from {{{{ this }}}})`");
    if !is_stored {
        help = format!("store `{stamp}`, and {help}");
    }

    // A `loaded_at_field` may be chosen for a freshness test alone, and say less of a row's arrival than its creation.
    let may_be_load_time = role == TimeRole::Creation && !TimeRole::of(&stamp).is_stamp();
    let severity = if (has_updates || is_stored) && !edge.looks_back && !may_be_load_time {
        Severity::Warning
    } else {
        Severity::Hint
    };
    Some(Diagnostic::hint(RULE, message).help(help).with_severity(severity))
}

/// Whether the filtered input declares a time of loading that is no update time.
fn has_load_stamp(slice: Slice, edge: &Edge) -> bool {
    let columns = slice.query.copied_columns(edge.operand).into_iter();
    let inputs = columns.filter_map(|stored| slice.analyzed.node_of(slice.query, stored.table));
    let mut declared = inputs.filter_map(|input| slice.context.linter.load_time(input));
    declared.any(|name| TimeRole::of(&name) != TimeRole::Update)
}

/// The lower-case names of a table's columns that the model stores a copy of.
fn stored_columns(slice: Slice, table: TableId) -> Vec<String> {
    let query = slice.query;
    let copied = query.output_values().flat_map(|value| query.copied_columns(value));
    let own = copied.filter(|stored| stored.table == table);
    own.map(|stored| stored.column.lower_case()).collect()
}

/// The name of the model's column that is a table's column, or the greatest of it.
fn stored_name(slice: Slice, table: TableId, column: &str) -> Option<String> {
    let query = slice.query;
    let is_column = |chain: &Chain| {
        let copied = query.stored_column(chain.start);
        chain.steps.is_empty() && copied.is_some_and(|stored| stored.table == table && stored.column.is(column))
    };
    let mut fields = query.graph.outputs();
    let field = fields.find(|field| {
        let is_earliest = query.graph.name(query.chain(field.value).start) == "min";
        !is_earliest && query.chains(field.value).iter().any(is_column)
    })?;
    Some(slice.context.node.dialect().column(field.name.as_ref()?))
}
