use std::collections::BTreeSet;

use super::{Definition, Violation};
use crate::analysis::{Op, ValueId};
use crate::diagnostic::{Diagnostic, Rule};
use crate::lint::rule_context::RuleContext;
use crate::lint::slice::{Cut, Edge, Reference, Slice};
use crate::project::{Kind, NodeId};

const RULE: Rule = Rule("shared-watermark");

pub(super) const DEFINITION: Definition = Definition {
    rule: RULE,
    level: "warning or hint",
    summary: "One watermark serves several inputs of a UNION.",
    explanation: "The input that is furthest ahead sets the table's maximum. Rows of a slower input then arrive \
        below it, and are never read. Give each input a watermark of its own. It is a hint where the filter has a \
        lookback or takes the newest day again, where the inputs are tables that one run builds together, and where it \
        is on a load stamp that the sources do not declare.",
    examples: Some([BAD, GOOD]),
    check,
};

const BAD: &str = "\
{{ config(materialized='incremental', incremental_strategy='append') }}
select 'web' as channel, id, ts from {{ source('app', 'events') }}
{% if is_incremental() %}
where ts > (select coalesce(max(ts), '1900-01-01') from {{ this }})
{% endif %}
union all
select 'till' as channel, id, ts from {{ source('app', 'till_events') }}
{% if is_incremental() %}
where ts > (select coalesce(max(ts), '1900-01-01') from {{ this }})
{% endif %}
";

const GOOD: &str = "\
{{ config(materialized='incremental', incremental_strategy='append') }}
select 'web' as channel, id, ts from {{ source('app', 'events') }}
{% if is_incremental() %}
where ts > (select coalesce(max(ts), '1900-01-01') from {{ this }} where channel = 'web')
{% endif %}
union all
select 'till' as channel, id, ts from {{ source('app', 'till_events') }}
{% if is_incremental() %}
where ts > (select coalesce(max(ts), '1900-01-01') from {{ this }} where channel = 'till')
{% endif %}
";

fn check(context: &RuleContext, found: &mut Vec<Violation>) {
    let Some(slice) = context.slice() else { return };
    let query = slice.query;

    let mut shared: Vec<(&Cut, &Edge)> = slice.edges_of_written_rows().collect();
    shared.retain(|(_, edge)| is_of_whole_table(slice, edge));
    let Some(&(cut, edge)) = shared.last() else { return };
    let Some(column) = edge.watermark(query) else { return };
    shared.retain(|(_, other)| other.watermark(query) == Some(column));

    // The inputs that the stored column comes from, one for each branch, and that the watermark cuts.
    let Some(stored) = query.graph.output(column) else {
        return;
    };
    if !query
        .copies(stored)
        .iter()
        .any(|copy| query.graph[*copy].op == Op::Union)
    {
        return;
    }
    let filtered: BTreeSet<NodeId> = shared
        .iter()
        .flat_map(|(_, edge)| inputs_behind(slice, edge.operand))
        .collect();
    let inputs: Vec<NodeId> = inputs_behind(slice, stored).intersection(&filtered).copied().collect();
    let [one, other, ..] = inputs[..] else { return };

    let name = |id: NodeId| context.compiler.node(id).name();
    let message = format!(
        "`{}` and `{}` share the watermark on `{}`, so the rows of whichever is behind are never read",
        name(one),
        name(other),
        column.lower_case()
    );
    let help = "store which input each row is from, and take each branch's maximum from its own rows";

    let is_model = |id: &NodeId| context.node.project().node(*id).kind == Kind::Model;
    let are_tables = !inputs.iter().any(|id| context.linter.is_view(*id));
    let are_built_together = inputs.iter().all(is_model) && (are_tables || query.time_role(edge.operand).is_stamp());
    // One loader most often stamps both inputs, or one of them is an archive that gets no more rows.
    let tested = query.names_behind(stored);
    let declares_load_time = |id: &NodeId| context.linter.load_time(*id).is_some_and(|name| tested.contains(&name));
    let may_share_a_loader = query.time_role(edge.operand).is_stamp() && !inputs.iter().all(declares_load_time);
    // Models that give the same days or ids are most often two views of one thing.
    let may_keep_step = inputs.iter().any(is_model) && !query.is_instant(stored);
    let finding = if edge.has_slack() || are_built_together || may_share_a_loader || may_keep_step {
        Diagnostic::hint(RULE, message)
    } else {
        Diagnostic::warning(RULE, message)
    };
    found.push(slice.analyzed.locate(finding.help(help), cut.range.clone()));
}

/// Whether a watermark is the maximum of all the table's rows, with no filter or group to make it one input's own.
fn is_of_whole_table(slice: Slice, edge: &Edge) -> bool {
    let graph = &slice.query.graph;
    let Reference::Watermark(column) = edge.reference else {
        return false;
    };
    let select = &graph[graph[column].select];
    let is_conditional = |part: &ValueId| ["case", "if", "iff", "="].contains(&graph.name(*part));

    select.filter.is_none()
        && select.group.as_ref().is_none_or(Vec::is_empty)
        && !slice.query.behind([edge.bound]).iter().any(is_conditional)
}

fn inputs_behind(slice: Slice, value: ValueId) -> BTreeSet<NodeId> {
    let columns = slice.query.copied_columns(value).into_iter();
    columns
        .filter_map(|stored| slice.analyzed.input(slice.query, stored.table)?.node)
        .collect()
}
