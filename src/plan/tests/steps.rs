//! Where drops and changes of columns fall among a plan's steps.

use pretty_assertions::assert_eq;

use super::*;
use crate::dialects;
use crate::model::{OnSchemaChange, Strategy, TableSpec};
use crate::plan::{Alterations, Altered, Audience, ColumnsDiffer, Dependent, Hooks, Plan, Shape, Trim};
use crate::sql::{Column, ColumnChange, Key, Query, Quoting, RelationKind, Role, TableName};

fn name(identifier: &str) -> TableName {
    TableName {
        database: None,
        schema: None,
        identifier: identifier.to_owned(),
        quoting: Quoting::all(false),
    }
}

fn column(name: &str) -> Column {
    Column::new(name)
}

/// From text such as `id int, note text`.
fn columns(text: &str) -> Vec<(Column, String)> {
    let typed = text.split(", ").map(|each| each.split_once(' ').unwrap());
    typed
        .map(|(name, data_type)| (column(name), data_type.to_owned()))
        .collect()
}

fn shape(stored: &str, queried: &str) -> Shape {
    Shape {
        declared: None,
        stored: columns(stored),
        queried: columns(queried),
        dependents: Vec::new(),
    }
}

/// The plan of a model named `m`. An incremental one replaces rows by `id`.
fn plan(dialect: &str, materialization: Materialization, presence: Presence) -> Plan {
    let model = Model::new(materialization);
    let key = Key {
        parts: vec![column("id").into()],
        ..Key::default()
    };
    let strategy = if model.is_incremental() {
        Some(Strategy::DeleteInsert { key })
    } else {
        None
    };
    Plan {
        dialect: dialects::named(dialect).unwrap(),
        audience: Audience::Run,
        table: name("m"),
        materialization,
        work: due(&model, on(1), presence, &Past::default()),
        spec: TableSpec {
            strategy,
            ..TableSpec::default()
        },
        columns: None,
        alterations: Alterations::default(),
        session: model.session,
        grants: Vec::new(),
        revoked: Vec::new(),
        snapshot_clock: String::new(),
        hooks: Hooks::default(),
        gates: Vec::new(),
        header: None,
    }
}

fn increment(dialect: &str) -> Plan {
    plan(dialect, Materialization::Incremental, Presence::Present)
}

/// The whole script, with each definition as its SQL and each other statement as its role.
fn outline(plan: &Plan) -> Vec<String> {
    let query = Query {
        text: "q".to_owned(),
        ..Query::default()
    };
    let script = [
        plan.opening(&query),
        plan.early_alterations(),
        plan.batch(&query, None, Trim::Refuse, Altered::NotYet),
        plan.closing(),
    ];

    let mut lines = Vec::new();
    for statement in script.concat() {
        match statement.role {
            Role::Session | Role::SeedRows | Role::Ledger => {}
            Role::Definition => lines.push(statement.sql.lines().next().unwrap().to_owned()),
            Role::Check(_) => lines.push("Check".to_owned()),
            role => lines.push(format!("{role:?}")),
        }
    }
    lines.dedup();
    lines
}

fn synced(mut plan: Plan) -> Plan {
    let shape = shape("id int, OLD int", "id int, NEW_ONE int");
    plan.alterations = plan.reconcile(OnSchemaChange::SyncAllColumns, &shape).unwrap().0;
    plan
}

#[test]
fn columns_change_in_the_transaction_of_the_load() {
    let add = "ALTER TABLE m ADD COLUMN \"NEW_ONE\" int";
    let drop = "ALTER TABLE m DROP COLUMN \"OLD\"";
    let expected = ["Begin", "Stage", add, drop, "Check", "Clear", "Load", "Stage", "Commit"];
    assert_eq!(outline(&synced(increment("postgres"))), expected);
}

#[test]
fn a_column_is_dropped_only_after_the_checks_where_a_drop_cannot_be_undone() {
    let script = outline(&synced(increment("snowflake")));
    let add = "ALTER TABLE m ADD COLUMN new_one int";
    let drop = "ALTER TABLE m DROP COLUMN \"OLD\"";
    assert_eq!(script[..4], ["Stage", add, "Check", drop]);
}

#[test]
fn a_table_gives_way_to_a_view_only_once_the_engine_has_taken_the_query() {
    let view = |dialect| {
        outline(&plan(
            dialect,
            Materialization::View,
            Presence::OtherKind(RelationKind::Table),
        ))
    };
    assert_eq!(
        view("postgres"),
        [
            "Begin",
            "DROP TABLE IF EXISTS m",
            "CREATE OR REPLACE VIEW m AS (",
            "Commit"
        ]
    );
    assert_eq!(
        view("bigquery"),
        [
            "CREATE OR REPLACE VIEW m__mbc_trial AS (",
            "Stage",
            "DROP TABLE IF EXISTS m",
            "CREATE OR REPLACE VIEW m AS ("
        ]
    );
}

#[test]
fn a_view_gives_way_to_a_table_that_is_built_already() {
    let script = outline(&plan(
        "snowflake",
        Materialization::Table,
        Presence::OtherKind(RelationKind::View),
    ));
    assert_eq!(
        script[script.len() - 3..],
        ["Load", "DROP VIEW IF EXISTS m", "Publication"]
    );
}

#[test]
fn each_policy_lets_its_own_differences_through() {
    let plan = increment("postgres");
    let wider = shape("id int, n int", "id int, n bigint, note text");
    let add = ColumnChange::Add {
        column: column("note"),
        data_type: "text".to_owned(),
    };
    let retype = ColumnChange::Retype {
        column: column("n"),
        data_type: "bigint".to_owned(),
    };
    let changes = |policy| {
        plan.reconcile(policy, &wider)
            .map(|(alterations, loaded)| (alterations.required, loaded.len()))
    };

    assert_eq!(changes(OnSchemaChange::Ignore), Ok((vec![], 2)));
    assert_eq!(changes(OnSchemaChange::AppendNewColumns), Ok((vec![add.clone()], 3)));
    assert_eq!(changes(OnSchemaChange::SyncAllColumns), Ok((vec![add, retype], 3)));
    let differ = ColumnsDiffer {
        added: vec![column("note")],
        removed: vec![],
        retyped: vec![column("n")],
    };
    assert_eq!(changes(OnSchemaChange::Fail), Err(differ));

    let narrower = plan.reconcile(OnSchemaChange::Ignore, &shape("id int, n int", "id int"));
    assert_eq!(narrower.unwrap_err().removed, [column("n")]);
}

#[test]
fn a_change_of_type_that_was_cut_off_is_undone_or_finished() {
    let plan = increment("redshift");
    let repair = |stored| {
        plan.reconcile(OnSchemaChange::Ignore, &shape(stored, "n bigint"))
            .unwrap()
            .0
            .harmless
    };

    assert_eq!(
        repair("n int, n__mbc_new bigint"),
        [ColumnChange::Drop {
            column: column("n__mbc_new")
        }]
    );
    assert_eq!(
        repair("n__mbc_new bigint"),
        [ColumnChange::Rename {
            from: column("n__mbc_new"),
            to: column("n")
        }]
    );
}

#[test]
fn only_views_that_the_run_builds_later_give_way_to_a_new_table() {
    let view = |view: &str| Dependent {
        columns_read: vec![column("id")],
        droppable: Some(vec![name("outer"), name(view)]),
    };
    let mut dependents = vec![view("a"), view("b")];
    let way = |dialect, dependents: &[Dependent]| {
        let views = plan(dialect, Materialization::Table, Presence::Present).make_way_for_table(dependents);
        (views.blocking_views, views.expendable_views)
    };

    assert_eq!(way("postgres", &dependents), (vec![], vec![name("a"), name("b")]));
    assert_eq!(
        way("redshift", &dependents),
        (vec![name("outer"), name("a"), name("b")], vec![])
    );

    dependents[1].droppable = None;
    assert_eq!(way("postgres", &dependents), (vec![], vec![name("a")]));
    assert_eq!(way("redshift", &dependents), (vec![], vec![]));
}

#[test]
fn a_table_that_cannot_be_replaced_is_dropped_only_once_its_successor_is_built() {
    let mut plan = plan("bigquery", Materialization::Table, Presence::Present);
    plan.alterations.drops_table = true;

    let script = outline(&plan);
    let position = |line: &str| script.iter().position(|found| found == line).expect(line);
    assert!(position("Load") < position("DROP TABLE IF EXISTS m"), "{script:?}");
    assert!(
        position("DROP TABLE IF EXISTS m") < position("Publication"),
        "{script:?}"
    );
}

#[test]
fn bigquery_changes_any_number_of_columns_within_its_rate_of_updates() {
    let many =
        |prefix: &str, data_type: &str| Vec::from_iter((0..6).map(|n| format!("{prefix}{n} {data_type}"))).join(", ");
    let stored = format!("id int64, {}, {}", many("old", "int64"), many("kept", "int64"));
    let queried = format!("id int64, {}, {}", many("added", "int64"), many("kept", "string"));

    let mut plan = increment("bigquery");
    plan.alterations = plan
        .reconcile(OnSchemaChange::SyncAllColumns, &shape(&stored, &queried))
        .unwrap()
        .0;
    let script = outline(&plan);
    let updates = script.iter().filter(|line| line.starts_with("ALTER TABLE m "));
    assert!((1..=5).contains(&updates.count()), "{script:?}");
}
