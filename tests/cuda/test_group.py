"""How the processes of one run come by their GPUs. None is needed."""

import os

import pytest
import torch

from carl_taichi.cli import main
from carl_taichi.train.group import check_devices, claim_gpu


@pytest.mark.parametrize(("listed", "own"), [(None, "2"), ("4,5,6", "6"), ("4,5", ""), ("4", "4")])
def test_a_process_sees_only_its_own_gpu_from_before_the_config_runs(listed, own, tmp_path, monkeypatch, capsys):
    config = tmp_path / "run.py"
    config.write_text("import os\nraise ValueError(f\"[{os.environ['CUDA_VISIBLE_DEVICES']}]\")")
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed or "")
    if listed is None:
        del os.environ["CUDA_VISIBLE_DEVICES"]
    assert main(["train", "--config", str(config), "--out", str(tmp_path / "run")]) == 2
    assert f"[{own}]" in capsys.readouterr().err


def test_it_is_too_late_once_cuda_has_started(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    with pytest.raises(ValueError, match="CUDA was started before"):
        claim_gpu()


def test_each_process_has_a_gpu_of_its_own_or_none_has():
    check_devices([("cpu", "a", "0"), ("cpu", "a", "")])
    check_devices([("cuda", "a", "0"), ("cuda", "a", "1"), ("cuda", "b", "0")])
    for second in (("cpu", "a", ""), ("cuda", "a", "0")):
        with pytest.raises(ValueError, match="2 have 1"):
            check_devices([("cuda", "a", "0"), second])
