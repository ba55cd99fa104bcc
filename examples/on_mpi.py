"""Solve a queueing network on several ranks, resuming if an earlier run was stopped.

mpiexec -n 4 python -m mpi4py on_mpi.py CAPACITY
"""

import sys

from mpi4py import MPI

import mdpkit as mk

capacity = int(sys.argv[1]) if len(sys.argv) > 1 else 20
model = mk.queueing_network(capacity)
solution = mk.solve(model, comm=MPI.COMM_WORLD, checkpoint=f"queues-{capacity}.checkpoint")
if MPI.COMM_WORLD.Get_rank() == 0:
    print(f"cost from empty queues: {solution.start_value:.4f} within {solution.error_bound:.1g}")
    print("with a job in each, serve", solution.action(q1=1, q2=1, q3=1, q4=1))
