//! How Postgres gets new rows into a table.

use super::Postgres;
use super::block;
use crate::dialects::checks::{Assertion, EXAMPLES};
use crate::dialects::dialect::{Dialect, Engine, Loads, SessionScript};
use crate::dialects::keys::AllColumns;
use crate::dialects::standard::TargetName;
use crate::dialects::{keys, snapshots, standard};
use crate::sql::lexer::Token;
use crate::sql::{
    Column, Expression, Key, Layout, Load, Partition, Query, Role, RowSet, SessionSettings, Statement, TableName,
    Versions,
};
use crate::window::Zone;

impl Loads for Postgres {
    fn session(&self, _settings: &SessionSettings) -> SessionScript {
        SessionScript::default()
    }

    /// The level is stated because a lock keeps two loads apart only under READ COMMITTED.
    fn begin(&self, zone: Option<Zone>) -> Vec<Statement> {
        let mut statements = vec![Statement::new(Role::Begin, "BEGIN ISOLATION LEVEL READ COMMITTED")];
        if let Some(zone) = zone {
            let sql = format!("SET LOCAL TIME ZONE {}", self.engine().string(zone.name()));
            statements.push(Statement::new(Role::Session, sql));
        }
        statements
    }

    fn commit(&self) -> Vec<Statement> {
        vec![Statement::new(Role::Commit, "COMMIT")]
    }

    /// `SET LOCAL` ends with its transaction, and `begin` has just overridden any zone that the header set.
    fn with_preamble(&self, query: &Query, statements: Vec<Statement>) -> Vec<Statement> {
        let syntax = self.traits().syntax;
        let mut preamble = Vec::new();
        for sql in syntax.statements(query.header.as_deref().unwrap_or_default()) {
            let words: Vec<Token> = syntax.code(sql).collect();
            let has = |word: &str| words.iter().any(|token| token.is(word));
            let is_passing_set = words[0].is("set") && (has("local") || has("zone") || has("timezone"));
            if is_passing_set || (words[0].is("select") && has("set_config")) {
                preamble.push(Statement::new(Role::Session, sql));
            }
        }
        [preamble, statements].concat()
    }

    fn temporary(&self, name: TableName) -> TableName {
        name.unqualified()
    }

    fn create_temporary(&self, name: &str, _layout: &Layout, select: &str) -> Vec<Statement> {
        vec![Statement::new(
            Role::Stage,
            format!("CREATE TEMPORARY TABLE {name} AS {select}"),
        )]
    }

    fn assertion(&self, assertion: &Assertion) -> String {
        let engine = self.engine();
        let rows = assertion.rows(engine, 2);
        let message = assertion.message(engine, "mbc_examples");
        block(&format!(
            "DECLARE mbc_examples text; BEGIN\n    \
             SELECT string_agg(DISTINCT mbc_found::text, ', ') INTO mbc_examples FROM (\n        \
             {rows} LIMIT {EXAMPLES}\n    ) AS mbc_faults;\n    \
             IF mbc_examples IS NOT NULL THEN\n        RAISE EXCEPTION USING MESSAGE = {message};\n    END IF;\nEND"
        ))
    }

    fn shown(&self, value: &str) -> Option<String> {
        Some(self.groupable(value))
    }

    fn changes_rows(&self, _layout: &Layout) -> bool {
        true
    }

    fn scan_permit(&self, _layout: &Layout, _alias: &str) -> Option<String> {
        None
    }

    /// For IN, the planner reads a table of millions of rows sooner than use an index. ANY does use one, but without
    /// one it compares every pair of values. So the catalog decides which of the two runs.
    fn has_value_among(&self, table: &TableName, column: &str, values: &str) -> Vec<String> {
        let engine = self.engine();
        let by_hash = format!("({column}) IN ({values})");
        let tokens: Vec<Token> = self.traits().syntax.code(column).collect();
        let name = match tokens[..] {
            [token] if token.name() == Some(token.text) => engine.folded(token.text).0,
            [token] => token.name().unwrap_or_default().into(),
            _ => return vec![by_hash],
        };

        let is_indexed = format!(
            "EXISTS (SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])\n        \
             JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam\n        \
             WHERE indrelid = {}::regclass AND attname = {} AND amname = 'btree' AND indisvalid AND indpred IS NULL\n            \
             AND indcollation[0] = attcollation)",
            engine.string(&engine.table(table)),
            engine.string(&name)
        );
        vec![
            format!("{column} = ANY (ARRAY({values}))\n    AND {is_indexed}"),
            format!("{by_hash}\n    AND NOT {is_indexed}"),
        ]
    }

    /// `IS NOT DISTINCT FROM` is a nested loop, but arrays compare NULLs as equal and can be hashed.
    /// They must be of one type, which each side borrows from a NULL of the other's.
    fn null_safe_equal(&self, load: Load, part: &Expression, target: &str, source: &str) -> String {
        let engine = self.engine();
        let typed_null = |table: &TableName| engine.value(part, &format!("(NULL::{})", engine.table(table)));
        let source_null = typed_null(load.stage);
        let target_null = typed_null(load.target);
        format!("ARRAY[coalesce({target}, {source_null})]\n        = ARRAY[coalesce({target_null}, {source})]")
    }

    fn listed_partition(&self, _partition: &Partition, value: &str) -> String {
        value.to_owned()
    }

    fn replace(&self, load: Load, replaced: RowSet) -> Vec<Statement> {
        let engine = self.engine();
        let mut statements = Vec::new();
        if let RowSet::PartitionsOf(listing) = replaced {
            statements.extend(analyze_partitions(engine, load.layout, listing));
        }
        statements.extend(standard::delete_and_insert(engine, load, replaced, TargetName::Alias));
        statements
    }

    fn method(&self, _replaced: RowSet) -> &'static str {
        standard::DELETE_AND_INSERT
    }

    fn merge(&self, load: Load, key: &Key, updated: Option<&[Column]>) -> Vec<Statement> {
        keys::merge(self.engine(), load, key, updated, AllColumns::STAR)
    }

    fn merge_method(&self, _key: &Key, _updated: Option<&[Column]>) -> &'static str {
        standard::MERGE_ON_KEY
    }

    fn snapshot_time(&self, now: &str) -> String {
        format!("CAST({now} AS timestamp)")
    }

    fn version_id(&self, values: &[String]) -> String {
        format!("md5({})", snapshots::joined_as_text(values, "varchar"))
    }

    fn write_versions(&self, load: Load, versions: &Versions) -> Vec<Statement> {
        snapshots::update_and_insert(self.engine(), load, versions, TargetName::Alias)
    }
}

/// A new table has no statistics, so the planner would expect 200 partitions in it and read the whole target.
fn analyze_partitions(engine: Engine, layout: &Layout, listing: &TableName) -> Option<Statement> {
    let columns: Vec<Column> = layout
        .partitions
        .iter()
        .filter(|partition| partition.truncation().is_none())
        .filter_map(|partition| partition.value.as_column().cloned())
        .collect();
    if columns.is_empty() {
        return None;
    }

    let sql = format!("ANALYZE {} ({})", engine.table(listing), engine.columns(&columns, ""));
    Some(Statement::new(Role::Stage, sql).with_note("Count the partitions, so that an index can find their rows."))
}
