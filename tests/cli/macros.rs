//! Macros, packages, dispatch and overrides.

use pretty_assertions::assert_eq;

use crate::support::Project;
use crate::{assert_has, compile, text};

const KIT: [(&str, &str); 2] = [
    ("dbt_packages/kit/dbt_project.yml", "name: kit"),
    (
        "dbt_packages/kit/macros/f.sql",
        "{% macro f() %}{{ return(adapter.dispatch('f', 'kit')()) }}{% endmacro %}
         {% macro default__f() %}'default'{% endmacro %}
         {% macro postgres__f() %}'postgres'{% endmacro %}",
    ),
];

fn select(macros: &str, model: &str) -> String {
    compile(&[("macros/m.sql", macros), ("models/m.sql", model)]).select("m")
}

#[test]
fn return_ends_only_its_own_macro() {
    let macros = "{% macro inner() %}lost{{ return([1]) }}lost{% endmacro %}
                  {% macro outer() %}{% set l = inner() %}{% do l.append(2) %}{{ l | join(', ') }}{% endmacro %}";
    assert_eq!(select(macros, "select {{ outer() }}, 3"), "select 1, 2, 3");
}

#[test]
fn arguments_bind_as_in_python() {
    let macros = "{% macro f(a, b=a ~ 'x', c=none) %}{{ a }} {{ b }} {{ c }} {{ varargs }} {{ kwargs }}{% endmacro %}";
    assert_eq!(
        select(
            macros,
            "select 1 /* {{ f(1) }}; {{ f(*[1, none, 3, 4], **{'k': 5}) }} */"
        ),
        "select 1 /* 1 1x None () {}; 1 None 3 (4,) {'k': 5} */"
    );
}

#[test]
fn a_macro_changes_the_list_that_it_is_given() {
    let macros = "{% macro grow(l) %}{% do l.append(1) %}{% endmacro %}";
    assert_eq!(
        select(macros, "{% set l = [] %}{{ grow(l) }}{{ grow(l) }}select {{ l | sum }}"),
        "select 2"
    );
}

#[test]
fn a_call_block_sees_its_own_variables() {
    let macros = "{% macro twice() %}{{ caller(1) }}, {{ caller(2) }}{% endmacro %}";
    let model = "{% set p = 'c' %}select {% call(n) twice() %}{{ p }}{{ n }}{% endcall %}";
    assert_eq!(select(macros, model), "select c1, c2");
}

#[test]
fn dispatch_tries_the_adapter_then_its_parent_then_default() {
    let project = Project::new(&[KIT[0], KIT[1], ("models/m.sql", "select {{ kit.f() }}")]);
    let chosen = ["postgres", "redshift", "snowflake"].map(|dialect| project.compile(dialect, &[]).select("m"));
    assert_eq!(chosen, ["select 'postgres'", "select 'postgres'", "select 'default'"]);
}

#[test]
fn dispatch_follows_the_search_order() {
    let own = ("macros/f.sql", "{% macro default__f() %}'root'{% endmacro %}");
    let project = Project::new(&[KIT[0], KIT[1], own, ("models/m.sql", "select {{ kit.f() }}")]);
    assert_eq!(project.compile("postgres", &[]).select("m"), "select 'root'");
    project.write(
        "dbt_project.yml",
        "name: shop\ndispatch: [{macro_namespace: kit, search_order: [kit, shop]}]",
    );
    assert_eq!(project.compile("postgres", &[]).select("m"), "select 'postgres'");
}

#[test]
fn a_project_overrides_dbts_macros() {
    let macros = "{% macro duckdb__hash(field) %}sha1({{ field }}){% endmacro %}
        {% macro ref(name) %}{{ return(builtins.ref(name).include(schema=false)) }}{% endmacro %}
        {% macro is_incremental() %}{{ return(true) }}{% endmacro %}
        {% macro generate_schema_name(custom, node) %} {{ custom or 'plain' }} {% endmacro %}
        {% macro generate_alias_name(custom, node) %}t_{{ node.name }}{% endmacro %}";
    let model = "{{ config(schema='mart') }}select {{ dbt.hash('a') }}, {{ is_incremental() }} from {{ ref('a') }}";
    let outcome = compile(&[
        ("macros/m.sql", macros),
        ("models/a.sql", "select 1"),
        ("models/m.sql", model),
    ]);
    assert_eq!(outcome.select("m"), r#"select sha1(a), True from "t_a""#);
    assert_eq!(outcome.model("m")["relation"], r#""mart"."t_m""#);
    assert_eq!(outcome.model("m")["depends_on"][0], "model.shop.a");
}

#[test]
fn a_package_macro_needs_its_namespace() {
    let error = compile(&[KIT[0], KIT[1], ("models/m.sql", "select {{ f() }}")]).error_in("m");
    assert_has(&text(&error["help"]), "`kit.f`");
}

#[test]
fn a_local_package_is_read_where_it_lies() {
    let outcome = compile(&[
        ("packages.yml", "packages: [{local: vendor/kit}]"),
        ("vendor/kit/dbt_project.yml", "name: kit"),
        ("vendor/kit/models/days.sql", "select 1"),
        ("models/m.sql", "select * from {{ ref('kit', 'days') }}"),
    ]);
    assert_eq!(outcome.compiled(), "days m");
}

#[test]
fn a_missing_package_is_one_error() {
    let model = "select {{ dbt_utils.star(this) }}";
    let outcome = compile(&[
        (
            "packages.yml",
            "packages:\n  - package: dbt-labs/dbt_utils\n    version: 1.3.0",
        ),
        ("models/a.sql", model),
        ("models/b.sql", model),
        ("models/c.sql", "select 1"),
    ]);
    assert_eq!(outcome.findings(), ["error missing-package packages.yml:2"]);
    assert_has(&outcome.stdout, "dbt deps");
    assert_eq!(outcome.compiled(), "c");
}

#[test]
fn registering_external_models_does_nothing_unless_there_are_some() {
    let document = (
        "dbt_project.yml",
        "name: shop\non-run-start: '{{ register_upstream_external_models() }}'",
    );
    assert_eq!(compile(&[document, ("models/m.sql", "select 1")]).code, 0);
    let external = compile(&[
        document,
        ("models/m.sql", "{{ config(materialized='external') }} select 1"),
    ]);
    assert_has(&external.stdout, "cannot register the `external` model `m`");
}

#[test]
fn a_macro_with_no_arguments_gives_each_call_its_own_result() {
    let macros = "{% macro settings() %}{{ return(namespace(names=[var('first', 'a')], run=execute)) }}{% endmacro %}
        {% macro twice() %}{% set l = [] %}{{ return({'x': l, 'y': l}) }}{% endmacro %}
        {% macro own_name() %}{{ return(by_context()) }}{% endmacro %}
        {% macro by_context() %}{{ return(context['this'].identifier) }}{% endmacro %}
        {% macro zone() %}{{ target.zone }}{% endmacro %}";
    let model = "{% do settings().names.append('lost') %}{% set d = twice() %}{% set d = twice() %}{% do d.x.append(1) %}
        {%- set before = zone() %}{% do target.update({'zone': 'z'}) -%}
        select '{{ settings().names | join }} {{ settings().run }} {{ d.y }} {{ own_name() }} {{ before }}{{ zone() }}'";

    let compiled = compile(&[
        ("macros/m.sql", macros),
        ("models/m.sql", model),
        ("models/n.sql", model),
    ]);
    assert_eq!(compiled.select("m"), "select 'a True [1] m z'");
    assert_eq!(compiled.select("n"), "select 'a True [1] n z'");
}

/// Made anew at each call, the settings would take the render past its limit of work.
#[test]
fn settings_that_a_macro_builds_are_built_once() {
    let macros =
        "{% macro settings() %}{% set all = {} %}{% for n in range(3000) %}{% do all.update({n % 2: n}) %}{% endfor %}
        {{ return(all) }}{% endmacro %}";
    let model = "{% set found = [] %}{% for n in range(3000) %}{% do found.append(settings()[1]) %}{% endfor -%}
        select {{ found | sum }}";
    assert_eq!(select(macros, model), "select 8997000");
}

#[test]
fn a_repeated_call_tells_apart_arguments_that_python_takes_for_equal() {
    let macros = "{% macro show(value) %}{{ value }}{% endmacro %}";
    let calls = "{{ show(1) }} {{ show(true) }} {{ show(1.0) }} {{ show([1]) }} {{ show([true]) }} {{ show((1,)) }} \
                 {{ show(none) }} <{{ show(nothing) }}>";
    let printed = "1 True 1.0 [1] [True] (1,) None <>";
    assert_eq!(
        select(macros, &format!("select '{calls}; {calls}'")),
        format!("select '{printed}; {printed}'")
    );
}

#[test]
fn a_repeated_call_still_changes_and_returns_the_callers_own_list() {
    let macros = "{% macro grow(l) %}{% do l.append(2) %}{% endmacro %}
                  {% macro same(l) %}{{ return(l) }}{% endmacro %}";
    let model = "select '{% for turn in [1, 2] %}{% set l = [1] %}{% do same(l).append(3) %}{{ l }}
                 {%- set l = [1] %}{{ grow(l) }}{{ l }}{% endfor %}'";
    assert_eq!(select(macros, model), "select '[1, 3][1, 2][1, 3][1, 2]'");
}

#[test]
fn a_repeated_call_tells_one_list_from_two_equal_ones() {
    let macros = "{% macro same(a, b) %}{{ a is sameas b }}{% endmacro %}";
    let model = "{% set l = [1] %}select {{ same([1], [1]) }}, {{ same(l, l) }}";
    assert_eq!(select(macros, model), "select False, True");
}

#[test]
fn a_repeated_call_counts_against_the_limits_each_time() {
    let macros = "{% macro down(n) %}{{ return(down(n - 1) if n else 0) }}{% endmacro %}
                  {% macro spin(n) %}{% for turn in range(n) %}{% endfor %}{% endmacro %}";
    for (model, message) in [
        (
            "select {{ down(100) }}, {{ down(200) }}, {{ down(300) }}",
            "more than 250 deep",
        ),
        (
            "{% for turn in range(6000) %}{{ spin(100) }}{% endfor %}select 1",
            "calls and loop turns",
        ),
    ] {
        assert_has(
            &compile(&[("macros/m.sql", macros), ("models/m.sql", model)]).stdout,
            message,
        );
    }
}

#[test]
fn a_repeated_call_follows_the_render_that_makes_it() {
    let macros = "{% macro named(prefix) %}{{ adapter.dispatch('named')(prefix) }}{% endmacro %}
        {% macro default__named(prefix) %}{{ prefix }}{{ model.name }}{% endmacro %}
        {% macro mode(prefix) %}{{ prefix }}{{ adapter.dispatch('is_incremental', 'dbt')() }}{% endmacro %}
        {% macro input(name) %}{{ ref(name).identifier }}{% endmacro %}";
    let query = "select '{{ named('_') }} {{ mode('_') }} {{ input('up') }}' as a";
    let project = Project::new(&[
        ("macros/m.sql", macros),
        ("models/up.sql", "select 1 as a"),
        ("models/m.sql", query),
        (
            "models/n.sql",
            &format!("{{{{ config(materialized='incremental') }}}}{query}"),
        ),
    ]);

    let compiled = project.compile("postgres", &[]);
    assert_eq!(compiled.select("m"), "select '_m _False up' as a");
    assert_eq!(compiled.select("n"), "select '_n _True up' as a");
    let readers = project.mbc(&["ls", "--dialect", "postgres", "-s", "up+", "--output", "name"]);
    assert_eq!(readers.stdout, "m\nn\nup\n");
}

#[test]
fn a_macro_that_a_model_and_a_hook_both_call_sees_the_names_of_each() {
    let project = Project::new(&[
        (
            "dbt_project.yml",
            "name: shop\non-run-start: \"select '{{ has('this') }} {{ has('schemas') }}'\"",
        ),
        (
            "macros/m.sql",
            "{% macro has(name) %}{{ context[name] is defined }}{% endmacro %}",
        ),
        ("models/m.sql", "select '{{ has('schemas') }}' as a"),
    ]);
    let compiled = project.compile("postgres", &[]);
    assert_eq!(compiled.select("m"), "select 'False' as a");
    assert_has(&compiled.stdout, "`schemas` is known only when a run has ended");
}

#[test]
fn the_context_lists_its_macros() {
    let macros = "{% macro a_vars() %}1{% endmacro %}{% macro b_vars() %}2{% endmacro %}{% macro c() %}3{% endmacro %}";
    let model = "select 0{% for name in context.keys() if name.endswith('_vars') %}, {{ context[name]() }}{% endfor %}";
    assert_eq!(select(macros, model), "select 0, 1, 2");
}
