//! The nodes that each model may read, as far as the text of its template and of the project's macros shows.
//! Finding a model's readers this way spares a render of nearly every other model.

use foldhash::HashSet;
use rayon::prelude::*;

use super::callers::{self, Callers, is_word_part, word_ranges, words};
use crate::data::Data;
use crate::jinja::{has_jinja, tag_texts};
use crate::project::{Kind, Node, NodeId, Project};
use crate::sync::ITEMS_IN_A_ROW;

/// The function through which a template names a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Referrer {
    Ref,
    Source,
}

impl Referrer {
    fn named(word: &str) -> Option<Self> {
        match word {
            "ref" => Some(Self::Ref),
            "source" => Some(Self::Source),
            _ => None,
        }
    }

    fn of(node: &Node) -> Self {
        if node.kind == Kind::Source {
            Self::Source
        } else {
            Self::Ref
        }
    }
}

/// What is known of the name that a call gives.
#[derive(Clone, Copy)]
enum Name<'a> {
    Literal(&'a str),
    /// It is worked out, as in `'orders_' ~ region`. It has this start and this end, which may be empty.
    Computed {
        start: &'a str,
        end: &'a str,
    },
}

impl Name<'_> {
    const ANY: Self = Self::Computed { start: "", end: "" };
}

/// One mention of `ref` or `source`.
struct Call<'a> {
    referrer: Referrer,
    name: Name<'a>,
}

/// The nodes whose readers are sought, each by its referrer and its name.
struct Sought<'a>(HashSet<(Referrer, &'a str)>);

impl Sought<'_> {
    fn may_be_named_by(&self, calls: &[Call]) -> bool {
        calls.iter().any(|call| match call.name {
            Name::Literal(name) => self.0.contains(&(call.referrer, name)),
            Name::Computed { start, end } => self
                .0
                .iter()
                .any(|(referrer, name)| *referrer == call.referrer && name.starts_with(start) && name.ends_with(end)),
        })
    }
}

/// What one model's text shows.
#[derive(Default)]
struct Scanned<'a> {
    calls: Vec<Call<'a>>,
    /// The words in its tags that are the names of macros which may lead to a call.
    macros: Vec<&'a str>,
}

pub(super) struct RefScan<'a> {
    project: &'a Project,
    /// The macros that have calls, by name. The vars that hold Jinja count as macros that are named `var`.
    macros: Vec<(&'a str, Vec<Call<'a>>)>,
    callers: Callers<'a>,
    /// By node. `None` for one that is no SQL model.
    models: Vec<Option<Scanned<'a>>>,
}

impl<'a> RefScan<'a> {
    pub fn of(project: &'a Project) -> Self {
        let templates = callable_templates(project);
        let callers = Callers::among(&templates);

        // A project's own `ref` is taken to pass on the name that it is given.
        let others = templates.par_iter().filter(|(name, _)| Referrer::named(name).is_none());
        let mut macros: Vec<_> = others.map(|(name, text)| (*name, calls(text))).collect();
        macros.retain(|(_, calls)| !calls.is_empty());

        let referring = callers.reaching(macros.iter().map(|(name, _)| *name).collect());
        let scan = |node: &'a Node| {
            if node.kind != Kind::Model {
                return None;
            }
            let mut scanned = Scanned::default();
            for tag in tag_texts(node.code().ok()?.text()) {
                add_calls(tag, &mut scanned.calls);
                if !referring.is_empty() {
                    scanned
                        .macros
                        .extend(words(tag).filter(|word| referring.contains(word)));
                }
            }
            Some(scanned)
        };
        Self {
            project,
            models: project
                .nodes
                .par_iter()
                .with_max_len(ITEMS_IN_A_ROW)
                .map(scan)
                .collect(),
            macros,
            callers,
        }
    }

    /// The nodes that may refer to one of these.
    pub fn possible_readers(&self, read: &HashSet<NodeId>) -> Vec<NodeId> {
        let nodes = read.iter().map(|id| self.project.node(*id));
        let sought = Sought(nodes.map(|node| (Referrer::of(node), node.name.as_str())).collect());

        let naming = self.macros.iter().filter(|(_, calls)| sought.may_be_named_by(calls));
        let leading_there = self.callers.reaching(naming.map(|(name, _)| *name).collect());

        let may_read = |id: &NodeId| match &self.models[id.0] {
            Some(model) => {
                sought.may_be_named_by(&model.calls) || model.macros.iter().any(|name| leading_there.contains(name))
            }
            // There are few snapshots, and one that is declared in YAML has no SQL to scan.
            None => self.project.node(*id).kind == Kind::Snapshot,
        };
        self.project.ids().filter(may_read).collect()
    }
}

/// Each macro's name and text. A var's value is rendered when it is read, and may be `{{ ref('orders') }}`.
fn callable_templates(project: &Project) -> Vec<(&str, &str)> {
    let macros = callers::macros(project).into_iter();
    let mut templates: Vec<(&str, &str)> = macros.map(|(name, found)| (name, found.source.text())).collect();

    let declared = project
        .packages
        .iter()
        .filter_map(|package| package.document.get("vars"));
    let mut pending: Vec<&Data> = declared.chain([&project.invocation.vars]).collect();
    while let Some(data) = pending.pop() {
        if let Some(text) = data.as_str().filter(|text| has_jinja(text)) {
            templates.push(("var", text));
        }
        pending.extend(data.entries().map(|(_, value)| value));
    }
    templates
}

/// A template's mentions of `ref` and `source`.
fn calls(template: &str) -> Vec<Call<'_>> {
    let mut calls = Vec::new();
    for tag in tag_texts(template) {
        add_calls(tag, &mut calls);
    }
    calls
}

fn add_calls<'a>(tag: &'a str, calls: &mut Vec<Call<'a>>) {
    if !tag.contains("ref") && !tag.contains("source") {
        return;
    }
    for word in word_ranges(tag) {
        if let Some(referrer) = Referrer::named(&tag[word.clone()]) {
            let name = given_name(&tag[word.end..]).unwrap_or(Name::ANY);
            calls.push(Call { referrer, name });
        }
    }
}

/// The node's name in the text that follows `ref` or `source`, which is the last argument of either.
/// `None` unless every argument is made only of strings and variables, joined by `~` or `+`.
fn given_name(call: &str) -> Option<Name<'_>> {
    let (arguments, _) = call.trim_start().strip_prefix('(')?.split_once(')')?;
    let is_variable = |part: &str| !part.is_empty() && part.chars().all(|c| is_word_part(c) || c == '.');
    let mut all_parts = arguments.split([',', '~', '+']).map(str::trim);
    if !all_parts.all(|part| is_variable(part) || quoted_word(part).is_some()) {
        return None;
    }

    let mut words = arguments
        .rsplit(',')
        .next()?
        .split(['~', '+'])
        .map(|part| quoted_word(part.trim()));
    let first = words.next()?;
    Some(match words.next_back() {
        None => Name::Literal(first?),
        Some(last) => Name::Computed {
            start: first.unwrap_or_default(),
            end: last.unwrap_or_default(),
        },
    })
}

/// The word in a string literal such as `'orders'`. `None` for any other expression.
fn quoted_word(argument: &str) -> Option<&str> {
    let text = argument.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
    if text.chars().all(is_word_part) {
        Some(text)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_computed_name_is_known_by_its_kind_its_start_and_its_end() {
        let sought = Sought([(Referrer::Ref, "stg_eu_orders")].into_iter().collect());
        for (call, may_name_it) in [
            ("ref('stg_eu_orders')", true),
            ("ref('shop', 'stg_eu_orders')", true),
            ("ref('stg_' ~ region ~ '_orders')", true),
            ("ref(layer + '_eu_' + table.name)", true),
            ("ref('int_' ~ a if b else c)", true),
            ("ref('orders', v=2)", true),
            ("names | map(ref)", true),
            ("ref('stg_eu')", false),
            ("ref('int_' ~ region)", false),
            ("ref(region ~ '_users')", false),
            ("source(region, name)", false),
        ] {
            let template = format!("{{{{ {call} }}}}");
            assert_eq!(sought.may_be_named_by(&calls(&template)), may_name_it, "{call}");
        }
    }
}
