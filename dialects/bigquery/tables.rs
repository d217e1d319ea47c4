//! How BigQuery shapes, makes and replaces relations.

use super::BigQuery;
use crate::dialects::catalog::CatalogSession;
use crate::dialects::contracts;
use crate::dialects::dialect::{Creation, Dialect, Engine, Tables};
use crate::dialects::errors::EngineError;
use crate::dialects::layout::{LayoutKeys, Loss, is_ordered_by};
use crate::dialects::standard;
use crate::sql::{
    Attached, Column, ConstraintKind, Contract, Description, EngineOptions, Grant, IntegerRange, Layout, Load,
    Publication, RelationKind, Role, Statement, TableName, Unlisted,
};

#[derive(Clone, Default)]
pub(super) struct Options {
    pub require_partition_filter: bool,
    partition_expiration_days: Option<u32>,
    hours_to_expiration: Option<u32>,
    keeps_change_history: bool,
    labels: Vec<(String, String)>,
    resource_tags: Vec<(String, String)>,
}

/// The option that puts a table under the customer's key, if the config names one.
pub(super) fn key_option(engine: Engine, layout: &Layout) -> Option<String> {
    Some(format!(
        "kms_key_name = {}",
        engine.string(layout.encryption_key.as_ref()?)
    ))
}

/// The same as a clause after a space. A copy or a clone is a new table, and must name its key as any other.
fn key_clause(engine: Engine, layout: &Layout) -> String {
    key_option(engine, layout).map_or(String::new(), |option| format!(" OPTIONS ({option})"))
}

fn read_labels(config: &mut LayoutKeys) -> Vec<(String, String)> {
    let mut labels = config.pairs("labels");
    if config.flag("labels_from_meta") == Some(true) {
        for (key, value) in config.pairs("meta") {
            if key != "mbc" && !labels.iter().any(|(own, _)| *own == key) {
                labels.push((key, value));
            }
        }
    }
    labels
}

/// The OPTIONS clause on a line of its own, or nothing if there are none.
fn options_clause(engine: Engine, layout: &Layout, kind: RelationKind) -> String {
    let options: Options = layout.options.get();
    let is_table = kind == RelationKind::Table;
    let mut settings = Vec::new();

    if is_table && !layout.partitions.is_empty() {
        if options.require_partition_filter {
            settings.push("require_partition_filter = TRUE".to_owned());
        }
        if let Some(days) = options.partition_expiration_days {
            settings.push(format!("partition_expiration_days = {days}"));
        }
    }
    if let Some(hours) = options.hours_to_expiration {
        settings.push(format!(
            "expiration_timestamp = TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL {hours} HOUR)"
        ));
    }
    if is_table {
        settings.extend(key_option(engine, layout));
    }
    if is_table && options.keeps_change_history {
        settings.push("enable_change_history = TRUE".to_owned());
    }
    for (name, pairs) in [("labels", &options.labels), ("tags", &options.resource_tags)] {
        let pair = |(key, value): &(String, String)| format!("({}, {})", engine.string(key), engine.string(value));
        let pairs: Vec<String> = pairs.iter().map(pair).collect();
        if !pairs.is_empty() {
            settings.push(format!("{name} = [{}]", pairs.join(", ")));
        }
    }

    if settings.is_empty() {
        return String::new();
    }
    format!("\nOPTIONS ({})", settings.join(", "))
}

impl Tables for BigQuery {
    fn read_layout(&self, config: &mut LayoutKeys) -> Layout {
        // No SQL statement sets a policy tag or authorizes a view.
        config.refuse_on_columns("policy_tags", Loss::Protection);
        config.refuse("grant_access_to", &[], Loss::ViewAccess);
        config.refuse("table_format", &["default"], Loss::Storage);
        for key in ["catalog_name", "catalog"] {
            config.refuse(key, &["info_schema"], Loss::Storage);
        }

        let cluster_by = config.expressions("cluster_by");
        let options = Options {
            require_partition_filter: config.flag("require_partition_filter").unwrap_or(false),
            partition_expiration_days: config.count("partition_expiration_days"),
            hours_to_expiration: config.count("hours_to_expiration"),
            keeps_change_history: config.flag("enable_change_history").unwrap_or(false),
            labels: read_labels(config),
            resource_tags: config.pairs("resource_tags"),
        };
        Layout {
            cluster_by,
            encryption_key: config.text("kms_key_name"),
            options: EngineOptions::new(options),
            ..Layout::default()
        }
    }

    fn suggest_layout(&self, layout: &Layout, event_time: &Column) -> Option<String> {
        if !layout.partitions.is_empty() || is_ordered_by(&layout.cluster_by, event_time) {
            return None;
        }
        let name = event_time.lower_case();
        Some(format!(
            "partition_by={{'field': '{name}', 'data_type': 'timestamp', 'granularity': 'day'}}"
        ))
    }

    fn replaces_tables(&self, _layout: &Layout) -> bool {
        true
    }

    fn create_schema(&self, table: &TableName) -> String {
        standard::create_schema(self.engine(), table)
    }

    fn create_view(&self, name: &str, layout: &Layout, query: &str) -> String {
        let options = options_clause(self.engine(), layout, RelationKind::View);
        format!("CREATE OR REPLACE VIEW {name}{options} AS {query}")
    }

    fn create_table(&self, name: &TableName, layout: &Layout, select: &str, creation: Creation) -> Vec<Statement> {
        let engine = self.engine();
        let contract = layout.contract.clone().map(with_unnamed_primary_key);
        let (definitions, select) = contracts::with_query(engine, name, contract.as_ref(), select);
        let mut head = format!("{} TABLE {}{definitions}", creation.verb(), engine.table(name));

        if let Some(partition) = layout.partitions.first() {
            let value = engine.partition_value(partition, "");
            head += &match partition.range {
                Some(IntegerRange { start, end, interval }) => {
                    format!("\nPARTITION BY RANGE_BUCKET({value}, GENERATE_ARRAY({start}, {end}, {interval}))")
                }
                None => format!("\nPARTITION BY {value}"),
            };
        }
        if !layout.cluster_by.is_empty() {
            head += &format!("\nCLUSTER BY {}", engine.values(&layout.cluster_by));
        }
        head += &options_clause(engine, layout, RelationKind::Table);

        vec![Statement::new(Role::Load, format!("{head} AS {select}"))]
    }

    fn ensure_table(&self, target: &str, like: &str) -> String {
        standard::ensure_table(target, like)
    }

    fn copy(&self, load: Load) -> Vec<Statement> {
        let engine = self.engine();
        let target = engine.table(load.target);
        let shadow = engine.table(load.stage);
        vec![Statement::new(
            Role::Definition,
            format!(
                "CREATE TABLE {shadow} CLONE {target}{}",
                key_clause(engine, load.layout)
            ),
        )]
    }

    /// By a copy, because a clone of a clone can go only three deep.
    fn publish(&self, load: Load, publication: Publication, _attached: Attached) -> Vec<Statement> {
        let engine = self.engine();
        let target = engine.table(load.target);
        let shadow = engine.table(load.stage);
        let create = standard::creation_for(publication).verb();
        let key = key_clause(engine, load.layout);
        vec![
            Statement::new(Role::Publication, format!("{create} TABLE {target} COPY {shadow}{key}")),
            Statement::new(Role::Publication, format!("DROP TABLE {shadow}")),
        ]
    }

    fn reattach(&self) -> Option<Statement> {
        None
    }

    fn grant(&self, on: &str, kind: RelationKind, grant: &Grant) -> Vec<String> {
        let engine = self.engine();
        let role = engine.quoted(&grant.privilege);
        let grantees: Vec<String> = grant.grantees.iter().map(|grantee| engine.string(grantee)).collect();
        vec![format!(
            "GRANT {role} ON {} {on} TO {}",
            standard::keyword(kind),
            grantees.join(", ")
        )]
    }

    fn revoke_unlisted(&self, _on: &TableName, _listed: &[Grant], _unlisted: Unlisted) -> Option<Statement> {
        None
    }

    /// One statement describes all the columns, since a table may be altered only five times in ten seconds.
    fn describe(&self, on: &str, kind: RelationKind, _layout: &Layout, descriptions: &[Description]) -> Vec<String> {
        let engine = self.engine();
        let alter = format!("ALTER {} {on}", standard::keyword(kind));

        let mut statements = Vec::new();
        let mut of_columns = Vec::new();
        for description in descriptions {
            let setting = format!("SET OPTIONS (description = {})", engine.string(&description.text));
            match &description.column {
                Some(column) => of_columns.push(format!("ALTER COLUMN {} {setting}", engine.column(column))),
                None => statements.push(format!("{alter} {setting}")),
            }
        }
        if !of_columns.is_empty() {
            statements.push(format!("{alter}\n    {}", of_columns.join(",\n    ")));
        }
        statements
    }

    /// The error is the same for other partitions and for other clustering columns.
    fn must_drop_to_rebuild(&self, _session: &dyn CatalogSession, _table: &TableName, error: &EngineError) -> bool {
        let signs = [
            "different partitioning spec",
            "Incompatible table partitioning specification",
        ];
        signs.iter().any(|sign| error.message.contains(sign))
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

/// BigQuery names a primary key itself.
fn with_unnamed_primary_key(mut contract: Contract) -> Contract {
    for constraint in contract.constraints_mut() {
        if constraint.kind == ConstraintKind::PrimaryKey {
            constraint.name = None;
        }
    }
    contract
}
