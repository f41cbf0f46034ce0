# `make demo` and `make test` install all that they need: system packages with apt, the rest under .venv.

# The system's Python, because a sandbox's user cannot run one that is kept under another user's home.
PYTHON ?= /usr/bin/python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements/pins.txt
NPM := npm install --silent --no-audit --no-fund
export PATH := $(CURDIR)/.venv/node/node_modules/.bin:$(PATH)

BASE_PACKAGES := python3-venv python3-pip bubblewrap strace iproute2 util-linux curl git jq ca-certificates npm=npm
TEST_PACKAGES := tshark ripgrep gcc libc6-dev binutils chromium=chromium busybox-static buildah skopeo umoci \
	mmdebstrap uidmap qemu-system-x86 squashfs-tools e2fsprogs lz4 binutils-aarch64-linux-gnu fonts-dejavu-core \
	wget perl openssl shellcheck xz-utils
# The eBPF object and the tracer are built with Debian 12's compiler and headers.
TEST_PACKAGES += $(if $(shell grep -sx VERSION_CODENAME=bookworm /etc/os-release),clang-14 llvm-14 libbpf-dev)

CODEX := @openai/codex@0.146.0
OTHER_AGENTS := @anthropic-ai/claude-code@2.1.358 @google/gemini-cli@0.72.0 opencode-ai@1.19.5

# Debian and Ubuntu have no package of it. Without micromamba its one test is skipped, but never in CI.
ACTIONLINT := $(if $(shell command -v micromamba),.venv/actionlint.done)

APPARMOR := sh src/bellglass/sandbox/apparmor/install --if-needed
SANDBOX_TESTS := tests/sandbox/namespace/test_namespace.py tests/sandbox/namespace/test_memory.py tests/sandbox/test_settings.py
GUESTS := debian-12 debian-13 no-netfilter apparmor docker
PYTHONS := python-3.11 python-3.12 python-3.13 python-3.14
ROWS := podman $(GUESTS) $(PYTHONS)

.PHONY: install demo docs test test-tools test-sandbox hosts lint ebpf ptrace base-packages test-packages host-packages

install: .venv/base.done
	@$(APPARMOR) $(BIN)/bellglass

demo: install .venv/codex.done
	$(BIN)/bellglass demo $(ARGS)

test-tools: .venv/test.done .venv/agents.done .venv/mcp-servers.done .venv/mini.done $(ACTIONLINT) | test-packages

test: install test-tools
	@$(APPARMOR) $(BIN)/pytest
	$(BIN)/python -m compileall -q src  # Hundreds of tests start Bellglass, also where Python may not write bytecode.
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile $(ARGS)

test-sandbox: .venv/pytest.done
	@$(APPARMOR) $(BIN)/pytest
	$(BIN)/pytest --quiet $(SANDBOX_TESTS) $(ARGS)

# The host matrix, as root. One row is `make hosts ROWS=debian-13`.
hosts: .venv/codex.done .venv/pytest.done | host-packages
	@scripts/hosts/matrix $(ROWS)

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/base.done
	$(BIN)/python scripts/reference.py

# The object is committed, so that users need no compiler. A test compares it with a fresh build.
EBPF_OBJECT ?= $(CURDIR)/src/bellglass/sandbox/namespace/recorders/ebpf/recorder.bpf.o
ebpf:
	cd src/bellglass/sandbox/namespace/recorders/ebpf && clang-14 -target bpf -D__TARGET_ARCH_x86 -O2 -g -Wall -Werror \
		-fdebug-compilation-dir=. -idirafter /usr/include/x86_64-linux-gnu -c recorder.bpf.c -o "$(EBPF_OBJECT)"
	llvm-strip-14 --strip-debug "$(EBPF_OBJECT)"

# Likewise. It has no C library and no relocations, so it loads anywhere in memory and on any distribution.
PTRACE_PROGRAM ?= $(CURDIR)/src/bellglass/sandbox/namespace/recorders/ptrace/bellglass-ptrace
ptrace:
	cd src/bellglass/sandbox/namespace/recorders/ptrace && clang-14 -target x86_64-linux-gnu -O2 -Wall -Werror \
		-ffreestanding -fPIE -fno-ident -fno-asynchronous-unwind-tables -nostdlib -static-pie -s \
		-Wl,--build-id=none,-z,noexecstack *.c -o "$(PTRACE_PROGRAM)"
	! readelf --relocs "$(PTRACE_PROGRAM)" | grep R_X86_64

base-packages:
	@scripts/system-packages $(BASE_PACKAGES)

test-packages:
	@scripts/system-packages $(TEST_PACKAGES)

host-packages:
	@scripts/system-packages podman runc=runc $(if $(filter $(GUESTS),$(ROWS)),mmdebstrap e2fsprogs qemu-system-x86)

.venv/base.done: pyproject.toml requirements/pins.txt | base-packages
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Bellglass needs Python 3.11 or later: run make with PYTHON=/path/to/one")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/pytest.done: .venv/base.done
	$(PIP) hypothesis pytest pytest-timeout
	@touch $@

.venv/test.done: .venv/base.done requirements/test.txt
	$(PIP) --editable '.[local,cluster,parquet,agentdojo,bedrock]' --requirement requirements/test.txt
	@touch $@

.venv/codex.done: .venv/base.done
	$(NPM) --prefix .venv/agents $(CODEX)
	@touch $@

# Debian 12 and Ubuntu 24.04 have Node 18, and the other agents need 20.
.venv/agents.done: .venv/codex.done
	node -e 'process.exit(+(parseInt(process.versions.node) < 20))' || $(NPM) --prefix .venv/node node@20
	$(NPM) --prefix .venv/agents $(OTHER_AGENTS)
	@touch $@

.venv/mcp-servers.done: .venv/base.done requirements/mcp-servers.txt
	$(PYTHON) -m venv .venv/mcp-servers/python
	.venv/mcp-servers/python/bin/pip install --quiet --disable-pip-version-check -r requirements/mcp-servers.txt
	$(NPM) --prefix .venv/mcp-servers @modelcontextprotocol/server-filesystem@2026.8.31
	@touch $@

# The agent of examples/agents/mini.toml, less the 600 MB that only its benchmark runner and viewer need.
.venv/mini.done: .venv/base.done requirements/mini.txt
	$(PYTHON) -m venv .venv/mini
	.venv/mini/bin/pip install --quiet --disable-pip-version-check -r requirements/mini.txt
	.venv/mini/bin/pip install --quiet --disable-pip-version-check --no-deps mini-swe-agent==2.4.6
	@touch $@

.venv/actionlint.done: .venv/base.done
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/actionlint" --channel conda-forge actionlint=1.7.12
	@touch $@
