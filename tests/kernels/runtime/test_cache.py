"""The kernel cache gives the right code or none, and never fails a call."""

import errno
import py_compile
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bayes_rrnade
from bayes_rrnade.kernels.runtime import cache, sources
from bayes_rrnade.kernels.runtime.jit import entry, kernel
from bayes_rrnade.monitor.events import findings
from tests.test_layers import IMPORTS, MODULES

PACKAGE = Path(bayes_rrnade.__file__).parent
# Prints its answer, and whether the code came from the cache.
SCRIPT = """
from bayes_rrnade.kernels.runtime.jit import entry, kernel

@kernel
def double(n):
    return 2 * n

@entry("int64(int64)")
def answer(n):
    return double(n)

print(answer()(21), bool(answer().stats.cache_hits))
"""
COMPILED, LOADED = "42 False\n", "42 True\n"


@kernel
def double(n):
    return 2 * n


def alone(n):
    return n + 21


def calling(n):
    return double(n)


def is_loaded(function):
    """Ask for a new entry of `function`, as a new process would."""
    dispatcher = entry("int64(int64)")(function)()
    assert dispatcher(21) == 42
    return bool(dispatcher.stats.cache_hits)


def flip_machine_code(content):
    """Past the object file's header, where the pickle around it stays valid."""
    at = max(content.find(b"\x7fELF"), 0) + 80
    return content[:at] + bytes(byte ^ 0xFF for byte in content[at : at + 4]) + content[at + 4 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut early": lambda content: content[:10],
    "cut late": lambda content: content[:-1],
    "garbage": lambda content: b"garbage" * 1000,
    "zeros": lambda content: bytes(len(content)),
    "flipped": flip_machine_code,
}


@pytest.mark.parametrize("function", [alone, calling])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_mended(folder, function, damage):
    assert not is_loaded(function)
    [path] = folder.glob("*/*")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert not is_loaded(function)
    assert is_loaded(function)


def test_one_entry_s_file_does_not_pass_for_another_s(folder):
    is_loaded(alone), is_loaded(calling)
    shutil.copy(*folder.glob("*/*"))
    assert sorted([is_loaded(alone), is_loaded(calling)]) == [False, True]


def test_a_sound_file_that_cannot_be_unpickled_is_replaced(folder):
    is_loaded(alone)
    cache._write(next(folder.glob("*/*")), b"no pickle")
    assert [is_loaded(alone), is_loaded(alone)] == [False, True]


def test_processes_that_mend_the_cache_at_once_leave_it_sound(python, folder):
    assert python(SCRIPT).stdout == COMPILED
    [path] = folder.glob("*/*")
    path.write_bytes(flip_machine_code(path.read_bytes()))
    with ThreadPoolExecutor() as pool:
        assert {done.stdout for done in pool.map(python, [SCRIPT] * 2)} <= {COMPILED, LOADED}
    done = python(SCRIPT)
    assert (done.stdout, done.stderr, list(folder.glob("*/*"))) == (LOADED, "", [path])


def test_kernels_compile_where_no_cache_can_be_written(python, tmp_path):
    (tmp_path / "file").touch()
    done = python(SCRIPT, BAYES_RRNADE_CACHE=str(tmp_path / "file" / "cache"))
    assert done.stdout == COMPILED
    assert "set BAYES_RRNADE_CACHE" in done.stderr


def test_a_full_disk_fails_no_call_and_leaves_no_file(folder, monkeypatch, caplog):
    def fill_up(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert not is_loaded(calling)
    assert list(folder.glob("*/*")) == []
    assert "No space left on device" in caplog.text


def test_a_read_only_cache_is_still_read(folder, monkeypatch):
    is_loaded(alone)
    monkeypatch.setattr(cache, "_is_writable", lambda folder: False)  # Permissions do not bind root.
    assert [is_loaded(alone), is_loaded(calling), is_loaded(calling)] == [True, False, False]


def test_kernels_import_nothing_that_is_not_hashed():
    hashed = {PACKAGE / path for path in sources.package_sources()}
    watched = {module for module, path in MODULES.items() if path in hashed}
    assert {module for module in MODULES if module.startswith("bayes_rrnade.kernels")} <= watched
    unwatched = {target for module in watched for target in IMPORTS[module]} - watched
    assert not unwatched, "add these to sources.IMPORTED"
    monitor = {module for module in MODULES if module.startswith(f"bayes_rrnade.{sources.MONITOR}")}
    assert monitor and {target for module in monitor for target in IMPORTS[module]} <= watched | monitor


@pytest.fixture
def copy(tmp_path):
    """Of the package, for a test to change."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(PACKAGE, tmp_path / "copy" / PACKAGE.name, ignore=ignored)


def test_the_hash_follows_names_and_contents_but_not_the_place(copy, monkeypatch):
    hashes = [sources.package_hash()]
    monkeypatch.setattr(sources, "files", lambda package: copy)
    (copy / "kernels" / "__pycache__").mkdir()
    (copy / "kernels" / "__pycache__" / "forgetting.pyc").touch()
    assert sources.package_hash() == hashes[0]
    deep = copy / "kernels" / "runtime" / "new.py"
    for change in (
        deep.touch,
        lambda: deep.write_text("A = 1"),
        lambda: deep.rename(deep.with_name("newer.py")),
        lambda: (copy / "models" / "layout.py").write_text(""),
    ):
        change()
        hashes.append(sources.package_hash())
    assert len(set(hashes)) == len(hashes)


def test_an_edit_to_the_monitor_outdates_it_and_no_row_loop(copy, monkeypatch):
    monkeypatch.setattr(sources, "files", lambda package: copy)
    monitor, loops = sources.file_hash(findings), sources.package_hash()
    (copy / "monitor" / "incidents" / "__init__.py").write_text("")
    assert sources.file_hash(findings) not in (monitor, None) and sources.package_hash() == loops


def test_an_edit_to_a_callee_in_an_entry_s_own_file_is_noticed(python):
    assert python(SCRIPT).stdout == COMPILED
    assert python(SCRIPT.replace("2 * n", "3 * n")).stdout == "63 False\n"


def test_code_imported_before_an_edit_is_not_kept(folder, tmp_path, monkeypatch):
    path = tmp_path / "module.py"
    path.write_text("def answer(n): return 2 * n")
    marked = entry("int64(int64)")(runpy.run_path(str(path))["answer"])
    path.write_text("def answer(n): return 3 * n")
    assert marked()(21) == 42
    monkeypatch.setattr(sources, "package_hash", lambda: "edited")
    assert not is_loaded(alone)
    assert not folder.exists()


def test_a_function_that_no_file_describes_is_not_kept(folder):
    def adding(step):
        return entry("int64(int64)")(lambda n: n + step)()

    assert [adding(1)(0), adding(2)(0)] == [1, 2]
    assert not is_loaded(eval("lambda n: 2 * n"))
    assert not folder.exists()


def test_a_zipped_package_is_cached_and_finds_its_data(python, copy, folder):
    (copy.parent / "own.py").write_text(SCRIPT)
    archive = shutil.make_archive(str(copy.parent), "zip", copy.parent)
    code = (
        "import own, bayes_rrnade.app.report.page as page\n"
        "assert '.zip' in page.__file__ and page.files(page.__package__).joinpath('page.css').read_bytes()"
    )
    assert [python(code, PYTHONPATH=archive).stdout for _ in range(2)] == [COMPILED, LOADED]
    assert [path.name for path in folder.iterdir()] == [sources.package_hash()[:16]]


def test_a_package_without_sources_is_not_cached(python, copy, folder):
    for path in list((copy / "kernels").rglob("*.py")):
        py_compile.compile(path, path.with_suffix(".pyc"))
        path.unlink()
    done = python(SCRIPT, PYTHONPATH=str(copy.parent))
    assert done.stdout == COMPILED
    assert "sources are absent" in done.stderr
    assert not folder.exists()
