"""What a Lease says of files that are not kept reaches the coverage of the right namespace, and no other."""

from credhealer.remedies.token_file.consumers import unserved
from credhealer.remedies.token_file.consumers.state import Agent, AgentState, coverage
from credhealer.remedies.token_file.usage.reads import digest


def covered(namespace, annotations):
    said = {"over_share": unserved.over_share(annotations), "withheld": unserved.withheld(annotations)}
    return coverage(namespace, (Agent("lease", AgentState.LIVE, frozenset("*"), None, **said),), ())


def test_one_namespace_cannot_crowd_another_out_of_the_lease():
    many = [digest(str(number)) for number in range(13_000)]
    annotations = unserved.annotations({"a-greedy": many, "fleet": [digest("file")]}, {"full"})

    assert sum(map(len, annotations.values())) < 14_000
    assert covered("fleet", annotations).withheld == {digest("file")}
    assert covered("other", annotations).withheld == set()
    over = [name for name in ("a-greedy", "fleet", "full") if covered(name, annotations).is_over_share]
    assert over == ["a-greedy", "full"]


def test_text_that_no_agent_wrote_withholds_nothing():
    assert unserved.withheld({"credhealer.io/withheld": "a:!,:,,b:\N{SNOWMAN}"}) == set()
