"""Writes matrices and a control vector with the tools that users have, for the store and steering tests."""

import json
from pathlib import Path

import gguf
import numpy as np
import pandas
import torch
from safetensors.torch import save_file
from sklearn.decomposition import PCA

CRATES = Path(__file__).resolve().parents[2] / "crates"


def matrices(folder):
    rows, labels = np.array([[1.5, -2.0, 0.25], [4.0, 0.0, 96.0]]), ["cat", "猫, small"]
    np.save(folder / "f16.npy", rows.astype("f2"))
    np.save(folder / "fortran.npy", np.asfortranarray(rows.astype(">f4")))
    np.savez(folder / "labelled.npz", rows=rows, labels=labels)
    np.savez_compressed(folder / "compressed.npz", rows)
    np.savetxt(folder / "numpy.csv", rows, delimiter=",")
    save_file({"rows": torch.tensor(rows, dtype=torch.bfloat16)}, folder / "bf16.safetensors")
    frame = pandas.DataFrame(rows, index=labels)
    frame.to_csv(folder / "labelled.csv")
    frame.to_csv(folder / "labelled-excel.csv", sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    frame.to_csv(folder / "labelled-utf16.tsv", sep="\t", encoding="utf-16")


def steering(folder):
    writer = gguf.GGUFWriter(folder / "control.gguf", "controlvector")
    writer.add_string("controlvector.model_hint", "llama")
    writer.add_uint32("controlvector.layer_count", 2)
    writer.add_tensor("direction.1", np.array([1, 0, 0], "f4"))
    writer.add_tensor("direction.2", np.array([0.5, -2, 3], "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    direction = torch.tensor([0.5, -2.0, 3.0])
    torch.save(torch.stack([direction * 0, direction]).double()[1], folder / "view.pt")
    torch.save(torch.nn.Parameter(direction[None, None].bfloat16()), folder / "parameter.pt")
    torch.save({"direction": direction}, folder / "dictionary.pt")

    rng = np.random.default_rng(0)
    positive, negative = rng.normal(size=(2, 12, 4)) * [3, 1, 1, 0.5] + [[[0, 2, 1, 0]], [[0, 0, 0, 0]]]
    midpoints, differences = (positive + negative) / 2, positive - negative
    units, mean = differences / np.linalg.norm(differences, axis=1, keepdims=True), differences.mean(0)
    along = [side @ mean / np.linalg.norm(mean) for side in (positive, negative)]
    answers = dict(
        positive=positive, negative=negative, mean=mean,
        component=PCA(1).fit(np.vstack([positive - midpoints, negative - midpoints])).components_[0],
        reliability=[(units @ units.T)[np.triu_indices(12, 1)].mean(), (differences @ mean <= 0).mean(),
                     np.linalg.norm(mean) / np.sqrt((along[0].var() + along[1].var()) / 2)],
    )
    (folder / "oracle.json").write_text(json.dumps({name: np.atleast_2d(value).tolist() for name, value in answers.items()}))


matrices(CRATES / "store/tests/fixtures")
steering(CRATES / "steering/tests/fixtures")
