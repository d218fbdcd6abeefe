"""What one namespace stores costs another namespace no token file, and never stops the agent's Lease."""

from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.wait import wait_for
from tests import samples

WATCHED = {"credhealer.io/watch": "true"}
OVER_SHARE = "credhealer.io/over-share"
DEFAULT_LIMIT = f"--memory-limit={128 * 2**20}"


def test_a_token_over_the_limit_gets_no_file_and_no_older_one_overrides_it(agent, provider, files_become):
    prod = provider()
    running = agent(DEFAULT_LIMIT)
    files_become(prod.rotate("t" * 16 * 1024))
    prod.rotate("t" * 255_000)
    files_become()
    assert running.ready()


def test_oversized_objects_break_neither_list_nor_watch_nor_refill(
    api, agent, provider, namespace, files_become, token_dir, cleanup
):
    def owner(name, uid="1"):
        return {"apiVersion": "v1", "kind": "K", "name": name, "uid": uid}

    cleanup.callback(api.request, "DELETE", f"/api/v1/namespaces/{namespace}/secrets")
    giants = [
        provider("escapes", cluster=False, ownerReferences=[owner("<" * 1_000_000)]),
        provider("quotes", cluster=False, annotations={"a": '\\"]}\N{SNOWMAN}' * 30_000}),
        provider("labels", cluster=False, labels={f"a{n}": "" for n in range(20_000)}),
        provider("owners", cluster=False, ownerReferences=[owner("n", str(n)) for n in range(3_000)]),
    ]
    prod = provider()
    running = agent(DEFAULT_LIMIT)
    files_become(*(one.token for one in (*giants, prod)))
    names = files_become(*(one.rotate() for one in (*giants, prod)))
    for name in names:
        (token_dir / name).unlink()
    files_become(*names.values())
    assert running.metric("credhealer_agent_watcher_restarts_total") == 0
    assert running.metric("credhealer_agent_watch_losses_total") == 0


def test_in_a_full_folder_the_namespace_that_uses_most_loses_files(
    api, agent, provider, namespace, renewed, token_dir
):
    # Of 52 MiB, 3.5 are left for files. Each of these takes 17 KiB.
    greedy = api.new_namespace()
    for number in range(230):
        value, labels = samples.kubeconfig("t" * 16_000), WATCHED | {"batch": str(number // 40)}
        api.create(manifests.secret(greedy, f"s{number:03}", {"value": value}, labels=labels))
    running = agent(f"--memory-limit={52 * 2**20}", "--lease-interval=0.2", namespaces=[greedy, namespace])
    fleet = [provider(f"c{number}", cluster=False) for number in range(10)]
    tokens = {one.rotate() for one in fleet}
    wait_for(lambda: tokens <= set(token_files(token_dir).values()), "the other namespace's files")
    assert sum(map(len, token_files(token_dir).values())) < 3.5 * 2**20
    renewed()
    assert renewed()["metadata"]["annotations"][OVER_SHARE] == greedy

    api.request("DELETE", f"/api/v1/namespaces/{greedy}/secrets", labelSelector="batch=0")
    wait_for(lambda: len(token_files(token_dir)) == 200, "every Secret that is left to have its file")
    wait_for(lambda: OVER_SHARE not in renewed()["metadata"]["annotations"], "the Lease to say so")
    assert running.metric("credhealer_agent_watcher_restarts_total") == 0
