import pytest

from mscsr_tf import InputError
from mscsr_tf.imaging.directories import find_images, scan_directory


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


@pytest.mark.parametrize("link_name", ["a-link", "a/link", "z-link"])
def test_symlink_does_not_displace_its_target(tmp_path, link_name):
    create_files(tmp_path, "a/1.png", "m/deep/er/2.png")
    (tmp_path / link_name).symlink_to(tmp_path / "m/deep/er")
    assert find_images(tmp_path) == [tmp_path / "a/1.png", tmp_path / "m/deep/er/2.png"]


def test_external_symlink_is_followed_and_cycle_ends(tmp_path):
    create_files(tmp_path, "in/1.png", "external/2.png")
    (tmp_path / "in/link").symlink_to(tmp_path / "external")
    (tmp_path / "external/back").symlink_to(tmp_path / "in")
    assert find_images(tmp_path / "in") == [tmp_path / "in/1.png", tmp_path / "in/link/2.png"]


def test_ignored_entries_are_categorized(tmp_path):
    create_files(tmp_path, "a.PNG", "b.TXT", "LICENSE", ".a.png", ".b/1.png", "out/1.png")
    listing = scan_directory(tmp_path, {".png"}, tmp_path / "out")
    assert listing.paths == [tmp_path / "a.PNG"]
    assert {path.name: category for path, category in listing.ignored.items()} == {
        "b.TXT": ".txt",
        "LICENSE": "without an extension",
        ".a.png": "hidden",
        ".b": "hidden",
    }


def test_directory_without_images_raises_error(tmp_path):
    with pytest.raises(InputError, match="no images"):
        find_images(tmp_path)
