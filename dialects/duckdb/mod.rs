//! DuckDB 1.4 and later. It runs inside mbc's own process.

mod catalog;
mod connection;
mod definition;
mod foreign_keys;
mod functions;
mod indexes;
mod loads;
mod readiness;
mod tables;

use crate::dialects::contracts::ContractTraits;
use crate::dialects::dialect::{Dialect, Engine};
use crate::dialects::errors::Sign;
use crate::dialects::identity::{LongNames, RelationCase};
use crate::dialects::live::{Groupable, Live, Locking, Retyping, SettingQuery, ViewBinding};
use crate::dialects::seeds::{SeedTraits, SeedTypes, StageTypes, Transfer};
use crate::dialects::service_rules::ServiceRules;
use crate::dialects::times::{TextTimes, TimeTraits};
use crate::dialects::traits::{AdapterKeys, Case, Overwrites, Partitioning, Support, Traits, Transactions};
use crate::dialects::{quoting, standard, times};
use crate::sql::ValueType;
use crate::sql::grammar::Quick;
use crate::sql::lexer::Syntax;
use crate::window::{Unit, UtcTime};

pub struct DuckDb;

const TRAITS: Traits = Traits {
    name: "duckdb",
    title: "DuckDB",
    parent: None,

    syntax: Syntax {
        backslash_escapes: false,
        double_quoted_strings: false,
        triple_quotes: false,
        dollar_strings: true,
        nested_comments: true,
        line_comment: None,
    },
    quote: '"',
    case: Case::Ignored,
    relation_case: RelationCase::Ignored,
    quotes_relations: true,
    has_databases: true,
    default_schema: "main",
    name_limit: 1_000,
    long_names: LongNames::Refused,
    renames_within_schema: true,
    names_schemas_alone: false,

    transactions: Transactions::WithDdl,
    overwrites: Overwrites::AnyRows,
    partitioning: Partitioning::AnyColumns,
    default_strategies: ["delete+insert", "append"],
    has_replace_where: false,
    matches_by_name: true,
    splits_null_keys: false,

    qualify: Support::Always,
    has_script_variables: false,
    subqueries_need_aliases: false,
    casts_keep_names: false,
    prunes_truncated_times: false,

    rules: ServiceRules::NONE,
    times: TimeTraits {
        instant_type: "timestamptz",
        text: TextTimes::AsText,
    },

    seeds: SeedTraits {
        types: SeedTypes::USUAL,
        synonyms: &[],
        quotes_columns: true,
        keeps_table: true,
        stage: StageTypes::Text,
        transfer: Transfer::Bulk,
    },

    contracts: ContractTraits {
        compares_precision: true,
        ..ContractTraits::STANDARD
    },

    applies: &["indexes"],
    adapter_keys: AdapterKeys {
        shaping: &["indexes", "merge_returning_columns", "partitioned_by"],
        changing_merge: &[
            "merge_clauses",
            "merge_update_condition",
            "merge_insert_condition",
            "merge_on_using_columns",
            "merge_update_set_expressions",
        ],
        changing_overwrite: &[],
        public_in_profile: &["path", "external_root"],
    },
};

const LIVE: Live = Live {
    views: ViewBinding::ByName,
    locking: Locking::Process,
    writers: usize::MAX,
    sees_later_commits: false,
    needs_scripts: false,
    caches_files: false,
    retyping: Retyping::WithCast,

    text_type: "text",
    float32_types: &["float"],
    float64_types: &["double"],
    groupable_types: Groupable::AllBut(&["json", "variant", "geo", "point", "line", "polygon", "box"]),
    without_jit: None,
    // A row is hashed as text, because `hash` gives some different values alike, such as `[]` and NULL.
    fingerprint: Some("count(*), sum(hash(CAST(row(*COLUMNS(*)) AS text)))"),
    // A macro has no stability. DuckDB's own, such as `ago`, are judged by their text.
    unsteady_functions: Some(
        "SELECT DISTINCT lower(function_name) FROM duckdb_functions() \
         WHERE NOT internal OR stability <> 'CONSISTENT' \
         OR function_name IN ('current_setting', 'getenv', 'getvariable') \
         OR regexp_matches(macro_definition, 'current_|now[(]|random|uuid|duckdb_', 'i') \
         OR function_type IN ('table', 'table_macro') \
         AND function_name NOT IN ('generate_series', 'range', 'repeat', 'unnest', 'json_each', 'json_tree', 'histogram')",
    ),
    session_zone: Some(SettingQuery {
        sql: "SELECT current_setting('TimeZone')",
        column: 0,
    }),

    transient: &[
        Sign::Text("Conflict on"),
        Sign::Text("write-write conflict"),
        Sign::Text("Transaction conflict"),
    ],
    lost: &[],
    raised: &[Sign::Text("Invalid Input Error: mbc: ")],
    view_misfit: &[],
    absent: &[],
    forbidden: &[],
};

impl Dialect for DuckDb {
    fn engine(&self) -> Engine {
        &Self
    }

    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn live(&self) -> &'static Live {
        &LIVE
    }

    fn parser(&self) -> &'static dyn sqlparser::dialect::Dialect {
        &Quick(sqlparser::dialect::DuckDbDialect {})
    }

    fn quoted(&self, name: &str) -> String {
        quoting::doubling(TRAITS.quote, name)
    }

    fn string(&self, text: &str) -> String {
        quoting::doubling('\'', text)
    }

    fn bound(&self, time: UtcTime, value_type: Option<ValueType>) -> String {
        standard::bound(time, value_type)
    }

    fn timestamp(&self, time: UtcTime) -> String {
        format!("TIMESTAMPTZ '{}+00:00'", times::clock(time))
    }

    fn datetime(&self, time: UtcTime) -> String {
        standard::datetime(time)
    }

    fn interval(&self, unit: Unit) -> String {
        standard::interval(unit)
    }

    fn truncated(&self, value: &str, unit: Unit, _value_type: Option<ValueType>) -> String {
        standard::truncated(value, unit)
    }

    fn groupable(&self, value: &str) -> String {
        standard::as_text(self.engine(), value)
    }
}
