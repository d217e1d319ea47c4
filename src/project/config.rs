//! A node's config, layered with dbt's precedence.

use super::{Kind, Node, Package, PackageId, Project, ROOT};
use crate::data::{Data, Datum, Map};
use crate::diagnostic::Result;
use crate::source::Span;

/// Keys whose text is rendered with the model, and not with the file that holds it.
const HOOK_KEYS: [&str; 2] = ["pre_hook", "post_hook"];
/// Keys whose list a later layer adds to.
const APPENDED_KEYS: [&str; 4] = ["tags", "pre_hook", "post_hook", "packages"];
/// Keys whose mapping a later layer updates entry by entry.
const UPDATED_KEYS: [&str; 5] = ["meta", "quoting", "column_types", "docs", "contract"];

/// The custom schema in which tests store their failures, unless they name another.
const AUDIT_SCHEMA: &str = "dbt_test__audit";

/// The config of one node, as far as its layers have been applied.
#[derive(Clone, Default)]
pub struct Config {
    entries: Map,
    /// The value of `meta.mbc`, in which every key is looked for first.
    overrides: Option<Data>,
}

/// The one spelling that is kept for a key which dbt accepts in two.
fn canonical(key: &str) -> &str {
    match key {
        "pre-hook" => "pre_hook",
        "post-hook" => "post_hook",
        _ => key,
    }
}

fn is_hook(key: &str) -> bool {
    HOOK_KEYS.contains(&canonical(key))
}

impl Config {
    /// Puts a value over the one that earlier layers set. Most keys are replaced, and some are merged.
    pub fn apply(&mut self, key: &str, value: Data) {
        let key = canonical(key);
        let earlier = self.entries.get(key);
        let is_mapping = value.as_map().is_some();

        let merged = if APPENDED_KEYS.contains(&key) {
            appended(earlier, &value)
        } else if is_mapping && UPDATED_KEYS.contains(&key) {
            updated(earlier, &value)
        } else if is_mapping && key == "grants" {
            merged_grants(earlier, &value)
        } else {
            value
        };
        if key == "meta" {
            self.overrides = merged.get("mbc").cloned();
        }
        self.entries.insert(key.to_owned(), merged);
    }

    /// The value as dbt sees it. A null counts as absent.
    pub fn for_dbt(&self, key: &str) -> Option<&Data> {
        self.entries.get(canonical(key)).filter(|value| !value.is_null())
    }

    /// The value as mbc sees it: `meta.mbc` overrides the rest.
    pub fn get(&self, key: &str) -> Option<&Data> {
        match self.overrides().and_then(|overrides| overrides.as_map()?.get(key)) {
            // A null there unsets what dbt sees.
            Some(value) if value.is_null() => None,
            Some(value) => Some(value),
            None => self.for_dbt(key),
        }
    }

    /// The value, unless it is one that dbt takes for "not set", such as `''` or `[]`.
    pub fn truthy(&self, key: &str) -> Option<&Data> {
        self.get(key).filter(|value| !value.is_falsy())
    }

    /// `meta.mbc` as written, which need not be a mapping.
    pub fn overrides(&self) -> Option<&Data> {
        self.overrides.as_ref()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Data)> {
        self.entries.iter()
    }
}

fn appended(earlier: Option<&Data>, value: &Data) -> Data {
    let mut items = earlier.map(Data::items).unwrap_or_default().to_vec();
    items.extend_from_slice(value.items());
    Data::list(items, &value.span)
}

fn updated(earlier: Option<&Data>, value: &Data) -> Data {
    let mut entries = earlier.and_then(Data::as_map).cloned().unwrap_or_default();
    for (key, item) in value.entries() {
        entries.insert(key.clone(), item.clone());
    }
    Data::map(entries, &value.span)
}

/// Each privilege replaces its earlier grantees, and `+privilege` adds to them.
fn merged_grants(earlier: Option<&Data>, value: &Data) -> Data {
    let mut merged = earlier.and_then(Data::as_map).cloned().unwrap_or_default();
    for (privilege, grantees) in value.entries() {
        let kept = privilege.strip_prefix('+').and_then(|privilege| merged.get(privilege));
        let all_grantees = appended(kept, grantees);
        merged.insert(privilege.trim_start_matches('+').to_owned(), all_grantees);
    }
    Data::map(merged, &value.span)
}

impl Project {
    /// Applies the layers below `config()`: the `dbt_project.yml` of the node's package, and then its properties.
    pub fn apply_declared(&self, node: &Node, config: &mut Config) -> Result<()> {
        if node.kind == Kind::Test {
            let schema = Data::new(Datum::Text(AUDIT_SCHEMA.to_owned()), &Span::detached(&node.path, ""));
            config.apply("schema", schema);
        }
        self.apply_folders(node, node.package, config)?;

        for entry in node.properties.iter() {
            // These two may also stand beside `config:`.
            for key in ["tags", "meta"] {
                if let Some(value) = entry.get(key) {
                    config.apply(key, self.render_property(value, node.package)?);
                }
            }

            let Some(declared) = entry.get("config") else {
                continue;
            };
            for (key, value) in declared.entries() {
                if is_hook(key) {
                    config.apply(key, value.clone());
                } else {
                    config.apply(key, self.render_property(value, node.package)?);
                }
            }
        }
        Ok(())
    }

    /// Applies the layers above `config()`: a generic test's own entry, and what the root project says about a
    /// package's node.
    pub fn apply_overrides(&self, node: &Node, config: &mut Config) -> Result<()> {
        for (key, value) in node.generic_test.iter().flat_map(|test| &test.config) {
            config.apply(key, self.render_property(value, node.package)?);
        }
        if node.package == ROOT {
            return Ok(());
        }
        self.apply_folders(node, ROOT, config)
    }

    /// Applies what the `dbt_project.yml` of `owner` sets for a node.
    fn apply_folders(&self, node: &Node, owner: PackageId, config: &mut Config) -> Result<()> {
        for (key, value) in self.folder_settings(node, owner) {
            if is_hook(key) {
                config.apply(key, value.clone());
            } else {
                config.apply(key, self.render_setting(value)?);
            }
        }
        Ok(())
    }

    /// Those settings as they are written, at each level from the top down to the node's own name.
    fn folder_settings(&self, node: &Node, owner: PackageId) -> Vec<(&str, &Data)> {
        let Some(mut level) = section_of(&self.packages[owner], node.kind) else {
            return Vec::new();
        };
        let mut settings = Vec::from_iter(own_settings(level));

        let package = &self.packages[node.package].name;
        for segment in std::iter::once(package).chain(&node.qualified_name()) {
            let Some(inner) = level.get(segment) else {
                break;
            };
            settings.extend(own_settings(inner));
            level = inner;
        }
        settings
    }

    /// The config by which dbt tells whether a node has changed. Each layer replaces a key whole, and the Jinja of
    /// `dbt_project.yml` stays as it is written, so that another target alone changes nothing.
    pub fn unrendered_config(&self, node: &Node, called: &Config) -> Map {
        const BESIDE_CONFIG: [&str; 5] = ["meta", "docs", "access", "group", "contract"];

        let keeps_jinja = self.compares_unrendered_properties();
        let rendered = |value: &Data| {
            self.render_property(value, node.package)
                .unwrap_or_else(|_| value.clone())
        };
        let mut config = Map::default();
        let mut set = |key: &str, value: Data| config.insert(canonical(key).to_owned(), value);

        for (key, value) in self.folder_settings(node, node.package) {
            set(key, value.clone());
        }

        // A version's entry is merged with its model's, and the two are one layer.
        let mut declared = Config::default();
        for entry in node.properties.iter() {
            for key in BESIDE_CONFIG {
                if let Some(value) = entry.get(key) {
                    declared.apply(key, rendered(value));
                }
            }
            for (key, value) in entry.get("config").into_iter().flat_map(Data::entries) {
                declared.apply(
                    key,
                    if is_hook(key) || keeps_jinja {
                        value.clone()
                    } else {
                        rendered(value)
                    },
                );
            }
        }
        for (key, value) in declared.entries().chain(called.entries()) {
            set(key, value.clone());
        }

        for (key, value) in node.generic_test.iter().flat_map(|test| &test.config) {
            set(key, rendered(value));
        }
        if node.package != ROOT {
            for (key, value) in self.folder_settings(node, ROOT) {
                set(key, value.clone());
            }
        }
        config
    }

    /// Whether the project has dbt's flag under which the Jinja of properties and of `config()` stays as written too.
    pub fn compares_unrendered_properties(&self) -> bool {
        let flags = self.packages[ROOT].document.get("flags");
        let flag = flags.and_then(|flags| flags.get("state_modified_compare_more_unrendered_values"));
        flag.is_some_and(|flag| !flag.is_falsy())
    }
}

/// The part of a package's `dbt_project.yml` that configures one kind of node.
pub(super) fn section_of(package: &Package, kind: Kind) -> Option<&Data> {
    match package.document.get(kind.section()) {
        // This is the section's older name.
        None if kind == Kind::Test => package.document.get("tests"),
        section => section,
    }
}

pub(super) fn is_folder(key: &str, value: &Data) -> bool {
    !key.starts_with('+') && (value.as_map().is_some() || value.is_null())
}

/// What one level of such a section sets, apart from its folders.
pub(super) fn own_settings(level: &Data) -> impl Iterator<Item = (&str, &Data)> {
    let settings = level.entries().filter(|(key, value)| !is_folder(key, value));
    settings.map(|(key, value)| (key.trim_start_matches('+').trim(), value))
}
