import pickle

from pl_qtsne.circuits.batch import Hashed


def test_hashed_gates_are_hashed_anew_in_another_process():
    gates = Hashed(["RY", "CZ"])
    gates._hash = hash(("RY", "CZ")) ^ 1  # as under another hash seed
    received = pickle.loads(pickle.dumps(gates))
    assert isinstance(received, Hashed) and received in {("RY", "CZ")}
