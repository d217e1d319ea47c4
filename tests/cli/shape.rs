//! What a project is made of, and the forms that its files take.

use pretty_assertions::assert_eq;
use serde_json::json;

use crate::support::Project;
use crate::{assert_has, compile, text};

#[test]
fn seeds_snapshots_and_python_models_are_referred_to_and_not_built() {
    let outcome = compile(&[
        ("seeds/rates.csv", "a,b\n1,2\n"),
        (
            "snapshots/s.sql",
            "{% snapshot history %}{{ config(target_schema='old') }}select 1{% endsnapshot %}",
        ),
        (
            "models/score.py",
            "def model(dbt, session):\n    dbt.config(alias='scores')\n    return dbt.ref('z')\n",
        ),
        (
            "models/m.sql",
            "select 1 from {{ ref('rates') }}, {{ ref('history') }}, {{ ref('score') }}",
        ),
        ("models/z.sql", "select 1"),
    ]);
    assert_eq!(
        outcome.select("m"),
        r#"select 1 from "main"."rates", "old"."history", "main"."scores""#
    );
    assert_eq!(outcome.compiled(), "z m");
}

#[test]
fn an_unpinned_ref_gets_the_latest_version() {
    let outcome = compile(&[
        (
            "models/p.yml",
            "models: [{name: a, latest_version: 1, versions: [{v: 1}, {v: 2, defined_in: next}]}]",
        ),
        ("models/a_v1.sql", "select 1"),
        ("models/next.sql", "select 2"),
        ("models/m.sql", "select 1 from {{ ref('a') }}, {{ ref('a', v=2) }}"),
    ]);
    assert_eq!(outcome.select("m"), r#"select 1 from "main"."a_v1", "main"."a_v2""#);
    assert_eq!(
        outcome.model("m")["depends_on"],
        json!(["model.shop.a.v1", "model.shop.a.v2"])
    );
}

#[test]
fn a_disabled_model_is_left_out_and_cannot_be_referred_to() {
    let outcome = compile(&[
        ("models/a.sql", "{{ config(enabled=false) }}{{ ref('gone') }}"),
        ("models/m.sql", "from {{ ref('a') }}"),
    ]);
    assert_eq!(outcome.findings(), ["error unknown-ref models/m.sql:1"]);
    assert_has(&text(&outcome.error_in("m")["message"]), "disabled");
}

#[test]
fn project_quoting_does_not_reach_sources() {
    let outcome = compile(&[
        (
            "dbt_project.yml",
            "name: shop\nquoting: {schema: false, identifier: false}",
        ),
        (
            "models/s.yml",
            "sources: [{name: raw, schema: \"{{ var('s', 'landing') }}\", tables: [{name: t, identifier: T1}]}]",
        ),
        ("models/m.sql", "select '{{ this }}' from {{ source('raw', 't') }}"),
    ]);
    assert_eq!(outcome.select("m"), r#"select 'main.m' from "landing"."T1""#);
}

#[test]
fn ignored_and_hidden_files_are_not_read() {
    let outcome = compile(&[
        (".dbtignore", "drafts/\n*_old.sql\n"),
        ("models/drafts/a.sql", "{{"),
        ("models/b_old.sql", "{{"),
        ("models/.#m.sql", "{{"),
        ("models/m.sql", "select 1"),
    ]);
    assert_eq!((outcome.code, outcome.compiled()), (0, "m".to_owned()));
}

#[test]
fn a_file_can_be_brought_back_from_an_ignored_folder() {
    let outcome = compile(&[
        (".dbtignore", "models/\n!models/kept/m.sql\n"),
        ("models/a.sql", "{{"),
        ("models/kept/m.sql", "select 1"),
    ]);
    assert_eq!((outcome.code, outcome.compiled()), (0, "m".to_owned()));
}

#[test]
fn yaml_may_have_anchors_merges_repeated_keys_or_nothing() {
    let properties = "shared: &shared {a: 1, b: 1}\nmodels:\n- name: m\n  config:\n    b: 2\n    <<: *shared\n    c: 1\n    c: 3\n  description: |\n    no line break";
    let outcome = compile(&[
        ("models/p.yaml", properties),
        ("models/empty.yml", ""),
        ("models/comment.yml", "# later\n---\n"),
        ("models/m.sql", "select 1"),
    ]);
    assert_eq!(
        (outcome.code, &outcome.model("m")["config"]),
        (0, &json!({"a": 1, "b": 2, "c": 3}))
    );
}

#[test]
fn files_saved_on_windows_give_the_same_output() {
    let files = [
        (
            "dbt_project.yml",
            "name: shop\nmodels:\n  +post-hook: |\n    select 1\n    from {{ this }}\n",
        ),
        ("macros/f.sql", "{% macro f() %}\n1 as a\n{% endmacro %}\n"),
        ("models/m.sql", "{{ config(materialized='table') }}\nselect {{ f() }}\n"),
        ("models/bad.sql", "select\n  {{ nothing() }}\n"),
    ];
    let windows = Project::bare();
    files
        .iter()
        .for_each(|(path, text)| windows.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    assert_eq!(windows.compile("duckdb", &[]).stdout, compile(&files).stdout);
}

#[test]
fn run_hooks_surround_the_models() {
    let project = "name: shop\non-run-start: \"select '{{ target.schema }}'\"\non-run-end: [select 2, '{{ \"\" }}']";
    let json = compile(&[("dbt_project.yml", project), ("models/m.sql", "select 1")]).json();
    assert_eq!(
        [&json["on_run_start"], &json["on_run_end"]],
        [&json!(["select 'main'"]), &json!(["select 2"])]
    );
}

#[test]
fn a_long_chain_of_models_compiles_in_order() {
    let project = Project::new(&[("models/m0.sql", "select 1 as a")]);
    for index in 1..500 {
        project.write(
            &format!("models/m{index}.sql"),
            format!("select * from {{{{ ref('m{}') }}}}", index - 1),
        );
    }
    let expected: Vec<String> = (0..500).map(|index| format!("m{index}")).collect();
    assert_eq!(
        project.compile("duckdb", &["-s", "+m499"]).compiled(),
        expected.join(" ")
    );
}

#[test]
fn with_no_profile_a_source_in_the_targets_database_has_none() {
    let sources =
        "sources: [{name: raw, database: '{% if true %}{{ target.database }}{% endif %}', tables: [{name: t}]}]";
    let outcome = compile(&[
        ("models/s.yml", sources),
        ("models/m.sql", "from {{ source('raw', 't') }}"),
    ]);
    assert_eq!(outcome.select("m"), r#"from "raw"."t""#);
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    let project = Project::new(&[
        ("models/own.sql", "select 1"),
        ("elsewhere/a/first.sql", "select 1"),
        ("elsewhere/b/second.sql", "select 1"),
        ("elsewhere/third.sql", "select 1"),
    ]);
    for (link, target) in [
        ("models/a", "../elsewhere/a"),
        ("models/linked.sql", "../elsewhere/third.sql"),
        ("models/broken.sql", "nothing"),
        ("models/again", "."),
        ("elsewhere/a/b", "../b"),
        ("elsewhere/b/a", "../a"),
    ] {
        std::os::unix::fs::symlink(target, project.path().join(link)).unwrap();
    }
    let listed = project.mbc(&["ls", "--dialect", "postgres", "--output", "path"]);
    let mut paths: Vec<&str> = listed.stdout.lines().collect();
    paths.sort_unstable();
    assert_eq!(
        paths,
        [
            "models/a/b/second.sql",
            "models/a/first.sql",
            "models/linked.sql",
            "models/own.sql"
        ]
    );
}
