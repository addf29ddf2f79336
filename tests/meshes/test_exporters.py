"""The forms in which exporters and optimisers write a mesh: each gives the plain file's triangles, or is named."""

import base64
import json
import struct

import numpy as np
import pytest
import trimesh

from carl_taichi import Arena
from tests.support import result_of

ROOM = trimesh.creation.box(bounds=[(-2500, -3500, 0), (2500, 3500, 1200)])
VERTICES, FACES = ROOM.vertices.astype(np.float32), ROOM.faces.astype(np.uint32)
OPTIONS = {"scale": 1, "up": "z", "planes": []}
COMPONENTS = {"int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}


def gltf(vertices=VERTICES, indices=FACES, **primitive):
    arrays = [vertices] if indices is None else [vertices, indices.ravel()]
    document = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}]}
    document["buffers"] = [
        {"uri": f"data:application/octet-stream;base64,{base64.b64encode(each.tobytes()).decode()}"} for each in arrays
    ]
    document["bufferViews"] = [{"buffer": number, "byteLength": each.nbytes} for number, each in enumerate(arrays)]
    document["accessors"] = [
        {"bufferView": number, "componentType": COMPONENTS[each.dtype.name], "count": len(each), "type": kind}
        for number, (each, kind) in enumerate(zip(arrays, ("VEC3", "SCALAR"), strict=False))
    ]
    primitive |= {"attributes": {"POSITION": 0}} | ({} if indices is None else {"indices": 1})
    return document | {"meshes": [{"primitives": [primitive]}]}


def arena_of(document, path):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunk = struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON")
    path.write_bytes(chunk + text if path.suffix == ".glb" else text)
    return Arena(path, **OPTIONS)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_strip_gives_its_triangles(indexed, tmp_path):
    """The repeated corners join its pieces by triangles without area, as optimisers do."""
    strip = FACES[:, [0, 0, 1, 2, 2]].ravel().astype(np.uint16)
    document = gltf(VERTICES, strip, mode=5) if indexed else gltf(VERTICES[strip], None, mode=5)
    assert arena_of(document, tmp_path / "a.gltf") == Arena(ROOM, **OPTIONS)


def test_whole_number_positions_are_scaled_by_their_node(tmp_path):
    document = gltf((VERTICES / 100).astype(np.int16)) | {"extensionsRequired": ["KHR_mesh_quantization"]}
    document["nodes"][0]["scale"] = [100] * 3
    document["extensionsRequired"].append("KHR_texture_basisu")
    assert arena_of(document, tmp_path / "a.gltf") == Arena(ROOM, **OPTIONS)


def test_a_buffer_whose_name_has_a_space(tmp_path):
    document = gltf()
    document["buffers"][0]["uri"] = "my%20room.bin"
    with pytest.raises(ValueError, match=r"a\.gltf needs the file my room\.bin beside it"):
        arena_of(document, tmp_path / "a.gltf")
    (tmp_path / "my room.bin").write_bytes(VERTICES.tobytes())
    assert arena_of(document, tmp_path / "a.gltf") == Arena(ROOM, **OPTIONS)


@pytest.mark.parametrize("name", ["a.gltf", "a.glb"])
@pytest.mark.parametrize(
    ("place", "change", "says"),
    [
        ("primitive", {"mode": 6}, "triangle fan: triangulate"),
        ("positions", {"sparse": {"count": 1}}, "sparse accessors off"),
        ("indices", {"sparse": {"count": 1}}, "sparse accessors off"),
        ("positions", {"normalized": True}, "without quantisation"),
        ("node", {"extensions": {"EXT_mesh_gpu_instancing": {}}}, "GPU instancing: export"),
        ("node", {"skin": 0}, "without skinning"),
        ("node", {"camera": 0}, "without cameras"),
        ("mesh", {"weights": [0, 0.5]}, "apply the shape keys"),
        ("document", {"extensionsRequired": ["KHR_draco_mesh_compression"]}, "Draco: export it with compression off"),
        ("document", {"extensionsRequired": ["EXT_meshopt_compression"]}, "meshopt: export it with compression off"),
        ("document", {"extensionsRequired": ["ACME_voxels"]}, "extension ACME_voxels"),
        ("document", {"scenes": []}, "no scene"),
    ],
)
def test_what_trimesh_would_misread_is_named_with_its_cure(name, place, change, says, tmp_path):
    document = gltf()
    (mesh,), (positions, indices) = document["meshes"], document["accessors"]
    places = {"document": document, "node": document["nodes"][0], "mesh": mesh, "primitive": mesh["primitives"][0]}
    (places | {"positions": positions, "indices": indices})[place].update(change)
    with pytest.raises(ValueError, match=f"{name} (?!is damaged).*{says}"):
        arena_of(document, tmp_path / name)


@pytest.mark.parametrize(
    "change",
    [
        lambda line: f"# from C:\\maps\\\n{line}",
        lambda line: f"o C:\\maps\\\n{line}",
        lambda line: f"{line} # a note\\",
        lambda line: f"  {line}" if "-" in line else line,
        lambda line: line.replace(" ", "\t") if "-" in line else line.replace(" ", "   "),
        lambda line: line.replace(" ", " \\\n", 2),
        lambda line: f"{line} 0.5 0.5 0.5" if " -2" in line else line,
        lambda line: f"{line} 1.0" if line[0] == "v" else f"{line}/1/1\nl 1 2\nvt 0 0",
        lambda line: f"{line}\nusemtl Mat\xe9riau",
    ],
)
def test_obj_as_programs_and_people_write_it(change, tmp_path):
    lines = [f"v {x} {y} {z}" for x, y, z in VERTICES] + [f"f {a} {b} {c}" for a, b, c in FACES + 1]
    (tmp_path / "a.obj").write_bytes("\r\n".join(map(change, lines)).encode("cp1252"))
    assert Arena(tmp_path / "a.obj", **OPTIONS) == Arena(ROOM, **OPTIONS)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.obj", "v 0 0 0\nv 900 0 0\nv 0 900 9\nf 1 2 3\ncstype bezier\nsurf 0 1 0 1 1 2 3 1\n", "NURBS"),
        ("a.ply", "ply\nformat ascii 1.0\nelement tristrips 1\nend_header\n", "triangle strips"),
    ],
)
def test_surfaces_that_are_not_polygons_are_named(name, text, says, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=says):
        Arena(tmp_path / name)


@pytest.mark.parametrize(
    ("bounds", "says"),
    [([(-60, -60, 5), (60, 60, 180)], "no room for the ball"), ([(-600, -600, 5), (600, 600, 700)], "shut off")],
)
def test_check_fails_a_mesh_that_encloses_no_pitch(bounds, says, tmp_path, capsys):
    trimesh.creation.box(bounds=bounds).export(tmp_path / "a.stl")
    result = result_of(capsys, "arena", "check", tmp_path / "a.stl", "--scale", 1, status=1)
    assert not result["closed"]
    assert says in result["no_pitch"]
