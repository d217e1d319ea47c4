//! A stored table's definition, from which it is made again where DuckDB cannot alter it.

use super::tables::catalog_rows;
use crate::dialects::catalog::{self, CatalogSession};
use crate::dialects::{Engine, EngineResult, standard};
use crate::sql::{Column, Description, RelationKind, Role, Statement, TableName};

pub(super) struct Definition {
    engine: Engine,
    table: TableName,
    /// The columns with their defaults, and the constraints, in brackets.
    pub body: String,
    comments: Vec<Description>,
}

impl Definition {
    pub fn of(engine: Engine, session: &dyn CatalogSession, table: &TableName) -> EngineResult<Self> {
        let of_table = catalog_rows(engine, "duckdb_tables", table);
        let of_columns = catalog_rows(engine, "duckdb_columns", table);
        let create = session.rows(&format!("SELECT sql {of_table}"))?;
        let create = create.first().map(|row| catalog::cell(row, 0)).unwrap_or_default();

        let comments = session.rows(&format!(
            "SELECT NULL, comment {of_table} AND comment IS NOT NULL \
             UNION ALL SELECT column_name, comment {of_columns} AND comment IS NOT NULL"
        ))?;
        let comments = comments.iter().map(|comment| Description {
            column: comment[0].as_ref().map(Column::new),
            text: catalog::cell(comment, 1),
        });

        Ok(Self {
            engine,
            table: table.clone(),
            body: bracketed_part(engine, &create),
            comments: comments.collect(),
        })
    }

    fn saved(&self) -> String {
        let saved = self.table.with_suffix("__mbc_saved", self.engine.traits().name_limit);
        self.engine.table(&saved.unqualified())
    }

    /// Keeps the table's rows, and drops it.
    pub fn set_aside(&self) -> Vec<Statement> {
        let name = self.engine.table(&self.table);
        definitions(vec![
            format!("CREATE TEMPORARY TABLE {} AS SELECT * FROM {name}", self.saved()),
            format!("DROP TABLE {name}"),
        ])
    }

    /// Makes it again with those rows and its comments, but with no index.
    pub fn put_back(&self) -> Vec<Statement> {
        let name = self.engine.table(&self.table);
        let saved = self.saved();
        let mut texts = vec![
            format!("CREATE TABLE {name} {}", self.body),
            format!("INSERT INTO {name} SELECT * FROM {saved}"),
            format!("DROP TABLE {saved}"),
        ];
        for comment in &self.comments {
            texts.push(standard::comment_on(self.engine, &name, RelationKind::Table, comment));
        }
        definitions(texts)
    }
}

fn definitions(texts: Vec<String>) -> Vec<Statement> {
    texts
        .into_iter()
        .map(|sql| Statement::new(Role::Definition, sql))
        .collect()
}

/// A stored definition from its first bracket on. The name before that lacks its database.
pub(super) fn bracketed_part(engine: Engine, definition: &str) -> String {
    let syntax = engine.traits().syntax;
    let bracket = syntax.code(definition).find(|token| token.is("("));
    syntax.unterminated(&definition[bracket.map_or(0, |token| token.start)..])
}
