import codecs
import random
import re

import numpy as np
import pytest

from carl_taichi.articulated.bodies import MAX_DOFS, MAX_GEOMS
from carl_taichi.articulated.document import MAX_FILE_BYTES
from carl_taichi.articulated.mjcf import load_model, model_from
from carl_taichi.articulated.pairs import MAX_TOUCHING_SHAPES
from carl_taichi.articulated.tables import Tables
from tests.articulated.models import CHEETAH, CONTRAPTION, TUMBLER, edited

JOINT, GEOM, BODY = 'name="bshin" pos="0 0 0"', 'name="head"', '<body name="bfoot"'


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (JOINT, f'{JOINT} frictionloss=".1"', 'frictionloss=".1"'),
        (JOINT, f'{JOINT} springdamper="1 1"', "springdamper"),
        ('damping="6"', 'damping="6 2"', 'damping="6 2"'),
        ('stiffness="240" type="hinge"', 'type="ball"', "must begin at 0"),
        (BODY, f"<freejoint/>{BODY}", "directly in <worldbody>"),
        (BODY, f"<frame/>{BODY}", "<frame>"),
        (BODY, f'{BODY} gravcomp="1"', "gravcomp"),
        (BODY, f'{BODY} mocap="true"', "mocap"),
        (BODY, f'<geom type="box" size="1 1 1" conaffinity="1"/>{BODY}', 'type="box"'),
        (BODY, f'<geom type="cylinder" size="1 1"/>{BODY}', 'type="cylinder"'),
        (BODY, f'<geom type="mesh" mesh="m" contype="0"/>{BODY}', "cannot give a body its mass"),
        (BODY, f'<geom type="hfield"/>{BODY}', 'type="hfield"'),
        (BODY, f'<geom type="plane" size="1 1 1"/>{BODY}', "a plane must be fixed"),
        (GEOM, f'{GEOM} condim="6"', 'condim="6"'),
        (GEOM, f'{GEOM} gap=".01"', "gap"),
        (GEOM, f'{GEOM} solmix="2"', "solmix"),
        (GEOM, f'{GEOM} shellinertia="true"', "shellinertia"),
        ('armature=".1"', 'armature=".1" frictionloss="1"', "frictionloss"),  # where the default is, not the joint
        ("</default>", '<damper kv="3"/></default>', "<damper>"),
        ("<option", '<option integrator="implicitfast"', "implicitfast"),
        ("<option", '<option cone="elliptic"', "elliptic"),
        ("<option", '<option viscosity=".1"', "viscosity"),
        ("<option", '<option><flag contact="off"/></option><option', "contact"),
        ("<option", '<option><flag override="enable"/></option><option', "override"),
        ("<compiler", '<compiler boundmass="1"', "boundmass"),
        ('coordinate="local"', 'coordinate="global"', "global"),
        ("<actuator>", '<actuator><muscle joint="bshin"/>', "<muscle>"),
        ("<actuator>", '<actuator><position joint="bshin" dampratio="1"/>', "dampratio"),
        ("<actuator>", '<actuator><general joint="bshin" dyntype="filter"/>', "dyntype"),
        ("<actuator>", '<actuator><motor joint="bshin" kp="2"/>', "kp"),
        ('gear="90" joint="bshin"', 'tendon="t"', "tendon"),
        ('gear="90"', 'gear="90" delay=".1"', "delay"),
        ("<actuator>", '<tendon><fixed name="t"/></tendon><actuator>', '<fixed name="t">'),
        ("<actuator>", '<tendon><fixed><joint joint="knee"/></fixed></tendon><actuator>', "a hinge or a slide"),
        ("<actuator>", '<tendon><spatial><geom geom="head"/></spatial></tendon><actuator>', "<geom>"),
        ("<actuator>", "<equality><weld/></equality><actuator>", "<weld>"),
        ("<actuator>", "<contact><pair/></contact><actuator>", "<pair>"),
        ("<actuator>", '<include file="other.xml"/><actuator>', "no such file"),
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
    with pytest.raises(ValueError, match=rf"{re.escape(str(path))}: (?s:.*)line {line}\b.*{re.escape(named)}"):
        load_model(path)


def test_one_message_names_every_cause_and_each_kind_once():
    text = edited(
        CHEETAH,
        ("<option", '<option viscosity=".1" integrator="implicit"'),
        ('damping="6"', 'frictionloss=".1"'),
        ('damping="3"', 'frictionloss=".2"'),
        (GEOM, f'{GEOM} class="missing"'),
        (BODY, f'<geom type="cylinder" size="1 1"/><geom type="ellipsoid" size="1 1 1"/>{BODY}'),
        ("<actuator>", '<equality><weld/></equality><actuator><muscle joint="bshin"/>'),
    )
    with pytest.raises(ValueError, match=r"^8 causes") as refusal:
        model_from(text)
    for named in ("viscosity", "implicit", "frictionloss", "missing", "cylinder", "ellipsoid", "<weld>", "<muscle>"):
        assert str(refusal.value).count(named) == 1
    assert "leave it at 0 (and 1 more like it)" in str(refusal.value)


def test_what_has_no_effect_is_not_refused():
    text = edited(
        CHEETAH,
        ("<option", '<option cone="elliptic" iterations="1"><flag constraint="disable"/></option><option'),
        ('damping="6"', 'damping="6" frictionloss=".1"'),
        (BODY, f'<geom type="mesh" mesh="never opened" mass="0" condim="6"/>{BODY}'),
        ("<actuator>", "<equality><weld/></equality><actuator>"),
    )
    model = model_from(text)
    assert (model.pairs, Tables(model).limit_count) == ([], 0)
    assert [body.inertia.mass for body in model.bodies] == [body.inertia.mass for body in model_from(CHEETAH).bodies]


@pytest.fixture
def folder(tmp_path):
    def fill(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / "main.xml"

    return fill


def including(*names):
    return "<mujoco>" + "".join(f'<include file="{name}"/>' for name in names) + "</mujoco>"


def test_included_files_become_part_of_the_models_own_text(folder):
    files = {
        "main.xml": including("parts/all.xml"),
        "parts/all.xml": including("parts/world.xml", "options.xml"),  # from the model's folder, and from its own
        "parts/options.xml": '<mujocoinclude><option timestep=".007"/></mujocoinclude>',
        "parts/world.xml": world(r"""<body name='"a" &amp; &lt;b>'><include file="parts\ball.xml"/></body>"""),
        "parts/ball.xml": '<mujoco><freejoint/><geom size="1" mass="3"/></mujoco>',
    }
    model = model_from(load_model(folder(files)).text)
    assert (model.timestep, model.nq, model.bodies[1].inertia.mass) == (0.007, 7, 3)
    assert model.bodies[1].name == '"a" & <b>'


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a.xml": including("main.xml")}, "line 1 of a.xml.*only once"),
        ({"a.xml": including("b.xml", "./b.xml"), "b.xml": "<a/>"}, "only once"),
        ({"a.xml": including("")}, "not a file"),
        ({"a.xml": "<mujoco>\n<option"}, "line 2 of a.xml: malformed XML"),
        ({"a.xml": '<mujoco>\n\n<option density="1"/></mujoco>'}, "line 3 of a.xml, <option>: density"),
        ({"a.xml": including("b.xml") + " " * (3 << 20), "b.xml": "<a/>" + " " * (3 << 20)}, "limit of 4 MiB"),
        ({"a.xml": including("0.xml")} | {f"{n}.xml": including(f"{n + 1}.xml") for n in range(300)}, "200 deep"),
    ],
    ids=range(7),
)
def test_a_bad_include_is_refused_with_its_place(folder, files, reason):
    with pytest.raises(ValueError, match=reason):
        load_model(folder({"main.xml": including("a.xml")} | files))


def test_a_recordings_text_cannot_open_a_file(folder):
    with pytest.raises(ValueError, match="only a file can include"):
        model_from(including(folder({"main.xml": CHEETAH})))


def bomb():
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
    return f'<!DOCTYPE mujoco [<!ENTITY e0 "boom">{entities}]><mujoco model="&e12;"/>'


def world(content):
    return f"<mujoco><worldbody>{content}</worldbody></mujoco>"


BALL = '<body><freejoint/><geom size="1"/></body>'
REFUSED_FILES = {
    "DOCTYPE": bomb(),
    "undefined entity": '<mujoco model="&e;"/>',
    "no element found": "",
    "malformed XML": CHEETAH[:3000],
    "limit of 4 MiB": CHEETAH + " " * MAX_FILE_BYTES,
    "nested 200 deep": world("<body>" * 300 + "</body>" * 300),
    "50,000 elements": world("<site/>" * 50_000),
    f"{MAX_DOFS} degrees of freedom": world('<body><joint/><geom size="1"/></body>' * (MAX_DOFS + 1)),
    f"{MAX_GEOMS:,} geoms": world('<geom size="1"/>' * (MAX_GEOMS + 1)),
    f"{MAX_TOUCHING_SHAPES} geoms that collide": world('<geom size="1"/>' * MAX_TOUCHING_SHAPES + BALL),
    "no joint": world(""),
    "begins with <mujoco>": '<robot name="urdf"/>',
    "encoding cannot be read": '<?xml version="1.0" encoding="hex"?><mujoco/>',
    "multi-byte.*save it as UTF-8": '<?xml version="1.0" encoding="Shift_JIS"?><mujoco/>',
    "encoding specified.*UTF-8": '<?xml version="1.0" encoding="utf-16"?><mujoco/>',
    "invalid token.*UTF-8": '<mujoco model="guépard"/>'.encode("latin-1"),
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
    **{name: declaring(name).encode(name) for name in ("UTF-16", "ISO-8859-1", "windows-1252")},
}


@pytest.mark.parametrize("way", SAVED_OTHERWISE)
def test_a_file_loads_the_same_however_it_was_saved(way, saved):
    model, plain = load_model(saved(SAVED_OTHERWISE[way])), model_from(CHEETAH)
    assert model.name == "5°"
    assert model.text.replace("5°", "cheetah") == plain.text
    np.testing.assert_array_equal(Tables(model).values, Tables(plain).values)


@pytest.mark.parametrize("text", [CONTRAPTION, TUMBLER], ids=["contraption", "tumbler"])
def test_any_value_in_any_attribute_either_loads_soundly_or_is_refused(text):
    draw, places = random.Random(0), list(re.finditer(r'"[^"]*"', text))
    numbers, loaded = ("0", "-1", "1e-300", "1e12", "-1e12", "inf", "x", ""), 0
    for _ in range(200):
        place = draw.choice(places)
        value = " ".join(draw.choice((word, *numbers)) for word in place[0][1:-1].split())
        try:
            model = model_from(f'{text[: place.start()]}"{value}"{text[place.end() :]}')
        except ValueError as error:
            assert re.match(r"(\d+ causes\n  )?line ", str(error)), error  # noqa: PT017
        else:
            loaded += 1
            assert np.isfinite(Tables(model).values).all(), (place, value)
    assert 25 < loaded < 175
