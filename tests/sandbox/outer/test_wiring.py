import pytest

from bellglass.sandbox.outer import wiring


def test_a_missing_kernel_module_is_named_with_its_fix(tmp_path, monkeypatch):
    refusal = "/dev/stdin:9:22-50: Error: Could not process rule: No such file or directory"
    said = f"""\
        {refusal}
            meta l4proto udp tproxy ip to 198.18.0.1:4 accept
                             ^^^^^^^^^^^^^^^^^^^^^^^^^
        {refusal}
            tcp flags syn log group 2 reject with tcp reset
                                      ^^^^^^^^^^^^^^^^^^^^^
    """
    (tmp_path / "nft").write_text(f"#!/bin/sh\nprintf '{said}' >&2\nexit 1\n")
    (tmp_path / "nft").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match="sudo modprobe -a nft_tproxy nft_reject_inet`"):
        wiring._finish(*wiring._start(["nft"], ""))
    assert wiring.missing_modules("netlink: Error: cache initialization failed: Protocol not supported") == [
        "nf_tables"
    ]
    assert wiring.missing_modules(said.replace("No such file or directory", "Operation not permitted")) == []
