#!/usr/bin/env bash
# Builds residual's tests into FOLDER, to copy to a Linux machine that has a GPU but no Rust.
# There, `FOLDER/run` runs them on libtorch-cuda:0, or on the device that it is given.
# That machine needs PyTorch 2.9.0 in its python3, or libtorch 2.9.0 at $LIBTORCH.
set -euo pipefail
folder=${1:?usage: tests/pack_gpu_tests.sh FOLDER [FEATURES]}
mkdir -p "$folder/tests"
folder=$(cd "$folder" && pwd)
cd "$(dirname "$0")/.."
built=$(cargo test --release --no-run --test all --features "${2:-libtorch}" --message-format json |
  sed -n '\|crates/residual/tests/all/main.rs|s/.*"executable":"\([^"]*\)".*/\1/p')
strip -o "$folder/residual-tests" "$built"
cp -r crates/residual/tests/fixtures "$folder/tests/"
cat >"$folder/run" <<'END'
#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
: "${LIBTORCH:=$(python3 -c 'import torch; print(torch.__path__[0])')}"
LD_LIBRARY_PATH="$LIBTORCH/lib:${LD_LIBRARY_PATH:-}" CONCEPTOLOGY_TEST_DEVICE=${1:-libtorch-cuda:0} exec ./residual-tests "${@:2}"
END
chmod +x "$folder/run"
