#!/bin/bash
# Run a command beside a throwaway one-node SLURM: local-slurm.sh COMMAND...
#
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. The cluster lives in
# namespaces of its own: it sees no network but loopback, and all of it ends when the command does.
set -euo pipefail
if [ -z "${INSIDE_NAMESPACES:-}" ]; then
    INSIDE_NAMESPACES=1 exec unshare --net --mount --pid --fork --mount-proc --kill-child "$0" "$@"
fi

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # SLURM's address lookup wants more than 127.0.0.1
mount -t tmpfs slurm /etc/slurm # jobs look for the config here
pushd /etc/slurm >/dev/null
mkdir state spool
node=$(hostname -s)
cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=5
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF

mungekey --create --keyfile=munge.key
munged --force --socket="$PWD/munge.socket" --key-file="$PWD/munge.key" --origin=127.0.0.1 \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
slurmctld
slurmd -N "$node"
timeout 60 bash -c 'until [ "$(sinfo -h -o %t)" = idle ]; do sleep 0.2; done'
popd >/dev/null
"$@"
