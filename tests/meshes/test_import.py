import codecs
import shutil
import struct

import numpy as np
import pytest
import torch
import trimesh

from carl_taichi import Arena, Simulation
from carl_taichi.gymnasium import SoccarVectorEnv
from carl_taichi.meshes import formats
from carl_taichi.meshes.cmf import read_cmf, write_cmf_folder
from carl_taichi.meshes.mesh import area_vectors
from tests.support import ROOT, SAMPLES, play

COURT = ROOT / "meshes" / "court.obj"


def room():
    """With a pillar in it. The room's normals face out, as a modelling program leaves them."""
    walls = trimesh.creation.box(bounds=[(-3000, -4000, 0), (3000, 4000, 1500)])
    return trimesh.util.concatenate([walls, trimesh.creation.box(bounds=[(900, 900, 100), (1300, 1300, 900)])])


def saved(mesh, path, **options):
    content = mesh.export(file_type=options.pop("kind", path.suffix[1:].lower()), **options)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def bounces(arena):
    with Simulation(30, 0, 0, arena=arena) as sim:
        sim.set_state(ball_position=[[0, 0, 500]] * 30, ball_velocity=np.random.default_rng(0).normal(0, 2500, (30, 3)))
        sim.step(ticks=360)
        return sim.get_state().ball_position


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.obj", {}),
        ("a.stl", {}),
        ("a.stl", {"kind": "stl_ascii"}),
        ("a.ply", {}),
        ("a.ply", {"encoding": "ascii"}),
        ("a.glb", {}),
        ("a.off", {}),
        ("ma pièce à moi.OBJ", {}),
        ("A.STL", {}),
    ],
)
def test_every_format_gives_the_same_arena_and_bounce(name, options, tmp_path):
    path = saved(room(), tmp_path / name, **options)
    assert Arena(path) == Arena(room())
    assert torch.equal(bounces(str(path)), bounces(room()))
    assert bounces(path).abs().max() < 4000


def test_gltf_scene_with_transforms(tmp_path):
    scene = trimesh.Scene()
    for part in room().split():
        centre = part.bounds.mean(axis=0)
        scene.add_geometry(
            part.apply_translation(-centre).apply_scale(0.5),
            transform=trimesh.transformations.scale_and_translate(2, centre),
        )
    for name, content in scene.export(file_type="gltf").items():
        (tmp_path / name).write_bytes(content)
    assert Arena(tmp_path / "model.gltf") == Arena(scene) == Arena(room())


@pytest.mark.parametrize("seed", range(4))
def test_winding_order_welding_and_slivers_make_no_difference(seed):
    rng, corners = np.random.default_rng(seed), room().triangles
    flipped = np.where(rng.random((len(corners), 1, 1)) < seed / 3, corners[:, ::-1], corners)
    untidy = rng.permutation(np.concatenate([flipped, corners[:3, ::-1], corners[:4, [0, 0, 1]]]))
    arena = Arena(trimesh.Trimesh(**trimesh.triangles.to_kwargs(untidy), process=False))
    assert arena == Arena(room())
    corners = arena.parts[0].corners
    on_pillar = np.abs(corners).max(axis=(1, 2)) <= 1300
    outward = (area_vectors(corners) * (corners.mean(axis=1) - (1100, 1100, 500))).sum(axis=1) > 0
    assert np.array_equal(outward, on_pillar)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.obj", {}), ("a.off", {}), ("a.stl", {"kind": "stl_ascii"}), ("a.ply", {"encoding": "ascii"})],
)
@pytest.mark.parametrize(
    "encode",
    [lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(), lambda text: text.encode("utf-16")],
    ids=["bom-crlf", "utf-16"],
)
def test_text_as_windows_saves_it(name, options, encode, tmp_path):
    path = saved(room(), tmp_path / name, **options)
    path.write_bytes(encode(path.read_text()))
    assert Arena(path) == Arena(room())


def test_concave_polygons_in_each_format(tmp_path):
    """The court's end walls have the goal cut out of them. Blender saves such a PLY in binary."""
    lines = [line.split() for line in COURT.read_text().splitlines()]
    vertices = [[float(word) for word in words[1:]] for words in lines if words[0] == "v"]
    faces = [[int(word) - 1 for word in words[1:]] for words in lines if words[0] == "f"]
    rows = [" ".join(map(str, row)) for row in vertices + [[len(face), *face] for face in faces]]
    header = f"ply\nformat FORMAT 1.0\nelement vertex {len(vertices)}\n" + "".join(
        f"property float {axis}\n" for axis in "xyz"
    )
    header += f"element face {len(faces)}\nproperty list uchar uint vertex_indices\nend_header\n"
    packed = [struct.pack("<3f", *vertex) for vertex in vertices] + [
        struct.pack(f"<B{len(face)}I", len(face), *face) for face in faces
    ]
    backwards = [f"v {row}" for row in rows[: len(vertices)]] + [
        "f " + " ".join(f"{index - len(vertices)}//1" for index in face) for face in faces
    ]
    files = {
        "a.off": "\n".join([f"OFF\n{len(vertices)} {len(faces)} 0", *rows]).encode(),
        "a.ply": (header.replace("FORMAT", "ascii") + "\n".join(rows)).encode(),
        "b.ply": header.replace("FORMAT", "binary_little_endian").encode() + b"".join(packed),
        "a.obj": "\n".join(["mtllib gone.mtl", "usemtl Gone", "vn 0 1 0", *backwards]).encode(),
    }
    court = Arena(COURT)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert Arena(tmp_path / name, scale=100, up="y", **court.options()) == court, name
    end_wall = court.parts[0].corners[(court.parts[0].corners[..., 1] == 3600).all(axis=1)]
    assert np.linalg.norm(area_vectors(end_wall), axis=1).sum() == 3400 * 1400 - 1400 * 500


def test_a_custom_arena_has_its_own_pads_spots_and_goals(device):
    env = SoccarVectorEnv(
        64, 2, 2, arena=COURT.with_suffix(".toml"), physics="rocketsim", normalize=False, device=device
    )
    observation = env.reset()[0]
    assert observation.boost_pad_active.sum(1).unique().tolist() == [8]
    torch.testing.assert_close(observation.boost_pad_distance[0], observation.boost_pad_distance[2])
    assert observation.cars.ego.position[:, 1].unique().tolist() == [-2900, -2000]
    play(env.simulation, 250)
    state = env.simulation.get_state()
    assert state.blue_score.any()
    assert (state.boost_pad_timer[:, :4] > 4).any()
    assert not env.step(torch.zeros(256, 7, device=device))[4]["faults"].any()
    with pytest.raises(ValueError, match="kickoff spot for each of a team's 4"):
        Simulation(1, 4, 4, arena=COURT)


def test_the_description_as_windows_saves_it_and_options_over_it(tmp_path):
    shutil.copy(COURT, tmp_path / "Cour é.OBJ")
    (tmp_path / "Cour é.TOML").write_bytes(
        codecs.BOM_UTF8 + COURT.with_suffix(".toml").read_bytes().replace(b"\n", b"\r\n")
    )
    assert Arena(tmp_path / "Cour é.OBJ") == Arena(tmp_path / "Cour é.TOML") == Arena(COURT)
    assert Arena(tmp_path / "Cour é.OBJ", goal_line=99).layout.goal_line == 99


def test_version_1_of_the_description_still_opens():
    layout = Arena(SAMPLES / "arena-v1.toml").layout
    assert (layout.goal_line, layout.big_pads, layout.small_pads) == (4000, ((1, 2, 73),), ())
    assert (layout.planes, layout.kickoff_spots, layout.respawn_spots) == (
        (((0, 0, 0), (0, 0, 1)),),
        ((0, -900, 1.5),),
        ((5, -950, 1.5),),
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("version = 2", "version 2"),
        ('version = "1"', "without quotes"),
        ("open_space = [900, 900]", "open_space must be a list of 3 numbers"),
        ("goal_centre = [0, -900, 0]", "positive y"),
        ("scael = 1", "did you mean 'scale'"),
        ("scale = 1,5", "not valid TOML"),
        ('scale = "big"', "scale must be a number"),
        ('up = "x"', "up must be one of"),
        ("planes = [[0, 0, 1]]", "planes must be"),
        ("kickoff_spots = [[0, -900, 90]]", "degrees"),
        ('mesh = "gone.obj"', "gone.obj"),
        ("big_pads = [[0, 0, nan]]", "finite"),
    ],
)
def test_bad_descriptions(text, says, tmp_path):
    saved(room(), tmp_path / "room.obj")
    (tmp_path / "room.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"room\.toml.*{says}"):
        Arena(tmp_path / "room.toml")


def test_doubtful_units_and_axes_are_named_with_their_cure():
    y_up = room().apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0)))
    for mesh, says, cure in (
        (room().apply_scale(0.01), "metres: set scale=100", {"scale": 100}),
        (room().apply_scale(10), "millimetres: set scale=0.1", {"scale": 0.1}),
        (y_up, "set up='y'", {"up": "y"}),
    ):
        with pytest.raises(ValueError, match=says):
            Arena(mesh)
        assert Arena(mesh, **cure) == Arena(room())
    with pytest.raises(ValueError, match=r"planes=\[\]"):
        Arena(room().apply_scale(2))


@pytest.mark.parametrize("name", ["a.obj", "a.stl", "a.ply", "a.glb", "a.off", "ascii.stl", "ascii.ply"])
def test_empty_and_truncated_files(name, tmp_path):
    path = saved(
        room(),
        tmp_path / name,
        **{"ascii.stl": {"kind": "stl_ascii"}, "ascii.ply": {"encoding": "ascii"}}.get(name, {}),
    )
    whole = path.read_bytes()
    for content, says in (
        (b"", "is empty"),
        (whole.rstrip()[: -30 if "stl" in name else -5], "cut short"),
        (whole[: len(whole) // 4], "cut short"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"{name}.*{says}"):
            Arena(path)


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("nan.obj", b"v 0 0 nan\nv 900 0 0\nv 0 900 500\nf 1 2 3\n", "not finite"),
        ("index.obj", b"v 0 0 1\nv 900 0 0\nv 0 900 500\nf 1 2 9\n", "only 3 vertices"),
        ("flat.obj", b"v 0 0 1\nv 900 0 1\nv 1800 0 1\nf 1 2 3\n", "no triangle with any area"),
        ("cloud.ply", trimesh.PointCloud(np.eye(3)).export(file_type="ply"), "point cloud"),
        ("notes.txt", b"hello", "not a mesh file"),
        ("huge.off", b"OFF\n3 999999999 0\n", "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_meshes(name, content, says, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{says}"):
        Arena(tmp_path / name)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.stl").open("wb") as file:
        file.truncate(formats.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="past the limit"):
        Arena(tmp_path / "huge.stl")


def test_cmf_folder_as_people_copy_it(tmp_path):
    parts = [Arena(room().apply_translation((step, 0, 0))).parts[0] for step in range(12)]
    write_cmf_folder(parts, tmp_path / "soccar")
    (tmp_path / "soccar/mesh_10.cmf").rename(tmp_path / "soccar/MESH_10.CMF")
    (tmp_path / "soccar/._mesh_0.cmf").write_bytes(b"resource fork")
    for read, written in zip(Arena(tmp_path).parts, parts, strict=True):
        np.testing.assert_allclose(read.corners, written.corners, atol=1e-3)
    with pytest.raises(ValueError, match="already holds"):
        write_cmf_folder(parts, tmp_path / "soccar")


def test_cmf_reader_gives_a_sound_mesh_or_names_the_file(tmp_path):
    write_cmf_folder(Arena(room()).parts, tmp_path)
    path, rng, complaints = tmp_path / "mesh_0.cmf", np.random.default_rng(0), []
    words = np.frombuffer(path.read_bytes(), "<i4")
    for _ in range(500):
        damaged = words.copy()
        damaged[rng.choice([rng.integers(2), rng.integers(len(words))])] = rng.choice(
            [-1, 0, 3, 99, 2**31 - 1, 0x7FC00000, 0x7F800001]
        )
        path.write_bytes(damaged.tobytes()[: rng.integers(4 * len(words)) if rng.random() < 0.2 else None])
        try:
            assert np.isfinite(read_cmf(path).corners).all()
        except ValueError as error:
            complaints.append(str(error))
    assert all("mesh_0.cmf" in complaint for complaint in complaints)
    assert all(
        any(cause in complaint for complaint in complaints) for cause in ("does not fit", "uses vertex", "not finite")
    )
