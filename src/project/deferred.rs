//! A node's entries in properties files. Parsing YAML is most of the cost of loading a project, so a
//! command about a few files leaves each other properties file unparsed until one of its nodes is used.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use memchr::memmem;
use rayon::prelude::*;

use super::Node;
use super::listing::Listed;
use super::properties::{PropertiesFile, named_entries};
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result};
use crate::source::SourceFile;
use crate::sync::ITEMS_IN_A_ROW;
use crate::yaml;

/// A file that has one of these keys may declare nodes of its own, so it cannot wait.
const DECLARING_KEYS: [&str; 3] = ["sources", "versions", "snapshots"];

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
        && !DECLARING_KEYS.iter().any(|key| has_key(&file.text, key))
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

/// The names to look for in properties files. A name such as `a-b` is sought by its first word.
struct Names<'a> {
    /// The positions of the package's own nodes.
    own: HashMap<&'a [u8], Vec<usize>>,
    foreign: HashSet<&'a [u8]>,
}

impl<'a> Names<'a> {
    fn of(nodes: &'a [Node], foreign_names: &'a [String]) -> Self {
        let mut own: HashMap<&[u8], Vec<usize>> = HashMap::default();
        for (index, node) in nodes.iter().enumerate() {
            own.entry(first_word(&node.name)).or_default().push(index);
        }
        let foreign = foreign_names.iter().map(|name| first_word(name)).collect();
        Self { own, foreign }
    }

    /// The positions of the nodes that some YAML may have an entry for. `None` if only parsing it can tell, or if it
    /// may describe a foreign node.
    fn own_nodes_in(&self, text: &str) -> Option<Vec<usize>> {
        // A name that starts with no word, such as `-a`, is filed under the empty one. Any file may hold it.
        let mut named_nodes = self.own.get(b"".as_slice()).cloned().unwrap_or_default();

        for key in memmem::find_iter(text.as_bytes(), "name") {
            let after_key = &text.as_bytes()[key + "name".len()..];
            let gap = after_key.iter().take_while(|byte| is_word_break(byte)).count();
            let (between, value) = after_key.split_at(gap);
            if is_indirect_value(between) || is_indirect_key(&text[..key]) {
                return None;
            }

            let word = value.split(is_word_break).next().unwrap_or_default();
            if self.foreign.contains(word) && between.contains(&b':') {
                return None;
            }
            named_nodes.extend(self.own.get(word).into_iter().flatten());
        }
        named_nodes.sort_unstable();
        named_nodes.dedup();
        Some(named_nodes)
    }
}

/// Whether what stands between a key and the next word shows that word to be an alias, an anchor, a tag, a comment or
/// part of a block's header, and so not the key's value.
fn is_indirect_value(between: &[u8]) -> bool {
    let from_colon = between.iter().skip_while(|byte| b"\"' ".contains(byte));
    let mut marks = from_colon.filter(|byte| !byte.is_ascii_whitespace());
    marks.next() == Some(&b':') && marks.next().is_some_and(|mark| b"*&!#|>".contains(mark))
}

/// Whether the word after some text has a `?` or an anchor before it. It may then be a key with its colon elsewhere.
fn is_indirect_key(before: &str) -> bool {
    const LONGEST_ANCHOR: usize = 100;

    let before = before.trim_end_matches(['"', '\'']).trim_end().as_bytes();
    let last_word = before
        .iter()
        .rev()
        .take(LONGEST_ANCHOR)
        .take_while(|byte| !byte.is_ascii_whitespace());
    matches!(last_word.last(), Some(b'?' | b'&'))
}

/// Whether a word may be a key in some YAML, or one that lacks its colon, and is not only part of a description.
fn has_key(text: &str, key: &str) -> bool {
    memmem::find_iter(text.as_bytes(), key).any(|start| {
        let before = &text[..start];
        let after = text[start + key.len()..].trim_start_matches(['"', '\'']);
        let starts_line = matches!(before.trim_end_matches(' ').bytes().next_back(), None | Some(b'\n'));
        after.trim_start().starts_with(':') || starts_line || is_indirect_key(before)
    })
}

fn first_word(name: &str) -> &[u8] {
    name.as_bytes().split(is_word_break).next().unwrap_or_default()
}

fn is_word_break(byte: &u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'_'
}
