from tests.harness.conftest import converse

__all__ = ["converse"]
