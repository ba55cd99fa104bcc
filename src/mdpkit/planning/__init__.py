"""Planning: the optimal values and policy of a known model.

Everything here is built on the Bellman operator T (`operator`), and on T_π for one policy π:

    (T V)(s)   = max over a of  r(s, a) + discount * Σ P(s' | s, a) V(s')
    (T_π V)(s) =                r(s, π(s)) + discount * Σ P(s' | s, π(s)) V(s')

Below discount 1 both are contractions in the max norm. The optimal values V* are the fixed point of T,
and a policy is optimal if it is greedy in V* (Puterman, Markov Decision Processes, 1994, chapter 6).

The textbook methods find that fixed point: `value_iteration`, `policy_iteration`, `linear_program`.
A *criterion* says what is optimised, and proves a bound on any answer: `discounted`, `total_reward`,
`average_reward`, `backward_induction`. The heuristics of the default solver are in `fast`, and nothing
that they do is trusted: a last plain backup proves the bound.
"""
