//! How Postgres shapes, makes and replaces relations.

use super::Postgres;
use super::{block, grants, publish};
use crate::dialects::contracts;
use crate::dialects::dialect::{Creation, Dialect, Engine, Tables};
use crate::dialects::layout::{LayoutKeys, is_ordered_by};
use crate::dialects::standard;
use crate::sql::{
    Attached, Column, Description, EngineOptions, Grant, Index, Layout, Load, Publication, RelationKind, Role,
    Statement, TableName, Unlisted,
};

#[derive(Clone, Default)]
pub(super) struct Options {
    indexes: Vec<Index>,
    unlogged: bool,
}

/// The words that start the statement which makes a table.
pub(super) fn create_words(layout: &Layout) -> &'static str {
    if layout.options.get::<Options>().unlogged {
        "CREATE UNLOGGED TABLE"
    } else {
        "CREATE TABLE"
    }
}

fn create_index(engine: Engine, table: &str, index: &Index) -> Statement {
    let unique = if index.unique { "UNIQUE " } else { "" };
    let method = match &index.method {
        Some(method) => format!(" USING {}", engine.column(method)),
        None => String::new(),
    };
    let columns = engine.values(&index.columns);
    Statement::new(
        Role::Definition,
        format!("CREATE {unique}INDEX ON {table}{method} ({columns})"),
    )
}

/// The comment by which `publish.sql` tells the config's indexes from those made by hand.
fn mark_indexes(engine: Engine, table: &str) -> Statement {
    let body = format!(
        "DECLARE made regclass; BEGIN
    FOR made IN SELECT indexrelid FROM pg_index WHERE indrelid = {}::regclass LOOP
        EXECUTE format('COMMENT ON INDEX %s IS %L', made, 'From the indexes config.');
    END LOOP;
END",
        engine.string(table)
    );
    Statement::new(Role::Definition, block(&body)).with_note("Mark them, so that they go when the config drops them.")
}

impl Tables for Postgres {
    fn read_layout(&self, config: &mut LayoutKeys) -> Layout {
        let options = Options {
            indexes: config.indexes(self.engine()),
            unlogged: config.flag("unlogged").unwrap_or(false),
        };
        Layout {
            options: EngineOptions::new(options),
            ..Layout::default()
        }
    }

    fn suggest_layout(&self, layout: &Layout, event_time: &Column) -> Option<String> {
        let indexes = layout.options.get::<Options>().indexes;
        let leading_keys = indexes.iter().filter_map(|index| index.columns.first());
        if is_ordered_by(leading_keys, event_time) {
            return None;
        }
        Some(format!("indexes=[{{'columns': ['{}']}}]", event_time.lower_case()))
    }

    fn replaces_tables(&self, _layout: &Layout) -> bool {
        false
    }

    /// `IF NOT EXISTS` would demand the right to create schemas even where this one exists.
    fn create_schema(&self, table: &TableName) -> String {
        let engine = self.engine();
        let schema = engine.schema(&table.without_database()).unwrap_or_default();
        let literal = engine.string(&schema);
        block(&format!(
            "BEGIN IF to_regnamespace({literal}) IS NULL THEN CREATE SCHEMA {schema}; END IF; END"
        ))
    }

    fn create_view(&self, name: &str, _layout: &Layout, query: &str) -> String {
        standard::create_view(name, query)
    }

    fn create_table(&self, name: &TableName, layout: &Layout, select: &str, _creation: Creation) -> Vec<Statement> {
        let engine = self.engine();
        let table = engine.table(name);
        let create = format!("{} {table}", create_words(layout));

        let mut statements = match &layout.contract {
            Some(contract) => {
                let definitions = contracts::definitions(engine, name, &super::constraints::named_for(name, contract));
                vec![
                    Statement::new(Role::Definition, format!("{create} {definitions}")),
                    contracts::insert(engine, name, contract, select),
                ]
            }
            None => vec![Statement::new(Role::Load, format!("{create} AS {select}"))],
        };
        let indexes = layout.options.get::<Options>().indexes;
        for index in &indexes {
            statements.push(create_index(engine, &table, index));
        }
        if !indexes.is_empty() {
            statements.push(mark_indexes(engine, &table));
        }
        statements
    }

    fn ensure_table(&self, target: &str, like: &str) -> String {
        format!("CREATE TABLE IF NOT EXISTS {target} (LIKE {like})")
    }

    fn copy(&self, load: Load) -> Vec<Statement> {
        publish::copy(self.engine(), load)
    }

    fn publish(&self, load: Load, publication: Publication, attached: Attached) -> Vec<Statement> {
        let mut statements = publish::by_renaming(self.engine(), load, publication, attached);
        if load.layout.contract.is_some() && publication != Publication::Swap {
            statements.push(super::constraints::rename(self.engine(), load));
        }
        statements
    }

    fn reattach(&self) -> Option<Statement> {
        Some(publish::reattach())
    }

    fn grant(&self, on: &str, _kind: RelationKind, grant: &Grant) -> Vec<String> {
        standard::grants(self.engine(), on, grant)
    }

    fn revoke_unlisted(&self, on: &TableName, listed: &[Grant], unlisted: Unlisted) -> Option<Statement> {
        Some(grants::revoke_unlisted(self.engine(), on, listed, unlisted))
    }

    fn describe(&self, on: &str, kind: RelationKind, _layout: &Layout, descriptions: &[Description]) -> Vec<String> {
        standard::comments_on(self.engine(), on, kind, descriptions)
    }

    fn retype_in_place(&self, table: &TableName, column: &Column, data_type: &str) -> String {
        standard::retype_with_cast(self.engine(), table, column, data_type)
    }

    fn create_state_table(&self, table: &TableName, columns: &str) -> String {
        standard::create_state_table(self.engine(), table, columns)
    }

    fn delete_state_rows(&self, table: &TableName, _layout: &Layout, condition: &str) -> Vec<String> {
        standard::delete_state_rows(self.engine(), table, condition)
    }

    /// `IF NOT EXISTS` would wait for other runs' batches even where the index exists.
    fn index_ledger(&self, ledger: &TableName) -> Option<String> {
        const INDEXES: [(&str, &str); 3] = [
            ("rows", "(relation_name, recorded_at)"),
            ("summaries", "(relation_name, recorded_at) WHERE outcome = 'summary'"),
            ("formats", "(format_version) WHERE format_version > 1"),
        ];
        let engine = self.engine();

        let mut body = String::new();
        for (purpose, definition) in INDEXES {
            let index = TableName {
                identifier: format!("{}_{purpose}", ledger.identifier),
                ..ledger.clone()
            };
            body += &format!(
                "IF to_regclass({}) IS NULL THEN CREATE INDEX {} ON {} {definition}; END IF; ",
                engine.string(&engine.table(&index)),
                index.identifier,
                engine.table(ledger)
            );
        }
        Some(format!("DO {}", engine.string(&format!("BEGIN {body}END"))))
    }
}
