//! Trino. What a table can do depends on the connector of its catalog; see `storage`. There are no transactions
//! across statements, so each load is one write, and no temporary tables, so a stage is a table beside the target.

mod catalog;
mod connection;
mod functions;
mod grammar;
mod loads;
mod storage;
mod tables;

pub use connection::{Coordinator, SignIn};

use crate::dialects::contracts::{ContractTraits, Declaration};
use crate::dialects::dialect::{Dialect, Engine};
use crate::dialects::errors::Sign;
use crate::dialects::identity::{LongNames, RelationCase};
use crate::dialects::live::{Groupable, Live, Locking, Retyping, SettingQuery, ViewBinding};
use crate::dialects::seeds::{SeedTraits, SeedTypes, StageTypes, Transfer};
use crate::dialects::service_rules::ServiceRules;
use crate::dialects::times::{TextTimes, TimeTraits};
use crate::dialects::traits::{AdapterKeys, Case, Overwrites, Partitioning, Support, Traits, Transactions};
use crate::dialects::{quoting, standard, times};
use crate::sql::grammar::Quick;
use crate::sql::lexer::Syntax;
use crate::sql::{ConstraintKind, ValueType};
use crate::window::{Unit, UtcTime};

pub struct Trino;

const TRAITS: Traits = Traits {
    name: "trino",
    title: "Trino",
    parent: None,

    syntax: Syntax {
        backslash_escapes: false,
        double_quoted_strings: false,
        triple_quotes: false,
        dollar_strings: false,
        nested_comments: false,
        line_comment: None,
    },
    quote: '"',
    case: Case::Ignored,
    relation_case: RelationCase::Ignored,
    quotes_relations: true,
    has_databases: true,
    default_schema: "default",
    // The limit of a Hive metastore, which most catalogs of every format use.
    name_limit: 128,
    long_names: LongNames::Refused,
    renames_within_schema: false,
    names_schemas_alone: false,

    transactions: Transactions::Absent,
    overwrites: Overwrites::AnyRows,
    partitioning: Partitioning::AnyColumns,
    default_strategies: ["append", "append"],
    has_replace_where: true,
    matches_by_name: false,
    splits_null_keys: false,

    qualify: Support::Never,
    has_script_variables: false,
    subqueries_need_aliases: false,
    casts_keep_names: false,
    prunes_truncated_times: true,

    // A request takes one statement here too, and mbc's own client of the protocol sees to that.
    rules: ServiceRules::NONE,
    times: TimeTraits {
        instant_type: "timestamp(6) with time zone",
        text: TextTimes::AsText,
    },

    seeds: SeedTraits {
        types: SeedTypes {
            huge_integer: "decimal(38,0)",
            float: "double",
            timestamp: "timestamp",
            text: |_| "varchar".to_owned(),
            ..SeedTypes::USUAL
        },
        synonyms: &[],
        quotes_columns: true,
        keeps_table: false,
        stage: StageTypes::Text,
        transfer: Transfer::Inserts,
    },

    contracts: ContractTraits {
        enforced: &[ConstraintKind::NotNull],
        declaration: Declaration::Afterwards,
        type_aliases: &[("string", "varchar"), ("float", "double")],
        ..ContractTraits::STANDARD
    },

    applies: &[
        "partition_by",
        "properties",
        "file_format",
        "table_format",
        "on_table_exists",
        "view_security",
        "grants",
    ],
    adapter_keys: AdapterKeys {
        shaping: &["properties", "on_table_exists", "view_security"],
        changing_merge: &[],
        changing_overwrite: &[],
        public_in_profile: &["method", "host", "port", "user", "prepared_statements_enabled"],
    },
};

const LIVE: Live = Live {
    views: ViewBinding::ByName,
    locking: Locking::Leases,
    // Of two MERGEs into an Iceberg table, the second fails at its commit unless their partitions are apart.
    writers: 1,
    sees_later_commits: true,
    needs_scripts: false,
    caches_files: false,
    retyping: Retyping::ByCopy,

    text_type: "varchar",
    float32_types: &["real"],
    float64_types: &["double"],
    groupable_types: Groupable::AllBut(&["array(", "map(", "row(", "json", "varbinary"]),
    without_jit: None,
    // `checksum` of whole rows stays the same when two rows exchange a value.
    fingerprint: None,
    unsteady_functions: None,
    session_zone: Some(SettingQuery {
        sql: "SELECT current_timezone()",
        column: 0,
    }),

    // An error's name takes the place of a SQLSTATE.
    transient: &[
        Sign::State("TRANSACTION_CONFLICT"),
        Sign::State("SERVER_STARTING_UP"),
        Sign::State("SERVER_SHUTTING_DOWN"),
        Sign::State("NO_NODES_AVAILABLE"),
        Sign::State("QUERY_QUEUE_FULL"),
        Sign::State("CLUSTER_OUT_OF_MEMORY"),
        Sign::Text("Found conflicting"),
        Sign::Text("Found new conflicting"),
        Sign::Text("Cannot commit"),
    ],
    // A worker that has gone may have been lost after the commit.
    lost: &[
        Sign::StateClass("REMOTE_"),
        Sign::StateClass("PAGE_TRANSPORT_"),
        Sign::State("TOO_MANY_REQUESTS_FAILED"),
    ],
    raised: &[Sign::State("GENERIC_USER_ERROR")],
    view_misfit: &[],
    absent: &[Sign::State("TABLE_NOT_FOUND"), Sign::State("SCHEMA_NOT_FOUND")],
    forbidden: &[],
};

impl Dialect for Trino {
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
        &Quick(sqlparser::dialect::GenericDialect {})
    }

    fn simplify_for_parser(&self, tokens: &mut [sqlparser::tokenizer::TokenWithSpan]) {
        grammar::simplify(tokens);
    }

    fn quoted(&self, name: &str) -> String {
        quoting::doubling(TRAITS.quote, name)
    }

    fn string(&self, text: &str) -> String {
        quoting::doubling('\'', text)
    }

    /// Trino compares no string with a time. A batch's session is in UTC, so a literal with no zone suits a column
    /// with one too.
    fn bound(&self, time: UtcTime, value_type: Option<ValueType>) -> String {
        match value_type {
            Some(ValueType::Text) => standard::bound(time, value_type),
            Some(ValueType::Date) if times::is_midnight(time) => format!("DATE '{}'", time.date()),
            _ => standard::datetime(time),
        }
    }

    fn timestamp(&self, time: UtcTime) -> String {
        format!("TIMESTAMP '{} UTC'", times::clock(time))
    }

    fn datetime(&self, time: UtcTime) -> String {
        standard::datetime(time)
    }

    fn interval(&self, unit: Unit) -> String {
        match unit {
            Unit::Week => "INTERVAL '7' DAY".to_owned(),
            _ => format!("INTERVAL '1' {}", unit.name().to_uppercase()),
        }
    }

    fn truncated(&self, value: &str, unit: Unit, _value_type: Option<ValueType>) -> String {
        standard::truncated(value, unit)
    }

    fn groupable(&self, value: &str) -> String {
        format!("json_format(CAST({value} AS json))")
    }

    fn uncastable_as_text(&self, value: &str, data_type: &str) -> Option<String> {
        if data_type == "varbinary" {
            Some(format!("to_hex({value})"))
        } else {
            None
        }
    }

    /// A cast to `timestamp` would round to milliseconds.
    fn recorded_time(&self, time: UtcTime) -> String {
        standard::datetime(time)
    }
}
