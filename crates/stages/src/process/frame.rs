//! What goes through the pipe: a line of JSON, and then as many bytes as its `size` says.

use std::io::{self, BufRead, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use penstock_lcs::{Blob, BlobReader, Context, Failure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;
const LONGEST_HEADER: u64 = 1 << 20;
const LARGEST_OUTPUT: u64 = 64 << 30;
pub(super) const BUFFER: usize = 128 << 10;

/// A process's first line, which says that it is ready.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct Hello {
    pub(super) version: u32,
    pub(super) path: bool,
    pub(super) load: bool,
    pub(super) save: bool,
    pub(super) error: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Call {
    Load,
    Compute,
    Save,
    Cancel,
}

#[derive(Debug, Serialize)]
pub(super) struct Request<'a> {
    pub(super) id: u64,
    pub(super) call: Call,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) path: Option<&'a Path>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) size: Option<u64>,
}

impl Request<'_> {
    pub(super) fn new(id: u64, call: Call) -> Self {
        Self {
            id,
            call,
            name: None,
            message: None,
            path: None,
            size: None,
        }
    }

    /// Opens the data now, so that a file that cannot be read leaves the pipe untouched.
    pub(super) fn with(mut self, data: Option<Blob>) -> io::Result<Outgoing> {
        self.size = data.as_ref().map(Blob::len);
        let mut header = serde_json::to_vec(&self)?;
        header.push(b'\n');
        Ok(Outgoing {
            header,
            size: self.size.unwrap_or(0),
            data: data.map(Blob::into_reader).transpose()?,
        })
    }
}

/// A request that is ready to be written.
#[derive(Debug)]
pub(super) struct Outgoing {
    header: Vec<u8>,
    size: u64,
    data: Option<BlobReader>,
}

impl Outgoing {
    pub(super) fn write(self, mut pipe: impl Write) -> io::Result<()> {
        let Some(mut data) = self.data else {
            return pipe.write_all(&self.header);
        };
        // A small frame goes in one write, which wakes the process once.
        let capacity = self.header.len() + self.size.min(BUFFER as u64) as usize;
        let mut pipe = BufWriter::with_capacity(capacity, pipe);
        pipe.write_all(&self.header)?;
        let copied = io::copy(&mut (&mut data).take(self.size), &mut pipe)?;
        // Reading at the end is also what makes a local file check that it is unchanged.
        if data.read(&mut [0])? > 0 || copied < self.size {
            return Err(io::Error::other(
                "the input changed while it was being read",
            ));
        }
        pipe.flush()
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Reply {
    pub(super) id: u64,
    size: Option<u64>,
    name: Option<String>,
    error: Option<String>,
    skip: Option<String>,
    #[serde(default)]
    throttled: bool,
    #[serde(default)]
    pub(super) restart: bool,
}

/// What a call that succeeded gave back.
#[derive(Debug)]
pub(super) struct Answer {
    pub(super) data: Option<Blob>,
    pub(super) name: Option<String>,
}

impl Reply {
    /// Reads the bytes that follow. The outer error breaks the pipe; the inner one fails the item.
    pub(super) fn finish(
        self,
        pipe: &mut impl BufRead,
        context: &Context,
    ) -> io::Result<Result<Answer, Failure>> {
        let mut output = self.size.map(|_| context.spool()).ok_or(None);
        self.read_data(pipe, |bytes| {
            if let Ok(Err(error)) = output.as_mut().map(|spool| spool.write_all(bytes)) {
                output = Err(Some(error));
            }
        })?;
        if self.throttled {
            context.throttled();
        }
        let name = self.name;
        Ok(match (self.error, self.skip, output) {
            (Some(error), ..) => Err(error.into()),
            (_, Some(reason), _) => Err(Failure::skip(reason)),
            (.., Err(Some(error))) => Err(error.into()),
            (.., output) => match output.ok().map(|spool| spool.finish()).transpose() {
                Ok(data) => Ok(Answer { data, name }),
                Err(error) => Err(error.into()),
            },
        })
    }

    pub(super) fn read_data(
        &self,
        pipe: &mut impl BufRead,
        mut take: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let size = self.size.unwrap_or(0);
        if size > LARGEST_OUTPUT {
            return Err(io::Error::other("its output passed the limit of 64 GiB"));
        }
        let mut data = pipe.take(size);
        while data.limit() > 0 {
            let bytes = data.fill_buf()?;
            let length = bytes.len();
            if length == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            take(bytes);
            data.consume(length);
        }
        Ok(())
    }
}

pub(super) fn read_header<T: DeserializeOwned>(pipe: &mut impl BufRead) -> io::Result<T> {
    let mut line = Vec::new();
    let length = pipe.take(LONGEST_HEADER).read_until(b'\n', &mut line)?;
    if !line.ends_with(b"\n") && (length as u64) < LONGEST_HEADER {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    serde_json::from_slice(&line).map_err(|error| {
        let start = String::from_utf8_lossy(&line[..length.min(80)]);
        io::Error::other(format!(
            "expected a line of JSON on the pipe, and got {start:?} ({error})"
        ))
    })
}
