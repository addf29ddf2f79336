"""`carl-taichi doctor`."""

import argparse
import importlib.metadata
import importlib.util
import platform
from typing import Any

from carl_taichi import __version__
from carl_taichi.cli.common import add_command, count, hardware, progress, report, table

GPU_BATCH_SIZES = (4096, 16_384, 65_536)


def add_to(commands: Any) -> None:
    parser = add_command(commands, "doctor", "say what is in use, and how to mend what is missing", run)
    parser.add_argument(
        "--gpu",
        action="store_true",
        help="also check the GPU's results against the CPU's, and time its settings; the status is 1 if that fails",
    )
    parser.add_argument(
        "-n",
        "--matches",
        type=count(1, 1 << 18),
        nargs="+",
        default=GPU_BATCH_SIZES,
        help="the batch sizes that --gpu times (default: %(default)s)",
    )


def run(options: argparse.Namespace) -> int:
    result, lines = _installation()
    if not options.gpu:
        report(options, result, lines)
        return 0
    result["gpu"] = gpu = _check_gpu(options)
    report(options, result, [*lines, "", *_gpu_lines(gpu)])
    return int(not gpu["ok"])


def _installation() -> tuple[dict[str, Any], list[str]]:
    from carl_taichi.meshes.game_meshes import game_meshes_status
    from carl_taichi.reference.rocketsim import INSTALL_ROCKETSIM, rocketsim_is_installed
    from carl_taichi.replay.game_replay import INSTALL_REPLAY_READER
    from carl_taichi.runtime import native, processor, runtime
    from carl_taichi.runtime.cache import cache_folder, is_writable
    from carl_taichi.state.tensors import choose_device, cuda_obstacle
    from carl_taichi.viewer.export import INSTALL_VIDEO
    from carl_taichi.viewer.requirements import display_obstacle, vulkan_obstacle

    device, cache = choose_device("auto"), cache_folder()
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("taichi", "torch", "gymnasium"))
    cached_bytes = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
    not_native, no_simd = native.obstacle(device), _simd_obstacle()
    no_vulkan, no_display = vulkan_obstacle(), display_obstacle()
    findings = {
        "versions": (True, f"carl_taichi {__version__}, Python {platform.python_version()}, {versions}"),
        "back_end": (True, f"{device}: {hardware(device)}, {runtime.available_cores()} CPU threads"),
        "kernel_path": (True, f"plain: {not_native}" if not_native else "native"),
        "simd": _finding(no_simd is None, f"on, optimised for {processor.optimised_for()}", f"off: {no_simd}"),
        "cuda": _finding(
            cuda_obstacle() is None,
            "available",
            f"{cuda_obstacle()}. CUDA needs an NVIDIA driver and a CUDA build of torch",
        ),
        "vulkan": _finding(no_vulkan is None, "available", f"only for the viewer: {no_vulkan}"),
        "display": _finding(no_display is None, "available", f"only for the viewer's window: {no_display}"),
        "kernel_cache": _finding(
            is_writable(cache),
            f"{cache}, {cached_bytes / 1e6:.1f} MB",
            f"{cache} cannot be written, so new kernels are not kept. Set CARL_TAICHI_CACHE",
        ),
        "game_meshes": game_meshes_status(),
        "video": _extra("av", f"only for GIF and MP4: {INSTALL_VIDEO}"),
        "game_replays": _extra("subtr_actor", f"only for .replay files: {INSTALL_REPLAY_READER}"),
        "rocketsim": _finding(rocketsim_is_installed(), "installed", f"only for benchmarks: {INSTALL_ROCKETSIM}"),
    }
    result = {"device": device, **{name: {"ok": ok, "detail": detail} for name, (ok, detail) in findings.items()}}
    lines = [f"{'ok' if ok else 'missing':9}{name.replace('_', ' '):14}{text}" for name, (ok, text) in findings.items()]
    return result, lines


def _simd_obstacle() -> str | None:
    """Why the tick is scalar, and about half as fast, if it is."""
    from carl_taichi.runtime.processor import UNKNOWN, has_avx2, optimised_for

    if platform.machine() in ("x86_64", "AMD64") and not has_avx2():
        return "this processor has no AVX2"
    if optimised_for() == UNKNOWN:
        return "Taichi's LLVM does not know this processor, and the system forbids the repair"
    return None


def _check_gpu(options: argparse.Namespace) -> dict[str, Any]:
    from carl_taichi.bench.gpu import fastest, try_settings
    from carl_taichi.runtime.cuda import first_gpu
    from carl_taichi.state.tensors import cuda_obstacle

    obstacle, card = cuda_obstacle(), first_gpu()
    trials = [] if obstacle else try_settings(options.matches, progress("trying the GPU's settings"))
    error = obstacle or trials[-1].get("error")
    return {
        "ok": not error and all(trial["ok"] for trial in trials),
        "card": card and str(card),
        "system": platform.platform(),
        "error": error,
        "trials": [trial for trial in trials if "error" not in trial],
        "fastest": fastest(trials),
    }


def _gpu_lines(gpu: dict[str, Any]) -> list[str]:
    lines, trials = [f"GPU: {gpu['card'] or 'no driver answers'}; {gpu['system']}"], gpu["trials"]
    if trials:
        shown = next((trial for trial in trials if not trial["ok"]), trials[0])
        errors = [
            (row["quantity"], *(f"{value:.2g}" for value in (row["median"], row["p95"], *row["limits"])))
            for row in shown["agreement"]
        ]
        lines += ["", *table(("difference from the CPU", "median", "95%", "median's limit", "95% limit"), errors)]
        speeds = [
            (
                "block size {}, locals {}".format(*trial["setting"].values()),
                "yes" if trial["ok"] else "NO",
                *(f"{row['physics'] / 1e6:.2f} / {row['env'] / 1e6:.2f}" for row in trial["speed"]),
            )
            for trial in trials
        ]
        sizes = (f"{row['matches']:,} matches" for row in trials[0]["speed"])
        lines += ["", "Million 1v1 match-ticks a second, physics / environment:"]
        lines += [*table(("setting", "agrees", *sizes), speeds), ""]
    if gpu["fastest"]:
        lines.append("fastest: " + " ".join(f"{name}={value}" for name, value in gpu["fastest"].items()))
    verdict = "the results agree with the CPU's" if gpu["ok"] else gpu["error"] or "the results differ from the CPU's"
    return [*lines, f"{'ok' if gpu['ok'] else 'FAILED'}: {verdict}"]


def _finding(ok: bool, if_so: str, if_not: str) -> tuple[bool, str]:
    return bool(ok), if_so if ok else if_not


def _extra(module: str, if_missing: str) -> tuple[bool, str]:
    return _finding(importlib.util.find_spec(module) is not None, "installed", if_missing)
