import pytest

from vishwatch import VishwatchError
from vishwatch.sound import devices
from vishwatch.sound.devices import Device, diagnose_missing_device, select_device

USB, WEBCAM = (
    Device(0, "USB Mic: Audio (hw:1,0)", 48_000, 1, False),
    Device(1, "USB Cam: Audio (hw:2,0)", 32_000, 2, True),
)


def test_an_input_is_selected_by_number_by_part_of_its_name_or_by_default():
    assert [select_device([USB, WEBCAM], query) for query in ("0", "usb mic", "", "Yeti")] == [USB, USB, WEBCAM, None]
    with pytest.raises(VishwatchError, match=r"USB Mic.*USB Cam"):
        select_device([USB, WEBCAM], "USB")


def test_a_card_is_found_again_under_another_number():
    moved = USB._replace(number=5, name="USB Mic: Audio (hw:3,0)")
    assert select_device([WEBCAM, moved], USB.identity) == moved


def test_a_card_that_another_program_holds_is_busy(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_CARDS_DIRECTORY", tmp_path)
    (tmp_path / "cards").write_text(" 1 [Mic            ]: USB-Audio - USB Mic\n")
    (status := tmp_path / "card1/pcm0c/sub0/status").parent.mkdir(parents=True)
    (tmp_path / "card1/pcm0c/info").write_text("card: 1\ndevice: 0\nname: Audio\n")
    status.write_text("state: RUNNING\n")
    assert [diagnose_missing_device([], query)[0] for query in ("usb mic", "Yeti")] == ["busy", "missing"]
    status.write_text("closed\n")
    assert diagnose_missing_device([], "usb mic")[0] == "missing"


def test_a_service_is_told_why_it_has_no_default_input(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_CARDS_DIRECTORY", tmp_path)
    monkeypatch.setattr(devices, "_DEVICE_NODES_DIRECTORY", tmp_path)
    monkeypatch.delenv("XDG_RUNTIME_DIR", raising=False)
    assert "which a service cannot use" in diagnose_missing_device([USB], "")[1]
