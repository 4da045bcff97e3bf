from tests.daemon.conftest import meanwhile, solo, team

__all__ = ["meanwhile", "solo", "team"]
