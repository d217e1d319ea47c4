//! Finding a macro: by bare name, in a package's namespace, or through `adapter.dispatch`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::Context;
use super::{Fact, MissingMacros, Templates, builtins};
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Rule};
use crate::jinja::python::Entries;
use crate::jinja::{Args, Globals, Outcome, Run, Value, fault, function, macro_function, module, python};
use crate::project::{PackageId, Project, ROOT};

/// The namespace of dbt's own macros.
pub(super) const DBT: &str = "dbt";

/// `context`, the mapping of all the other names. A loop over it sees the project's macros and its packages.
pub(super) struct AllNames(pub Arc<Context>);

impl Entries for AllNames {
    fn keys(&self) -> Vec<Value> {
        let Self(context) = self;
        let packages = &context.project().packages;
        let macros = [context.package, ROOT]
            .into_iter()
            .flat_map(|id| packages[id].macros.keys());
        let names: BTreeSet<&String> = macros.chain(packages.iter().map(|package| &package.name)).collect();
        names.into_iter().map(Value::from).collect()
    }

    fn get(&self, name: &str) -> Option<Value> {
        self.0.clone().get(name)
    }
}

/// The prefixes of the macros that `adapter.dispatch` tries, in order: `redshift`, `postgres`, `default`.
pub(super) fn prefixes(project: &Project) -> impl Iterator<Item = &'static str> + use<> {
    let traits = project.dialect().traits();
    [traits.name].into_iter().chain(traits.parent).chain(["default"])
}

/// The packages to search for a namespace's macros: as the project's `dispatch` config says, or the root first.
pub(super) fn search_order<'a>(project: &'a Project, namespace: &'a str) -> Vec<&'a str> {
    let root = &project.packages[ROOT];
    let is_for_namespace = |rule: &&Data| rule.get("macro_namespace").and_then(Data::as_str) == Some(namespace);

    match root.document.items_of("dispatch").iter().find(is_for_namespace) {
        Some(rule) => rule.items_of("search_order").iter().filter_map(Data::as_str).collect(),
        None => vec![root.name.as_str(), namespace],
    }
}

impl Templates {
    /// Whether any package has a macro such as `default__concat` for a name. Few of dbt's macros have one.
    pub(super) fn has_implementation(&self, name: &str) -> bool {
        let implemented = self.implemented.get_or_init(|| {
            let names = self.project.packages.iter().flat_map(|package| package.macros.keys());
            names
                .filter_map(|name| Some(name.split_once("__")?.1.to_owned()))
                .collect()
        });
        implemented.contains(name)
    }
}

impl Context {
    /// A package's macro as a function. Each call is recorded in the render's reads.
    pub fn package_macro(self: &Arc<Self>, package: PackageId, name: &str) -> Option<Value> {
        let package = &self.project().packages[package];
        let found = package.macros.get(name)?.clone();

        // This macro runs a query, whose answer mbc can often work out offline.
        let counts_periods = name == "default__get_intervals_between" && package.name == "dbt_utils";
        let this = self.clone();
        Some(macro_function(move |run, args| {
            if counts_periods {
                run.weigh_arguments(&args)?;
                if let Some(known) = builtins::known_intervals(&args) {
                    return Ok(known);
                }
            }

            this.record().reads.note_macro(&found);
            this.call_macro(run, &found, args)
        }))
    }

    /// The macro that a bare name means: that of the model's own package, or else the root project's.
    pub fn visible_macro(self: &Arc<Self>, name: &str) -> Option<Value> {
        self.package_macro(self.package, name)
            .or_else(|| self.package_macro(ROOT, name))
    }

    /// The object that holds a package's macros, such as `dbt_utils` in `dbt_utils.star(...)`.
    pub fn namespace(self: &Arc<Self>, name: &str) -> Option<Value> {
        let package = self.project().package_named(name);
        // An adapter's macros are in a namespace such as `dbt_postgres`.
        let is_of_adapter = name
            .strip_prefix("dbt_")
            .is_some_and(|adapter| self.prefixes().any(|own| own == adapter));
        if package.is_none() && name != DBT && !is_of_adapter {
            return None;
        }

        let this = self.clone();
        let find_macro = move |name: &str| match package {
            Some(package) => this.package_macro(package, name),
            None => builtins::dispatching(&this, name),
        };
        Some(module(move |name| {
            let found = find_macro(name);
            if found.is_some() || name != "get" {
                return found;
            }
            // In dbt a namespace is a dict, so `dbt_utils.get('star')` finds a macro too.
            let find_macro = find_macro.clone();
            Some(function(move |_, args| Ok(find_macro(&args.text(0, "key")?).into())))
        }))
    }

    pub fn prefixes(&self) -> impl Iterator<Item = &'static str> + use<> {
        prefixes(self.project())
    }

    /// An implementation of a macro, searching each package for each prefix in turn.
    pub fn implementation(self: &Arc<Self>, name: &str, namespace: Option<&str>) -> Option<Value> {
        let prefixed = || self.prefixes().map(|prefix| [prefix, "__", name].concat());
        let Some(namespace) = namespace else {
            return prefixed()
                .find_map(|name| self.visible_macro(&name))
                .or_else(|| builtins::native(self, name));
        };

        let in_package = |package: &str| match self.project().package_named(package) {
            Some(package) => prefixed().find_map(|name| self.package_macro(package, &name)),
            None if package == DBT => builtins::native(self, name),
            None => None,
        };
        search_order(self.project(), namespace).into_iter().find_map(in_package)
    }

    /// `adapter.dispatch`.
    pub fn dispatch(self: &Arc<Self>, run: &Run, args: &Args) -> Outcome {
        let name = args.text(0, "macro_name")?;
        let namespace = args.optional_text(1, "macro_namespace");

        // As in dbt, a namespace that is no package is searched as if it were not given.
        let installed = namespace
            .as_deref()
            .filter(|namespace| *namespace == DBT || self.project().package_named(namespace).is_some());
        if let Some(found) = self.implementation(&name, installed) {
            return Ok(found);
        }
        if self.is_first_pass() {
            return Ok(Value::UNDEFINED);
        }

        let lacks_package = namespace.is_some() && installed.is_none();
        if lacks_package && let Some(missing) = self.project().missing_package_error() {
            return Err(run.fail(missing));
        }
        let tried: Vec<String> = self.prefixes().map(|prefix| format!("`{prefix}__{name}`")).collect();
        Err(fault(format!("`adapter.dispatch` found none of {}", tried.join(", "))))
    }

    /// SQL with the shape of what a missing package's macro would write, so that the rest can be analysed.
    pub fn stand_in_for(&self, call: &str, args: &Args) -> Option<Value> {
        if self.read(Fact::MissingMacro)?.missing_macros == MissingMacros::Fail {
            return None;
        }
        let missing = self.explain_missing_macro(call)?;
        if missing.rule != Rule::MISSING_PACKAGE {
            return None;
        }
        self.record().warnings.push(missing);

        let arguments = sql_arguments(args).join(", ");
        Some(match call.rsplit('.').next()? {
            "star" => "*".into(),
            "group_by" => "group by all".into(),
            "generate_surrogate_key" | "surrogate_key" => format!("md5(concat({arguments}))").into(),
            _ => format!("mbc_unknown({arguments})").into(),
        })
    }

    /// Why a call such as `dbt_utils.star` finds no macro. `None` if what is before the dot looks like no package.
    pub fn explain_missing_macro(&self, call: &str) -> Option<Diagnostic> {
        let project = self.project();
        let undefined = Diagnostic::error(Rule::TEMPLATE_ERROR, format!("there is no macro named `{call}`"));
        let macro_names = |package: PackageId| project.packages[package].macros.keys().map(String::as_str);

        let Some((namespace, name)) = call.split_once('.') else {
            if let Some(owner) = project
                .packages
                .iter()
                .find(|package| package.macros.contains_key(call))
            {
                let help = format!("a package's macro needs its namespace: `{}.{call}`", owner.name);
                return Some(undefined.help(help));
            }
            let known = macro_names(ROOT).chain(["ref", "source", "config", "var", "is_incremental"]);
            return Some(undefined.suggest(call, known));
        };

        match project.package_named(namespace) {
            Some(package) => Some(undefined.suggest(name, macro_names(package))),
            None => self.explain_missing_package(namespace),
        }
    }

    fn explain_missing_package(&self, namespace: &str) -> Option<Diagnostic> {
        let project = self.project();
        let is_declared = project.missing_packages.iter().any(|(missing, _)| missing == namespace);
        let is_likely_package = namespace.starts_with("dbt_") || namespace.ends_with("_utils");

        match project.missing_package_error() {
            Some(missing) if is_declared || is_likely_package => Some(missing),
            None if is_likely_package => {
                let message = format!("the package `{namespace}` is not installed");
                let help = "add it to the project's packages.yml, and run `dbt deps`";
                Some(Diagnostic::error(Rule::MISSING_PACKAGE, message).help(help))
            }
            _ => None,
        }
    }
}

/// The arguments of a call that may be SQL: each string, and each item of a list.
fn sql_arguments(args: &Args) -> Vec<String> {
    let mut texts = Vec::new();
    for value in args.positional.iter().chain(args.named.values()) {
        if value.as_str().is_some() {
            texts.push(value.to_string());
        } else if let Ok(items) = python::items(value) {
            texts.extend(items.iter().map(Value::to_string));
        }
    }
    texts
}
