"""A Slurm of one node, which listens on loopback and keeps all its files in one folder."""

import contextlib
import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import time

CONFIGURATION = """
ClusterName=strop
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
PlugStackConfig=/dev/null
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=3
PartitionName=test Nodes=ALL Default=YES
"""


def until(condition, what, seconds=120, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)
    return result


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def host_is_loopback():
    """Slurm's daemons listen on the address of the host's name."""
    with contextlib.suppress(OSError):
        return ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback
    return False


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def daemon(folder, name, *arguments):
    program = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            [program, *arguments], stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextlib.contextmanager
def cluster(folder):
    """Points this process's Slurm commands at a new cluster, and leaves none of it running."""
    assert host_is_loopback(), "this host's name does not stand for a loopback address"
    for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH", "SQUEUE"))]:
        del os.environ[name]
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(
            host=socket.gethostname().split(".")[0],
            ports=free_ports(2),
            user=getpass.getuser(),
            folder=folder,
        )
    )
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    with contextlib.ExitStack() as stack:
        munge = ["--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(daemon(folder, "munged", *munge))
        until((folder / "munge.socket").exists, "munged", 20)
        stack.enter_context(daemon(folder, "slurmctld", "-D"))
        stack.enter_context(daemon(folder, "slurmd", "-D"))
        until(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle", "an idle node", 60)
        try:
            yield
        finally:
            ask("scancel", "--partition=test")
            until(lambda: not ask("squeue", "--noheader"), "the queue to empty", 30)
