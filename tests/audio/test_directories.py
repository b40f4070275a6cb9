from vishwatch.audio.directories import find_audio_files


def test_directory_symlinks_are_followed_once(tmp_path):
    root, target = tmp_path / "root", tmp_path / "target"
    for directory in (root, target):
        directory.mkdir()
        (directory / "a.wav").touch()
    (root / "first").symlink_to(target)
    (root / "second").symlink_to(target)
    (target / "loop").symlink_to(root)
    assert find_audio_files(root) == [root / "a.wav", root / "first" / "a.wav"]


def test_unresolvable_symlinks_are_returned_to_be_reported(tmp_path):
    (tmp_path / "dangling").symlink_to("absent")
    (tmp_path / "loop").symlink_to("loop")
    assert find_audio_files(tmp_path) == [tmp_path / "dangling", tmp_path / "loop"]
