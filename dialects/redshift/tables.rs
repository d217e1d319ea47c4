//! How Redshift shapes, makes and replaces relations.

use super::{Redshift, TRAITS};
use crate::data::Data;
use crate::diagnostic::Result;
use crate::dialects::contracts;
use crate::dialects::dialect::{Creation, Dialect, Engine, Tables};
use crate::dialects::layout::{self, ModelConfig};
use crate::dialects::layout::{LayoutKeys, is_ordered_by};
use crate::dialects::postgres::Postgres;
use crate::dialects::standard;
use crate::sql::{
    Attached, CheckKind, Column, Constraint, Description, EngineOptions, Expression, Grant, Layout, Load, Publication,
    RelationKind, Role, Statement, TableName, Unlisted,
};

#[derive(Clone, Default)]
struct Options {
    /// `all`, `even`, `auto` or a column.
    dist: Option<Column>,
    sort: Vec<Expression>,
    interleaved: bool,
    no_backup: bool,
    late_binding: bool,
}

fn read_dist(data: &Data, config: &dyn ModelConfig) -> Result<Option<Column>> {
    match layout::expressions(config, "dist", data)?.as_slice() {
        [] => Ok(None),
        [only] if only.as_column().is_some() => Ok(only.as_column().cloned()),
        _ => Err(data.expected("dist", "all, even, auto or one column's name")),
    }
}

fn is_interleaved(sort_type: &Data) -> Result<bool> {
    match sort_type.expect_text("sort_type")?.to_lowercase().as_str() {
        "compound" | "auto" => Ok(false),
        "interleaved" => Ok(true),
        _ => Err(sort_type.expected("sort_type", "compound or interleaved")),
    }
}

impl Tables for Redshift {
    fn read_layout(&self, config: &mut LayoutKeys) -> Layout {
        let mut options = Options {
            dist: config.read("dist", read_dist).flatten(),
            sort: config.expressions("sort"),
            interleaved: config
                .read("sort_type", |data, _| is_interleaved(data))
                .unwrap_or(false),
            no_backup: config.flag("backup") == Some(false),
            late_binding: config.flag("bind") == Some(false),
        };
        options
            .sort
            .retain(|key| !key.as_column().is_some_and(|name| name.is("auto")));
        Layout {
            options: EngineOptions::new(options),
            ..Layout::default()
        }
    }

    fn suggest_layout(&self, layout: &Layout, event_time: &Column) -> Option<String> {
        if is_ordered_by(&layout.options.get::<Options>().sort, event_time) {
            return None;
        }
        Some(format!("sort=['{}']", event_time.lower_case()))
    }

    fn replaces_tables(&self, _layout: &Layout) -> bool {
        false
    }

    fn create_schema(&self, table: &TableName) -> String {
        standard::create_schema(self.engine(), &table.without_database())
    }

    fn create_view(&self, name: &str, layout: &Layout, query: &str) -> String {
        let create = standard::create_view(name, query);
        if layout.options.get::<Options>().late_binding {
            format!("{create} WITH NO SCHEMA BINDING")
        } else {
            create
        }
    }

    fn create_table(&self, name: &TableName, layout: &Layout, select: &str, _creation: Creation) -> Vec<Statement> {
        let engine = self.engine();
        let options: Options = layout.options.get();

        let mut lines = vec![format!("CREATE TABLE {}", engine.table(name))];
        if let Some(contract) = &layout.contract {
            let declared = contract.keeping(|constraint| constraint.name.is_none() || !name.is_scratch());
            lines[0] += &format!(" {}", contracts::definitions(engine, name, &declared));
        }
        if options.no_backup {
            lines.push("BACKUP NO".to_owned());
        }
        match &options.dist {
            Some(style) if style.is("all") || style.is("even") => {
                lines.push(format!("DISTSTYLE {}", style.0.to_uppercase()))
            }
            Some(key) if !key.is("auto") => lines.push(format!("DISTSTYLE KEY DISTKEY ({})", engine.column(key))),
            Some(_) | None => {}
        }
        if !options.sort.is_empty() {
            let style = if options.interleaved { "INTERLEAVED" } else { "COMPOUND" };
            lines.push(format!("{style} SORTKEY ({})", engine.values(&options.sort)));
        }

        let create = lines.join("\n");
        match &layout.contract {
            Some(contract) => vec![
                Statement::new(Role::Definition, create),
                contracts::insert(engine, name, contract, select),
            ],
            None => vec![Statement::new(Role::Load, format!("{create} AS {select}"))],
        }
    }

    fn ensure_table(&self, target: &str, like: &str) -> String {
        Postgres.ensure_table(target, like)
    }

    fn copy(&self, load: Load) -> Vec<Statement> {
        let engine = self.engine();
        let target = engine.table(load.target);
        let shadow = engine.table(load.stage);
        let mut statements = vec![
            Statement::new(
                Role::Definition,
                format!("CREATE TABLE {shadow} (LIKE {target} INCLUDING DEFAULTS)"),
            ),
            Statement::new(Role::Definition, format!("INSERT INTO {shadow} SELECT * FROM {target}")),
        ];
        // LIKE copies no keys.
        statements.extend(add_keys(engine, load.stage, load.layout, |key| key.name.is_none()));
        statements
    }

    /// A script cannot move grants or views here, so it refuses to lose them: a check covers grants, and DROP fails
    /// while a view is bound to the old table.
    fn publish(&self, load: Load, publication: Publication, attached: Attached) -> Vec<Statement> {
        let engine = self.engine();
        // Two tables of a schema cannot have keys of one name, so a shadow has none of the named ones.
        let named_keys = add_keys(engine, load.target, load.layout, |key| key.name.is_some());
        if publication == Publication::First {
            return [vec![standard::rename(engine, load.stage, load.target)], named_keys].concat();
        }
        let target = engine.table(load.target);
        let shadow = engine.table(load.stage);

        let mut statements = Vec::new();
        for grant in attached.grants {
            for sql in self.grant(&shadow, RelationKind::Table, grant) {
                statements.push(Statement::new(Role::Publication, sql));
            }
        }
        if publication == Publication::Rebuild {
            statements.push(Statement::new(Role::Publication, self.ensure_table(&target, &shadow)));
        }
        if !attached.grants_come_later {
            statements.push(keep_grants(engine, load));
        }

        let retired = load.target.with_suffix("__mbc_old", TRAITS.name_limit);
        let drop = Statement::new(Role::Publication, format!("DROP TABLE {}", engine.table(&retired)));
        statements.push(standard::rename(engine, load.target, &retired));
        statements.push(standard::rename(engine, load.stage, load.target));
        statements.push(drop.with_note("This fails, and undoes the swap, while a view is bound to the old table."));
        statements.extend(named_keys);
        statements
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

    fn describe(&self, on: &str, kind: RelationKind, layout: &Layout, descriptions: &[Description]) -> Vec<String> {
        let mut descriptions = descriptions.to_vec();
        // The catalog has no columns for a late-binding view, so a comment on one is refused.
        if kind == RelationKind::View && layout.options.get::<Options>().late_binding {
            descriptions.retain(|description| description.column.is_none());
        }
        standard::comments_on(self.engine(), on, kind, &descriptions)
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

/// A check that the shadow has every grant that the table has.
fn keep_grants(engine: Engine, load: Load) -> Statement {
    let access_list = |table: &TableName| {
        let name = engine.string(&engine.table(&table.without_database()));
        format!("(SELECT coalesce(array_to_string(relacl, '|'), '') AS acl FROM pg_class WHERE oid = {name}::regclass)")
    };

    // The first entry of a list is its owner's, and each entry ends with `/` and its grantor.
    let search = format!(
        "FROM {} AS live,\n    {} AS shadow,\n    generate_series(2, 500) AS n\n\
         WHERE split_part(live.acl, '|', n) <> ''\n    \
         AND position('|' || split_part(split_part(live.acl, '|', n), '/', 1) || '/' IN '|' || shadow.acl) = 0",
        access_list(load.target),
        access_list(load.stage)
    );
    let problem = format!(
        "replacing {} would drop grants that its grants config does not list; list them there, give them in a post-hook, or revoke them",
        load.target.identifier
    );
    engine.check(CheckKind::ObjectLost, &search, &problem)
}

/// Adds some of the keys of a table's contract.
fn add_keys(engine: Engine, table: &TableName, layout: &Layout, is_wanted: fn(&Constraint) -> bool) -> Vec<Statement> {
    let mut statements = Vec::new();
    for constraint in layout
        .contract
        .iter()
        .flat_map(|contract| contracts::at_table_level(engine, contract))
    {
        let is_key = engine.traits().contracts.recorded.contains(&constraint.kind) || constraint.name.is_some();
        if is_key && is_wanted(&constraint) {
            let clause = contracts::clause(engine, table, &constraint);
            statements.push(Statement::new(
                Role::Definition,
                format!("ALTER TABLE {} ADD {clause}", engine.table(table)),
            ));
        }
    }
    statements
}
