//! Splits SQL into tokens, by byte range. It never fails, so it works on SQL that does not parse.

use std::ops::Range;
use std::sync::LazyLock;

use compact_str::CompactString;
use foldhash::HashSet;

/// Words that can follow a table in a FROM clause, and so are not its alias.
const CLAUSE_WORDS: &str = "anti asof cluster connect cross distribute except fetch for full group having inner \
    intersect join lateral left limit minus natural offset on order pivot positional qualify right select semi union \
    unpivot using where window";

/// Where engines differ on what a string or a comment is.
#[derive(Clone, Copy)]
pub struct Syntax {
    /// A backslash in a string escapes the next character.
    pub backslash_escapes: bool,
    /// `"a"` is a string, not a name.
    pub double_quoted_strings: bool,
    /// Three quotes start a string that only three quotes end.
    pub triple_quotes: bool,
    /// `$$a$$` and `$tag$a$tag$` are strings.
    pub dollar_strings: bool,
    pub nested_comments: bool,
    /// What starts a line comment, beside `--`.
    pub line_comment: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedName,
    Text,
    Number,
    Symbol,
    Comment,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub start: usize,
    pub text: &'a str,
    /// False for a string or comment that the SQL ends inside.
    pub closed: bool,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.end()
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether this is a given keyword, unquoted name or symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    /// 1 for a bracket that opens, -1 for one that closes, and otherwise 0.
    pub fn nesting(&self) -> i32 {
        if self.is("(") || self.is("[") {
            1
        } else if self.is(")") || self.is("]") {
            -1
        } else {
            0
        }
    }

    /// Whether a token that follows a table begins its alias.
    pub fn begins_alias(&self) -> bool {
        match self.kind {
            Kind::Word => !CLAUSE_WORDS.split_whitespace().any(|word| self.is(word)),
            Kind::QuotedName => true,
            Kind::Text | Kind::Number | Kind::Symbol | Kind::Comment => false,
        }
    }

    /// A name without its quotes.
    pub fn name(&self) -> Option<&str> {
        match self.kind {
            Kind::Word => Some(self.text),
            Kind::QuotedName => Some(self.text.trim_matches(['"', '`'])),
            _ => None,
        }
    }
}

impl Syntax {
    pub fn tokens(self, sql: &str) -> impl Iterator<Item = Token<'_>> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let mut rest = sql[at..].trim_ascii_start();
            if !rest.as_bytes().first()?.is_ascii_graphic() {
                rest = rest.trim_start();
            }
            let start = sql.len() - rest.len();
            let (kind, length) = self.first_token(rest)?;
            at = start + length.unwrap_or(rest.len());
            Some(Token {
                kind,
                start,
                text: &sql[start..at],
                closed: length.is_some(),
            })
        })
    }

    /// The tokens that are not comments.
    pub fn code(self, sql: &str) -> impl Iterator<Item = Token<'_>> {
        self.tokens(sql).filter(|token| token.kind != Kind::Comment)
    }

    /// Whether some SQL closes each string and comment that it opens, and has no semicolon outside them.
    /// This is several times quicker than reading all of its tokens.
    pub fn is_one_closed_piece(self, sql: &str) -> bool {
        let may_matter = |byte: u8| matches!(byte, b';' | b'\'' | b'"' | b'`' | b'$' | b'-' | b'/' | b'#');

        let mut rest = sql;
        while let Some(found) = rest.bytes().position(may_matter) {
            // What stands right before it can change its meaning, as in `E'a'` and `a$b`.
            let is_separator = |byte: u8| matches!(byte, b' ' | b'\n' | b'(' | b',');
            let start = rest[..found].bytes().rposition(is_separator).map_or(0, |at| at + 1);
            let mut tokens = self.tokens(&rest[start..]);
            let Some(token) = tokens.find(|token| start + token.end() > found) else {
                break;
            };
            if !token.closed || token.is(";") {
                return false;
            }
            rest = &rest[start + token.end()..];
        }
        true
    }

    /// One statement without its final semicolons, safe to follow with one.
    pub fn unterminated(self, sql: &str) -> String {
        let last = self.code(sql).filter(|token| !token.is(";")).last();
        let end = last.map_or(0, |token| token.end());
        sql[..end].trim_start().to_owned()
    }

    /// Each of several statements, without its semicolon.
    pub fn statements(self, sql: &str) -> Vec<&str> {
        let tokens: Vec<Token> = self.code(sql).collect();
        let text_of = |statement: &[Token]| Some(&sql[statement.first()?.start..statement.last()?.end()]);
        tokens.split(|token| token.is(";")).filter_map(text_of).collect()
    }

    /// The last of several statements, without its semicolon.
    pub fn last_statement(self, sql: &str) -> &str {
        self.statements(sql).pop().unwrap_or_default()
    }

    /// A query without its final semicolons, for use inside brackets. Its comments stay.
    pub fn without_semicolons(self, sql: &str) -> String {
        let mut text = sql.to_owned();
        if sql.contains(';') && !self.is_one_closed_piece(sql) {
            let tokens: Vec<Token> = self.code(sql).collect();
            for semicolon in tokens.iter().rev().take_while(|token| token.is(";")) {
                text.replace_range(semicolon.range(), "");
            }
        }
        text.trim().to_owned()
    }

    /// The kind of the token at the start of some text, and its length. It has none if the text ends inside it.
    fn first_token(self, rest: &str) -> Option<(Kind, Option<usize>)> {
        let first = rest.chars().next()?;
        let second = rest.as_bytes().get(1).copied();
        let length_while = |is_part: fn(char) -> bool| Some(rest.find(|c| !is_part(c)).unwrap_or(rest.len()));

        let is_own_comment =
            first.is_ascii_punctuation() && self.line_comment.is_some_and(|start| rest.starts_with(start));
        if (first == '-' && second == Some(b'-')) || is_own_comment {
            return Some((Kind::Comment, Some(rest.find('\n').unwrap_or(rest.len()))));
        }
        Some(match first {
            '/' if second == Some(b'*') => (Kind::Comment, self.comment_length(rest)),
            '\'' => (Kind::Text, self.quoted_length(rest, self.backslash_escapes)),
            '"' if self.double_quoted_strings => (Kind::Text, self.quoted_length(rest, self.backslash_escapes)),
            '"' | '`' => (Kind::QuotedName, self.quoted_length(rest, false)),
            // In `E'...'` a backslash escapes, even where it otherwise does not.
            'e' | 'E' if second == Some(b'\'') => (
                Kind::Text,
                self.quoted_length(&rest[1..], true).map(|length| length + 1),
            ),
            '$' if self.dollar_strings => match dollar_tag(rest) {
                Some(tag) => (Kind::Text, rest[tag.len()..].find(tag).map(|at| at + 2 * tag.len())),
                None => (Kind::Symbol, Some(1)),
            },
            '0'..='9' => (
                Kind::Number,
                length_while(|c| c.is_ascii_alphanumeric() || c == '.' || c == '_'),
            ),
            _ if first.is_alphabetic() || first == '_' => (Kind::Word, Some(word_length(rest))),
            _ => (Kind::Symbol, Some(first.len_utf8())),
        })
    }

    /// The length of the string or quoted name at the start of some text, with its quotes.
    fn quoted_length(self, rest: &str, backslash_escapes: bool) -> Option<usize> {
        let bytes = rest.as_bytes();
        let quote = bytes[0];
        let is_triple = self.triple_quotes && bytes.starts_with(&[quote; 3]);
        let delimiter = if is_triple { &bytes[..3] } else { &bytes[..1] };

        let mut at = delimiter.len();
        loop {
            at += bytes
                .get(at..)?
                .iter()
                .position(|&byte| byte == quote || byte == b'\\')?;
            let ahead = &bytes[at..];
            let is_escape = backslash_escapes && ahead[0] == b'\\';
            let is_doubled_quote = !is_triple && ahead.starts_with(&[quote; 2]);
            if is_escape || is_doubled_quote {
                at += 2;
            } else if ahead.starts_with(delimiter) {
                return Some(at + delimiter.len());
            } else {
                at += 1;
            }
        }
    }

    /// The length of the block comment at the start of some text.
    fn comment_length(self, rest: &str) -> Option<usize> {
        let mut depth = 1;
        let mut at = 2;
        while depth > 0 {
            match rest.as_bytes().get(at..at + 2)? {
                b"*/" => {
                    depth -= 1;
                    at += 2;
                }
                b"/*" if self.nested_comments => {
                    depth += 1;
                    at += 2;
                }
                _ => at += 1,
            }
        }
        Some(at)
    }
}

/// The length of the word at the start of some text. Most words are ASCII, which needs no decoding.
fn word_length(rest: &str) -> usize {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (plain, tail) = rest.split_at(rest.bytes().take_while(is_plain).count());
    if tail.bytes().next().is_none_or(|next| next.is_ascii() && next != b'$') {
        return plain.len();
    }
    let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    plain.len() + tail.find(|c| !is_part(c)).unwrap_or(tail.len())
}

/// The `$$` or `$tag$` at the start of some text.
fn dollar_tag(rest: &str) -> Option<&str> {
    let length = rest[1..].find(|c: char| !c.is_ascii_alphabetic() && c != '_')?;
    if rest[1 + length..].starts_with('$') {
        Some(&rest[..length + 2])
    } else {
        None
    }
}

/// Words that some engine will not take as a bare name, in alphabetical order. Quoting a word that one engine does not
/// reserve does no harm there, so all engines share the list.
const RESERVED: &str = "\
    account aes128 aes256 all allowoverwrite alter analyse analyze and anti any array as asc asof \
    assert_rows_modified asymmetric at authorization az64 backup between binary blanksasnull both by bytedict bzip2 \
    case cast check collate collation column concurrently connect connection constraint contains create credentials \
    cross cube current current_catalog current_date current_path current_role current_schema current_time \
    current_timestamp current_user current_user_id database deallocate default deferrable define deflate defrag \
    delete delta delta32k desc describe disable distinct do drop else emptyasnull enable encode encrypt encryption \
    end enum escape except exclude execute exists explicit extract false fetch following for foreign freeze from \
    full glob globaldict256 globaldict64k grant graph_table group grouping groups gscluster gzip hash having \
    identity if ignore ilike in increment initially inner insert intersect interval into is isnull issue join \
    json_array json_exists json_object json_query json_table json_value lambda language lateral leading left like \
    limit listagg localtime localtimestamp lookup lun luns lzo lzop match_recognize merge minus mostly16 mostly32 \
    mostly8 natural new no normalize not notnull null nulls of off offline offset old on only open or order \
    organization outer over overlaps parallel partition percent permissions pivot pivot_longer pivot_wider placing \
    positional preceding prepare primary proto qualify range raw readratio recover recursive references regexp \
    rejectlog resort respect restore returning revoke right rlike rollup row rows sample schema select semi \
    session_user set show similar skip snapshot some start struct summarize symmetric sysdate system system_user \
    table tablesample tag tdes text255 text32k then timestamp to top trailing treat trigger trim true \
    truncatecolumns try_cast uescape unbounded union unique unnest unpack unpivot update user using values variadic \
    verbose view wallet when whenever where window with within without";

pub fn is_reserved(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| RESERVED.split_whitespace().collect());
    WORDS.contains(CompactString::new(word).to_ascii_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    const POSTGRES: Syntax = Syntax {
        backslash_escapes: false,
        double_quoted_strings: false,
        triple_quotes: false,
        dollar_strings: true,
        nested_comments: true,
        line_comment: None,
    };

    #[test]
    fn every_reserved_word_is_found() {
        assert!(
            RESERVED
                .split_whitespace()
                .all(|word| is_reserved(&word.to_uppercase()))
        );
        assert!(!is_reserved("amount"));
    }

    #[test]
    fn semicolons_in_strings_and_comments_are_not_code() {
        let sql = r"select 'a'';\', E'\';', $x$;$x$ /* ; /* ; */ ; */; -- done;";
        assert_eq!(POSTGRES.code(sql).filter(|token| token.is(";")).count(), 1);
        assert_eq!(POSTGRES.unterminated(sql), r"select 'a'';\', E'\';', $x$;$x$");
    }
}
