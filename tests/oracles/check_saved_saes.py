"""Checks that sae-lens opens what `Sae::save` writes, and computes what the original file did.

    python tests/oracles/check_saved_saes.py
"""

import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import torch
from sae_lens import SAE
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[2]
warnings.simplefilter("ignore")
answers = load_file(ROOT / "crates/sae/tests/fixtures/oracle.safetensors")
# SAELens has no GroupMax, so that one cannot be saved.
names = sorted({key.split(":")[0] for key in answers if ":" in key and "groupmax" not in key})

with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    test = ["cargo", "test", "--quiet", "--release", "-p", "conceptology-sae", "--test", "all", "what_is_saved"]
    subprocess.run(test, cwd=ROOT, check=True, env=os.environ | {"SAVED_SAES": folder})
    for name in names:
        sae = SAE.load_from_disk(Path(folder, name))
        centred = (sae.cfg.metadata.model_from_pretrained_kwargs or {}).get("center_writing_weights", False)
        mean = answers["inputs"].mean(-1, keepdim=True) * centred
        codes = sae.encode(answers["inputs"] - mean)
        for part, found in {"codes": codes, "decoded": sae.decode(codes) + mean}.items():
            torch.testing.assert_close(found, answers[f"{name}:{part}"], rtol=0, atol=1e-5)
print(f"sae-lens agrees on all {len(names)} saved SAEs")
