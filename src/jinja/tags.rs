//! Finds the tags of a template without parsing it, and the tokens inside a tag.
//!
//! On valid Jinja it agrees with Python's lexer. On broken Jinja it carries on with the next tag,
//! so that one faulty macro does not hide the others in its file.

use std::ops::Range;

use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TagKind {
    /// `{{ ... }}`
    Expression,
    /// `{% ... %}`
    Statement,
    /// `{# ... #}`
    Comment,
    /// `{% raw %}` or `{% endraw %}`. The text between the two holds no tags.
    Raw,
}

/// One tag. Its ranges are offsets into the template.
pub(super) struct Tag<'a> {
    pub kind: TagKind,
    /// The whole tag, with its delimiters.
    pub range: Range<usize>,
    /// What the tag holds, without delimiters, whitespace control or the spaces next to them.
    pub code: Range<usize>,
    /// The first word of a statement, such as `if`. Empty for other tags.
    pub keyword: &'a str,
    /// False if the closing delimiter is missing.
    pub is_closed: bool,
}

impl Tag<'_> {
    pub fn keyword_end(&self) -> usize {
        self.code.start + self.keyword.len()
    }
}

/// Whether text has anything in it for Jinja to render.
pub fn has_jinja(text: &str) -> bool {
    next_opening(text, 0).is_some()
}

/// The expressions and statements of a template, each with its delimiters.
pub fn tag_texts(text: &str) -> impl Iterator<Item = &str> {
    code_tags(text).map(|tag| &text[tag.range])
}

/// A template with its tags blanked out and every offset kept. An expression becomes a name made of
/// underscores, and any other tag becomes spaces.
pub fn blank_tags(text: &str) -> String {
    let mut blanked = String::with_capacity(text.len());
    for tag in Scanner::new(text) {
        let filler = if tag.kind == TagKind::Expression { '_' } else { ' ' };
        blanked.push_str(&text[blanked.len()..tag.range.start]);
        blanked.extend(std::iter::repeat_n(filler, tag.range.len()));
    }
    blanked.push_str(&text[blanked.len()..]);
    blanked
}

/// The code of a template that is one `{{ ... }}`, with nothing but spaces around it.
pub fn sole_expression(text: &str) -> Option<&str> {
    let text = text.trim();
    let tag = code_tags(text).next()?;
    if tag.kind == TagKind::Expression && tag.range.len() == text.len() {
        Some(&text[tag.code])
    } else {
        None
    }
}

/// The complete expressions and statements of a template, in order.
pub(super) fn code_tags(text: &str) -> impl Iterator<Item = Tag<'_>> {
    Scanner::new(text).filter(|tag| tag.is_closed && matches!(tag.kind, TagKind::Expression | TagKind::Statement))
}

/// Yields every tag of a template, in order.
struct Scanner<'a> {
    text: &'a str,
    position: usize,
    in_raw_block: bool,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            position: 0,
            in_raw_block: false,
        }
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Tag<'a>;

    fn next(&mut self) -> Option<Tag<'a>> {
        let start = if self.in_raw_block {
            next_endraw(self.text, self.position)?
        } else {
            next_opening(self.text, self.position)?
        };

        let mut tag = read_tag(self.text, start);
        if self.in_raw_block || tag.keyword == "raw" {
            tag.kind = TagKind::Raw;
            self.in_raw_block = !self.in_raw_block;
        }
        self.position = tag.range.end;
        Some(tag)
    }
}

/// The offset of the next `{{`, `{%` or `{#`.
fn next_opening(text: &str, from: usize) -> Option<usize> {
    let mut braces = memchr::memchr_iter(b'{', &text.as_bytes()[from..]).map(|offset| from + offset);
    braces.find(|&brace| matches!(text.as_bytes().get(brace + 1), Some(b'{' | b'%' | b'#')))
}

/// The offset of the next `{% endraw %}`.
fn next_endraw(text: &str, from: usize) -> Option<usize> {
    let mut openings = text[from..].match_indices("{%").map(|(offset, _)| from + offset);
    openings.find(|&opening| {
        let inside = text[opening + 2..].trim_start_matches(['-', '+']).trim_start();
        inside
            .strip_prefix("endraw")
            .is_some_and(|rest| rest.trim_start().trim_start_matches(['-', '+']).starts_with("%}"))
    })
}

/// Reads the tag whose opening delimiter is at `start`.
fn read_tag(text: &str, start: usize) -> Tag<'_> {
    let kind = match text.as_bytes()[start + 1] {
        b'{' => TagKind::Expression,
        b'%' => TagKind::Statement,
        _ => TagKind::Comment,
    };
    let inside_start = start + 2;
    let (inside_end, end) = match find_ending(text, inside_start, kind) {
        Ending::Delimiter(offset) => (offset, offset + 2),
        Ending::CutShort(offset) => (offset, offset),
    };

    let inside = &text[inside_start..inside_end];
    let code = inside.strip_prefix(['-', '+']).unwrap_or(inside).trim_start();
    let code_start = inside_end - code.len();
    let code = code.strip_suffix(['-', '+']).unwrap_or(code).trim_end();

    Tag {
        kind,
        range: start..end,
        code: code_start..code_start + code.len(),
        keyword: if kind == TagKind::Statement {
            leading_name(code)
        } else {
            ""
        },
        is_closed: end > inside_end,
    }
}

/// Where the inside of a tag stops.
enum Ending {
    /// At its closing delimiter.
    Delimiter(usize),
    /// At the end of the text or at the next statement, because it has no closing delimiter.
    CutShort(usize),
}

fn find_ending(text: &str, from: usize, kind: TagKind) -> Ending {
    if kind == TagKind::Comment {
        return match text[from..].find("#}") {
            Some(offset) => Ending::Delimiter(from + offset),
            None => Ending::CutShort(text.len()),
        };
    }

    // Only braces are counted. In valid Jinja, no other bracket can be open at a closing delimiter.
    let bytes = text.as_bytes();
    let mut open_braces = 0_usize;
    let mut position = from;
    while position < bytes.len() {
        match &bytes[position..] {
            [b'\'' | b'"', ..] => {
                position = string_end(text, position);
                continue;
            }
            [b'%', b'}', ..] if kind == TagKind::Statement => return Ending::Delimiter(position),
            [b'}', b'}', ..] if kind == TagKind::Expression && open_braces == 0 => return Ending::Delimiter(position),
            [b'{', b'%', ..] => return Ending::CutShort(position),
            [b'{', ..] => open_braces += 1,
            [b'}', ..] if open_braces > 0 => open_braces -= 1,
            // A dict was left open, and took the first half of the delimiter.
            [b'}', ..] if kind == TagKind::Expression && bytes[position - 1] == b'}' => {
                return Ending::Delimiter(position - 1);
            }
            _ => {}
        }
        position += 1;
    }
    Ending::CutShort(text.len())
}

/// The offset after the string whose opening quote is at `start`, or the end of the text if it never closes.
fn string_end(text: &str, start: usize) -> usize {
    let bytes = text.as_bytes();
    let quote = bytes[start];
    let mut position = start + 1;
    while let Some(&byte) = bytes.get(position) {
        if byte == quote {
            return position + 1;
        }
        position += if byte == b'\\' { 2 } else { 1 };
    }
    text.len()
}

/// The name that code starts with. Empty if it starts with anything else.
pub(super) fn leading_name(code: &str) -> &str {
    let length = code.bytes().take_while(|&byte| is_name_byte(byte)).count();
    &code[..length]
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// A string, with its quotes.
    String,
    /// A name or a number, with any dots in it: `ref`, `model.name`, `1.5`.
    Word,
    /// Any other character, but for an ASCII space.
    Symbol(char),
}

pub(super) struct Token {
    pub kind: TokenKind,
    pub range: Range<usize>,
}

/// The tokens in a range of a template that is code.
pub(super) fn tokens(text: &str, code: Range<usize>) -> impl Iterator<Item = Token> {
    let text = &text[..code.end];
    let mut position = code.start;
    std::iter::from_fn(move || {
        let rest = text[position..].trim_ascii_start();
        let start = text.len() - rest.len();
        let (kind, end) = match rest.chars().next()? {
            '\'' | '"' => (TokenKind::String, string_end(text, start)),
            first if first.is_ascii_alphanumeric() || first == '_' => {
                let word = rest.bytes().take_while(|&byte| is_name_byte(byte) || byte == b'.');
                (TokenKind::Word, start + word.count())
            }
            symbol => (TokenKind::Symbol(symbol), start + symbol.len_utf8()),
        };
        position = end;
        Some(Token {
            kind,
            range: start..end,
        })
    })
}

/// Bytes in the longest call that [`argument_span`] searches. Its callers repeat the search for each key.
const LONGEST_SEARCHED_CALL: usize = 50_000;

/// Where `key=value` or `'key': value` stands in a call. It is the whole call if the key is not written there.
pub fn argument_span(call: &Span, key: &str) -> Span {
    let text = call.text();
    if text.len() >= LONGEST_SEARCHED_CALL {
        return call.clone();
    }
    match find_key(text, key) {
        Some(start) => call.part(start..argument_end(text, start)),
        None => call.clone(),
    }
}

/// The offset of a key in a call. A nested dict may have the same key, so the least nested one is taken.
fn find_key(call: &str, key: &str) -> Option<usize> {
    let mut found = None;
    let mut found_depth = usize::MAX;
    let mut depth = 0_usize;
    for token in tokens(call, 0..call.len()) {
        match token.kind {
            TokenKind::Symbol('(' | '[' | '{') => depth += 1,
            TokenKind::Symbol(')' | ']' | '}') => depth = depth.saturating_sub(1),
            TokenKind::Symbol(_) => {}
            TokenKind::String | TokenKind::Word => {
                let name = call[token.range.clone()].trim_matches(['\'', '"']);
                if name != key || depth >= found_depth {
                    continue;
                }
                let after = call[token.range.end..].trim_start();
                if after.starts_with(['=', ':']) && !after.starts_with("==") {
                    found = Some(token.range.start);
                    found_depth = depth;
                }
            }
        }

        // Nothing is less nested than the call's own arguments.
        if found_depth <= 1 {
            break;
        }
    }
    found
}

/// The end of the last token before the comma or bracket that ends the argument at `start`.
fn argument_end(call: &str, start: usize) -> usize {
    let mut end = start;
    let mut depth = 0_usize;
    for token in tokens(call, start..call.len()) {
        match token.kind {
            TokenKind::Symbol(',' | ')' | ']' | '}') if depth == 0 => break,
            TokenKind::Symbol('(' | '[' | '{') => depth += 1,
            TokenKind::Symbol(')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        end = token.range.end;
    }
    end
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    fn texts(template: &str) -> Vec<&str> {
        tag_texts(template).collect()
    }

    #[test]
    fn a_tag_does_not_end_in_a_dict_or_a_string() {
        for tag in [
            "{{ f({'a': {'b': 1}}, 2) }}",
            "{{{'a': {'b': {}}}}}",
            r#"{{ '}}' ~ "\"}}" }}"#,
            "{%- set x = '%}' -%}",
        ] {
            assert_eq!(texts(&format!("it's {tag} }}}} {{{{ x }}}}")), [tag, "{{ x }}"]);
        }
    }

    #[test]
    fn comments_and_raw_blocks_hold_no_tags() {
        let template = "{# it's {{ a }} #}{%- raw -%}{{ ' {% endraw b %}{{ c }}{%+ endraw -%}{{ d }}";
        assert_eq!(texts(template), ["{{ d }}"]);
    }

    #[test]
    fn a_broken_tag_does_not_hide_the_next_statement() {
        for broken in [
            "{{ f( }} it's",
            "{{ {'a': 1 }} it's",
            "{{ a",
            "{% set a = {1: 2 %}",
            "{% if",
        ] {
            assert_eq!(
                texts(&format!("{broken} {{% endmacro %}}")).last(),
                Some(&"{% endmacro %}")
            );
        }
    }

    #[test]
    fn blanking_keeps_offsets() {
        assert_eq!(
            blank_tags("a {{ {1: {2: 'é'}} }} b{# c #}{% raw %}{{ d }}{% endraw %}{{ e"),
            "a ____________________ b                {{ d }}            ____"
        );
    }

    #[test]
    fn only_one_expression_is_a_sole_expression() {
        assert_eq!(sole_expression(" {{- {1: {2: '{{'}} -}}\n"), Some("{1: {2: '{{'}}"));
        for template in ["{{ a }}{{ b }}", "{{ a }} }}", "{# c #}{{ a }}", "{% a %}", "{{ a"] {
            assert_eq!(sole_expression(template), None, "{template}");
        }
    }

    #[test]
    fn an_argument_is_found_outside_strings_and_nested_dicts() {
        let text = r"config(hook='set a=\'(\'', meta={'a': 1, 'b': [2, 3]}, c=a == 1, a = f(4, ')') )";
        let call = Span::detached("m.sql", text);
        assert_eq!(argument_span(&call, "a").text(), "a = f(4, ')')");
        assert_eq!(argument_span(&call, "b").text(), "'b': [2, 3]");
        assert_eq!(argument_span(&call, "hook").text(), r"hook='set a=\'(\''");
        assert_eq!(argument_span(&call, "absent").text(), text);
    }
}
