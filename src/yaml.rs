//! Reads YAML as dbt does: YAML 1.1 scalars, anchors, merge keys, and the last of two equal keys.
//!
//! It is built on a port of libyaml, which dbt uses too: a parser that holds to YAML 1.2 rejects real
//! projects' indentation. serde_yaml gives no positions and rejects duplicate keys, so it only writes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use libyaml_safer::{EventData, Parser, ScalarStyle};
use serde_json::Value as Json;

use crate::data::{Data, Datum, Map};
use crate::diagnostic::{Diagnostic, Result, Rule};
use crate::limits;
use crate::source::{SourceFile, Span};

/// The bytes of text that count as one more value against [`limits::YAML_VALUES`].
const TEXT_BYTES_PER_VALUE: usize = 64;

/// The file's one document. An empty file is null.
pub fn parse(file: &Arc<SourceFile>) -> Result<Data> {
    // dbt strips the spaces around a file, so those may be tabs. The parser panics on a block scalar that the input
    // ends inside, so the input always ends with a line break.
    let start = stray_indentation(&file.text);
    let text = format!("{}\n", file.text[start..].trim_end());
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());

    let mut reader = Reader {
        parser,
        file,
        start,
        anchors: HashMap::new(),
        values: 0,
        deepest: 0,
        read_to: start,
    };

    // The parser panics on some faulty input, such as `[!a, b]`.
    limits::contained(|| reader.document()).unwrap_or_else(|_| {
        let span = Span::new(file, reader.read_to..reader.read_to);
        let error = invalid("invalid YAML: what follows cannot be read", &span);
        Err(error.help("put quotes around a value that starts with `!`"))
    })
}

/// The length of the spaces that a text starts with, unless it has several lines and all are indented.
fn stray_indentation(text: &str) -> usize {
    let is_blank = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with('#');
    let lines = || text.lines().filter(|line| !is_blank(line));
    if lines().nth(1).is_some() && lines().all(|line| line.starts_with(char::is_whitespace)) {
        return 0;
    }
    text.len() - text.trim_start().len()
}

/// A value in blocks, as PyYAML lays it out.
pub fn write(value: &Json) -> String {
    lines_of(value).join("\n") + "\n"
}

fn lines_of(value: &Json) -> Vec<String> {
    let indented = |lines: &[String]| Vec::from_iter(lines.iter().map(|line| format!("  {line}")));

    let mut lines = Vec::new();
    match value {
        Json::Array(items) if !items.is_empty() => {
            for inner in items.iter().map(lines_of) {
                lines.push(format!("- {}", inner[0]));
                lines.extend(indented(&inner[1..]));
            }
        }
        Json::Object(entries) if !entries.is_empty() => {
            for (key, item) in entries {
                let key = written_text(key);
                let inner = lines_of(item);
                match item {
                    Json::Array(items) if !items.is_empty() => lines.extend([vec![format!("{key}:")], inner].concat()),
                    Json::Object(entries) if !entries.is_empty() => {
                        lines.extend([vec![format!("{key}:")], indented(&inner)].concat());
                    }
                    _ => lines.push(format!("{key}: {}", inner[0])),
                }
            }
        }
        Json::String(text) => lines.push(written_text(text)),
        Json::Number(number) => lines.push(written_number(&number.to_string())),
        other => lines.push(other.to_string()),
    }
    lines
}

/// serde_yaml follows YAML 1.2, so it would leave bare some text that YAML 1.1 reads as a boolean, a number or a date.
fn written_text(text: &str) -> String {
    let starts_like_date = text
        .get(..5)
        .is_some_and(|start| start.ends_with('-') && start[..4].parse::<u16>().is_ok());
    let is_read_as_text = matches!(plain_scalar(text.to_owned()), Datum::Text(_)) && !["<<", "="].contains(&text);

    let usual = serde_yaml::to_string(text).unwrap_or_default();
    match usual.strip_suffix('\n') {
        Some(line) if line == text && (starts_like_date || !is_read_as_text) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        Some(line) if !line.contains('\n') => line.to_owned(),
        _ => Json::from(text).to_string(),
    }
}

/// In YAML 1.1 an exponent needs a point before it, and a sign.
fn written_number(digits: &str) -> String {
    let Some((mantissa, exponent)) = digits.split_once('e') else {
        return digits.to_owned();
    };
    let point = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['-', '+']) { "" } else { "+" };
    format!("{mantissa}{point}e{sign}{exponent}")
}

fn invalid(message: &str, span: &Span) -> Diagnostic {
    Diagnostic::error(Rule::INVALID_YAML, message).at(span)
}

/// What the parser has met, and where.
struct Event {
    data: EventData,
    range: Range<usize>,
}

/// A value with an anchor, and what each alias of it counts for against the limits.
struct Anchored {
    data: Data,
    values: usize,
    /// The levels of nesting inside it.
    height: usize,
}

/// Builds values from the parser's events.
struct Reader<'a> {
    parser: Parser<&'a [u8]>,
    file: &'a Arc<SourceFile>,
    /// The offset in the file at which the parser's input starts.
    start: usize,
    anchors: HashMap<String, Anchored>,
    /// The values read so far, where an alias counts as all that it stands for.
    values: usize,
    /// The greatest depth reached inside the value that is being read.
    deepest: usize,
    /// The offset at which the last event ended.
    read_to: usize,
}

impl Reader<'_> {
    fn document(&mut self) -> Result<Data> {
        let mut document = Data::new(Datum::Null, &Span::start_of(self.file));
        loop {
            let event = self.next_event()?;
            let value = match event.data {
                EventData::StreamEnd => return Ok(document),
                EventData::StreamStart { .. } | EventData::DocumentStart { .. } | EventData::DocumentEnd { .. } => {
                    continue;
                }
                _ => self.value(event, 0)?,
            };

            // An empty document, as a stray `---` makes, does not count as one.
            if document.is_null() {
                document = value;
            } else if !value.is_null() {
                let error = invalid("the file holds a second YAML document", &value.span);
                return Err(error.help("remove the `---` line above"));
            }
        }
    }

    fn next_event(&mut self) -> Result<Event> {
        let event = self.parser.parse().map_err(|error| self.syntax_error(&error))?;

        self.read_to = self.start + event.end_mark.index as usize;
        Ok(Event {
            data: event.data,
            range: self.start + event.start_mark.index as usize..self.read_to,
        })
    }

    fn syntax_error(&self, error: &libyaml_safer::Error) -> Diagnostic {
        // The parser gives no place for a control character.
        let text = &self.file.text;
        let offset = match error.problem_mark() {
            Some(mark) => self.start + mark.index as usize,
            None => text.find(|c: char| c.is_control() && !c.is_whitespace()).unwrap_or(0),
        };
        let span = Span::new(self.file, offset..offset);

        let message = match error.context() {
            Some(context) => format!("invalid YAML: {} {context}", error.problem()),
            None => format!("invalid YAML: {}", error.problem()),
        };
        let diagnostic = invalid(&message, &span);
        match help_for_invisible_character(&span) {
            Some(help) => diagnostic.help(help),
            None => diagnostic,
        }
    }

    /// Counts values at some depth, and refuses a document that passes a limit.
    fn count(&mut self, values: usize, depth: usize, span: &Span) -> Result<()> {
        self.values += values;
        self.deepest = self.deepest.max(depth);

        if depth > limits::DATA_DEPTH {
            let message = format!("YAML is nested more than {} levels deep", limits::DATA_DEPTH);
            return Err(Diagnostic::error(Rule::LIMIT_EXCEEDED, message).at(span));
        }
        if self.values > limits::YAML_VALUES {
            let message = format!("YAML expands to more than {} values", limits::YAML_VALUES);
            return Err(Diagnostic::error(Rule::LIMIT_EXCEEDED, message).at(span));
        }
        Ok(())
    }

    /// Reads the value that starts with an event.
    fn value(&mut self, event: Event, depth: usize) -> Result<Data> {
        let span = Span::new(self.file, event.range);
        let values_before = self.values;
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        self.count(1, depth, &span)?;

        let (anchor, data) = match event.data {
            EventData::Scalar {
                value: text,
                style,
                anchor,
                tag,
                ..
            } => {
                self.count(text.len() / TEXT_BYTES_PER_VALUE, depth, &span)?;
                let is_text = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.ends_with(":str"));
                let value = if is_text { Datum::Text(text) } else { plain_scalar(text) };
                (anchor, Data { value, span })
            }
            EventData::SequenceStart { anchor, .. } => (anchor, self.sequence(&span, depth)?),
            EventData::MappingStart { anchor, .. } => (anchor, self.mapping(&span, depth)?),
            EventData::Alias { anchor } => (None, self.alias(&anchor, &span, depth)?),
            _ => return Err(invalid("invalid YAML: a value was expected here", &span)),
        };

        if let Some(anchor) = anchor {
            let anchored = Anchored {
                data: data.clone(),
                values: self.values - values_before,
                height: self.deepest - depth,
            };
            self.anchors.insert(anchor, anchored);
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(data)
    }

    fn alias(&mut self, anchor: &str, span: &Span, depth: usize) -> Result<Data> {
        let Some(anchored) = self.anchors.get(anchor) else {
            return Err(invalid("this alias has no finished anchor above it", span));
        };
        let data = anchored.data.clone();
        self.count(anchored.values, depth + anchored.height, span)?;
        Ok(data)
    }

    fn sequence(&mut self, start: &Span, depth: usize) -> Result<Data> {
        let mut items = Vec::new();
        loop {
            let event = self.next_event()?;
            if matches!(event.data, EventData::SequenceEnd) {
                return Ok(Data::list(items, &self.first_line(start, event.range.end)));
            }
            items.push(self.value(event, depth + 1)?);
        }
    }

    fn mapping(&mut self, start: &Span, depth: usize) -> Result<Data> {
        let mut entries = Map::default();
        loop {
            let key_event = self.next_event()?;
            if matches!(key_event.data, EventData::MappingEnd) {
                return Ok(Data::map(entries, &self.first_line(start, key_event.range.end)));
            }
            let key = self.value(key_event, depth + 1)?;
            let value_event = self.next_event()?;
            let value = self.value(value_event, depth + 1)?;

            // A key such as `1` or `on` is kept as it was written.
            let name = match key.value {
                Datum::Text(name) => name,
                Datum::Map(_) | Datum::List(_) => {
                    let error = invalid("invalid YAML: a key must be a plain value", start);
                    return Err(error.help("put quotes around a value that starts with `{{`"));
                }
                _ => key.span.text().to_owned(),
            };

            if name == "<<" {
                // A merge key adds the entries of other mappings, but replaces none.
                for (name, merged) in value.items().iter().flat_map(Data::entries) {
                    entries.entry(name.clone()).or_insert_with(|| merged.clone());
                }
            } else {
                entries.insert(name, value);
            }
        }
    }

    /// The span by which a collection is shown: its first line, or the start of that if it is long.
    fn first_line(&self, start: &Span, end: usize) -> Span {
        let whole = Span::new(self.file, start.range().start..end);
        let length = whole.text().bytes().take(200).take_while(|&byte| byte != b'\n').count();
        whole.part(0..length)
    }
}

/// Help for an error that may come from a character which looks like a space, on its line or the one above.
fn help_for_invisible_character(error: &Span) -> Option<&'static str> {
    let (line_number, _) = error.line_and_column();
    for line in error
        .file
        .text
        .lines()
        .take(line_number)
        .skip(line_number.saturating_sub(2))
    {
        if line.trim_start_matches(' ').starts_with('\t') {
            return Some("indent with spaces, and not with tabs");
        }
        if line.contains('\u{a0}') {
            return Some("replace the no-break space here, or on the line above, with a plain one");
        }
    }
    None
}

/// The value of a scalar that has no quotes.
fn plain_scalar(text: String) -> Datum {
    match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Datum::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Datum::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Datum::Bool(false),
        _ => number(&text).unwrap_or(Datum::Text(text)),
    }
}

fn number(text: &str) -> Option<Datum> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let digits = unsigned.replace('_', "");

    if let Some(whole) = whole_number(&digits) {
        return Some(Datum::Int(sign * whole));
    }

    // In YAML 1.1 a float needs a point, and its exponent needs a sign. `1e3` is text.
    let has_unsigned_exponent = digits
        .split_once(['e', 'E'])
        .is_some_and(|(_, power)| !power.starts_with(['-', '+']));
    if !digits.contains('.') || has_unsigned_exponent {
        return None;
    }
    Some(Datum::Float(sign as f64 * digits.parse::<f64>().ok()?))
}

/// Reads a whole number that has no sign. YAML 1.1 reads `010` as octal and `1:30` in base 60.
fn whole_number(text: &str) -> Option<i64> {
    if let Some(digits) = text.strip_prefix("0x") {
        return in_base(digits, 16);
    }
    if let Some(digits) = text.strip_prefix("0b") {
        return in_base(digits, 2);
    }
    if text.starts_with('0') {
        return in_base(text, 8);
    }

    let mut parts = text.split(':');
    let mut number = in_base(parts.next()?, 10)?;
    for part in parts {
        let digit = in_base(part, 10)?;
        if digit >= 60 || part.len() > 2 {
            return None;
        }
        number = number.checked_mul(60)?.checked_add(digit)?;
    }
    Some(number)
}

fn in_base(digits: &str, base: u32) -> Option<i64> {
    // `from_str_radix` would accept a sign.
    if digits.starts_with(['-', '+']) {
        return None;
    }
    i64::from_str_radix(digits, base).ok()
}
