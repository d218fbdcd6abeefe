"""The labels of a Cluster that the user lists are copied onto its series."""

from click.testing import CliRunner

from credhealer.cli.main import main


def test_listed_labels_are_copied_and_follow_the_cluster(api, namespace, operator, provider):
    provider("prod")
    provider("unlabelled")

    def label(**labels):
        api.patch("Cluster", namespace, "prod", {"metadata": {"labels": labels}})

    def copied(cluster):
        series = [one.labels for one in running.samples() if one.labels.get("cluster_name") == cluster]
        return {tuple(pair for pair in labels.items() if pair[0].startswith("label_")) for labels in series}

    label(**{"example.test/team": "payments", "tier": "1", "unlisted": "yes"})
    running = operator("--cluster-label=example.test/team", "--cluster-label=tier")

    both = {(("label_example_test_team", "payments"), ("label_tier", "1"))}
    running.wait_for(lambda: copied("prod") == both and copied("unlabelled") == {()}, "they were copied")
    label(**{"example.test/team": "search", "tier": None})
    running.wait_for(lambda: copied("prod") == {(("label_example_test_team", "search"),)}, "they followed")


def test_two_labels_that_would_share_a_name_are_refused():
    result = CliRunner().invoke(main, ["run", "--cluster-label=cost-centre", "--cluster-label=cost.centre"])

    assert result.exit_code == 2
    assert "would both be label_cost_centre: keep one" in result.output
