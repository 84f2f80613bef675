#!/usr/bin/env bash
# Packages every crate, and checks new projects outside the checkout: each crate alone from its
# package, with every feature set that needs no GPU, and two programs from a git URL (of HEAD).
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$root/target}"
cd "$root"
cargo package --quiet --workspace --no-verify --allow-dirty --exclude-lockfile

project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cd "$project"
mkdir src
for layer in geometry nulls residual sae steering store; do
  tar -xmf "$CARGO_TARGET_DIR/package/conceptology-$layer"-[0-9]*.crate
  mv "conceptology-$layer"-* "$layer"
done

# Runs `cargo $1` on src/main.rs, with the other arguments as lines of dependencies.
run_cargo() {
  local command=$1
  shift
  printf 'Checking %s\n' "$*"
  printf '%s\n' '[package]' 'name = "consumer"' 'edition = "2024"' '[dependencies]' "$@" >Cargo.toml
  cp "$root/Cargo.lock" .
  # Each feature set compiles its dependencies again, which is fastest unoptimised.
  CARGO_PROFILE_DEV_DEBUG=false cargo "$command" --quiet
}

for case in geometry geometry:proptest nulls nulls:proptest sae store steering steering:burn residual; do
  layer=${case%:*} features=$(sed -n 's/.*:\(.*\)/"\1"/p' <<<"$case")
  echo "fn main() { let _ = conceptology_$layer::faer::Mat::<f64>::new(); }" >src/main.rs
  run_cargo check "conceptology-$layer = { path = '$layer', default-features = false, features = [$features] }" \
    "[patch.crates-io]" "conceptology-store.path = 'store'"
done

git="git = 'file://$root'"
cp "$root/tests/consumers/statistics.rs" src/main.rs
run_cargo run "conceptology-geometry.$git" "conceptology-nulls.$git"
cp "$root/tests/consumers/steer.rs" src/main.rs
run_cargo check "conceptology-residual.$git" "conceptology-steering = { $git, features = ['burn'] }"
