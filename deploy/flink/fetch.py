"""Fetches Flink and Beam's job server into ``build/flink``, once. It needs Java and Maven."""

import collections
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

FLINK = "apache-flink-libraries==1.20.5"
_CLONE = Path(__file__).resolve().parents[2]
HOME = _CLONE / "build" / "flink"
FLINK_JARS = HOME / "flink" / "pyflink" / "lib"
JOB_SERVER = HOME / "job-server.jar"
_POM = Path(__file__).with_name("pom.xml")
# With each job, the job server uploads its whole class path, except what has this in its path
# (Beam's PipelineResources.isStageable).
_NOT_UPLOADED = "gradle/wrapper"
# The jars that a TaskManager needs for a Python job. It has Flink's own already.
_UPLOADED = (
    "beam-model-",
    "beam-runners-",
    "beam-sdks-java-core-",
    "beam-sdks-java-harness-",
    "beam-vendor-",
    "byte-buddy-",
    "classgraph-",
    "commons-codec-",
    "commons-compress-",
    "commons-io-",
    "commons-lang3-",
    "jackson-annotations-",
    "jackson-core-",
    "jackson-databind-",
    "joda-time-",
    "opentelemetry-api-",
    "opentelemetry-common-",
    "opentelemetry-context-",
    "snappy-java-",
)
# What describes one of those jars, and TLS libraries: workers connect in plain text.
_LEFT_OUT = r"/$|module-info|^META-INF/([^/]*$|maven/|versions/)|tcnative.*\.(so|dll|jnilib)$"


def fetch() -> None:
    wanted = "\n".join([FLINK, _NOT_UPLOADED, *_UPLOADED, _LEFT_OUT, _POM.read_text()])
    stamp = HOME / "fetched"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if missing := [tool for tool in ("java", "mvn") if not shutil.which(tool)]:
        raise SystemExit(f"{' and '.join(missing)} not found. Install Java 11 or 17, and Maven.")
    print(f"Fetching Flink and Beam's job server into {HOME}", file=sys.stderr)
    shutil.rmtree(HOME, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", HOME / "flink", FLINK], check=True)
    maven: list[str | Path] = [
        "mvn",
        "--batch-mode",
        "--quiet",
        "--file",
        _POM,
        "dependency:copy-dependencies",
    ]
    folder = HOME / _NOT_UPLOADED
    subprocess.run([*maven, "-DincludeScope=runtime", f"-DoutputDirectory={folder}"], check=True)
    write_job_server(sorted(folder.glob("*.jar")), JOB_SERVER)
    _write_class_archive()
    stamp.write_text(wanted)


def _write_class_archive() -> None:
    """In a process of its own, so that its caller is spared Beam's import and gRPC's threads."""
    command = [sys.executable, "-m", "deploy.flink.class_archive", str(JOB_SERVER)]
    if subprocess.run(command, cwd=_CLONE, capture_output=True, check=False).returncode:
        print("Java wrote no archive of classes, so each job starts later.", file=sys.stderr)


def write_job_server(jars: list[Path], target: Path) -> None:
    """Writes a jar that holds what TaskManagers need, and points at ``jars`` for the rest.

    Flink is slow to take many files, and each TaskManager downloads and hashes every byte.
    """
    # A manifest's lines have at most 72 bytes, and go on after a line break and a space.
    line = "Class-Path: " + " ".join(jar.relative_to(target.parent).as_posix() for jar in jars)
    class_path = "\n ".join(line[at : at + 70] for at in range(0, len(line), 70))
    main = "Main-Class: org.apache.beam.runners.flink.FlinkJobServerDriver"
    contents: dict[str, list[bytes]] = collections.defaultdict(list)
    for path in (jar for jar in jars if jar.name.startswith(_UPLOADED)):
        with zipfile.ZipFile(path) as source:
            for name in source.namelist():
                if not re.search(_LEFT_OUT, name):
                    contents[name].append(source.read(name))
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as jar:
        jar.writestr("META-INF/MANIFEST.MF", f"Manifest-Version: 1.0\n{main}\n{class_path}\n")
        for name, found in contents.items():
            is_list = name.startswith("META-INF/services/")  # Each jar adds its own providers.
            jar.writestr(name, b"\n".join(found) if is_list else found[0])


if __name__ == "__main__":
    fetch()
