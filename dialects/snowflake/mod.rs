//! Snowflake. Its DDL commits, so stages are made before a transaction and dropped after it.

mod catalog;
pub(super) mod connection;
mod functions;
mod loads;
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
use crate::sql::grammar::Quick;
use crate::sql::lexer::Syntax;
use crate::sql::{ConstraintKind, ValueType};
use crate::window::{Unit, UtcTime};

pub struct Snowflake;

const TRAITS: Traits = Traits {
    name: "snowflake",
    title: "Snowflake",
    parent: None,

    syntax: Syntax {
        backslash_escapes: true,
        double_quoted_strings: false,
        triple_quotes: false,
        dollar_strings: true,
        nested_comments: false,
        line_comment: Some("//"),
    },
    quote: '"',
    case: Case::Upper,
    relation_case: RelationCase::Exact,
    quotes_relations: false,
    has_databases: true,
    default_schema: "public",
    name_limit: 255,
    long_names: LongNames::Refused,
    renames_within_schema: false,
    names_schemas_alone: false,

    transactions: Transactions::DmlOnly,
    overwrites: Overwrites::AnyRows,
    partitioning: Partitioning::AnyColumns,
    default_strategies: ["merge", "merge"],
    has_replace_where: false,
    matches_by_name: false,
    splits_null_keys: false,

    qualify: Support::Always,
    has_script_variables: false,
    subqueries_need_aliases: false,
    casts_keep_names: false,
    prunes_truncated_times: false,

    rules: ServiceRules {
        one_statement_per_request: true,
        ..ServiceRules::NONE
    },
    times: TimeTraits {
        instant_type: "TIMESTAMP_TZ",
        text: TextTimes::CoercedByBound,
    },

    seeds: SeedTraits {
        types: SeedTypes::USUAL,
        synonyms: &[],
        quotes_columns: false,
        keeps_table: true,
        stage: StageTypes::Text,
        transfer: Transfer::Inserts,
    },

    contracts: ContractTraits {
        enforced: &[ConstraintKind::NotNull],
        recorded: &[
            ConstraintKind::Unique,
            ConstraintKind::PrimaryKey,
            ConstraintKind::ForeignKey,
        ],
        alike_types: &[&["text", "varchar"]],
        ..ContractTraits::STANDARD
    },

    applies: &[
        "cluster_by",
        "transient",
        "secure",
        "copy_grants",
        "copy_tags",
        "row_access_policy",
        "table_tag",
        // A new table with a clustering key has it on.
        "automatic_clustering",
        "snowflake_warehouse",
        "query_tag",
        "grants",
    ],
    adapter_keys: AdapterKeys {
        shaping: &[
            "cluster_by",
            "automatic_clustering",
            "change_tracking",
            "external_volume",
            "row_access_policy",
            "table_tag",
            "snowflake_warehouse",
            "query_tag",
        ],
        changing_merge: &[],
        changing_overwrite: &["overwrite_columns"],
        public_in_profile: &["host", "port", "user", "account", "warehouse", "role", "query_tag"],
    },
};

const LIVE: Live = Live {
    views: ViewBinding::ByName,
    locking: Locking::Leases,
    writers: 16,
    sees_later_commits: true,
    needs_scripts: false,
    caches_files: false,
    retyping: Retyping::ByCopy,

    text_type: "varchar",
    float32_types: &[],
    float64_types: &["float", "real", "double"],
    groupable_types: Groupable::AllBut(&["variant", "geo"]),
    without_jit: None,
    fingerprint: Some("count(*), HASH_AGG(*)"),
    unsteady_functions: None,
    session_zone: Some(SettingQuery {
        sql: "SHOW PARAMETERS LIKE 'TIMEZONE'",
        column: 1,
    }),

    transient: &[
        Sign::Text("000625 ("),
        Sign::Text("000630 ("),
        Sign::Text("has locked table"),
        Sign::Text("Deadlock"),
    ],
    lost: &[Sign::StateClass("08")],
    raised: &[Sign::Text("'mbc: ")],
    view_misfit: &[],
    absent: &[Sign::Text("does not exist")],
    // Snowflake does not document the error that an owner with no privilege on policies gets, so any counts.
    forbidden: &[""],
};

impl Dialect for Snowflake {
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
        &Quick(sqlparser::dialect::SnowflakeDialect {})
    }

    fn quoted(&self, name: &str) -> String {
        quoting::doubling(TRAITS.quote, name)
    }

    fn string(&self, text: &str) -> String {
        quoting::backslashed_line(text)
    }

    fn bound(&self, time: UtcTime, value_type: Option<ValueType>) -> String {
        standard::bound(time, value_type)
    }

    fn timestamp(&self, time: UtcTime) -> String {
        format!("CAST('{}+00:00' AS TIMESTAMP_TZ)", times::clock(time))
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
