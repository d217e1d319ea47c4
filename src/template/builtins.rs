//! The macros that dbt ships and that models call.

use std::sync::Arc;

use super::context::Context;
use super::{Fact, adapter, date_macros, generic_test, live, table_macros, unprovided};
use crate::dialects::{Call, FUNCTIONS};
use crate::jinja::{Args, Globals, Outcome, Run, Value, fault, function, invoke, none, python};
use crate::project::{NodeId, Project};
use crate::window::{BatchSize, UtcTime, parse_utc};

const PERIODS: &str = "the number of periods between two dates";

/// These need a connection too, but they are methods of `adapter` and not macros.
const ADAPTER_METHODS: [&str; 6] = [
    "execute",
    "add_query",
    "commit",
    "get_relation",
    "already_exists",
    "get_missing_columns",
];

/// The words that may stand around a date literal without changing its value.
const CAST_WORDS: [&str; 7] = [
    "cast",
    "as",
    "date",
    "to_date",
    "timestamp",
    "datetime",
    "timestamp_ntz",
];

/// One of dbt's macros as a template calls it, which lets a project's `default__name` take over.
pub(super) fn dispatching(context: &Arc<Context>, name: &str) -> Option<Value> {
    // A name such as `default__concat` asks for dbt's own implementation.
    if let Some((prefix, bare)) = name.split_once("__")
        && context.prefixes().any(|known| known == prefix)
    {
        return native(context, bare);
    }

    let own = native(context, name)?;
    if !context.templates.has_implementation(name) {
        return Some(own);
    }
    Some(context.implementation(name, Some("dbt")).unwrap_or(own))
}

/// mbc's own implementation of one of dbt's macros, whatever the project defines.
pub(super) fn native(context: &Arc<Context>, name: &str) -> Option<Value> {
    let this = context.clone();
    if let Some((name, parameters)) = FUNCTIONS.iter().find(|(known, _)| *known == name) {
        return Some(function(move |_, args| cross_database(&this, name, parameters, &args)));
    }
    context.varying(of_render(context, name))
}

/// One of dbt's macros that may read or change the render that calls it.
fn of_render(context: &Arc<Context>, name: &str) -> Option<Value> {
    let this = context.clone();
    if !ADAPTER_METHODS.contains(&name)
        && let Some(live) = live::member(context, name)
    {
        return Some(live);
    }

    Some(match name {
        "is_incremental" => function(move |_, _| Ok(is_incremental(&this).into())),
        "should_full_refresh" => function(move |_, _| Ok(should_full_refresh(&this).into())),

        "snapshot_get_time" => function(move |run, _| snapshot_time(&this, run)),

        "noop_statement" => function(move |_, args| live::store_result(&this, &args)),
        "run_hooks" => function(move |run, args| table_macros::run_hooks(&this, run, &args)),
        "statement" => function(move |run, _| {
            this.needs_warehouse(run, "a statement to be run")?;
            Ok("".into())
        }),
        "run_query"
        | "get_columns_in_query"
        | "drop_relation_if_exists"
        | "drop_relation"
        | "create_schema"
        | "drop_schema"
        | "truncate_relation"
        | "rename_relation"
        | "check_schema_exists"
        | "alter_column_type"
        | "alter_relation_add_remove_columns"
        | "get_column_schema_from_query" => function(move |run, _| this.needs_warehouse(run, "a query's result")),
        "load_relation" | "load_cached_relation" => adapter::member(context, "load_relation")?,
        "get_columns_in_relation" => adapter::member(context, name)?,

        "set_sql_header" => function(move |run, args| set_sql_header(&this, run, &args)),
        "make_hook_config" => function(|_, args| hook_config(&args, args.flag(1, "inside_transaction").into())),
        "before_begin" | "after_commit" => function(|_, args| hook_config(&args, Value::from(false))),
        "in_transaction" => function(|_, args| hook_config(&args, Value::from(true))),
        "register_upstream_external_models" => function(move |_, _| register_external_models(&this)),

        "get_intervals_between" => function(move |run, args| match known_intervals(&args) {
            Some(known) => Ok(known),
            None => this.needs_warehouse(run, PERIODS),
        }),
        "date_spine" => function(move |run, args| date_spine(&this, run, &args)),
        "get_powers_of_two" => function(|_, args| get_powers_of_two(&args)),
        "get_quoted_csv" => function(move |_, args| get_quoted_csv(&this, &args)),

        "generate_schema_name" => function(move |_, args| Ok(schema_name(this.project(), &args))),
        "generate_schema_name_for_env" => function(move |_, args| Ok(schema_name_for_env(this.project(), &args))),
        "generate_database_name" => function(move |_, args| Ok(database_name(this.project(), &args))),
        "generate_alias_name" => function(|_, args| alias_name(&args)),
        _ => {
            return generic_test::native(context, name)
                .or_else(|| table_macros::native(context, name))
                .or_else(|| date_macros::native(context, name))
                .or_else(|| unprovided::global(context, name));
        }
    })
}

fn is_incremental(context: &Context) -> bool {
    let situation = context.read(Fact::IsIncremental);
    situation.is_some_and(|situation| situation.table.is_incremental())
}

/// As in dbt, the model's `full_refresh` config wins over the flag.
fn should_full_refresh(context: &Context) -> bool {
    let config = context.config();
    let configured = config
        .get("full_refresh")
        .and_then(|flag| flag.expect_bool("full_refresh").ok());

    let situation = context.read(Fact::FullRefresh);
    let is_due = situation.is_some_and(|situation| situation.is_rebuild_due);
    configured.unwrap_or(is_due || context.project().invocation.full_refresh)
}

fn snapshot_time(context: &Arc<Context>, run: &Arc<Run>) -> Outcome {
    let clock = context.clone().get("current_timestamp").unwrap_or_default();
    let now = invoke(run, &clock, Args::default())?.to_string();
    Ok(context.dialect().snapshot_time(now.trim()).into())
}

fn set_sql_header(context: &Context, run: &Arc<Run>, args: &Args) -> Outcome {
    let body = invoke(run, &args.required(usize::MAX, "caller")?, Args::default())?;
    let header = context.outgoing_sql(run, &body.to_string())?;
    context.record().header = Some(header);
    Ok("".into())
}

/// A hook with its `transaction` setting, as the JSON text that dbt's hook macros return.
fn hook_config(args: &Args, transaction: Value) -> Outcome {
    let hook = python::record([("sql", args.required(0, "sql")?), ("transaction", transaction)]);
    Ok(python::json(&hook, false, None)?.into())
}

fn get_quoted_csv(context: &Context, args: &Args) -> Outcome {
    let names = args.items(0, "column_names")?;
    let quoted: Vec<String> = names
        .iter()
        .map(|name| context.dialect().quoted(&name.to_string()))
        .collect();
    Ok(quoted.join(", ").into())
}

/// The least n of one or more for which 2 to the power of n reaches the bound.
fn get_powers_of_two(args: &Args) -> Outcome {
    match args.integer(0, "upper_bound")? {
        Some(bound) if bound > 0 => Ok((bound.max(2) - 1).ilog2().saturating_add(1).into()),
        _ => Err(fault("the upper bound must be positive")),
    }
}

/// The target's schema, with the custom one appended: `analytics_marts`.
fn schema_name(project: &Project, args: &Args) -> Value {
    let Some(custom) = args.optional_text(0, "custom_schema_name") else {
        return project.target.schema.clone().into();
    };
    match &project.target.schema {
        Some(schema) => format!("{schema}_{}", custom.trim()).into(),
        None => custom.trim().into(),
    }
}

/// The custom schema on the target named `prod`, and the target's own schema elsewhere.
fn schema_name_for_env(project: &Project, args: &Args) -> Value {
    let target = &project.target;
    match args.optional_text(0, "custom_schema_name") {
        Some(custom) if target.name == "prod" || target.schema.is_none() => custom.trim().into(),
        _ => target.schema.clone().into(),
    }
}

fn database_name(project: &Project, args: &Args) -> Value {
    let custom = args.optional_text(0, "custom_database_name");
    custom.or_else(|| project.target.database.clone()).into()
}

/// The custom alias, or else the node's name with its version: `orders_v2`.
fn alias_name(args: &Args) -> Outcome {
    if let Some(custom) = args.optional_text(0, "custom_alias_name")
        && !custom.is_empty()
    {
        return Ok(custom.into());
    }

    let node = args.required(1, "node")?;
    let version = node.get_attr("version")?;
    let mut alias = node.get_attr("name")?.to_string();
    if version.is_true() {
        alias += &format!("_v{}", version.to_string().replace('.', "_"));
    }
    Ok(alias.into())
}

/// A macro such as `dbt.dateadd`, which each dialect spells in its own way. A parameter in brackets is optional.
fn cross_database(context: &Context, name: &str, parameters: &[&str], args: &Args) -> Outcome {
    let mut call = Call::of(name, []);
    for (index, parameter) in parameters.iter().enumerate() {
        let value = if parameter.starts_with('[') {
            let given = args.optional(index, parameter.trim_matches(['[', ']']));
            given.cloned().unwrap_or_default()
        } else {
            args.required(index, parameter)?
        };

        let is_list = index == 0 && ["concat", "array_construct"].contains(&name);
        if is_list {
            call.items = python::items(&value)?.iter().map(Value::to_string).collect();
        }
        call.arguments.push(value.to_string());
    }

    match context.dialect().call(&call) {
        Some(sql) => Ok(sql.into()),
        // The first pass has only placeholders for some arguments, and its SQL is thrown away.
        None if context.is_first_pass() => Ok("".into()),
        None => {
            let engine = context.dialect().traits().title;
            Err(fault(format!(
                "`dbt.{name}` cannot be spelled with these arguments on {engine}"
            )))
        }
    }
}

/// The date in SQL that is a literal and no more: `'2026-01-01'`, `date '...'`, `cast('...' as date)` and the like.
fn literal_date(sql: &str) -> Option<UtcTime> {
    let pieces: Vec<&str> = sql.split('\'').collect();
    let (before, literal, after) = match pieces[..] {
        [before, literal, after] => (before, literal, after),
        [before, literal, "," | ", ", format, after] if format.eq_ignore_ascii_case("yyyy-mm-dd") => {
            (before, literal, after)
        }
        _ => return None,
    };
    if !has_only_cast_words(before) || !has_only_cast_words(after) {
        return None;
    }

    let (date, time) = literal.split_at_checked("2026-01-01".len())?;
    let is_midnight = time.trim_start_matches(['T', ' ', '0', ':']).is_empty();
    if is_midnight { parse_utc(date) } else { None }
}

fn has_only_cast_words(sql: &str) -> bool {
    sql.to_lowercase()
        .split(|c: char| c.is_whitespace() || "(),:".contains(c))
        .all(|word| word.is_empty() || CAST_WORDS.contains(&word))
}

/// dbt asks the warehouse how many periods lie between two dates. Between two literals mbc can count them itself.
fn periods(unit: &str, start: &str, end: &str) -> Option<u64> {
    // Engines differ on the day that starts a week.
    if unit.eq_ignore_ascii_case("week") {
        return None;
    }
    BatchSize::parse(unit)?.boundaries(literal_date(start)?, literal_date(end)?)
}

/// The answer of `get_intervals_between`, dbt's or dbt_utils', where it needs no query.
pub(super) fn known_intervals(args: &Args) -> Option<Value> {
    let start = args.optional_text(0, "start_date")?;
    let end = args.optional_text(1, "end_date")?;
    let unit = args.optional_text(2, "datepart")?;
    periods(&unit, &start, &end).map(Value::from)
}

fn date_spine(context: &Context, run: &Run, args: &Args) -> Outcome {
    let unit = args.text(0, "datepart")?;
    let start = args.text(1, "start_date")?;
    let end = args.text(2, "end_date")?;
    let Some(periods) = periods(&unit, &start, &end) else {
        return context.needs_warehouse(run, PERIODS);
    };

    let spine = context.dialect().date_spine(&unit, &start, &end, periods);
    Ok(spine.map_or_else(none, Value::from))
}

/// dbt-duckdb's start hook, which makes views of the files that `external` models wrote. Without those it does nothing.
fn register_external_models(context: &Context) -> Outcome {
    // The search below needs every model's first pass, so a first pass would wait for its own result.
    if context.is_first_pass() {
        return Ok("".into());
    }

    let is_external = |id: &NodeId| context.templates.parsed(*id).materialized() == "external";
    match context.project().ids().find(is_external) {
        Some(id) => Err(fault(format!(
            "mbc cannot register the `external` model `{}`; let dbt do that in a database that persists",
            context.project().node(id).name
        ))),
        None => Ok("".into()),
    }
}
