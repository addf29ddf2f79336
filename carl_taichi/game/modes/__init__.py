"""The game modes. Each is chosen while a kernel is traced, so none runs or compiles another's code."""

from carl_taichi.fields.group import Group
from carl_taichi.fields.schema import View
from carl_taichi.game.modes.dropshot import DROPSHOT
from carl_taichi.game.modes.hoops import HOOPS
from carl_taichi.game.modes.snowday import SNOWDAY
from carl_taichi.game.modes.soccar import Mode
from carl_taichi.runtime.tracing import traced

VARIANTS = {"soccar": Mode(), "hoops": HOOPS, "snowday": SNOWDAY, "dropshot": DROPSHOT}


@traced
def mode_of(view: View | Group) -> Mode:
    return VARIANTS[view.storage.variant]
