import os
import stat

import pytest

from mscsr_tf.atomic import compute_allowed_mode, write_atomically, write_bytes_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def create_file(path, mode):
    path.write_bytes(b"old")
    path.chmod(mode)
    return path


@pytest.fixture(autouse=True)
def default_umask():
    original = os.umask(0o022)
    yield
    os.umask(original)


def test_exception_keeps_old_file_and_removes_temporary_file(tmp_path):
    path = create_file(tmp_path / "a", 0o644)
    with pytest.raises(KeyError), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"new")
        raise KeyError
    assert os.listdir(tmp_path) == ["a"]
    assert path.read_bytes() == b"old"


@posix_only
@pytest.mark.parametrize(
    ("source_mode", "replaced_mode", "expected"),
    [(0o600, None, 0o600), (0o777, None, 0o644), (0o644, 0o640, 0o640), (0o640, 0o604, 0o600)],
)
def test_mode_is_restricted_from_first_byte(tmp_path, source_mode, replaced_mode, expected):
    path = create_file(tmp_path / "a", replaced_mode) if replaced_mode else tmp_path / "a"
    with write_atomically(path, [create_file(tmp_path / "source", source_mode)]) as temporary_path:
        assert get_mode(temporary_path) == expected
    assert get_mode(path) == expected


@posix_only
def test_mode_is_restricted_if_writer_recreates_file(tmp_path):
    path = create_file(tmp_path / "a", 0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.unlink()
        write_bytes_atomically(temporary_path, b"new")
    assert get_mode(path) == 0o600


@posix_only
@pytest.mark.parametrize(("mode", "expected"), [(0o640, 0o600), (0o604, 0o600), (0o664, 0o644)])
def test_group_permissions_do_not_transfer_to_other_group(tmp_path, mode, expected):
    status = create_file(tmp_path / "a", mode).stat()
    assert compute_allowed_mode(status, status.st_gid + 1) == expected
