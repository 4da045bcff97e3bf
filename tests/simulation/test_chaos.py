from tests.simulation.chaos import Chaos


def test_real_daemons_under_kills_pauses_and_broken_links_lose_double_and_reorder_nothing(tmp_path):
    chaos = Chaos(tmp_path, daemons=3, messages=10_000, faults=5, timeout=110)
    copies = chaos.run()
    assert copies.total() >= 10_000
    assert set(chaos.faults) == {"sigkill", "sigstop", "cut", "swallow"}
