//! A dbt project as it lies on disk: packages, nodes, macros, vars and the target. No model is rendered here.

mod catalog;
mod config;
mod credentials;
mod deferred;
mod discover;
mod files;
mod generic_tests;
mod library;
mod listing;
mod node;
mod package;
mod profile;
mod properties;
mod properties_scan;
mod render;
mod resource;
mod settings;
mod stand_ins;
mod stray_config;
mod task;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use catalog::CatalogColumn;
pub use config::Config;
pub use credentials::Credentials;
pub use generic_tests::GenericTest;
pub use library::{DBT_VERSION, Invocation, modules, variable};
pub use node::{Kind, Node, NodeId};
pub use package::{Package, PackageId, ROOT};
pub use profile::{Target, missing_database, no_database};
pub use render::retyped;
pub use resource::{Resource, ResourceKind};
pub use settings::{ResultsShape, Settings, Thresholds};
pub use task::Task;

use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::dialects::Engine;
use crate::jinja::has_jinja;
use crate::source::{SourceFile, Span};

pub const PROJECT_FILE: &str = "dbt_project.yml";

/// Where a command finds its models.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Location {
    /// The folder that holds `dbt_project.yml`.
    Directory(PathBuf),
    /// A model with no project around it.
    LoneFile(PathBuf),
}

impl Location {
    /// The project's folder. For a lone file it is the working directory.
    pub fn directory(&self) -> &Path {
        match self {
            Self::Directory(root) => root,
            Self::LoneFile(_) => Path::new(""),
        }
    }
}

/// What the command line says about which project to read, and for which warehouse.
#[derive(Clone, Default)]
pub struct Options {
    /// Where to look for `profiles.yml`, in order.
    pub profile_directories: Vec<PathBuf>,
    pub profile: Option<String>,
    pub target: Option<String>,
    pub dialect: Option<Engine>,
    pub schema: Option<String>,
    pub database: Option<String>,
    pub target_path: Option<PathBuf>,
    /// For a command about some models, the files and folders that it names. Other YAML is then parsed
    /// only when a model needs it.
    pub focus: Option<Vec<PathBuf>>,
    /// Data tests become nodes. A project may have several for each model, so only the commands that use them ask.
    pub with_tests: bool,
    /// The command cannot do without a profile.
    pub connects: bool,
    /// The folders of the packages, in place of those that the project declares.
    pub package_directories: Option<Vec<PathBuf>>,
    /// Under `--defer`, the relations that stand for some nodes, by unique id.
    pub deferred: HashMap<String, DeferredName>,
}

/// Where a node's table is in another environment.
#[derive(Clone)]
pub struct DeferredName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub identifier: String,
}

/// A loaded project: its files are listed and its target is chosen, but no model has been read yet.
pub struct Project {
    pub root: PathBuf,
    /// There is no project: refs and sources stand for plain names.
    pub is_lone_file: bool,
    pub invocation: Arc<Invocation>,
    pub settings: Settings,
    pub target: Target,
    /// The root project, and then the packages that it uses.
    pub packages: Vec<Package>,
    /// The names of packages that are declared and not installed, each with the entry that declares it.
    pub missing_packages: Vec<(String, Span)>,
    pub nodes: Vec<Node>,
    /// The data tests are among the nodes.
    pub has_tests: bool,
    /// What is wrong with the project as a whole, short of making it unreadable.
    pub problems: Vec<Diagnostic>,
    /// The folder for what dbt and mbc write, such as `run_results.json`.
    pub target_path: PathBuf,
    location: Location,
    options: Options,
    by_name: foldhash::HashMap<String, Vec<NodeId>>,
    renderer: render::Renderer,
    catalog: OnceLock<Result<catalog::Catalog>>,
    docs: OnceLock<Arc<HashMap<String, String>>>,
    /// The format of each database's tables, by its name in lower case. A command that connects fills this in first.
    pub catalog_formats: OnceLock<HashMap<String, String>>,
}

impl Project {
    /// The format of a database's tables, on an engine where the one decides the other. It is not known offline.
    pub fn catalog_format(&self, database: Option<&str>) -> Option<&str> {
        let name = database.or(self.target.database.as_deref())?;
        let format = self
            .catalog_formats
            .get()?
            .get(&name.trim_matches('"').to_lowercase())?;
        Some(format)
    }

    pub fn load(location: &Location, options: &Options, invocation: &Arc<Invocation>) -> Result<Self> {
        let is_lone_file = matches!(location, Location::LoneFile(_));
        let root = match location {
            Location::Directory(root) => root.as_path(),
            Location::LoneFile(file) => file.parent().unwrap_or(Path::new("")),
        };
        let settings = Settings::read(root)?;
        let document = match location {
            Location::Directory(_) => package::read_document(root, root)?,
            Location::LoneFile(_) => package::lone_document(),
        };

        // The target comes first, because the Jinja in any other setting may use it.
        let mut problems = Vec::new();
        let target = Target::resolve(&document, &settings, options, invocation, is_lone_file, &mut problems)?;
        let renderer = render::Renderer::new(invocation, Some(target.values.clone()));

        let mut packages = vec![Package::new(root, document, &renderer)?];
        let mut missing_packages = Vec::new();
        let nodes = match location {
            Location::Directory(_) => {
                match &options.package_directories {
                    Some(directories) => package::add_all(root, directories, &mut packages, &renderer)?,
                    None => missing_packages = package::load_dependencies(root, &mut packages, &renderer)?,
                }
                discover::nodes_and_macros(root, options, &mut packages, &mut problems)
            }
            Location::LoneFile(file) => discover::lone_file(file, &mut problems),
        };

        // A section that seems stray may be meant for a package that is missing.
        if missing_packages.is_empty() {
            problems.extend(stray_config::warnings(&packages, &nodes));
            settings.check_package_names(&packages)?;
        }

        let target_path = match (&options.target_path, packages[ROOT].document.text_of("target-path")) {
            (Some(given), _) => root.join(given),
            (None, Some(declared)) => root.join(declared),
            (None, None) => root.join("target"),
        };

        let mut project = Self {
            root: root.to_owned(),
            is_lone_file,
            invocation: invocation.clone(),
            settings,
            target,
            packages,
            missing_packages,
            nodes,
            has_tests: options.with_tests,
            problems: Vec::new(),
            target_path,
            location: location.clone(),
            options: options.clone(),
            by_name: Default::default(),
            renderer,
            catalog: OnceLock::new(),
            docs: OnceLock::new(),
            catalog_formats: OnceLock::new(),
        };
        project.render_source_names(&mut problems);
        for (index, node) in project.nodes.iter().enumerate() {
            if node.kind != Kind::Test {
                project
                    .by_name
                    .entry(node.lookup_name())
                    .or_default()
                    .push(NodeId(index));
            }
        }

        if options.with_tests {
            let tests = generic_tests::declared(&project, &mut problems);
            project.nodes.extend(tests);
        }
        project.problems = problems;
        Ok(project)
    }

    /// The `name` of a source or of its table may hold Jinja. One that cannot be rendered stays as it is written.
    fn render_source_names(&mut self, problems: &mut Vec<Diagnostic>) {
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            if !node
                .source_name
                .as_deref()
                .is_some_and(|source| has_jinja(source) || has_jinja(&node.name))
            {
                continue;
            }

            let written = node.properties.iter().filter_map(|entry| entry.get("name"));
            let rendered =
                written.map(|name| Ok(self.render_property(name, node.package)?.to_text().unwrap_or_default()));
            match rendered.collect::<Result<Vec<String>>>() {
                Ok(names) => {
                    if let Ok([source, table]) = <[String; 2]>::try_from(names) {
                        self.nodes[index].source_name = Some(source);
                        self.nodes[index].name = table;
                    }
                }
                Err(error) => problems.push(error),
            }
        }
    }

    /// The same project with its data tests and all of its YAML. `None` if this one has them.
    pub fn whole(&self) -> Option<Self> {
        if self.has_tests && self.options.focus.is_none() {
            return None;
        }
        let options = Options {
            with_tests: true,
            focus: None,
            ..self.options.clone()
        };
        // It has been loaded once, and neither option makes a fault fatal.
        Self::load(&self.location, &options, &self.invocation).ok()
    }

    /// The same project, in which some nodes stand for the tables of another environment.
    pub fn with_deferred(&self, deferred: HashMap<String, DeferredName>) -> Result<Self> {
        let options = Options {
            deferred,
            ..self.options.clone()
        };
        Self::load(&self.location, &options, &self.invocation)
    }

    pub fn deferred_name(&self, id: NodeId) -> Option<&DeferredName> {
        if self.options.deferred.is_empty() {
            return None;
        }
        self.options.deferred.get(&self.unique_id(id))
    }

    /// Another version of the project, which lies in other folders. With a `target`, it is named for that one.
    pub fn other_version(&self, root: PathBuf, packages: Vec<PathBuf>, target: Option<&str>) -> Result<Self> {
        let mut options = Options {
            dialect: Some(self.dialect()),
            focus: None,
            package_directories: Some(packages),
            ..self.options.clone()
        };
        if let Some(target) = target {
            options.target = Some(target.to_owned());
            options.schema = None;
            options.database = None;
        }

        let project = Self::load(&Location::Directory(root), &options, &self.invocation)?;
        match &project.target.unknown_name {
            Some(error) if target.is_some() => Err(error.clone()),
            _ => Ok(project),
        }
    }

    /// The document in `selectors.yml`, if the project has one.
    pub fn selectors_file(&self) -> Result<Option<Data>> {
        let location = self.root.join("selectors.yml");
        if self.is_lone_file || !location.is_file() {
            return Ok(None);
        }
        files::read_yaml(&self.root, &location).map(Some)
    }

    /// Gives a model other text than its file has, as an editor does. With no path it is the lone file.
    /// A path under the model folders that has no file yet becomes a model.
    pub fn replace_model(&mut self, path: Option<&Path>, text: &str) -> Option<NodeId> {
        let is_wanted = |node: &Node| node.kind == Kind::Model && path.is_none_or(|path| Path::new(&node.path) == path);
        let id = match self.nodes.iter().position(is_wanted) {
            Some(index) => NodeId(index),
            None => self.add_model(path?)?,
        };

        let node = &mut self.nodes[id.0];
        let file = Arc::new(SourceFile::new(&node.path, text));
        node.code = Ok(Span::new(&file, 0..file.text.len())).into();
        Some(id)
    }

    /// Adds a model whose file is not saved yet. `None` if a file at that path would be no model.
    fn add_model(&mut self, path: &Path) -> Option<NodeId> {
        if files::extension(path) != "sql" {
            return None;
        }
        let model_paths = &self.packages[ROOT].model_paths;
        let model_folder = model_paths.iter().find(|folder| path.starts_with(folder))?;

        let shown = files::shown(Path::new(""), path);
        let mut node = Node::new(Kind::Model, files::stem(path), ROOT, shown, self.root.join(path));
        node.folders = files::folders_between(Path::new(model_folder), path);

        let id = NodeId(self.nodes.len());
        self.by_name.entry(node.lookup_name()).or_default().push(id);
        self.nodes.push(node);
        Some(id)
    }

    pub fn dialect(&self) -> Engine {
        self.target.dialect
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    /// The nodes of a name, enabled or not, but for tests. A source's table is named `source.table`.
    pub fn named(&self, name: &str) -> &[NodeId] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn package_named(&self, name: &str) -> Option<PackageId> {
        self.packages.iter().position(|package| package.name == name)
    }

    /// dbt's id of a node, such as `model.shop.orders` or `model.shop.orders.v2`.
    pub fn unique_id(&self, id: NodeId) -> String {
        let node = self.node(id);
        let resource_type = node.kind.resource_type();
        let package = &self.packages[node.package].name;
        let name = node.lookup_name();
        match (&node.version, &node.generic_test) {
            (Some(version), _) => format!("{resource_type}.{package}.{name}.v{version}"),
            (None, Some(test)) => format!("{resource_type}.{package}.{name}.{}", test.id_suffix),
            (None, None) => format!("{resource_type}.{package}.{name}"),
        }
    }

    /// The mappings in which `var` looks for a package's nodes, first to last.
    pub fn var_scopes(&self, package: PackageId) -> Vec<Data> {
        let mut scopes = vec![self.invocation.vars.clone()];
        for owner in [ROOT, package] {
            let Some(vars) = self.packages[owner].document.get("vars") else {
                continue;
            };

            // Vars under the package's name come before those for all packages.
            if let Some(scoped) = vars.get(&self.packages[package].name)
                && scoped.as_map().is_some()
            {
                scopes.push(scoped.clone());
            }
            scopes.push(vars.clone());
        }
        scopes
    }

    /// A value of a properties file, with its Jinja rendered.
    pub fn render_property(&self, data: &Data, package: PackageId) -> Result<Data> {
        self.renderer.render(data, &|| self.var_scopes(package))
    }

    /// A value of `dbt_project.yml`, with its Jinja rendered. As in dbt, it sees only `--vars`.
    pub fn render_setting(&self, data: &Data) -> Result<Data> {
        self.renderer.render_setting(data)
    }

    /// A description, which may use `doc()`.
    pub fn render_description(&self, data: &Data, package: PackageId) -> Result<String> {
        let docs = self
            .docs
            .get_or_init(|| discover::docs(&self.root, &self.packages).into());
        self.renderer.render_description(data, self.var_scopes(package), docs)
    }

    /// The columns that `catalog.json` lists for a node.
    pub fn catalog_columns(&self, id: NodeId) -> Option<&[CatalogColumn]> {
        let catalog = self
            .catalog
            .get_or_init(|| catalog::read(&self.root, &self.target_path));
        let columns = catalog.as_ref().ok()?.get(&self.unique_id(id))?;
        Some(columns)
    }

    /// Why `catalog.json` could not be read, if it was wanted.
    pub fn catalog_problem(&self) -> Option<Diagnostic> {
        self.catalog.get()?.as_ref().err().cloned()
    }

    /// The error for a `ref` into another dbt project. `None` if `dependencies.yml` names no such project.
    pub fn other_project_error(&self, name: &str) -> Option<Diagnostic> {
        let entry = package::declared_project(&self.root, name)?;
        let message = format!("`{name}` is another dbt project, whose models mbc cannot see");
        let help = "install it as a package, or declare the tables that you read from it as sources";
        Some(
            Diagnostic::error(Rule::MISSING_PACKAGE, message)
                .at(&entry.span)
                .help(help),
        )
    }

    /// One error for everything that needs a package which is not installed.
    pub fn missing_package_error(&self) -> Option<Diagnostic> {
        let (_, span) = self.missing_packages.first()?;
        let names: Vec<String> = self
            .missing_packages
            .iter()
            .map(|(name, _)| format!("`{name}`"))
            .collect();
        let message = match names.as_slice() {
            [one] => format!("the package {one} is not installed"),
            several => format!("the packages {} are not installed", several.join(", ")),
        };
        Some(
            Diagnostic::error(Rule::MISSING_PACKAGE, message)
                .at(span)
                .help("run `dbt deps` in the project's folder"),
        )
    }
}
