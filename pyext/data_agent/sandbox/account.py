"""Where the sandbox lives and who runs it. PostgreSQL refuses root, so root gets a system account for it."""

import os
import pwd
import subprocess
from pathlib import Path

import platformdirs

SYSTEM_ACCOUNT = "data-agent"


def home() -> Path:
    if chosen := os.environ.get("DATA_AGENT_HOME"):
        return Path(chosen).absolute()
    # The system account could not enter root's home folder.
    return Path("/var/lib/pg-data-agent") if os.geteuid() == 0 else platformdirs.user_data_path("pg-data-agent")


def server_account() -> pwd.struct_passwd:
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid())
    if SYSTEM_ACCOUNT not in (account.pw_name for account in pwd.getpwall()):
        # Not checked: another process may be adding it too, and the look-up below fails if nobody did.
        add = ["/usr/sbin/useradd", "--system", "--no-create-home", "--shell", "/usr/sbin/nologin", SYSTEM_ACCOUNT]
        subprocess.run(add, check=False)
    return pwd.getpwnam(SYSTEM_ACCOUNT)
