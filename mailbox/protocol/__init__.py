"""The local and the peer protocol. `views` needs only the standard library, so that clients start fast."""

LOCAL_VERSION = 1
MAX_LINE = 32 * 2**20
MAX_DRAFTS = 1000  # in one request
