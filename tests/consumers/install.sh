#!/usr/bin/env bash
# Installs the binary from a git URL (of HEAD) and from the packages, and runs `transfer` with each
# outside the checkout. The arguments go to `transfer`; with none it is the main job, which downloads.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$root/target}"
(cd "$root" && cargo package --quiet --workspace --no-verify --allow-dirty --exclude-lockfile)

directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
cd "$directory"
cargo install --quiet --locked --root from-git --git "file://$root"

# The crates are not in a registry, so each one is patched to its package.
patches=()
for package in conceptology{-geometry,-nulls,-residual,-sae,-steering,-store,}; do
  mkdir "$package"
  tar -xmf "$CARGO_TARGET_DIR/package/$package"-[0-9]*.crate -C "$package" --strip-components 1
  [ "$package" = conceptology ] || patches+=(--config "patch.crates-io.$package.path='$PWD/$package'")
done
cp "$root/Cargo.lock" conceptology
# Prunes the workspace's lock file, so that `--locked` reuses the compiled dependencies.
cargo update --quiet --workspace --manifest-path conceptology/Cargo.toml "${patches[@]}"
cargo install --quiet --locked --root from-packages --path conceptology "${patches[@]}"

for source in from-git from-packages; do
  "$source/bin/conceptology" --version
  "$source/bin/conceptology" transfer --cache cache --out "$source/out" "$@"
done
cmp from-{git,packages}/out/report.json
