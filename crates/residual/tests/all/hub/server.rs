//! A mock hub on loopback, with injectable faults.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::fixture;

pub const FIRST_COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const SECOND_COMMIT: &str = "89abcdef0123456789abcdef0123456789abcdef";
pub const TOKEN: &str = "hf_made_up_for_this_test";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub has_token: bool,
    cached_etag: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An error status. The body has the file's length, and a header quotes the token.
    Status(u16),
    /// A proxy's HTML page with this status and no hub headers.
    ProxyPage(u16),
    /// Half of the body, with or without a `Content-Length` for the whole.
    Truncate { declares_length: bool },
    /// The connection closes with no response.
    Disconnect,
    /// The connection stays open with no response.
    StallHeaders,
    /// Half of the body, and then nothing.
    StallBody,
    /// The body in `chunk_count` chunks, with a delay before each.
    Throttle { chunk_count: usize, delay: Duration },
}

type FaultInjector = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct State {
    pub requests: Vec<Request>,
    /// Files that replace the fixture's in `SECOND_COMMIT`. If there are any, `main` is that commit.
    pub pushed_files: BTreeMap<String, Vec<u8>>,
    /// The endpoint that weight files redirect to.
    pub cdn_endpoint: Option<String>,
    fault_injector: Option<FaultInjector>,
}

/// Serves `/tiny/<fixture>/resolve/<revision>/<file>`, and refuses the owners `gated` and `private`.
pub struct MockHub {
    pub endpoint: String,
    pub state: Arc<Mutex<State>>,
}

impl MockHub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let server_state = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = server_state.clone();
                std::thread::spawn(move || handle_request(stream, &state));
            }
        });
        Self { endpoint, state }
    }

    pub fn inject_faults(&self, injector: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().fault_injector = Some(Box::new(injector));
    }

    /// Injects `fault` into the next `count` requests for `file` with `method`.
    pub fn inject_fault(&self, method: &'static str, file: &str, fault: Fault, mut count: usize) {
        let suffix = format!("/{file}");
        self.inject_faults(move |request| {
            if request.method != method || !request.path.ends_with(&suffix) {
                return None;
            }
            count = count.checked_sub(1)?;
            Some(fault)
        });
    }

    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn read_request(stream: &TcpStream) -> Request {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let mut words = head.split(' ').map(String::from);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let etag_header = head.lines().find_map(|line| line.strip_prefix("if-none-match: "));
    let cached_etag = etag_header.map(|etag| etag.trim_matches('"').to_owned());
    Request { method, path, has_token: head.contains(TOKEN), cached_etag }
}

/// The status, headers and body of the response when there is no fault.
fn build_response(request: &Request, state: &State) -> (u16, String, Vec<u8>) {
    let (model, revision, file) = match request.path.splitn(6, '/').collect::<Vec<_>>()[..] {
        [_, "gated", ..] => return (403, String::new(), Vec::new()),
        [_, "private", ..] => return (401, String::new(), Vec::new()),
        [_, "tiny", model, "resolve", revision, file] => (model, revision, file),
        _ => return (404, String::new(), Vec::new()),
    };
    let commit = match revision {
        "main" if !state.pushed_files.is_empty() => SECOND_COMMIT,
        "main" | "v2" => FIRST_COMMIT,
        FIRST_COMMIT | SECOND_COMMIT => revision,
        _ => return (404, String::new(), Vec::new()),
    };
    let mut headers = format!("X-Repo-Commit: {commit}\r\n");
    let pushed_body = state.pushed_files.get(file).filter(|_| commit == SECOND_COMMIT).cloned();
    let Some(body) = pushed_body.or_else(|| std::fs::read(fixture(model).join(file)).ok()) else {
        return (404, headers, Vec::new());
    };
    let etag = blake3::hash(&body).to_string();
    if request.cached_etag.as_ref() == Some(&etag) {
        return (304, headers, Vec::new());
    }
    match &state.cdn_endpoint {
        Some(cdn_endpoint) if file.ends_with(".safetensors") => {
            headers += &format!("X-Linked-Etag: \"{etag}\"\r\nX-Linked-Size: {}\r\n", body.len());
            (302, format!("{headers}Location: {cdn_endpoint}{}\r\n", request.path), Vec::new())
        }
        _ => (200, format!("{headers}ETag: \"{etag}\"\r\n"), body),
    }
}

fn handle_request(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request = read_request(&stream);
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    let fault = state.fault_injector.as_mut().and_then(|injector| injector(&request));
    let (mut status, mut headers, mut body) = build_response(&request, &state);
    drop(state);

    let mut declared_length = Some(body.len());
    match fault {
        Some(Fault::Status(fault_status)) => {
            status = fault_status;
            headers += &format!("X-Error-Message: rejected {TOKEN}\r\n");
            body.fill(b'x');
        }
        Some(Fault::ProxyPage(fault_status)) => {
            (status, headers) = (fault_status, String::new());
            body = b"<!DOCTYPE html><title>Sign in</title>".into();
            declared_length = Some(body.len());
        }
        Some(Fault::Truncate { declares_length }) => {
            declared_length = declared_length.filter(|_| declares_length);
            body.truncate(body.len() / 2);
        }
        Some(Fault::StallBody) => body.truncate(body.len() / 2),
        Some(Fault::Disconnect) => return Ok(()),
        Some(Fault::StallHeaders) => return wait_for_disconnect(stream),
        Some(Fault::Throttle { .. }) | None => {}
    }
    if let Some(length) = declared_length {
        headers += &format!("Content-Length: {length}\r\n");
    }
    write!(stream, "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\n\r\n")?;
    match fault {
        _ if request.method != "GET" => Ok(()),
        Some(Fault::StallBody) => {
            stream.write_all(&body).and_then(|()| wait_for_disconnect(stream))
        }
        Some(Fault::Throttle { chunk_count, delay }) => {
            for chunk in body.chunks(body.len().div_ceil(chunk_count)) {
                std::thread::sleep(delay);
                stream.write_all(chunk)?;
            }
            Ok(())
        }
        _ => stream.write_all(&body),
    }
}

fn wait_for_disconnect(mut stream: TcpStream) -> io::Result<()> {
    io::copy(&mut stream, &mut io::sink()).map(drop)
}
