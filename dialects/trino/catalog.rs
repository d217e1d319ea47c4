//! Trino's catalog, which is one `information_schema` for each of its catalogs. Every name in it is in lower case.

use super::Trino;
use super::storage::Format;
use crate::dialects::catalog::{self, CatalogQueries, CatalogSession, ListedRelation, Replacement, StatementPattern};
use crate::dialects::{Dialect, EngineResult};
use crate::sql::lexer::Token;
use crate::sql::{BoundView, Column, Grant, TableName};
use crate::warehouse::StoredRelation;

/// The schema that lists a table, with a dot after it.
pub(super) fn information_schema(table: &TableName) -> String {
    match &table.database {
        Some(catalog) => format!(
            "{}.information_schema.",
            Trino.engine().part(catalog, table.quoting.database)
        ),
        None => "information_schema.".to_owned(),
    }
}

fn stored_schema(table: &TableName) -> String {
    match table.schema {
        Some(_) => Trino.engine().stored_schema(table).to_lowercase(),
        None => "current_schema".to_owned(),
    }
}

/// The condition that a row of the catalog is about a table. `prefix` is an alias with its dot, or empty.
pub(super) fn is_table(table: &TableName, prefix: &str) -> String {
    let name = Trino.engine().stored_name(table).to_lowercase();
    format!(
        "{prefix}table_schema = {} AND {prefix}table_name = {name}",
        stored_schema(table)
    )
}

impl CatalogQueries for Trino {
    /// Each side of the join names the table, since Trino would otherwise read the columns of every table.
    fn describe_relation(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
    ) -> EngineResult<Option<StoredRelation>> {
        let catalog = information_schema(table);
        let sql = format!(
            "SELECT c.column_name, c.data_type, t.table_type \
             FROM {catalog}tables AS t LEFT JOIN (SELECT * FROM {catalog}columns WHERE {}) AS c ON TRUE \
             WHERE {} ORDER BY c.ordinal_position",
            is_table(table, ""),
            is_table(table, "t.")
        );
        Ok(catalog::relation(&session.rows_if_present(&sql)?))
    }

    fn list_relations(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
    ) -> EngineResult<Option<Vec<ListedRelation>>> {
        let sql = format!(
            "SELECT table_name, table_type FROM {}tables WHERE table_schema = {}",
            information_schema(table),
            stored_schema(table)
        );
        Ok(Some(catalog::listed(&session.rows_if_present(&sql)?, 0, Some(1))))
    }

    fn describes_queries_quickly(&self) -> bool {
        true
    }

    fn describe_query(&self, session: &dyn CatalogSession, query: &str) -> EngineResult<Option<Vec<(Column, String)>>> {
        let Some(columns) = session.result_types(query)? else {
            return Ok(None);
        };
        let format = session.default_format().map_or(Format::Iceberg, Format::named);
        let stored =
            |(name, data_type): (Column, String)| (Column::new(name.lower_case()), stored_type(format, &data_type));
        Ok(Some(columns.into_iter().map(stored).collect()))
    }

    fn list_catalog_formats(&self) -> Option<&'static str> {
        Some("SELECT catalog_name, connector_name FROM system.metadata.catalogs")
    }

    fn find_bound_views(&self, _session: &dyn CatalogSession, _table: &TableName) -> EngineResult<Vec<BoundView>> {
        Ok(Vec::new())
    }

    /// Hive lists an owner's rights as grants, and those must stay.
    fn find_grants(&self, session: &dyn CatalogSession, table: &TableName) -> EngineResult<Vec<Grant>> {
        let sql = format!(
            "SELECT privilege_type, grantee FROM {}table_privileges \
             WHERE {} AND grantee_type = 'USER' AND grantee <> current_user",
            information_schema(table),
            is_table(table, "")
        );
        Ok(session
            .rows(&sql)?
            .iter()
            .map(|row| catalog::grant(row, 0, 1))
            .collect())
    }

    fn look_up_schema(&self, table: &TableName) -> String {
        format!(
            "SELECT 1 FROM {}schemata WHERE schema_name = {}",
            information_schema(table),
            stored_schema(table)
        )
    }

    fn scratch_tables(&self, table: &TableName) -> (String, usize) {
        let sql = format!(
            "SELECT table_name FROM {}tables WHERE table_schema = {} AND table_name LIKE '%mbc%'",
            information_schema(table),
            stored_schema(table)
        );
        (sql, 0)
    }

    /// Row filters and masks are kept outside the catalog, and go by a table's name.
    fn policies_lost(&self, _table: &TableName, _replacement: Replacement) -> Vec<String> {
        Vec::new()
    }

    fn policy_statements(&self) -> &'static [StatementPattern] {
        &[]
    }

    fn must_drop_to_change_kind(&self) -> bool {
        true
    }
}

/// The type that a table gives to a query's column. Iceberg and Delta have one length of text and one precision of time.
fn stored_type(format: Format, queried: &str) -> String {
    let tokens: Vec<Token> = Trino.traits().syntax.code(queried).collect();
    let mut stored = String::new();
    let mut copied = 0;

    for (position, window) in tokens.windows(4).enumerate() {
        let [name, open, _, close] = window else { continue };
        if !open.is("(") || !close.is(")") {
            continue;
        }
        let has_zone = tokens.get(position + 4).is_some_and(|next| next.is("with"));
        let replacement = match (format, name.text) {
            (Format::Iceberg | Format::Delta, "varchar" | "char") => "varchar",
            (Format::Delta, "timestamp") if has_zone => "timestamp(3)",
            (Format::Iceberg | Format::Delta, "timestamp") => "timestamp(6)",
            (Format::Iceberg, "time") => "time(6)",
            _ => continue,
        };
        stored += &queried[copied..name.start];
        stored += replacement;
        copied = close.end();
    }
    stored + &queried[copied..]
}
