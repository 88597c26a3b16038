"""Fidelities, observables and mutual information of states, computed or measured on a device."""
