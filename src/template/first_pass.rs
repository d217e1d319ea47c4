//! The first pass over a node, with `execute` false. It finds the node's config, its table and what it refers to.

use std::sync::Arc;

use super::context::Context;
use super::{Materialization, Reads, Reference, Templates, generic_test, naming, python_model};
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Findings, Result};
use crate::jinja::{Program, Run, Undefined, has_jinja};
use crate::project::{Config, Kind, Node, NodeId};
use crate::source::Span;
use crate::sql::TableName;

/// What the first pass finds.
pub struct Parsed {
    pub config: Config,
    is_enabled: bool,
    /// `None` for any node but a SQL model, and for a materialization that mbc does not build.
    pub materialization: Option<Materialization>,
    pub table: TableName,
    /// Text that stands for the table, as for a DuckDB source that is a file.
    pub stand_in: Option<String>,
    pub references: Vec<Reference>,
    pub reads: Reads,
    /// Why the config or the references may be incomplete.
    pub error: Option<Diagnostic>,
    /// Why `table` is only the default one.
    pub(super) naming_error: Option<Diagnostic>,
    pub(super) program: Option<Program>,
}

impl Parsed {
    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// The materialization's name as the config has it, for selectors and for those that mbc does not build.
    pub fn materialized(&self) -> &str {
        materialized(&self.config)
    }
}

fn is_enabled(config: &Config) -> bool {
    match config.get("enabled") {
        Some(enabled) => enabled.expect_bool("enabled").unwrap_or(!enabled.is_falsy()),
        None => true,
    }
}

fn materialized(config: &Config) -> &str {
    config
        .get("materialized")
        .and_then(Data::as_str)
        .map_or("view", str::trim)
}

pub(super) fn parse(templates: &Arc<Templates>, id: NodeId) -> Parsed {
    let project = &templates.project;
    let node = project.node(id);
    let mut errors = Findings::default();

    if let Some(fault) = node.properties.fault() {
        errors.push(fault.clone());
    }
    let mut declared = Config::default();
    errors.keep(project.apply_declared(node, &mut declared));

    let context = Context::first_pass(templates, id, declared);
    let program = run_code(node, &context, &mut errors);
    let reads = context.take_reads();

    let mut config = context.config();
    errors.keep(project.apply_overrides(node, &mut config));
    run_hooks(templates, &config, &context);

    let table = naming::table(templates, id, &config);
    let naming_error = table.as_ref().err().cloned();
    let table = errors.keep(table);
    let table = table.unwrap_or_else(|| naming::default_table(project, node));
    let materialization = if node.kind == Kind::Model {
        Materialization::named(materialized(&config))
    } else {
        None
    };

    Parsed {
        stand_in: naming::external_location(node, &config, &table),
        is_enabled: is_enabled(&config),
        config,
        materialization,
        table,
        references: [context.take_references(), templates.key_references(id)].concat(),
        reads,
        naming_error,
        error: errors.0.into_iter().next(),
        program,
    }
}

/// What a node's calls of `config()` set, by themselves.
pub(super) fn called_config(templates: &Arc<Templates>, id: NodeId) -> Config {
    let context = Context::first_pass(templates, id, Config::default());
    run_code(templates.project.node(id), &context, &mut Findings::default());
    context.config()
}

/// Runs the node's file for its calls of `config`, `ref` and `source`. The result is its compiled template.
fn run_code(node: &Node, context: &Arc<Context>, errors: &mut Findings) -> Option<Program> {
    let run = |program: &Program| Run::new(context.clone(), Undefined::Absorbs).render(program);

    if node.kind == Kind::OtherModel && node.path.ends_with(".py") {
        errors.keep(python_model::calls(node).and_then(|calls| run(&calls)));
        return None;
    }

    // A seed's file is no template, whatever its cells hold.
    if node.kind == Kind::Seed {
        return errors.keep(Program::compile_marked(&Span::detached(&node.path, "")));
    }

    if !matches!(node.kind, Kind::Model | Kind::Snapshot | Kind::Test) {
        return None;
    }

    let program = errors.keep(compile(node))?;
    errors.keep(run(&program));
    Some(program)
}

fn compile(node: &Node) -> Result<Program> {
    if let Some(test) = &node.generic_test {
        return generic_test::program(test);
    }
    // A snapshot that is declared in YAML names a relation, and has no SQL.
    if node.kind == Kind::Snapshot
        && let Some(relation) = node.property("relation")
    {
        let call = relation.as_str().map(str::trim);
        let Some(call) = call.filter(|call| call.starts_with("ref") || call.starts_with("source")) else {
            return Err(relation.expected("relation", "ref('model') or source('name', 'table'), with no braces"));
        };
        return Program::compile(&format!("select * from {{{{ {call} }}}}"), &relation.span);
    }
    node.code().and_then(Program::compile_marked)
}

/// A ref in a hook is a dependency too.
fn run_hooks(templates: &Templates, config: &Config, context: &Arc<Context>) {
    let hooks = ["pre_hook", "post_hook"]
        .into_iter()
        .filter_map(|key| config.get(key))
        .flat_map(Data::items);
    for hook in hooks {
        let text = hook.get("sql").unwrap_or(hook);
        if !text.as_str().is_some_and(has_jinja) {
            continue;
        }
        // A fault in a hook is reported when the hook is rendered for its SQL.
        if let Ok(program) = templates.snippet(text) {
            let _ = Run::new(context.clone(), Undefined::Absorbs).render(&program);
        }
    }
}
