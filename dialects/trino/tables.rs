//! How Trino shapes, makes and replaces relations.

use super::storage::{self, Format, OnTableExists, Options};
use super::{TRAITS, Trino, loads};
use crate::dialects::dialect::{Creation, Dialect, Loads, Tables};
use crate::dialects::layout::LayoutKeys;
use crate::dialects::{contracts, standard};
use crate::sql::{
    Attached, Column, ConstraintKind, Contract, Description, EngineOptions, Grant, Layout, Load, Partition,
    Publication, RelationKind, Role, RowSet, Rows, Statement, TableName, Unlisted,
};

impl Tables for Trino {
    fn read_layout(&self, config: &mut LayoutKeys) -> Layout {
        storage::read_layout(config)
    }

    fn suggest_layout(&self, layout: &Layout, event_time: &Column) -> Option<String> {
        let options = Options::of(layout);
        let is_arranged =
            !layout.partitions.is_empty() || options.has_partitioning() || options.property("sorted_by").is_some();
        if is_arranged || Format::of(layout) != Format::Iceberg {
            return None;
        }
        Some(format!(
            "properties={{'partitioning': \"ARRAY['day({})']\"}}",
            event_time.lower_case()
        ))
    }

    fn replaces_tables(&self, layout: &Layout) -> bool {
        storage::on_table_exists(layout) == OnTableExists::Replace && constraints(layout).is_none()
    }

    fn create_schema(&self, table: &TableName) -> String {
        standard::create_schema(self.engine(), table)
    }

    fn create_view(&self, name: &str, layout: &Layout, query: &str) -> String {
        let security = if Options::of(layout).is_invoker_view {
            "INVOKER"
        } else {
            "DEFINER"
        };

        // In brackets, a view's query could not start with WITH.
        let inside = query.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let query = inside.map_or_else(|| format!(" {query}"), str::to_owned);
        format!("CREATE OR REPLACE VIEW {name} SECURITY {security} AS{query}")
    }

    fn create_table(&self, name: &TableName, layout: &Layout, select: &str, creation: Creation) -> Vec<Statement> {
        let engine = self.engine();
        let takes_location = !name.is_scratch() || (!name.is_disposable() && renames_shadow(layout));
        let properties = if takes_location {
            with_clause(layout)
        } else {
            with_clause(&without_location(layout))
        };
        if let Some(contract) = constraints(layout) {
            return create_constrained(name, contract, &properties, select);
        }

        let select = match &layout.contract {
            Some(contract) => contracts::cast_in_order(engine, contract, select),
            None => select.to_owned(),
        };
        let sql = format!(
            "{} TABLE {}{properties} AS {select}",
            creation.verb(),
            engine.table(name)
        );
        vec![Statement::new(Role::Load, sql)]
    }

    fn ensure_table(&self, target: &str, like: &str) -> String {
        format!("CREATE TABLE IF NOT EXISTS {target} (LIKE {like})")
    }

    fn copy(&self, load: Load) -> Vec<Statement> {
        let select = self.engine().select(Rows::Table(load.target));

        // The table may lack a column that its contract has since gained.
        let layout = Layout {
            contract: None,
            ..without_location(load.layout)
        };
        self.create_table(load.stage, &layout, &select, Creation::New)
    }

    fn publish(&self, load: Load, publication: Publication, _attached: Attached) -> Vec<Statement> {
        let engine = self.engine();
        let drop = |table| Statement::new(Role::Publication, engine.drop_if_exists(table, RelationKind::Table));

        match publication {
            Publication::First => publish_first(load),

            // The table's rows are in no other place, so it must be there at every moment.
            Publication::Swap if constraints(load.layout).is_some() => {
                vec![loads::replace_rows(load, RowSet::Everything), drop(load.stage)]
            }
            Publication::Swap => standard::publish_by_copy(engine, load, publication),

            Publication::Rebuild if self.replaces_tables(load.layout) => {
                standard::publish_by_copy(engine, load, publication)
            }
            Publication::Rebuild if storage::on_table_exists(load.layout) == OnTableExists::Drop => {
                let mut statements = vec![drop(load.target)];
                statements.extend(publish_first(load));
                statements
            }
            Publication::Rebuild => {
                let old = load.target.with_suffix("__mbc_old", TRAITS.name_limit);
                let set_aside = format!(
                    "ALTER TABLE IF EXISTS {} RENAME TO {}",
                    engine.table(load.target),
                    engine.table(&old)
                );
                let note = "Trino cannot rename two tables at once, so for a moment there is none.";
                let mut statements = vec![drop(&old), Statement::new(Role::Publication, set_aside).with_note(note)];
                statements.extend(publish_first(load));
                statements.push(drop(&old));
                statements
            }
        }
    }

    fn reattach(&self) -> Option<Statement> {
        None
    }

    fn grant(&self, on: &str, _kind: RelationKind, grant: &Grant) -> Vec<String> {
        standard::grants(self.engine(), on, grant)
    }

    fn revoke_unlisted(&self, _on: &TableName, _listed: &[Grant], _unlisted: Unlisted) -> Option<Statement> {
        None
    }

    fn describe(&self, on: &str, kind: RelationKind, _layout: &Layout, descriptions: &[Description]) -> Vec<String> {
        standard::comments_on(self.engine(), on, kind, descriptions)
    }

    fn retype_in_place(&self, table: &TableName, column: &Column, data_type: &str) -> String {
        let engine = self.engine();
        format!(
            "ALTER TABLE {} ALTER COLUMN {} SET DATA TYPE {data_type}",
            engine.table(table),
            engine.column(column)
        )
    }

    fn create_state_table(&self, table: &TableName, columns: &str) -> String {
        standard::create_state_table(self.engine(), table, columns)
    }

    /// Hive can delete all of a table's rows or none, so there the others go through a copy.
    fn delete_state_rows(&self, table: &TableName, layout: &Layout, condition: &str) -> Vec<String> {
        let engine = self.engine();
        if self.changes_rows(layout) {
            return standard::delete_state_rows(engine, table, condition);
        }

        let name = engine.table(table);
        let kept = engine.table(&table.with_suffix("__mbc_kept", TRAITS.name_limit));
        vec![
            format!("DROP TABLE IF EXISTS {kept}"),
            format!("CREATE TABLE {kept} AS SELECT * FROM {name} WHERE NOT coalesce({condition}, FALSE)"),
            format!("DELETE FROM {name}"),
            format!("INSERT INTO {name} SELECT * FROM {kept}"),
            format!("DROP TABLE {kept}"),
        ]
    }

    fn index_ledger(&self, _ledger: &TableName) -> Option<String> {
        None
    }
}

/// Makes the table of its shadow, where there is no table.
fn publish_first(load: Load) -> Vec<Statement> {
    if renames_shadow(load.layout) {
        vec![rename(load.stage, load.target)]
    } else {
        standard::publish_by_copy(Trino.engine(), load, Publication::First)
    }
}

/// The table's contract, if it has a constraint.
fn constraints(layout: &Layout) -> Option<&Contract> {
    let kinds = [ConstraintKind::NotNull, ConstraintKind::Custom];
    layout.contract.as_ref().filter(|contract| contract.has_any(&kinds))
}

/// Only a table that is made empty can have constraints. It is filled under another name, so that no reader sees that.
fn create_constrained(name: &TableName, contract: &Contract, properties: &str, select: &str) -> Vec<Statement> {
    let engine = Trino.engine();
    let filled = name.with_suffix("__mbc_stage_new", TRAITS.name_limit);
    let columns = contracts::definitions(engine, name, contract);
    let create = format!("CREATE TABLE {} {columns}{properties}", engine.table(&filled));

    let insert = contracts::insert(engine, &filled, contract, select);
    let mut statements = vec![
        Statement::new(Role::Stage, engine.drop_if_exists(&filled, RelationKind::Table)),
        Statement::new(Role::Stage, create),
        Statement::new(Role::Stage, insert.sql),
        rename(&filled, name),
    ];
    if name.is_scratch() {
        statements[3].role = Role::Definition;
    }
    statements
}

/// Whether a shadow becomes the table by taking its name. It must then be made in the table's own location, which is
/// not free while the table is there unless each build names a new one.
fn renames_shadow(layout: &Layout) -> bool {
    !Options::of(layout).has_location() || storage::on_table_exists(layout) == OnTableExists::Rename
}

fn without_location(layout: &Layout) -> Layout {
    Layout {
        options: EngineOptions::new(Options::of(layout).without_location()),
        ..layout.clone()
    }
}

fn rename(from: &TableName, to: &TableName) -> Statement {
    let sql = Trino.engine().rename_relation(from, to, RelationKind::Table);
    Statement::new(Role::Publication, sql)
}

/// A table's properties, after a space. Those in `properties` win over `partition_by`.
pub(super) fn with_clause(layout: &Layout) -> String {
    let engine = Trino.engine();
    let options = Options::of(layout);

    let mut properties = Vec::new();
    if !options.has_partitioning() {
        properties.extend(partitioning(layout));
    }
    for (name, value) in &options.properties {
        properties.push(format!("{} = {value}", engine.part(name, false)));
    }

    if properties.is_empty() {
        return String::new();
    }
    format!(" WITH ({})", properties.join(", "))
}

/// `partition_by` as a property. A partition that the format cannot store still decides which rows a load replaces.
fn partitioning(layout: &Layout) -> Option<String> {
    let format = Format::of(layout);
    let property = match format {
        Format::Iceberg => "partitioning",
        Format::Delta | Format::Hive => "partitioned_by",
        Format::Other => return None,
    };

    let stored = layout
        .partitions
        .iter()
        .filter_map(|partition| stored_partition(format, partition));
    let names: Vec<String> = stored.map(|name| Trino.string(&name)).collect();
    if names.is_empty() {
        return None;
    }
    Some(format!("{property} = ARRAY[{}]", names.join(", ")))
}

fn stored_partition(format: Format, partition: &Partition) -> Option<String> {
    let column = Column::new(partition.value.as_column()?.lower_case());
    match (format, partition.truncation()) {
        (Format::Iceberg, Some(unit)) => Some(format!("{}({})", unit.name(), Trino.engine().column(&column))),
        (Format::Iceberg, None) => Some(Trino.engine().column(&column)),
        (_, Some(_)) => None,
        (_, None) => Some(column.0.into()),
    }
}
