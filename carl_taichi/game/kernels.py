"""The kernels that run matches. Each takes a store and the batch's two scene arrays first."""

from carl_taichi.core.backend import ti
from carl_taichi.core.kernel import kernel
from carl_taichi.core.lanes import spread_lanes
from carl_taichi.core.tracing import Ints, Reals, func
from carl_taichi.fields.arena import Header
from carl_taichi.fields.local import InLocals, Locals, fetch, fetch_scene, write_back
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Scene, Store
from carl_taichi.fields.transfer import copy_in, copy_out
from carl_taichi.game.controls import take_controls
from carl_taichi.game.pads import run_down_pads
from carl_taichi.game.spawning import kick_off
from carl_taichi.game.tick import advance, detect_contacts


@func
def matches_of_lane(scene: Scene, lane: int) -> tuple[int, int]:
    span = Header(scene).matches_per_lane
    return lane * span, ti.min(scene.n_sim, (lane + 1) * span)


@kernel
def step(
    store: Store, ints: Ints, reals: Reals, lanes: int, actions: Ints, action_format: int, ticks: int, delay: int
) -> None:
    """Runs `ticks` ticks, the first `delay` of them on the old controls.

    With no ticks, it only brings `on_ground` up to date in the matches whose poses were set. That takes the
    same wheel rays, and a kernel of its own would compile them a second time.
    """
    spread_lanes(store.lane_per_match)
    for lane in range(lanes):
        scene, variables = Scene(ints, reals), Locals(store)
        fetch_scene(variables, scene)
        first, last = matches_of_lane(scene, lane)
        for index in range(first, last):
            stored = InFields(store, ints, reals, index, lane)
            if ticks == 0 and not Match(stored).pose_was_set:
                continue
            match = Match(InLocals(variables, store, ints, reals, index, lane))
            fetch(variables, stored, match)
            if ticks > 0:
                match.goal, match.step_ticks = 0, 0
                for nth in range(match.n_present):
                    match.present_car(nth).events = 0
            for tick in range(ticks + 1):
                if ticks > 0 and tick == delay:
                    for nth in range(match.n_present):
                        take_controls(match.present_car(nth), actions, index, action_format)
                if tick < ticks or match.pose_was_set:
                    match.pose_was_set = False
                    detect_contacts(match)
                if tick < ticks:
                    advance(match)
            if ticks > 0:
                run_down_pads(match)
            write_back(variables, stored, match)


@kernel
def restart(store: Store, ints: Ints, reals: Reals, chosen: Ints) -> None:
    for row in range(chosen.shape[0]):
        kick_off(Match(InFields(store, ints, reals, chosen[row])))


@kernel
def read_state(store: Store, ints: Ints, reals: Reals, chosen: Ints, flat_ints: Ints, flat_reals: Reals) -> None:
    for row in range(chosen.shape[0]):
        copy_out(Match(InFields(store, ints, reals, chosen[row])), flat_ints, flat_reals, row)


@kernel
def write_state(store: Store, ints: Ints, reals: Reals, chosen: Ints, flat_ints: Ints, flat_reals: Reals) -> None:
    for row in range(chosen.shape[0]):
        copy_in(Match(InFields(store, ints, reals, chosen[row])), flat_ints, flat_reals, row)
