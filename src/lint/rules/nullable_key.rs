use super::{Definition, Violation};
use crate::analysis::{Op, Source, ValueId};
use crate::diagnostic::{Diagnostic, Rule};
use crate::lint::analyzed_model::AnalyzedModel;
use crate::lint::declared;
use crate::lint::query::Query;
use crate::lint::rule_context::RuleContext;

const RULE: Rule = Rule("nullable-key");

pub(super) const DEFINITION: Definition = Definition {
    rule: RULE,
    level: "warning or hint",
    summary: "A column of `unique_key` is NULL where a LEFT JOIN finds no match.",
    explanation: "dbt compares keys with `=`, under which NULL matches nothing, so it inserts such a row again in each \
        load that returns it. mbc matches NULL with NULL, so this matters where dbt builds the model too. \
        A `not_null` test on the model's column settles it. It is a hint where the join looks up one column in \
        another model, as a fact does in its dimension, or goes back to an input that the rows came from, \
        since such a join most often matches.",
    examples: Some([BAD, GOOD]),
    check,
};

const BAD: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key=['day', 'tier']) }}
select cast(e.ts as date) as day, c.tier, count(*) as events
from {{ source('app', 'events') }} as e
left join {{ source('app', 'customers') }} as c on c.id = e.user_id
{% if is_incremental() %}
where e.ts >= (select coalesce(max(day), '1900-01-01') from {{ this }})
{% endif %}
group by 1, 2
";

const GOOD: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key=['day', 'tier']) }}
select cast(e.ts as date) as day, coalesce(c.tier, 'none') as tier, count(*) as events
from {{ source('app', 'events') }} as e
left join {{ source('app', 'customers') }} as c on c.id = e.user_id
{% if is_incremental() %}
where e.ts >= (select coalesce(max(day), '1900-01-01') from {{ this }})
{% endif %}
group by 1, 2
";

fn check(context: &RuleContext, found: &mut Vec<Violation>) {
    let (Some(key), Some((analyzed, query))) = (context.key(), context.incremental_query()) else {
        return;
    };

    let nullable = key.parts.iter().find_map(|part| {
        let column = part.as_column()?;
        let mention = query.optional_mention(query.graph.output(column)?)?;
        let is_tested = declared::is_never_null(context.node, &column.0);
        // Whoever puts the join's own column in the key expects the join to match.
        let mut matched = query
            .equalities(query.graph[query.graph[mention].select].conditions())
            .into_iter()
            .flatten();
        let is_joined_on = matched.any(|side| query.identity(side) == query.identity(mention));
        if is_tested || is_joined_on {
            None
        } else {
            Some((column, mention))
        }
    });
    let Some((column, mention)) = nullable else { return };

    let name = column.lower_case();
    let message = format!(
        "the key column `{name}` is NULL where the LEFT JOIN finds no match, and dbt adds such a row again in each load"
    );
    let help =
        format!("give it a value with coalesce({name}, ...); or, if the join always matches, add a `not_null` test");
    let finding = if looks_up_a_dimension(context, analyzed, query, mention) || joins_back(query, mention) {
        Diagnostic::hint(RULE, message)
    } else {
        Diagnostic::warning(RULE, message)
    };
    found.push(analyzed.locate_value(finding.help(help), query, mention));
}

/// Whether the optional side is made by the project's own models, and joined by one equality and nothing else.
fn looks_up_a_dimension(context: &RuleContext, analyzed: &AnalyzedModel, query: &Query, mention: ValueId) -> bool {
    let Op::Mention(Some(position)) = query.graph[mention].op else {
        return false;
    };
    let joined = &query.graph[query.graph[mention].select].sources[position];
    let conditions = joined.on.into_iter().flat_map(|on| query.graph.conjuncts(on));

    let is_model = |table| {
        let input = context.upstream(analyzed, query, table);
        input.is_some_and(|input| input.model().is_some() && !context.linter.shows_keyed_source(input.id))
    };
    conditions.count() <= 1 && query.tables_under(joined.origin).into_iter().all(is_model)
}

/// Whether the optional side reads an input that an earlier source reads too. Rows that came from there find themselves.
fn joins_back(query: &Query, mention: ValueId) -> bool {
    let Op::Mention(Some(position)) = query.graph[mention].op else {
        return false;
    };
    let sources = &query.graph[query.graph[mention].select].sources;
    let inputs = |source: &Source| {
        let tables = query.tables_under(source.origin).into_iter();
        tables.filter_map(|table| query.graph[table].input).collect::<Vec<_>>()
    };

    let joined = inputs(&sources[position]);
    sources[..position]
        .iter()
        .flat_map(inputs)
        .any(|input| joined.contains(&input))
}
