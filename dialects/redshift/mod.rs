//! Amazon Redshift. It has no code blocks, no alias on the target of a DELETE or an UPDATE, and a narrow MERGE.

mod catalog;
mod connection;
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

pub struct Redshift;

const TRAITS: Traits = Traits {
    name: "redshift",
    title: "Redshift",
    parent: Some("postgres"),

    syntax: Syntax {
        backslash_escapes: true,
        double_quoted_strings: false,
        triple_quotes: false,
        dollar_strings: true,
        nested_comments: true,
        line_comment: None,
    },
    quote: '"',
    case: Case::Lower,
    relation_case: RelationCase::Ignored,
    quotes_relations: true,
    has_databases: true,
    default_schema: "public",
    name_limit: 127,
    long_names: LongNames::Cut,
    renames_within_schema: true,
    names_schemas_alone: true,

    transactions: Transactions::WithDdl,
    overwrites: Overwrites::AnyRows,
    partitioning: Partitioning::AnyColumns,
    default_strategies: ["delete+insert", "append"],
    has_replace_where: false,
    matches_by_name: false,
    splits_null_keys: true,

    qualify: Support::Always,
    has_script_variables: false,
    subqueries_need_aliases: true,
    casts_keep_names: true,
    prunes_truncated_times: false,

    rules: ServiceRules {
        recursion_only_at_top: true,
        ..ServiceRules::NONE
    },
    times: TimeTraits {
        instant_type: "timestamptz",
        text: TextTimes::AsText,
    },

    seeds: SeedTraits {
        types: SeedTypes {
            text: |bytes| format!("varchar({bytes})"),
            ..SeedTypes::USUAL
        },
        synonyms: &[],
        quotes_columns: true,
        keeps_table: true,
        stage: StageTypes::Final,
        transfer: Transfer::Inserts,
    },

    contracts: ContractTraits {
        enforced: &[ConstraintKind::NotNull],
        recorded: &[
            ConstraintKind::Unique,
            ConstraintKind::PrimaryKey,
            ConstraintKind::ForeignKey,
        ],
        alike_types: &[
            &["text", "character varying", "character", "name"],
            &["smallint", "integer"],
            &["real", "double precision"],
        ],
        ..ContractTraits::STANDARD
    },

    applies: &["dist", "sort", "sort_type", "backup", "bind", "grants"],
    adapter_keys: AdapterKeys {
        shaping: &["dist", "sort", "sort_type", "grants", "query_group"],
        changing_merge: &[],
        changing_overwrite: &[],
        public_in_profile: &["host", "port", "user", "role", "method", "cluster_id", "region"],
    },
};

const LIVE: Live = Live {
    views: ViewBinding::Fixed,
    locking: Locking::Leases,
    writers: 1,
    sees_later_commits: false,
    needs_scripts: false,
    caches_files: false,
    retyping: Retyping::ByCopy,

    text_type: "varchar(65535)",
    float32_types: &["real"],
    float64_types: &["double precision"],
    groupable_types: Groupable::AllBut(&["super", "geo"]),
    without_jit: None,
    fingerprint: None,
    unsteady_functions: None,
    session_zone: Some(SettingQuery {
        sql: "SELECT current_setting('timezone')",
        column: 0,
    }),

    transient: &[
        Sign::State("40001"),
        Sign::State("40P01"),
        Sign::State("57014"),
        Sign::State("53300"),
        Sign::Text("Serializable isolation violation"),
        Sign::Text("conflict with concurrent transaction"),
    ],
    lost: &[Sign::StateClass("08"), Sign::StateClass("57P")],
    raised: &[
        Sign::Text("integer: \"mbc: "),
        Sign::Text("Invalid digit, Value 'm', Pos 0"),
    ],
    view_misfit: &[Sign::State("42P16")],
    absent: &[],
    forbidden: &["permission denied"],
};

impl Dialect for Redshift {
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
        &Quick(sqlparser::dialect::RedshiftSqlDialect {})
    }

    fn quoted(&self, name: &str) -> String {
        quoting::doubling(TRAITS.quote, name)
    }

    /// Redshift has no `\n`, and needs none.
    fn string(&self, text: &str) -> String {
        quoting::backslashed(text)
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

    fn uncastable_as_text(&self, value: &str, data_type: &str) -> Option<String> {
        match data_type.to_lowercase().as_str() {
            "boolean" => Some(format!(
                "CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"
            )),
            "super" => Some(format!("JSON_SERIALIZE({value})")),
            "geometry" | "geography" => Some(format!("ST_AsEWKT({value})")),
            _ => None,
        }
    }
}
