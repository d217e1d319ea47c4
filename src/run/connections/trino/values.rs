//! The JSON in which Trino sends types and values, as the text that the rest of mbc reads.

use serde::Deserialize;
use serde_json::Value;

use crate::sql::Column;
use crate::warehouse::{Answer, CellKind};

#[derive(Deserialize)]
pub(super) struct ResultColumn {
    name: String,
    #[serde(rename = "type")]
    data_type: String,
}

impl ResultColumn {
    /// Its name, and its type as the catalog spells it. Only the protocol puts a space into a decimal's size.
    pub fn described(&self) -> (Column, String) {
        let mut data_type = String::new();
        for (position, piece) in self.data_type.split(", ").enumerate() {
            let is_scale = piece.starts_with(|first: char| first.is_ascii_digit());
            if position > 0 {
                data_type += if is_scale { "," } else { ", " };
            }
            data_type += piece;
        }
        (Column::new(&self.name), data_type)
    }

    fn kind(&self) -> CellKind {
        match self.data_type.split(['(', ' ']).next().unwrap_or_default() {
            "tinyint" | "smallint" | "integer" | "bigint" | "real" | "double" => CellKind::Number,
            "decimal" => CellKind::Decimal,
            "boolean" => CellKind::Boolean,
            "date" => CellKind::Date,
            "timestamp" => CellKind::Timestamp,
            _ => CellKind::Text,
        }
    }
}

pub(super) fn answer(columns: &[ResultColumn], rows: &[Vec<Value>]) -> Answer {
    let mut answer = Answer::default();
    for column in columns {
        answer.columns.push((column.name.clone(), column.kind()));
    }
    for row in rows {
        let cells = row.iter().zip(&answer.columns);
        answer
            .rows
            .push(cells.map(|(value, (_, kind))| text(value, *kind)).collect());
    }
    answer
}

fn text(value: &Value, kind: CellKind) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) if kind == CellKind::Timestamp => Some(with_offset(text).unwrap_or_else(|| text.clone())),
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// A time that ends in a zone, as `2026-05-14 10:00:00 Europe/Berlin` does, with an offset in the zone's place.
fn with_offset(text: &str) -> Option<String> {
    let (local, zone) = text.rsplit_once(' ')?;
    if !local.contains(' ') {
        return None;
    }
    if zone.starts_with(['+', '-']) {
        return Some(format!("{local}{zone}"));
    }
    let zoned = local.parse::<jiff::civil::DateTime>().ok()?.in_tz(zone).ok()?;
    Some(format!("{local}{}", zoned.strftime("%:z")))
}
