# Each target installs what it needs on Debian or Raspberry Pi OS, system packages included.
export ORT_DISABLE_TELEMETRY = 1

PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
BIN = .venv/bin
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
RUN_PACKAGES = python3-venv libportaudio2
TEST_PACKAGES = chromium ffmpeg git libasound2-plugins libbcg729-0 libsox-fmt-mp3 libvo-amrwbenc0 mosquitto openssl pulseaudio pulseaudio-utils sox
SLOW_PACKAGES = baresip-core cpio debootstrap e2fsprogs iproute2 qemu-system-x86 qemu-user sip-tester

apt = dpkg-query -W -f '$${Status}\n' $(1) 2>&1 | grep -qv 'ok installed' || exit 0; \
	$(SUDO) apt-get update -qq && \
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(1)

.PHONY: demo test test-slow

demo: .venv/run.done
	$(BIN)/vishwatch run --input samples/call.flac

test: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-slow: .venv/test.done
	@$(call apt,$(SLOW_PACKAGES))
	$(BIN)/pytest -m slow

.venv/run.done: pyproject.toml
	@$(call apt,$(RUN_PACKAGES))
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test.done: .venv/run.done
	@$(call apt,$(TEST_PACKAGES))
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
