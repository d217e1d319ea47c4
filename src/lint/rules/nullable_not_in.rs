use super::{Definition, Violation};
use crate::analysis::{Op, ValueId};
use crate::diagnostic::{Diagnostic, Rule};
use crate::lint::declared::{self, Nulls};
use crate::lint::rule_context::RuleContext;
use crate::lint::slice::Slice;
use crate::project::Kind;

const RULE: Rule = Rule("nullable-not-in");

pub(super) const DEFINITION: Definition = Definition {
    rule: RULE,
    level: "warning or hint",
    summary: "NOT IN looks at a column of the model's table that can hold NULL.",
    explanation: "Once the table holds one NULL there, `x not in (...)` is never true, so each later run loads nothing \
        and succeeds. It is a warning where the column comes from the optional side of a join, from NULLIF, \
        or from a column that its source's YAML lists without the `not_null` test that others there have. It \
        is a hint where nothing says either way.",
    examples: Some([BAD, GOOD]),
    check,
};

const BAD: &str = "\
{{ config(materialized='incremental', incremental_strategy='append') }}
select distinct order_id
from {{ source('app', 'payments') }}
{% if is_incremental() %}
where order_id not in (select order_id from {{ this }})
{% endif %}
";

const GOOD: &str = "\
{{ config(materialized='incremental', incremental_strategy='append') }}
select distinct p.order_id
from {{ source('app', 'payments') }} as p
{% if is_incremental() %}
where not exists (select 1 from {{ this }} as t where t.order_id is not distinct from p.order_id)
{% endif %}
";

fn check(context: &RuleContext, found: &mut Vec<Violation>) {
    let Some(slice) = context.slice() else { return };
    for id in slice.query.used_values() {
        if let Some(finding) = judge(slice, id) {
            found.push(slice.analyzed.locate_value(finding, slice.query, id));
        }
    }
}

fn judge(slice: Slice, condition: ValueId) -> Option<Diagnostic> {
    let query = slice.query;
    let graph = &query.graph;
    let (Op::Subquery("not in", _), &[_, listed]) = (&graph[condition].op, graph[condition].args.as_slice()) else {
        return None;
    };
    let own = query.stored_column(graph.definition(listed))?;
    if !slice.analyzed.is_this(query, own.table) || declared::is_never_null(slice.context.node, &own.column.0) {
        return None;
    }

    let stored = graph.output(own.column)?;
    let rejects_null = |part: ValueId| {
        let is_the_column =
            |tested: &ValueId| slice.is_same_column(*tested, stored) || slice.is_same_column(*tested, listed);
        graph.name(part) == "is not null" && graph[part].args.iter().any(is_the_column)
    };
    if query.conjuncts().any(rejects_null) {
        return None;
    }

    let name = own.column.lower_case();
    let message =
        format!("once the table holds a NULL in `{name}`, this NOT IN is never true, and no row is loaded again");
    let help = format!(
        "write NOT EXISTS with IS NOT DISTINCT FROM, which loads a NULL once; \
        or add `where {name} is not null` to the subquery, which loads none"
    );
    match nulls_in(slice, stored) {
        Nulls::Never => None,
        Nulls::Unknown if slice.key_values().is_some_and(|key| key == [stored]) => None,
        Nulls::Allowed => Some(Diagnostic::warning(RULE, message).help(help)),
        Nulls::Unknown => Some(
            Diagnostic::hint(RULE, message).help(format!("a `not_null` test on `{name}` would settle it; or {help}")),
        ),
    }
}

fn nulls_in(slice: Slice, value: ValueId) -> Nulls {
    let query = slice.query;
    let start = query.chain(value).start;
    if query.optional_mention(value).is_some() || query.graph.name(start) == "nullif" {
        return Nulls::Allowed;
    }
    if ["coalesce", "md5"].contains(&query.graph.name(start)) {
        return Nulls::Never;
    }

    let Some(stored) = query.stored_column(start) else {
        return Nulls::Unknown;
    };
    match slice.context.upstream(slice.analyzed, query, stored.table) {
        Some(input) if input.declaration().kind == Kind::Source => declared::nulls(input, &stored.column.0),
        Some(input) if declared::is_never_null(input, &stored.column.0) => Nulls::Never,
        _ => Nulls::Unknown,
    }
}
