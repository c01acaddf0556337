"""Running a plan on a cluster: Slurm jobs, and the downloads that its nodes cannot make."""
