"""The numeric verifier: local search for witnesses, and branch and bound for refusals."""
