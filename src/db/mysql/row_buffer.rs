//! A query's rows in a temporary file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use super::client::{self, Client};
use crate::common::{DbError, DbResult};

/// Each value follows its length, and this one stands for null.
const NULL_LENGTH: u32 = u32::MAX;

pub struct RowBuffer {
    file: BufReader<File>,
    width: usize,
    rows_left: u64,
}

impl RowBuffer {
    pub fn fill(client: &mut Client, sql: &str, width: usize) -> DbResult<Self> {
        let mut file = BufWriter::new(tempfile::tempfile().map_err(failed)?);
        let mut written = Ok(());
        let mut rows_left = 0;
        client.each_row(sql, |row| {
            written = (0..width).try_for_each(|index| write_value(&mut file, client::bytes(&row, index)));
            rows_left += 1;
            written.is_ok()
        })?;
        written.and_then(|()| file.rewind()).map_err(failed)?;
        Ok(Self { file: BufReader::new(file.into_parts().0), width, rows_left })
    }

    pub fn next_row(&mut self) -> DbResult<Option<Vec<Option<Vec<u8>>>>> {
        let Some(rows_left) = self.rows_left.checked_sub(1) else { return Ok(None) };
        self.rows_left = rows_left;
        (0..self.width).map(|_| read_value(&mut self.file)).collect::<io::Result<_>>().map(Some).map_err(failed)
    }
}

fn write_value(file: &mut impl Write, bytes: Option<&[u8]>) -> io::Result<()> {
    file.write_all(&bytes.map_or(NULL_LENGTH, |bytes| bytes.len() as u32).to_ne_bytes())?;
    file.write_all(bytes.unwrap_or_default())
}

fn read_value(file: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut length = [0; 4];
    file.read_exact(&mut length)?;
    let length = u32::from_ne_bytes(length);
    if length == NULL_LENGTH {
        return Ok(None);
    }
    let mut bytes = vec![0; length as usize];
    file.read_exact(&mut bytes)?;
    Ok(Some(bytes))
}

fn failed(error: io::Error) -> DbError {
    DbError::Failed(format!("its rows cannot wait in a temporary file: {error}; set TMPDIR to a folder with room"))
}
