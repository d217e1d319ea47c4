//! What surrounds the rules: waivers, levels, baselines, fixes, formats and changed files.

use std::io::Write;
use std::process::Stdio;

use pretty_assertions::assert_eq;

use crate::support::Project;
use crate::{lint, project};

const CONFIG: &str = "{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}\n";
const FROM: &str = "from {{ source('app', 'events') }}\n";

fn aged(before: &str, after: &str) -> String {
    format!("{CONFIG}{before}select id, now() - ts as age {after}\n{FROM}")
}

fn findings(sql: &str) -> Vec<String> {
    lint(&project(&[("models/m.sql", sql)]), &[]).findings()
}

#[test]
fn warnings_fail_and_hints_do_not() {
    assert_eq!(lint(&project(&[("models/m.sql", &aged("", ""))]), &[]).code, 1);
    let stamped = lint(
        &project(&[("models/m.sql", &format!("{CONFIG}select id, now() as loaded_at {FROM}"))]),
        &[],
    );
    assert_eq!(
        (stamped.code, stamped.findings()),
        (0, vec!["hint wall-clock models/m.sql:2".to_owned()])
    );
    assert!(stamped.json().get("models").is_none());
}

#[test]
fn compile_shows_lints_findings_as_warnings_and_goes_on() {
    let project = project(&[("models/m.sql", &format!("{CONFIG}select now() as id {FROM}"))]);
    let compiled = project.compile("duckdb", &[]);
    assert_eq!(compiled.code, 0);
    assert!(
        compiled
            .findings()
            .contains(&"warning wall-clock models/m.sql:2".to_owned())
    );
}

#[test]
fn waivers_cover_their_line_the_next_line_or_the_file() {
    assert_eq!(findings(&aged("", "-- mbc: ignore[wall-clock] a report")), [""; 0]);
    assert_eq!(
        findings(&aged("-- mbc: ignore[wall-clock] a report\n-- more words\n", "")),
        [""; 0]
    );
    assert_eq!(
        findings(&format!("{{# mbc: ignore-file[wall-clock] #}}\n{}", aged("", ""))),
        [""; 0]
    );
    assert_eq!(
        findings(&aged("", "-- mbc: ignore[wall-clock, random-value]")),
        ["warning unused-waiver models/m.sql:2"]
    );
    for unknown in ["-- mbc: ignore[wallclock]", "-- mbc: ignore"] {
        assert_eq!(
            findings(&aged("", unknown)),
            [
                "warning wall-clock models/m.sql:2",
                "warning unknown-waiver models/m.sql:2"
            ]
        );
    }
}

#[test]
fn no_waiver_or_level_makes_compile_accept_an_invalid_config() {
    let sql = "-- mbc: ignore-file[unknown-strategy]\n{{ config(materialized='incremental', incremental_strategy='mrege') }} select 1 as id";
    let project = project(&[
        ("models/m.sql", sql),
        ("mbc.yml", "dialect: duckdb\nrules: {unknown-strategy: off}"),
    ]);
    assert_eq!((lint(&project, &[]).code, project.compile("duckdb", &[]).code), (0, 1));
}

#[test]
fn levels_and_audit_columns_come_from_mbc_yml() {
    let project = project(&[("models/m.sql", &aged("", ""))]);
    for (setting, expected) in [
        ("rules: {wall-clock: error}", "error"),
        ("rules: {wall-clock: hint}", "hint"),
        ("audit_columns: [AGE]", "hint"),
    ] {
        project.write("mbc.yml", format!("dialect: duckdb\n{setting}"));
        assert!(
            lint(&project, &[])
                .findings()
                .contains(&format!("{expected} wall-clock models/m.sql:2")),
            "{setting}"
        );
    }
    project.write("mbc.yml", "dialect: duckdb\nrules:\n  wallclock: off");
    let refused = lint(&project, &[]);
    assert!(refused.code == 2 && refused.stderr.contains("mbc.yml:3") && refused.stderr.contains("`wall-clock`"));
}

#[test]
fn a_baseline_survives_line_shifts_and_accepts_nothing_new() {
    let project = project(&[("models/m.sql", &aged("", ""))]);
    assert_eq!(lint(&project, &["--baseline", "known.json"]).code, 2);
    assert_eq!(
        lint(&project, &["--baseline", "known.json", "--write-baseline"]).code,
        0
    );
    project.write("models/m.sql", aged("\n\n  ", ""));
    assert_eq!(lint(&project, &["--baseline", "known.json"]).code, 0);
    project.write("models/m.sql", aged("\n", "\n, now() - ts as other"));
    assert_eq!(
        lint(&project, &["--baseline", "known.json"]).findings(),
        ["warning wall-clock models/m.sql:4"]
    );
}

#[test]
fn a_baseline_of_the_first_release_still_accepts_its_findings() {
    let project = project(&[
        ("models/m.sql", &aged("", "")),
        ("known.json", include_str!("first_baseline.json")),
    ]);
    assert_eq!(lint(&project, &[]).code, 1);
    assert_eq!(lint(&project, &["--baseline", "known.json"]).code, 0);
}

#[test]
fn fix_appends_a_key_and_keeps_the_file_as_it_was_saved() {
    let saved = |order: &str| {
        let sql = format!(
            "\u{feff}{CONFIG}-- café\nselect id, lag(amount) over (order by {order} rows 1 preceding) as p\n{FROM}"
        );
        sql.replace('\n', "\r\n")
    };
    let project = project(&[("models/m.sql", &saved("ts desc"))]);
    let diff = project.mbc(&["lint", "--diff"]);
    assert!(
        diff.code == 1
            && diff
                .stdout
                .contains("+select id, lag(amount) over (order by ts desc, id rows")
    );
    assert_eq!(project.read("models/m.sql"), saved("ts desc"));
    assert_eq!(project.mbc(&["lint", "--fix"]).code, 0);
    assert_eq!(project.read("models/m.sql"), saved("ts desc, id"));
}

#[test]
fn a_macro_is_reported_once_with_its_call_and_its_definition() {
    let caller = format!("{CONFIG}select id,\n  {{{{ age('ts') }}}} as age {FROM}");
    let definition = "{% macro age(column) %}\n  now() - {{ column }}\n{% endmacro %}";
    let project = project(&[
        ("models/a.sql", &caller),
        ("models/b.sql", &caller),
        ("macros/age.sql", definition),
    ]);
    let linted = lint(&project, &[]);
    assert_eq!(linted.findings(), ["warning wall-clock models/a.sql:3"]);
    let related = &linted.json()["diagnostics"][0]["related"][0];
    assert_eq!(
        (
            related["path"].as_str(),
            related["line"].as_u64(),
            related["column"].as_u64()
        ),
        (Some("macros/age.sql"), Some(2), Some(3))
    );
    project.write(
        "macros/age.sql",
        definition.replace("}}\n", "}} {# mbc: ignore[wall-clock] #}\n"),
    );
    assert_eq!(lint(&project, &[]).code, 0);
}

#[test]
fn a_ref_into_another_project_blocks_no_commit() {
    let model = format!("{CONFIG}select id from {{{{ ref('finance', 'orders') }}}}");
    let project = project(&[
        ("models/m.sql", &model),
        ("dependencies.yml", "projects: [{name: finance}]"),
    ]);
    assert_eq!(lint(&project, &[]).code, 0);
    assert!(
        project
            .mbc(&["compile"])
            .stderr
            .contains("`finance` is another dbt project")
    );

    project.write("dependencies.yml", "projects: [{name: sales}]");
    assert_eq!(lint(&project, &[]).findings(), ["error unknown-ref models/m.sql:2"]);
}

#[test]
fn a_missing_package_is_said_once_and_the_rest_is_checked() {
    let packaged =
        format!("{CONFIG}select {{{{ dbt_utils.generate_surrogate_key(['user_id', 'random()']) }}}} as id {FROM}");
    let live = format!("{CONFIG}{{% set n = run_query('select 1') %}}\nselect id, random() as r {FROM}");
    let packages = "packages:\n  - package: dbt-labs/dbt_utils\n    version: 1.3.0";
    let project = project(&[
        ("models/a.sql", &packaged),
        ("models/b.sql", &packaged),
        ("models/c.sql", &live),
        ("packages.yml", packages),
    ]);
    let expected = [
        "error random-value models/a.sql:2",
        "error random-value models/b.sql:2",
        "warning random-value models/c.sql:3",
        "hint not-checked packages.yml:2",
    ];
    assert_eq!(lint(&project, &[]).findings(), expected);
}

#[test]
fn changed_files_find_their_projects_and_the_models_that_they_affect() {
    let repository = Project::bare();
    for name in ["one", "two"] {
        let write = |path: &str, text: &str| repository.write(&format!("{name}/{path}"), text);
        write("dbt_project.yml", "name: shop");
        write("mbc.yml", "dialect: duckdb");
        write("macros/inner.sql", "{% macro default__inner() %}random(){% endmacro %}");
        write(
            "macros/outer.sql",
            "{% macro outer() %}{{ adapter.dispatch('inner')() }}{% endmacro %}",
        );
        write(
            "models/by_macro.sql",
            &format!("{CONFIG}select 1 as id, {{{{ outer() }}}} as r"),
        );
        write("models/sources.yml", "sources: [{name: app, tables: [{name: events}]}]");
        write("models/by_source.sql", &aged("", ""));
        write("analyses/notes.sql", "select now()");
    }
    repository.write("migrations/001.sql", "create table t (id int)");
    repository.write("ci.yml", "on: push");
    let paths = |changed: &[&str]| {
        let printed = repository
            .mbc(&[&["lint", "--format", "concise"], changed].concat())
            .stdout;
        printed
            .lines()
            .map(|line| line.split(':').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        paths(&["one/macros/inner.sql", "two/models/sources.yml"]),
        ["one/models/by_macro.sql", "two/models/by_source.sql"]
    );
    assert_eq!(paths(&["one/dbt_project.yml"]).len(), 2);
    assert_eq!(
        repository
            .mbc(&["lint", "one/analyses/notes.sql", "migrations/001.sql", "ci.yml"])
            .code,
        0
    );
}

#[test]
fn stdin_stands_in_for_a_saved_or_a_new_file() {
    let project = project(&[("models/m.sql", &format!("{CONFIG}select id {FROM}"))]);
    for path in ["models/m.sql", "models/new.sql"] {
        let mut command = project.command(&["lint", "--format", "concise", "--stdin-filename", path]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(aged("", "").as_bytes()).unwrap();
        let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(
            printed.starts_with(&format!("{path}:2:12: warning[wall-clock]")),
            "{printed}"
        );
    }
}

#[test]
fn code_hosts_get_their_own_formats() {
    let project = project(&[("models/a, b.sql", &aged("", ""))]);
    let github = project.mbc(&["lint", "--format", "github"]).stdout;
    assert!(
        github.starts_with("::warning file=models/a%2C b.sql,line=2,col=12,title=mbc (wall-clock)::")
            && github.lines().count() == 1
    );
    let sarif = project.mbc(&["lint", "--format", "sarif"]).json();
    let (result, place) = (
        &sarif["runs"][0]["results"][0],
        &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"],
    );
    assert_eq!(
        (result["ruleId"].as_str(), result["level"].as_str()),
        (Some("wall-clock"), Some("warning"))
    );
    assert_eq!(
        (
            place["artifactLocation"]["uri"].as_str(),
            place["region"]["startLine"].as_u64()
        ),
        (Some("models/a%2C%20b.sql"), Some(2))
    );
}

#[test]
fn a_lone_file_is_not_blamed_for_what_only_a_project_declares() {
    let lone = Project::bare();
    let config = "materialized='incremental', incremental_strategy='microbatch', event_time='ts', batch_size='day', begin='2026-01-01'";
    lone.write(
        "m.sql",
        format!("{{{{ config({config}) }}}}\nselect id, ts, random() as r from {{{{ ref('events') }}}}"),
    );
    assert_eq!(
        lint(&lone, &["m.sql", "--dialect", "duckdb"]).findings(),
        ["warning random-value m.sql:2"]
    );
}

#[test]
fn a_changed_model_reaches_its_readers_however_they_name_it() {
    let reader = |input: &str| format!("{CONFIG}select id, random() as r from {{{{ {input} }}}}");
    let macros =
        "{% macro inner(n) %}{{ ref('u' ~ n) }}{% endmacro %}{% macro outer() %}{{ inner('p') }}{% endmacro %}";
    let project = project(&[
        ("dbt_project.yml", "name: shop\nvars: {input: \"{{ ref('up') }}\"}"),
        ("macros/m.sql", macros),
        (
            "macros/named.sql",
            "{% macro named(name) %}{{ ref(name) }}{% endmacro %}",
        ),
        (
            "macros/literal.sql",
            "{% macro default__literal() %}{{ ref('up') }}{% endmacro %}\
             {% macro literal() %}{{ adapter.dispatch('literal')() }}{% endmacro %}",
        ),
        ("models/up.sql", "select 1 as id"),
        ("models/view.sql", "select * from {{ ref('shop', 'up') }}"),
        (
            "models/table.sql",
            "{{ config(materialized='table') }} select * from {{ ref('up') }}",
        ),
        ("models/a.sql", &reader("ref( \"up\" )")),
        ("models/b.sql", &reader("ref('u' ~ 'p')")),
        ("models/c.sql", &reader("outer()")),
        ("models/d.sql", &reader("var('input')")),
        ("models/e.sql", &reader("ref('view')")),
        ("models/f.sql", &reader("ref(var('first', 'u') ~ 'p')")),
        ("models/g.sql", &reader("named('up')")),
        ("models/h.sql", &reader("literal()")),
        ("models/i.sql", &reader("ref('x' if false else 'up')")),
        ("models/past_a_table.sql", &reader("ref('table')")),
        ("models/unrelated.sql", &reader("source('app', 'events')")),
    ]);
    let expected =
        ["a", "b", "c", "d", "e", "f", "g", "h", "i"].map(|name| format!("warning random-value models/{name}.sql:2"));
    assert_eq!(lint(&project, &["models/up.sql"]).findings(), expected);
}

#[test]
fn one_changed_file_sees_the_yaml_of_its_inputs_and_no_other() {
    let sql = format!("{CONFIG}select id, lag(ts) over (order by k) as p from {{{{ ref('up-1') }}}}");
    let project = project(&[
        ("models/up-1.sql", "select * from {{ source('app', 'scans') }}"),
        (
            "models/up.yml",
            "models: [{name: up-1, columns: [{name: k, tests: [unique]}]}]",
        ),
        ("models/m.sql", &sql),
        ("models/broken.yml", "models: [{name: other"),
    ]);
    assert_eq!(lint(&project, &["models/m.sql"]).findings(), [""; 0]);
    assert_eq!(
        lint(&project, &["models/broken.yml"]).findings(),
        ["error invalid-yaml models/broken.yml:1"]
    );
    project.write("models/up.yml", "models: [{name: up-1}]");
    assert_eq!(
        lint(&project, &["models/m.sql"]).findings(),
        ["hint untied-window models/m.sql:2"]
    );
    project.write("models/broken.yml", "models: [{name: m");
    assert!(
        lint(&project, &["models/m.sql"])
            .findings()
            .contains(&"error invalid-yaml models/broken.yml:1".to_owned())
    );
}

#[test]
fn one_changed_file_sees_an_inputs_entry_however_its_name_is_written() {
    let sql = format!("{CONFIG}select id, lag(ts) over (order by k) as p from {{{{ ref('up') }}}}");
    let project = project(&[
        ("models/up.sql", "select * from {{ source('app', 'scans') }}"),
        ("models/m.sql", &sql),
    ]);
    for name in [
        "name: 'up'",
        "\"name\" : up",
        "name:\n      up",
        "name: # the input\n      up",
        "name: *input",
        "name: &own up",
        "name: !!str up",
        "name: >2-\n      up",
        "? name\n    : up",
        "? name # of the input\n    : up",
        "*key : up",
        "<<: {name: up}",
    ] {
        let entry = format!(
            "input: &input up\nkey: &key name\nmodels:\n  - {name}\n    columns: [{{name: k, tests: [unique]}}]"
        );
        project.write("models/up.yml", entry);
        assert_eq!(lint(&project, &["models/m.sql"]).findings(), [""; 0], "{name}");
    }
}

#[test]
fn one_changed_file_is_told_of_sources_that_lack_their_colon() {
    let project = project(&[
        ("models/m.sql", "select * from {{ source('shop', 'orders') }}"),
        (
            "models/shop.yml",
            "version: 2\nsources\n  - name: shop\n    tables: [{name: orders}]",
        ),
    ]);
    let findings = lint(&project, &["models/m.sql"]).findings();
    assert!(
        findings.contains(&"error invalid-yaml models/shop.yml:3".to_owned()),
        "{findings:?}"
    );
}

#[test]
fn a_finding_in_a_macro_is_at_the_mention_that_caused_it() {
    let definition = "{% macro body() %}
        select e.id, lag(e.ts) over (order by e.id) as a, (select max(id) from {{ source('app', 'events') }}) as b,
            lag(e.amount) over (order by e.ts) as c, old.total
        from (select * from {{ source('app', 'events') }} where id > (select coalesce(max(id), 0) from {{ this }})) as e
        left join {{ this }} as old on old.id = e.id
    {% endmacro %}";
    let caller = format!("{CONFIG}{{{{ body() }}}}");
    let project = project(&[
        ("models/a.sql", &caller),
        ("models/b.sql", &caller),
        ("macros/body.sql", definition),
    ]);
    let json = lint(&project, &[]).json();
    let found = json["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|found| found["rule"] == "self-reference" || found["rule"] == "untied-window");
    let written: Vec<String> = found
        .map(|found| format!("{} {}", found["rule"], found["related"][0]["line"]))
        .collect();
    assert_eq!(written, [r#""self-reference" 5"#, r#""untied-window" 3"#]);
}

#[test]
fn one_mistake_written_many_times_is_one_finding_that_shows_each_place() {
    let sql = "select id,
        lag(a) over (order by ts) as a,
        lead(b) over (order by ts) as b,
        lag(c) over (partition by id order by ts) as c,
        case when ts > now() then 1
            when ts > now() - interval 1 day then 2 end as age
        from {{ source('app', 'scans') }}";
    let json = lint(&project(&[("models/m.sql", &format!("{CONFIG}{sql}"))]), &[]).json();
    let lines = |found: &serde_json::Value| (found["line"].as_u64().unwrap(), found["related"][0]["line"].as_u64());
    let found: Vec<_> = json["diagnostics"].as_array().unwrap().iter().map(lines).collect();
    assert_eq!(found, [(3, Some(4)), (6, Some(7))]);
}

#[test]
fn each_copy_of_an_order_is_fixed() {
    let sql = "select id, lag(amount) over (order by ts) as a, lead(amount) over (order by ts) as b \
               from {{ source('app', 'events') }}";
    let project = project(&[("models/m.sql", &format!("{CONFIG}{sql}"))]);
    assert_eq!(lint(&project, &["--fix"]).findings(), [""; 0]);
    assert_eq!(project.read("models/m.sql").matches("order by ts, id").count(), 2);
}

#[test]
fn each_model_of_a_folder_is_blamed_for_its_own_missing_filter() {
    let all = "select id from {{ source('app', 'events') }}";
    let project = project(&[
        (
            "dbt_project.yml",
            "name: shop\nmodels: {+materialized: incremental, +incremental_strategy: append}",
        ),
        ("models/a.sql", all),
        ("models/b.sql", all),
        ("models/declared.sql", &format!("{all} where 1 = 0")),
        ("models/false.sql", &format!("{all} where id > 0 and false")),
        ("models/limited.sql", &format!("{all} limit 0")),
        ("models/true.sql", &format!("{all} where 1 = 1")),
    ]);
    let expected = ["a", "b", "true"].map(|name| format!("warning missing-incremental-filter models/{name}.sql:1"));
    assert_eq!(lint(&project, &[]).findings(), expected);
}
