"""The build backend of pyproject.toml: CMake builds the package, and this packs it.

`pip install . --config-settings build-dir=DIR` builds in DIR and keeps it, so that what is compiled there is reused.
"""

import base64
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

Settings = dict[str, str] | None

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = re.findall(r"project\(fragflow VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text(encoding="utf-8"))[0]
RELEASE = f"{PROJECT['name']}-{VERSION}"
SOURCES = "CMakeLists.txt LICENSE pyproject.toml base cmake gl glsl include platform programs python runtime tools"
METADATA = "".join(
    f"{field}: {value}\n"
    for field, value in [
        ("Metadata-Version", "2.1"),
        ("Name", PROJECT["name"]),
        ("Version", VERSION),
        ("Summary", PROJECT["description"]),
        ("Requires-Python", PROJECT["requires-python"]),
        *(("Requires-Dist", dependency) for dependency in PROJECT["dependencies"]),
    ]
).encode()


def _build_package(folder: Path) -> dict[str, bytes]:
    """Gives the package's files by their paths in a wheel."""
    options = ["-DFRAGFLOW_BUILD_PYTHON=ON"]
    if not (folder / "CMakeCache.txt").exists():
        options += [f"-DFRAGFLOW_{part}=OFF" for part in ("BUILD_TOOLS", "BUILD_SAMPLES", "BUILD_TESTS", "INSTALL")]
        options += [f"-DPython3_EXECUTABLE={sys.executable}", "-DCMAKE_UNITY_BUILD=ON"]
        options += ["-DCMAKE_UNITY_BUILD_BATCH_SIZE=32"]
        if os.name == "posix":
            options += ["-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG"]  # As scripts/build has it.
    # With these, pip's isolation would hide the system's glad from the Python that CMake runs it in.
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "--log-level=WARNING", *options], env=environment, check=True)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
    build = ["--config", "Release", "--target", "fragflow_python", "--parallel", jobs]
    subprocess.run(["cmake", "--build", str(folder), *build], env=environment, check=True)

    package = folder / "python" / "fragflow"
    module = package / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not module.exists():
        raise RuntimeError(f"{folder} is configured for another Python: it has no {module.name}")
    files = [module, *(path for path in (ROOT / "python" / "fragflow").iterdir() if path.is_file())]
    return {f"fragflow/{path.name}": path.read_bytes() for path in sorted(files)}


def _record_line(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content)}\n"


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    """Lets pip look for the dependencies before the long build."""
    info = Path(metadata_directory, f"{RELEASE}.dist-info")
    info.mkdir()
    (info / "METADATA").write_bytes(METADATA)
    return info.name


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        files = _build_package(ROOT / (config_settings or {}).get("build-dir", scratch))
    python = "cp{}{}".format(*sys.version_info)
    tag = f"{python}-{python}{getattr(sys, 'abiflags', '')}-{re.sub('[-.]', '_', sysconfig.get_platform())}"
    info = f"{RELEASE}.dist-info"
    files[f"{info}/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files[f"{info}/METADATA"] = METADATA
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: fragflow\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    files[f"{info}/RECORD"] = ("".join(map(_record_line, files, files.values())) + f"{info}/RECORD,,\n").encode()
    name = f"{RELEASE}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
    return name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    name = f"{RELEASE}.tar.gz"
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive, tempfile.TemporaryDirectory() as scratch:
        for source in SOURCES.split():
            archive.add(ROOT / source, f"{RELEASE}/{source}", filter=lambda m: None if "__pycache__" in m.name else m)
        metadata = Path(scratch, "PKG-INFO")
        metadata.write_bytes(METADATA)
        archive.add(metadata, f"{RELEASE}/PKG-INFO")
    return name
