//! A node's entries in properties files. Parsing YAML is most of the cost of loading a project, so a
//! command about a few files leaves each other properties file unparsed until one of its nodes is used.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::Node;
use super::listing::Listed;
use super::properties::{PropertiesFile, named_entries};
use super::properties_scan::{Names, may_declare_nodes};
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result};
use crate::source::SourceFile;
use crate::sync::ITEMS_IN_A_ROW;
use crate::yaml;

/// A properties file that is parsed on first use.
struct LazyFile {
    file: Arc<SourceFile>,
    document: OnceLock<Result<Data>>,
}

impl LazyFile {
    fn document(&self) -> &Result<Data> {
        self.document.get_or_init(|| yaml::parse(&self.file))
    }
}

/// A file in which a node's name follows a `name`, and where the node's entry would be in it.
struct Mention {
    file: Arc<LazyFile>,
    section: &'static str,
    name: String,
}

/// A node's entries in properties files. The most specific is the last: a model and then its version,
/// or a source and then its table.
#[derive(Default)]
pub struct Properties {
    /// The entries in the files that were parsed while the project loaded.
    pub(super) entries: Vec<Data>,
    /// The error in one of those files, if it names the node.
    pub(super) fault: Option<Diagnostic>,
    mentions: Vec<Mention>,
    /// `entries`, and those that `mentions` turn out to hold.
    all_entries: OnceLock<Vec<Data>>,
}

impl Properties {
    /// The error in a properties file that names the node, and whose settings for it are therefore unknown.
    pub fn fault(&self) -> Option<&Diagnostic> {
        if let Some(fault) = &self.fault {
            return Some(fault);
        }
        self.mentions
            .iter()
            .find_map(|mention| mention.file.document().as_ref().err())
    }

    /// The paths of the files that were parsed while the project loaded, and that describe the node or fail to.
    pub fn parsed_files(&self) -> impl Iterator<Item = &str> {
        let entry_spans = self.entries.iter().map(|entry| &entry.span);
        let fault_span = self.fault.as_ref().and_then(|fault| fault.span.as_ref());
        entry_spans.chain(fault_span).map(|span| span.file.path.as_str())
    }

    fn read_all_entries(&self) -> Vec<Data> {
        let mut entries = self.entries.clone();
        for mention in &self.mentions {
            let Ok(document) = mention.file.document() else {
                continue;
            };
            for (name, entry) in named_entries(document, mention.section) {
                if name == mention.name {
                    entries.push(entry.clone());
                }
            }
        }
        entries
    }
}

impl Deref for Properties {
    type Target = [Data];

    fn deref(&self) -> &[Data] {
        if self.mentions.is_empty() {
            return &self.entries;
        }
        self.all_entries.get_or_init(|| self.read_all_entries())
    }
}

/// Hands each file that can wait to the nodes that it names, and parses the others.
/// Among those is any that may describe a node of another package, which has one of the `foreign_names`.
pub(super) fn set_aside(
    focus: &[PathBuf],
    listed: Vec<Listed>,
    nodes: &mut [Node],
    foreign_names: &[String],
) -> Vec<PropertiesFile> {
    if listed.is_empty() {
        return Vec::new();
    }
    let names = Names::of(nodes, foreign_names);
    let scanned: Vec<Scanned> = listed
        .into_par_iter()
        .with_max_len(ITEMS_IN_A_ROW)
        .map(|file| scan(focus, file, &names))
        .collect();

    let mut parsed = Vec::new();
    for scanned in scanned {
        match scanned {
            Scanned::Parsed(file) => parsed.push(file),
            Scanned::Waiting { file, named_nodes } => {
                for index in named_nodes {
                    let node = &mut nodes[index];
                    node.properties.mentions.push(Mention {
                        file: file.clone(),
                        section: node.kind.section(),
                        name: node.name.clone(),
                    });
                }
            }
        }
    }
    parsed
}

/// What has become of one properties file.
enum Scanned {
    Parsed(PropertiesFile),
    Waiting {
        file: Arc<LazyFile>,
        /// The positions of the nodes that it may have an entry for.
        named_nodes: Vec<usize>,
    },
}

fn scan(focus: &[PathBuf], listed: Listed, names: &Names) -> Scanned {
    let is_in_focus = focus.iter().any(|wanted| Path::new(&listed.path).starts_with(wanted));
    let file = listed.read();

    if !is_in_focus
        && let Ok(file) = &file
        && !may_declare_nodes(&file.text)
        && let Some(named_nodes) = names.own_nodes_in(&file.text)
    {
        let file = Arc::new(LazyFile {
            file: file.clone(),
            document: OnceLock::new(),
        });
        return Scanned::Waiting { file, named_nodes };
    }

    let document = file.and_then(|file| yaml::parse(&file));
    Scanned::Parsed(PropertiesFile { listed, document })
}
