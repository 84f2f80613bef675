//! Loading by hub id, against a mock hub on loopback.

mod server;

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use conceptology_residual::Loader;
use serde::{Deserialize, Serialize};
use server::{FIRST_COMMIT, Fault, MockHub, SECOND_COMMIT, TOKEN};

use crate::{Copy, cpu, fixture};

const MODEL_VARIABLE: &str = "CONCEPTOLOGY_TEST_MODEL";
const BASE_VARIABLE: &str = "CONCEPTOLOGY_TEST_BASE";
const RESULT_PREFIX: &str = "load result: ";
const LLAMA: &str = "tiny/llama";
const WEIGHTS: &str = "model.safetensors";
const TEMPLATE: &str = "chat_template.jinja";
const OFFLINE: (&str, &str) = ("HF_HUB_OFFLINE", "1");
const SHORT_TIMEOUTS: [(&str, &str); 2] =
    [("HF_HUB_ETAG_TIMEOUT", "2"), ("HF_HUB_DOWNLOAD_TIMEOUT", "2")];

#[derive(Debug, Serialize, Deserialize)]
struct LoadedModel {
    commit: String,
    fingerprint: String,
    has_chat_template: bool,
    completed_downloads: Vec<String>,
}

/// The hub is chosen by environment variables, so each load runs in a child process.
#[test]
#[ignore = "the entry point of the other tests' child processes"]
fn load_in_child_process() {
    let Ok(name) = std::env::var(MODEL_VARIABLE) else { return };
    let completed_downloads = Arc::new(Mutex::new(Vec::new()));
    let recorded = completed_downloads.clone();
    let mut loader = Loader::new().on_download(move |file, done, total| {
        recorded.lock().unwrap().extend((done == total).then(|| file.to_owned()));
    });
    if let Ok(base) = std::env::var(BASE_VARIABLE) {
        loader = loader.base(base);
    }
    let result = loader.load(&name).map(|model| LoadedModel {
        commit: model.provenance().get("revision").unwrap().into(),
        fingerprint: model.fingerprint().unwrap().into(),
        has_chat_template: model.has_chat_template(),
        completed_downloads: completed_downloads.lock().unwrap().clone(),
    });
    let result = result.map_err(|error| format!("{error} ({error:?})"));
    println!("{RESULT_PREFIX}{}", serde_json::to_string(&result).unwrap());
}

/// A mock hub and an empty cache.
struct Environment {
    hub: MockHub,
    cache_directory: tempfile::TempDir,
}

impl Environment {
    fn new() -> Self {
        Self { hub: MockHub::start(), cache_directory: tempfile::tempdir().unwrap() }
    }

    fn spawn_load(&self, name: &str, variables: &[(&str, &str)]) -> Child {
        Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "hub::load_in_child_process", "--ignored", "--nocapture"])
            .envs([
                (MODEL_VARIABLE, name),
                ("HF_ENDPOINT", &self.hub.endpoint),
                ("HF_TOKEN", TOKEN),
                ("HF_HUB_DISABLE_IMPLICIT_TOKEN", ""),
                ("HF_HUB_OFFLINE", "0"),
                ("HF_HUB_ETAG_TIMEOUT", "99999999999999999999999"),
                ("HF_HUB_DOWNLOAD_TIMEOUT", "18446744073709551615"),
                ("NO_PROXY", "127.0.0.1"),
            ])
            .envs(variables.iter().copied())
            .env("HF_HOME", self.cache_directory.path())
            .env("HF_HUB_CACHE", self.cache_directory.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }

    fn load(&self, name: &str, variables: &[(&str, &str)]) -> Result<LoadedModel, String> {
        wait_for_result(self.spawn_load(name, variables))
    }

    fn get_llama_path(&self, relative_path: &str) -> PathBuf {
        self.cache_directory.path().join("models--tiny--llama").join(relative_path)
    }

    /// Caches the Llama fixture as Python's `snapshot_download` does, with no `.no_exist` markers.
    fn copy_llama_to_cache(&self) {
        let snapshot_directory = self.get_llama_path(&format!("snapshots/{FIRST_COMMIT}"));
        fs::create_dir_all(&snapshot_directory).unwrap();
        for file in fixture("llama").read_dir().unwrap().map(Result::unwrap) {
            fs::copy(file.path(), snapshot_directory.join(file.file_name())).unwrap();
        }
        fs::create_dir_all(self.get_llama_path("refs")).unwrap();
        fs::write(self.get_llama_path("refs/main"), FIRST_COMMIT).unwrap();
    }

    /// Pushes new weights, and returns the new model's fingerprint.
    fn push_llama_weights(&self) -> String {
        let copy =
            Copy::of("llama").edit(WEIGHTS, |bytes| *bytes.iter_mut().nth_back(3).unwrap() ^= 1);
        let weights = fs::read(copy.0.path().join(WEIGHTS)).unwrap();
        self.hub.state.lock().unwrap().pushed_files.insert(WEIGHTS.into(), weights);
        copy.load().unwrap().fingerprint().unwrap().into()
    }

    fn take_downloaded_files(&self) -> Vec<String> {
        let requests = self.hub.take_requests();
        let downloads = requests.iter().filter(|request| request.method == "GET");
        downloads.map(|request| request.path.rsplit('/').next().unwrap().into()).collect()
    }
}

fn wait_for_result(child: Child) -> Result<LoadedModel, String> {
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(!output.contains(TOKEN), "{output}");
    let json = output.split_once(RESULT_PREFIX).and_then(|(_, rest)| rest.lines().next());
    serde_json::from_str(json.expect(&output)).unwrap()
}

#[track_caller]
fn assert_is_llama(result: Result<LoadedModel, String>) {
    let loaded = result.unwrap();
    assert_eq!(loaded.fingerprint, cpu("llama").fingerprint().unwrap());
    assert!(loaded.has_chat_template && loaded.commit == FIRST_COMMIT, "{loaded:?}");
}

#[track_caller]
fn assert_error(result: Result<LoadedModel, String>, expected: &str) {
    let message = result.expect_err(expected);
    assert!(message.contains(expected) && !message.contains('\n'), "{message}");
}

/// Runs `test` on every case concurrently, as most of the time is spent in retry delays.
fn run_cases<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}

#[test]
fn models_revisions_and_adapters_download_and_then_load_offline() {
    let environment = Environment::new();
    let sharded = environment.load("tiny/llama-sharded", &[]).unwrap();
    assert!(sharded.completed_downloads.contains(&"model-00002-of-00002.safetensors".into()));
    let base = (BASE_VARIABLE, "tiny/gpt_neox");
    environment.load("tiny/gpt_neox-lora", &[base]).unwrap();
    assert_is_llama(environment.load("tiny/llama@v2", &[]));

    environment.hub.take_requests();
    let offline = environment.load("tiny/llama-sharded", &[OFFLINE]).unwrap();
    assert_eq!(offline.fingerprint, sharded.fingerprint);
    environment.load("tiny/gpt_neox-lora", &[base, OFFLINE]).unwrap();
    assert_error(environment.load("tiny/gpt2", &[OFFLINE]), "HF_HUB_OFFLINE is set");
    assert_is_llama(environment.load(&format!("{LLAMA}@{FIRST_COMMIT}"), &[]));
    assert_eq!(environment.hub.take_requests().len(), 0);
    assert_is_llama(environment.load("tiny/llama@v2", &[]));
    assert_eq!(environment.hub.take_requests().len(), 1);
}

#[test]
fn unknown_and_gated_models_are_errors_and_leave_no_cache_directory() {
    let environment = Environment::new();
    for name in ["tiny/unknown", "tiny/llama@v3", "tiny/llama@../x"] {
        assert_error(environment.load(name, &[]), "UnknownModel");
    }
    for name in ["gated/model", "private/model"] {
        assert_error(environment.load(name, &[]), "GatedModel");
    }
    let entries = environment.cache_directory.path().read_dir().unwrap();
    assert_eq!(Vec::from_iter(entries.map(|entry| entry.unwrap().file_name())), [".locks"]);
}

#[test]
fn main_follows_a_push_that_leaves_the_config_unchanged() {
    let environment = Environment::new();
    assert_is_llama(environment.load(LLAMA, &[]));
    let expected_fingerprint = environment.push_llama_weights();

    // A failed download of the new commit leaves the previous one usable.
    environment.hub.inject_fault("HEAD", WEIGHTS, Fault::Status(400), 1);
    environment.hub.take_requests();
    assert_error(environment.load(LLAMA, &[]), "HTTP 400");
    assert_is_llama(environment.load(LLAMA, &[OFFLINE]));

    for variables in [&[][..], &[OFFLINE]] {
        let loaded = environment.load(LLAMA, variables).unwrap();
        assert_eq!((&*loaded.commit, &loaded.fingerprint), (SECOND_COMMIT, &expected_fingerprint));
    }
    assert_eq!(environment.take_downloaded_files(), [WEIGHTS]);
    assert_eq!(fs::read_to_string(environment.get_llama_path("refs/main")).unwrap(), SECOND_COMMIT);
}

#[test]
fn a_transient_fault_is_retried() {
    let cases = [
        ("HEAD", "config.json", Fault::Status(429)),
        ("HEAD", TEMPLATE, Fault::Status(503)),
        ("HEAD", TEMPLATE, Fault::ProxyPage(200)),
        ("GET", "config.json", Fault::Status(429)),
        ("GET", TEMPLATE, Fault::ProxyPage(200)),
        ("GET", TEMPLATE, Fault::ProxyPage(404)),
        ("GET", WEIGHTS, Fault::Status(500)),
        ("GET", WEIGHTS, Fault::Truncate { declares_length: true }),
        ("GET", WEIGHTS, Fault::Truncate { declares_length: false }),
    ];
    run_cases(cases, |(method, file, fault)| {
        let environment = Environment::new();
        environment.hub.inject_fault(method, file, fault, 2);
        assert_is_llama(environment.load(LLAMA, &[]));
    });
}

#[test]
fn a_persistent_fault_is_an_error_and_is_not_cached_as_a_file_or_an_absence() {
    let cases = [
        ("GET", TEMPLATE, Fault::Status(429), "HTTP 429"),
        ("GET", TEMPLATE, Fault::ProxyPage(200), "an HTML page"),
        ("HEAD", TEMPLATE, Fault::Status(503), "HTTP 503"),
        ("HEAD", "generation_config.json", Fault::Status(429), "HTTP 429"),
    ];
    run_cases(cases, |(method, file, fault, expected)| {
        let environment = Environment::new();
        environment.hub.inject_fault(method, file, fault, 6);
        assert_error(environment.load(LLAMA, &[]), expected);
        let pinned_name = format!("{LLAMA}@{FIRST_COMMIT}");
        assert_error(environment.load(&pinned_name, &[OFFLINE]), &format!("download {file}"));
        assert_is_llama(environment.load(LLAMA, &[]));
    });
}

#[test]
fn an_error_page_that_another_client_cached_is_replaced() {
    let environment = Environment::new();
    assert_is_llama(environment.load(LLAMA, &[]));
    let path = environment.get_llama_path(&format!("snapshots/{FIRST_COMMIT}/{WEIGHTS}"));
    fs::write(path, "<html>Too Many Requests</html>").unwrap();
    assert_is_llama(environment.load(LLAMA, &[]));
}

#[test]
fn a_stalled_request_times_out_and_a_slow_download_does_not() {
    let throttle = Fault::Throttle { chunk_count: 10, delay: Duration::from_millis(300) };
    let cases = [
        ("HEAD", Fault::StallHeaders, Some("HF_HUB_ETAG_TIMEOUT")),
        ("GET", Fault::StallHeaders, Some("HF_HUB_DOWNLOAD_TIMEOUT")),
        ("GET", Fault::StallBody, Some("HF_HUB_DOWNLOAD_TIMEOUT")),
        ("GET", throttle, None),
    ];
    run_cases(cases, |(method, fault, expected_error)| {
        let environment = Environment::new();
        environment.hub.inject_fault(method, WEIGHTS, fault, usize::MAX);
        let result = environment.load(LLAMA, &SHORT_TIMEOUTS);
        match expected_error {
            Some(expected) => assert_error(result, expected),
            None => assert_is_llama(result),
        }
    });
}

#[test]
fn a_job_array_waits_for_one_download_that_exceeds_ten_seconds() {
    let environment = Environment::new();
    let throttle = Fault::Throttle { chunk_count: 12, delay: Duration::from_secs(1) };
    environment.hub.inject_fault("GET", WEIGHTS, throttle, usize::MAX);
    run_cases(0..4, |_| assert_is_llama(environment.load(LLAMA, &[])));
    assert_eq!(environment.take_downloaded_files().iter().filter(|f| *f == WEIGHTS).count(), 1);
}

#[test]
fn a_model_that_python_cached_loads_when_the_hub_fails() {
    let cases = [
        (Fault::StallHeaders, 1),
        (Fault::Disconnect, 3),
        (Fault::Status(401), 1),
        (Fault::Status(429), 3),
        (Fault::Status(503), 3),
        (Fault::ProxyPage(200), 3),
        (Fault::ProxyPage(404), 2),
    ];
    run_cases(cases, |(fault, expected_request_count)| {
        let environment = Environment::new();
        environment.copy_llama_to_cache();
        environment.hub.inject_faults(move |_| Some(fault));
        for name in [LLAMA.to_owned(), format!("{LLAMA}@{FIRST_COMMIT}")] {
            assert_is_llama(environment.load(&name, &SHORT_TIMEOUTS));
            assert_eq!(environment.hub.take_requests().len(), expected_request_count, "{fault:?}");
        }
        assert!(!environment.get_llama_path(".no_exist").exists());
    });
}

#[test]
fn an_uncached_required_file_reports_the_hub_failure() {
    let environment = Environment::new();
    environment.copy_llama_to_cache();
    let weights_path = environment.get_llama_path(&format!("snapshots/{FIRST_COMMIT}/{WEIGHTS}"));
    fs::remove_file(weights_path).unwrap();
    environment.hub.inject_faults(|_| Some(Fault::Status(503)));
    assert_error(environment.load(LLAMA, &[]), "HTTP 503");
}

#[test]
fn a_redirect_to_another_origin_carries_no_token_and_is_validated() {
    let (environment, first_cdn, second_cdn) =
        (Environment::new(), MockHub::start(), MockHub::start());
    environment.hub.state.lock().unwrap().cdn_endpoint = Some(first_cdn.endpoint.clone());
    first_cdn.state.lock().unwrap().cdn_endpoint = Some(second_cdn.endpoint.clone());
    second_cdn.inject_fault("GET", WEIGHTS, Fault::Status(403), 1);
    assert_is_llama(environment.load(LLAMA, &[]));
    assert!(environment.hub.take_requests().iter().all(|request| request.has_token));
    for cdn in [first_cdn, second_cdn] {
        let requests = cdn.take_requests();
        assert!(requests.len() == 2 && requests.iter().all(|request| !request.has_token));
    }
}
