# SPDX-License-Identifier: GPL-2.0
"""make kernel-deb."""
import os
import shutil
import subprocess

import pytest

from main_job import run


@pytest.mark.parametrize("text, cause", [(None, "found no kernel configuration"),
                                         ("CONFIG_SMP=y\n", "not a 64-bit kernel's")])
def test_bad_configuration_is_refused(top, tmp_path, text, cause):
    if text:
        (tmp_path / "config").write_text(text)
    result = subprocess.run([top / "scripts/build", "kernel-deb"], capture_output=True, text=True,
                            env=os.environ | {"CONFIG": str(tmp_path / "config")})
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.slow
def test_packaged_kernel_boots_with_lwfp(top, scripts_in, tmp_path):
    """From a configuration that has none of our options."""
    config = tmp_path / "config"
    lines = (top / "build/kernel/config").read_text().splitlines(keepends=True)
    left_out = ("LWFP", "SGX_MODEL", "DEBUG_INFO", "BPF", "FUNCTION_TRACER")
    config.write_text("".join(line for line in lines if not any(word in line for word in left_out)))
    run("make", "kernel-deb", f"CONFIG={config}", cwd=top)
    [package] = top.glob("build/kernel-deb/linux-image-*.deb")
    run("dpkg-deb", "--extract", package, tmp_path / "unpacked")

    checkout = scripts_in("checkout")
    (checkout / "build/kernel").mkdir(parents=True)
    [image] = tmp_path.glob("unpacked/boot/vmlinuz-*-lwfp")
    shutil.copy(image, checkout / "build/kernel/bzImage")
    # The guest has a /tmp of its own, which hides any other checkout there.
    shutil.copy(top / "build/selftests/lwfp/count_test", checkout)
    output = run(checkout / "scripts/lab", "--", "sh", "-c", "uname -r && ./count_test",
                 cwd=checkout)
    assert output.split()[0].endswith("-lwfp") and "\nok " in output
