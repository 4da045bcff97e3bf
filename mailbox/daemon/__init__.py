"""The actors and their supervision tree. Start reading at node.py."""
