#!/usr/bin/env bash
# Runs a kerntune worker until the job is cancelled or its time is nearly up.
# Usage: sbatch --gpus=1 --cpus-per-task=8 worker.sbatch SERVER cuda
#        sbatch --exclusive worker.sbatch SERVER cpu
#
#SBATCH --job-name=kerntune-worker
#SBATCH --output=kerntune-worker-%j.log
#SBATCH --open-mode=append
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --time=4:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --requeue
set -euo pipefail

if [ $# != 2 ]; then
  echo "Usage: sbatch [OPTION...] worker.sbatch SERVER DEVICE" >&2
  exit 2
fi
credentials=${KERNTUNE_CREDENTIALS:-$HOME/.config/kerntune}

# The worker takes the shell's place, so that Slurm's SIGTERM reaches it.
exec kerntune worker --server "$1" --device "$2" --name "$SLURMD_NODENAME-slurm-$SLURM_JOB_ID" \
  --tls-ca "$credentials/ca.crt" --token-file "$credentials/worker.token"
