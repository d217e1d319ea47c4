//! Which macros may call which, as far as their text shows.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::jinja::{Macro, tag_texts};
use crate::project::Project;

/// Every character outside ASCII counts, since only ASCII can end a name in Jinja.
pub(super) fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

/// Where each word of a text stands.
pub(super) fn word_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let pieces = text.as_bytes().split(|byte| !is_word_part(char::from(*byte)));
    let ranges = pieces.map(move |piece| {
        let range = start..start + piece.len();
        start = range.end + 1;
        range
    });
    ranges.filter(|range| !range.is_empty())
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    word_ranges(text).map(|range| &text[range])
}

/// The words in a template's tags. Any of them may be a call.
fn tag_words(template: &str) -> impl Iterator<Item = &str> {
    tag_texts(template).flat_map(words)
}

/// Every macro of the project and its packages, with its name.
pub(super) fn macros(project: &Project) -> Vec<(&str, &Macro)> {
    let all = project.packages.iter().flat_map(|package| &package.macros);
    all.map(|(name, found)| (name.as_str(), &**found)).collect()
}

/// A macro such as `postgres__clean` is also known as `clean`, the name that its callers use.
fn spellings(name: &str) -> [&str; 2] {
    [name, name.split_once("__").map_or(name, |(_, bare)| bare)]
}

/// For each macro's name, the names of the macros whose tags hold it.
pub(super) struct Callers<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Callers<'a> {
    /// `templates` are the macros, or whatever else can be called, each with its name.
    pub fn among(templates: &[(&'a str, &'a str)]) -> Self {
        // Only a word that names a macro can lead anywhere, and most are something else.
        let names: HashSet<&str> = templates.iter().flat_map(|(name, _)| spellings(name)).collect();
        let called = |text: &'a str| tag_words(text).filter(|word| names.contains(word)).collect();
        let mentioned: Vec<HashSet<&str>> = templates.par_iter().map(|(_, text)| called(text)).collect();

        let mut callers: HashMap<&str, Vec<&str>> = HashMap::default();
        for ((name, _), words) in templates.iter().zip(mentioned) {
            for word in words {
                callers.entry(word).or_default().push(name);
            }
        }
        Self(callers)
    }

    /// The names of some macros, and of all that may call them, directly or not.
    pub fn reaching(&self, mut pending: Vec<&'a str>) -> HashSet<&'a str> {
        let mut names = HashSet::default();
        while let Some(name) = pending.pop() {
            for spelling in spellings(name) {
                if names.insert(spelling) {
                    pending.extend(self.0.get(spelling).into_iter().flatten());
                }
            }
        }
        names
    }
}
