import json
import os
import socket
import subprocess
import sys

import numpy as np
from safetensors.numpy import load_file

import lib
from lib.storage import read_json
from question_study.cli.main import main
from question_study.runs.planning import Plan, Request

# 33 leaves a last batch of one question, so one process has none.
CHANGES = ["network_epochs=2", "dense_batch=33", "accumulate=2"]


def test_two_processes_train_what_one_does_and_notebooks_find_it(tmp_path, random_vectors, splits, request):
    assert len(splits["train"]) % 33 == 1
    vectors = tmp_path / "vectors.txt"
    lines = zip(random_vectors.words, random_vectors.matrix, strict=True)
    vectors.write_text(
        "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in lines), encoding="utf-8"
    )
    arguments = ["train", "dense-pooled", "--vectors", str(vectors), "--profile", "sample", "--device", "cpu"]
    arguments += [f"--set={change}" for change in CHANGES]
    assert main([*arguments, "--workspace", str(tmp_path / "one")]) == 0

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # --multi_gpu picks the launcher that starts local processes; --device cpu then makes them use Gloo.
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    launch += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}", "-m", "lib"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [*launch, *arguments, "--workspace", tmp_path / "two"],
        env=os.environ | loopback,
        check=True,
        timeout=300,
    )

    (one,), (two,) = ([*(tmp_path / name / "data" / "cache").glob("tagger-*")] for name in ("one", "two"))
    assert one.name == two.name
    about_one, about_two = read_json(one / "entry.json"), read_json(two / "entry.json")
    assert (about_one["processes"], about_two["processes"]) == (1, 2)
    alone, together = load_file(one / "weights.safetensors"), load_file(two / "weights.safetensors")
    for name in alone:
        np.testing.assert_allclose(together[name], alone[name], atol=1e-5)
    for check_one, check_two in zip(about_one["history"], about_two["history"], strict=True):
        np.testing.assert_allclose([*check_two.values()], [*check_one.values()], atol=1e-6)
    with np.load(two / "probabilities.npz") as found:
        assert len(found["validation"]) == len(splits["validation"])

    Plan(Request(tmp_path / "two", profile="sample", vectors=vectors, changes=CHANGES)).prepare().save()
    request.getfixturevalue("no_training")
    (result,) = lib.open_study(workspace=tmp_path / "two").tagging.results("dense-pooled")
    assert result.metadata["training"] == json.loads((two / "entry.json").read_text())["training"]
