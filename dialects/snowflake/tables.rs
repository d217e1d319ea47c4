//! How Snowflake shapes, makes and replaces relations.

use super::{Snowflake, TRAITS};
use crate::dialects::contracts;
use crate::dialects::dialect::{Creation, Dialect, Tables};
use crate::dialects::layout::{LayoutKeys, Loss, is_ordered_by};
use crate::dialects::standard;
use crate::sql::lexer::Token;
use crate::sql::{
    Attached, Column, Description, EngineOptions, Grant, Layout, Load, Publication, RelationKind, Role, Statement,
    TableName, Unlisted,
};

#[derive(Clone, Default)]
struct Options {
    /// Tables are transient unless the config says otherwise, as in dbt.
    permanent: bool,
    secure: bool,
    copies_tags: bool,
    /// The policy's name and its `ON (...)`, as SQL.
    row_access_policy: Option<String>,
    /// Names and values, as SQL.
    tags: Option<String>,
}

impl Options {
    /// The clauses that attach the policy and the tags, each after a space.
    fn safeguard_clauses(&self) -> String {
        let mut clauses = String::new();
        if let Some(policy) = &self.row_access_policy {
            clauses += &format!(" WITH ROW ACCESS POLICY {policy}");
        }
        if let Some(tags) = &self.tags {
            clauses += &format!(" WITH TAG ({tags})");
        }
        clauses
    }

    fn safeguard_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (sql, follower) in [(&self.row_access_policy, "on"), (&self.tags, "=")] {
            let tokens: Vec<Token> = TRAITS.syntax.code(sql.as_deref().unwrap_or_default()).collect();
            let named = tokens.windows(2).filter(|pair| pair[1].is(follower));
            names.extend(named.filter_map(|pair| pair[0].name().map(str::to_owned)));
        }
        names
    }

    /// What a new table keeps of the one that it replaces.
    fn kept_clauses(&self) -> &'static str {
        if self.copies_tags {
            " COPY GRANTS COPY TAGS"
        } else {
            " COPY GRANTS"
        }
    }
}

/// Automatic Clustering is suspended on a clone, and stays so when the clone takes the table's name.
fn resume_clustering(table: &str, layout: &Layout) -> Option<Statement> {
    if layout.cluster_by.is_empty() {
        return None;
    }
    Some(Statement::new(
        Role::Definition,
        format!("ALTER TABLE {table} RESUME RECLUSTER"),
    ))
}

fn table_kind(layout: &Layout) -> &'static str {
    if layout.options.get::<Options>().permanent {
        "TABLE"
    } else {
        "TRANSIENT TABLE"
    }
}

impl Tables for Snowflake {
    fn read_layout(&self, config: &mut LayoutKeys) -> Layout {
        config.refuse("table_format", &["default"], Loss::Storage);
        for key in ["catalog_name", "catalog"] {
            config.refuse(key, &["info_schema"], Loss::Storage);
        }

        let cluster_by = config.expressions("cluster_by");
        let options = Options {
            permanent: config.flag("transient") == Some(false),
            secure: config.flag("secure").unwrap_or(false),
            copies_tags: config.flag("copy_tags").unwrap_or(false),
            row_access_policy: config.text("row_access_policy"),
            tags: config.text("table_tag"),
        };
        Layout {
            cluster_by,
            safeguards: options.safeguard_names(),
            options: EngineOptions::new(options),
            ..Layout::default()
        }
    }

    fn suggest_layout(&self, layout: &Layout, event_time: &Column) -> Option<String> {
        if is_ordered_by(&layout.cluster_by, event_time) {
            return None;
        }
        Some(format!("cluster_by=['{}']", event_time.lower_case()))
    }

    fn replaces_tables(&self, _layout: &Layout) -> bool {
        true
    }

    fn create_schema(&self, table: &TableName) -> String {
        standard::create_schema(self.engine(), table)
    }

    fn create_view(&self, name: &str, layout: &Layout, query: &str) -> String {
        let options: Options = layout.options.get();
        let secure = if options.secure { "SECURE " } else { "" };
        let safeguards = options.safeguard_clauses();
        format!("CREATE OR REPLACE {secure}VIEW {name} COPY GRANTS{safeguards} AS {query}")
    }

    fn create_table(&self, name: &TableName, layout: &Layout, select: &str, creation: Creation) -> Vec<Statement> {
        let engine = self.engine();
        let options: Options = layout.options.get();
        let table = engine.table(name);

        let (definitions, select) = contracts::with_query(engine, name, layout.contract.as_ref(), select);
        let mut head = format!("{} {} {table}{definitions}", creation.verb(), table_kind(layout));
        if creation == Creation::OrReplace {
            head += options.kept_clauses();
        }
        head += &options.safeguard_clauses();
        if layout.cluster_by.is_empty() {
            return vec![Statement::new(Role::Load, format!("{head} AS {select}"))];
        }

        // A CREATE TABLE AS is documented to take CLUSTER BY only together with a list of columns.
        let keys = engine.values(&layout.cluster_by);
        let rows = if select.starts_with('(') {
            select
        } else {
            format!("({select})")
        };
        vec![
            Statement::new(
                Role::Load,
                format!("{head} AS SELECT * FROM {rows} AS mbc_unsorted\nORDER BY {keys}"),
            ),
            Statement::new(Role::Definition, format!("ALTER TABLE {table} CLUSTER BY ({keys})")),
        ]
    }

    fn ensure_table(&self, target: &str, like: &str) -> String {
        standard::ensure_table(target, like)
    }

    fn copy(&self, load: Load) -> Vec<Statement> {
        let engine = self.engine();
        let target = engine.table(load.target);
        let shadow = engine.table(load.stage);
        let sql = format!("CREATE {} {shadow} CLONE {target} COPY GRANTS", table_kind(load.layout));
        vec![Statement::new(Role::Definition, sql)]
    }

    fn publish(&self, load: Load, publication: Publication, _attached: Attached) -> Vec<Statement> {
        let engine = self.engine();
        let target = engine.table(load.target);
        let shadow = engine.table(load.stage);
        let from_clone = |replacement: String| {
            let mut statements = vec![Statement::new(Role::Publication, replacement)];
            statements.extend(resume_clustering(&target, load.layout));
            statements.push(Statement::new(Role::Publication, format!("DROP TABLE {shadow}")));
            statements
        };

        match publication {
            Publication::First => vec![Statement::new(
                Role::Publication,
                format!("ALTER TABLE {shadow} RENAME TO {target}"),
            )],
            // A swap would take the grants away with the old table.
            Publication::Rebuild if load.layout.safeguards.is_empty() => {
                standard::publish_by_copy(engine, load, publication)
            }
            // A query would read the shadow through its policies, and so miss rows or store masked values.
            Publication::Rebuild => {
                let kept = load.layout.options.get::<Options>().kept_clauses();
                from_clone(format!(
                    "CREATE OR REPLACE {} {target} CLONE {shadow}{kept}",
                    table_kind(load.layout)
                ))
            }
            Publication::Swap => from_clone(format!("ALTER TABLE {target} SWAP WITH {shadow}")),
        }
    }

    fn reattach(&self) -> Option<Statement> {
        None
    }

    fn grant(&self, on: &str, kind: RelationKind, grant: &Grant) -> Vec<String> {
        standard::grants(self.engine(), &format!("{} {on}", standard::keyword(kind)), grant)
    }

    fn revoke_unlisted(&self, _on: &TableName, _listed: &[Grant], _unlisted: Unlisted) -> Option<Statement> {
        None
    }

    fn describe(&self, on: &str, kind: RelationKind, _layout: &Layout, descriptions: &[Description]) -> Vec<String> {
        let engine = self.engine();
        let comment = |description: &Description| match &description.column {
            Some(column) if kind == RelationKind::View => {
                let text = engine.string(&description.text);
                format!("ALTER VIEW {on} ALTER COLUMN {} COMMENT {text}", engine.column(column))
            }
            _ => standard::comment_on(engine, on, kind, description),
        };
        descriptions.iter().map(comment).collect()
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
