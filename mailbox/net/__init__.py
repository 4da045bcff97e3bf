"""Identity, and carrying frames between machines. Links see only `carrier`, so another transport can fit."""
