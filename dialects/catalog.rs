//! What a run asks an engine about its relations. Each engine writes its own queries and reads their rows.

use super::readiness::{Attachment, MissingRight, Replaced, Use};
use super::{Dialect, EngineResult};
use crate::sql::lexer::Token;
use crate::sql::{BoundView, Column, Grant, RelationKind, Statement, TableName};
use crate::warehouse::StoredRelation;

/// One row of an answer, with each value as text.
pub type Row = Vec<Option<String>>;

/// A column of a prepared query, as Postgres's protocol reports it.
pub struct PreparedColumn {
    pub name: String,
    pub type_oid: u32,
    /// The type's length or precision, in the engine's own encoding.
    pub type_modifier: i32,
}

/// What an engine's protocol says of a relation, without a query.
pub enum LookUp {
    Found(StoredRelation),
    Absent,
    /// The protocol has no such request.
    NeedsQuery,
}

/// The connection through which a dialect asks its questions.
pub trait CatalogSession {
    fn rows(&self, sql: &str) -> EngineResult<Vec<Row>>;

    /// Like `rows`, but there are none if the engine says that the schema or the table does not exist.
    fn rows_if_present(&self, sql: &str) -> EngineResult<Vec<Row>>;

    /// A query's columns, without running it. `None` if the protocol does not number its types.
    fn prepare(&self, sql: &str) -> EngineResult<Option<Vec<PreparedColumn>>>;

    /// The names and types of the columns of a query that returns no rows. `None` if the protocol does not name types.
    fn result_types(&self, sql: &str) -> EngineResult<Option<Vec<(Column, String)>>>;

    /// A relation's kind and columns, where the protocol has a request of its own for them.
    fn stored_relation(&self, table: &TableName) -> EngineResult<LookUp>;

    /// The format of the tables in the target's database; see [`CatalogQueries::list_catalog_formats`].
    fn default_format(&self) -> Option<&str>;
}

/// How a relation is about to be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replacement {
    /// A view is defined anew.
    View,
    /// A table gives way to a shadow that began as a copy of it.
    Swap,
    /// A table gives way to one that was built from nothing.
    Rebuild,
}

/// The statements around a change that a table's indexes, or the foreign keys that point at it, would block.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detour {
    pub remove: Vec<Statement>,
    pub restore: Vec<Statement>,
}

/// A table or a view, as a listing of its schema shows it.
pub struct ListedRelation {
    /// As the catalog stores it.
    pub name: String,
    /// `None` if the listing does not tell.
    pub kind: Option<RelationKind>,
    /// False only if it is known to have no row access or masking policy.
    pub may_have_policy: bool,
}

pub trait CatalogQueries {
    /// A relation's kind and columns. `None` if it does not exist.
    fn describe_relation(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
    ) -> EngineResult<Option<StoredRelation>>;

    /// The same for a relation that a template asks about, which may be of a kind that mbc never builds.
    fn describe_any_relation(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
    ) -> EngineResult<Option<StoredRelation>> {
        self.describe_relation(session, table)
    }

    /// The columns alone, for an engine that tells them at less cost than the kind.
    fn describe_columns(
        &self,
        session: &dyn CatalogSession,
        table: &TableName,
    ) -> EngineResult<Option<Vec<(Column, String)>>> {
        Ok(self.describe_relation(session, table)?.map(|stored| stored.columns))
    }

    /// Every relation in a table's schema, which spares a run a look-up for each. `None` if they cannot all be listed.
    fn list_relations(
        &self,
        _session: &dyn CatalogSession,
        _table: &TableName,
    ) -> EngineResult<Option<Vec<ListedRelation>>> {
        Ok(None)
    }

    /// Whether `describe_query` is quicker than making an empty table of the query, describing that and dropping it.
    fn describes_queries_quickly(&self) -> bool {
        false
    }

    /// The columns of a query that returns no rows, with their types spelled as `describe_relation` would spell those
    /// of a table made from it. It must write nothing. `None` if the engine has no way.
    fn describe_query(&self, session: &dyn CatalogSession, query: &str) -> EngineResult<Option<Vec<(Column, String)>>>;

    /// A query for each database and the format of its tables, on an engine where the one decides the other.
    fn list_catalog_formats(&self) -> Option<&'static str> {
        None
    }

    /// The views that the engine has tied directly to a table or a view.
    fn find_bound_views(&self, session: &dyn CatalogSession, table: &TableName) -> EngineResult<Vec<BoundView>>;

    /// How to take a table's indexes out of the way while columns are dropped or retyped, within one transaction.
    /// One from the config goes with a `dropped` column. Most engines see to all that themselves.
    fn index_removal(
        &self,
        _session: &dyn CatalogSession,
        _table: &TableName,
        _dropped: &[&Column],
    ) -> EngineResult<Detour> {
        Ok(Detour::default())
    }

    /// The same for the foreign keys that point at a table while it is replaced. The run builds the `rebuilt` tables later.
    fn foreign_key_removal(
        &self,
        _session: &dyn CatalogSession,
        _table: &TableName,
        _rebuilt: &[TableName],
    ) -> EngineResult<Detour> {
        Ok(Detour::default())
    }

    /// The grants on a table that a `grants` config governs, each with one grantee. There are none where the engine's
    /// scripts revoke by themselves, and where mbc cannot list them.
    fn find_grants(&self, session: &dyn CatalogSession, table: &TableName) -> EngineResult<Vec<Grant>>;

    /// A query that returns a row if a table's schema exists, and otherwise no row or an error.
    fn look_up_schema(&self, table: &TableName) -> String;

    /// A query that lists at least mbc's scratch tables in a table's schema, and the position of their names in its
    /// rows.
    fn scratch_tables(&self, table: &TableName) -> (String, usize);

    /// Queries whose first column names each row access or masking policy that a replacement would drop.
    fn policies_lost(&self, table: &TableName, replacement: Replacement) -> Vec<String>;

    /// What else a replacement would lose, or refuse to lose.
    fn attachments_at_risk(&self, _session: &dyn CatalogSession, _replaced: Replaced) -> EngineResult<Vec<Attachment>> {
        Ok(Vec::new())
    }

    /// The rights that the connection's role lacks for some use of a relation. `None` if only trying would tell.
    fn missing_rights(
        &self,
        _session: &dyn CatalogSession,
        _table: &TableName,
        _needed_for: Use,
    ) -> EngineResult<Option<Vec<MissingRight>>> {
        Ok(None)
    }

    /// The statements that put a row access or masking policy on a relation.
    fn policy_statements(&self) -> &'static [StatementPattern];

    /// Whether a table must be dropped before a view can take its name, and a view before a table can.
    fn must_drop_to_change_kind(&self) -> bool;
}

/// A kind of statement, known by its first word and by a run of words anywhere after it.
pub struct StatementPattern {
    pub verb: &'static str,
    /// Words with one space between them.
    pub phrase: &'static str,
}

impl StatementPattern {
    pub(super) const fn new(verb: &'static str, phrase: &'static str) -> Self {
        Self { verb, phrase }
    }

    fn matches(&self, statement: &[Token]) -> bool {
        let words: Vec<&str> = self.phrase.split(' ').collect();
        let is_phrase = |tokens: &[Token]| tokens.iter().zip(&words).all(|(token, word)| token.is(word));

        // In a block, the statement follows a word that no semicolon ends.
        let mut tokens = statement.iter().skip_while(|token| token.is("begin"));
        tokens.next().is_some_and(|first| first.is(self.verb)) && statement.windows(words.len()).any(is_phrase)
    }
}

impl dyn Dialect {
    /// Whether a hook attaches or creates a row access or masking policy.
    pub fn attaches_policy(&self, hook_sql: &str) -> bool {
        let tokens: Vec<Token> = self.traits().syntax.code(hook_sql).collect();
        let patterns = self.policy_statements();
        tokens
            .split(|token| token.is(";"))
            .any(|statement| patterns.iter().any(|pattern| pattern.matches(statement)))
    }
}

/// One value of a row. A NULL is empty.
pub(super) fn cell(row: &Row, index: usize) -> String {
    row.get(index).cloned().flatten().unwrap_or_default()
}

/// Reads rows that start with a column's name and its type. A row with no name stands for no column.
pub(super) fn columns(rows: &[Row]) -> Vec<(Column, String)> {
    let columns = rows.iter().map(|row| (Column::new(cell(row, 0)), cell(row, 1)));
    columns.filter(|(column, _)| !column.0.is_empty()).collect()
}

/// Reads a grant from a row that has its privilege and its grantee at these positions.
pub(super) fn grant(row: &Row, privilege: usize, grantee: usize) -> Grant {
    Grant {
        privilege: cell(row, privilege),
        grantees: vec![cell(row, grantee)],
    }
}

/// The kind of relation for a catalog's word, such as `VIEW` or `BASE TABLE`.
pub(super) fn relation_kind(word: &str) -> RelationKind {
    if word == "VIEW" {
        RelationKind::View
    } else {
        RelationKind::Table
    }
}

/// Reads a listing whose rows have a relation's name, and perhaps its kind, at these positions.
pub(super) fn listed(rows: &[Row], name: usize, kind: Option<usize>) -> Vec<ListedRelation> {
    let relation = |row: &Row| ListedRelation {
        name: cell(row, name),
        kind: kind.map(|kind| relation_kind(&cell(row, kind))),
        may_have_policy: true,
    };
    rows.iter().map(relation).collect()
}

/// Reads rows of a column's name, its type, and the relation's kind as `INFORMATION_SCHEMA` words it.
pub(super) fn relation(rows: &[Row]) -> Option<StoredRelation> {
    Some(StoredRelation {
        kind: relation_kind(&cell(rows.first()?, 2)),
        columns: columns(rows),
    })
}

/// A query for the rows that [`relation`] reads. `data_type` and `condition` may refer to the column as `c` and to the
/// table as `t`. `prefix` is what comes before `INFORMATION_SCHEMA`, with its dot.
pub(super) fn information_schema_columns(prefix: &str, data_type: &str, condition: &str) -> String {
    format!(
        "SELECT c.column_name, {data_type}, t.table_type \
         FROM {prefix}INFORMATION_SCHEMA.COLUMNS AS c JOIN {prefix}INFORMATION_SCHEMA.TABLES AS t \
         ON t.table_catalog = c.table_catalog AND t.table_schema = c.table_schema AND t.table_name = c.table_name \
         WHERE {condition} ORDER BY c.ordinal_position"
    )
}

/// A listing for [`CatalogQueries::scratch_tables`]. `condition` picks the schema's rows of `t`.
pub(super) fn information_schema_scratch_tables(prefix: &str, condition: &str) -> (String, usize) {
    let sql = format!(
        "SELECT t.table_name FROM {prefix}INFORMATION_SCHEMA.TABLES AS t \
         WHERE {condition} AND lower(t.table_name) LIKE '%mbc%'"
    );
    (sql, 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialects::{EngineError, named};
    use crate::sql::Quoting;

    /// Describes every table as one of this type.
    struct Typed(&'static str);

    impl CatalogSession for Typed {
        fn rows(&self, _sql: &str) -> EngineResult<Vec<Row>> {
            Ok(vec![vec![Some("Type".to_owned()), Some(self.0.to_owned())]])
        }

        fn rows_if_present(&self, sql: &str) -> EngineResult<Vec<Row>> {
            self.rows(sql)
        }

        fn prepare(&self, _sql: &str) -> EngineResult<Option<Vec<PreparedColumn>>> {
            Ok(None)
        }

        fn result_types(&self, _sql: &str) -> EngineResult<Option<Vec<(Column, String)>>> {
            Ok(None)
        }

        fn stored_relation(&self, _table: &TableName) -> EngineResult<LookUp> {
            Ok(LookUp::NeedsQuery)
        }

        fn default_format(&self) -> Option<&str> {
            None
        }
    }

    #[test]
    fn a_table_is_dropped_for_a_rebuild_only_if_it_is_a_shallow_clone_or_has_another_layout() {
        let table = TableName {
            database: None,
            schema: None,
            identifier: "m".to_owned(),
            quoting: Quoting::all(false),
        };
        let other_layout = "Cannot replace a table with a different partitioning spec. Instead, DROP the table";
        let other_type = "[UPDATE_TABLE_TYPE] cannot change the type of a table";
        let cases = [
            ("bigquery", "", other_layout, true),
            ("bigquery", "", "Access Denied", false),
            ("databricks", "MANAGED_SHALLOW_CLONE", other_type, true),
            ("databricks", "MANAGED", other_type, false),
            ("databricks", "MANAGED_SHALLOW_CLONE", "[DIVIDE_BY_ZERO]", false),
        ];
        for (dialect, stored, message, drops) in cases {
            let dialect = named(dialect).unwrap();
            let verdict = dialect.must_drop_to_rebuild(&Typed(stored), &table, &EngineError::new(message));
            assert_eq!(verdict, drops, "{stored} {message}");
        }
    }

    #[test]
    fn only_a_statement_that_attaches_a_policy_counts() {
        let cases = [
            ("snowflake", "alter table t add row access policy p on (region)", true),
            (
                "snowflake",
                "select 1; ALTER VIEW v MODIFY COLUMN c SET MASKING POLICY m",
                true,
            ),
            ("snowflake", "alter table t modify column c unset masking policy", false),
            ("snowflake", "alter table t drop row access policy p", false),
            ("snowflake", "grant select on insurance_policies to role mask", false),
            (
                "snowflake",
                "alter table t set comment = 'set masking policy' -- add row access policy",
                false,
            ),
            ("redshift", "attach rls policy p on t to role r", true),
            ("redshift", "detach masking policy m on t (c) from public", false),
            (
                "bigquery",
                "create or replace row access policy p on t filter using (true)",
                true,
            ),
            ("bigquery", "drop row access policy p on t", false),
        ];
        for (dialect, sql, attaches) in cases {
            assert_eq!(named(dialect).unwrap().attaches_policy(sql), attaches, "{sql}");
        }
    }
}
