import concurrent.futures
import os
import stat
import threading

import pytest

from common.base.errors import UsageError
from common.wire import key
from launch.local import roles

DIGITS = "0123456789abcdef" * 4


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv(key.VARIABLE, str(tmp_path / "key"))
    return tmp_path / "key"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv(key.VARIABLE)
    return tmp_path / "home"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_key_is_in_the_users_config_folder(home, monkeypatch):
    assert key.path() == home / ".config/chorus/key"
    monkeypatch.setenv("XDG_CONFIG_HOME", "")
    assert key.path() == home / ".config/chorus/key"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "other"))
    assert key.path() == home / "other/chorus/key"
    monkeypatch.setenv(key.VARIABLE, "~/mine")
    assert key.path() == home / "mine"


def test_roles_that_start_together_make_one_private_key(home):
    together = threading.Barrier(8)

    def load(_):
        together.wait()
        return key._load.__wrapped__(key.path())  # As each process would.

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(load, range(8))) == {bytes.fromhex(key.path().read_text())}
    assert list(key.path().parent.iterdir()) == [key.path()]
    assert (mode(key.path()), mode(key.path().parent)) == (0o600, 0o700)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [DIGITS, f"{DIGITS}\n", f" {DIGITS.upper()}\r\n\r\n"])
def test_a_key_reads_the_same_however_it_was_saved(file, text, encoding):
    file.write_bytes(text.encode(encoding))
    assert key.load() == bytes.fromhex(DIGITS)


@pytest.mark.parametrize("text", ["", "password", DIGITS[:-1], DIGITS * 2])
def test_another_file_is_refused_unshown_and_left_alone(file, text):
    file.write_text(text)
    file.chmod(0o644)
    with pytest.raises(UsageError, match="is not a Chorus key") as error:
        key.load()
    assert not text or text not in str(error.value).replace(str(file), "")
    assert (file.read_text(), mode(file)) == (text, 0o644)


def test_a_folder_is_refused(file):
    file.mkdir()
    with pytest.raises(UsageError, match="Cannot read the key"):
        key.load()


def test_a_copy_that_others_can_read_is_made_private(file, said):
    file.write_text(DIGITS)
    file.chmod(0o644)
    key.load()
    assert mode(file) == 0o600 and "was open to other users" in said()


def test_someone_elses_key_may_be_shared_with_a_group_but_not_with_everyone(file, monkeypatch):
    file.write_text(DIGITS)
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    file.chmod(0o644)
    with pytest.raises(UsageError, match="open to every user"):
        key.load()
    file.chmod(0o440)
    assert key.load() == bytes.fromhex(DIGITS) and mode(file) == 0o440


def test_without_a_writable_home_only_the_launcher_goes_on(home, monkeypatch):
    home.touch()  # Not even root can make a folder in a file.
    with pytest.raises(UsageError, match=r"Cannot make the key .* Set \$CHORUS_KEY_FILE"):
        key.load()
    assert roles.server_key() != roles.server_key()
    monkeypatch.setenv(key.VARIABLE, str(home / "key"))
    with pytest.raises(UsageError, match="Cannot make the key"):
        roles.server_key()
