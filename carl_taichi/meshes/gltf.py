"""Refuses a glTF file that has a feature which trimesh would misread without a word."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

TRIANGLE_FAN = 6
GLB_JSON_LENGTH, GLB_JSON_AT = slice(12, 16), 20  # bytes
HARMLESS_EXTENSIONS = ("material", "texture", "light", "KHR_mesh_quantization", "KHR_xmp")
AS_OBJ = "or save it as OBJ or STL"
REMEDIES = {
    "KHR_draco_mesh_compression": "is compressed with Draco: export it with compression off",
    **dict.fromkeys(
        ("EXT_meshopt_compression", "KHR_meshopt_compression"),
        "is compressed with meshopt: export it with compression off (gltfpack without -c)",
    ),
    "EXT_mesh_gpu_instancing": "has GPU instancing: export it with instances as ordinary nodes",
}

Document = Mapping[str, Any]


def unreadable_feature(kind: str, content: bytes) -> str | None:
    """The first such feature, and how to export without it."""
    if kind == "glb":
        content = content[GLB_JSON_AT : GLB_JSON_AT + int.from_bytes(content[GLB_JSON_LENGTH], "little")]
    document = json.loads(content)
    if str(document.get("asset", {}).get("version", "2")).startswith("1"):
        return "is glTF 1: export it as glTF 2"
    feature = next(_features(document), None)
    return feature and f"{feature}, {AS_OBJ}"


def _features(document: Document) -> Iterator[str]:
    for name in document.get("extensionsRequired", []):
        if not any(word in name for word in HARMLESS_EXTENSIONS):
            yield REMEDIES.get(name, f"needs the extension {name}: export it without that")
    if not document.get("scenes"):
        yield "has no scene that places its meshes: export a scene"
    for node in _scene_nodes(document):
        if "camera" in node and ("mesh" in node or node.get("children")):
            yield "has a camera that holds other objects: export it without cameras"
        if "mesh" not in node:
            continue
        mesh = document["meshes"][node["mesh"]]
        if "EXT_mesh_gpu_instancing" in node.get("extensions", {}):
            yield REMEDIES["EXT_mesh_gpu_instancing"]
        if "skin" in node:
            yield "has a skinned mesh: apply the armature, and export it without skinning"
        if any(node.get("weights", mesh.get("weights", []))):
            yield "has morph targets in use: apply the shape keys before exporting"
        for primitive in mesh["primitives"]:
            yield from _primitive_features(document, primitive)


def _scene_nodes(document: Document) -> Iterator[Document]:
    waiting, seen = list(document["scenes"][document.get("scene", 0)].get("nodes", [])), set()
    while waiting:
        if (number := waiting.pop()) in seen:
            raise ValueError(f"node {number} is in the scene twice")
        seen.add(number)
        waiting += document["nodes"][number].get("children", [])
        yield document["nodes"][number]


def _primitive_features(document: Document, primitive: Document) -> Iterator[str]:
    if primitive.get("mode") == TRIANGLE_FAN:
        yield "has a triangle fan: triangulate it, so that it is exported as plain triangles"
    numbers = (primitive["attributes"]["POSITION"], primitive.get("indices"))
    for accessor in (document["accessors"][number] for number in numbers if number is not None):
        if "sparse" in accessor:
            yield "has a sparse accessor: export it with sparse accessors off"
        if accessor.get("normalized"):
            yield "has quantised, normalised positions: export it without quantisation (gltfpack with -noq)"
        if "bufferView" not in accessor:
            packed = [REMEDIES[name] for name in primitive.get("extensions", {}) if name in REMEDIES]
            yield packed[0] if packed else "has an accessor without data: export it again"
