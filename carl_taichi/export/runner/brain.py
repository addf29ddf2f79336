"""From a state to one car's controls."""

import json
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from carl_taichi.export.runner import observations

FORMAT, VERSION = "carl_taichi bot", 1
OWN_OBSERVATION = "own_observation.py"


def session(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the game needs the other cores
    return onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])


class Brain:
    def __init__(self, folder: Path) -> None:
        self.settings = json.loads((folder / "policy.json").read_bytes())
        if (self.settings.get("format"), self.settings.get("version")) != (FORMAT, VERSION):
            raise ValueError(f"{folder / 'policy.json'} is not of version {VERSION}: export the whole folder anew")
        self._policy, self._kind = session(folder / "policy.onnx"), self.settings["observation"]
        if self._kind == "traced":
            self._traced = session(folder / "observation.onnx")
        elif self._kind == "own":
            if not (folder / OWN_OBSERVATION).is_file():
                raise ValueError("this policy's observation is your own code: export it with --observation FILE.py")
            self._own = runpy.run_path(str(folder / OWN_OBSERVATION))["observe"]

    def observe(self, state: Any, car: int) -> Any:
        if self._kind == "traced":
            inputs = {each.name: getattr(state, each.name).reshape(each.shape) for each in self._traced.get_inputs()}
            return self._traced.run(None, inputs)[0][0, car]
        if self._kind == "own":
            return np.asarray(self._own(state, car), np.float32)
        return getattr(observations, self._kind)(state, car, self.settings).astype(np.float32)

    def controls(self, state: Any, car: int) -> list[float]:
        """Throttle, steer, pitch, yaw, roll, jump, boost and handbrake."""
        return self.decide(self.observe(state, car)[None])[0].tolist()

    def decide(self, observations: Any) -> Any:
        return self._policy.run(["controls"], {"observation": observations})[0]
