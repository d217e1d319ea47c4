//! How Databricks shapes, makes and replaces relations.

use super::Databricks;
use super::file_format;
use crate::dialects::catalog::{CatalogSession, Row, cell};
use crate::dialects::dialect::{Creation, Dialect, Tables};
use crate::dialects::errors::EngineError;
use crate::dialects::layout::{LayoutKeys, Loss, is_ordered_by};
use crate::dialects::spark::tables::{Options, pair_list};
use crate::dialects::spark::{self, Spark};
use crate::dialects::standard;
use crate::sql::{
    Attached, Column, Description, EngineOptions, Grant, Layout, Load, Publication, RelationKind, Role, Statement,
    TableName, Unlisted,
};

impl Tables for Databricks {
    fn read_layout(&self, config: &mut LayoutKeys) -> Layout {
        config.refuse("row_filter", &[], Loss::Protection);
        config.refuse_on_columns("column_mask", Loss::Protection);
        config.refuse("table_format", &["default"], Loss::Storage);
        config.refuse("catalog_name", &["unity", "hive_metastore"], Loss::Storage);
        config.refuse("persist_constraints", &[], Loss::Constraints);

        let layout = Spark.read_layout(config);
        let mut options: Options = layout.options.get();
        options.has_full_name_in_path = config.flag("include_full_name_in_path").unwrap_or(false);
        options.tags = config.pairs("databricks_tags");
        options.column_tags = config.column_pairs("databricks_tags");
        Layout {
            cluster_by: config.expressions("liquid_clustered_by"),
            options: EngineOptions::new(options),
            ..layout
        }
    }

    fn suggest_layout(&self, layout: &Layout, event_time: &Column) -> Option<String> {
        if !layout.partitions.is_empty() || is_ordered_by(&layout.cluster_by, event_time) {
            return None;
        }
        Some(format!("liquid_clustered_by=['{}']", event_time.lower_case()))
    }

    fn replaces_tables(&self, layout: &Layout) -> bool {
        spark::is_table_format(file_format(layout))
    }

    fn create_schema(&self, table: &TableName) -> String {
        standard::create_schema(self.engine(), table)
    }

    fn create_view(&self, name: &str, _layout: &Layout, query: &str) -> String {
        standard::create_view(name, query)
    }

    fn create_table(&self, name: &TableName, layout: &Layout, select: &str, creation: Creation) -> Vec<Statement> {
        spark::tables::create_table(self.engine(), name, layout, file_format(layout), select, creation)
    }

    fn ensure_table(&self, target: &str, like: &str) -> String {
        standard::ensure_table(target, like)
    }

    /// Unity Catalog makes no managed shallow clone of an external table, and a shallow one would read the files of the
    /// very table that it later replaces. A query would miss the rows that a row filter hides, where a clone is refused.
    fn copy(&self, load: Load) -> Vec<Statement> {
        let engine = self.engine();
        let target = engine.table(load.target);
        let shadow = engine.table(load.stage);
        vec![Statement::new(
            Role::Definition,
            format!("CREATE TABLE {shadow} DEEP CLONE {target}"),
        )]
    }

    fn publish(&self, load: Load, publication: Publication, _attached: Attached) -> Vec<Statement> {
        let engine = self.engine();
        if publication == Publication::First || self.replaces_tables(load.layout) {
            return standard::publish_by_copy(engine, load, publication);
        }

        // A table of plain files cannot be replaced in one step.
        let drop = engine.drop_if_exists(load.target, RelationKind::Table);
        let mut statements = vec![Statement::new(Role::Publication, drop)];
        statements.extend(standard::publish_by_copy(engine, load, Publication::First));
        statements
    }

    fn reattach(&self) -> Option<Statement> {
        None
    }

    fn grant(&self, on: &str, _kind: RelationKind, grant: &Grant) -> Vec<String> {
        standard::grants(self.engine(), &format!("TABLE {on}"), grant)
    }

    fn revoke_unlisted(&self, _on: &TableName, _listed: &[Grant], _unlisted: Unlisted) -> Option<Statement> {
        None
    }

    fn describe(&self, on: &str, kind: RelationKind, layout: &Layout, descriptions: &[Description]) -> Vec<String> {
        let engine = self.engine();
        let options: Options = layout.options.get();

        let mut statements = Spark.describe(on, kind, layout, descriptions);
        if !options.tags.is_empty() {
            let tags = pair_list(engine, &options.tags);
            statements.push(format!("ALTER {} {on} SET TAGS {tags}", standard::keyword(kind)));
        }
        // Only ALTER TABLE can tag a column, also that of a view.
        for (column, tags) in &options.column_tags {
            let tags = pair_list(engine, tags);
            statements.push(format!(
                "ALTER TABLE {on} ALTER COLUMN {} SET TAGS {tags}",
                engine.column(column)
            ));
        }
        statements
    }

    /// Only a shallow clone, such as `dbt clone` makes. Any other table would lose its row filters and its history.
    fn must_drop_to_rebuild(&self, session: &dyn CatalogSession, table: &TableName, error: &EngineError) -> bool {
        if !error.message.contains("TABLE_TYPE") && !error.message.contains("SHALLOW_CLONE") {
            return false;
        }
        let details = session.rows(&format!("DESCRIBE TABLE EXTENDED {}", self.engine().table(table)));
        let is_clone = |row: &Row| cell(row, 0) == "Type" && cell(row, 1).ends_with("SHALLOW_CLONE");
        details.is_ok_and(|rows| rows.iter().any(is_clone))
    }

    fn retype_in_place(&self, table: &TableName, column: &Column, data_type: &str) -> String {
        standard::retype_in_place(self.engine(), table, column, data_type)
    }

    fn create_state_table(&self, table: &TableName, columns: &str) -> String {
        standard::create_state_table(self.engine(), table, columns)
    }

    fn delete_state_rows(&self, table: &TableName, _layout: &Layout, condition: &str) -> Vec<String> {
        standard::delete_state_rows(self.engine(), table, condition)
    }

    fn index_ledger(&self, _ledger: &TableName) -> Option<String> {
        None
    }
}
