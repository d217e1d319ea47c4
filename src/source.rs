//! Files as mbc has read them, and places in them.

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::limits;

/// Most files of a project are smaller than this, and are read in one call.
const USUAL_FILE_BYTES: usize = 8 << 10;

/// The text of one file, with `\n` line ends and no byte-order mark.
pub struct SourceFile {
    /// The path as shown to the user: relative to the project, with forward slashes.
    pub path: String,
    pub text: String,
    /// The file may hold credentials, so diagnostics name its lines but never quote them.
    pub confidential: bool,
}

impl SourceFile {
    pub fn new(path: impl Into<String>, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = if text.contains('\r') {
            text.replace("\r\n", "\n").replace('\r', "\n")
        } else {
            text.to_owned()
        };
        Self {
            path: path.into(),
            text,
            confidential: false,
        }
    }

    pub fn read(location: &Path, shown_as: &str) -> io::Result<Self> {
        let text = Self::read_from(std::fs::File::open(location)?)?;
        Ok(Self::new(shown_as, &text))
    }

    /// Reads text with its line ends and byte-order mark as they are, and refuses more than the limit on size.
    pub fn read_from(input: impl Read) -> io::Result<String> {
        let mut text = String::with_capacity(USUAL_FILE_BYTES);
        input.take(limits::FILE_BYTES + 1).read_to_string(&mut text)?;
        if text.len() as u64 > limits::FILE_BYTES {
            let message = format!("it is larger than the limit of {} MiB", limits::FILE_BYTES >> 20);
            return Err(io::Error::other(message));
        }
        Ok(text)
    }

    /// The nearest offset, at or before the given one, that is inside the text and not inside a character.
    fn boundary_at(&self, offset: usize) -> u32 {
        let mut offset = offset.min(self.text.len());
        while !self.text.is_char_boundary(offset) {
            offset -= 1;
        }
        offset as u32
    }
}

/// A byte range of a file.
#[derive(Clone)]
pub struct Span {
    pub file: Arc<SourceFile>,
    start: u32,
    end: u32,
}

impl Span {
    /// The range is pulled inside the file and onto character boundaries.
    pub fn new(file: &Arc<SourceFile>, range: Range<usize>) -> Self {
        let start = file.boundary_at(range.start);
        Self {
            file: file.clone(),
            start,
            end: file.boundary_at(range.end).max(start),
        }
    }

    pub fn start_of(file: &Arc<SourceFile>) -> Self {
        Self::new(file, 0..0)
    }

    /// The whole of a text that is no file, such as a command-line value or an unreadable file.
    pub fn detached(label: &str, text: &str) -> Self {
        Self::new(&Arc::new(SourceFile::new(label, text)), 0..text.len())
    }

    /// One line of a file that is too large to keep, by its number. Only the line's start is shown.
    pub fn of_line(path: &str, number: usize, line: &str) -> Self {
        const SHOWN: usize = 200;

        let mut text = "\n".repeat(number - 1);
        text.extend(line.chars().take(SHOWN));
        Self::new(&Arc::new(SourceFile::new(path, &text)), number - 1..text.len())
    }

    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn text(&self) -> &str {
        &self.file.text[self.range()]
    }

    /// A part of this span, given by offsets from its start.
    pub fn part(&self, range: Range<usize>) -> Self {
        let start = self.start as usize;
        Self::new(&self.file, start + range.start..start + range.end)
    }

    /// Where some text first stands in this span.
    pub fn offset_of(&self, text: &str) -> Option<usize> {
        // It is most often the whole span, and preparing a search for a long text takes longer than comparing it.
        if self.text().starts_with(text) {
            return Some(0);
        }
        self.text().find(text)
    }

    /// The line and column, both counted from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = &self.file.text[..self.start as usize];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = before.bytes().filter(|&byte| byte == b'\n').count() + 1;
        let column = before[line_start..].chars().count() + 1;
        (line, column)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range() == other.range() && self.file.path == other.file.path
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_and_column();
        write!(f, "{}:{line}:{column}", self.file.path)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
