//! What the text of a properties file shows of its nodes, without parsing it. In any case of doubt, it must be parsed.

use foldhash::{HashMap, HashSet};
use memchr::memmem;

use super::Node;

/// Whether some YAML may declare nodes of its own, and not only describe those that have files.
pub(super) fn may_declare_nodes(text: &str) -> bool {
    ["sources", "versions", "snapshots"]
        .iter()
        .any(|key| has_key(text, key))
}

/// The names to look for in properties files. A name such as `a-b` is sought by its first word.
pub(super) struct Names<'a> {
    /// The positions of the package's own nodes.
    own: HashMap<&'a [u8], Vec<usize>>,
    foreign: HashSet<&'a [u8]>,
}

impl<'a> Names<'a> {
    pub fn of(nodes: &'a [Node], foreign_names: &'a [String]) -> Self {
        let mut own: HashMap<&[u8], Vec<usize>> = HashMap::default();
        for (index, node) in nodes.iter().enumerate() {
            own.entry(first_word(&node.name)).or_default().push(index);
        }
        let foreign = foreign_names.iter().map(|name| first_word(name)).collect();
        Self { own, foreign }
    }

    /// The positions of the nodes that some YAML may have an entry for. `None` if only parsing it can tell, or if it
    /// may describe a foreign node.
    pub fn own_nodes_in(&self, text: &str) -> Option<Vec<usize>> {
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
