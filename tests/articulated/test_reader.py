import codecs
import random
import re

import numpy as np
import pytest

from carl_taichi.articulated.document import MAX_FILE_BYTES
from carl_taichi.articulated.mjcf import MAX_GEOMS, MAX_JOINTS, load_model, model_from
from carl_taichi.articulated.tables import Tables
from carl_taichi.articulated.tasks import TASKS
from tests.articulated.models import CHEETAH, CONTRAPTION, edited

JOINT, GEOM, BODY = 'name="bshin" pos="0 0 0"', 'name="head"', '<body name="bfoot"'


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (JOINT, f'{JOINT} frictionloss=".1"', 'frictionloss=".1"'),
        (JOINT, f'{JOINT} springdamper="1 1"', "springdamper"),
        (JOINT, f'{JOINT} actuatorfrcrange="-1 1"', "actuatorfrcrange"),
        ('damping="6"', 'damping="6 2"', 'damping="6 2"'),
        ('stiffness="240" type="hinge"', 'type="ball"', 'type="ball"'),
        (BODY, f"<freejoint/>{BODY}", "<freejoint>"),
        (BODY, f"<frame/>{BODY}", "<frame>"),
        (BODY, f'{BODY} gravcomp="1"', "gravcomp"),
        (BODY, f'{BODY} mocap="true"', "mocap"),
        (BODY, f'<geom type="box" size="1 1 1"/>{BODY}', 'type="box"'),
        (BODY, f'<geom type="plane" size="1 1 1"/>{BODY}', "a plane must be fixed"),
        (GEOM, f'{GEOM} condim="6"', 'condim="6"'),
        (GEOM, f'{GEOM} gap=".01"', "gap"),
        (GEOM, f'{GEOM} solmix="2"', "solmix"),
        (GEOM, f'{GEOM} shellinertia="true"', "shellinertia"),
        (GEOM, f'{GEOM} group="7"', "group"),
        ('armature=".1"', 'armature=".1" frictionloss="1"', "frictionloss"),  # where the default is, not the joint
        ("</default>", '<position kp="3"/></default>', "<position>"),
        ("<option", '<option integrator="implicitfast"', "implicitfast"),
        ("<option", '<option cone="elliptic"', "elliptic"),
        ("<option", '<option viscosity=".1"', "viscosity"),
        ("<option", '<option iterations="1"', "iterations"),
        ("<option", '<option><flag contact="disable"/></option><option', "contact"),
        ("<option", '<option><flag override="enable"/></option><option', "override"),
        ("<compiler", '<compiler boundmass="1"', "boundmass"),
        ('coordinate="local"', 'coordinate="global"', "global"),
        ("<actuator>", '<actuator><position joint="bshin"/>', "<position>"),
        ('gear="90" joint="bshin"', 'tendon="t"', "tendon"),
        ('gear="90"', 'gear="90" delay=".1"', "delay"),
        ("<actuator>", '<tendon><fixed name="t"/></tendon><actuator>', '<fixed name="t">'),
        ("<actuator>", "<equality><weld/></equality><actuator>", "<weld>"),
        ("<actuator>", "<contact><pair/></contact><actuator>", "<pair>"),
        ("<actuator>", '<include file="other.xml"/><actuator>', "<include>"),
        # Mistakes
        (JOINT, f'{JOINT} stifness="1"', "stifness"),
        (JOINT, f'{JOINT} class="leg"', "names no default class"),
        (JOINT, 'name="bthigh"', "another joint has this name"),
        ('range="-.4 .785"', 'range=".785 -.4"', "lower bound"),
        ('damping="6"', 'damping="6,5"', 'damping="6,5"'),
        ('damping="6"', 'damping="nan"', "finite"),
        ('axis="0 1 0" damping="6"', 'axis="0 0 0"', "length zero"),
        ('size="0.046 .145"', 'size="0.046"', "half-length"),
        ('joint="bshin"', 'joint="knee"', "must name a joint"),
        ('timestep="0.01"', 'timestep="0"', "timestep"),
        (GEOM, f'{GEOM} euler="0 1 0"', "cannot go with"),
        (BODY, f'<body><joint armature="0" limited="false"/></body>{BODY}', "moves no mass"),
        (BODY, f"<body {BODY}", "malformed XML"),
    ],
)
def test_what_we_lack_is_refused_by_name_and_line(old, new, named, saved):
    line, path = CHEETAH[: CHEETAH.index(old)].count("\n") + 1, saved(edited(CHEETAH, (old, new)))
    with pytest.raises(ValueError, match=rf"{re.escape(str(path))}: line {line}\b.*{re.escape(named)}"):
        load_model(path)


@pytest.mark.parametrize(
    ("file", "named"),
    [("ant.xml", "free"), ("humanoid.xml", "tendon"), ("swimmer.xml", "density"), ("point.xml", "box")],
)
def test_gymnasiums_other_models_are_refused_for_what_they_need(file, named):
    with pytest.raises(ValueError, match=rf"line \d+, .*{named}"):
        load_model(TASKS["hopper"].model_path.with_name(file))


def bomb():
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
    return f'<!DOCTYPE mujoco [<!ENTITY e0 "boom">{entities}]><mujoco model="&e12;"/>'


def world(content):
    return f"<mujoco><worldbody>{content}</worldbody></mujoco>"


REFUSED_FILES = {
    "DOCTYPE": bomb(),
    "undefined entity": '<mujoco model="&e;"/>',
    "no element found": "",
    "malformed XML": CHEETAH[:3000],
    "limit of 4 MiB": CHEETAH + " " * MAX_FILE_BYTES,
    "nested 200 deep": world("<body>" * 300 + "</body>" * 300),
    "50,000 elements": world("<site/>" * 50_000),
    f"{MAX_JOINTS} joints": world('<body><joint/><geom size="1"/></body>' * (MAX_JOINTS + 1)),
    f"{MAX_GEOMS} geoms": world('<geom size="1"/>' * (MAX_GEOMS + 1)),
    "no joint": world(""),
    "begins with <mujoco>": '<robot name="urdf"/>',
    "unknown encoding": '<?xml version="1.0" encoding="hex"?><mujoco/>',
    "not utf-8 text": '<mujoco model="guépard"/>'.encode("latin-1"),
}


@pytest.mark.parametrize("reason", REFUSED_FILES)
def test_a_bad_file_is_refused(reason, saved):
    with pytest.raises(ValueError, match=reason):
        load_model(saved(REFUSED_FILES[reason]))


def declaring(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n' + CHEETAH.replace('"cheetah"', '"5°"')


SAVED_OTHERWISE = {
    "mark": declaring("UTF-8").encode("utf-8-sig"),
    "crlf": declaring("utf-8").replace("\n", "\r\n").encode(),
    "blank first line": ("\n" + declaring("utf-8")).encode(),
    "big-endian": codecs.BOM_UTF16_BE + declaring("UTF-16").encode("utf-16-be"),
    "resaved by notepad": declaring("UTF-8").encode("utf-16"),
    "written by .net": declaring("utf-16").encode(),
    **{name: declaring(name).encode(name) for name in ("UTF-16", "UTF-32", "ISO-8859-1", "windows-1252", "Shift_JIS")},
}


@pytest.mark.parametrize("way", SAVED_OTHERWISE)
def test_a_file_loads_the_same_however_it_was_saved(way, saved):
    model, plain = load_model(saved(SAVED_OTHERWISE[way])), model_from(CHEETAH)
    assert model.name == "5°"
    assert model.motors == plain.motors
    np.testing.assert_array_equal(Tables(model).values, Tables(plain).values)


def test_any_value_in_any_attribute_either_loads_soundly_or_is_refused():
    draw, places = random.Random(0), list(re.finditer(r'"[^"]*"', CONTRAPTION))
    numbers, loaded = ("0", "-1", "1e-300", "1e12", "-1e12", "inf", "x", ""), 0
    for _ in range(400):
        place = draw.choice(places)
        value = " ".join(draw.choice((word, *numbers)) for word in place[0][1:-1].split())
        try:
            model = model_from(f'{CONTRAPTION[: place.start()]}"{value}"{CONTRAPTION[place.end() :]}')
        except ValueError as error:
            assert str(error).startswith("line "), error  # noqa: PT017
        else:
            loaded += 1
            assert np.isfinite(Tables(model).values).all(), (place, value)
    assert 50 < loaded < 350
