"""The kernels that run matches. Each takes a store and the batch's two scene arrays first."""

from carl_taichi.fields.arena import Header
from carl_taichi.fields.bodies import Car
from carl_taichi.fields.group import Part
from carl_taichi.fields.local import Block, Locals, fetch_scene
from carl_taichi.fields.match import Match
from carl_taichi.fields.store import InFields, Scene, Store
from carl_taichi.fields.transfer import copy_in, copy_out
from carl_taichi.game.controls import take_controls
from carl_taichi.game.pads import run_down_pad
from carl_taichi.game.spawning import kick_off
from carl_taichi.game.tick import advance, detect_contacts
from carl_taichi.runtime.backend import ti
from carl_taichi.runtime.kernel import stock_kernel
from carl_taichi.runtime.lanes import spread_lanes
from carl_taichi.runtime.tracing import Ints, Reals, func, traced


@func
def matches_of_lane(scene: Scene, lane: int) -> tuple[int, int]:
    span = Header(scene).matches_per_lane
    return lane * span, ti.min(scene.n_sim, (lane + 1) * span)


@traced
def lane_bound(store: Store, lanes: int) -> int:
    """On a GPU, the most that the store allows: a run-time bound costs a launch. The extra lanes have no matches."""
    return store.units // 2 if store.lane_per_match else lanes


@func
def _begin_step(match: Match, ticks: int) -> None:
    match.goal, match.step_ticks, match.pose_was_set = ti.select(ticks > 0, 0, match.goal), 0, False


@func
def _clear_events(car: Car) -> None:
    car.events = 0


@func
def step_block(block: Block, first: int, count: int, actions: Ints, action_format: int, ticks: int, delay: int) -> None:
    """The block's first `count` places hold the matches from `first` on."""
    block.enter(Part.FETCH_AND_CONTROLS)
    for place in range(count):
        if ticks > 0 or block.stored_match(place).pose_was_set:
            block.enlist(place)
    if block.live:
        block.fetch()
        block.every_match(_begin_step, ticks)
        if ticks > 0:
            block.every_car(_clear_events)
        for tick in range(ticks + 1):
            if ticks > 0 and tick == delay:
                block.enter(Part.FETCH_AND_CONTROLS)
                for place in range(count):
                    match = Match(block.member(place))
                    for nth in range(match.n_present):
                        take_controls(match.present_car(nth), actions, first + place, action_format)
            if tick < ti.max(ticks, 1):
                detect_contacts(block)
            if tick < ticks:
                advance(block)
        for pad in range(Header(block.storage).pad_count):
            block.every_match(run_down_pad, pad)
        block.enter(Part.WRITE_BACK)
        block.write_back()


@stock_kernel
def step(
    store: Store, ints: Ints, reals: Reals, lanes: int, actions: Ints, action_format: int, ticks: int, delay: int
) -> None:
    """Runs `ticks` ticks, the first `delay` of them on the old controls.

    With no ticks, it only brings `on_ground` up to date in the matches whose poses were set. That takes the
    same wheel rays, and a kernel of its own would compile them a second time.
    """
    spread_lanes(store.lane_per_match)
    for lane in range(lane_bound(store, lanes)):
        scene, variables = Scene(ints, reals), Locals(store)
        fetch_scene(variables, scene)
        first, end = matches_of_lane(scene, lane)
        while first < end:
            block = Block(variables, store, ints, reals, first, lane)
            step_block(block, first, ti.min(block.size, end - first), actions, action_format, ticks, delay)
            first += block.size


@stock_kernel
def restart(store: Store, ints: Ints, reals: Reals, chosen: Ints) -> None:
    for row in range(chosen.shape[0]):
        kick_off(Match(InFields(store, ints, reals, chosen[row])))


@stock_kernel
def read_state(store: Store, ints: Ints, reals: Reals, chosen: Ints, flat_ints: Ints, flat_reals: Reals) -> None:
    for row in range(chosen.shape[0]):
        copy_out(Match(InFields(store, ints, reals, chosen[row])), flat_ints, flat_reals, row)


@stock_kernel
def write_state(store: Store, ints: Ints, reals: Reals, chosen: Ints, flat_ints: Ints, flat_reals: Reals) -> None:
    for row in range(chosen.shape[0]):
        copy_in(Match(InFields(store, ints, reals, chosen[row])), flat_ints, flat_reals, row)
