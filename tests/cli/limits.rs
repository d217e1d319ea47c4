//! Input past a limit is refused, and the other models still compile.

use pretty_assertions::assert_eq;

use crate::support::Project;
use crate::{assert_has, compile, text};

#[track_caller]
fn assert_refused(template: &str, message: &str) {
    let outcome = compile(&[("models/m.sql", template), ("models/other.sql", "select 1")]);
    let (error, start) = (outcome.error_in("m"), &template[..template.len().min(200)]);
    assert_eq!(
        (text(&error["rule"]), text(&error["path"])),
        ("limit-exceeded".into(), "models/m.sql".into()),
        "{start}: {error}"
    );
    assert_has(&text(&error["message"]), message);
    assert_eq!(outcome.compiled(), "other");
}

/// Sets `ns.x` to an expression of itself, many times.
fn repeated(start: &str, step: &str) -> String {
    format!(
        "{{% set ns = namespace(x={start}) %}}{{% for i in range(99999) %}}{{% set ns.x = {step} %}}{{% endfor %}}{{{{ ns.x }}}}"
    )
}

#[test]
fn endless_recursion() {
    assert_refused("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "250 deep");
    assert_refused("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion");
    let outcome = compile(&[
        ("dbt_project.yml", "name: shop\nvars: {a: \"{{ var('a') }}\"}"),
        ("models/m.sql", "{{ var('a') }}"),
    ]);
    assert_eq!(outcome.error_in("m")["rule"], "limit-exceeded");
}

#[test]
fn endless_loops() {
    assert_refused(
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "loop turns",
    );
}

#[test]
fn work_is_counted_across_macros() {
    let template = "{% macro f(text) %}{% do text | upper %}{% endmacro %}{% set text = 'x' * 9000000 %}\
                    {% for i in range(99999) %}{{ f(text) }}{% endfor %}";
    assert_refused(template, "units of work");
}

#[test]
fn long_text() {
    assert_refused(&repeated("'x'", "ns.x ~ ns.x"), "MiB of text");
    for expression in [
        "'x' * 999999999999",
        "'x'.ljust(999999999999)",
        "'x' | center(999999999999)",
        "'x' | indent(999999999999, true)",
        "'%999999999999d' % 1",
        "'%999999999999d' | format(1)",
        "'{:999999999999}'.format(1)",
        "('{0}' * 9999).format('x' * 999999)",
        "('x' * 9999).replace('x', 'y' * 999999)",
        "modules.re.sub('.+', '\\\\g<0>' * 9999, 'x' * 99999)",
        "('a ' * 9999) | wordwrap(1, wrapstring='x' * 99999)",
        "['x' * 999999] * 9999",
    ] {
        assert_refused(&format!("{{{{ {expression} }}}}"), "MiB of text");
    }
}

#[test]
fn long_lists() {
    assert_refused("{{ [1] * 999999999999 }}", "items");
    assert_refused("{{ modules.itertools.product(range(9999), range(9999)) }}", "items");
    assert_refused("{{ ('x' * 2000000) | list | length }}", "items");
    assert_refused("{{ [1] | slice(999999999999) }}", "units of work");
    assert_refused("{{ [1] | batch(999999999999, 0) }}", "units of work");
}

#[test]
fn values_nested_in_a_loop() {
    for step in [
        "[ns.x]",
        "(ns.x,)",
        "{'k': ns.x}",
        "namespace(x=ns.x)",
        "ns.x | batch(1)",
        "ns",
    ] {
        assert_refused(&repeated("[1]", step), "levels deep");
    }
}

#[test]
fn a_list_that_holds_itself_cannot_be_walked() {
    for usage in [
        "l",
        "l ~ ''",
        "l == [l]",
        "l in [[l]]",
        "l | string",
        "tojson(l)",
        "{l: 1}",
        "{}[l]",
        "l.sort()",
        "'%s' % l",
        "l is eq l",
    ] {
        assert_refused(
            &format!("{{% set l = [] %}}{{% do l.append(l) %}}{{{{ {usage} }}}}"),
            "holds itself",
        );
    }
}

#[test]
fn lists_linked_end_to_end() {
    let link = format!("{}next{}", "(".repeat(60), ",)".repeat(60));
    let turn = format!("{{% set next = [] %}}{{% do ns.last.append({link}) %}}{{% set ns.last = next %}}");
    let start = "{% set first = [] %}{% set ns = namespace(last=first) %}";
    assert_refused(
        &format!("{start}{{% for i in range(99999) %}}{turn}{{% endfor %}}"),
        "units of work",
    );
}

#[test]
fn a_value_that_doubles_at_each_step() {
    assert_refused(
        &format!(
            "{{% set l = range(9999) | list %}}{}{{{{ l }}}}",
            "{% set l = [l, l] %}".repeat(60)
        ),
        "items",
    );
}

#[test]
fn deep_syntax() {
    assert_refused(
        &format!("{{{{ {}1{} }}}}", "(".repeat(9_999), ")".repeat(9_999)),
        "recursion",
    );
    assert_refused(&"{% if x %}".repeat(9_999), "recursion");
    assert_refused(&format!("{{{{ 1{} }}}}", " ~ 1".repeat(9_999)), "levels deep");
    assert_refused(&format!("{{{{ {}1 }}}}", "not ".repeat(199_000)), "");
    assert_refused(&format!("{{{{ x{} }}}}", ".y".repeat(300_000)), "tokens");
    assert_refused(
        &format!("{{% if x %}}{}{{% endif %}}", "{% elif x %}".repeat(9_999)),
        "branches",
    );
}

#[test]
fn large_templates_within_the_limits_compile() {
    let template = "{% set ns = namespace(rows=[], text='') %}{% for i in range(500) %}\
        {% set ns.rows = ns.rows + [{'n': i}] %}{% set ns.text = ns.text ~ 'column_' ~ i ~ ', ' %}{% endfor %}\
        {% set all = [] %}{% for i in range(20000) %}{% do all.append(i) %}{% endfor %}select {{ ns.rows | length + all | length }}";
    assert_eq!(compile(&[("models/m.sql", template)]).select("m"), "select 20500");
}

#[test]
fn a_large_value_costs_nothing_to_pass_to_a_macro_or_to_return() {
    let macros = "{% macro same(value) %}{{ return(value) }}{% endmacro %}\
        {% macro pick(mapping, key, keys) %}{% set own = same(mapping) %}\
        {{ own.get(key).n if key in own and key not in [] and keys[key] == key }}{% endmacro %}";
    let model = "{% set mapping = {} %}{% set keys = range(2000) | list %}\
        {% for i in keys %}{% do mapping.update({i: {'n': i, 'name': 'column_' ~ i}}) %}{% endfor %}\
        select {% for i in range(8000) %}{{ pick(mapping, i % 2000, keys=keys) }} {% endfor %}";
    let numbers: Vec<String> = (0..8000).map(|turn| (turn % 2000).to_string()).collect();
    let expected = format!("select {}", numbers.join(" "));

    let in_model = compile(&[("models/m.sql", &format!("{macros}{model}"))]);
    assert_eq!(in_model.select("m"), expected);
    let in_project = compile(&[("macros/pick.sql", macros), ("models/m.sql", model)]);
    assert_eq!(in_project.select("m"), expected);
}

#[test]
fn a_list_that_holds_itself_is_refused_where_a_macro_walks_it() {
    let start = "{% set l = [] %}{% do l.append(l) %}{% macro same(x) %}{{ return(x) }}{% endmacro %}";
    for usage in [
        "{{ same(l) }}",
        "{{ return(l) }}",
        "{{ l in 'text' }}",
        "{% macro f(x) %}{{ x }}{% endmacro %}{{ f(l) }}",
        "{% macro f() %}{{ kwargs }}{% endmacro %}{{ f(x=l) }}",
        "{% macro f(x) %}{{ return(l) }}{% endmacro %}{{ modules.re.sub('a', f, 'a') }}",
        "{{ local_md5(value=same(l)) }}",
        "{{ {'k': l}.values() }}",
        "{% for x in [l, l] %}{{ loop | string }}{% endfor %}",
    ] {
        assert_refused(&format!("{start}{usage}"), "holds itself");
    }
}

#[test]
fn macros_cannot_nest_or_print_without_end() {
    let nested = format!("{}x{}", "(".repeat(30), ",)".repeat(30));
    let body = format!("{{{{ return({nested} if n == 0 else f(f(x, n - 1), n - 1)) }}}}");
    assert_refused(
        &format!("{{% macro f(x, n) %}}{body}{{% endmacro %}}{{% do f(1, 40) %}}"),
        "loop turns",
    );
    assert_refused(
        "{% macro f(x) %}{{ return(x) }}{% endmacro %}{% set text = 'x' * 9000000 %}\
         {% for i in range(99999) %}{% set copy %}{{ f(text) }}{% endset %}{% endfor %}",
        "units of work",
    );
}

#[test]
fn a_pattern_that_is_used_again_keeps_its_flags_and_anchors() {
    let template = "{% set re = modules.re %}select {% for i in range(2) %}\
        {{ re.findall('a', 'bAa') | length }} {{ re.findall('a', 'bAa', re.I) | length }} {{ re.match('a', 'bAa') }} \
        {% for n in range(200) %}{{ re.sub(n ~ 'x', '', n ~ 'x') }}{% endfor %}{% endfor %}";
    assert_eq!(
        compile(&[("models/m.sql", template)]).select("m"),
        "select 1 2 None 1 2 None"
    );
}

#[test]
fn yaml_that_is_deep_or_expands() {
    let doubling = |first: &str| {
        let lines = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        format!("a0: &a0 {first}\n{}", lines.collect::<String>())
    };
    let nesting: String = (1..200)
        .map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1))
        .collect();
    for yaml in [
        "[".repeat(99_999),
        "- ".repeat(99_999),
        doubling("x"),
        doubling(&"x".repeat(99_999)),
        format!("a0: &a0 x\n{nesting}"),
    ] {
        let outcome = compile(&[("models/p.yml", &yaml), ("models/other.sql", "select 1")]);
        assert_has(&outcome.findings().concat(), "error limit-exceeded models/p.yml");
        assert_eq!(outcome.compiled(), "other");
    }
}

#[test]
fn a_huge_file() {
    let project = Project::new(&[]);
    project.write("models/m.sql", " ".repeat((16 << 20) + 1));
    assert_has(
        &text(&project.compile("duckdb", &[]).error_in("m")["message"]),
        "16 MiB",
    );
}

#[test]
fn too_many_batches() {
    let model = "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='at', \
                 batch_size='hour', begin='1026-01-01') }}select now() as at";
    let outcome = Project::new(&[("models/m.sql", model)]).compile("duckdb", &["--first-build"]);
    assert_eq!(outcome.findings(), ["error limit-exceeded models/m.sql:1"]);
}

#[test]
fn sql_too_deep_to_analyse_still_compiles() {
    for value in [
        format!("{}1{}", "(".repeat(9_999), ")".repeat(9_999)),
        format!("1{}", " + 1".repeat(99_999)),
    ] {
        let model = format!("{{{{ config(materialized='incremental') }}}}select {value} as a");
        assert_eq!(compile(&[("models/m.sql", &model)]).compiled(), "m");
    }
}

#[test]
fn sql_with_endless_joins_still_compiles() {
    let query = format!("select 1 as a from t {}", "join t ".repeat(190_000));
    let model = format!("{{{{ config(materialized='incremental') }}}}{query}");
    let project = Project::new(&[("models/m.sql", &model)]);
    assert_eq!(project.compile("snowflake", &[]).compiled(), "m");
    assert_has(
        &project.mbc(&["lint", "--dialect", "snowflake"]).stdout,
        "more than 5000 joins",
    );
}
