//! What installed packages lean on: hooks that need a run, `graph`, and the node that naming macros see.

use pretty_assertions::assert_eq;

use crate::support::Project;
use crate::{assert_has, compile};

fn with_recording_package() -> Project {
    Project::new(&[
        ("models/m.sql", "select 1 as id"),
        (
            "dbt_packages/recorder/dbt_project.yml",
            "name: recorder\non-run-start: \"{{ run_query('select 1') }}\"\non-run-end: 'select {{ results[0].status }}'",
        ),
        (
            "dbt_packages/recorder/models/runs.sql",
            "{{ config(post_hook=\"{{ run_query('select 2') }}\") }} select 1 as id",
        ),
    ])
}

#[test]
fn hooks_that_need_a_run_are_marked_and_block_nothing() {
    let project = with_recording_package();
    let outcome = project.compile("postgres", &[]);
    assert_eq!(
        outcome.findings(),
        [
            "warning needs-warehouse dbt_packages/recorder/models/runs.sql:1",
            "warning needs-warehouse dbt_packages/recorder/dbt_project.yml:2",
            "warning needs-warehouse dbt_packages/recorder/dbt_project.yml:3",
        ]
    );
    assert_eq!(outcome.code, 0);

    let printed = project.mbc(&["compile", "--dialect", "postgres"]).stdout;
    assert_eq!(printed.matches("-- MISSING (needs-warehouse)").count(), 3);
    assert_eq!(project.mbc(&["lint", "--dialect", "postgres"]).code, 0);
}

#[test]
fn a_packages_hooks_can_be_switched_off() {
    let project = with_recording_package();
    project.write("mbc.yml", "skip_package_hooks: [recorder]");
    assert_eq!(project.compile("postgres", &["-s", "m"]).findings(), [""; 0]);

    project.write("mbc.yml", "skip_package_hooks: [recoder]");
    let outcome = project.mbc(&["compile", "--dialect", "postgres"]);
    assert_eq!(outcome.code, 2);
    assert_has(&outcome.stderr, "did you mean `recorder`");
}

#[test]
fn graph_has_tests_and_exposures_however_little_is_selected() {
    let project = Project::new(&[
        ("models/other.sql", "select 1 as id"),
        (
            "models/other.yml",
            "models: [{name: other, columns: [{name: id, data_tests: [unique]}]}]",
        ),
        (
            "models/uses.yml",
            "exposures: [{name: board, depends_on: [\"ref('other')\"]}]",
        ),
        (
            "models/m.sql",
            "select 1 {% if execute %}/* {{ graph.nodes.values() | map(attribute='name') | sort | join(' ') }}
             {{ graph.exposures['exposure.shop.board'].depends_on.nodes }} */{% endif %}",
        ),
    ]);
    for arguments in [&[][..], &["-s", "m"], &["--gates"]] {
        assert_eq!(
            project.compile("postgres", arguments).select("m"),
            "select 1 /* m other unique_other_id ['model.shop.other'] */"
        );
    }
}

#[test]
fn a_search_of_the_graph_finds_what_a_walk_finds() {
    let searches = [
        ("nodes", "selectattr('name', 'equalto', model.name)", "m"),
        ("nodes", "selectattr('resource_type', '==', 'model')", "m other"),
        (
            "nodes",
            "selectattr('alias', 'eq', 'else') | selectattr('name', 'eq', 'other')",
            "other",
        ),
        (
            "nodes",
            "selectattr('resource_type', 'eq', 'test') | selectattr('name', 'eq', 'other')",
            "",
        ),
        (
            "nodes",
            "selectattr('attached_node', 'eq', 'model.shop.other')",
            "unique_other_id",
        ),
        (
            "nodes",
            "selectattr('resource_type', 'eq', 'model') | selectattr('version', 'eq', none)",
            "m other",
        ),
        (
            "nodes",
            "selectattr('name', 'ne', 'm') | selectattr('resource_type', 'eq', 'model')",
            "other",
        ),
        ("sources", "selectattr('source_name', 'equalto', 'app')", "a b"),
    ];
    for (section, filters, found) in searches {
        let names = |values: &str| format!("{{{{ {values} | {filters} | map(attribute='name') | join(' ') }}}}");
        let values = format!("graph.{section}.values()");
        let searched = names(&values);
        let walked = names(&format!("{values} | list"));
        let compiled = compile(&[
            ("models/other.sql", "{{ config(alias='else') }}select 1 as id"),
            (
                "models/other.yml",
                "models: [{name: other, columns: [{name: id, data_tests: [unique]}]}]\n\
                 sources: [{name: app, tables: [{name: a}, {name: b}]}, {name: web, tables: [{name: c}]}]",
            ),
            (
                "models/m.sql",
                &format!("select '{{% if execute %}}{searched};{walked}{{% endif %}}'"),
            ),
        ]);
        assert_eq!(compiled.select("m"), format!("select '{found};{found}'"), "{filters}");
    }
}

#[test]
fn a_search_of_the_graph_sees_a_node_that_the_template_has_changed() {
    let model = "select '{% if execute %}{% do graph.nodes['model.shop.m'].update({'name': 'new'}) -%}
        {{ graph.nodes.values() | selectattr('name', 'eq', 'new') | map(attribute='unique_id') | join }}{% endif %}'";
    assert_eq!(compile(&[("models/m.sql", model)]).select("m"), "select 'model.shop.m'");
}

/// Walking the project for each search would take the render past its limit of work.
#[test]
fn a_search_of_the_graph_does_not_walk_it() {
    let project = Project::new(&[(
        "models/m.sql",
        "{% set found = [] %}{% if execute %}{% for turn in range(20000) %}
         {%- do found.extend(graph.nodes.values() | selectattr('name', 'equalto', 'other_7')) %}
         {%- endfor %}{% endif %}select {{ found | length }}",
    )]);
    for number in 0..600 {
        project.write(&format!("models/other_{number}.sql"), "select 1");
    }
    assert_eq!(project.compile("postgres", &["-s", "m"]).select("m"), "select 20000");
}

#[test]
fn a_metric_has_the_shape_that_dbt_gives_it() {
    let properties = "
semantic_models: [{name: sales, model: ref('m'), measures: [{name: total}]}]
metrics:
  - {name: recent, filter: paid, type_params: {measure: total, cumulative_type_params: {window: 30 days}}}";
    let model = "select 1 {% if execute %}{% set metric = graph.metrics['metric.shop.recent'] %}
        /* {{ metric.type_params.measure.name }} {{ metric.type_params.cumulative_type_params.window }}
        {{ metric.type_params.expr }} {{ metric.filter }} {{ metric.depends_on.nodes }} */{% endif %}";
    assert_eq!(
        compile(&[("models/metrics.yml", properties), ("models/m.sql", model)]).select("m"),
        "select 1 /* total {'count': 30, 'granularity': 'day'} None \
         {'where_filters': [{'where_sql_template': 'paid'}]} ['semantic_model.shop.sales'] */"
    );
}

#[test]
fn each_naming_macro_sees_what_the_one_before_decided() {
    let macros = "{% macro generate_schema_name(custom, node) %}{{ node.name.split('__')[0] }}{% endmacro %}
        {% macro generate_alias_name(custom, node) %}{{ node.name.replace(node.schema ~ '__', '') }}{% endmacro %}";
    let outcome = compile(&[("macros/names.sql", macros), ("models/sales__orders.sql", "select 1")]);
    assert_eq!(outcome.model("sales__orders")["relation"], r#""sales"."orders""#);
}

#[test]
fn schemas_that_only_a_made_up_target_merges_do_not_clash() {
    let naming =
        "{% macro generate_schema_name(custom, node) %}{{ generate_schema_name_for_env(custom, node) }}{% endmacro %}";
    let project = Project::new(&[
        ("macros/names.sql", naming),
        ("models/a.sql", "{{ config(schema='sales', alias='orders') }} select 1"),
        ("models/b.sql", "{{ config(schema='stock', alias='orders') }} select 1"),
    ]);
    assert_eq!(project.mbc(&["lint", "--dialect", "postgres"]).code, 0);
    assert_eq!(project.compile("postgres", &[]).findings(), [""; 0]);

    let findings = project.compile("postgres", &["--target", "ci"]).findings();
    assert_eq!(findings[0], "error duplicate-relation models/a.sql:1");
}

#[test]
fn a_database_that_no_profile_gives_is_asked_for() {
    let sources = "sources:
  - {name: a, tables: [{name: t}], database: '{{ target.database.upper() }}'}
  - {name: b, tables: [{name: t}], database: '{{ target.database }}_raw'}";
    let project = Project::new(&[
        ("models/sources.yml", sources),
        (
            "models/m.sql",
            "select * from {{ source('a', 't') }}, {{ source('b', 't') }}",
        ),
        (
            "models/n.sql",
            "{{ config(materialized='incremental') }} select '{{ target.database.lower() }}' as place",
        ),
    ]);
    assert_eq!(
        project.compile("snowflake", &[]).findings(),
        [
            "warning template-warning models/sources.yml:2",
            "warning template-warning models/sources.yml:3",
            "error unset-variable models/n.sql:1",
        ]
    );
    assert_eq!(project.mbc(&["lint", "--dialect", "snowflake"]).code, 0);

    let outcome = project.compile("snowflake", &["--database", "dw"]);
    assert_eq!(outcome.select("m"), "select * from DW.a.t, dw_raw.b.t");
}

#[test]
fn what_mbc_lacks_of_dbts_context_is_an_error() {
    for (call, name) in [
        ("get_catalog(1, 2)", "get_catalog"),
        ("this.to_dict", "Relation.to_dict"),
    ] {
        let outcome = compile(&[("models/m.sql", &format!("select {{{{ {call} }}}}"))]);
        assert_eq!(
            outcome.error_in("m")["message"],
            format!("mbc does not provide dbt's `{name}`")
        );
    }
}
