//! Scripts as SQL text that an engine's own client can run.

use std::io::{self, Write};

use rayon::prelude::*;

use super::highlight::highlighted;
use super::{count, mode_suffix, on_one_line};
use crate::compile::{Batch, Compilation, InputNote, Script};
use crate::diagnostic::Result;
use crate::dialects::Engine;
use crate::sql::{Role, Statement};
use crate::sync::ITEMS_IN_A_ROW;
use crate::window::Window;

/// How many scripts have their statements made side by side, before any of them is written.
const SCRIPTS_AT_ONCE: usize = 256;

/// A script with more batches than this has each made only when it is written, so that memory does not grow with them.
const PREPARED_BATCHES: usize = 8;

/// What is printed of one script.
struct Parts<'a> {
    script: &'a Script,
    header: Vec<String>,
    before: Vec<Statement>,
    batches: Box<dyn Iterator<Item = Result<Batch>> + Send + 'a>,
    after: Vec<Statement>,
}

impl<'a> Parts<'a> {
    fn of(script: &'a Script) -> Self {
        Self {
            script,
            header: header(script),
            before: script.before(),
            batches: Box::new(script.batches()),
            after: script.after(),
        }
    }

    /// The same with its batches made already, if they are few and need no turn at the one connection.
    fn prepared(script: &'a Script) -> Self {
        let mut parts = Self::of(script);
        if script.plan.work.batch_count() <= PREPARED_BATCHES && script.is_offline() && script.seed.is_none() {
            let batches: Vec<Result<Batch>> = parts.batches.collect();
            parts.batches = Box::new(batches.into_iter());
        }
        parts
    }
}

pub struct Printer<W> {
    pub out: W,
    dialect: Engine,
    colour: bool,
    /// The routines that the text so far has defined.
    routines: Vec<&'static str>,
}

impl<W: Write> Printer<W> {
    pub fn new(out: W, dialect: Engine, colour: bool) -> Self {
        Self {
            out,
            dialect,
            colour,
            routines: Vec::new(),
        }
    }

    pub fn compilation(&mut self, compilation: &Compilation) -> io::Result<()> {
        self.section("on-run-start", &compilation.on_run_start)?;
        for scripts in compilation.scripts.chunks(SCRIPTS_AT_ONCE) {
            let prepared: Vec<Parts> = scripts
                .par_iter()
                .with_max_len(ITEMS_IN_A_ROW)
                .map(Parts::prepared)
                .collect();
            for parts in prepared {
                self.parts(parts)?;
            }
        }
        self.section("on-run-end", &compilation.on_run_end)?;
        self.out.flush()
    }

    pub fn script(&mut self, script: &Script) -> io::Result<()> {
        self.parts(Parts::of(script))
    }

    fn parts(&mut self, parts: Parts) -> io::Result<()> {
        let Parts {
            script,
            header,
            before,
            batches,
            after,
        } = parts;
        let mut batches = batches.peekable();
        if let Some(Ok(first)) = batches.peek() {
            self.define_routines(&first.statements)?;
        }
        self.define_routines(&after)?;

        let rule = "=".repeat(77);
        self.comment(&rule)?;
        for line in header {
            self.comment(&line)?;
        }
        self.comment(&rule)?;
        writeln!(self.out)?;

        self.statements(&before)?;
        for (index, batch) in batches.enumerate() {
            // Every batch was rendered once before any is written, so no error is expected here.
            let batch = batch.map_err(|error| io::Error::other(error.message.clone()))?;
            if let Some(window) = batch.window {
                let total = script.plan.work.batch_count();
                let zone = window.size.zone.name();
                self.comment(&format!("---- batch {} of {total}: {window} {zone}", index + 1))?;
            }
            self.statements(&batch.statements)?;
        }

        if script.plan.work.windows.is_some() {
            self.section("after the batches", &after)
        } else {
            self.statements(&after)
        }
    }

    /// A routine is defined outside any model's transaction, so that a failure does not take it from later models.
    fn define_routines(&mut self, statements: &[Statement]) -> io::Result<()> {
        for shorthand in statements.iter().filter_map(|statement| statement.shorthand.as_ref()) {
            if self.routines.contains(&shorthand.name) {
                continue;
            }
            self.routines.push(shorthand.name);

            self.comment(&format!("---- {} {}.", shorthand.name, shorthand.purpose))?;
            self.comment("It is the same for every model. --format json has it with line breaks and comments.")?;
            self.text(&shorthand.definition())?;
            writeln!(self.out, ";\n")?;
        }
        Ok(())
    }

    pub fn section(&mut self, title: &str, statements: &[Statement]) -> io::Result<()> {
        if !statements.is_empty() {
            self.comment(&format!("---- {title}"))?;
        }
        self.statements(statements)
    }

    /// A blank line sets each long statement apart, and ends the group.
    fn statements(&mut self, statements: &[Statement]) -> io::Result<()> {
        let is_long = |statement: &Statement| statement.note.is_some() || statement.sql.contains('\n');
        for (index, statement) in statements.iter().enumerate() {
            if let Some(note) = &statement.note {
                self.comment(note)?;
            }
            match &statement.shorthand {
                Some(shorthand) if self.routines.contains(&shorthand.name) => self.text(&shorthand.call)?,
                _ => self.text(&statement.sql)?,
            }

            // A hook that could not be rendered is only a comment.
            if statement.role != Role::MissingHook {
                write!(self.out, ";")?;
            }
            writeln!(self.out)?;

            if is_long(statement) || statements.get(index + 1).is_none_or(is_long) {
                writeln!(self.out)?;
            }
        }
        Ok(())
    }

    /// A name with a line break in it must not end the comment.
    fn comment(&mut self, text: &str) -> io::Result<()> {
        self.text(&["-- ", &on_one_line(text)].concat())?;
        writeln!(self.out)
    }

    fn text(&mut self, sql: &str) -> io::Result<()> {
        if self.colour {
            self.out
                .write_all(highlighted(self.dialect.traits().syntax, sql).as_bytes())
        } else {
            self.out.write_all(sql.as_bytes())
        }
    }
}

/// The lines of the comment above a model's statements.
fn header(script: &Script) -> Vec<String> {
    let plan = &script.plan;
    let declaration = script.node().declaration();
    let kind = match script.node().strategy() {
        Some(strategy) => format!("incremental, {}{}", strategy.name(), mode_suffix(plan.work.mode)),
        None => plan.materialization.name().to_owned(),
    };

    let mut lines = vec![
        format!("{} ({kind})", declaration.versioned_name()),
        field("file", &declaration.path),
        field("relation", &script.relation()),
        field("write method", &plan.method()),
    ];
    match plan.work.range() {
        Some(range) => describe_batches(&mut lines, script, range),
        None => {
            let inputs: Vec<String> = script.inputs().into_iter().map(|input| input.label).collect();
            add_list(&mut lines, "not filtered", &inputs);
        }
    }
    lines
}

/// The header's lines on a microbatch model's windows, and on how much of each input a batch reads.
fn describe_batches(lines: &mut Vec<String>, script: &Script, range: Window) {
    let batches = count(script.plan.work.batch_count(), "batch", "batches");
    let zone = range.size.zone.name();
    lines.push(field(
        "batches",
        &format!("{batches} by {}, over {range} {zone}", range.size),
    ));

    let margin = script.margin();
    let mut sides = Vec::new();
    if !margin.before.is_zero() {
        sides.push(format!("{} before", margin.before));
    }
    if !margin.after.is_zero() {
        sides.push(format!("{} after", margin.after));
    }
    add_list(lines, "read margin", &sides);

    let mut filtered = Vec::new();
    let mut whole = Vec::new();
    for InputNote {
        label,
        filtered_on,
        opted_out,
        ..
    } in script.inputs()
    {
        match filtered_on {
            Some(column) => filtered.push(format!("{label} on {column}")),
            None if opted_out => whole.push(format!("{label} (read whole, as asked)")),
            None => whole.push(format!("{label} (no event_time)")),
        }
    }
    add_list(lines, "filtered", &filtered);
    add_list(lines, "not filtered", &whole);
}

fn add_list(lines: &mut Vec<String>, title: &str, items: &[String]) {
    if !items.is_empty() {
        lines.push(field(title, &items.join(", ")));
    }
}

/// A line of the header, padded so that all values start in one column.
fn field(title: &str, value: &str) -> String {
    let title = format!("{title}:");
    format!("{title:<14}{value}")
}
