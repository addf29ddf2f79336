"""What can be trained. Each task is a `TrainEnv`, with its own defaults."""

from carl_taichi.articulated import tasks as robots
from carl_taichi.train.tasks.base import TrainEnv
from carl_taichi.train.tasks.locomotion import LocomotionEnv
from carl_taichi.train.tasks.skill_env import SkillEnv
from carl_taichi.train.tasks.skills import SKILLS
from carl_taichi.train.tasks.soccar import SoccarEnv

TASKS: dict[str, type[TrainEnv]] = {
    "soccar": SoccarEnv,
    **dict.fromkeys(SKILLS, SkillEnv),
    **dict.fromkeys(robots.TASKS, LocomotionEnv),
}
