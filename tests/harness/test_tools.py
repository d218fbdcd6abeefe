"""The test tools are taken from the machine when it has ones that are new enough."""

import pytest

from e2e import tools
from e2e.stack.newest import newest_of_each_line


@pytest.mark.parametrize(("version", "serves"), [("3.5.21", True), ("3.3.0", False)])
@pytest.mark.parametrize("variable", ["KUBEBUILDER_ASSETS", "PATH"])
def test_an_installed_etcd_serves_unless_it_is_too_old(tmp_path, monkeypatch, variable, version, serves):
    etcd = tmp_path / "etcd"
    etcd.write_text(f"#!/bin/sh\necho 'etcd Version: {version}'\n")
    etcd.chmod(0o755)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("KUBEBUILDER_ASSETS", "")
    monkeypatch.setenv(variable, str(tmp_path))

    assert tools._installed("etcd") == (etcd if serves else None)


@pytest.mark.parametrize("version", ["1.13", "latest", "../1.13.6"])
def test_a_cluster_api_is_named_by_its_whole_version(version):
    with pytest.raises(tools.MissingTool, match="Give all three numbers"):
        tools.cluster_api(version)


def test_the_weekly_run_takes_the_newest_patch_of_each_line_and_no_pre_release():
    published = ["v1.9.11", "v1.13.8", "v1.13.10", "v1.14.4", "v1.14.5-rc.0", "v1.15.0-rc.0"]
    assert newest_of_each_line(published) == ["1.14.4", "1.13.10", "1.9.11"]
