//! Apache Spark. It has no transactions, so each load is one write, and no temporary tables, so a stage is an ordinary
//! table beside the target.

mod catalog;
pub(super) mod connection;
mod functions;
pub(super) mod loads;
pub(super) mod tables;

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
use crate::sql::{ConstraintKind, Layout, ValueType};
use crate::window::{Unit, UtcTime};

pub struct Spark;

const TRAITS: Traits = Traits {
    name: "spark",
    title: "Spark",
    parent: None,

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
    quotes_relations: false,
    has_databases: false,
    default_schema: "default",
    name_limit: 128,
    long_names: LongNames::Refused,
    renames_within_schema: false,
    names_schemas_alone: false,

    transactions: Transactions::Absent,
    overwrites: Overwrites::WholePartitions,
    partitioning: Partitioning::AnyColumns,
    default_strategies: ["append", "append"],
    has_replace_where: false,
    matches_by_name: true,
    splits_null_keys: false,

    qualify: Support::Recent,
    has_script_variables: false,
    subqueries_need_aliases: false,
    casts_keep_names: false,
    prunes_truncated_times: false,

    rules: ServiceRules::NONE,
    times: TimeTraits {
        instant_type: "timestamp",
        text: TextTimes::AsText,
    },

    seeds: SeedTraits {
        types: SEED_TYPES,
        synonyms: &[],
        quotes_columns: true,
        keeps_table: false,
        stage: StageTypes::Text,
        transfer: Transfer::Inserts,
    },

    contracts: ContractTraits {
        enforced: &[ConstraintKind::NotNull, ConstraintKind::Check],
        declaration: Declaration::Afterwards,
        type_aliases: &[],
        alike_types: &[&["string", "varchar", "char"]],
        ..ContractTraits::STANDARD
    },

    applies: &[
        "partition_by",
        "file_format",
        "clustered_by",
        "buckets",
        "location_root",
        "tblproperties",
        "options",
        "grants",
    ],
    adapter_keys: AdapterKeys {
        shaping: &[
            "file_format",
            "clustered_by",
            "location_root",
            "options",
            "tblproperties",
            "grants",
        ],
        changing_merge: &[],
        changing_overwrite: &[],
        public_in_profile: &["host", "port", "user", "method"],
    },
};

pub(super) const SEED_TYPES: SeedTypes = SeedTypes {
    integer: "bigint",
    big_integer: "bigint",
    huge_integer: "decimal(38,0)",
    float: "double",
    boolean: "boolean",
    timestamp: "timestamp",
    text: |_| "string".to_owned(),
};

const LIVE: Live = Live {
    views: ViewBinding::ByName,
    locking: Locking::Leases,
    writers: 1,
    sees_later_commits: false,
    needs_scripts: false,
    caches_files: true,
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
        Sign::Text("CommitFailedException"),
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

/// Whether a file format can update and delete rows, and replace a table in one step.
pub(super) fn is_table_format(format: &str) -> bool {
    ["delta", "iceberg", "hudi"].contains(&format)
}

fn file_format(layout: &Layout) -> &str {
    layout.file_format.as_deref().unwrap_or("parquet")
}

impl Dialect for Spark {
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
        &Quick(sqlparser::dialect::SparkSqlDialect {})
    }

    fn quoted(&self, name: &str) -> String {
        quoting::doubling(TRAITS.quote, name)
    }

    /// Spark fills in `${name}` before it parses a statement, in a string too.
    fn string(&self, text: &str) -> String {
        quoting::backslashed_line(text).replace("${", r"$\{")
    }

    /// Partition columns are often dates held as text, which only a bare date compares with rightly.
    fn bound(&self, time: UtcTime, value_type: Option<ValueType>) -> String {
        standard::bound(time, value_type.or(Some(ValueType::Text)))
    }

    fn timestamp(&self, time: UtcTime) -> String {
        format!("TIMESTAMP '{}+00:00'", times::clock(time))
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
