//! The disk cache and bundle checksums.

use std::cell::Cell;
use std::error::Error as StdError;
use std::fs::{self, File, FileTimes};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use conceptology_store::faer::Mat;
use conceptology_store::{Bundle, CacheKey, DiskCache, Error, Precision, Provenance};

use crate::assert_error_contains;

fn make_key(index: usize) -> CacheKey {
    CacheKey::new("test").with(&index)
}

/// The bundle under `key`, or `None` on a cache miss.
fn read_bundle(cache: &DiskCache, key: &CacheKey) -> Option<Bundle> {
    cache
        .get_or_compute_bundle(key, Precision::F32, || Err::<_, Box<dyn StdError>>("miss".into()))
        .ok()
}

fn write_bundle(cache: &DiskCache, key: &CacheKey) -> Bundle {
    cache.get_or_compute_bundle(key, Precision::F32, || Ok::<_, Error>(make_bundle())).unwrap()
}

fn make_bundle() -> Bundle {
    let mut bundle = Bundle::new("activations");
    bundle.provenance = Provenance::new().with("model", "tiny");
    bundle.labels = vec!["a".into(), "b".into()];
    bundle.insert("block.1", Mat::from_fn(2, 3, |row, column| (row * 3 + column) as f64 + 0.5));
    bundle
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = directory.read_dir().unwrap().map(|f| f.unwrap().path()).collect();
    paths.sort();
    paths
}

fn sum_file_sizes(directory: &Path) -> u64 {
    list_files(directory).iter().map(|path| path.metadata().unwrap().len()).sum()
}

fn set_age_in_days(path: &Path, day_count: u64) {
    let time = SystemTime::now() - Duration::from_secs(day_count * 24 * 60 * 60);
    let times = FileTimes::new().set_accessed(time).set_modified(time);
    File::options().write(true).open(path).unwrap().set_times(times).unwrap();
}

/// Calls `check` after each single-bit flip and each truncation of the file at `path`.
fn for_each_corruption(path: &Path, check: impl Fn()) {
    let original = fs::read(path).unwrap();
    for index in 0..original.len() {
        let mut flipped = original.clone();
        flipped[index] ^= 1;
        for bytes in [&flipped, &original[..index]] {
            // Truncating a file in place makes ext4 flush it, which is slow.
            fs::remove_file(path).unwrap();
            fs::write(path, bytes).unwrap();
            check();
        }
    }
    fs::write(path, original).unwrap();
}

#[test]
fn any_corruption_of_an_entry_is_a_cache_miss() {
    let directory = tempfile::tempdir().unwrap();
    let (cache, key) = (DiskCache::with_limit(directory.path(), 10_000), make_key(0));
    cache.write_bytes(&key, b"[1.5, 2.5]".to_vec()).unwrap();
    let bundle = write_bundle(&cache, &key);
    let paths = list_files(directory.path());
    for_each_corruption(&paths[0], || assert_eq!(cache.read_bytes(&key), None));
    for_each_corruption(&paths[1], || assert_eq!(read_bundle(&cache, &key), None));
    assert_eq!(cache.read_bytes(&key).unwrap(), b"[1.5, 2.5]");
    assert_eq!(read_bundle(&cache, &key), Some(bundle));
}

#[test]
fn an_entry_copied_to_another_key_is_a_cache_miss() {
    let directory = tempfile::tempdir().unwrap();
    let cache = DiskCache::with_limit(directory.path(), 10_000);
    let (key, other_key) = (make_key(0), make_key(1));
    cache.write_bytes(&key, vec![1]).unwrap();
    write_bundle(&cache, &key);
    for path in list_files(directory.path()) {
        let copy = path.to_str().unwrap().replace(&key.to_string(), &other_key.to_string());
        fs::copy(&path, copy).unwrap();
    }
    assert_eq!(list_files(directory.path()).len(), 4);
    assert_eq!((cache.read_bytes(&other_key), read_bundle(&cache, &other_key)), (None, None));
}

#[test]
fn a_key_depends_on_the_boundaries_between_its_values() {
    let key = CacheKey::new("step");
    assert_ne!(key.clone().with(&1).with(&23).to_string(), key.with(&12).with(&3).to_string());
}

#[test]
fn a_value_is_computed_once_and_again_after_corruption() {
    let directory = tempfile::tempdir().unwrap();
    let (cache, call_count) = (DiskCache::with_limit(directory.path(), 10_000), Cell::new(0));
    let compute = || {
        call_count.set(call_count.get() + 1);
        Ok::<_, Box<dyn StdError>>("12345".to_owned())
    };
    let get_values = || {
        let load = |path: &Path| fs::read_to_string(path);
        let save = |value: &String, path: &Path| Ok(fs::write(path, value)?);
        let from_file = cache.get_or_compute_files(&make_key(0), load, save, compute);
        [from_file.unwrap(), cache.get_or_compute(&make_key(1), compute).unwrap()]
    };
    assert_eq!([get_values(), get_values()], [["12345"; 2]; 2]);
    assert_eq!(call_count.get(), 2);
    for path in list_files(directory.path()) {
        let mut bytes = fs::read(&path).unwrap();
        let offset = bytes.windows(5).position(|window| window == b"12345").unwrap();
        bytes[offset] = b'9';
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(get_values(), ["12345"; 2]);
    assert_eq!(call_count.get(), 4);
}

#[test]
fn a_bundle_checksum_covers_the_rounded_values_and_the_header() {
    let (_directory, path) = crate::create_temporary_path("shard.safetensors");
    let mut bundle = make_bundle();
    bundle.insert("inexact", Mat::from_fn(2, 2, |row, _| [0.1, f64::NAN][row]));
    bundle.enable_checksum();
    for precision in [Precision::F32, Precision::F64] {
        bundle.save(&path, precision).unwrap();
        assert!(Bundle::load(&path).unwrap().has_checksum());
        assert_eq!(Bundle::load_only(&path, "block.1").unwrap().names(), ["block.1"]);
    }
    let mut bytes = fs::read(&path).unwrap();
    let offset = bytes.windows(4).position(|window| window == b"tiny").unwrap();
    bytes[offset] = b'w';
    fs::write(&path, bytes).unwrap();
    assert_error_contains(Bundle::load(&path), "shard.safetensors is damaged");
    assert_error_contains(Bundle::load_only(&path, "block.1"), "checksum");
}

#[test]
fn files_and_directories_round_trip_without_leftovers() {
    let directory = tempfile::tempdir().unwrap();
    let cache = DiskCache::with_limit(directory.path().join("new"), 10_000);
    let save_bundle = |bundle: &Bundle, path: &Path| bundle.save(path, Precision::F64);
    let get_bundle = |computed: Bundle| {
        let load = |path: &Path| Bundle::load(path);
        cache.get_or_compute_files(&make_key(0), load, save_bundle, || Ok(computed)).unwrap()
    };
    get_bundle(make_bundle());
    assert_eq!(get_bundle(Bundle::new("recomputed")), make_bundle());

    let names = ["cfg.json", "nested/weights"];
    let load_tree = |path: &Path| -> std::io::Result<Vec<String>> {
        names.iter().map(|name| fs::read_to_string(path.join(name))).collect()
    };
    let save_tree = |contents: &Vec<String>, path: &Path| {
        names.iter().zip(contents).try_for_each(|(name, content)| {
            conceptology_store::write_atomically(path.join(name), content.as_bytes())
        })
    };
    let get_tree = |computed: [&str; 2]| {
        let compute = || Ok(computed.map(String::from).to_vec());
        cache.get_or_compute_files(&make_key(1), load_tree, save_tree, compute).unwrap()
    };
    get_tree(["config", "weights"]);
    assert_eq!(get_tree(["recomputed"; 2]), ["config", "weights"]);
    assert_eq!(list_files(&directory.path().join("new")).len(), 2);
}

#[test]
fn the_least_recently_used_entry_is_evicted() {
    let directory = tempfile::tempdir().unwrap();
    let cache = DiskCache::with_limit(directory.path(), 3_600);
    for index in 0..3 {
        cache.write_bytes(&make_key(index), vec![0; 1_000]).unwrap();
    }
    cache.read_bytes(&make_key(0)).unwrap();
    cache.write_bytes(&make_key(3), vec![0; 1_000]).unwrap();
    // An entry above the limit is not stored, and evicts nothing.
    cache.write_bytes(&make_key(4), vec![0; 4_000]).unwrap();
    let is_cached = [0, 1, 2, 3, 4].map(|index| cache.read_bytes(&make_key(index)).is_some());
    assert_eq!(is_cached, [true, false, true, true, false]);
}

#[test]
fn eviction_deletes_only_files_that_a_cache_wrote() {
    let directory = tempfile::tempdir().unwrap();
    let get_path = |name: &str| directory.path().join(name);
    let hash = "ab".repeat(32);
    for name in [
        "notes.txt".to_owned(),
        ".tmp123456".to_owned(),
        "conceptology-results.bin".to_owned(),
        hash.clone(),
        format!("{hash}.json"),
        format!("{hash}.safetensors"),
        format!("conceptology-{hash}.bin.bak"),
    ] {
        fs::write(get_path(&name), [0; 2_000]).unwrap();
    }
    make_bundle().save(get_path("rows.safetensors"), Precision::F32).unwrap();
    let user_files = list_files(directory.path());
    let unprefixed_entry = get_path(&format!("{}.safetensors", "cd".repeat(32)));
    make_bundle().save(&unprefixed_entry, Precision::F32).unwrap();
    fs::write(get_path(".conceptology-tmp-stale1"), "partial").unwrap();
    list_files(directory.path()).iter().for_each(|path| set_age_in_days(path, 2));
    let active_temporary = get_path(".conceptology-tmp-active");
    fs::write(&active_temporary, "partial").unwrap();

    let cache = DiskCache::with_limit(directory.path(), 1_100);
    cache.write_bytes(&make_key(0), vec![0; 1_000]).unwrap();
    assert!(user_files.iter().all(|path| path.exists()) && active_temporary.exists());
    assert!(cache.read_bytes(&make_key(0)).is_some() && !unprefixed_entry.exists());
    assert_eq!(list_files(directory.path()).len(), user_files.len() + 2);
}

#[test]
fn concurrent_writers_read_whole_entries_and_respect_the_limit() {
    let directory = tempfile::tempdir().unwrap();
    let cache = DiskCache::with_limit(directory.path(), 10_000);
    std::thread::scope(|scope| {
        for thread_index in 0..4 {
            let cache = &cache;
            scope.spawn(move || {
                for step in 0..40 {
                    let index = (step + 3 * thread_index) % 20;
                    let expected = vec![index as u8; 1_000];
                    match cache.read_bytes(&make_key(index)) {
                        Some(bytes) => assert_eq!(bytes, expected),
                        None => cache.write_bytes(&make_key(index), expected).unwrap(),
                    }
                }
            });
        }
    });
    assert!((1..=10_000).contains(&sum_file_sizes(directory.path())));
}
