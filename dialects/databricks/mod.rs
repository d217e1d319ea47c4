//! Databricks, on Delta tables. It uses only statements that every runtime since 12.2 and every SQL warehouse has,
//! which rules out dynamic overwrite mode and `REPLACE USING`.

mod catalog;
mod connection;
mod functions;
mod loads;
mod tables;

use crate::dialects::contracts::{ContractTraits, Declaration};
use crate::dialects::dialect::{Dialect, Engine};
use crate::dialects::errors::Sign;
use crate::dialects::identity::{LongNames, RelationCase};
use crate::dialects::live::{Groupable, Live, Locking, Retyping, SettingQuery, ViewBinding};
use crate::dialects::seeds::{SeedTraits, StageTypes, Transfer};
use crate::dialects::service_rules::ServiceRules;
use crate::dialects::spark::{self, Spark};
use crate::dialects::times::{TextTimes, TimeTraits};
use crate::dialects::traits::{AdapterKeys, Case, Overwrites, Partitioning, Support, Traits, Transactions};
use crate::dialects::{quoting, standard};
use crate::sql::grammar::Quick;
use crate::sql::lexer::Syntax;
use crate::sql::{ConstraintKind, Layout, ValueType};
use crate::window::{Unit, UtcTime};

pub struct Databricks;

const TRAITS: Traits = Traits {
    name: "databricks",
    title: "Databricks",
    parent: Some("spark"),

    syntax: Syntax {
        backslash_escapes: true,
        double_quoted_strings: true,
        triple_quotes: false,
        dollar_strings: false,
        nested_comments: true,
        line_comment: None,
    },
    quote: '`',
    case: Case::Ignored,
    relation_case: RelationCase::Ignored,
    quotes_relations: true,
    has_databases: true,
    default_schema: "default",
    name_limit: 255,
    long_names: LongNames::Refused,
    renames_within_schema: false,
    names_schemas_alone: false,

    transactions: Transactions::Absent,
    overwrites: Overwrites::AnyRows,
    partitioning: Partitioning::AnyColumns,
    default_strategies: ["merge", "merge"],
    has_replace_where: true,
    matches_by_name: true,
    splits_null_keys: false,

    qualify: Support::Always,
    has_script_variables: false,
    subqueries_need_aliases: false,
    casts_keep_names: false,
    prunes_truncated_times: false,

    rules: ServiceRules {
        recycles_sessions: true,
        ..ServiceRules::NONE
    },
    times: TimeTraits {
        instant_type: "timestamp",
        text: TextTimes::AsText,
    },

    seeds: SeedTraits {
        types: spark::SEED_TYPES,
        synonyms: &[],
        quotes_columns: true,
        keeps_table: false,
        stage: StageTypes::Text,
        transfer: Transfer::Inserts,
    },

    contracts: ContractTraits {
        enforced: &[ConstraintKind::NotNull, ConstraintKind::Check],
        recorded: &[ConstraintKind::PrimaryKey, ConstraintKind::ForeignKey],
        declaration: Declaration::Afterwards,
        type_aliases: &[("long", "BIGINT")],
        alike_types: &[&["string", "varchar", "char"]],
        ..ContractTraits::STANDARD
    },

    applies: &[
        "partition_by",
        "file_format",
        "liquid_clustered_by",
        "clustered_by",
        "buckets",
        "location_root",
        "include_full_name_in_path",
        "tblproperties",
        "options",
        "databricks_tags",
        "grants",
    ],
    adapter_keys: AdapterKeys {
        shaping: &[
            "liquid_clustered_by",
            "auto_liquid_cluster",
            "zorder",
            "options",
            "query_tags",
            "databricks_tags",
            "databricks_compute",
        ],
        changing_merge: &[
            "matched_condition",
            "not_matched_condition",
            "not_matched_by_source_action",
            "not_matched_by_source_condition",
            "skip_not_matched_step",
            "merge_with_schema_evolution",
        ],
        changing_overwrite: &[],
        public_in_profile: &["host", "port", "http_path"],
    },
};

const LIVE: Live = Live {
    views: ViewBinding::ByName,
    locking: Locking::Leases,
    writers: usize::MAX,
    sees_later_commits: true,
    needs_scripts: false,
    caches_files: false,
    retyping: Retyping::IfAllowed,

    text_type: "string",
    float32_types: &["float"],
    float64_types: &["double"],
    groupable_types: Groupable::AllBut(&["array<", "struct<", "map<", "variant", "geo"]),
    without_jit: None,
    fingerprint: None,
    unsteady_functions: None,
    session_zone: Some(SettingQuery {
        sql: "SELECT current_timezone()",
        column: 0,
    }),

    transient: &[
        Sign::Text("ConcurrentAppendException"),
        Sign::Text("ConcurrentDelete"),
        Sign::Text("ConcurrentWriteException"),
        Sign::Text("MetadataChangedException"),
        Sign::Text("DELTA_CONCURRENT"),
        Sign::Text("DELTA_METADATA_CHANGED"),
        Sign::Text("TEMPORARILY_UNAVAILABLE"),
    ],
    lost: &[
        Sign::StateClass("08"),
        Sign::Text("INVALID_HANDLE.SESSION"),
        Sign::Text("Invalid SessionHandle"),
    ],
    raised: &[Sign::Text("mbc: ")],
    view_misfit: &[],
    absent: &[Sign::Text("TABLE_OR_VIEW_NOT_FOUND"), Sign::Text("SCHEMA_NOT_FOUND")],
    forbidden: &[],
};

fn file_format(layout: &Layout) -> &str {
    layout.file_format.as_deref().unwrap_or("delta")
}

impl Dialect for Databricks {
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
        &Quick(sqlparser::dialect::DatabricksDialect {})
    }

    fn quoted(&self, name: &str) -> String {
        quoting::doubling(TRAITS.quote, name)
    }

    fn string(&self, text: &str) -> String {
        Spark.string(text)
    }

    fn bound(&self, time: UtcTime, value_type: Option<ValueType>) -> String {
        Spark.bound(time, value_type)
    }

    fn timestamp(&self, time: UtcTime) -> String {
        Spark.timestamp(time)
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
