//! PostgreSQL 15 and later.

pub(super) mod catalog;
mod code_block;
pub(super) mod connection;
mod constraints;
mod functions;
mod grants;
mod loads;
mod locks;
mod publish;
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

pub struct Postgres;

const TRAITS: Traits = Traits {
    name: "postgres",
    title: "Postgres",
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
    case: Case::Lower,
    relation_case: RelationCase::Exact,
    quotes_relations: true,
    has_databases: true,
    default_schema: "public",
    name_limit: 63,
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

    qualify: Support::Never,
    has_script_variables: false,
    subqueries_need_aliases: true,
    casts_keep_names: true,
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
        stage: StageTypes::Final,
        transfer: Transfer::Bulk,
    },

    contracts: ContractTraits {
        alike_types: &[
            &["text", "character varying", "character", "name"],
            &["smallint", "integer"],
            &["real", "double precision"],
        ],
        ..ContractTraits::STANDARD
    },

    applies: &["indexes", "unlogged", "grants"],
    adapter_keys: AdapterKeys {
        shaping: &["indexes", "unlogged", "grants"],
        changing_merge: &[],
        changing_overwrite: &[],
        public_in_profile: &["host", "port", "user", "role"],
    },
};

const LIVE: Live = Live {
    views: ViewBinding::Movable,
    locking: Locking::Advisory,
    writers: usize::MAX,
    sees_later_commits: true,
    needs_scripts: false,
    caches_files: false,
    retyping: Retyping::WithCast,

    text_type: "text",
    float32_types: &["real"],
    float64_types: &["double precision"],
    groupable_types: Groupable::Only(&[
        "bigint",
        "boolean",
        "bytea",
        "character",
        "date",
        "double",
        "integer",
        "interval",
        "jsonb",
        "numeric",
        "real",
        "smallint",
        "text",
        "time",
        "timestamp",
        "uuid",
    ]),
    without_jit: Some("SELECT set_config(name, 'off', true) FROM pg_catalog.pg_settings WHERE name = 'jit'"),
    fingerprint: Some("count(*), sum(hashtextextended(ROW(mbc_row.*)::text, 0)::numeric)"),
    // Most of Postgres's own stable functions, such as `date_trunc`, are so only because they read the session's zone.
    unsteady_functions: Some(
        "SELECT DISTINCT lower(proname) FROM pg_catalog.pg_proc WHERE provolatile = 'v' OR provolatile = 's' AND (\
         pronamespace <> 'pg_catalog'::regnamespace OR pronargs = 0 \
         OR proname ~ '^(current_|pg_|has_|to_reg)|_to_xml|_description$')",
    ),
    session_zone: Some(SettingQuery {
        sql: "SELECT current_setting('TimeZone')",
        column: 0,
    }),

    transient: &[
        Sign::State("40001"),
        Sign::State("40P01"),
        Sign::State("55P03"),
        Sign::State("57014"),
        Sign::State("53300"),
    ],
    lost: &[Sign::StateClass("08"), Sign::StateClass("57P")],
    raised: &[Sign::State("P0001")],
    view_misfit: &[Sign::State("42P16")],
    absent: &[],
    forbidden: &[],
};

/// An anonymous code block, under a tag that its body does not hold.
fn block(body: &str) -> String {
    let mut tag = "$mbc$".to_owned();
    while body.contains(&tag) {
        tag.insert(1, '_');
    }
    format!("DO {tag} {body} {tag}")
}

impl Dialect for Postgres {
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
        &Quick(sqlparser::dialect::PostgreSqlDialect {})
    }

    fn quoted(&self, name: &str) -> String {
        quoting::doubling(TRAITS.quote, name)
    }

    fn string(&self, text: &str) -> String {
        // What a backslash means in a plain literal depends on `standard_conforming_strings`.
        if text.contains('\\') {
            return format!("E{}", quoting::doubling('\'', &text.replace('\\', r"\\")));
        }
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
