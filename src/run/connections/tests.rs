//! Sessions on real engines, for what no command shows on its own.

use std::sync::Arc;

use pretty_assertions::assert_eq;

use super::{Pool, Session};
use crate::data::{Data, Map};
use crate::dialects::{Access, Driver};
use crate::project::{Invocation, Location, Options, Project};
use crate::source::Span;
use crate::sql::{
    BoundView, CheckKind, Column, Expression, Key, Layout, Load, Quoting, Role, Statement, Step, TableName, Violation,
};
use crate::warehouse::Warehouse;

const DUCKDB: &str = "type: duckdb";

fn on_postgres(adapter: &str) -> String {
    let port = std::env::var("MBC_TEST_POSTGRES_PORT").expect("run scripts/test");
    format!("type: {adapter}, host: 127.0.0.1, port: {port}, user: mbc, dbname: postgres")
}

/// A pool of one connection, for a target with the given keys.
fn pool(target: &str, read_only: bool) -> Arc<Pool> {
    Pool::open(&project(target), 1, read_only).unwrap()
}

fn project(target: &str) -> Project {
    let folder = tempfile::tempdir().unwrap();
    let profiles = format!("p: {{target: t, outputs: {{t: {{{target}}}}}}}");
    std::fs::write(folder.path().join("profiles.yml"), profiles).unwrap();
    std::fs::write(folder.path().join("dbt_project.yml"), "{name: p, profile: p}").unwrap();

    let invocation = Invocation {
        now: Default::default(),
        id: String::new(),
        vars: Data::map(Map::default(), &Span::detached("vars", "")),
        environment: std::env::vars().collect(),
        task: Default::default(),
        full_refresh: false,
        store_failures: false,
        is_dry_run: false,
        is_clock_pinned: false,
        select: Vec::new(),
        exclude: Vec::new(),
        target: None,
    };
    let options = Options {
        profile_directories: vec![folder.path().to_owned()],
        ..Options::default()
    };
    let project = Project::load(
        &Location::Directory(folder.path().to_owned()),
        &options,
        &Arc::new(invocation),
    );
    project.unwrap()
}

/// Makes a schema that no other test uses, and returns its name.
fn new_schema(session: &Session) -> String {
    let schema = format!("s{}", fastrand::u64(..));
    session.execute(&format!("create schema {schema}")).unwrap();
    schema
}

fn table(schema: &str, identifier: &str) -> TableName {
    TableName {
        database: None,
        schema: Some(schema.to_owned()),
        identifier: identifier.to_owned(),
        quoting: Quoting::all(true),
    }
}

fn assert_described_as_its_table(writer: &Session, reader: &Session, schema: &str, query: &str) {
    let described = reader.describe_query(query).unwrap();
    writer
        .execute(&format!(
            "create table {schema}.made as select * from ({query}) as q limit 0"
        ))
        .unwrap();
    let made = writer.describe(&table(schema, "made")).unwrap().unwrap();
    assert_eq!(described, Some(made.columns));
}

#[test]
#[ignore = "needs Postgres; run scripts/test"]
fn postgres_describes_a_query_with_lengths_and_domains_and_runs_none_of_it() {
    let writer = pool(&on_postgres("postgres"), false).session();
    let reader = pool(&on_postgres("postgres"), true).session();
    let s = new_schema(&writer);
    let setup = format!(
        "create domain {s}.code as varchar(3) not null; create type {s}.mood as enum ('glad');
         create table {s}.t (v varchar(7), n numeric(9, 2), c {s}.code, cs {s}.code[], m {s}.mood, b char(2)[], zero int);
         insert into {s}.t (c, zero) values ('a', 0)"
    );
    writer.execute(&setup).unwrap();

    let query =
        format!(r#"select *, v || '' as joined, 'x' as "Literal", null as nothing, 1 / zero as fails from {s}.t"#);
    assert_described_as_its_table(&writer, &reader, &s, &query);
}

#[test]
#[ignore = "needs Postgres; run scripts/test"]
fn redshifts_stand_in_describes_a_query() {
    let session = pool(&on_postgres("redshift"), false).session();
    let query = "select 'a'::varchar(7) as v, 1.5::numeric(9, 2) as n, now() as t";
    assert_described_as_its_table(&session, &session, &new_schema(&session), query);
}

#[test]
#[ignore = "needs DuckDB; run scripts/test"]
fn duckdb_describes_a_query() {
    let session = pool(DUCKDB, false).session();
    let query = "select 1.5 as n, [{'a': 1}] as l, null as nothing, error('ran') as fails from range(3)";
    assert_described_as_its_table(&session, &session, &new_schema(&session), query);
}

#[test]
#[ignore = "needs Postgres; run scripts/test"]
fn bound_views_are_the_direct_ones_with_the_columns_that_they_read() {
    let session = pool(&on_postgres("postgres"), false).session();
    let s = new_schema(&session);
    let setup = format!(
        "create table {s}.t (a int, b int, c int);
         create view {s}.counts as select count(*) from {s}.t;
         create view {s}.reads as select c from {s}.t where a > 0;
         create view {s}.indirect as select * from {s}.reads"
    );
    session.execute(&setup).unwrap();

    let view = |name: &str, columns: &[&str]| BoundView {
        schema: s.clone(),
        name: name.to_owned(),
        columns_read: columns.iter().map(Column::new).collect(),
    };
    let bound_to = |name| session.bound_views(&table(&s, name)).unwrap();
    assert_eq!(bound_to("t"), [view("counts", &[]), view("reads", &["a", "c"])]);
    assert_eq!(bound_to("reads"), [view("indirect", &["c"])]);
    assert_eq!(bound_to("missing"), []);
}

#[test]
#[ignore = "needs Postgres and DuckDB; run scripts/test"]
fn a_failed_check_is_named_even_if_a_secret_is_part_of_its_message() {
    for target in [on_postgres("postgres"), on_postgres("redshift"), DUCKDB.to_owned()] {
        let session = pool(&format!("{target}, password: mbc"), false).session();
        let s = new_schema(&session);
        session
            .execute(&format!("create table {s}.t as select cast(null as int) as id"))
            .unwrap();

        let failed_check = |stage: &str| {
            let stage = table(&s, stage);
            let key = Key {
                parts: vec![Expression::from(Column::new("id"))],
                ..Key::default()
            };
            let step = Step::Assert {
                load: Load {
                    target: &stage,
                    stage: &stage,
                    columns: None,
                    stored_order: None,
                    layout: &Layout::default(),
                },
                violation: Violation::NullKey(&key),
                message: "got a NULL key".to_owned(),
            };
            session
                .send(&session.pool.dialect.emit(&[step]))
                .unwrap_err()
                .failed_check
        };
        assert_eq!(failed_check("t"), Some(CheckKind::NullKey), "{target}");
        assert_eq!(failed_check("missing"), None, "{target}");
    }
}

#[test]
#[ignore = "needs Postgres and DuckDB; run scripts/test"]
fn a_projects_setting_ends_with_its_session_and_its_tables_do_not() {
    const SET: &str = "set timezone = 'Asia/Kathmandu'";
    let zone = |session: &Session| session.query("select current_setting('TimeZone')").unwrap().rows;

    for target in [on_postgres("postgres"), DUCKDB.to_owned()] {
        let pool = pool(&target, false);
        let schema = new_schema(&pool.session());
        let usual = zone(&pool.session());

        for role in [Some(Role::Hook), Some(Role::Header), None] {
            let session = pool.session();
            match role {
                Some(role) => assert!(session.send(&[Statement::new(role, SET)]).is_ok()),
                None => assert!(session.ask(SET).is_ok()),
            }
            assert_ne!(zone(&session), usual);
            drop(session);
            assert_eq!(zone(&pool.session()), usual, "{target}: {role:?}");
        }
        assert!(pool.session().schema_exists(&table(&schema, "any")), "{target}");
        assert!(!pool.session().schema_exists(&table("missing", "any")), "{target}");
    }
}

#[test]
fn databricks_driver_waits_for_compute_that_is_starting() {
    let project = project("type: databricks, host: 127.0.0.1, token: t");
    let plan = project
        .dialect()
        .connection_plan(&project.credentials().unwrap(), Access::ReadWrite);
    let Driver::Adbc(driver) = plan.unwrap().driver else {
        panic!("Databricks has an ADBC driver");
    };

    let mut options = driver.database_options.iter();
    let (_, count) = options
        .find(|(name, _)| name == "databricks.query.retry_count")
        .unwrap();
    assert!(count.parse::<u32>().unwrap() >= 4);
}
