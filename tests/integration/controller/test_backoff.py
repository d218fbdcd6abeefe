"""Nothing that keeps refusing or undoing our writes draws the operator into a loop."""

from e2e.local.invariants import condition
from e2e.local.wait import holds_for, wait_for
from tests.integration.rig import INSTALL, is_secret_write


def links_sent(proxy):
    return sum(map(is_secret_write, proxy.requests))


def test_a_link_that_always_conflicts_is_tried_ever_more_slowly(site, proxy):
    site.lease()
    site.start(via=proxy)
    with proxy.refusing(409, is_secret_write):
        site.provider()
        wait_for(lambda: links_sent(proxy), "the first try")
        holds_for(lambda: links_sent(proxy) <= 10, 4, "few tries")


def test_a_credential_is_taken_over_though_its_link_is_refused(site, proxy):
    site.lease()
    first = site.start("--mode=observe")
    prod = site.provider()
    prod.wait_for_condition("Reloadable", "ObserveOnly")
    assert first.stop() == 0
    site.annotate("CredentialHealth", prod.secret_name, INSTALL, f"{site.namespace}/gone")
    site.annotate("CredentialHealth", prod.secret_name, "credhealer.io/mode", "heal")

    with proxy.refusing(403, is_secret_write):
        site.start(via=proxy)
        prod.wait_for_condition("Reloadable", "WriteFailed")
    assert links_sent(proxy) <= 10


def test_edits_of_a_status_are_undone_only_now_and_then_and_hold_up_no_news(site):
    site.lease()
    site.start()
    prod = site.linked()

    def edit():
        site.patch("CredentialHealth", prod.secret_name, {"status": {"server": "edited"}}, "status")
        return site.writes(prod.secret_name).count("update credentialhealths/status") <= 8

    holds_for(edit, 4, "few repairs")
    site.write(prod.secret_name, b"broken")
    wait_for(lambda: condition(prod.health(), "Ready").get("reason") == "Malformed", "the news")
