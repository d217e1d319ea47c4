//! How Trino gets new rows into a table.

use super::storage::{self, Format, OnTableExists, Options};
use super::{Trino, catalog, tables};
use crate::dialects::checks::Assertion;
use crate::dialects::dialect::{Dialect, Loads, SessionScript};
use crate::dialects::keys::AllColumns;
use crate::dialects::{keys, snapshots, standard};
use crate::sql::{
    CheckKind, Column, EngineOptions, Expression, Key, Layout, Load, Partition, Query, Role, RowSet, SOURCE_ALIAS,
    SessionSettings, Statement, TARGET_ALIAS, TableName, ValueType, Versions,
};
use crate::window::Zone;

/// The properties that decide which types a table can hold.
const STAGE_PROPERTIES: [&str; 3] = ["type", "format", "format_version"];

impl Loads for Trino {
    /// A value keeps its own zone here, so the session's only decides how a time with no zone is read. That is as UTC,
    /// whatever the zone of the batches is.
    fn session(&self, settings: &SessionSettings) -> SessionScript {
        let mut script = SessionScript::default();
        if settings.zone.is_some() {
            script.on_entry("SET TIME ZONE 'UTC'");
            script.on_exit("SET TIME ZONE LOCAL");
        }
        script
    }

    /// Iceberg and Delta take no write inside a transaction.
    fn begin(&self, _zone: Option<Zone>) -> Vec<Statement> {
        Vec::new()
    }

    fn commit(&self) -> Vec<Statement> {
        Vec::new()
    }

    fn with_preamble(&self, _query: &Query, statements: Vec<Statement>) -> Vec<Statement> {
        statements
    }

    fn temporary(&self, name: TableName) -> TableName {
        name
    }

    fn create_temporary(&self, name: &str, layout: &Layout, select: &str) -> Vec<Statement> {
        let mut options = Options::of(layout);
        options
            .properties
            .retain(|(name, _)| STAGE_PROPERTIES.contains(&name.as_str()));
        let properties = tables::with_clause(&Layout {
            options: EngineOptions::new(options),
            ..layout.storage_only()
        });

        let table = format!("TABLE {name}{properties} AS {select}");
        if storage::on_table_exists(layout) == OnTableExists::Replace {
            return vec![Statement::new(Role::Stage, format!("CREATE OR REPLACE {table}"))];
        }
        vec![
            Statement::new(Role::Stage, format!("DROP TABLE IF EXISTS {name}")),
            Statement::new(Role::Stage, format!("CREATE {table}")),
        ]
    }

    fn assertion(&self, assertion: &Assertion) -> String {
        let engine = self.engine();
        let rows = assertion.rows(engine, 1);
        let message = assertion.message(engine, "min(mbc_found)");
        format!("SELECT if(count(*) = 0, 'ok', fail({message})) AS mbc_check\nFROM (\n    {rows}\n) AS mbc_faults")
    }

    /// No function turns both bytes and times into text.
    fn shown(&self, _value: &str) -> Option<String> {
        None
    }

    fn changes_rows(&self, layout: &Layout) -> bool {
        let options = Options::of(layout);
        let is_transactional = options
            .property("transactional")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Format::of(layout) != Format::Hive || is_transactional
    }

    fn way_to_change_rows(&self) -> Option<&'static str> {
        Some("set `database` to a catalog of Iceberg or Delta tables")
    }

    fn overwrites_staged_partitions(&self, layout: &Layout) -> bool {
        let is_stored =
            |partition: &Partition| partition.value.as_column().is_some() && partition.truncation().is_none();
        !layout.partitions.is_empty() && layout.partitions.iter().all(is_stored)
    }

    fn scan_permit(&self, _layout: &Layout, _alias: &str) -> Option<String> {
        None
    }

    /// Trino joins these arrays by their hashes. `IS NOT DISTINCT FROM` would compare every pair of rows, and the dynamic
    /// filter that Trino 434 makes of it loses the matches of a column that holds only NULLs on the other side.
    fn null_safe_equal(&self, _load: Load, _part: &Expression, target: &str, source: &str) -> String {
        let array = |value: &str| format!("if({value} IS NULL, ARRAY[], ARRAY[{value}])");
        format!("{}\n        = {}", array(target), array(source))
    }

    fn listed_partition(&self, partition: &Partition, value: &str) -> String {
        match partition.value_type {
            Some(ValueType::Date) => format!("CAST({value} AS date)"),
            Some(ValueType::Timestamp | ValueType::Datetime) => format!("CAST({value} AS timestamp(6))"),
            Some(ValueType::Integer | ValueType::Text) | None => value.to_owned(),
        }
    }

    fn replace(&self, load: Load, replaced: RowSet) -> Vec<Statement> {
        if matches!(replaced, RowSet::PartitionsOf(_)) && !self.changes_rows(load.layout) {
            return overwrite_hive_partitions(load);
        }
        vec![replace_rows(load, replaced)]
    }

    fn method(&self, _replaced: RowSet) -> &'static str {
        "one statement"
    }

    fn merge(&self, load: Load, key: &Key, updated: Option<&[Column]>) -> Vec<Statement> {
        keys::merge(self.engine(), load, key, updated, AllColumns::STAR)
    }

    fn merge_method(&self, _key: &Key, _updated: Option<&[Column]>) -> &'static str {
        standard::MERGE_ON_KEY
    }

    fn snapshot_time(&self, now: &str) -> String {
        now.to_owned()
    }

    fn version_id(&self, values: &[String]) -> String {
        let text = snapshots::joined_as_text(values, "varchar");
        format!("lower(to_hex(md5(to_utf8({text}))))")
    }

    fn write_versions(&self, load: Load, versions: &Versions) -> Vec<Statement> {
        snapshots::merge(self.engine(), load, versions)
    }
}

/// The rows that a MERGE's source has beside the staged ones, and which of the target's rows each of them deletes.
struct Deletion {
    /// A query with the load's columns, and then a 1.
    markers: String,
    condition: String,
}

/// Deletes and inserts in one MERGE. Trino has no `WHEN NOT MATCHED BY SOURCE`, so marked rows find the old ones.
pub(super) fn replace_rows(load: Load, replaced: RowSet) -> Statement {
    let engine = Trino.engine();
    let Deletion { markers, condition } = match replaced {
        RowSet::Keys(key) => {
            let group: Vec<String> = key.parts.iter().map(|part| engine.value(part, "")).collect();
            let passes = keys::passes(engine, load, key, TARGET_ALIAS);
            let matches = passes.iter().map(|pass| pass.narrowed(engine, key, TARGET_ALIAS));
            deletion_of_groups(load, &group, &standard::all(matches))
        }
        RowSet::PartitionsOf(_) => {
            let mut group = Vec::new();
            let mut matches = Vec::new();
            for partition in &load.layout.partitions {
                let target = engine.partition_value(partition, TARGET_ALIAS);
                let source = engine.partition_value(partition, SOURCE_ALIAS);
                group.push(engine.partition_value(partition, ""));
                matches.push(Trino.null_safe_equal(load, &partition.value, &target, &source));
            }
            deletion_of_groups(load, &group, &standard::all(matches))
        }
        RowSet::Everything => {
            let first = load.columns.and_then(<[Column]>::first).into_iter().cloned();
            let column = engine.columns(&Vec::from_iter(first), TARGET_ALIAS);
            deletion_where(load, &format!("{column} IS NULL OR {column} IS NOT NULL"))
        }
        RowSet::Window(..) | RowSet::Partition(_) | RowSet::Listed(_) | RowSet::Matching(_) => {
            deletion_where(load, &standard::holds(engine, load, replaced, TARGET_ALIAS))
        }
    };

    let target = engine.table(load.target);
    let stage = engine.table(load.stage);
    let insert = keys::insert_action(engine, load, AllColumns::STAR);
    let sql = format!(
        "MERGE INTO {target} AS {TARGET_ALIAS}
USING (
    SELECT *, NULL AS mbc_deletes FROM {stage}
    UNION ALL
    {markers}
) AS {SOURCE_ALIAS}
ON {condition}
WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND {SOURCE_ALIAS}.mbc_deletes IS NULL THEN {insert}"
    );
    let note = "One statement replaces the rows: a marked row deletes the old ones, and the others are inserted.";
    Statement::new(Role::Load, sql).with_note(note).loading_the_stage()
}

/// One staged row of each group deletes that group.
fn deletion_of_groups(load: Load, group: &[String], matching: &str) -> Deletion {
    let stage = Trino.engine().table(load.stage);
    let group = group.join(", ");
    Deletion {
        markers: format!(
            "SELECT * FROM (\n        \
             SELECT *, row_number() OVER (PARTITION BY {group}) AS mbc_deletes FROM {stage}\n    \
             ) AS mbc_groups WHERE mbc_deletes = 1"
        ),
        condition: format!("{SOURCE_ALIAS}.mbc_deletes = 1\n    AND {matching}"),
    }
}

/// One row of NULLs deletes all that meet a condition, even if nothing is staged. The condition comes twice: by
/// itself it skips partitions, and in an equality it keeps the join from comparing every pair of rows.
fn deletion_where(load: Load, condition: &str) -> Deletion {
    let stage = Trino.engine().table(load.stage);
    Deletion {
        markers: format!("SELECT mbc_none.*, 1 FROM (VALUES 1) LEFT JOIN {stage} AS mbc_none ON FALSE"),
        condition: format!("({condition})\n    AND {SOURCE_ALIAS}.mbc_deletes = if({condition}, 1)"),
    }
}

/// Hive replaces whichever partitions the table has, so they must be the ones that the config names.
fn overwrite_hive_partitions(load: Load) -> Vec<Statement> {
    let engine = Trino.engine();
    let columns = load
        .layout
        .partitions
        .iter()
        .filter_map(|partition| partition.value.as_column());
    let names: Vec<String> = columns.map(|column| Trino.string(&column.lower_case())).collect();
    let search = format!(
        "FROM {}columns\nWHERE {}\n    AND (extra_info IS NOT DISTINCT FROM 'partition key') <> (column_name IN ({}))",
        catalog::information_schema(load.target),
        catalog::is_table(load.target, ""),
        names.join(", ")
    );
    let problem = format!(
        "{} is not partitioned by the columns of its partition_by; rebuild it with --full-refresh",
        load.target.identifier
    );

    let catalog = load.target.database.as_deref().unwrap_or("hive");
    let property = format!(
        "{}.insert_existing_partitions_behavior",
        engine.part(catalog, load.target.quoting.database)
    );
    vec![
        engine.check(CheckKind::PartitionGrain, &search, &problem),
        Statement::new(Role::Session, format!("SET SESSION {property} = 'OVERWRITE'")),
        standard::insert(engine, load, &engine.table(load.stage)),
        Statement::new(Role::Session, format!("RESET SESSION {property}")),
    ]
}
