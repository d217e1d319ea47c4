//! Postgres's catalog, in queries that Redshift also accepts where it shares them.

use super::Postgres;
use crate::dialects::catalog::{
    self, CatalogQueries, CatalogSession, PreparedColumn, Replacement, Row, StatementPattern,
};
use crate::dialects::readiness::{Attachment, MissingRight, Replaced, Use};
use crate::dialects::{Dialect, Engine, EngineResult};
use crate::sql::{BoundView, Column, Grant, TableName};
use crate::warehouse::StoredRelation;

pub fn describe_relation(
    engine: Engine,
    session: &dyn CatalogSession,
    table: &TableName,
) -> EngineResult<Option<StoredRelation>> {
    let in_schema = format!("nspname = {}", engine.stored_schema(table));
    describe_where(engine, session, table, &in_schema)
}

/// `place` is a condition on `pg_class` and `pg_namespace`.
fn describe_where(
    engine: Engine,
    session: &dyn CatalogSession,
    table: &TableName,
    place: &str,
) -> EngineResult<Option<StoredRelation>> {
    let name = engine.stored_name(table);

    // The join is an outer one because Redshift keeps no columns here for a late-binding view.
    let rows = session.rows(&format!(
        "SELECT attname, format_type(atttypid, atttypmod), CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END \
         FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
         LEFT JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped \
         WHERE {place} AND relname = {name}::name ORDER BY attnum"
    ))?;
    Ok(catalog::relation(&rows))
}

pub fn bound_views(engine: Engine, session: &dyn CatalogSession, table: &TableName) -> EngineResult<Vec<BoundView>> {
    let schema = engine.stored_schema(table);
    let name = engine.stored_name(table);
    let rows = session.rows(&format!(
        "SELECT DISTINCT vn.nspname, v.relname, a.attname, a.attnum \
         FROM pg_class t JOIN pg_namespace tn ON tn.oid = t.relnamespace \
         JOIN pg_depend d ON d.refobjid = t.oid AND d.classid = 'pg_rewrite'::regclass \
         JOIN pg_rewrite r ON r.oid = d.objid AND r.ev_class <> t.oid \
         JOIN pg_class v ON v.oid = r.ev_class JOIN pg_namespace vn ON vn.oid = v.relnamespace \
         LEFT JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = d.refobjsubid \
         WHERE tn.nspname = {schema} AND t.relname = {name}::name ORDER BY 1, 2, 4"
    ))?;

    let mut views = Vec::new();
    for view_rows in rows.chunk_by(|left, right| left[..2] == right[..2]) {
        views.push(BoundView {
            schema: catalog::cell(&view_rows[0], 0),
            name: catalog::cell(&view_rows[0], 1),
            columns_read: view_rows
                .iter()
                .filter_map(|row| row[2].as_ref())
                .map(Column::new)
                .collect(),
        });
    }
    Ok(views)
}

pub fn look_up_schema(engine: Engine, table: &TableName) -> String {
    format!(
        "SELECT 1 FROM pg_namespace WHERE nspname = {}",
        engine.stored_schema(table)
    )
}

pub fn scratch_tables(engine: Engine, table: &TableName) -> (String, usize) {
    let schema = engine.stored_schema(table);
    let sql = format!(
        "SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
         WHERE nspname = {schema} AND relkind = 'r' AND relname LIKE '%mbc%'"
    );
    (sql, 0)
}

/// Pairs a prepared query's columns with the one row that holds the names of their types.
pub fn with_type_names(columns: Vec<PreparedColumn>, rows: &[Row]) -> Vec<(Column, String)> {
    let names = columns.into_iter().map(|column| Column::new(column.name));
    let types = rows.iter().flatten().map(|name| name.clone().unwrap_or_default());
    names.zip(types).collect()
}

impl CatalogQueries for Postgres {
    fn describe_relation(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
    ) -> EngineResult<Option<StoredRelation>> {
        describe_relation(self.engine(), session, table)
    }

    /// A name with no schema may be that of a temporary table.
    fn describe_any_relation(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
    ) -> EngineResult<Option<StoredRelation>> {
        match table.schema {
            Some(_) => describe_relation(self.engine(), session, table),
            None => describe_where(self.engine(), session, table, "pg_table_is_visible(pg_class.oid)"),
        }
    }

    /// The protocol reports lengths, but gives a domain as its base type. `pg_typeof` knows domains, but not lengths.
    fn describe_query(&self, session: &dyn CatalogSession, query: &str) -> EngineResult<Option<Vec<(Column, String)>>> {
        let Some(columns) = session.prepare(query)? else {
            return Ok(None);
        };
        if columns.is_empty() {
            return Ok(Some(Vec::new()));
        }

        let mut aliases = Vec::new();
        let mut type_names = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            let declared = format!("pg_typeof(c{index})::oid");
            let modifier = format!(
                "CASE {declared} WHEN {} THEN {} ELSE -1 END",
                column.type_oid, column.type_modifier
            );
            aliases.push(format!("c{index}"));
            type_names.push(format!("format_type({declared}, {modifier})"));
        }

        // The outer join yields one row of NULLs that have the query's types.
        let rows = session.rows(&format!(
            "SELECT {} FROM (SELECT) AS mbc_row LEFT JOIN ({query}) AS mbc_shape ({}) ON TRUE",
            type_names.join(", "),
            aliases.join(", ")
        ))?;
        Ok(Some(with_type_names(columns, &rows)))
    }

    fn find_bound_views(&self, session: &dyn CatalogSession, table: &TableName) -> EngineResult<Vec<BoundView>> {
        bound_views(self.engine(), session, table)
    }

    /// A script revokes by itself.
    fn find_grants(&self, _session: &dyn CatalogSession, _table: &TableName) -> EngineResult<Vec<Grant>> {
        Ok(Vec::new())
    }

    fn look_up_schema(&self, table: &TableName) -> String {
        look_up_schema(self.engine(), table)
    }

    fn scratch_tables(&self, table: &TableName) -> (String, usize) {
        scratch_tables(self.engine(), table)
    }

    /// The statement that publishes a table carries its policies over, so no look-up is needed.
    fn policies_lost(&self, _table: &TableName, _replacement: Replacement) -> Vec<String> {
        Vec::new()
    }

    fn attachments_at_risk(&self, session: &dyn CatalogSession, replaced: Replaced) -> EngineResult<Vec<Attachment>> {
        super::readiness::attachments_at_risk(self.engine(), session, replaced)
    }

    fn missing_rights(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
        needed_for: Use,
    ) -> EngineResult<Option<Vec<MissingRight>>> {
        super::readiness::missing_rights(self.engine(), session, table, needed_for).map(Some)
    }

    fn policy_statements(&self) -> &'static [StatementPattern] {
        const PATTERNS: &[StatementPattern] = &[StatementPattern::new("create", "create policy")];
        PATTERNS
    }

    fn must_drop_to_change_kind(&self) -> bool {
        true
    }
}
