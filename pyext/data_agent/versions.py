"""The servers that this release is tested on."""

OLDEST_POSTGRES = 15
NEWEST_POSTGRES = 18
OLDEST_PYTHON = (3, 11)
OLDEST_GLIBC = (2, 28)
