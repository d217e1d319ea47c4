//! What dbt would act on and mbc does not. If it changes which rows are written it is an error,
//! and if it only shapes the table it is reported once. Keys that dbt does not know pass.
//! Each dialect's `read_layout` refuses the access controls and storage formats that it does not apply.

use super::{Materialization, Reader, Strategy};
use crate::diagnostic::{Diagnostic, Findings, Rule, Severity, is_typo_of};
use crate::dialects;
use crate::project::{Project, ROOT};
use crate::source::Span;

/// The keys that dbt does not have.
pub const OWN_KEYS: [&str; 11] = [
    "arrival_column",
    "check_hidden_matches",
    "partitions_follow_batches",
    "shadow_swap",
    "event_time_type",
    "stable_predicates",
    "read_margin",
    "batch_timezone",
    "backfill_batch_size",
    "full_refresh_every",
    "max_staleness",
];

/// Keys of mbc's own that only a batched model has a use for.
const BATCH_KEYS: [&str; 4] = [
    "backfill_batch_size",
    "batch_timezone",
    "partitions_follow_batches",
    "read_margin",
];

pub(super) fn check(
    reader: &Reader,
    materialization: Materialization,
    strategy: Option<&Strategy>,
    findings: &mut Findings,
) {
    if let Some(strategy) = strategy {
        refuse_row_keys(reader, strategy, findings);
    }
    if materialization == Materialization::Ephemeral {
        return;
    }

    report_shaping_keys(reader, findings);
    report_copied_partitions(reader, findings);
    report_misspelt_own_keys(reader, findings);
    if let Some(strategy) = strategy {
        report_keys_of_other_strategies(reader, strategy, findings);
    }
}

fn ignored(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::warning(Rule::IGNORED_CONFIG, message).at(span)
}

/// Refuses the keys with which any of dbt's adapters would write other rows than mbc does.
fn refuse_row_keys(reader: &Reader, strategy: &Strategy, findings: &mut Findings) {
    for dialect in dialects::ALL {
        let adapter_keys = &dialect.traits().adapter_keys;
        let keys = match strategy {
            Strategy::Merge { .. } => adapter_keys.changing_merge,
            Strategy::InsertOverwrite { .. } => adapter_keys.changing_overwrite,
            Strategy::Append
            | Strategy::DeleteInsert { .. }
            | Strategy::Microbatch(_)
            | Strategy::ReplaceWhere { .. }
            | Strategy::Snapshot(_)
            | Strategy::Custom { .. } => &[],
        };

        for key in keys {
            let Some(data) = reader.config.truthy(key) else {
                continue;
            };
            let message = format!("mbc does not apply `{key}`, which changes the rows that are written");
            let error = Diagnostic::error(Rule::UNSUPPORTED_CONFIG, message).at(&data.span);
            findings.push(error.help("say the same in the model's SELECT, or build this model with dbt"));
        }
    }
}

fn report_shaping_keys(reader: &Reader, findings: &mut Findings) {
    let traits = reader.dialect().traits();
    for (key, data) in reader.config.entries() {
        let key = key.as_str();
        if reader.config.truthy(key).is_none() || traits.applies.contains(&key) {
            continue;
        }

        if traits.adapter_keys.shaping.contains(&key) {
            let warning = ignored(format!("mbc does not apply `{key}`"), &data.span);
            findings.push(warning.help("the rows are the same without it; a post-hook can set it"));
        } else if dialects::ALL
            .iter()
            .any(|other| other.traits().adapter_keys.shaping.contains(&key))
        {
            let finding = ignored(format!("`{key}` has no effect on {}", traits.title), &data.span);
            findings.push(finding.with_severity(Severity::Hint));
        }
    }
}

fn report_copied_partitions(reader: &Reader, findings: &mut Findings) {
    let flag = reader
        .config
        .get("partition_by")
        .and_then(|data| data.get("copy_partitions"));
    if let Some(flag) = flag.filter(|flag| !flag.is_falsy()) {
        let message = "mbc does not apply `partition_by.copy_partitions`: one MERGE replaces the partitions";
        findings.push(ignored(message, &flag.span));
    }
}

/// Reports keys that are close to one of mbc's own, whether they stand in the config or under its `meta.mbc`.
fn report_misspelt_own_keys(reader: &Reader, findings: &mut Findings) {
    let overrides = reader.config.overrides();
    if let Some(data) = overrides
        && !data.is_falsy()
        && data.as_map().is_none()
    {
        let warning = ignored("`meta.mbc` has no effect, since it is not a mapping", &data.span);
        findings.push(warning.help("write keys and values, such as {'shadow_swap': true}"));
    }

    let overriding_entries = overrides.into_iter().flat_map(|overrides| overrides.entries());
    for (key, data) in reader.config.entries().chain(overriding_entries) {
        let is_close = |known: &&str| is_typo_of(key, known);
        if let Some(meant) = OWN_KEYS.into_iter().find(is_close) {
            let warning = ignored(format!("mbc has no key `{key}`"), &data.span);
            findings.push(warning.help(format!("did you mean `{meant}`?")));
        }
    }
}

fn report_keys_of_other_strategies(reader: &Reader, strategy: &Strategy, findings: &mut Findings) {
    if !matches!(strategy, Strategy::Microbatch(_)) {
        for key in BATCH_KEYS {
            if reader.config.truthy(key).is_some() {
                let message = format!("`{key}` has no effect on a model that is not microbatch");
                findings.push(ignored(message, &reader.span(&[key])));
            }
        }
    }

    let predicates = reader
        .config
        .truthy("predicates")
        .or_else(|| reader.config.truthy("incremental_predicates"));
    if let Some(data) = predicates
        && matches!(strategy, Strategy::Append | Strategy::InsertOverwrite { .. })
    {
        let message = "`incremental_predicates` has no effect on a model that matches no key, here or in dbt";
        findings.push(ignored(message, &data.span).with_severity(Severity::Hint));
    }
}

/// Warnings for the project's own versions of the macros with which dbt writes a table.
pub fn overridden_macros(
    project: &Project,
    materialization: Materialization,
    strategy: Option<&Strategy>,
) -> Vec<Diagnostic> {
    let creation_macros: &[&str] = match materialization {
        Materialization::Ephemeral => return Vec::new(),
        Materialization::View => &["create_view_as"],
        Materialization::Table | Materialization::Incremental | Materialization::Snapshot => &["create_table_as"],
        Materialization::Seed => &["create_csv_table", "reset_csv_table", "load_csv_rows"],
    };
    let names = strategy.map_or(&[][..], strategy_macros).iter().chain(creation_macros);

    let root = &project.packages[ROOT];
    let adapter = project.dialect().traits().name;
    let mut warnings = Vec::new();
    for name in names {
        for spelling in [
            name.to_string(),
            [adapter, "__", name].concat(),
            ["default__", name].concat(),
        ] {
            if let Some(found) = root.macros.get(&spelling) {
                warnings.push(unapplied_override("macro", &found.name));
            }
        }
    }
    for name in &root.materializations {
        // A snapshot refuses to run under such an override.
        if name.text() == materialization.name() && materialization != Materialization::Snapshot {
            warnings.push(unapplied_override("materialization", name));
        }
    }
    warnings
}

/// The macros from which dbt gets the SQL of a strategy.
fn strategy_macros(strategy: &Strategy) -> &'static [&'static str] {
    match strategy {
        Strategy::Merge { .. } => &["get_merge_sql", "get_incremental_merge_sql", "get_merge_update_columns"],
        Strategy::DeleteInsert { .. } => &["get_delete_insert_merge_sql", "get_incremental_delete_insert_sql"],
        Strategy::InsertOverwrite { .. } => &["get_insert_overwrite_merge_sql", "get_incremental_insert_overwrite_sql"],
        Strategy::Microbatch(_) => &["get_incremental_microbatch_sql"],
        Strategy::Append => &["get_incremental_append_sql", "get_insert_into_sql"],
        Strategy::ReplaceWhere { .. } | Strategy::Snapshot(_) | Strategy::Custom { .. } => &[],
    }
}

fn unapplied_override(kind: &str, name: &Span) -> Diagnostic {
    let message = format!(
        "the project overrides dbt's {kind} `{}`, and mbc does not apply it",
        name.text()
    );
    ignored(message, name).help("mbc writes its own statements; check that they do what the override was for")
}
