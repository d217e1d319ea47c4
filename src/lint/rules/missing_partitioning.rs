use super::{Definition, Violation};
use crate::diagnostic::{Diagnostic, Rule};
use crate::lint::rule_context::RuleContext;

const RULE: Rule = Rule("missing-partitioning");

pub(super) const DEFINITION: Definition = Definition {
    rule: RULE,
    level: "hint",
    summary: "A microbatch table has no physical layout on its event time.",
    explanation: "Each batch deletes one window. With no partition, clustering, sort key or index on the event time, \
        that delete reads the whole table. DuckDB prunes by itself, so this is not reported there.",
    examples: Some([BAD, GOOD]),
    check,
};

const BAD: &str = "\
{{ config(
    materialized='incremental', incremental_strategy='microbatch',
    event_time='ts', batch_size='day', begin='2026-05-01'
) }}
select id, ts
from {{ source('app', 'events') }}
";

const GOOD: &str = "\
{{ config(
    materialized='incremental', incremental_strategy='microbatch',
    event_time='ts', batch_size='day', begin='2026-05-01', indexes=[{'columns': ['ts']}]
) }}
select id, ts
from {{ source('app', 'events') }}
";

fn check(context: &RuleContext, found: &mut Vec<Violation>) {
    let Some(event_time) = context.event_time() else { return };
    let dialect = context.node.dialect();
    let Some(remedy) = dialect.suggest_layout(&context.spec.layout, event_time) else {
        return;
    };

    let name = event_time.lower_case();
    let message = format!("the table has no layout on `{name}`, so each batch reads all of it to clear one window");
    let span = context.node.span(&["event_time"]);
    let finding = Diagnostic::hint(RULE, message).help(format!("set {remedy}"));
    found.push(Violation::at(&span, finding));
}
