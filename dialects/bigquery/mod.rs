//! BigQuery. It cancels concurrent transactions on a table, so a window or a set of partitions is replaced by one
//! MERGE. Filters on the partition column are constants or script variables, since nothing else prunes.

mod catalog;
mod connection;
pub(super) mod driver;
mod functions;
mod identity;
mod loads;
mod tables;

pub use connection::Service;
pub use identity::{AccountKey, Identity, Impersonation};

use std::time::Duration;

use crate::dialects::contracts::ContractTraits;
use crate::dialects::dialect::{Dialect, Engine};
use crate::dialects::errors::Sign;
use crate::dialects::identity::{LongNames, RelationCase};
use crate::dialects::live::{Groupable, Live, Locking, Retyping, ViewBinding};
use crate::dialects::seeds::{SeedTraits, SeedTypes, StageTypes, Transfer};
use crate::dialects::service_rules::{ServiceRules, UpdateRate};
use crate::dialects::times::{TextTimes, TimeTraits};
use crate::dialects::traits::{AdapterKeys, Case, Overwrites, Partitioning, Support, Traits, Transactions};
use crate::dialects::{quoting, times};
use crate::sql::grammar::Quick;
use crate::sql::lexer::Syntax;
use crate::sql::{ConstraintKind, ValueType};
use crate::window::{Unit, UtcTime};

pub struct BigQuery;

const TRAITS: Traits = Traits {
    name: "bigquery",
    title: "BigQuery",
    parent: None,

    syntax: Syntax {
        backslash_escapes: true,
        double_quoted_strings: true,
        triple_quotes: true,
        dollar_strings: false,
        nested_comments: false,
        line_comment: Some("#"),
    },
    quote: '`',
    case: Case::Ignored,
    relation_case: RelationCase::Exact,
    quotes_relations: true,
    has_databases: true,
    default_schema: "analytics",
    name_limit: 1_024,
    long_names: LongNames::Refused,
    renames_within_schema: true,
    names_schemas_alone: false,

    transactions: Transactions::DmlOnly,
    overwrites: Overwrites::PartitionedTables,
    partitioning: Partitioning::OneTypedColumn,
    default_strategies: ["merge", "merge"],
    has_replace_where: false,
    matches_by_name: false,
    splits_null_keys: false,

    qualify: Support::Always,
    has_script_variables: true,
    subqueries_need_aliases: false,
    casts_keep_names: false,
    prunes_truncated_times: true,

    rules: ServiceRules {
        recursion_only_at_top: true,
        update_rate: Some(UpdateRate {
            period: Duration::from_secs(10),
            exceeded: &[Sign::Text("too many table update operations")],
        }),
        bills_scans: true,
        ..ServiceRules::NONE
    },
    times: TimeTraits {
        instant_type: "TIMESTAMP",
        text: TextTimes::Cast,
    },

    seeds: SeedTraits {
        types: SeedTypes {
            integer: "int64",
            big_integer: "int64",
            huge_integer: "bignumeric",
            float: "float64",
            boolean: "bool",
            timestamp: "datetime",
            text: |_| "string".to_owned(),
        },
        synonyms: &[("float", "float64"), ("text", "string")],
        quotes_columns: true,
        keeps_table: false,
        stage: StageTypes::Text,
        transfer: Transfer::Inserts,
    },

    contracts: ContractTraits {
        enforced: &[ConstraintKind::NotNull],
        recorded: &[ConstraintKind::PrimaryKey, ConstraintKind::ForeignKey],
        unenforced_suffix: "NOT ENFORCED",
        type_aliases: &[("text", "STRING"), ("float", "FLOAT64"), ("integer", "INT64")],
        nests_columns: true,
        ..ContractTraits::STANDARD
    },

    applies: &[
        "partition_by",
        "cluster_by",
        "require_partition_filter",
        "partition_expiration_days",
        "hours_to_expiration",
        "kms_key_name",
        "labels",
        "labels_from_meta",
        "resource_tags",
        "enable_change_history",
        "grants",
    ],
    adapter_keys: AdapterKeys {
        shaping: &[
            "cluster_by",
            "require_partition_filter",
            "partition_expiration_days",
            "hours_to_expiration",
            "labels",
            "labels_from_meta",
            "reservation",
            "job_execution_timeout_seconds",
            "resource_tags",
            "kms_key_name",
            "enable_change_history",
        ],
        changing_merge: &[],
        changing_overwrite: &[],
        public_in_profile: &["method", "location", "execution_project", "priority"],
    },
};

const LIVE: Live = Live {
    views: ViewBinding::ByName,
    locking: Locking::Leases,
    writers: 16,
    sees_later_commits: false,
    needs_scripts: true,
    caches_files: false,
    retyping: Retyping::ByCopy,

    text_type: "string",
    float32_types: &[],
    float64_types: &["float64"],
    groupable_types: Groupable::AllBut(&["json", "array<", "struct<", "geo"]),
    without_jit: None,
    fingerprint: Some("count(*), sum(CAST(FARM_FINGERPRINT(TO_JSON_STRING(mbc_row)) AS BIGNUMERIC))"),
    unsteady_functions: None,
    session_zone: None,

    // The REST API gives a reason in the place of a SQLSTATE. A driver leaves it in the message.
    transient: &[
        Sign::State("backendError"),
        Sign::State("internalError"),
        Sign::State("jobBackendError"),
        Sign::State("jobInternalError"),
        Sign::State("rateLimitExceeded"),
        Sign::State("jobRateLimitExceeded"),
        Sign::Text("backendError"),
        Sign::Text("internalError"),
        Sign::Text("jobBackendError"),
        Sign::Text("jobInternalError"),
        Sign::Text("rateLimitExceeded"),
        Sign::Text("jobRateLimitExceeded"),
        Sign::Text("Exceeded rate limits"),
        Sign::Text("concurrent update"),
        Sign::Text("Too many DML statements"),
    ],
    lost: &[Sign::StateClass("08"), Sign::Text("Could not poll job status")],
    raised: &[Sign::Text("mbc: ")],
    view_misfit: &[],
    absent: &[Sign::Text("Not found: Dataset")],
    forbidden: &["Access Denied"],
};

/// The type of a partition column. dbt takes it for a date unless the config says otherwise.
fn partition_type(value_type: Option<ValueType>) -> &'static str {
    match value_type {
        Some(ValueType::Timestamp) => "TIMESTAMP",
        Some(ValueType::Datetime) => "DATETIME",
        Some(ValueType::Integer) => "INT64",
        Some(ValueType::Date | ValueType::Text) | None => "DATE",
    }
}

impl Dialect for BigQuery {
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
        &Quick(sqlparser::dialect::BigQueryDialect {})
    }

    /// A quoted name has the escapes of a string.
    fn quoted(&self, name: &str) -> String {
        format!("`{}`", name.replace('\\', r"\\").replace('`', r"\x60"))
    }

    fn string(&self, text: &str) -> String {
        quoting::backslashed_line(text)
    }

    /// With the type unknown, a bare date suits all three types, and a bare time the two that have one.
    fn bound(&self, time: UtcTime, value_type: Option<ValueType>) -> String {
        match value_type {
            Some(ValueType::Timestamp) => self.timestamp(time),
            Some(ValueType::Datetime) => self.datetime(time),
            Some(ValueType::Date) if times::is_midnight(time) => format!("DATE '{}'", time.date()),
            _ if times::is_midnight(time) => format!("'{}'", time.date()),
            _ => format!("'{}'", times::clock(time)),
        }
    }

    fn timestamp(&self, time: UtcTime) -> String {
        format!("TIMESTAMP '{}+00:00'", times::clock(time))
    }

    fn datetime(&self, time: UtcTime) -> String {
        format!("DATETIME '{}'", times::clock(time))
    }

    fn interval(&self, unit: Unit) -> String {
        format!("INTERVAL 1 {}", unit.name().to_uppercase())
    }

    fn truncated(&self, value: &str, unit: Unit, value_type: Option<ValueType>) -> String {
        format!(
            "{}_TRUNC({value}, {})",
            partition_type(value_type),
            unit.name().to_uppercase()
        )
    }

    fn groupable(&self, value: &str) -> String {
        format!("TO_JSON_STRING({value})")
    }

    /// A CAST fails on bytes that are not UTF-8.
    fn uncastable_as_text(&self, value: &str, data_type: &str) -> Option<String> {
        let is_bytes = data_type.to_lowercase().starts_with("bytes");
        if is_bytes { Some(self.groupable(value)) } else { None }
    }
}
